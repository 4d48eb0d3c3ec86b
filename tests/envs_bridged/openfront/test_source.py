"""Commits in small repositories of our own, which need git and no engine."""

import shutil
import tempfile
from contextlib import closing

import pytest

from envs_bridged.openfront import source
from rtsjax.base.errors import EngineError

GAME, MAP = "src/core/Game.ts", "resources/maps/onion/map.bin"
OLD = {GAME: b"one\ntwo\n", MAP: b"\0\n\x80", "resources/maps/asia/map.bin": b"asia"}
NEW = {GAME: b"three\n", MAP: b"\x80", "src/core/Later.ts": b""}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def contents(folder):
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The folder for temporary files, in which nothing may be left."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not [*folder.iterdir()]


@pytest.fixture
def repository(tmp_path, commit):
    """A folder at the second of its two commits, and their ids."""
    folder = tmp_path / "open front"
    write(folder, OLD)
    old = commit(folder)
    write(folder, NEW)
    return folder, old, commit(folder)


def test_a_commit_and_its_maps_are_copied_and_the_checkout_is_untouched(repository, monkeypatch):
    folder, old, _ = repository
    write(folder, NEW)  # The index is now stale, and git would like to write a new one.
    monkeypatch.setenv("GIT_DIR", "elsewhere")
    before = contents(folder)
    with closing(source.find(folder, old)) as found:
        assert found.commit == old and contents(found.folder) == {GAME: OLD[GAME]}
        found.add_map("onion")
        assert contents(found.folder) == {GAME: OLD[GAME], MAP: OLD[MAP]}
    assert contents(folder) == before


@pytest.mark.parametrize("edit", [GAME, MAP])
def test_a_checkout_stands_for_its_commit_until_its_rules_are_edited(repository, edit):
    folder, _, new = repository
    write(folder, {"src/core/.DS_Store": b""})
    shutil.rmtree(folder / "resources/maps/asia")
    assert source.find(folder).commit == new and source.find(folder, new).folder == folder
    write(folder, {edit: b"edited"})
    assert source.find(folder).commit == "DEV"
    with closing(source.find(folder, new)) as found:
        found.add_map("onion")
        assert contents(found.folder) == NEW


def test_without_git_only_the_pinned_commit_is_known(repository, commit, monkeypatch):
    outer, old, _ = repository
    write(folder := outer / "unpacked", OLD)  # The repository around it says nothing about it.
    monkeypatch.setattr(source, "FINGERPRINT", source.fingerprint(folder))
    write(folder, {GAME: b"\xef\xbb\xbfone\r\ntwo\r\n", "src/core/.DS_Store": b""})
    assert source.find(folder).commit == source.PINNED
    with pytest.raises(EngineError, match=f"commit {old} .* no .git. Set OPENFRONT_DIR to a git"):
        source.find(folder, old)
    own = commit(folder)
    assert source.find(folder).commit == own
    assert source.find(folder, source.PINNED).folder == folder
    shutil.rmtree(folder / ".git")
    write(folder, NEW)
    assert source.find(folder).commit == "DEV"
    with pytest.raises(EngineError, match=f"Cannot read commit {source.PINNED}"):
        source.find(folder, source.PINNED)


def test_an_absent_commit_is_named_with_the_remedy(repository, git, monkeypatch):
    folder, old, _ = repository
    for absent in ("f" * 40, git(folder, "rev-parse", "HEAD^{tree}")):
        with pytest.raises(EngineError, match=f"{absent} is not in the history .* `git fetch"):
            source.find(folder, absent)
    with pytest.raises(ValueError, match="not the id of a commit"):
        source.find(folder, "HEAD~1")
    monkeypatch.setenv("PATH", str(folder))
    with pytest.raises(EngineError, match="git cannot be run"):
        source.find(folder, old)


def test_a_partial_clone_fetches_nothing(repository, git, commit, tmp_path):
    folder, old, _ = repository
    git(folder, "config", "uploadpack.allowFilter", "true")
    git(folder, "config", "uploadpack.allowAnySHA1InWant", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", folder.as_uri(), "partial")
    write(folder, {GAME: b"four\n"})
    later = commit(folder)
    before = contents(partial := tmp_path / "partial")
    with pytest.raises(EngineError, match=f"only part of commit {old}.* without --filter"):
        source.find(partial, old)
    with pytest.raises(EngineError, match="not in the history"):
        source.find(partial, later)
    assert contents(partial) == before
