import json
import shlex
import sys
from pathlib import Path

import pytest

from benchmarks.starcraft2 import captures
from envs_bridged.starcraft2 import install, planes, tables
from envs_bridged.starcraft2.features import FeatureSizes, Observer

MAPS = ("KairosJunctionLE", "KingsCoveLE", "NewRepugnancyLE", "AncientCisternAIE")


class Install:
    """A folder like the game's, whose programs are the stand-in."""

    def __init__(self, root, capture_dir, builds=(9999, 86383, 90000)):
        self.root = root
        server = [sys.executable, Path(__file__).with_name("server.py"), "-captures", capture_dir]
        checkout = shlex.quote(str(Path(captures.__file__).parents[2]))
        script = f'#!/bin/sh\nPYTHONPATH={checkout} exec {shlex.join(map(str, server))} "$@"'
        for build in builds:
            (program := root / "Versions" / f"Base{build}" / install.PROGRAM).parent.mkdir(
                parents=True
            )
            program.write_text(f"{script} -build {build}\n")
            program.chmod(0o755)
        for folder in ("log", "Maps/Ladder"):
            (root / folder).mkdir(parents=True)
        for name in (*MAPS, "Broken"):
            (root / "Maps" / "Ladder" / f"{name}.SC2Map").write_text(name)

    def logs(self):
        """For each process in the order of their starts, its requests."""
        files = sorted((self.root / "log").iterdir(), key=lambda file: int(file.stem))
        return [[*map(json.loads, file.read_text().splitlines())] for file in files]

    def requests(self, name):
        return [entry[name] for log in self.logs() for entry in log if name in entry]

    def pids(self):
        return [int(file.stem) for file in (self.root / "log").iterdir()]


@pytest.fixture(scope="module")
def installed(tmp_path_factory, capture_dir):
    return Install(tmp_path_factory.mktemp("StarCraft II"), capture_dir)


@pytest.fixture
def game(installed, monkeypatch):
    monkeypatch.setenv("SC2PATH", str(installed.root))
    for variable in install.roots().keys() - {"SC2PATH"}:
        monkeypatch.delenv(variable)
    for file in (*installed.root.glob("log/*"), *filter(Path.is_file, installed.root.iterdir())):
        file.unlink()
    return installed


@pytest.fixture(scope="session")
def capture(capture_dir):
    return lambda part, name=MAPS[0]: captures.load(capture_dir, name, part)


@pytest.fixture(scope="session")
def game_data(capture):
    return tables.GameData(tables.derive(capture("data")), capture("data"))


@pytest.fixture
def observed(capture, game_data):
    """An observer that has been given an observation, and its features."""

    def observe(observation=None, name=MAPS[0], entities=512, cell=1, info=None, first=None):
        observation = observation or capture("observation", name).observation
        info = info or capture("game_info", name)
        sizes = FeatureSizes(entities, cell, planes.shape(info.start_raw, cell))
        observer = Observer(game_data, sizes, info, 1, first or observation)
        return observer, observer.observe(observation)

    return observe
