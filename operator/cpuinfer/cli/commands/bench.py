"""`cpuinfer bench`"""

from typing import TYPE_CHECKING, Annotated

import typer

from cpuinfer.api.base import Json
from cpuinfer.cli import options, plots
from cpuinfer.cli.benchmark.options import Audio
from cpuinfer.cli.completion import ServiceName
from cpuinfer.cli.errors import CommandError

if TYPE_CHECKING:
    from cpuinfer.adapters.kubeconfig import UserKube
    from cpuinfer.cli.benchmark.load import LoadProfile
    from cpuinfer.cli.benchmark.results import Result
    from cpuinfer.cli.targets import Target

_MOST_CLIENTS = 512


def bench(
    name: ServiceName,
    concurrency: Annotated[
        str, typer.Option("--concurrency", "-c", metavar="NUMBERS", help="Numbers of clients, with commas.")
    ] = "1,4,8",
    prompt_tokens: options.PromptTokens = 128,
    output_tokens: options.OutputTokens = 64,
    rounds: options.Rounds = 3,
    audio: Audio = None,
    output: options.Output = None,
    plot: plots.Plot = None,
    port_forward: options.PortForward = False,
    model: options.GatewayModel = None,
    consumer: options.Consumer = None,
    namespace: options.Namespace = None,
    context: options.KubeContext = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Measure throughput and latency: in tokens if the model generates, and else in requests."""
    from cpuinfer.cli import cluster, display, targets
    from cpuinfer.cli.benchmark.load import LoadProfile
    from cpuinfer.cli.gateways import Through
    from cpuinfer.cli.task import read_audio

    levels = _levels(concurrency)
    profile = LoadProfile(prompt_tokens, output_tokens, rounds, read_audio(audio) if audio else None)
    if plot:
        plots.check(plot)
    target = cluster.run(kubeconfig, context, namespace, lambda kube: targets.find(kube, name, model, consumer))
    task, results = cluster.run(
        kubeconfig, context, namespace, lambda kube: _measure(kube, target, port_forward, profile, levels)
    )
    about: Json = {"service": name, "task": task}
    if isinstance(target, Through):
        about, name = {"gateway": name, "model": target.name, "task": task}, f"{target.name} through {name}"
    if task == "generate":
        title = f"{name}: {prompt_tokens} tokens in, {output_tokens} out"
        about |= {"promptTokens": prompt_tokens, "outputTokens": output_tokens}
    elif task == "transcribe":
        title = f"{name}: transcribe {display.printable(str(audio))}"
        about |= {"audio": str(audio)}
    else:
        title = f"{name}: {task} {prompt_tokens} tokens"
        about |= {"promptTokens": prompt_tokens}
    if output:
        display.show_data(about | {"results": [result.to_json() for result in results]}, output)
    else:
        _show(title, results)
    if plot:
        from cpuinfer.cli.benchmark.chart import draw

        draw(title, results, plot)


def _levels(text: str) -> list[int]:
    words = options.split_list(text)
    if not words or not all(word.isdecimal() and 0 < int(word) <= _MOST_CLIENTS for word in words):
        raise CommandError(f"--concurrency takes numbers from 1 to {_MOST_CLIENTS}, as in 1,4,8.")
    return sorted(set(map(int, words)))


async def _measure(
    kube: "UserKube", target: "Target", port_forward: bool, profile: "LoadProfile", levels: list[int]
) -> tuple[str, list["Result"]]:
    from cpuinfer.cli import display
    from cpuinfer.cli.benchmark.load import measure
    from cpuinfer.cli.cluster import outside_url
    from cpuinfer.cli.gateways import Through
    from cpuinfer.cli.targets import reach

    profile, results = profile.fitted_to(target), []
    async with reach(kube, target, port_forward) as client:
        service = None if isinstance(target, Through) else target
        if service and service.status.ready_replicas > 1 and (port_forward or not outside_url(service)):
            display.show(f"A forwarded port measures one of {service.status.ready_replicas} replicas.", stderr=True)
        for level in levels:
            with display.console(stderr=True).status(f"Measuring with {display.count(level, 'client')}"):
                results.append(await measure(client, profile, level))
    return profile.task, results


def _show(title: str, results: list["Result"]) -> None:
    from rich.text import Text

    from cpuinfer.cli import display

    rows = [
        (
            str(result.concurrency),
            str(result.requests),
            f"{result.throughput:.{1 if result.throughput >= 1 else 3}f}",
            *(f"{value:,.0f} ms" for spread in result.spreads.values() for value in (spread.median, spread.p95)),
        )
        for result in results
    ]
    latencies = [header for name in results[0].spreads for header in (name.upper(), "P95")]
    headers = "CLIENTS", "REQUESTS", f"{results[0].unit.upper()}/S", *latencies
    display.show(Text(title, "bold"), "", display.table(rows, *headers, right=range(len(headers))))
