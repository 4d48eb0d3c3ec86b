"""A lobby's password is used, and written nowhere."""

import json
import subprocess
import sys

import pytest
from toy_runs import SMALL, STEPS

from envs_bridged.openra import orarep
from rtsjax import evaluate, export, train

WORD = "open-sesame"


@pytest.mark.slow
def test_no_file_of_a_run_or_of_what_is_made_from_it_holds_the_password(
    tmp_path, toy_configs, monkeypatch, capsys
):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delenv("WANDB_SERVICE", raising=False)  # Left by a run in this process.
    monkeypatch.chdir(tmp_path)
    keys = "env=guarded", f"env.lobby.password={WORD}"
    command = [*SMALL, *keys, "run_dir=run", f"total_steps={STEPS}", "log.wandb=true"]
    # In a process of its own, since W&B reads the command line.
    subprocess.run([sys.executable, "-m", "rtsjax.train", *command], check=True)
    assert train.main([*command, "--cfg"]) == 0
    assert export.main(["run=run", "format=orbax", "out=policy"]) == 0
    assert evaluate.main([*keys, "agents=[run,idle]", "games=2", "out=out.json"]) == 0
    assert json.loads((tmp_path / "out.json").read_text())["env_settings"]["lobby"]["port"] is None
    assert any(tmp_path.rglob("*.wandb"))
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert [file for file in files if WORD.encode() in file.read_bytes()] == []
    assert WORD not in capsys.readouterr().out


def test_a_replay_loses_the_password_and_keeps_its_length(tmp_path):
    (file := tmp_path / "a.orarep").write_bytes(b"Handshake:\n\tPassword: a\\#b\n\tMod: ra\n")
    orarep.hide_password(file)
    assert file.read_bytes() == b"Handshake:\n\tPassword: ****\n\tMod: ra\n"
