"""The form of llama-server's log lines, and which of them are worth showing."""

import re
from typing import NamedTuple

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PREFIX = re.compile(r"^(\d+\.\d\d\.\d{3}\.\d{3} )?((?P<level>[DIWE]) )?")
_FAULT = re.compile(
    r"^(error|terminate called|what\(\)|cpuinfer: a trial|\{\"reason\":)|GGML_ASSERT|error while loading"
)
_MILESTONE = re.compile(r"loading model|model loaded|listening on|\beval time")


class LogLine(NamedTuple):
    is_fault: bool
    text: str
    """The line without the time and the level."""


def parse(log: str) -> list[LogLine]:
    lines = []
    for line in _COLOUR.sub("", log).splitlines():
        if prefix := _PREFIX.match(line):
            text = " ".join(line[prefix.end() :].split())
            lines.append(LogLine(prefix["level"] == "E" or bool(_FAULT.search(text)), text))
    return lines


def notable_lines(log: str) -> list[str]:
    """Returns the errors if there are any, and otherwise the latest line about each milestone."""
    lines = parse(log)
    faults = dict.fromkeys(line.text for line in lines if line.is_fault)
    milestones = {found[0]: line.text for line in lines if (found := _MILESTONE.search(line.text))}
    return list(faults or milestones.values())
