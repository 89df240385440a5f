"""Every stored record is read as one of today's, or else is left alone."""

import pytest

from cpuinfer.api import kinds
from cpuinfer.core.edits.records import Record, Records
from support import released
from support.shapes import ENCODER, rendered, service


def stored(**changes):
    manifest = Record.accepting(service(), rendered(ENCODER), 1).manifest(service())
    data = {name: value for name, value in (manifest["data"] | changes).items() if value is not None}
    return manifest | {"data": data}


def records_of(release, name):
    return [child for child in released.read(release, name)[1] if child["kind"] == kinds.REVISION.name]


def test_the_engine_and_the_task_are_stored():
    data = stored()["data"]
    assert (data["engine"], data["task"]) == ("vllm", "embed")


@pytest.mark.parametrize(
    ("release", "name", "engine", "task", "names", "contract", "partial"),
    [
        ("6e13649", "plain", "vllm", "generate", ["acme/tiny"], 1, True),
        ("84aa625", "plain", "vllm", "generate", ["acme/tiny"], 1, False),
        ("84aa625", "edited", "vllm", "generate", ["acme/tiny", "edited"], 2, False),
        ("84aa625", "ranker", "llamacpp", "rerank", ["acme/ranker", "ranker"], 2, False),
    ],
)
def test_a_released_record_opens_whole(release, name, engine, task, names, contract, partial):
    for manifest in records_of(release, name):
        record = Record.of(manifest)
        assert (record.engine, record.task, record.served_names) == (engine, task, names)
        assert (record.plan.engine, record.plan.task, record.plan.model_name) == (engine, task, names[0])
        assert (record.contract, record.partial) == (contract, partial)

        written, theirs = record.manifest(service(name))["data"], manifest["data"]
        assert {field for field in theirs if written[field] != theirs[field]} <= {
            "format",
            "plan",
            "servedNames",
            "weights",
        }
        assert written["plan"].items() >= theirs["plan"].items()
        assert written["weights"][0]["listing"].items() >= theirs["weights"][0]["listing"].items()


@pytest.mark.parametrize(
    "changes", [{"engine": "later"}, {"format": 3}, {"contract": 99}, {"format": 1, "plan": None}, {"spec": {"a": 1}}]
)
def test_a_later_or_damaged_record_is_left_alone(changes):
    records = Records.read([stored(**changes)])
    assert (records.all, len(records.unreadable)) == ((), 1)
