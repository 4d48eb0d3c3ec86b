import dataclasses
import logging
import os
import signal

import chex
import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from gymnasium.utils import env_checker
from toy import Toy, ToyEngine
from toy_engine import FAULTS

import rtsjax
from benchmarks.soak import alive, workers
from envs_bridged.callback import Bridged
from envs_bridged.engine import Engine, Engines, Field
from rtsjax.arena.match import Arena, MatchSpec
from rtsjax.base import processes
from rtsjax.base.errors import EngineError
from rtsjax.env import training_settings
from rtsjax.runtime import devices

SETTINGS = training_settings(np.int32([0]), 4)


class Table:
    """Four games, in which everyone points at the mark."""

    def __init__(self, folder, **options):
        self.folder, self.env = folder, ToyEngine(Engines(**options), str(folder))
        self._reset, self._step = jax.jit(self.env.reset), jax.jit(self.env.step)
        self.keys = jax.random.split(jax.random.key(0), 4)

    def reset(self):
        self.state, self.view = jax.block_until_ready(self._reset(self.keys, SETTINGS))
        return self

    def step(self):
        mark = (np.asarray(self.view.candidates) * np.asarray(self.view.pairs)[..., 0]).sum(axis=2)
        action = np.int32(np.stack([mark + 1, 0 * mark], axis=-1))
        self.state, self.view, outcome = self._step(self.state, action, self.keys, SETTINGS)
        return jax.device_get(outcome)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    table = Table(tmp_path_factory.mktemp("faults"), workers=2, timeout=1.0, max_failures=99)
    with table.env:
        yield table


@pytest.fixture
def warned(caplog):
    caplog.set_level(logging.WARNING, "rtsjax")
    return caplog


CAUSES = {
    "raise": "ZeroDivisionError",
    "exit": "Out of licences",
    "segfault": "Segmentation fault",
    "hang": "toy_engine.py",  # Where it was stuck.
    "babble": "garbage",
    "none": "NoneType",
    "nan": "nan in reward",
    "huge": "reward",
    "nan-integer": "place",
    "fraction": "place is no int32",
    "wraps": "place is no int32",
    "nan-flag": "truncated is no bool",
    "text-flag": "truncated is no bool",
    "ragged": "reward is no float32",
    "range": "7 in place",
    "shape": "shape (3,) for seats",
    "text": "place",
    "missing": "nothing for entities",
    "unknown": "rewards",
    signal.SIGKILL: "Killed",
    signal.SIGSTOP: "env.engines.timeout",
}


@pytest.mark.parametrize("fault", [*FAULTS, signal.SIGKILL, signal.SIGSTOP], ids=str)
def test_a_failed_worker_is_replaced_and_only_its_games_are_cut_off(table, fault, warned):
    table.reset()
    for _ in range(6):  # A finished game, after which a failure is reported in full.
        table.step()
    before = workers(psutil.Process())
    if fault in FAULTS:
        (table.folder / fault).touch()
    else:
        before[0].send_signal(fault)
    outcome = table.step()
    lost = outcome.fault
    assert lost.tolist() in ([True, True, False, False], [False, False, True, True])
    np.testing.assert_array_equal(outcome.truncated, lost)
    np.testing.assert_allclose(outcome.reward[..., 0].T, [0.2 * ~lost] * 2)
    assert (outcome.stats["engine_restarts"].sum(), outcome.stats["games_lost"].sum()) == (1, 2)
    chex.assert_tree_all_finite(table.view)
    assert CAUSES[fault] in warned.text

    np.testing.assert_array_equal(table.step().valid.T, [~lost] * 2)
    np.testing.assert_array_equal(table.view.first[:, 0], lost)
    np.testing.assert_allclose(table.step().reward, 0.2)
    assert (len(alive(before)), len(workers(psutil.Process()))) == (1, 2)
    table.env.check()


def test_an_older_state_is_cut_off_and_is_no_failure(table):
    old = table.reset().state
    table.step()
    table.state = old
    outcome = table.step()
    assert outcome.fault.all()
    assert not outcome.stats["engine_restarts"].any()


def test_a_game_lost_in_its_reset_is_a_fault_of_the_first_step(table):
    (table.folder / "raise").touch()
    assert table.reset().step().fault.sum() == 2


def test_a_workers_output_stays_bounded(table):
    (table.folder / "chatter").touch()
    table.reset()
    for _ in range(30):  # 6 MB from each.
        assert not table.step().fault.any()
    (table.folder / "chatter").unlink()
    sizes = [os.stat(f"/proc/{w.pid}/fd/1").st_size for w in workers(psutil.Process())]  # noqa: PTH116
    assert 0 < max(sizes) <= processes.OUTPUT_LIMIT


