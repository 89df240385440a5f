"""The `cpuinfer` command. Each command imports what is slow to load only when it runs."""

import sys

import typer

from cpuinfer.api.reasons import Problem
from cpuinfer.cli.operator import operator
from cpuinfer.cli.options import CommandError
from cpuinfer.cli.plan import plan
from cpuinfer.cli.render import render

app = typer.Typer(
    help="Serve language models on CPUs with vLLM, on Kubernetes and OpenShift.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for command in (plan, render, operator):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (Problem, CommandError) as error:
        sys.exit(str(error))
