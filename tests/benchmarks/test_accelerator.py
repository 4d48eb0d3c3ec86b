import importlib.util
import json
import subprocess
import sys

import pytest

from benchmarks import accelerator, hlo

# Four trips of a loop that updates one row in place, a loop of unknown length, and a branch.
PROGRAM = """HloModule example

%update (table: f32[4,100], row: f32[1,100], index: s32[]) -> f32[4,100] {
  %table = f32[4,100]{1,0} parameter(0)
  %row = f32[1,100]{1,0} parameter(1)
  %index = s32[] parameter(2)
  ROOT %new = f32[4,100]{1,0} dynamic-update-slice(%table, %row, %index, %index), metadata={op_name="jit(f)/rules/set"}
}

%narrow (wide: bf16[10,100]) -> bf16[100] {
  %wide = bf16[10,100]{1,0} parameter(0)
  %flat = bf16[1000]{0} bitcast(%wide)
  ROOT %part = bf16[100]{0} slice(%flat), slice={[0:100]}
}

%step (a: f32[4,100], b: f32[1,100], c: s32[]) -> f32[4,100] {
  %a = f32[4,100]{1,0} parameter(0)
  %b = f32[1,100]{1,0} parameter(1)
  %c = s32[] parameter(2)
  ROOT %written = f32[4,100]{1,0} fusion(%a, %b, %c), kind=kLoop, calls=%update
}

%cheap (flags: pred[8]) -> pred[8] {
  %flags = pred[8]{0} parameter(0)
  ROOT %copied = pred[8]{0} copy(%flags)
}

%dear (rows: bf16[10,100]) -> bf16[100] {
  %rows = bf16[10,100]{1,0} parameter(0)
  ROOT %cut = bf16[100]{0} fusion(%rows), kind=kLoop, calls=%narrow, metadata={op_name="jit(f)/encoder/transpose(jvp(loss))/cut"}
}

ENTRY %main (x: f32[4,100]) -> f32[4,100] {
  %x = f32[4,100]{1,0} parameter(0)
  %known = f32[4,100]{1,0} while(%x), body=%step, backend_config={"known_trip_count":{"n":"4"}}
  %unknown = pred[8]{0} while(%x), body=%cheap
  ROOT %either = bf16[100]{0} conditional(%x), branch_computations={%cheap, %dear}
}
"""  # noqa: E501


def test_the_counts_of_a_program_worked_by_hand():
    assert hlo.costs(PROGRAM) == {
        "rules": hlo.Cost(kernels=4, waits=0, bytes=4 * (400 + 400 + 4), largest_result=1600),
        "loss": hlo.Cost(kernels=1, waits=0, bytes=200 + 200, largest_result=200),
        "other": hlo.Cost(kernels=1, waits=2 + 1, bytes=8 + 8, largest_result=8),
    }


def test_a_game_on_its_engine_is_refused(capsys):
    assert accelerator.main(["env=orbitwars_kaggle"]) == 2
    assert "Name a native game" in capsys.readouterr().err


@pytest.mark.skipif(
    not importlib.util.find_spec("jax_cuda12_plugin"), reason="needs the h100 extra"
)
def test_an_update_for_an_h100_has_every_stage_and_plays_without_waiting(tmp_path):
    keys = "env=orbitwars", "model=pooled", "algo.optimizer=muon", f"out={tmp_path}/counts.json"
    subprocess.run([sys.executable, "-m", "benchmarks.accelerator", *keys], check=True)
    report = json.loads((tmp_path / "counts.json").read_text())
    play, learn = report["play"], report["learn"]
    assert {"rules", "features", "encoder", "heads"} <= play["stages"].keys()
    assert {"encoder", "heads", "loss", "optimiser"} <= learn["stages"].keys()
    assert (play["waits"], learn["waits"]) == (0, 2 * 16)
    pairs = 12 * 48 * 26 * 2  # Each step stores these bytes.
    assert play["bytes_per_step"] > pairs
    assert report["peak_bytes"] > learn["peak_bytes"] > pairs * 2048 * 16
