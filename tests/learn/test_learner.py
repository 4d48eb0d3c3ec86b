import threading
from dataclasses import replace
from functools import cache, partial

import chex
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from toy import Recall, Toy

from rtsjax.env import observation_shapes, stack_levels
from rtsjax.learn import rollout, targets
from rtsjax.learn.config import Algo, LastBest, Schedule
from rtsjax.learn.learner import Clock, Learner
from rtsjax.learn.opponents import SELF, Matchup
from rtsjax.learn.rollout import FrozenNetworks, FrozenParams
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network
from rtsjax.runtime import devices
from rtsjax.training.presets import train_config

LEVELS = stack_levels([Toy().level(0)])


FAST = {"games": 64, "epochs": 2, "learning_rate": Schedule(0.02)}  # Learns the toy in 30 updates.


class Counting(Toy):
    traces = 0

    def step(self, *arguments):
        self.traces += 1
        return super().step(*arguments)


class InBlocks(Toy):
    def block(self):
        return 4


def learner(count=1, env=None, core="none", taught=False, **options):
    algo = Algo(**{"games": 16, "rollout": 12, "minibatches": 2} | options)
    env = env or Toy()
    model = Model(core=core, width=8, depth=1, head_width=8)
    network = Network(model, algo.precision, env.spec.heads)
    frozen = FrozenNetworks(teacher=network if taught else None)
    return Learner(env, network, algo, devices.mesh(count, algo.games), frozen=frozen)


def train(learner, updates):
    state, rows = learner.init(0, LEVELS), []
    for _ in range(updates):
        state, metrics = learner.update(state, lambda _: LEVELS, 0.1)
        rows.append({name: value for name, value in metrics.items() if "seconds" not in name})
    learner.close()
    return state, rows


@pytest.fixture(scope="module")
def plain():
    """Overlapped PPO."""
    return learner(env=Counting(), lag=1, **FAST)


@cache
def impala(count):
    options = {"lag": 2, "sequence": 4, "surrogate": "weighted", "learning_rate": Schedule(0.02)}
    return learner(count, core="lstm", **options)


def test_three_updates_trace_once(plain):
    train(plain, 3)
    assert plain.env.traces == 1


def test_devices_accumulation_and_blocks_do_not_change_the_update(plain):
    one, [expected] = train(plain, 1)
    two, [metrics] = train(learner(count=2, accumulation=3, env=InBlocks(), lag=1, **FAST), 1)
    chex.assert_trees_all_equal(*jax.device_get((one.games, two.games)))
    chex.assert_trees_all_close(metrics, expected, rtol=1e-3, atol=1e-6)
    before, after, again = (
        np.asarray(ravel_pytree(p)[0]) for p in (one.last_best, one.params, two.params)
    )
    assert np.linalg.norm(again - after) < 1e-3 * np.linalg.norm(after - before)


@pytest.mark.slow
def test_a_lagging_recurrent_learner_makes_the_same_updates_on_two_devices():
    (_, one), (_, two) = train(impala(1), 4), train(impala(2), 4)
    chex.assert_trees_all_close(one, two, rtol=1e-2, atol=1e-5)


def test_the_actors_lag_by_as_many_updates_as_there_have_been():
    assert [row["lag"] for row in train(impala(1), 4)[1]] == [0, 1, 2, 2]


def test_actors_play_the_next_rollout_while_the_learner_learns(plain, monkeypatch):
    subject = plain
    meeting = threading.Barrier(2, timeout=60)
    calls = []
    unroll, learn = subject.unroll, subject.learn

    def meet(program, *inputs):
        calls.append(program)
        if len(calls) > 1:  # The first rollout has nothing to overlap.
            meeting.wait()
        return program(*inputs)

    monkeypatch.setattr(subject, "unroll", partial(meet, unroll))
    monkeypatch.setattr(subject, "learn", partial(meet, learn))
    state = subject.init(0, LEVELS)
    for _ in range(3):
        state, row = subject.update(state, lambda _: LEVELS, 0.1)
    subject.close()
    assert (calls.count(unroll), calls.count(learn)) == (4, 3)  # One ahead, and no more.
    assert min(row[f"{name}_seconds"] for name in ("actor_wait", "learner_wait", "learn")) > 0


