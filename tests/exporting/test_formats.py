import dataclasses
import json
import re
import subprocess
import sys

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from toy import Toy

import rtsjax
from rtsjax import export
from rtsjax.exporting import agreement
from rtsjax.exporting.formats import FORMATS, given_fields, named_weights, write_orbax
from rtsjax.policy import Policy
from rtsjax.portable import quantize

ALONE = """
import sys
sys.modules.update(rtsjax=None, envs_native=None, flax=None)
import jax, numpy as np
policy = jax.export.deserialize(bytearray(open("policy.hlo", "rb").read()))
view = dict(np.load("view.npz"))
view["masks"] = {"target": view.pop("mask")}
noise = np.zeros((*view["acts"].shape, policy.in_avals[-3].shape[-1]), np.float32)
memory = np.zeros((len(noise), *policy.in_avals[-1].shape[1:]), np.float32)
np.save("action.npy", policy.call(view, noise, np.float32(0), memory)["action"])
print(policy.fun_name)
"""


@pytest.fixture
def run(capsys, toy_configs, toy_policy):
    def command(*options):
        assert export.main([f"run={toy_policy}", *options]) == 0
        return capsys.readouterr().out

    return command


def test_orbax_export_loads_in_rtsjax_and_in_plain_orbax(run, tmp_path, toy_policy):
    assert "identical" in run("format=orbax", f"out={tmp_path / 'copy'}")
    original, copy = rtsjax.load(toy_policy), rtsjax.load(tmp_path / "copy")
    assert (copy.spec, copy.config) == (original.spec, original.config)
    with ocp.StandardCheckpointer() as orbax:
        plain = orbax.restore(tmp_path / "copy" / "params")
    for params in (copy.params, plain):
        np.testing.assert_equal(named_weights(params), named_weights(original.params))
    meta = json.loads((tmp_path / "copy" / "meta" / "metadata").read_text())
    assert meta["versions"]["jax"] == jax.__version__


@pytest.fixture(scope="module")
def positions(toy_policy):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Policy, "make_env", lambda _: Toy(turns=250))
        return agreement.own_positions(rtsjax.load(toy_policy))


@pytest.mark.parametrize(
    ("name", "lowest", "highest"),
    [
        ("fp16", 99, 100),
        ("int8", 90, 100),
        ("fp8", 70, 100),
        ("nf5", 50, 99.9),
        ("nf4", 30, 99.9),
        ("fp4", 30, 99.9),
        ("nf3", 10, 99),
    ],
)
def test_quantised_export_reports_its_agreement(
    run, tmp_path, monkeypatch, positions, name, lowest, highest
):
    monkeypatch.setattr(agreement, "own_positions", lambda _: positions)
    said = run("format=orbax", f"out={tmp_path / 'small'}", f"quantize={name}")
    size = sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    assert f"({size:,} bytes)" in said
    assert lowest <= float(re.search(r"([\d.]+)% of [\d,]+ decisions", said)[1]) <= highest


@pytest.mark.slow
def test_stablehlo_runs_with_jax_alone_at_any_batch_size(
    run, tmp_path, monkeypatch, eager_policy, eager_arena
):
    monkeypatch.setattr(agreement, "Arena", lambda *_: eager_arena)
    with jax.enable_x64(True):
        positions = agreement.own_positions(rtsjax.load(eager_policy))
    monkeypatch.setattr(agreement, "own_positions", lambda _: positions)
    assert "100.00% of" in run(
        f"run={eager_policy}", "format=stablehlo", f"out={tmp_path}/policy.hlo"
    )
    view = given_fields(jax.tree.map(lambda leaf: leaf[:3], positions[5]))
    np.savez(tmp_path / "view.npz", mask=view.pop("masks")["target"], **view)
    said = subprocess.check_output([sys.executable, "-c", ALONE], cwd=tmp_path, text=True)
    assert said.startswith("orbitwars_v")
    expected = rtsjax.load(eager_policy).act(positions[5], jax.random.key(0), 0).action[:3]
    assert expected.any()
    np.testing.assert_array_equal(np.load(tmp_path / "action.npy"), expected)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("format=onnx", "format must be one of"),
        ("quantize=int4", "quantize must be one of"),
        ("out=", "out= is missing"),
        ("out=taken", "taken already exists"),
        ("out=taken/inside", "Cannot write in taken"),
        ("run=nowhere", "nowhere does not exist"),
        ("fallback=taken", "only for format=kaggle"),
        ("format=kaggle temperature=-1", "temperature must be"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, monkeypatch, capsys, toy_policy, option, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("mine")
    assert export.main([f"run={toy_policy}", "format=orbax", "out=new", *option.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_diverged_weights_are_refused(tmp_path, toy_policy, capsys):
    policy = rtsjax.load(toy_policy)
    params = jax.tree.map(lambda leaf: leaf * np.nan, policy.params)
    write_orbax(tmp_path / "nan", dataclasses.replace(policy, stored=params))
    assert export.main([f"run={tmp_path / 'nan'}", "format=kaggle", f"out={tmp_path / 'x'}"]) == 2
    assert "has diverged" in capsys.readouterr().err


def test_a_new_format_is_one_function_and_one_row(run, tmp_path, monkeypatch):
    def export_text(path, policy, config):
        path.write_text(policy.spec.game)
        return ["It is text."]

    monkeypatch.setitem(FORMATS, "text", export_text)
    assert run("format=text", f"out={tmp_path / 'out'}").endswith("It is text.\n")
    assert (tmp_path / "out").read_text() == "toy"


def test_the_help_names_every_format_and_precision(capsys):
    assert export.main(["--help"]) == 0
    assert {*FORMATS, *quantize.FORMATS} <= set(re.findall(r"\w+", capsys.readouterr().out))
