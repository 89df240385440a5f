"""One resource becomes a served model. The tests share one vLLM, and the last deletes it."""

import re

import pytest
from openai import OpenAI

from cpuinfer.api import kinds
from support.api import CIS, eventually
from support.serving import Served
from testbed import models
from testbed.stack import DEMO_MODEL

QUOTA = kinds.Kind("", "v1", "resourcequotas", "ResourceQuota")
LIMIT_RANGE = kinds.Kind("", "v1", "limitranges", "LimitRange")
REPLICA_SET = kinds.Kind("apps", "v1", "replicasets", "ReplicaSet")


@pytest.fixture(scope="module")
def served(cluster, module_space):
    space = module_space
    defaults = {"default": {"cpu": "500m", "memory": "512Mi"}, "defaultRequest": {"cpu": "100m", "memory": "128Mi"}}
    space.create(LIMIT_RANGE, "usual", spec={"limits": [{"type": "Container", **defaults}]})
    hard = {"requests.cpu": "4", "limits.cpu": "4", "requests.memory": "16Gi", "limits.memory": "16Gi"}
    space.create(QUOTA, "usual", spec={"hard": hard})
    served = Served(cluster, space, "smollm2", resources={}, engine={"compile": None})
    cluster.kubectl("wait", "--for=condition=Ready", "cis/smollm2", "-n", space.name, "--timeout=10m")
    return served


def test_the_official_client_gets_a_completion_and_a_streamed_chat(served, cluster):
    connection = served.connection
    with served.http() as http:
        # Only the sealed cluster lets a test resolve a Service's name.
        base_url = connection["OPENAI_BASE_URL"] if cluster.name == "sealed" else str(http.base_url.join("/v1"))
        client = OpenAI(base_url=base_url, api_key=connection["OPENAI_API_KEY"])
        options = {"model": connection["MODEL"], "max_tokens": 20, "temperature": 0}
        completion = client.completions.create(prompt="The capital of France is", **options)
        question = [{"role": "user", "content": "What is the capital of France?"}]
        chunks = [
            chunk.choices[0] for chunk in client.chat.completions.create(messages=question, stream=True, **options)
        ]

    assert "Paris" in completion.choices[0].text
    assert "Paris" in "".join(chunk.delta.content or "" for chunk in chunks)
    assert len(chunks) > 3
    assert chunks[-1].finish_reason


def test_oc_shows_it_ready(served, cluster):
    header, row = cluster.run("oc", "get", "cpuinferenceservices", "-n", served.space.name).stdout.splitlines()
    assert header.split() == ["NAME", "MODEL", "READY", "REASON", "REPLICAS", "URL", "AGE"]
    assert row.split()[:6] == ["smollm2", DEMO_MODEL, "True", "Serving", "1", f"http://smollm2.{served.space.name}.svc"]


def test_a_healthy_start_raises_no_warning(served):
    events = served.space.events(served.name)
    assert "Scheduling" in [event["reason"] for event in events]
    warnings = [event["message"] for event in events if event["type"] == "Warning"]
    # The pods of another file may have held the node's CPUs for a while.
    assert [message for message in warnings if "Insufficient cpu" not in message] == []


def test_the_plan_is_what_vllm_does(served):
    logged = re.search(r"KV cache size: ([\d,]+) tokens", served.log())[1]
    assert served.plan["kvCacheTokens"] == int(logged.replace(",", ""))
    assert served.plan["revision"] == (models.ensure(DEMO_MODEL) / models.COMMIT_FILE).read_text().strip()
    assert served.plan["revision"] in served.pods()[0]["spec"]["containers"][0]["args"][0]


def test_it_is_compiled_and_the_claim_keeps_the_kernels(served):
    assert served.plan["compile"]
    assert list(served.cache.glob("kernels/*/inductor/**/*.so"))
    assert list(served.cache.glob("kernels/*/headers/**/*.gch"))


def test_every_route_but_health_and_metrics_needs_the_key(served):
    routes = re.findall(r"Route: (\S+), Methods: (.+)", served.log())
    requests = {(method.strip(), re.sub(r"{.*?}", "x", path)) for path, verbs in routes for method in verbs.split(",")}
    assert {("POST", "/invocations"), ("POST", "/tokenize"), ("GET", "/v1/models")} <= requests

    with served.http() as http:
        del http.headers["Authorization"]
        open_paths = {path for method, path in requests if http.request(method, path, json={}).status_code != 401}
        assert http.get("/v1/models", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert open_paths == {"/health", "/metrics"}


def test_the_pod_holds_no_service_account_token(served):
    assert served.run("sh", "-c", "ls /var/run/secrets 2>/dev/null; echo end").split() == ["end"]


def test_logprobs_and_structured_output(served):
    choices = {"structured_outputs": {"choice": ["positive", "negative"]}}
    with served.openai() as client:
        completion = client.completions.create(model=served.model, prompt="Hello, how", max_tokens=1, logprobs=5)
        messages = [{"role": "user", "content": "I love it. Is that positive or negative?"}]
        chat = client.chat.completions.create(model=served.model, messages=messages, extra_body=choices)
    assert len(completion.choices[0].logprobs.top_logprobs[0]) >= 5
    assert chat.choices[0].message.content in ("positive", "negative")


def test_deleting_it_leaves_nothing_behind(served):
    space = served.space
    made = (kinds.DEPLOYMENT, REPLICA_SET, kinds.POD, kinds.SERVICE, kinds.CLAIM, kinds.SECRET, kinds.REVISION)

    def everything():
        names = [live["metadata"]["name"] for kind in (*made, kinds.CONFIG_MAP, kinds.JOB) for live in space.list(kind)]
        return [name for name in names if name != "kube-root-ca.crt"]

    # One of each, a second Secret and the ConfigMap.
    assert len(everything()) == len(made) + 2
    space.delete(CIS, served.name)
    eventually(lambda: everything() == [], timeout=120)