@pytest.mark.parametrize("core", ["none", "lstm"])
def test_a_stale_rollout_is_scored_again_by_the_learners_weights_and_memory(plain, core):
    subject = impala(1) if core == "lstm" else plain
    state, _ = train(subject, 3)
    played = subject.unroll(state.earlier[0], state.key, state.games, LEVELS, FrozenParams())
    steps, score = jax.device_get(played.transitions), jax.jit(subject.network.score)
    now, last = jax.jit(partial(targets.reevaluate, subject.network, subject.algo))(
        state.params, played
    )
    memory = state.games.memory
    for t in range(12):
        view = jax.tree.map(lambda leaf, t=t: leaf[t], steps.observation)
        expected = score(state.params, view, steps.actor_out.action[t], memory)
        memory = expected.memory
        np.testing.assert_allclose(now.log_prob[t], expected.log_prob, atol=1e-5)
        np.testing.assert_allclose(now.value[t], expected.value, atol=1e-5)
    final = score(state.params, played.games.observation, steps.actor_out.action[0], memory)
    np.testing.assert_allclose(last.value, final.value, atol=1e-5)
    assert abs(now.log_prob - steps.actor_out.log_prob).max() > 0.01


def at_rate_zero(subject, state):
    """The metrics of an update at the end of the schedule, whose weights never move."""
    return subject.update(state, lambda _: LEVELS, progress=1.0)[1]


@pytest.fixture(scope="module")
def cautious():
    """Its rollouts hold two games, and its sequences start in the middle of one."""
    return learner(
        core="lstm",
        taught=True,
        sequence=3,
        epochs=4,
        target_kl=1e-6,
        clip_per="player",
        learning_rate=Schedule(0.1),
        last_best=LastBest(opponent_share=0.5),
    )


def test_target_kl_stops_an_update_only_once_the_policy_has_moved(cautious):
    state, [row] = train(cautious, 1)
    assert row["gradient_steps"] == 1
    assert at_rate_zero(cautious, state)["gradient_steps"] == 8


def test_a_core_replays_parts_of_a_fresh_rollout_with_ratios_of_one(cautious):
    assert at_rate_zero(cautious, train(cautious, 3)[0])["kl"] < 1e-9


@pytest.mark.slow
def test_a_core_remembers_a_cue_that_is_shown_once():
    subject = learner(env=Recall(), core="lstm", games=128, epochs=2, learning_rate=Schedule(0.008))
    state, rows = train(subject, 40)
    right = [row["right"] / (2 * row["games"]) for row in rows if row["games"]]
    assert np.convolve(right, np.ones(5) / 5, "valid").max() > 0.9  # Guessing gets half.
    assert at_rate_zero(subject, state)["kl"] < 1e-9  # Whole rollouts replay exactly too.

    games = jax.device_get(state.games.state)
    last_turn = games._replace(turn=0 * games.turn + 4)
    views = (Recall()._observe(last_turn._replace(mark=0 * games.mark + cue)) for cue in (0, 1))
    chex.assert_trees_all_equal(*views)  # So nothing but memory can tell.


def test_the_key_changes_and_games_and_seats_draw_different_numbers(plain):
    states = [train(plain, updates)[0] for updates in range(3)]
    assert len({jax.random.key_data(state.key).tobytes() for state in states}) == 3
    marks = np.concatenate([state.games.state.mark for state in states], axis=1)
    assert len(np.unique(marks, axis=0)) > 48  # Of 64 games.
    assert (marks[:, ::2] != marks[:, 1::2]).any()


def test_the_first_games_of_a_batch_are_seen_from_their_first_step(plain):
    state = plain.init(0, LEVELS)
    for games in (state.games, plain.with_new_games(state, LEVELS).games):
        seen = jax.device_get(games.observation)
        assert seen.first.all() and seen.acts.all()
        marked = seen.candidates[seen.pairs[..., 0] > 0]
        np.testing.assert_array_equal(marked, np.ravel(games.state.mark))


def test_a_fresh_rollout_has_ratios_of_one_and_a_frozen_opponent_is_left_out(cautious):
    state = cautious.init(0, LEVELS)
    # A past self that never points at anything.
    never = jax.tree.map(np.array, state.last_best)
    never["head_target"]["nothing"]["bias"] += 30
    metrics = at_rate_zero(cautious, state._replace(last_best=never))
    assert metrics["kl"] < 1e-9
    assert metrics["clipped"] == 0
    assert metrics["teacher_kl/target"] == pytest.approx(np.log(4), abs=0.1)
    assert metrics["loss/teacher_value"] < 1e-9
    # 24 of 32 seats guess for 10 steps, and hit once in four.
    assert metrics["hits"] == pytest.approx(24 * 10 / 4, rel=0.25)
    assert metrics["reward/hit"] == pytest.approx(metrics["hits"] / (24 * 10) / 5)


