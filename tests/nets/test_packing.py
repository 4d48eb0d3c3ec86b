"""A packed table must give what the padded views give, however full they are."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.env import Head, Observation, Occupancy
from rtsjax.learn import sgd
from rtsjax.learn.config import Algo
from rtsjax.learn.targets import Batch
from rtsjax.nets import attention
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network
from rtsjax.nets.packing import Padded, Room, in_passes
from rtsjax.runtime import devices

HEADS = (
    Head("target", "pointer", hints=(0.5, 0)),
    Head("size", "choice", ("all", "half", "none"), follows="target"),
    Head("escort", "subset"),
)
GAMES, ENTITIES, SLOTS = 16, 12, 8
TIGHT = Occupancy(entities=0.1, slots=0.1, most=ENTITIES - 1)  # Takes several passes.


def views(*lead):
    """Two views of two seats. Games differ in fullness, and the last entity is never there."""
    rng, lead = np.random.default_rng(0), (*lead, GAMES, 2)
    present = rng.random((*lead, ENTITIES)) < np.linspace(0, 1.2, GAMES)[:, None, None]
    present[..., :3], present[..., -1] = True, False
    owner = np.where(present, rng.integers(-1, 2, present.shape), -1).astype(np.int32)
    candidates = rng.permuted(np.tile(np.arange(3), (*lead, SLOTS, 1)), axis=-1).swapaxes(-1, -2)
    return Observation(
        first=np.zeros(lead, bool),
        entities=rng.standard_normal((*lead, ENTITIES, 3), np.float32),
        present=present,
        owner=owner,
        seats=rng.standard_normal((*lead, 2, 2), np.float32),
        seated=np.ones((*lead, 2), bool),
        acts=owner[..., :SLOTS] >= 0,
        candidates=candidates.astype(np.int32),
        pairs=rng.standard_normal((*lead, 3, SLOTS, 2), np.float32),
        masks={"target": (rng.random((*lead, 4, SLOTS)) < 0.7) | (np.arange(4) == 0)[:, None]},
    )


def networks(encoder, core="none"):
    model = Model(encoder, core=core, width=8, depth=1, attention_heads=2, activation="gelu")
    model = replace(model, messages=int(encoder == "pooled"), ownership=True)
    return Network(model, "float32", HEADS), Network(model, "float32", HEADS, occupancy=TIGHT)


def test_passes_take_each_game_once_and_as_many_as_fit():
    present = np.arange(4) < np.array([4, 1, 2, 1, 3, 4])[:, None, None]
    acts = np.arange(4) < np.array([1, 1, 2, 1, 0, 0])[:, None, None]
    view = views()._replace(first=np.zeros((6, 1), bool), present=present, acts=acts)

    def number(carry, games):
        passes, found = carry
        return passes + 1, found + games * (passes + 1)

    room = Room(entities=7, slots=3, most=None)
    assert in_passes(view, room, number, (0, jnp.zeros(6, int)))[1].tolist() == [1, 1, 2, 2, 2, 3]


@pytest.mark.parametrize("encoder", ["pooled", "transformer"])
def test_no_decision_is_dropped_when_the_table_is_full(form, encoder):
    view, keys = views(), jax.random.split(jax.random.key(0), GAMES)
    plain, packed = networks(encoder)
    params = plain.initial_params(0, view)
    expected, found = (jax.jit(each.act)(params, view, keys) for each in (plain, packed))
    np.testing.assert_array_equal(found.action, expected.action)
    assert np.asarray(found.action).any(axis=-1).sum() > 0.9 * view.acts.sum()
    np.testing.assert_allclose(found.log_prob, expected.log_prob, atol=1e-5)
    np.testing.assert_allclose(found.value, expected.value, atol=1e-5)
    owners = (np.where(view.present[..., None, :], each.ownership, 0) for each in (found, expected))
    np.testing.assert_allclose(*owners, atol=1e-4)


@pytest.mark.parametrize(
    ("encoder", "core"),
    [("pooled", "lstm"), pytest.param("transformer", "none", marks=pytest.mark.slow)],
)
def test_an_update_in_passes_is_the_padded_one(form, encoder, core):
    view, rng = views(2), np.random.default_rng(1)
    plain, packed = networks(encoder, core)
    first = jax.tree.map(lambda leaf: leaf[0], view)
    params, memory = plain.initial_params(0, first), plain.blank_memory(view)
    action = np.zeros((*view.acts.shape, 5), np.int32)
    action[..., 0] = view.masks["target"][..., 1, :] * (view.candidates[..., 0, :] + 1)
    action[..., 2] = 1
    advantage, value = rng.standard_normal((2, 2, GAMES, 4), np.float32)
    valid = rng.random((2, GAMES, 4)) < 0.9
    batch = Batch(view, action, -2.0 * view.acts, valid, advantage, value, value > 0, None)
    algo = Algo(games=GAMES, rollout=2, minibatches=1, clip=10)
    keys = jax.random.split(jax.random.key(0), GAMES)

    def moments_and_metrics(network):
        def update(batch, memory):
            moments = sgd.init_opt_state(algo, params)
            return sgd.sgd_epochs(network, algo, params, moments, batch, memory, keys, 0.5)[1:]

        shared = devices.REPLICATED
        return devices.jit_shard_map(update, devices.mesh(1, GAMES), shared, shared)(batch, memory)

    expected, found = moments_and_metrics(plain), moments_and_metrics(packed)
    assert expected[1]["grad_norm"] > 0.01
    chex.assert_trees_all_close(found, expected, rtol=1e-3, atol=1e-6)


def test_attention_and_its_gradient_are_those_of_jax(form):
    view, rng, team_bias = views(), np.random.default_rng(2), jnp.float32([-1, 2])
    visible = np.concatenate([view.present, view.seated], -1).reshape(-1, ENTITIES + 2)
    side = np.concatenate([view.owner, view.seated * np.arange(2)], -1).reshape(visible.shape)
    same_team = (side[:, None] == side[..., None]) & (side[:, None] >= 0)
    tokens = rng.standard_normal((*visible.shape, 3 * 8), np.float32)
    weight = rng.standard_normal((*visible.shape, 8), np.float32) * visible[..., None]

    def rows(padded):
        parts = padded[:, :ENTITIES], padded[:, ENTITIES:]
        return jnp.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])

    def ours(tokens, team_bias):
        within = attention.sequences(view, Padded(view).placement, ENTITIES - 1)
        return (attention.self_attention(rows(tokens), team_bias, within) * rows(weight)).sum()

    def theirs(tokens, team_bias):
        parts = jnp.unstack(tokens.reshape(*visible.shape, 3, 2, 4), axis=2)
        bias = team_bias[:, None, None] * same_team[:, None]
        mixed = jax.nn.dot_product_attention(*parts, bias, visible[:, None, None])
        return (mixed.reshape(weight.shape) * weight).sum()

    found, expected = (
        jax.jit(jax.value_and_grad(each, (0, 1)))(tokens, team_bias) for each in (ours, theirs)
    )
    chex.assert_trees_all_close(found, expected, rtol=1e-4, atol=1e-4)
