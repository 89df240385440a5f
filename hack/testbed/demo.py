"""Serves a small model and asks it a question."""

import base64
import json
import os
import shlex
import sys
import time

from openai import OpenAI

from testbed.cluster import Cluster
from testbed.kind import Kind
from testbed.process import Failure, say
from testbed.stack import DEMO_GGUF, DEMO_MODEL

NAME = "smollm2"
PUBLISHED_GGUF = "bartowski/SmolLM2-135M-Instruct-GGUF"
QUESTION = "What is the capital of France?"
PATIENCE = 15 * 60


def apply(cluster: Cluster, gguf: bool) -> None:
    say(f"Applying the CpuInferenceService {NAME}")
    spec = {"model": {"uri": DEMO_MODEL}, "runtime": cluster.runtime}
    if gguf:
        # kind's demo reads the real Hub. The sealed node reaches only the stand-in.
        uri = PUBLISHED_GGUF if isinstance(cluster, Kind) else DEMO_GGUF
        spec = {"model": {"uri": uri, "quantization": "Q8_0"}, "runtime": cluster.llamacpp_runtime}
    service = {
        "apiVersion": "cpuinference.dev/v1alpha1",
        "kind": "CpuInferenceService",
        "metadata": {"name": NAME},
        "spec": spec,
    }
    cluster.kubectl("apply", "--filename=-", input=json.dumps(service))


def current_conditions(cluster: Cluster) -> dict[str, dict[str, str]]:
    service = json.loads(cluster.kubectl("get", "cpuinferenceservice", NAME, "--output=json").stdout)
    status = service.get("status", {})
    if status.get("observedGeneration") != service["metadata"]["generation"]:
        return {}
    return {condition["type"]: condition for condition in status.get("conditions", [])}


def follow_until_ready(cluster: Cluster) -> None:
    started, shown = time.monotonic(), ""
    while (elapsed := time.monotonic() - started) < PATIENCE:
        conditions = current_conditions(cluster)
        if ready := conditions.get("Ready"):
            if (line := f"{ready['reason']}: {ready['message']}") != shown:
                print(f"{elapsed:6.0f}s  {line}", flush=True)
                shown = line
            if ready["status"] == "True":
                return
        if conditions.get("Stalled", {}).get("status") == "True":
            raise Failure(f"{NAME} cannot start. {shown}")
        time.sleep(2)
    raise Failure(f"{NAME} was not Ready within {PATIENCE // 60} minutes. {shown}")


def ask(cluster: Cluster, question: str) -> None:
    secret = json.loads(cluster.field("{.data}", "secret", f"{NAME}-connection"))
    connection = {key: base64.b64decode(value).decode() for key, value in secret.items()}
    print(f"\nQuestion: {question}", flush=True)
    with cluster.service_address("default", NAME) as address:
        # kube-proxy can trail the Ready condition by a moment.
        client = OpenAI(base_url=f"{address}/v1", api_key=connection["OPENAI_API_KEY"], max_retries=5)
        messages = [{"role": "user", "content": question}]
        reply = client.chat.completions.create(
            model=connection["MODEL"], messages=messages, max_tokens=120, temperature=0
        )
    print(f"Answer: {reply.choices[0].message.content.strip()}")


def explain() -> None:
    testbed = f"PYTHONPATH=hack {shlex.quote(os.path.relpath(sys.executable))} -m testbed"
    print(
        f"""
The model is still running.
  Ask it more:  {testbed} ask "Why is the sky blue?"
  Look around:  {testbed} exec kubectl get cpuinferenceservices,pods
  Remove it:    make demo-down"""
    )


def show(cluster: Cluster, gguf: bool = False) -> None:
    apply(cluster, gguf)
    follow_until_ready(cluster)
    ask(cluster, QUESTION)
    explain()
