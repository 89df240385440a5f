"""The `cpuinfer` command. Each command imports what is slow to load only when it runs."""

import sys

import typer

from cpuinfer.api.reasons import Problem
from cpuinfer.cli.operator import operator

app = typer.Typer(
    help="Serve language models on CPUs with vLLM, on Kubernetes and OpenShift.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
app.command()(operator)


def main() -> None:
    try:
        app()
    except Problem as problem:
        sys.exit(str(problem))
