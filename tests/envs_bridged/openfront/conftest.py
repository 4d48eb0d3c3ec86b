import json
import os
import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest

from envs_bridged.openfront import node, source
from envs_bridged.openfront.engine import OpenFrontBackend
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.simulation import (
    LobbySettings,
    ScenePlayer,
    SceneSizes,
    scene_fields,
    start_info,
)
from envs_native.openfront.scene import BOT, BUILDS, HUMAN, ORDER, Scene, SeatOrders
from envs_native.openfront.viewer.chronicle import Chronicle, Victory


def pytest_itemcollected(item):
    if "checkout" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def checkout():
    """The real engine, with Node kept running."""
    if not os.environ.get("OPENFRONT_DIR"):
        pytest.skip("OPENFRONT_DIR does not name a checkout of OpenFront.")
    worker = node.connect()
    yield node.checkout()
    worker.release()


def write_islands(folder):
    """Two plains with a strait between them. When Compact, it has 96 rows of 192 tiles."""
    manifest = {"name": "Islands", "nations": [{"name": "Côte", "coordinates": [300, 96]}]}
    folder.mkdir(parents=True)
    for name, scale in (("map", 1), ("map4x", 2), ("map16x", 4)):
        y, x = np.mgrid[:192:scale, :384:scale]
        land = (y >= 8) & (y < 184) & ((x >= 8) & (x < 216) | (x >= 264) & (x < 376))
        shore = np.any([land != np.roll(land, by, axis) for by in (-1, 1) for axis in (0, 1)], 0)
        terrain = np.where(land, 128, 32) + 64 * shore
        (folder / f"{name}.bin").write_bytes(terrain.astype(np.uint8).tobytes())
        height, width = land.shape
        manifest[name] = {"width": width, "height": height, "num_land_tiles": int(land.sum())}
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture(scope="session")
def island_checkout(checkout, tmp_path_factory):
    """The same engine in a folder with a space in its name, and with our own map as `onion`."""
    folder = tmp_path_factory.mktemp("open front")
    for name in ("src", "node_modules"):
        (folder / name).symlink_to(checkout / name)
    maps = folder / "resources" / "maps"
    write_islands(maps / "onion")
    write_islands(maps / "world")
    (maps / "world" / "map4x.bin").write_bytes(bytes(100))
    with mock.patch.dict(os.environ, OPENFRONT_DIR=str(folder)):
        worker = node.connect()
    yield folder
    worker.release()


@pytest.fixture
def copied(island_checkout, checkout, tmp_path, monkeypatch):
    """A checkout of our islands whose code may be edited. It has no .git."""
    folder = tmp_path / "a copy"
    for name in ("src", "resources"):
        shutil.copytree(island_checkout / name, folder / name)
    for file in (checkout / "tsconfig.json", *checkout.glob("resources/*.json")):
        shutil.copy(file, folder / file.relative_to(checkout))
    (folder / "node_modules").symlink_to(checkout / "node_modules")
    (folder / ".gitignore").write_text("node_modules")
    monkeypatch.setenv("OPENFRONT_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def git():
    """Runs git in a folder, and gives what it prints."""
    if not shutil.which("git"):
        pytest.skip("git is not installed.")

    def run(folder, *arguments):
        who = ["-c", "user.name=Ann", "-c", "user.email=ann@example.org"]
        bare = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *who, *map(str, arguments)]
        return subprocess.check_output(command, cwd=folder, env=bare, text=True).strip()

    return run


@pytest.fixture(scope="session")
def commit(git):
    """Commits all of a folder, and gives the id."""

    def make(folder):
        git(folder, "init", "-q")
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "More")
        return git(folder, "rev-parse", "HEAD")

    return make


@pytest.fixture
def islands(island_checkout, monkeypatch):
    monkeypatch.setenv("OPENFRONT_DIR", str(island_checkout))
    return island_checkout


@pytest.fixture(scope="session")
def orders():
    """Makes `SeatOrders` from each seat's kind of order and, in a dict, its arguments."""

    def make(*seats):
        given = [{"order": ORDER[kind], "share": 0.5} | details for kind, details in seats]
        for each in given:
            each["build"] = BUILDS.index(each.get("build", "City"))
        return SeatOrders(
            *(np.array([each.get(name, 0) for each in given]) for name in SeatOrders._fields)
        )

    return make


@pytest.fixture(scope="session")
def start():
    def make(seed=1, humans=(True,), cells=(24, 48), map="onion"):
        return {
            "seed": np.uint32(seed),
            "map": np.frombuffer(map.encode().ljust(32, b"\0"), np.uint8),
            "compact": np.True_,
            "humans": np.array(humans, bool),
            "cells": np.array(cells, np.int32),
        }

    return make


@pytest.fixture
def backend(islands):
    backend = OpenFrontBackend(
        LobbySettings(bots=3, nations=1, minutes=1), SceneSizes(8, 4), ticks=20
    )
    backend.start()
    yield backend
    backend.close()


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """An orbax export with a grid, an LSTM and no weights, so that priors alone decide.

    Its value is 0.25, and its odds of winning are 3 to 1.
    """
    import dataclasses

    import jax

    from rtsjax import policy
    from rtsjax.env import observation_shapes
    from rtsjax.exporting.formats import write_orbax
    from rtsjax.training.presets import train_config

    train, env = train_config(["env=openfront", "env.grid=true", "model.core=lstm"])
    blank = policy.Policy("untrained", None, env.spec, dataclasses.asdict(train))
    view = observation_shapes(env)
    noise = np.zeros((*view.acts.shape, len(env.spec.heads)), np.float32)
    shapes = jax.eval_shape(blank.network.init, jax.random.key(0), view, noise=noise)["params"]
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)
    params["critic_out"]["bias"][:] = 0.25, np.log(3)
    path = tmp_path_factory.mktemp("policies") / "untrained"
    write_orbax(path, dataclasses.replace(blank, stored=params))
    return path


