import threading
from dataclasses import replace
from functools import partial

import chex
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from toy import Recall, Toy

from rtsjax.env import observation_shapes, stack_levels
from rtsjax.learn import targets
from rtsjax.learn.config import Algo, LastBest, Schedule
from rtsjax.learn.learner import Learner
from rtsjax.learn.rollout import FrozenNetworks, FrozenParams
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network
from rtsjax.runtime import devices
from rtsjax.training.level_pool import LevelPool
from rtsjax.training.presets import train_config

LEVELS = stack_levels([Toy().level(0)])


def learner(count=1, env=None, core="none", taught=False, **options):
    algo = Algo(**{"games": 16, "rollout": 12, "minibatches": 2} | options)
    env, model = env or Toy(), Model(core=core, width=8, depth=1, head_width=8)
    network = Network(model, algo.precision, env.spec.heads)
    cast = FrozenNetworks(network if taught else None)
    return Learner(env, network, algo, devices.mesh(count, algo.games), cast=cast)


def train(learner, updates):
    state, rows = learner.init(0, LEVELS), []
    for _ in range(updates):
        state, metrics = learner.update(state, lambda _: LEVELS, 0.1)
        rows.append({name: value for name, value in metrics.items() if "seconds" not in name})
    learner.close()
    return state, rows


@pytest.fixture(scope="module")
def plain():
    return learner()


class InBlocks(Toy):
    def block(self):
        return 4


@pytest.mark.parametrize("other", [{"count": 2}, {"accumulation": 3}, {"env": InBlocks()}], ids=min)
def test_devices_accumulation_and_blocks_do_not_change_the_update(plain, other):
    (one, [expected]), (two, [metrics]) = train(plain, 1), train(learner(**other), 1)
    chex.assert_trees_all_equal(*jax.device_get((one.games, two.games)))  # The same batch,
    chex.assert_trees_all_close(metrics, expected, rtol=1e-3, atol=1e-6)  # gradient norm
    before, after, again = (
        np.asarray(ravel_pytree(p)[0]) for p in (one.last_best, one.params, two.params)
    )
    assert np.linalg.norm(again - after) < 1e-3 * np.linalg.norm(after - before)  # and step.


def test_a_lagging_recurrent_learner_makes_the_same_updates_on_two_devices():
    options = {"core": "lstm", "lag": 2, "sequence": 4, "surrogate": "weighted"}
    (_, one), (_, two) = (train(learner(count, **options), 4) for count in (1, 2))
    chex.assert_trees_all_close(one, two, rtol=1e-2, atol=1e-5)
    assert [row["lag"] for row in one] == [0, 1, 2, 2]


def test_actors_play_the_next_rollout_while_the_learner_learns():
    subject, meeting, calls = learner(lag=1), threading.Barrier(2, timeout=60), []
    play, learn = subject.play, subject.learn

    def meet(program, *inputs):
        calls.append(program)
        if len(calls) > 1:  # The first rollout has nothing to overlap.
            meeting.wait()
        return program(*inputs)

    subject.play, subject.learn = partial(meet, play), partial(meet, learn)
    state = subject.init(0, LEVELS)
    for _ in range(3):
        state, row = subject.update(state, lambda _: LEVELS, 0.1)
    subject.close()
    assert (calls.count(play), calls.count(learn)) == (4, 3)  # One ahead, and no more.
    assert min(row[f"{name}_seconds"] for name in ("actor_wait", "learner_wait", "learn")) > 0


@pytest.mark.parametrize("core", ["none", "lstm"])
def test_a_stale_rollout_is_scored_again_by_the_learners_weights_and_memory(core):
    subject = learner(core=core, lag=1, learning_rate=Schedule(0.1))
    state, _ = train(subject, 2)
    played = subject.play(state.earlier[0], state.key, state.games, LEVELS, FrozenParams())
    steps, score = jax.device_get(played.steps), jax.jit(subject.network.score)
    now, last = jax.jit(partial(targets.reevaluate, subject.network, subject.algo))(
        state.params, played
    )
    memory = state.games.memory
    for t in range(12):
        view = jax.tree.map(lambda leaf, t=t: leaf[t], steps.observation)
        expected = score(state.params, view, steps.decision.action[t], memory)
        memory = expected.memory
        np.testing.assert_allclose(now.log_prob[t], expected.log_prob, atol=1e-5)
        np.testing.assert_allclose(now.value[t], expected.value, atol=1e-5)
    final = score(state.params, played.games.observation, steps.decision.action[0], memory)
    np.testing.assert_allclose(last.value, final.value, atol=1e-5)
    assert abs(now.log_prob - steps.decision.log_prob).max() > 0.01


@pytest.mark.parametrize("sequence", [None, 3])
def test_a_core_replays_a_fresh_rollout_with_ratios_of_one(sequence):
    subject = learner(core="lstm", minibatches=1, sequence=sequence, learning_rate=Schedule(0.1))
    _, rows = train(subject, 4)  # Rollouts hold two games, and start in the middle of one.
    assert max(row["kl"] for row in rows) < 1e-9


