"""What is installed on each platform, and what is said where something cannot work."""

import io
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from rtsjax import cli, imitate, train
from rtsjax.base.errors import UserError, require

CHECKOUT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
MARKERS = ("sys_platform", "platform_system", "os_name", "platform_machine")
# Those that jaxlib has wheels for.
SYSTEMS = {
    "linux-x86": ("linux", "Linux", "posix", "x86_64"),
    "linux-arm": ("linux", "Linux", "posix", "aarch64"),
    "macos": ("darwin", "Darwin", "posix", "arm64"),
    "windows": ("win32", "Windows", "nt", "AMD64"),
}


def wanted(lines, system, minor):
    """The packages that these requirements name there, with those of our own extras."""
    machine = dict(zip(MARKERS, SYSTEMS[system], strict=True))
    machine |= {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"}
    names = set()
    for each in map(Requirement, lines):
        if each.marker and not each.marker.evaluate(machine):
            continue
        if each.name == "rtsjax":
            names |= wanted([line for name in each.extras for line in EXTRAS[name]], system, minor)
        else:
            names.add(each.name)
    return names


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("minor", range(11, 16))
def test_a_library_is_asked_for_exactly_where_it_has_wheels(system, minor):
    """By the files of array-record 0.10, grain 0.2.19, PettingZoo 1.28 and Kaggle's pygame 2.6."""
    plain = wanted(PROJECT["dependencies"], system, minor)
    everything = plain | wanted(EXTRAS["test"], system, minor)
    imitation = {"array-record", "grain"}
    built = imitation if system != "windows" and minor <= 14 else set()
    assert plain & imitation == everything & imitation == built
    assert ("kaggle-environments" in everything) == (minor <= 13)
    assert ("pettingzoo" in everything) == (minor <= 14)
    assert {"jax", "flax", "orbax-checkpoint"} <= plain


def test_every_module_imports_without_the_libraries_of_imitation():
    code = """
import importlib, pkgutil, sys
sys.modules.update(grain=None, array_record=None)
for package in ("rtsjax", "envs_native", "envs_bridged"):
    for module in pkgutil.walk_packages([package], f"{package}."):
        # One is for Windows, and one for PettingZoo. Nothing imports them before it needs them.
        if module.name not in ("rtsjax.base.job_object", "rtsjax.adapters.parallel"):
            importlib.import_module(module.name)
assert {"rtsjax.training.trainer", "rtsjax.imitation.trainer"} <= sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)


@pytest.mark.parametrize("absent", ["grain", "array_record.python.array_record_module"])
def test_imitation_names_the_platform_before_it_writes(absent, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, absent, None)
    monkeypatch.setattr("platform.system", lambda: "Windows")
    assert imitate.main(["env=orbitwars", "data=scripted", f"run_dir={tmp_path / 'run'}"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "needs array-record and grain" in line
    assert f"Windows with Python 3.{sys.version_info.minor}" in line
    assert not [*tmp_path.iterdir()]


def test_windows_is_named_when_it_is_asked_for_several_processes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("rtsjax.runtime.distributed.sys", type("sys", (), {"platform": "win32"}))
    monkeypatch.setattr("platform.system", lambda: "Windows")
    monkeypatch.delattr("jax.distributed.initialize")
    keys = [f"distributed.{key}" for key in ("coordinator=127.0.0.1:1", "processes=2", "rank=1")]
    assert train.main(["env=orbitwars", f"run_dir={tmp_path}", *keys]) == 2
    assert "On Windows with Python" in capsys.readouterr().err


@pytest.mark.parametrize("minor", [13, 14])
def test_the_advice_for_kaggles_engine_fits_the_python(minor, monkeypatch):
    windows = type("sys", (), {"platform": "win32", "version_info": (3, minor, 0)})
    monkeypatch.setattr("rtsjax.base.errors.sys", windows)
    monkeypatch.setitem(sys.modules, "kaggle_environments", None)
    with pytest.raises(UserError, match=r'pip install "rtsjax\[kaggle\]"') as refusal:
        require("kaggle_environments", "kaggle")
    pinned = EXTRAS["kaggle"][0].partition(";")[0]
    assert (f"`pip install --no-deps {pinned}`" in str(refusal.value)) == (minor == 14)


def test_a_name_that_the_terminal_cannot_show_is_no_crash(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "cp1252"))
    assert cli.Command(lambda names: print(*names, flush=True), "")(["对局"]) == 0
    assert shown.getvalue().strip() == rb"\u5bf9\u5c40"