class Fine(Toy):
    """Every float feature is there, and is finer than bfloat16."""

    spec = replace(Toy.spec, secret_features=("lead",))

    def _observe(self, state):
        view = super()._observe(state)
        seats = view.seats + 0.123
        fine = {"entities": view.entities + 0.123, "pairs": view.pairs + 0.123, "seats": seats}
        return view._replace(**fine, secrets=seats[..., 1:], goal=seats)


def test_a_rollout_in_bfloat16_stores_16_bits_and_the_network_cannot_tell():
    env, algo = Fine(), Algo(games=4, rollout=2, minibatches=1, precision="bfloat16")
    network = Network(Model(width=8, depth=1, secrets=True), "bfloat16", env.spec.heads)
    subject = Learner(env, network, algo, devices.mesh(1, 4))
    params = network.initial_params(0, observation_shapes(env))
    state = subject.init(0, LEVELS, jax.tree.map(lambda leaf: leaf + 0.1, params))
    played = subject.unroll(state.actor_params, state.key, state.games, LEVELS, FrozenParams())
    for view in (played.transitions.observation, played.games.observation):
        assert {leaf.dtype.name for leaf in jax.tree.leaves(view)} == {"bfloat16", "bool", "int32"}
    views = played.games.observation, env._observe(played.games.state)
    action = played.transitions.actor_out.action[-1]
    score = jax.jit(network.score)
    chex.assert_trees_all_equal(*(score(state.params, view, action) for view in views))


IMPALA = {"lag": 1, "surrogate": "weighted", "rho_bar": 2.0, "c_bar": 1.0}
OTHER_ALGOS = {
    "impala-muon-bf16": {**IMPALA, "optimizer": "muon", "precision": "bfloat16"},
    "adamw-win": {"optimizer": "adamw", "reward": "win", "critic": "winner", "clip_per": "player"},
}


@pytest.mark.parametrize(
    "name", ["overlapped-ppo", *(pytest.param(n, marks=pytest.mark.slow) for n in OTHER_ALGOS)]
)
def test_it_learns_to_point_at_the_mark(plain, name):
    subject = learner(**FAST, **OTHER_ALGOS[name]) if name in OTHER_ALGOS else plain
    state, rows = train(subject, 30)
    assert rows[0]["reward/hit"] < 0.07
    assert rows[-1]["reward/hit"] > 0.16
    assert (rows[-1]["gradient_steps"], rows[-1]["game_length"]) == (4, 5)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.params)} == {"float32"}


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "scale"), [("cuda", "gpu"), ("tpu", "tpu")])
def test_the_orbit_wars_update_lowers_for_accelerators(platform, scale, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: scale)
    config, env = train_config(["env=orbitwars", "model.depth=1"])
    assert (config.model.encoder, config.algo.precision) == ("transformer", "bfloat16")
    network = Network(config.model, config.algo.precision, env.spec.heads, (), env.occupancy())
    subject = Learner(env, network, config.algo, devices.mesh(2, config.algo.games))
    levels = stack_levels([env.level(0)] * 2)
    state = subject.abstract_state(levels, network.initial_params(0, observation_shapes(env)))
    inputs = state.actor_params, state.key, state.games, levels, FrozenParams()
    played = subject.unroll.eval_shape(*inputs)
    learning = state.actor_params, state.opt_state, played, Clock(*np.float32([0, 1e-3, 0]))
    text = ""
    for program, arguments in ((subject.unroll, inputs), (subject.learn, learning)):
        text += program.trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    assert "mhlo.num_partitions = 2" in text
    assert "all_reduce" in text
    assert "xbf16>" in text
    assert not any(word in text for word in ("callback", "stablehlo.send", "stablehlo.infeed"))


@pytest.mark.parametrize(("own_levels", "scored"), [(0, [False, True]), (1, [True, True])])
def test_games_against_an_opponent_or_in_a_curriculum_are_scored(own_levels, scored):
    stage = rollout.StageSpec(own_levels=own_levels)
    setup = rollout.RolloutSetup(Toy(), None, Algo(), stage, FrozenNetworks())
    matchup = Matchup(np.int32([SELF, 0]), np.int32([0, 0]), *np.full((2, 2), -1))
    keys = jax.random.split(jax.random.key(0))
    assert rollout._settings(setup, matchup, LEVELS, keys, np.arange(2)).scored.tolist() == scored
