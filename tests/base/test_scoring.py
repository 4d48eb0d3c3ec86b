"""A draw is half a point, wherever a game is scored."""

import jax
import numpy as np
import pytest
from toy_runs import SMALL

import rtsjax
from rtsjax.arena import ratings
from rtsjax.arena.match import MatchSpec, Result
from rtsjax.base import scoring
from rtsjax.learn import metrics, rollout, targets
from rtsjax.learn.rollout import FrozenParams
from rtsjax.runtime import devices
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


@pytest.mark.parametrize(
    ("places", "valid", "among_seats", "among_all"),
    [
        ([1, 2], [1, 1], [1, 0], [1, 0]),
        ([1, 1], [1, 1], [0.5, 0.5], [0.5, 0.5]),
        ([1, 1, 1, 4], [1, 1, 1, 1], [0.5, 0.5, 0.5, 0], [0.5, 0.5, 0.5, 0]),
        ([1, 1], [1, 0], [1, 0.5], [1, 0.5]),  # An empty seat draws with nobody.
        ([2, 3], [1, 1], [1, 0], [0, 0]),  # One of the game's own AIs has won.
        ([1], [1], [1], [1]),
        ([2], [1], [1], [0]),
    ],
)
def test_points(places, valid, among_seats, among_all):
    table = np.array(places), np.array(valid, bool)
    assert scoring.against_seats(*table).tolist() == among_seats
    assert scoring.against_all(*table).tolist() == among_all


def test_matches_and_training_score_random_tables_alike():
    rng = np.random.default_rng(0)
    for players in rng.integers(2, 6, 200):
        places = rng.integers(1, 4, players)
        game = MatchSpec(0, tuple(range(players))), Result(tuple(places.tolist()), 1, {})
        found = [ratings.points(agent, *game) for agent in range(players)]
        assert found == scoring.against_seats(places, places > 0).tolist()


STAGES = "curriculum.stages=[{opponent:idle},{opponent:idle}]"


def play_draws(*keys):
    config, env = train_config([*SMALL, "env=stalemate", "algo.reward=win", "model.depth=1", *keys])
    trainer = Trainer(config, env)
    levels = trainer.levels(0)
    state = trainer.learner.init(0, levels)
    played = trainer.learner.unroll(
        state.actor_params, state.key, state.games, levels, FrozenParams()
    )
    return trainer, state, played


def test_a_policy_that_only_draws_clears_no_stage():
    trainer, _, played = play_draws(STAGES, "curriculum.window=8")
    scores = devices.jit_shard_map(
        lambda steps: metrics.stage_scores(steps.outcome, steps.score, rehearsing=0),
        trainer.mesh,
        (devices.TIME_BATCH,),
        devices.REPLICATED,
    )(played.transitions)
    row = trainer.curriculum.record(np.array(scores))
    assert row == {"stage": 0, "stage_games": 32, "stage_win_rate": 0.5}
    assert trainer.curriculum.next is None


@pytest.mark.parametrize("curriculum", ["curriculum=none", STAGES], ids=["self-play", "bot"])
def test_a_draw_pays_nothing_under_reward_win(curriculum):
    trainer, state, played = play_draws(curriculum)
    algo = trainer.learner.algo
    params = jax.device_get(state.params)

    def prepare(played):
        outputs, bootstrap = targets.reevaluate(trainer.network, algo, params, played)
        return targets.compute_targets(algo, ("hit",), played.transitions, outputs, bootstrap)

    batch = devices.jit_shard_map(prepare, trainer.mesh, (rollout.LAYOUT,), devices.TIME_BATCH)(
        played
    )
    last = np.array(played.transitions.outcome.terminated & batch.valid)
    assert last.sum() >= 32
    np.testing.assert_allclose(np.array(batch.value_target)[last], 0, atol=1e-6)
    np.testing.assert_allclose(np.array(batch.win_target)[last], 0.5, atol=1e-6)


def test_an_adapter_tells_a_draw_from_a_win():
    env = rtsjax.adapters.gymnasium_env(rtsjax.make("stalemate", turns=1))
    env.reset(seed=0)
    info = env.step(env.action_space.sample())[-1]
    assert (info["place"], info["points"]) == (1, 0.5)
