import os
import shutil
from pathlib import Path

import pytest

from cpuinfer.api.reasons import Problem
from cpuinfer.fetch.stores import Access
from fetch.support import CLUTTER, FIRST, MODEL, fetch, pinned, read_folder, write_folder

URI = "pvc://claim/tiny"


@pytest.fixture
def access(tmp_path: Path) -> Access:
    return Access(claims=tmp_path)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return write_folder(tmp_path / "claim" / "tiny", MODEL | CLUTTER)


def test_a_claim_is_neither_copied_nor_changed(folder: Path, access: Access, tmp_path: Path) -> None:
    before = read_folder(tmp_path)
    fetch(pinned(tmp_path / "cache", URI, access), access)
    assert read_folder(tmp_path) == before


def test_the_pin_follows_only_what_is_loaded(folder: Path, access: Access, tmp_path: Path) -> None:
    order = pinned(tmp_path / "cache", URI, access)
    (folder / "README.md").write_text("News")
    fetch(order, access)
    os.utime(folder / FIRST, (1, 1))
    with pytest.raises(Problem, match=r"RevisionNotFound: pvc://claim/tiny: .*changed.*model\.revision"):
        fetch(order, access)


def test_links_may_not_leave_the_claim(folder: Path, access: Access, tmp_path: Path) -> None:
    order, link = pinned(tmp_path, URI, access), folder / "config.json"
    link.symlink_to(link.rename(folder.parent / "blob"))
    assert pinned(tmp_path, URI, access) == order
    link.unlink()
    link.symlink_to(shutil.copy(folder.parent / "blob", tmp_path))
    with pytest.raises(Problem, match=r"CorruptModel: .*config\.json is a link that leaves the claim"):
        pinned(tmp_path, URI, access)


@pytest.mark.parametrize("content", [MODEL[FIRST][:-1], b"version git-lfs\n", b""], ids=["cut", "pointer", "empty"])
def test_broken_weights(folder: Path, access: Access, tmp_path: Path, content: bytes) -> None:
    (folder / FIRST).write_bytes(content)
    with pytest.raises(Problem, match=f"CorruptModel: .*{FIRST}"):
        pinned(tmp_path, URI, access)


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("pvc://claim/tinny/v1", "ModelNotFound: .*/ holds tiny"),
        ("pvc://claim", "InvalidModel: .*no config.json, though tiny/ has one"),
        ("pvc://other/tiny", "MountFailed"),
    ],
)
def test_wrong_paths(folder: Path, access: Access, tmp_path: Path, uri: str, message: str) -> None:
    with pytest.raises(Problem, match=message):
        pinned(tmp_path, uri, access)
