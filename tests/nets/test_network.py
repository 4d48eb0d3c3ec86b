import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.env import Head, Observation, observation_shapes
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network
from rtsjax.training.presets import train_config

HEADS = (Head("target", "pointer"), Head("size", "choice", ("all", "half"), follows="target"))


def views(games=64):
    """Six entities, of which the last is padding; three seats, of which the last is empty."""
    rng = np.random.default_rng(0)

    def every(value):
        return np.tile(value, (games, 1) + (1,) * np.ndim(value))

    def normal(*shape):
        return rng.standard_normal((games, 1, *shape), np.float32)

    return Observation(
        first=every(False),
        entities=normal(6, 3),
        present=every(np.arange(6) < 5),
        owner=every(np.int32([0, 1, 0, -1, -1, -1])),
        seats=normal(3, 2),
        seated=every([True, True, False]),
        acts=every([True, True, False]),
        candidates=every(np.int32([[4, 0, 1], [3, 2, 0], [1, 4, 3]])),
        pairs=normal(3, 3, 2),
        masks={"target": every(np.tile([[True], [True], [False], [True]], 3))},
    )


@pytest.fixture(
    scope="module",
    params=[("pooled", "relu"), ("transformer", "gelu"), ("transformer", "swiglu")],
    ids="-".join,
)
def played(request):
    model = Model(request.param[0], width=8, depth=1, activation=request.param[1])
    network, view = Network(model, "float32", HEADS), views()
    params, keys = network.initial_params(0, view), jax.random.split(jax.random.key(0), 64)
    return jax.jit(network.score), params, view, jax.jit(network.act)(params, view, keys)


def test_pointers_name_legal_candidates_and_unused_heads_stay_zero(played):
    target, size = np.moveaxis(np.asarray(played[3].action)[:, 0], -1, 0)
    assert [set(target[:, slot]) for slot in range(3)] == [{0, 5, 2}, {0, 1, 5}, {0}]
    assert set(size[target == 0]) == {0}
    assert set(size[target > 0]) == {0, 1}


def test_scoring_a_sampled_action_gives_its_own_probability(played):
    score, params, view, decision = played
    scored = score(params, view, decision.action)
    np.testing.assert_allclose(scored.log_prob, decision.log_prob, atol=1e-6)
    holds = np.asarray(decision.action[:, 0, 0, 0] == 0)
    hold = decision.log_probs["target"][:, 0, 0, 0]
    np.testing.assert_allclose(decision.log_prob[holds, 0, 0], hold[holds], atol=1e-6)


def test_padding_and_empty_seats_change_nothing(played):
    score, params, view, decision = played
    entities, seats = view.entities.copy(), view.seats.copy()
    entities[:, :, 5], seats[:, :, 2] = 50, -50
    changed = score(params, view._replace(entities=entities, seats=seats), decision.action)
    np.testing.assert_allclose(changed.log_prob, decision.log_prob, atol=1e-5)
    np.testing.assert_allclose(changed.value[:, :2], decision.value[:, :2], atol=1e-5)


def test_swapping_two_seats_swaps_their_values_and_keeps_the_policy(played):
    score, params, view, decision = played
    owner = np.where(view.owner >= 0, 1 - view.owner, -1)
    swapped = view._replace(owner=owner, seats=view.seats[:, :, [1, 0, 2]])
    changed = score(params, swapped, decision.action)
    np.testing.assert_allclose(changed.value[:, [1, 0]], decision.value[:, :2], atol=1e-5)
    np.testing.assert_allclose(changed.log_prob, decision.log_prob, atol=1e-5)
    assert abs(decision.value[:, 0] - decision.value[:, 1]).max() > 1e-3


def test_messages_pass_both_ways_along_a_pair_and_not_from_padding():
    """Slot 0 has the neutral entities 4 and 3 as candidates. Slot 1 gets the padding for its 4."""
    network, view = Network(Model(width=8, depth=1, messages=1), "float32", HEADS), views(8)
    view.candidates[:, :, 2, 1] = 5
    params, hold = network.initial_params(0, view), np.zeros((8, 1, 3, 2), np.int32)
    embed = jax.jit(lambda view: network.score(params, view, hold, embed=True).embeddings[0])

    def moved_by(entity):
        changed = view._replace(entities=view.entities + (np.arange(6) == entity)[:, None])
        return np.flatnonzero(abs(embed(changed) - embed(view)).max(axis=(0, 1, 3)) > 1e-6).tolist()

    assert moved_by(4) == [0, 1, 3, 4]  # Slot 0's attention shifts among all its candidates.
    assert moved_by(5) == [5]


def test_a_core_scores_a_sequence_as_it_played_it_and_forgets_when_a_game_begins():
    network = Network(Model(width=8, depth=1, core="lstm"), "float32", HEADS)
    steps = jax.tree.map(lambda leaf: leaf.reshape(4, 2, *leaf.shape[1:]), views(8))
    steps.first[2, 0] = True
    view = [jax.tree.map(lambda leaf, t=t: leaf[t], steps) for t in range(4)]
    params, keys = network.initial_params(0, view[0]), jax.random.split(jax.random.key(0), 2)
    act, played = jax.jit(network.act), []
    for step in view:
        memory = played[-1].memory if played else network.blank_memory(step)
        played.append(act(params, step, keys, memory=memory))
    whole = jax.tree.map(lambda *leaves: np.stack(leaves), *played)
    scored = jax.jit(network.score)(params, steps, whole.action, network.blank_memory(view[0]))
    np.testing.assert_allclose(scored.log_prob, whole.log_prob, atol=1e-6)
    np.testing.assert_allclose(scored.value, whole.value, atol=1e-6)
    afresh = act(params, view[2], keys, memory=network.blank_memory(view[2])).memory
    np.testing.assert_array_equal(afresh[0], played[2].memory[0])
    assert abs(afresh[1] - played[2].memory[1]).max() > 0.01


def test_remat_gives_the_same_gradient_and_stores_less():
    view, found = jax.device_put(views()), {}
    action = np.zeros((*view.acts.shape, 2), np.int32)
    for remat in (False, True):
        model = Model("transformer", width=16, depth=4, expansion=4, remat=remat)
        network = Network(model, "float32", HEADS)

        def backward(params, network=network):
            return jax.vjp(lambda p: network.score(p, view, action).value.sum(), params)[1]

        pullback = jax.jit(backward)(network.initial_params(0, view))
        stored = sum(leaf.size for leaf in jax.tree.leaves(pullback))
        found[remat] = stored, jax.jit(lambda pullback: pullback(1.0))(pullback)
    assert found[True][0] < found[False][0] / 4
    chex.assert_trees_all_close(found[True][1], found[False][1], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("preset", "millions"),
    [
        ("transformer", 0.8),
        ("transformer_5m", 5),
        ("transformer_25m", 25),
        ("transformer_200m", 200),
    ],
)
def test_presets_have_the_size_they_state(preset, millions):
    config, env = train_config(["env=orbitwars", f"model={preset}"])
    view = observation_shapes(env)
    action = jnp.zeros((*view.acts.shape, 2), jnp.int32)
    network = Network(config.model, "float32", env.spec.heads)
    shapes = jax.eval_shape(lambda view: network.init(jax.random.key(0), view, action=action), view)
    assert sum(x.size for x in jax.tree.leaves(shapes)) == pytest.approx(millions * 1e6, rel=0.07)
