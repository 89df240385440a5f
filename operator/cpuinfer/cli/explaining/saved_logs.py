"""Reads a log as people save it, and takes off what kubectl, Docker and systemd put around its lines."""

import codecs
import json
import re
import sys
from collections import defaultdict
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cpuinfer.cli.display import printable
from cpuinfer.cli.errors import CommandError

KEPT_CHARACTERS = 4 * 2**20

_LONGEST_LINE = 2000
_GZIP = b"\x1f\x8b"
_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:?\d\d)"
_PREFIX = re.compile(
    rf"""(
        \[pod/(?P<pod>\S+)\](\ |$)                                     # kubectl logs --prefix
      | (?P<service>[\w.-]+)\ +\|(\ |$)                                # docker compose logs
      | (\w{{3}}\ [\d\ ]\d\ [\d:.]+|{_TIME})\ \S+\ (?P<unit>\S+)\[\d+\]:(\ |$)  # journalctl
    )?
    ({_TIME}(\ std(out|err)\ [FP])?(\ |$))?                            # --timestamps, and a kubelet's own file
    """,
    re.VERBOSE,
)


def read(filename: str) -> list[str]:
    """Returns the end of the log of each container that wrote to the file."""
    name = "stdin" if filename == "-" else filename
    try:
        with nullcontext(sys.stdin.buffer) if filename == "-" else Path(filename).open("rb") as file:
            text = _end(file, name)
    except OSError as error:
        raise CommandError(f"Cannot read {name}: {error.strerror}.") from None
    if not text.strip():
        raise CommandError(f"{name} is empty. Docker prints a container's errors on stderr, so add 2>&1.")

    logs = defaultdict(list)
    # A log that was copied from a web console has no-break spaces.
    for line in text.replace("\N{NO-BREAK SPACE}", " ").splitlines():
        line = printable(_from_json(line)[:_LONGEST_LINE])
        if prefix := _PREFIX.match(line):
            logs[prefix["pod"] or prefix["service"] or prefix["unit"]].append(line[prefix.end() :])
    return ["\n".join(lines) for lines in logs.values()]


def _end(file: BinaryIO, name: str) -> str:
    start = file.read(2)
    if start == _GZIP:
        raise CommandError(f"{name} is compressed. Pipe it through zcat.")
    # PowerShell's `>` writes UTF-16.
    encoding = "utf-16" if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    text = decoder.decode(start)
    for block in iter(partial(file.read, KEPT_CHARACTERS), b""):
        text = (text + decoder.decode(block))[-KEPT_CHARACTERS:]
    return text


def _from_json(line: str) -> str:
    """Returns the text of a line in the file that Docker itself keeps, and any other line as it is."""
    if line.startswith('{"log":'):
        with suppress(ValueError, RecursionError):
            return str(json.loads(line)["log"]).rstrip()
    return line
