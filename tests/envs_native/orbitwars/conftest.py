import copy
import gzip
import json
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.orbitwars.parity import Reference
from envs_native.orbitwars import maps, rules
from envs_native.orbitwars.constants import CENTRE, COMET_PATH, PLANETS
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle.episodes import read_episode
from envs_native.orbitwars.kaggle.game import Game
from envs_native.orbitwars.simulator import Cut
from tests.envs_native.orbitwars.driver import Driver


class LadderPosition(NamedTuple):
    """A moment of a ladder game, more than 24 turns before the next comets."""

    exact: rules.Board  # float64, with a batch axis of 1
    boards: rules.Board  # the same in float32
    state: list  # as Kaggle recorded it
    bodies: list[int]  # our index for each of Kaggle's planet ids

    def reference(self) -> Reference:
        """Kaggle's engine, set to this position."""
        reference = Reference(42, len(self.state))
        for key, value in self.state[0]["observation"].items():
            setattr(reference.state[0].observation, key, copy.deepcopy(value))
        return reference


@pytest.fixture(scope="session")
def kaggle():
    return pytest.importorskip("kaggle_environments")


@pytest.fixture(scope="session")
def replays(replay_dir):
    files = sorted(replay_dir.glob("*.json.gz"))
    assert len(files) == 8
    return [json.loads(gzip.decompress(file.read_bytes())) for file in files]


@pytest.fixture(scope="session")
def episode(replay_dir):
    """A ladder game of two players."""
    return read_episode(replay_dir / "78265622.json.gz")


@pytest.fixture(scope="session")
def ladder(replays):
    found = []
    for replay in replays:
        with jax.enable_x64(True):
            game = Game(replay["info"]["seed"], len(replay["steps"][0]))
            for step, state in enumerate(replay["steps"][1:-1][:160], 1):
                game.step([seat["action"] for seat in state])
                if step in (20, 55, 72, 98, 160):
                    found.append((jax.device_get(game.boards), state))

    def narrow(leaf):
        return leaf.astype(np.float32) if leaf.dtype == np.float64 else leaf

    def bodies(seen):
        comets = len(seen["comet_planet_ids"])
        return [*range(len(seen["planets"]) - comets), *range(PLANETS, PLANETS + comets)]

    return [
        LadderPosition(boards, jax.tree.map(narrow, boards), state, bodies(state[0]["observation"]))
        for boards, state in found
    ]


@pytest.fixture(scope="session")
def aimed():
    return Driver(OrbitWars(fleet_capacity=24, shares=[1.0, 0.25], cut=Cut(share=0.7, turns=2)))


@pytest.fixture(scope="session")
def scene():
    """Build a batch of one board, and its hidden comets, from a list of planets.

    A planet is (owner, x, y, ships), with radius 1 and production 1. Only those in `orbiting` move.
    `comet` is the path of the first comet of step 50, which carries 7 ships.
    """

    def build(planets, *, step=0, orbiting=(), spin=0.0, comet=(), capacity=512):
        def column(values, dtype, fill=0):
            padding = (0, PLANETS - len(values))
            return np.pad(np.array(values, dtype), padding, constant_values=fill)

        owner, x, y, ships = zip(*planets, strict=True)
        path = np.zeros((5, COMET_PATH, 2), np.float32)
        path[0, : len(comet)] = np.reshape(comet, (-1, 2)) - CENTRE
        level = maps.PlanetMap(
            offset=np.stack([column(np.array(axis) - CENTRE, np.float32) for axis in (x, y)], 1),
            radius=column([1] * len(planets), np.float32),
            orbits=np.isin(np.arange(PLANETS), orbiting),
            production=column([1] * len(planets), np.int32),
            ships=column(ships, np.int32),
            spin=np.float32(spin),
            home=np.int32(0),
            comets=maps.Comets(path, np.int32([len(comet), 0, 0, 0, 0]), np.full(5, 7, np.int32)),
        )
        board = start(level, np.int32(4), capacity)._replace(
            step=jnp.int32(step),
            owner=np.pad(column(owner, np.int32, -1), (0, 4), constant_values=-1),
            ships=np.pad(level.ships, (0, 4)),
        )
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], (board, level.comets))

    start = jax.jit(rules.start, static_argnums=2)
    return build
