"""The operator as a process: its settings, its Lease, its endpoints and its end."""

import json
import re
import signal
import socket

import httpx2
import pytest

from cpuinfer.api import kinds
from support.api import CIS, Space, eventually
from support.operator import HOME, new_stage, settle, template
from support.shapes import variables, vllm
from testbed.process import free_ports


def test_a_stopped_leader_is_replaced(idle):
    space, home = idle.space(), Space(idle.http, HOME)
    flags = ["--leader-elect", f"--namespace={HOME}"]
    with idle.operator(space, flags=flags) as first:
        settle(space, "one")
        with idle.operator(space, flags=flags) as second:
            eventually(lambda: second.said("Started"))
            settle(space, "two")
            assert not second.said("Applied")

            first.process.send_signal(signal.SIGSTOP)
            eventually(lambda: second.said("Became the leader"), timeout=40)
            settle(space, "three")
            first.process.send_signal(signal.SIGCONT)
            assert first.process.wait(timeout=20) == 1
            assert first.said("another replica may be leading")

            second.process.terminate()
            assert second.process.wait(timeout=20) == 0
            assert "holderIdentity" not in home.get(kinds.LEASE, "cpuinfer")["spec"]


def test_it_serves_health_and_metrics_logs_json_and_ends_cleanly(idle):
    space, unwatched, (port,) = idle.space(), idle.space(), free_ports(1)
    unwatched.create(CIS, "model", spec={"model": {"uri": "acme/tiny"}})
    with idle.operator(space, flags=[f"--health-port={port}"]) as operator:
        settle(space, "model")
        for host in ("127.0.0.1", *["[::1]"] * has_ipv6()):
            with httpx2.Client(base_url=f"http://{host}:{port}", trust_env=False) as http:
                assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
                ready = f'cpuinfer_service_ready{{namespace="{space.name}",service="model"}} 1.0'
                eventually(lambda ready=ready: ready in http.get("/metrics").text)
        operator.process.terminate()
        assert operator.process.wait(timeout=20) == 0

    lines = [json.loads(line) for line in operator.log.read_text().splitlines()]
    assert {"service": f"{space.name}/model", "reason": "Serving"}.items() <= lines[-2].items()
    assert lines[-1]["message"] == "Stopped"
    assert unwatched.get(CIS, "model")["status"] == {"observedGeneration": -1}


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_a_pass_does_not_make_etcd_read_the_whole_namespace(idle):
    def objects_read():
        pattern = r"^apiserver_storage_list_fetched_objects_total\{.*(?:controllerrevisions|configmaps).*\} (\S+)"
        return sum(map(float, re.findall(pattern, idle.http.get("/metrics").text, re.MULTILINE)))

    space = idle.space()
    with idle.operator(space):
        settle(space, "model")
        before = objects_read()
        settle(space, "model", replicas=2)
        after = objects_read()
    space.list(kinds.REVISION)
    assert before == after < objects_read()


def test_it_survives_a_restart_of_the_api_server(tmp_path, hub):
    with new_stage(tmp_path, hub) as stage, stage.operator() as operator:
        space = stage.space()
        settle(space, "model")
        stage.server.restart()
        space.delete(kinds.SERVICE, "model")
        space.create(CIS, "new", spec={"model": {"uri": "acme/tiny", "tokenSecretRef": {"name": "hub"}}})
        space.reason("new", "SecretNotFound", timeout=60)
        eventually(lambda: space.get(kinds.SERVICE, "model"), timeout=60)
        space.put_secret("hub", {"HF_TOKEN": "hf_token"})
        space.reason("new", "Scheduling")
        assert operator.process.poll() is None


def test_proxies_and_the_ca_are_passed_to_the_download_alone(idle):
    space = idle.space()
    bundle = idle.server.folder / "tls.crt"
    proxies = {"HTTPS_PROXY": "http://proxy.invalid:3128", "NO_PROXY": "127.0.0.1"}
    with idle.operator(space, flags=[f"--ca-bundle={bundle}"], env=proxies):
        settle(space, "model")
    pod = template(space, "model")
    fetch = variables(pod["spec"]["initContainers"][0])
    assert proxies.items() <= fetch.items()
    assert not proxies.keys() & variables(vllm(pod)).keys()
    files = space.owned(kinds.CONFIG_MAP, "model")[0]["data"]
    assert files[fetch["CPUINFER_CA_BUNDLE"].rpartition("/")[2]] == bundle.read_text()


@pytest.mark.parametrize(("kubeconfig", "words"), [("absent", "Cannot use the cluster"), ("stale", "Cannot connect")])
def test_no_cluster_is_one_line(idle, tmp_path, kubeconfig, words):
    closed = f"https://127.0.0.1:{free_ports(1)[0]}"
    (tmp_path / "stale").write_text(idle.kubeconfig.read_text().replace(idle.server.url, closed))
    with idle.operator(env={"KUBECONFIG": str(tmp_path / kubeconfig)}) as operator:
        assert operator.process.wait(timeout=60) == 1
    assert words in operator.log.read_text().splitlines()[-1]
    assert not operator.said("Traceback")


def test_roles_without_the_gateways_end_it_with_the_missing_right(idle):
    cluster_role = kinds.Kind(kinds.ROLE.group, "v1", "clusterroles", "ClusterRole")
    rules = idle.cluster.get(cluster_role, "cpuinfer-services")["rules"]
    fewer = [
        rule | {"resources": [name.replace(kinds.GATEWAY.plural, "none") for name in rule["resources"]]}
        for rule in rules
    ]
    idle.cluster.patch(cluster_role, "cpuinfer-services", {"rules": fewer})
    try:
        with idle.operator(idle.space()) as operator:
            assert operator.process.wait(timeout=60) == 1
            assert operator.said(f'cannot list resource "{kinds.GATEWAY.plural}"')
    finally:
        idle.cluster.patch(cluster_role, "cpuinfer-services", {"rules": rules})
