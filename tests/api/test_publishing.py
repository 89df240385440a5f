"""No pod without a key check is behind an address, unless the latest spec names its kind."""

from cpuinfer.api import kinds
from cpuinfer.core.pod_contract import checks_keys
from support import admission
from support.api import eventually
from support.operator import settle, template

OPEN = {"auth": {"enabled": False}}


def test_the_key_check_stays_until_the_default_route_is_gone(openshift, project):
    settle(project, "model")
    with admission.webhook(openshift, project, kinds.ROUTE, admission.down, operations=["DELETE"]):
        project.edit("model", OPEN)
        project.reason("model", "ReconcileFailed")
        assert checks_keys(template(project, "model"))
    eventually(lambda: not checks_keys(template(project, "model")))
    assert not project.get(kinds.ROUTE, "model")


def test_going_back_to_the_default_withdraws_an_open_route_although_the_edit_is_refused(project):
    settle(project, "model", expose={"type": "Route"}, **OPEN)
    project.edit("model", {"expose": None, "resources": {"limits": {"memory": "1Mi"}}})
    project.reason("model", "InsufficientMemory")
    assert not project.get(kinds.ROUTE, "model")
