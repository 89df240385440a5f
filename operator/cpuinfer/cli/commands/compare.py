"""`cpuinfer compare`"""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from cpuinfer.cli import options, plots
from cpuinfer.cli.cpu_features import check_features
from cpuinfer.cli.errors import CommandError

_MEASURED = "From `cpuinfer doctor --measure`"


def _check_rate(rate: float | None) -> float | None:
    if rate is not None and not (math.isfinite(rate) and rate > 0):
        raise typer.BadParameter("A rate is a number above 0.")
    return rate


def _rate(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, callback=_check_rate, rich_help_panel=_MEASURED)


def compare(
    ctx: typer.Context,
    model: Annotated[str, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)],
    cpus: Annotated[int, typer.Option(metavar="NUMBER", min=1, max=4096, help="The CPUs of one replica.")] = 4,
    users: Annotated[int, typer.Option(metavar="NUMBER", min=1, max=256, help="Its requests at one time.")] = 1,
    prompt_tokens: options.PromptTokens = 128,
    output_tokens: options.OutputTokens = 64,
    output: options.Output = None,
    plot: plots.Plot = None,
    model_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A local copy of the model, for pvc://, s3:// and oci://.")
    ] = None,
    bandwidth: Annotated[float | None, _rate("GB/S", "How fast those CPUs read memory.")] = None,
    gflops: Annotated[float | None, _rate("GFLOPS", "How fast they multiply in float32.")] = None,
    node_features: Annotated[
        list[str] | None,
        typer.Option(
            "--node-feature",
            metavar="NAME",
            callback=check_features,
            help="An instruction set, such as AVX512BF16. May be repeated.",
            rich_help_panel=_MEASURED,
        ),
    ] = None,
) -> None:
    """Forecast each engine's speed and memory for a model, and recommend one.

    It needs no cluster, and downloads no weights. The Hub is read through HF_ENDPOINT and HF_TOKEN.
    """
    from cpuinfer.api.rates import Rates
    from cpuinfer.cli import display
    from cpuinfer.cli.comparing.candidates import Candidate, Comparison
    from cpuinfer.cli.comparing.report import Report
    from cpuinfer.core.planning.forecast import Load, our_rates

    if (bandwidth is None) != (gflops is None):
        ctx.fail("Give both --bandwidth and --gflops, or neither.")
    if plot:
        plots.check(plot)
    ours, load = our_rates(cpus), Load(users, prompt_tokens, output_tokens)
    features = [feature.upper() for feature in node_features or ours.features]
    rates = Rates(bandwidth=bandwidth or ours.bandwidth, gflops=gflops or ours.gflops, features=features)

    comparison = Comparison(model, model_dir, cpus, features, load)
    outcomes = list(comparison.candidates())
    candidates = [outcome for outcome in outcomes if isinstance(outcome, Candidate)]
    refusals = [outcome for outcome in outcomes if isinstance(outcome, str)]
    if not candidates:
        raise CommandError("\n".join(refusals))
    report = Report(model, comparison.model, candidates, cpus, rates, bandwidth is None, load)
    if output:
        display.show_data(report.to_json(), output)
        display.show(*refusals, stderr=True)
    else:
        report.show(refusals)
    if plot:
        from cpuinfer.cli.comparing.chart import draw

        draw(report, plot)
