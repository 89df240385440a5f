"""A real Prometheus, configured from a ServiceMonitor as the Prometheus operator would do it."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import httpx2
from kubernetes import client, config

from support.api import eventually
from support.serving import answers
from testbed.process import free_ports


def _keep(label, value):
    return {"action": "keep", "source_labels": [re.sub(r"\W", "_", f"__meta_kubernetes_{label}")], "regex": value}


def _monitor_job(monitor):
    (endpoint,) = monitor["spec"]["endpoints"]
    namespaces = {"names": [monitor["metadata"]["namespace"]]}
    wanted = monitor["spec"]["selector"]["matchLabels"]
    return {
        "job_name": "monitor",
        "metrics_path": endpoint["path"],
        "kubernetes_sd_configs": [
            {"role": "endpoints", "kubeconfig_file": os.environ["KUBECONFIG"], "namespaces": namespaces}
        ],
        "relabel_configs": [
            *(_keep(f"service_label_{label}", value) for label, value in wanted.items()),
            _keep("endpoint_port_name", endpoint["port"]),
            {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
            {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
            *({"target_label": r["targetLabel"], "replacement": r["replacement"]} for r in endpoint["relabelings"]),
        ],
    }


def _kubelet_job(node):
    settings = client.Configuration()
    config.load_kube_config(client_configuration=settings)
    tls = {"ca_file": settings.ssl_ca_cert, "cert_file": settings.cert_file, "key_file": settings.key_file}
    token = settings.get_api_key_with_prefix("BearerToken")
    return {
        "job_name": "cadvisor",
        "scheme": "https",
        "metrics_path": f"/api/v1/nodes/{node}/proxy/metrics/cadvisor",
        "tls_config": tls,
        "authorization": token and {"credentials": token.removeprefix("Bearer ")},
        "static_configs": [{"targets": [settings.host.removeprefix("https://")]}],
    }


@contextmanager
def prometheus(folder, monitor, node):
    """Yields a function that runs a query."""
    settings = {"global": {"scrape_interval": "3s"}, "scrape_configs": [_monitor_job(monitor), _kubelet_job(node)]}
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with (
        subprocess.Popen(["prometheus", f"--web.listen-address={address}", "--log.level=warn"], cwd=folder) as process,
        httpx2.Client(base_url=f"http://{address}", trust_env=False) as http,
    ):
        try:
            eventually(lambda: answers(http, "/-/ready"))
            yield lambda query: http.post("/api/v1/query", data={"query": query}).json()["data"]["result"]
        finally:
            process.kill()
