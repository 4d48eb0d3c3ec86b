import jax
import numpy as np
import pytest
from toy import Recall

from rtsjax.env import Head, Observation, stack_levels
from rtsjax.learn.config import Algo, Schedule
from rtsjax.learn.learner import Learner
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network
from rtsjax.portable.trace import trace
from rtsjax.runtime import devices

STEPS, HISTORY = 7, 3


@pytest.fixture(scope="module")
def core():
    """Two games, of which the second starts again in step 4."""
    model = Model(width=8, depth=1, core="transformer", history=HISTORY)
    network = Network(model, "float32", (Head("cue", "choice", ("a", "b")),))
    normal, lead = np.random.default_rng(0).standard_normal, (STEPS, 2, 1)
    steps = Observation(
        first=np.zeros(lead, bool),
        entities=normal((*lead, 3, 2), np.float32),
        present=np.ones((*lead, 3), bool),
        owner=np.tile(np.int32([0, 1, -1]), (*lead, 1)),
        seats=normal((*lead, 2, 2), np.float32),
        seated=np.ones((*lead, 2), bool),
        acts=np.ones((*lead, 2), bool),
        candidates=np.zeros((*lead, 1, 2), np.int32),
        pairs=np.zeros((*lead, 1, 2, 1), np.float32),
        masks={},
    )
    steps.first[4, 1] = True
    params, blank = network.initial_params(0, at(steps, 0)), network.blank_memory(at(steps, 0))

    def score(view, memory=blank):
        decision = network.score(params, view, jax.numpy.ones((*view.acts.shape, 1), int), memory)
        return decision.log_prob, decision.value, decision.memory

    return jax.jit(score), steps, np.asarray(blank)


def at(steps, step):
    return jax.tree.map(lambda leaf: leaf[step], steps)


def test_a_sequence_scores_as_its_steps_do_in_jax_and_on_numpy(core):
    score, steps, memory = core
    whole, program = score(steps), trace(score, at(steps, 0), memory)
    for step in range(STEPS):
        portable = program(jax.tree.leaves((at(steps, step), memory)))
        *_, memory = found = jax.device_get(score(at(steps, step), memory))
        for own, numpy, expected in zip(found, portable, at(whole, step), strict=True):
            np.testing.assert_allclose(own, expected, atol=1e-5)
            np.testing.assert_allclose(numpy, expected, atol=1e-5)


def test_a_step_is_remembered_for_the_history_and_not_into_the_next_game(core):
    score, steps, _ = core
    entities = steps.entities.copy()
    entities[3, :, :, 2] += 5
    moved = score(steps._replace(entities=entities))[0] != score(steps)[0]
    assert [np.flatnonzero(game).tolist() for game in moved.any(axis=(2, 3)).T] == [[3, 4, 5], [3]]


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_a_step_that_is_waited_out_is_not_remembered(core, name):
    network = Network(
        Model(width=8, depth=1, core=name), "float32", (Head("cue", "choice", ("a",)),)
    )
    steps = at(core[1], slice(3))._replace(
        waiting=np.tile(np.arange(3)[:, None, None] == 1, (2, 1))
    )
    params, blank = network.initial_params(0, at(steps, 0)), network.blank_memory(at(steps, 0))
    memory = jax.jit(network.score)(
        params, steps, 0 * steps.candidates[..., 0, :, None], blank
    ).memory
    assert (memory[1] == memory[0]).all() and (memory[2] != memory[1]).any()


@pytest.mark.slow
def test_reinforcement_teaches_it_to_recall_a_cue():
    env, model = Recall(), Model(core="transformer", width=8, depth=1, head_width=8)
    algo = Algo(games=128, rollout=12, minibatches=2, epochs=2, learning_rate=Schedule(0.008))
    network, levels = Network(model, "float32", env.spec.heads), stack_levels([env.level(0)])
    learner = Learner(env, network, algo, devices.mesh(1, algo.games))
    state = learner.init(0, levels)
    for _ in range(80):
        state, row = learner.update(state, lambda _: levels, 0.1)
    learner.close()
    assert row["right"] / (2 * row["games"]) > 0.9  # Guessing gets half.
