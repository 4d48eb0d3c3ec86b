"""Between two updates, the devices wait neither for the host nor for an upload."""

import threading
import weakref

import jax
import numpy as np
import pytest
from toy_runs import SMALL, STEPS, figures, run

from benchmarks.accelerator import lowered
from rtsjax.learn.learner import Learner
from rtsjax.runtime import devices
from rtsjax.training.league_trainer import LeagueTrainer
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("toy_configs")

LEAGUE = "league=pfsp", "league.loaded=4", "league.threshold=1"


@pytest.fixture
def league(tmp_path, traced_once):
    """The keys of a league with a teacher."""
    assert run(tmp_path / "teacher", f"total_steps={STEPS}") == 0
    return *LEAGUE, "model.depth=1", f"teacher={tmp_path}/teacher"


def watch(monkeypatch, unroll=None, learn=None):
    """Call these in place of a learner's compiled programs, with the program first."""
    compile = Learner.compile

    def compiling(self, *inputs):
        compile(self, *inputs)()
        own_unroll, own_learn = self.unroll, self.learn
        if unroll:
            self.unroll = lambda *inputs: unroll(own_unroll, *inputs)
        if learn:
            self.learn = lambda *inputs: learn(own_learn, *inputs)
        return lambda: None

    monkeypatch.setattr(Learner, "compile", compiling)


@pytest.mark.usefixtures("traced_once")
@pytest.mark.parametrize("kind", ["alone", "league"])
def test_the_next_rollout_begins_before_the_metrics_are_read(tmp_path, monkeypatch, request, kind):
    keys = request.getfixturevalue("league") if kind == "league" else ()
    rollouts, alive, read = [], [], []
    playing = threading.Condition()

    def unroll(program, *inputs):
        alive.append(sum(rollout() is not None for rollout in rollouts))
        played = program(*inputs)
        with playing:
            rollouts.append(weakref.ref(played.transitions.observation.entities))
            playing.notify()
        return played

    class Probe:
        """A metric that waits, as it is read, for the next rollout."""

        def __array__(self, *_, **__):
            with playing:
                playing.wait_for(lambda: len(rollouts) >= min(len(read) + 2, 4), timeout=20)
            read.append(len(rollouts))
            return np.zeros(())

    def learn(program, *inputs):
        *state, metrics = program(*inputs)
        return *state, metrics | {"probe": Probe()}

    watch(monkeypatch, unroll, learn)
    assert run(tmp_path / "run", *keys, f"total_steps={4 * STEPS}") == 0
    assert read == [2, 3, 4, 4]
    assert alive == [0, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.usefixtures("traced_once")
def test_beginning_early_changes_no_result(tmp_path, monkeypatch):
    keys = "eval.games=4", "eval.every_updates=2", f"total_steps={5 * STEPS}"
    keys += "algo.last_best={threshold:0,opponent_share:0.5}", "teacher=last_best", "model.depth=1"
    assert run(tmp_path / "early", *keys) == 0
    monkeypatch.setattr(Trainer, "_overlaps", False)
    assert run(tmp_path / "late", *keys) == 0
    assert figures(tmp_path / "early") == figures(tmp_path / "late")
    assert figures(tmp_path / "late")[-1]["promotions"] == 3


def test_an_engine_is_never_played_ahead(tmp_path, monkeypatch):
    keys = "env=toy_engine", f"env.folder={tmp_path}", "env.engines.workers=0", "devices=1"
    trainer = Trainer(*train_config([*SMALL, *keys, "model.depth=1"]))
    requests = []
    monkeypatch.setattr(trainer.learner, "request", lambda *inputs: requests.append(inputs))
    with trainer.env:
        next(trainer.learner.lower(trainer.state_shapes(), trainer.pool.shapes, trainer.frozen))
        trainer.on_dispatch(None)
        assert not requests
        trainer.learner.pure = True  # As a native env's is.
        trainer.on_dispatch(None)
        assert len(requests) == 1


@pytest.mark.slow
def test_an_update_uploads_only_new_levels_and_new_members(tmp_path, monkeypatch, league):
    uploads, put, update = [[]], jax.make_array_from_callback, LeagueTrainer.update

    def counting(shape, *inputs):
        array = put(shape, *inputs)
        uploads[-1].append(array.nbytes)
        return array

    def unroll(program, actor, key, games, levels, frozen):
        weights = actor, frozen.teacher, [pool.params for pool in frozen.pools]
        for leaf in jax.tree.leaves((weights, levels)):
            assert isinstance(leaf, jax.Array) and len(leaf.devices()) == 2
        return program(actor, key, games, levels, frozen)

    def updating(self, state, *inputs):
        uploads.append([])
        sizes.append(sum(leaf.nbytes for leaf in jax.tree.leaves(state.params)))
        return update(self, state, *inputs)

    sizes = []
    watch(monkeypatch, unroll)
    monkeypatch.setattr(jax, "make_array_from_callback", counting)
    monkeypatch.setattr(LeagueTrainer, "update", updating)
    keys = *league, "league.main_share=1", "league.phase_updates=4"
    assert run(tmp_path / "run", *keys, "league.self_play=0", f"total_steps={8 * STEPS}") == 0
    level, member = 4, sizes[0]  # The start is met at once, and a snapshot after update 4.
    expected = [level + member, level, level, level, level + member, level, level, 0]
    assert [sum(each) for each in uploads[1:]] == expected


@pytest.mark.slow
def test_a_crowded_lagging_league_has_every_opponent_loaded_in_time(tmp_path, monkeypatch):
    met = set()

    def unroll(program, actor, key, games, levels, frozen):
        wanted = {*games.lineup.rival.tolist(), *frozen.matchup.rival.tolist()}
        [pool] = frozen.pools
        assert {opponent for opponent in wanted if opponent >= 0} <= set(pool.ids.tolist())
        met.update(wanted)
        return program(actor, key, games, levels, frozen)

    watch(monkeypatch, unroll)
    keys = *LEAGUE, "league.phase_updates=2", "league.loaded=3", "algo.lag=1", "env.turns=14"
    assert run(tmp_path, *keys, "devices=1", "model.depth=1", f"total_steps={24 * STEPS}") == 0
    assert len({opponent for opponent in met if opponent >= 0}) > 3


@pytest.mark.slow
def test_on_an_accelerator_a_league_adds_one_pass_and_no_branch(tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.chdir(tmp_path)

    def program(*keys):
        config, env = train_config([*SMALL, "scale=cpu", "model.depth=1", "algo.games=256", *keys])
        return lowered(config, env, devices.mesh(1, 256))["play"].as_text()

    products = program().count("stablehlo.dot_general")
    text = program("league=pfsp", "league.loaded=16")
    assert products < text.count("stablehlo.dot_general") <= 2 * products
    assert "stablehlo.case" not in text
    assert "tensor<46x8x8xf32>" in text  # Weights for each group of 8 games,
    assert "tensor<256x8x8xf32>" not in text  # and not for each game.
    assert not any(tmp_path.iterdir())