class Strip:
    """Stands in for a `Simulation`: 32 rows of 64 tiles, of which the last 8 columns are water.

    The human holds a column for every 20 turns after the spawn phase, and 4 more. A bot with a
    city holds the 8 columns by the water. Each tenth turn's hash is its number.
    """

    shape, rival = (32, 64), '</script><b id="markup">Zoë'
    wins_at = dies_at = 10**9
    deeds = ()

    def __init__(self, info, clients, sizes=None, commit=None):
        self.info, self.seats = info, len(clients)
        self.sizes = sizes and sizes._replace(rows=sizes.rows or 3)
        self.turn, self.spawned = 0, False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def play(self, turns):
        self.spawned |= any(intent["type"] == "spawn" for turn in turns for intent in turn)
        self.turn += len(turns)
        return [None if n % 10 else float(n) for n in range(self.turn - len(turns), self.turn)]

    def terrain(self):
        return np.tile(np.uint8([128] * 56 + [0] * 8), (32, 1))

    def tiles(self):
        owner = np.zeros(self.shape, np.uint16)
        if self.spawned and self.turn < self.dies_at:
            owner[:, : 4 + max(self.turn - 302, 0) // 20] = 1
        owner[:, 48:56] = 2
        return owner

    def tile_map(self):
        raise AssertionError("No policy here reads the tiles.")

    def players(self):
        return [
            ScenePlayer(1, "Ann", HUMAN, "annannan", "seat0000"),
            ScenePlayer(2, self.rival, BOT, "botbotbo"),
        ]

    def units(self):
        return [[1, 2, 52, 16]]

    def watch(self):
        pass

    def survey(self):
        tiles = np.bincount(self.tiles().ravel())[1:].tolist()
        living = [[n, count / (32 * 56), 10 * count, self.turn] for n, count in enumerate(tiles)]
        city = {"kind": 1, "owner": 1, "at": [52, 16], "level": 1}
        standings = [figures for figures in living if figures[1]]
        return {"standings": standings, "units": [city], "attacks": [], "alliances": []}

    def chronicle(self):
        won = self.turn >= self.wins_at
        victory = Victory(self.wins_at, winners=[1], team=None, share=0.14, timed=True)
        return Chronicle(list(self.deeds), victory if won else None)

    def scene(self):
        fields = scene_fields(self.seats, self.sizes.rows, self.sizes.units, (8, 16))
        scene = Scene(*(np.zeros(each.shape, each.dtype) for each in fields.values()))
        scene.spawning[...], scene.tick[...] = self.turn < 302, max(self.turn - 302, 0)
        scene.land[...], scene.winner[...] = 32 * 56, 2 * (self.turn >= self.wins_at)
        scene.kind[1:3], scene.tiles[1:3] = (HUMAN, BOT), np.bincount(self.tiles().ravel())[1:]
        if scene.spawning:
            scene.may[:, 0], scene.sites[:, 1, 2:4] = 1 << ORDER["spawn"], 1
        else:
            scene.may[:, 0], scene.may[:, 2] = 1 << ORDER["wait"], 1 << ORDER["attack"]
        return scene

    def intents(self, orders):
        if orders.order[0] == ORDER["spawn"]:
            return [{"type": "spawn", "tile": int(64 * orders.y[0] + orders.x[0]), "clientID": "x"}]
        attack = {"type": "attack", "targetID": "botbotbo", "troops": 1500, "clientID": "x"}
        return [attack] * int(orders.order[0] == ORDER["attack"])

    def record(self):
        return {"info": {"num_turns": self.turn}}


@pytest.fixture
def strip(monkeypatch):
    """Replaces Node and the engine."""
    kind = type("Strip", (Strip,), {})
    monkeypatch.setattr(node, "connect", mock.Mock())
    for module in ("replays.records", "live.player"):
        monkeypatch.setattr(f"envs_bridged.openfront.{module}.Simulation", kind)
    return kind


@pytest.fixture
def write_record(strip, tmp_path, monkeypatch):
    """Writes a `Strip`'s game in the working folder: Ann spawns in turn 290 and attacks in 330.

    `more` holds further intents of hers, by their turns, which are multiples of 10.
    """

    def write(name="game.json", count=362, humans=(True,), wrong=0, more=None):
        sent = {
            290: {"type": "spawn", "tile": 788},
            330: {"type": "attack", "targetID": "botbotbo"},
            **(more or {}),
        }
        intents = {n: [intent | {"clientID": "seat0000"}] for n, intent in sent.items()}
        turns = [
            {"turnNumber": n, "intents": intents.get(n, []), "hash": n + wrong}
            for n in range(0, count, 10)
        ]
        info = start_info(LobbySettings(), 0, humans, ["Ann"]) | {"num_turns": count}
        record = {"version": "v0.0.2", "gitCommit": source.PINNED, "info": info}
        records.write(tmp_path / name, record | {"turns": turns})
        return tmp_path / name

    monkeypatch.chdir(tmp_path)
    return write
