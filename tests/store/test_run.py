import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rtsjax.base.errors import UserError
from rtsjax.store.run import open_run, read_config

CONFIG = {"seed": 1, "algo": {"lr": 1e-5, "lr_decay": True}, "log": {"every": 5}, "sizes": (2, 3)}


def start(run, config=CONFIG, mutable=()):
    with open_run(run, config, mutable) as path:
        return path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def run(tmp_path):
    run = start(tmp_path / "run")
    (run / "metrics.jsonl").write_text('{"update": 1}\n')
    return run


def test_a_relative_path_with_spaces_becomes_a_run_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = start(Path("my runs/first"), {"seed": 3})
    assert run == tmp_path / "my runs" / "first"
    assert yaml.safe_load((run / "config.yaml").read_text()) == {"format_version": 1, "seed": 3}
    assert (run / "checkpoints").is_dir()
    assert (run / "metrics.jsonl").read_text() == ""


def test_the_lock_holds_until_its_owner_is_killed(run):
    script = (
        "import pathlib, sys; from rtsjax.store.run import open_run\n"
        f"with open_run(pathlib.Path(sys.argv[1]), {CONFIG}, ()): print(flush=True); input()"
    )
    command, pipe = [sys.executable, "-c", script, run], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=Path(__file__).parents[2]) as owner:
        owner.stdout.readline()
        with pytest.raises(UserError, match="in use"):
            start(run)
        owner.kill()
    assert start(run) == run


@pytest.mark.parametrize(
    "files",
    [
        {"notes.txt": "mine"},
        {"config.yaml": "format_version: 1\nport: 80"},
        {"config.yaml": "port: 80", "metrics.jsonl": ""},
        {"config.yaml": "format_version: 2", "metrics.jsonl": ""},
    ],
)
def test_a_foreign_or_newer_folder_is_left_untouched(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=tmp_path.name):
        start(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("path", "message"), [("file", "is a file"), ("file/run", "Cannot write")])
def test_a_file_is_not_a_run_folder(tmp_path, path, message):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UserError, match=message):
        start(tmp_path / path)
    assert contents(tmp_path) == {tmp_path / "file": b"mine"}


def test_a_full_disk_keeps_the_stored_config(run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(run)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="No space left"):
        start(run, {**CONFIG, "seed": 2}, ["seed"])
    assert contents(run) == before


def test_errors_of_the_body_pass_through(run):
    with pytest.raises(FileNotFoundError), open_run(run, CONFIG, ()):
        raise FileNotFoundError


def test_every_fixed_key_that_changed_is_listed(run):
    changed = {"seed": 2, "algo": {"lr": 0.1, "lr_decay": False}, "log": {"every": 5}}
    with pytest.raises(UserError) as error:
        start(run, changed, ["algo.lr"])
    assert str(error.value).splitlines()[1:-1] == [
        "  seed: stored 1, now 2",
        "  algo.lr_decay: stored True, now False",
        "  sizes: stored [2, 3], now absent",
    ]
    assert read_config(run)["seed"] == 1


def test_mutable_and_new_keys_are_accepted_and_stored(run):
    changed = {**CONFIG, "log": {"every": 9}, "added": 1}
    start(run, changed, ["log"])
    assert read_config(run) == {**changed, "sizes": [2, 3]}


def test_a_checkpoint_alone_fixes_the_config(tmp_path):
    (start(tmp_path) / "checkpoints" / "4").mkdir()
    with pytest.raises(UserError, match="seed"):
        start(tmp_path, {**CONFIG, "seed": 2})


def test_a_start_that_died_early_takes_any_config(tmp_path):
    (tmp_path / ".rtsjax.lock").touch()
    (tmp_path / "config.yaml.tmp").write_text("form")
    assert read_config(start(tmp_path, {"seed": 1})) == {"seed": 1}
    assert read_config(start(tmp_path, {"seed": 2})) == {"seed": 2}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_by_a_windows_editor_is_read(tmp_path, encoding):
    (tmp_path / "config.yaml").write_bytes("format_version: 1\r\nname: é\r\n".encode(encoding))
    assert read_config(tmp_path) == {"name": "é"}


@pytest.mark.parametrize("text", [b"", b"a: [", b"\x80\x00", b"a: !!python/name:len"])
def test_a_damaged_config_is_named(tmp_path, text):
    (tmp_path / "config.yaml").write_bytes(text)
    with pytest.raises(UserError, match=r"config\.yaml"):
        read_config(tmp_path)
