"""`cpuinfer doctor`"""

from http import HTTPStatus
from typing import TYPE_CHECKING

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.quantity import gib
from cpuinfer.cli import options
from cpuinfer.cli.options import CommandError

if TYPE_CHECKING:
    from cpuinfer.adapters.kubeconfig import UserKube
    from cpuinfer.core.fitness import Check, Facts, NodeReport

_STORAGE_CLASS = kinds.Kind("storage.k8s.io", "v1", "storageclasses", "StorageClass")
_INGRESS_CLASS = kinds.Kind("networking.k8s.io", "v1", "ingressclasses", "IngressClass")
_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red"), "unknown": ("?", "cyan")}
_NOT_CHECKED = "Not checked: whether pods reach the Hub and the image registry, quotas, and the CPU manager policy."


def doctor(
    output: options.Output = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Check whether the cluster is fit to serve models."""
    from cpuinfer.cli import cluster, display
    from cpuinfer.core.fitness import examine

    version, facts = cluster.run(kubeconfig, context, namespace, _gather)
    checks, nodes = examine(facts)
    if output:
        found = {"checks": [each.to_json() for each in checks], "nodes": [each.to_json() for each in nodes]}
        display.show_data({"version": version} | found, output)
    else:
        _show(f"{'OpenShift, ' * (kinds.SECURITY_CONSTRAINTS in facts.served)}Kubernetes {version}", checks, nodes)
    if failed := [check.subject for check in checks if check.result == "failed"]:
        raise CommandError(f"The cluster is not fit to serve models. Failed: {', '.join(failed)}.")


async def _gather(kube: "UserKube") -> tuple[str, "Facts"]:
    from cpuinfer.adapters.kubernetes import ApiError
    from cpuinfer.core.fitness import Facts

    async def if_allowed(kind: kinds.Kind, **selectors: str) -> list[Json] | None:
        try:
            return await kube.list(kind, None, **selectors)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
        return None

    optional = (kinds.INFERENCE_SERVICE, kinds.SECURITY_CONSTRAINTS, *kinds.EXPOSURES)
    return await kube.version(), Facts(
        served=frozenset([kind for kind in optional if await kube.serves(kind)]),
        operators=await if_allowed(kinds.DEPLOYMENT, labelSelector="app.kubernetes.io/name=cpuinfer"),
        storage_classes=await if_allowed(_STORAGE_CLASS),
        ingress_classes=await if_allowed(_INGRESS_CLASS),
        nodes=await if_allowed(kinds.NODE),
        pods=await if_allowed(kinds.POD, fieldSelector="status.phase!=Succeeded,status.phase!=Failed"),
    )


def _show(title: str, checks: list["Check"], nodes: list["NodeReport"]) -> None:
    from rich.text import Text

    from cpuinfer.cli import display

    verdicts = display.table((Text.assemble(_MARKS[each.result], f" {each.subject}"), each.message) for each in checks)
    rows = [
        (
            node.name,
            node.arch,
            "unknown" if node.instruction_sets is None else " ".join(node.instruction_sets) or "none of note",
            f"{'?' if node.free_cpus is None else format(node.free_cpus, 'g')} of {node.cpus:g}",
            f"{'?' if node.free_memory is None else gib(node.free_memory)} of {gib(node.memory)}Gi",
            Text(node.obstacle, "yellow") if node.obstacle else "usable",
        )
        for node in nodes
    ]
    node_table = display.table(rows, "NAME", "ARCH", "INSTRUCTION SETS", "FREE CPUS", "FREE MEMORY", "STATE")
    display.show(
        *display.section(title, verdicts)[1:],
        *(display.section("Nodes", node_table) if nodes else []),
        "",
        Text(_NOT_CHECKED, "dim"),
    )
