"""How a batch's entities and slots are laid out for the network: as they come, or packed.

Most of a padded view is often absent or idle. Packing puts the entities that exist into one table
for the whole batch, with those that act first, so that the layers pay only for its rows. The table
has a fixed size. When a batch does not fit, `in_passes` takes it a few games at a time.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.env import Observation, Occupancy, Tree
from rtsjax.runtime.ops import pick, take

Carry = TypeVar("Carry")


def ownership(view: Observation, dtype: str) -> jax.Array:
    """[..., N, Q]: one-hot, and all zero for an entity that nobody owns."""
    seats = jnp.arange(view.seated.shape[-1])
    return (view.present[..., None] & (view.owner[..., None] == seats)).astype(dtype)


class Padded:
    """Entities [..., N, width] and slots [..., S], as the env gives them."""

    def __init__(self, view: Observation) -> None:
        self.features = view.entities
        self.slots = view  # What the heads read.
        first = view.present.shape[-1] * _numbers(view.first.shape)
        self.candidate_rows = first[..., None, None] + view.candidates
        self._view = view

    def from_owners(self, seats: jax.Array) -> jax.Array:
        """Give each entity its owner's row of `seats` [..., Q, width], or zeros."""
        return ownership(self._view, seats.dtype) @ seats

    def to_owners(self, entities: jax.Array) -> jax.Array:
        """Sum over each seat's entities."""
        return ownership(self._view, entities.dtype).mT @ entities

    def pack(self, entities: jax.Array) -> jax.Array:
        return entities

    def unpack(self, entities: jax.Array) -> jax.Array:
        return entities

    def pack_slots(self, values: jax.Array) -> jax.Array:
        return values

    def unpack_slots(self, values: jax.Array) -> jax.Array:
        return values


class Room(NamedTuple):
    """The rows of a packed table, and how many of the first can be slots."""

    entities: int
    slots: int


class Packed:
    """Entities [room.entities, width] and slots [room.slots], as if of one large view.

    It holds the views numbered `chosen`, of those in `source`, as far as they are `included`.
    """

    def __init__(
        self, source: Observation, chosen: jax.Array, included: jax.Array, room: Room
    ) -> None:
        axes = source.first.ndim
        source = jax.tree.map(lambda leaf: leaf.reshape(source.first.size, *leaf.shape[axes:]), source)
        self._views, chosen, included = chosen.shape, chosen.ravel(), included.reshape(-1, 1)
        entities, slots = source.present.shape[-1], source.acts.shape[-1]
        acts = jnp.pad(source.acts[chosen] & included, ((0, 0), (0, entities - slots)))
        others = source.present[chosen] & included & ~acts
        self._row, entry = _rows(acts, others, room.entities)
        self._filled = entry < acts.size
        self._view, self._column = jnp.divmod(jnp.where(self._filled, entry, 0), entities)
        self._acts = jnp.arange(room.slots) < acts.sum()
        self._slot_row = jnp.where(acts, self._row, room.slots)[:, :slots]

        cell = chosen[self._view] * entities + self._column
        self.features = take(source.entities.reshape(source.present.size, -1), cell)
        owner, self._seats = pick(source.owner, cell), source.seated.shape[-1]
        nobody = len(chosen) * self._seats
        self._seat = jnp.where(self._filled & (owner >= 0), self._view * self._seats + owner, nobody)

        views = chosen[self._view[: room.slots]]
        pairs = source.pairs.reshape(source.candidates.size, source.pairs.shape[-1])
        self.slots = source._replace(
            acts=self._acts,
            candidates=self._by_slot(source.candidates, views),
            pairs=take(pairs, self._slot_cells(source.candidates, views)),
            masks={name: self._by_slot(mask, views) for name, mask in source.masks.items()},
        )
        cells = self._view[: room.slots] * entities + self.slots.candidates
        self.candidate_rows = jnp.minimum(pick(self._row, cells), room.entities - 1)

    def from_owners(self, seats: jax.Array) -> jax.Array:
        rows = seats.reshape(-1, seats.shape[-1])
        return take(jnp.pad(rows, ((0, 1), (0, 0))), self._seat)

    def to_owners(self, entities: jax.Array) -> jax.Array:
        seats = math.prod(self._views) * self._seats
        sums = jax.ops.segment_sum(entities.astype(jnp.float32), self._seat, seats)
        return sums.astype(entities.dtype).reshape(*self._views, self._seats, -1)

    def pack(self, entities: jax.Array) -> jax.Array:
        cell = self._view * self._row.shape[-1] + self._column
        return take(entities.reshape(self._row.size, -1), cell)

    def unpack(self, entities: jax.Array) -> jax.Array:
        rows = take(jnp.pad(entities, ((0, 1), (0, 0))), self._row)
        return rows.reshape(*self._views, *rows.shape[1:])

    def pack_slots(self, values: jax.Array) -> jax.Array:
        """From [*views, ..., S] to [..., room.slots]."""
        values = values.reshape(len(self._row), *values.shape[len(self._views) :])
        return self._by_slot(values, self._view[: len(self._acts)])

    def unpack_slots(self, values: jax.Array) -> jax.Array:
        """And back, with zeros in the slots that do not act."""
        rows = take(jnp.pad(values.T, [(0, 1)] + [(0, 0)] * (values.ndim - 1)), self._slot_row)
        rows = jnp.moveaxis(rows, 1, -1)
        return rows.reshape(*self._views, *rows.shape[1:])

    def _by_slot(self, table: jax.Array, views: jax.Array) -> jax.Array:
        return pick(table, self._slot_cells(table, views))

    def _slot_cells(self, table: jax.Array, views: jax.Array) -> jax.Array:
        """[..., room.slots]: where the packed slots are in a flattened table [views, ..., S]."""
        *between, slots = table.shape[1:]
        lines = views * math.prod(between) + _numbers(between)[..., None]
        return lines * slots + jnp.minimum(self._column[: len(views)], slots - 1)


