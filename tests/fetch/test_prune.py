import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cpuinfer.api.sources import FetchOrder
from cpuinfer.fetch.prune import prune
from fetch.support import MODEL, SECOND, fetch, folder_of, interrupt, order_for, read_folder, run, write_folder
from testbed.hub import StandInHub


def cached(hub: StandInHub, root: Path) -> FetchOrder:
    files = MODEL | {"modules.json": b"[]", "1_Pooling/config.json": b"{}"}
    order = order_for(root, "acme/tiny", hub.publish("acme/tiny", files), before=datetime(2020, 1, 1, tzinfo=UTC))
    fetch(order)
    os.utime(root / "locks" / folder_of(order).name, (0, 0))
    return order


@pytest.fixture
def old(hub: StandInHub, tmp_path: Path) -> FetchOrder:
    return cached(hub, tmp_path)


@pytest.fixture
def new(hub: StandInHub, tmp_path: Path) -> FetchOrder:
    return cached(hub, tmp_path)


def test_old_revisions_go(old: FetchOrder, new: FetchOrder, tmp_path: Path) -> None:
    assert run("prune", new).lines == [{"removed": [folder_of(old).name]}]
    assert list((tmp_path / "models").iterdir()) == [folder_of(new)]


def test_abandoned_downloads_go(old: FetchOrder, new: FetchOrder, tmp_path: Path) -> None:
    interrupt(old, SECOND)
    prune(new)
    assert not list((tmp_path / "partial").iterdir())


def test_a_revision_in_new_use_stays(old: FetchOrder, new: FetchOrder) -> None:
    fetch(old)
    assert prune(new) == []
    assert read_folder(folder_of(old)).items() >= MODEL.items()


def test_the_users_files_stay(old: FetchOrder, new: FetchOrder, tmp_path: Path) -> None:
    backup = shutil.copytree(folder_of(old), tmp_path / "models" / "backup")
    theirs = write_folder(tmp_path / "models" / "theirs", MODEL)
    write_folder(folder_of(old), {"notes.txt": b"mine"})
    assert prune(new) == [folder_of(old).name]
    assert read_folder(folder_of(old)) == {"notes.txt": b"mine"}
    assert read_folder(theirs) == MODEL
    assert read_folder(backup).items() >= MODEL.items()


def test_an_order_without_a_pin_removes_nothing(old: FetchOrder, tmp_path: Path) -> None:
    assert "no pin" in run("prune", order_for(tmp_path, "acme/tiny")).failure
    assert folder_of(old).exists()
