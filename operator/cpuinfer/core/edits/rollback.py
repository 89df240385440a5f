"""The edit that takes a service back to a spec that served."""

from itertools import dropwhile

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.edits.records import UNRECORDED, Record, Records

_GITOPS_MARKS = {
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "argocd-controller": "Argo CD",
    "meta.helm.sh/release-name": "Helm",
}


class NoWayBack(Exception):
    """There is no spec to return to. The message says why."""


def target(manifest: Json, records: Records, number: int | None) -> Record:
    """The entry with that number. By default the last one that served, among those that would change something."""
    history = records.history
    if number is not None:
        numbers = ", ".join(str(record.number) for record in history)
        history = [record for record in history if record.number == number]
        if not history:
            raise NoWayBack(f"The history has no entry {number}. It has {numbers or 'none'}.")
    else:
        history = list(dropwhile(lambda record: _is_current(manifest, record), history))
    if not history:
        raise NoWayBack("No earlier spec has served, so there is nothing to go back to. Edit the spec by hand.")

    record = history[0]
    if record.partial:
        raise NoWayBack(
            f"Entry {record.number} was recorded without its spec. It served {record.weights[0].uri} at "
            f"{record.plan.revision}. Put that spec back by hand or in Git, and it gets the same weights."
        )
    if _is_current(manifest, record):
        raise NoWayBack(
            f"Entry {record.number} has today's spec, apart from what a rollback keeps. "
            "If its chat template was another, change the ConfigMap back."
        )
    return record


def reverted(manifest: Json, record: Record) -> Json:
    """The object with the record's spec. Its size, `suspend` and the wish to keep its claim stay.

    So does whatever has taken access away: going back must not revive a key or publish an address.
    """
    spec = {**record.spec, **{name: value for name, value in manifest["spec"].items() if name in UNRECORDED}}
    if manifest["spec"].get("cache", {}).get("retain"):
        spec["cache"] = spec.get("cache", {}) | {"retain": True}
    auth = manifest["spec"].get("auth", {})
    if auth.get("enabled", True):
        spec = {name: value for name, value in spec.items() if name != "auth"} | ({"auth": auth} if auth else {})
    if manifest["spec"].get("expose", {}).get("type") == "None":
        spec["expose"] = manifest["spec"]["expose"]
    annotations = dict(manifest["metadata"].get("annotations", {}))
    annotations.pop(kinds.REPLAN_ANNOTATION, None)
    if record.replan is not None:
        annotations[kinds.REPLAN_ANNOTATION] = record.replan
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}, "spec": spec}


def manager(manifest: Json) -> str | None:
    """The tool that would undo a change made in the cluster."""
    metadata = manifest["metadata"]
    writers = [entry["manager"] for entry in metadata.get("managedFields", [])]
    marks = {*metadata.get("labels", {}), *metadata.get("annotations", {}), *writers}
    return next((tool for mark, tool in _GITOPS_MARKS.items() if mark in marks), None)


def _is_current(manifest: Json, record: Record) -> bool:
    """True if going back to the record would change nothing."""
    if record.partial:
        return False
    try:
        now, then = InferenceService.parse(manifest), InferenceService.parse(reverted(manifest, record))
    except Problem:
        return False
    return (now.spec.to_json(), now.metadata) == (then.spec.to_json(), then.metadata)