Layout = Padded | Packed


def room_for(occupancy: Occupancy, view: Observation) -> Room:
    """For a batch [time, sequences, V, ...]. One whole sequence always fits."""
    sequences = view.first.shape[-2]

    def rows(share: float, mask: jax.Array) -> int:
        wanted = max(math.ceil(share * mask.size), mask.size // sequences)
        return wanted + -wanted % 8

    slots = rows(occupancy.slots, view.acts)
    return Room(max(rows(occupancy.entities, view.present), slots), slots)


def in_passes(
    view: Observation, room: Room, body: Callable[[Carry, jax.Array], Carry], carry: Carry
) -> Carry:
    """Fold `body` over masks of the sequences, each a run of as many as fit the `room`."""

    def ends(mask: jax.Array) -> jax.Array:
        counts = jnp.moveaxis(mask, -3, 0).reshape(mask.shape[-3], -1).sum(axis=1, dtype=jnp.int32)
        return jnp.cumulative_sum(counts, include_initial=True)

    entities, slots = ends(view.present), ends(view.acts)
    sequences = len(slots) - 1

    def visit(now: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
        first, carry = now
        fits = entities[1:] - entities[first] <= room.entities
        fits &= slots[1:] - slots[first] <= room.slots
        return fits.sum(dtype=jnp.int32), body(carry, fits & (jnp.arange(sequences) >= first))

    return lax.while_loop(lambda now: now[0] < sequences, visit, (jnp.int32(0), carry))[1]


def _numbers(shape: Any) -> jax.Array:
    return jnp.arange(math.prod(shape), dtype=jnp.int32).reshape(shape)


def _rows(first: jax.Array, second: jax.Array, size: int) -> Tree:
    """Number the true entries of two masks, one after the other.

    Returns each entry's row, or `size`, and each row's entry, or one past the last.
    """
    both = jnp.concatenate([first, second]).astype(jnp.int32)
    within = jnp.cumsum(both, axis=1)
    before = jnp.cumsum(within[:, -1]) - within[:, -1]
    ahead, behind = jnp.split(before[:, None] + within - 1, 2)
    row = jnp.where(first, ahead, jnp.where(second, behind, size))
    entry = jnp.full(size, first.size, jnp.int32).at[row].set(_numbers(row.shape), mode="drop")
    return row, entry
