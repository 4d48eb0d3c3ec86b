import json
import os

import numpy as np
import pytest

from envs_bridged.openfront import node
from envs_bridged.openfront.engine import Match
from envs_native.openfront.scene import BUILDS, ORDER, Orders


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
def islands(checkout, tmp_path_factory):
    """The same engine in a folder with a space in its name, and with our own map as `onion`."""
    folder = tmp_path_factory.mktemp("open front")
    for name in ("src", "node_modules"):
        (folder / name).symlink_to(checkout / name)
    maps = folder / "resources" / "maps"
    write_islands(maps / "onion")
    write_islands(maps / "world")
    (maps / "world" / "map4x.bin").write_bytes(bytes(100))
    worker = node.connect(folder)
    yield folder
    worker.release()


@pytest.fixture(scope="session")
def orders():
    """Makes `Orders` from each seat's kind of order and, in a dict, what it is told."""

    def make(*seats):
        told = [{"order": ORDER[kind], "share": 0.5} | details for kind, details in seats]
        for each in told:
            each["build"] = BUILDS.index(each.get("build", "City"))
        return Orders(*(np.array([each.get(name, 0) for each in told]) for name in Orders._fields))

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
def match(islands):
    match = Match(str(islands), 3, 1, "Easy", minutes=1, ticks=20, rows=8, units=4)
    match.start()
    yield match
    match.close()