@pytest.mark.parametrize(
    ("options", "processes"), [({"workers": 0}, 0), ({"workers": 3}, 3), ({"own_process": True}, 4)]
)
def test_any_number_of_workers_plays_the_same_games_and_leaves_nothing(
    table, tmp_path, options, processes
):
    (tmp_path / "launches").write_text("") if processes else None
    expected = table.reset(), [(table.step(), table.view) for _ in range(8)]
    others, files = set(psutil.Process().children(True)), psutil.Process().num_fds()
    other = Table(tmp_path, **options).reset()
    chex.assert_trees_all_equal([(other.step(), other.view) for _ in range(8)], expected[1])
    own = set(psutil.Process().children(True)) - others
    assert len(own & set(workers(psutil.Process()))) == processes
    other.env.close()
    assert (tmp_path / "closed").read_text() == "...."
    assert not alive(own, seconds=5)
    assert psutil.Process().num_fds() <= files


@pytest.mark.parametrize("count", [0, 2])
def test_repeated_failure_is_reported_with_the_engines_text_and_no_callback_raises(tmp_path, count):
    table = Table(tmp_path, workers=count, max_failures=3).reset()
    with table.env:
        (tmp_path / "always").touch()
        restarts = [table.step().stats["engine_restarts"].sum() for _ in range(5)]
        assert restarts == [max(count, 1)] * 3 + [0] * 2
        with pytest.raises(EngineError, match=r"(?s)3 times in a row.*The map server said no"):
            table.env.check()


def test_failures_are_forgotten_when_games_are_begun_by_reset_alone(tmp_path):
    table = Table(tmp_path, workers=0, max_failures=2)
    for _ in range(3):
        table.reset()
        assert [table.step().done.all() for _ in range(5)] == [False] * 4 + [True]
        (tmp_path / "raise").touch()
        assert table.reset().step().fault.all()
    table.env.check()


def test_a_machine_that_refuses_a_process_fails_no_callback(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "REAPER", [str(tmp_path / "absent")])
    table = Table(tmp_path).reset()
    assert table.step().fault.all()
    with pytest.raises(EngineError, match=r"(?s)workers for toy could not be run.*absent"):
        table.env.check()


def test_an_engine_that_never_starts_is_named(tmp_path):
    (tmp_path / "slow-start").touch()
    with pytest.raises(EngineError, match=r"(?s)toy does not start.*env.engines.start_timeout"):
        ToyEngine(Engines(start_timeout=0.5), str(tmp_path)).check()


def test_it_keeps_the_contract_and_passes_both_libraries_checkers(tmp_path):
    from pettingzoo.test import parallel_api_test

    env = ToyEngine(folder=str(tmp_path))
    rtsjax.check_env(env)
    with env:
        env_checker.check_env(rtsjax.adapters.gymnasium_env(env), skip_render_check=True)
        parallel_api_test(rtsjax.adapters.pettingzoo_env(env))


def test_the_arena_plays_a_lost_game_again(tmp_path):
    (tmp_path / "segfault").touch()
    with ToyEngine(folder=str(tmp_path)) as env:
        schedule = [MatchSpec(seed, (0, 0)) for seed in range(4)]
        results = dict(Arena(env, devices.mesh(2, 4), 4).play(["idle"], schedule))
    assert not (tmp_path / "segfault").exists()
    assert [results[game].steps for game in range(4)] == [5] * 4


class Echo(Engine):
    def reset(self, start):
        return start

    step = reset


@dataclasses.dataclass
class Mirror(Bridged):
    fields: dict = None
    spec, reset, step = Toy.spec, None, None

    def engine(self):
        return Echo()

    def frame(self):
        return self.fields


@pytest.mark.parametrize("seed", range(2))
def test_any_arrays_cross_unchanged_in_one_ordered_callback_for_each_device_and_step(seed):
    rng, sent = np.random.default_rng(seed), {}
    for dtype in map(np.dtype, ["?", "u1", "i1", "i2", "u2", "i4", "u4", "f4", "f8", "i8"]):
        shape = 3, 4, *rng.integers(1, 6, rng.integers(3))
        sent[dtype.name] = (rng.standard_normal(shape) * 1e9).astype(np.int64).astype(dtype)
    sent["large"] = rng.standard_normal((3, 4, 100_001))
    env = Mirror(Engines(workers=0), {k: Field(v.shape[2:], v.dtype) for k, v in sent.items()})

    def turn(link, arrays):
        zeros = jax.tree.map(jnp.zeros_like, arrays)
        return env.exchange(link, jnp.zeros(2, bool), zeros, arrays)

    def play(sent):
        first = jax.tree.map(lambda leaf: leaf[0], sent)
        return jax.lax.scan(turn, env.exchange(None, jnp.ones(2, bool), first, first)[0], sent)[1]

    with jax.enable_x64(True), env:
        program = devices.jit_shard_map(
            play, devices.mesh(2, 4), (devices.TIME_BATCH,), devices.TIME_BATCH
        )
        chex.assert_trees_all_equal(jax.device_get(program(sent)), sent, strict=True)
        assert str(program.trace(sent).jaxpr).count("ordered=True") == 2  # Reset, and the scan.
