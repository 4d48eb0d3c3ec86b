"""Attention within each view, for tokens that lie in one table for the whole batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.env import Observation
from rtsjax.runtime.ops import apart, in_rows, put, take_flat

from .categorical import FORBIDDEN
from .packing import Placement, numbers


class Sequences(NamedTuple):
    """Each view's seats and entities, [views, tokens]."""

    placement: Placement  # The table has all views' entities, and then all seats.
    side: jax.Array  # int32: a seat, or -1
    visible: jax.Array  # bool


def sequences(view: Observation, entities: Placement, most: int | None) -> Sequences:
    """If at `most` so many entities are present in a view, the sequences hold only those."""
    count = view.present.shape[-1]
    seats = view.seated.shape[-1]
    present = view.present.reshape(-1, count)
    kept = jnp.ones_like(present) if most is None else present
    length = (most or count) + seats
    length += -length % 8  # A GPU would otherwise pad the inputs of each product.

    # Seats come first, and the entities that are kept follow without gaps.
    kept = jnp.pad(kept, ((0, 0), (seats, 0)), constant_values=True)
    position = jnp.where(kept, jnp.cumsum(kept, axis=1) - 1, -1)
    cell = jnp.where(kept, length * numbers([len(kept), 1]) + position, -1)

    def in_order(of_seats: jax.Array, of_entities: jax.Array) -> jax.Array:
        """int32, with -1 after the last token."""
        both = jnp.concatenate([of_seats, of_entities], axis=-1).reshape(kept.shape)
        cells = jnp.full(len(kept) * length, -1, jnp.int32)
        return put(cells, cell, both).reshape(-1, length)

    seat = numbers(view.seated.shape)
    row = in_order(len(entities.cell) + seat, entities.row)
    of_entities = jnp.where(
        entities.cell >= 0, take_flat(cell[:, seats:], jnp.maximum(entities.cell, 0)), -1
    )
    placement = Placement(row, jnp.concatenate([of_entities, cell[:, :seats].ravel()]))
    seat_sides = jnp.where(view.seated, seat % seats, -1)
    side = in_order(seat_sides, jnp.where(view.present, view.owner, -1))
    return Sequences(placement, side, in_order(view.seated, view.present) > 0)


def self_attention(inputs: jax.Array, team_bias: jax.Array, within: Sequences) -> jax.Array:
    """`inputs` [rows, 3 x width] are queries, keys and values. Each head has a `team_bias`, which
    it adds to the logits between tokens of one side."""
    placement, side, visible = within
    heads = len(team_bias)
    parts = _by_head(placement, 3, heads).unpack(inputs.reshape(len(inputs) * 3 * heads, -1))
    query, key, value = in_rows(parts)
    same_team = (side[:, :, None] == side[:, None]) & (side[:, None] >= 0)
    logits = in_rows(query @ key.mT).astype(jnp.float32) * query.shape[-1] ** -0.5
    logits += team_bias[:, None, None] * same_team[:, None]
    mixed = _mix(jnp.where(visible[:, None, None], logits, FORBIDDEN), value)
    return _by_head(placement, 1, heads).pack(mixed[None]).reshape(len(inputs), -1)


def _by_head(placement: Placement, parts: int, heads: int) -> Placement:
    """For rows [rows x parts x heads] and cells [parts, views, heads, tokens]."""
    row, cell = placement
    views, length = placement.row.shape
    part = jnp.arange(parts)[:, None]
    head = jnp.arange(heads)
    row, cell = row[:, None], cell[:, None, None]
    rows = (row * parts + part[..., None, None]) * heads + head[:, None]
    cells = ((part * views + cell // length) * heads + head) * length + cell % length
    return Placement(jnp.where(row >= 0, rows, -1), jnp.where(cell >= 0, cells, -1).ravel())


@jax.custom_vjp
def _mix(logits: jax.Array, value: jax.Array) -> jax.Array:
    """`softmax(logits) @ value`. Its gradient keeps the weights in the values' type only, and
    reads them once (Dao et al., 2022)."""
    return _mix_and_keep(logits, value)[0]


def _mix_and_keep(logits: jax.Array, value: jax.Array) -> tuple[jax.Array, tuple]:
    weights = apart(jax.nn.softmax(logits).astype(value.dtype))
    mixed = in_rows(weights @ value)
    return mixed, (weights, value, mixed)


def _mix_gradient(kept: tuple, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    weights, value, mixed = kept
    mean = (gradient.astype(jnp.float32) * mixed).sum(axis=-1, keepdims=True)
    return weights * (in_rows(gradient @ value.mT) - mean), in_rows(weights.mT @ gradient)


_mix.defvjp(_mix_and_keep, _mix_gradient)
