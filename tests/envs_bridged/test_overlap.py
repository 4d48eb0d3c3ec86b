"""Rollouts in which groups of games take turns, on local workers."""

import dataclasses

import chex
import jax
import numpy as np
import pytest
from toy import ToyEngine

from envs_bridged.engine import Engines
from envs_bridged.workers.pool import WorkerPool
from rtsjax.base.errors import UserError
from rtsjax.learn.config import Algo
from rtsjax.learn.learner import Learner
from rtsjax.learn.rollout import FrozenParams
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network
from rtsjax.runtime import devices

LEVELS = np.int32([0])
ALGO = Algo(games=6, rollout=7, minibatches=1)


class Actors:
    def __init__(self, env):
        model = Model(core="lstm", width=8, depth=1, head_width=8)
        network = Network(model, ALGO.precision, env.spec.heads)
        self.learner = Learner(env, network, ALGO, devices.mesh(1, ALGO.games))

    def play(self, before=lambda: None):
        """The steps of a rollout from new games."""
        state = self.learner.init(0, LEVELS)
        before()
        arguments = state.actor_params, state.key, state.games, LEVELS, FrozenParams()
        return jax.device_get(self.learner.unroll(*arguments).transitions)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


@pytest.fixture(scope="module")
def overlapped(folder):
    """The groups are games 0-2 and 3-5. One worker has games 0, 3, 1, and the other 4, 2, 5."""
    with ToyEngine(Engines(workers=2, groups=2), str(folder)) as env:
        yield Actors(env)


def test_groups_play_the_same_games(overlapped, tmp_path):
    with ToyEngine(Engines(workers=0), str(tmp_path)) as env:
        expected = Actors(env).play()
    assert expected.outcome.done.any()
    chex.assert_trees_all_close(overlapped.play(), expected, atol=1e-5)


def test_the_engines_always_have_a_group_while_the_other_acts(overlapped, monkeypatch):
    calls = []
    send, receive = WorkerPool.send, WorkerPool.receive

    def spy():
        monkeypatch.setattr(
            WorkerPool, "send", lambda *call: calls.append(f"send {call[2]}") or send(*call)
        )
        monkeypatch.setattr(
            WorkerPool, "receive", lambda *call: calls.append("read") or receive(*call)
        )

    overlapped.play(spy)
    turns = ["read", "send 0", "read", "send 1"] * (ALGO.rollout - 1)
    assert calls == ["send 0", "send 1", *turns, "read", "read"]


def test_a_failed_worker_loses_its_games_in_every_group_once(overlapped, folder):
    outcome = overlapped.play((folder / "segfault").touch).outcome
    lost = outcome.stats["games_lost"].sum(axis=0).tolist()
    assert lost in ([1, 1, 0, 1, 0, 0], [0, 0, 1, 0, 1, 1])
    assert outcome.stats["engine_restarts"].sum() == 1
    assert outcome.valid[3].all()


def test_groups_must_divide_the_games(tmp_path):
    env = ToyEngine(Engines(workers=0, groups=4), str(tmp_path))
    with env, pytest.raises(UserError, match="groups=4 must divide the 6 games"):
        Actors(env).play()


def test_a_step_that_is_jitted_inside_is_refused(tmp_path):
    @dataclasses.dataclass(eq=False)
    class Jitted(ToyEngine):
        def __post_init__(self):
            self.step = jax.jit(self.step)

    env = Jitted(Engines(workers=0, groups=2), str(tmp_path))
    with env, pytest.raises(UserError, match=r"env\.engines\.groups=1"):
        Actors(env).play()
