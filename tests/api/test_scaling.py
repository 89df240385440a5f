"""Autoscaling and the fronts. Pods are played by servers on loopback that report a chosen load.

tests/unit/controller/test_autoscalers.py has what happens when.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cpuinfer.api import kinds
from support.api import CIS, Refused, eventually
from support.operator import finish_rollout, settle
from support.status import condition

QUICK = {"maxReplicas": 2, "targetConcurrency": 4, "scaleDownDelay": "1s"}
SLEEPY = {"minReplicas": 0, "idleTimeout": "1m"}


class Pod(ThreadingHTTPServer):
    requests, idle_seconds, status, reads = 0, 0, 200, 0

    def __init__(self, space, component):
        super().__init__(("127.0.0.1", 0), Answers)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        self.space, self.name = space, f"{component}-{self.server_port}"
        deployment = "model" if component == "server" else f"model-{component}"
        metadata = eventually(lambda: space.get(kinds.DEPLOYMENT, deployment))["spec"]["template"]["metadata"]
        container = {"name": "only", "image": "none", "ports": [{"name": "http", "containerPort": self.server_port}]}
        space.create(kinds.POD, self.name, metadata, spec={"containers": [container]})
        status = {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
        space.patch(kinds.POD, self.name, {"status": status}, "status")

    def delete(self):
        self.space.delete(kinds.POD, self.name)


class Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        pod = self.server
        self.send_response_only(pod.status)
        metrics = f"cpuinfer_requests_in_flight {pod.requests}\ncpuinfer_idle_seconds {pod.idle_seconds}\n"
        self.end_headers()
        held = json.dumps({"held": pod.requests, "idleSeconds": 0 if pod.requests else None})
        self.wfile.write((metrics if self.path == "/metrics" else held).encode())
        pod.reads += 1


def replicas(space, name="model"):
    return space.get(kinds.DEPLOYMENT, name)["spec"]["replicas"]


def entrance(space):
    return space.get(kinds.SERVICE, "model")["spec"]["selector"][kinds.COMPONENT_LABEL]


def test_a_minimum_above_the_maximum_is_refused_at_apply(space):
    with pytest.raises(Refused, match="minReplicas must not be above maxReplicas"):
        settle(space, "model", autoscaling={"minReplicas": 3, "maxReplicas": 2})


def test_replicas_follow_the_load_unless_it_is_unknown(space):
    settle(space, "model", autoscaling=QUICK)
    written = space.get(CIS, "model")
    pod = Pod(space, "server")
    # So little that a few samples without it bring the average down.
    pod.requests = 10
    eventually(lambda: replicas(space) == 2)
    space.reason("model", "Serving")

    pod.status = 500
    assert pod.name in space.reason("model", "MetricsMissing", type="Autoscaling", timeout=30)
    assert replicas(space) == 2

    pod.requests, pod.status = 0, 200
    eventually(lambda: replicas(space) == 1)
    space.reason("model", "FollowingLoad", type="Autoscaling")
    now = space.get(CIS, "model")
    assert (now["spec"], now["metadata"]["generation"]) == (written["spec"], 1)


def test_a_restart_of_the_operator_keeps_the_size(idle):
    space = idle.space()
    with idle.operator(space):
        settle(space, "model", autoscaling=QUICK | {"scaleDownDelay": "1h"})
        pod = Pod(space, "server")
        pod.requests = 100
        eventually(lambda: replicas(space) == 2)
    pod.requests = pod.reads = 0
    with idle.operator(space):
        eventually(lambda: pod.reads)
        # A pass, which applies what the autoscaler has made of that sample.
        settle(space, "model", autoscaling=QUICK | {"scaleDownDelay": "2h"})
        assert replicas(space) == 2


def test_it_sleeps_behind_a_ready_waker_and_wakes_for_a_request_or_an_edit(space):
    def fall_asleep(server):
        server.idle_seconds = 60
        eventually(lambda: not replicas(space), timeout=30)
        assert entrance(space) == "waker"
        server.delete()
        finish_rollout(space, "model")
        space.reason("model", "Sleeping")

    settle(space, "model", autoscaling=SLEEPY)
    server = Pod(space, "server")
    server.idle_seconds = 60
    space.reason("model", "WakerNotReady", type="Autoscaling")
    assert replicas(space) == 1

    waker = Pod(space, "waker")
    fall_asleep(server)
    assert condition(space.status("model"), "Ready")["status"] == "True"
    assert not space.get(kinds.DEPLOYMENT, "model-waker")["spec"]["template"]["spec"]["automountServiceAccountToken"]

    waker.requests = 1
    eventually(lambda: replicas(space) == 1)
    assert entrance(space) == "waker"
    server, waker.requests = Pod(space, "server"), 0
    finish_rollout(space, "model")
    eventually(lambda: entrance(space) == "server")

    fall_asleep(server)
    space.edit("model", {"engine": {"maxModelLen": 512}})
    eventually(lambda: replicas(space) == 1)


def test_the_router_takes_over_when_ready_and_leaves_nothing_behind(space):
    def names():
        found = (space.owned(kind, "model") for kind in (kinds.DEPLOYMENT, kinds.SERVICE, *kinds.GRANTS))
        return {(index, live["metadata"]["name"]) for index, items in enumerate(found) for live in items}

    settle(space, "model")
    before, generation = names(), space.get(kinds.DEPLOYMENT, "model")["metadata"]["generation"]
    settle(space, "model", balancing="PrefixAware")
    space.reason("model", "RouterNotReady", type="Balancing")
    assert entrance(space) == "server"
    router = Pod(space, "router")
    space.reason("model", "PrefixAware", type="Balancing")
    assert entrance(space) == "router"

    settle(space, "model", balancing="Service")
    assert entrance(space) == "server"
    assert space.get(kinds.ROLE_BINDING, "model-router")
    router.delete()
    eventually(lambda: names() == before)
    assert space.get(kinds.DEPLOYMENT, "model")["metadata"]["generation"] == generation


def test_a_changed_key_replaces_the_router(space):
    def template():
        return space.get(kinds.DEPLOYMENT, "model-router")["spec"]["template"]

    space.put_secret("keys", {"OPENAI_API_KEY": "first\nsecond"})
    settle(space, "model", balancing="PrefixAware", auth={"apiKeySecretRef": {"name": "keys"}})
    before = template()
    space.put_secret("keys", {"OPENAI_API_KEY": "first"})
    eventually(lambda: template() != before)
