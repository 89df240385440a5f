"""What a user is told of a value that does not match its field's pattern."""

import pytest

from cpuinfer.api.reasons import Problem
from cpuinfer.api.resource import InferenceService

SCHEMA = InferenceService.model_json_schema()


def spoilt(schema, path=""):
    """Yields each path that has a pattern, with a value that holds only a mismatch there."""
    if "$ref" in schema:
        yield from spoilt(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]], path)
    if "pattern" in schema:
        yield path.lstrip("."), "? ?"
    for choice in schema.get("anyOf", []):
        yield from spoilt(choice, path)
    for name, field in schema.get("properties", {}).items():
        yield from ((where, {name: value}) for where, value in spoilt(field, f"{path}.{name}"))
    if "items" in schema:
        yield from ((where, [value]) for where, value in spoilt(schema["items"], f"{path}[0]"))


SPOILT = dict(spoilt(SCHEMA))


def refusal(manifest):
    with pytest.raises(Problem) as problem:
        InferenceService.parse(manifest)
    return problem.value.message


@pytest.mark.parametrize("path", SPOILT)
def test_every_pattern_is_put_into_words(path):
    message = refusal(SPOILT[path])
    assert f"{path}: Input should be " in message
    assert not set(message) & set("^$\\*?")
    assert "API reference" not in message


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("metadata.name", "lower-case letters, digits and dashes, from a letter"),
        ("spec.model.uri", "owner/name, hf://owner/name"),
        ("spec.model.adapters[0].name", "a letter or a digit, and then"),
        ("spec.cache.claimName", "lower-case letters, digits, dots and dashes"),
        ("spec.expose.timeout", "a duration such as 90s"),
    ],
)
def test_the_words_suit_the_field(path, form):
    assert f"{path}: Input should be {form}" in refusal(SPOILT[path])
