"""The objects that releases have stored, from tests/released."""

from pathlib import Path

import yaml

from cpuinfer.api import kinds
from support.operator import finish_rollout

_KINDS = {kind.name: kind for kind in (*kinds.CHILDREN, kinds.INFERENCE_SERVICE, kinds.GATEWAY)}


def read(release, name):
    """Returns the service or the gateway, and its children."""
    text = (Path(__file__).parents[1] / "released" / release / f"{name}.yaml").read_text()
    owner, *children = yaml.load_all(text, yaml.CSafeLoader)
    return owner, children


def load(space, release, name):
    """Puts the objects back as that release's operator had written them, and returns their status."""
    owner, children = read(release, name)
    kind = _KINDS[owner["kind"]]
    uid = space.create(kind, name, spec=owner["spec"])["metadata"]["uid"]
    space.patch(kind, name, {"status": owner["status"] | {"observedGeneration": 0}}, "status")
    for child in children:
        child["metadata"]["ownerReferences"][0]["uid"] = uid
        path = space.path(_KINDS[child["kind"]], child["metadata"]["name"])
        headers = {"Content-Type": "application/apply-patch+yaml"}
        space.send("PATCH", path, json=child, params={"fieldManager": "cpuinfer"}, headers=headers)
    finish_rollout(space, name)
    return owner["status"]
