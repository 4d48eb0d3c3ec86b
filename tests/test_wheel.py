"""An editable install hides what a wheel would lack."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
FOLDERS = ("rtsjax", "envs_native", "envs_bridged", "configs")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = tmp_path_factory.mktemp("checkout")
    for name in FOLDERS:
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pyc*", ".*"))
    files = [path.relative_to(copy).as_posix() for path in copy.rglob("*") if path.is_file()]
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, copy)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True, capture_output=True)
    with zipfile.ZipFile(*(copy / "dist").glob("*.whl")) as archive:
        yield archive, files


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(wheel):
    archive, files = wheel
    packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {"rtsjax/" * name.startswith("configs/") + name for name in files}


@pytest.mark.slow
def test_the_wheel_alone_has_the_configs_and_the_pretrained_policies(wheel, tmp_path):
    wheel[0].extractall(tmp_path)
    code = f"""
import rtsjax, rtsjax.configs
assert rtsjax.load("pretrained:orbitwars").make_env().spec.game == "orbitwars"
assert rtsjax.load("pretrained:openfront").make_env().spec.game == "openfront"
assert rtsjax.load("pretrained:openra").spec.game == "openra/ra"
assert rtsjax.configs.__file__.startswith({str(tmp_path)!r})"""
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=variables, check=True)
