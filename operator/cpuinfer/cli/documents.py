"""Reads the YAML and JSON files that users pass."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from cpuinfer.api.base import Json
from cpuinfer.cli.options import CommandError

_PASTING_FAULTS = {
    rb"(?m)^ *\t\s*[\w-]": "it is indented with a tab. Use spaces",
    rb"(?m)(^ *|:)\xc2\xa0": "there is a no-break space on or just above it. Use ordinary spaces",
    rb"(?m)^```": "remove the Markdown fence",
}


class _Loader(yaml.CSafeLoader):
    """libyaml accepts a tab before a comment, and its errors quote no line, which could hold a token."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


# Kubernetes has no dates: `revision: 2025-01-31` is text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)  # type: ignore[type-var]


def read(filenames: list[str]) -> list[Json]:
    """Every object in the files, with lists unpacked."""
    return [each for filename in filenames for each in _read(filename)]


def _read(filename: str) -> list[Json]:
    name = "stdin" if filename == "-" else filename
    try:
        content = sys.stdin.buffer.read() if filename == "-" else Path(filename).read_bytes()
        return list(_objects(_parse(content), name))
    except OSError as error:
        raise CommandError(f"Cannot read {name}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = _likely_cause(content, line) or error.problem
        raise CommandError(f"{name}, line {line}: not valid YAML or JSON: {cause}.") from None
    except yaml.reader.ReaderError as error:
        raise CommandError(f"{name}, byte {error.position}: {error.reason}. Save it as UTF-8 text.") from None


def _parse(content: bytes) -> list[Any]:
    # YAML reads nearly all JSON, but not an emoji that is escaped as a surrogate pair.
    with suppress(ValueError):
        return [json.loads(content, object_pairs_hook=_without_repeats)]
    return list(yaml.load_all(content, _Loader))


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("left to the YAML parser, which names the line")
    return dict(pairs)


def _likely_cause(content: bytes, line: int) -> str | None:
    """What copying from a web page leaves behind. The parser often stumbles one line later."""
    nearby = b"\n".join(content.splitlines()[max(0, line - 2) : line])
    return next((cause for pattern, cause in _PASTING_FAULTS.items() if re.search(pattern, nearby)), None)


def _objects(documents: list[Any], name: str) -> Iterator[Json]:
    for document in filter(None, documents):
        if isinstance(document, list):
            yield from _objects(document, name)
        elif not isinstance(document, dict):
            raise CommandError(f"{name} holds plain text where an object was expected.")
        elif str(document.get("kind")).endswith("List"):
            yield from _objects([document.get("items")], name)
        else:
            yield document


def without_nulls(value: Any) -> Any:
    """The API server takes a field with no value for an absent one."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def assignment(option: str, text: str) -> tuple[str, Any]:
    """Splits an option's `FIELD=VALUE`, whose value is YAML."""
    field, _, value = text.partition("=")
    if not field or not value:
        raise CommandError(f"{option} takes FIELD=VALUE.")
    try:
        return field, yaml.load(value, _Loader)
    except yaml.YAMLError:
        raise CommandError(f"{option} {field}: the value is not valid YAML. Put text in quotes.") from None
