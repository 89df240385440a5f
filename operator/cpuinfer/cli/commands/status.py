"""`cpuinfer status`"""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from cpuinfer.cli import options
from cpuinfer.cli.completion import ServiceName

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

    from cpuinfer.api.status import Condition
    from cpuinfer.cli.overview import Overview, PodView


def status(
    name: ServiceName,
    output: options.Output = None,
    namespace: options.Namespace = None,
    context: options.KubeContext = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show a service's conditions, plan, pods, load, events and log on one screen.

    It exits with 1 unless the service is ready.
    """
    from cpuinfer.cli import cluster, display
    from cpuinfer.cli.overview import gather

    service, overview = cluster.run(kubeconfig, context, namespace, lambda kube: gather(kube, name))
    if output:
        display.show_data(overview.to_json(), output)
    else:
        display.show(*_screen(overview))
    ready = service.status.condition("Ready")
    if not ready or ready.status != "True":
        raise cluster.not_ready(service)


def _screen(overview: "Overview") -> list["RenderableType"]:
    from rich.text import Text

    from cpuinfer.cli.display import Messages, bullets, plan_table, section, table

    state = overview.status
    parts: list[RenderableType] = [Text.assemble((overview.name, "bold"), f"  {overview.model}")]
    if state.url:
        parts.append(f"{state.url}/v1")
    if state.conditions:
        # Reconciling and Stalled only repeat Ready's reason.
        said = [condition for condition in state.conditions if condition.type not in ("Reconciling", "Stalled")]
        parts += section(
            "Conditions", Messages(_condition(condition, bool(state.condition("Stalled"))) for condition in said)
        )
    if state.plan:
        parts += [*section("Plan", plan_table(state.plan)), *section("Notes", bullets(state.plan.notes))]
    if len(state.history) > 1:
        served = [(str(old.number), _age(old.served_at), old.uri, old.pin, old.image) for old in state.history]
        parts += section("History", table(served, "NUMBER", "AGE", "MODEL", "PIN", "IMAGE"))
    if overview.pods:
        headers = "NAME", "STATE", "RESTARTS", "AGE", "NODE", "RUNNING", "QUEUED", "KV CACHE"
        parts += section("Pods", table(map(_pod, overview.pods), *headers))
    if causes := dict.fromkeys(cause for pod in overview.pods for cause in pod.slow_because):
        parts += section("What slows it", bullets(list(causes)))
    if overview.events:
        rows: list[tuple[list[str | Text], str]] = [
            ([_age(event.time), Text(event.reason, "yellow" if event.type == "Warning" else "")], event.message)
            for event in overview.events
        ]
        parts += section("Events", Messages(rows))
    if overview.log:
        parts += section("Log", table([line] for line in overview.log))
    if overview.unknown:
        parts += section("Could not be read", bullets(overview.unknown))
    return parts


def _condition(condition: "Condition", stalled: bool) -> tuple[list["str | Text"], str]:
    from rich.text import Text

    trouble = ("✗", "red") if stalled and condition.type == "Ready" else ("!", "yellow")
    mark = ("✓", "green") if condition.status == "True" else trouble
    return [Text.assemble(mark, f" {condition.type}"), condition.reason], condition.message


def _pod(pod: "PodView") -> list[str]:
    load = ["-" if count is None else str(count) for count in (pod.running, pod.queued)]
    load.append("-" if pod.cache_use is None else f"{pod.cache_use:.0%}")
    return [pod.name, pod.state, str(pod.restarts), _age(pod.created), pod.node or "-", *load]


def _age(time: str) -> str:
    from cpuinfer.cli.display import span

    return span((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds())
