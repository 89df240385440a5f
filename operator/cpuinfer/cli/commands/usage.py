"""`cpuinfer usage`"""

from typing import Annotated

import typer

from cpuinfer.cli import options


def usage(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The gateway.")],
    output: options.Output = None,
    namespace: options.Namespace = None,
    context: options.KubeContext = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show a gateway's requests and tokens by consumer and model, since its pods started."""
    from cpuinfer.cli import cluster, display
    from cpuinfer.cli.usage_report import gather

    report = cluster.run(kubeconfig, context, namespace, lambda kube: gather(kube, name))
    if output:
        display.show_data(report.to_json(), output)
        return
    rows = [
        (
            row.consumer or "(no valid key)",
            row.model or "(none)",
            *(f"{count:,}" for count in (row.requests, row.limited, row.failed, row.input_tokens, row.output_tokens)),
            *("" if mean is None else f"{mean:.2f} s" for mean in (row.mean_first_byte_seconds, row.mean_seconds)),
        )
        for row in report.rows
    ]
    headers = "CONSUMER", "MODEL", "REQUESTS", "LIMITED", "FAILED", "TOKENS IN", "TOKENS OUT", "FIRST BYTE", "DURATION"
    display.show(display.table(rows, *headers, right=range(2, len(headers))) if rows else "There has been no request.")
    display.show(f"Counted by {display.count(report.pods, 'pod')} since {report.since}.", stderr=True)