@pytest.mark.parametrize(("core", "low", "high"), [("lstm", 0.9, 1), ("none", 0.4, 0.6)])
def test_only_a_core_remembers_a_cue_that_is_shown_once(core, low, high):
    options = {"games": 128, "epochs": 2, "learning_rate": Schedule(0.008)}
    _, rows = train(learner(env=Recall(), core=core, **options), 40)
    right = [row["right"] / (2 * row["games"]) for row in rows if row["games"]]
    best_five = np.convolve(right, np.ones(5) / 5, "valid").max()
    assert low < best_five <= high + 1e-6


def test_the_key_changes_and_games_and_seats_draw_different_numbers(plain):
    states = [train(plain, updates)[0] for updates in range(3)]
    assert len({jax.random.key_data(state.key).tobytes() for state in states}) == 3
    marks = np.concatenate([state.games.state.mark for state in states], axis=1)
    assert len(np.unique(marks, axis=0)) > 12
    assert (marks[:, ::2] != marks[:, 1::2]).any()


def test_three_updates_trace_once():
    traces = []

    class Counting(Toy):
        def step(self, *arguments):
            traces.append(1)
            return super().step(*arguments)

    train(learner(env=Counting()), 3)
    assert len(traces) == 1


def test_the_first_games_of_a_batch_are_seen_from_their_first_step(plain):
    state = plain.init(0, LEVELS)
    for games in (state.games, plain.take_over(state, LEVELS).games):
        seen = jax.device_get(games.observation)
        assert seen.first.all() and seen.acts.all()
        marked = seen.candidates[seen.pairs[..., 0] > 0]
        np.testing.assert_array_equal(marked, np.ravel(games.state.mark))


def test_a_fresh_rollout_has_ratios_of_one_and_a_frozen_opponent_is_left_out():
    last_best = LastBest(opponent_share=0.5)
    taught = learner(minibatches=1, taught=True, last_best=last_best, clip_per="player")
    state = taught.init(0, LEVELS)
    # A past self that never points at anything.
    never = jax.tree.map(np.array, state.last_best)
    never["head_target"]["nothing"]["bias"] += 30
    state, metrics = taught.update(state._replace(last_best=never), lambda _: LEVELS, 0.1)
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
    played = subject.play(state.players, state.key, state.games, LEVELS, FrozenParams())
    for view in (played.steps.observation, played.games.observation):
        assert {leaf.dtype.name for leaf in jax.tree.leaves(view)} == {"bfloat16", "bool", "int32"}
    views = played.games.observation, env._observe(played.games.state)
    action = played.steps.decision.action[-1]
    chex.assert_trees_all_equal(*(network.score(state.params, view, action) for view in views))


def test_target_kl_stops_the_update():
    fast = Schedule(0.1)
    _, [row] = train(learner(epochs=4, target_kl=1e-6, learning_rate=fast), 1)
    assert row["gradient_steps"] == 1


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "muon", "precision": "bfloat16"},
        {"optimizer": "adamw", "reward": "win", "critic": "winner", "clip_per": "player"},
        {"lag": 1, "surrogate": "weighted", "rho_bar": 2.0, "c_bar": 1.0},
        {"lag": 1},
    ],
    ids=["muon-bf16", "adamw-winner", "impala", "overlapped-ppo"],
)
def test_it_learns_to_point_at_the_mark(options):
    state, rows = train(learner(games=64, epochs=2, learning_rate=Schedule(0.02), **options), 30)
    assert rows[0]["reward/hit"] < 0.07
    assert rows[-1]["reward/hit"] > 0.16
    assert (rows[-1]["gradient_steps"], rows[-1]["game_length"]) == (4, 5)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.params)} == {"float32"}


def test_the_pool_is_renewed_and_comes_back_the_same_after_a_resume():
    mesh = devices.mesh(2, 2)
    pool = LevelPool(Toy(), mesh, seed=3, size=4)
    pools = [pool.after(renewals) for renewals in range(7)]
    seen = [each["seed"].tolist() for each in pools]
    assert [len(set(seeds) - set(seen[0])) for seeds in seen] == [0, 1, 2, 3, 4, 4, 4]
    assert LevelPool(Toy(), mesh, 3, 4).after(6)["seed"].tolist() == seen[6]
    assert pool.after(5)["seed"].tolist() == seen[5]
    assert not set(LevelPool(Toy(), mesh, 4, 4).after(0)["seed"].tolist()) & set(seen[0])


@pytest.mark.parametrize(("platform", "scale"), [("cuda", "gpu"), ("tpu", "tpu")])
def test_the_orbit_wars_update_lowers_for_accelerators(platform, scale, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: scale)
    config, env = train_config(["env=orbitwars"])
    assert (config.model.encoder, config.algo.precision) == ("transformer", "bfloat16")
    network = Network(config.model, config.algo.precision, env.spec.heads, (), env.occupancy())
    subject = Learner(env, network, config.algo, devices.mesh(2, config.algo.games))
    levels = stack_levels([env.level(0)] * 2)
    state = subject.abstract_state(levels)
    inputs = state.players, state.key, state.games, levels, FrozenParams()
    learning = state.players, state.opt_state, subject.play.eval_shape(*inputs), np.float32(0)
    text = ""
    for program, arguments in ((subject.play, inputs), (subject.learn, learning)):
        text += program.trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    assert "mhlo.num_partitions = 2" in text
    assert "all_reduce" in text
    assert "xbf16>" in text
    assert not any(word in text for word in ("callback", "stablehlo.send", "stablehlo.infeed"))
