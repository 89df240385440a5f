"""The manual's pages for one use each: their services, and their client as a program."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import yaml

from testbed import ROOT

CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for found, text in CODE_BLOCK.findall((ROOT / f"docs/{page}.md").read_text()) if found == language]


def services(page):
    return list(yaml.safe_load_all(blocks(page, "yaml")[0]))


@contextmanager
def connection(served, prefix=""):
    """The variables of the service's Secret, with an address that a test can reach."""
    with served.http() as http:
        variables = served.connection | {"OPENAI_BASE_URL": str(http.base_url.join("/v1"))}
        yield {prefix + name: value for name, value in variables.items()}


def run_client(page, variables, *arguments):
    """Runs the page's Python as it is printed, and returns its output."""
    (program,) = blocks(page, "python")
    env = os.environ | {"NO_PROXY": "*", "no_proxy": "*"} | variables
    command = [sys.executable, "-c", program, *map(str, arguments)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return result.stdout
