"""How a batch's entities and slots are laid out for the network: as they come, or packed.

Much of a padded view is often absent or idle. Packing puts the entities that exist into one table
for the whole batch, with those that act first, so that the layers pay only for its rows. The table
has a fixed size. When a batch does not fit, `in_passes` takes it a few games at a time.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from rtsjax.env import Observation, Occupancy
from rtsjax.runtime.ops import accelerated, barrier, look_up, put, take, take_flat, tree_where

Carry = TypeVar("Carry")
# A small batch strays from the usual occupancy. Its table gets so much of a view to spare, times
# the square root of the number of views.
MARGIN = 0.22


class Placement(NamedTuple):
    """Which row of a table belongs to which cell of a padded array. -1 stands for none."""

    row: jax.Array  # int32, in the shape of the cells
    cell: jax.Array  # int32 [rows]: counted through the flattened cells

    def pack(self, cells: jax.Array) -> jax.Array:
        flat = cells.reshape(self.row.size, *cells.shape[self.row.ndim :])
        return _moved(flat, self.cell, self.row.ravel())

    def unpack(self, rows: jax.Array) -> jax.Array:
        """A cell without a row gets zeros."""
        return _moved(rows, self.row.ravel(), self.cell).reshape(*self.row.shape, *rows.shape[1:])


class Padded:
    """Entities [..., N, width] and slots [..., S], as the env gives them."""

    def __init__(self, view: Observation, most: int | None = None) -> None:
        self.most = most  # No view has more entities present.
        views = numbers(view.first.shape)[..., None]
        self.features = view.entities
        self.slots = view  # What the heads read.
        self.candidate_rows = view.present.shape[-1] * views[..., None] + view.candidates
        self.placement = Placement(numbers(view.present.shape), numbers([view.present.size]))
        self._seat = _seat_rows(view.present, view.owner, views, view.seated.shape[-1])
        self._view = view

    @property
    def linked(self) -> jax.Array:
        """bool [..., K, S]: the slot acts, and its candidate is present."""
        present = jnp.ravel(self._view.present)[self.candidate_rows]
        return present & self._view.acts[..., None, :]

    def from_owners(self, seats: jax.Array) -> jax.Array:
        """Give each entity its owner's row of `seats` [..., Q, width], or zeros."""
        return _rows_or_zeros(seats.reshape(-1, seats.shape[-1]), self._seat)

    def to_owners(self, entities: jax.Array) -> jax.Array:
        """Sum over each seat's entities."""
        return ownership(self._view, entities.dtype).mT @ entities

    def pack(self, entities: jax.Array) -> jax.Array:
        """From [..., N, width]."""
        return entities

    def unpack(self, entities: jax.Array) -> jax.Array:
        return entities

    def pack_slots(self, values: jax.Array) -> jax.Array:
        """From [..., S]."""
        return values

    def unpack_slots(self, values: jax.Array) -> jax.Array:
        return values


class Room(NamedTuple):
    """The rows of a packed table, and how many of the first can be slots."""

    entities: int
    slots: int
    most: int | None  # As in `Occupancy`.


class Packed:
    """Entities [room.entities, width] and slots [room.slots], of one large view.

    It holds the views numbered `chosen` among all of `source`, as far as they are `included`.
    """

    def __init__(
        self, source: Observation, chosen: jax.Array, included: jax.Array, room: Room
    ) -> None:
        views = source.first.size
        axes = source.first.ndim
        source = jax.tree.map(lambda leaf: leaf.reshape(views, *leaf.shape[axes:]), source)
        entities = source.present.shape[-1]
        slots = source.acts.shape[-1]
        self._seats = (*chosen.shape, source.seated.shape[-1])
        self._slot_count = slots
        self.most = room.most

        acts = jnp.pad(source.acts, ((0, 0), (0, entities - slots)))[chosen] & included[..., None]
        present = source.present[chosen] & included[..., None]
        self.placement = _place(acts, present & ~acts, room.entities)
        row, cell = self.placement
        view, column = jnp.divmod(jnp.maximum(cell, 0), entities)
        origin = take_flat(chosen, view) * entities + column
        self.features = take(source.entities.reshape(views * entities, -1), origin)
        self._seat = _seat_rows(cell >= 0, take_flat(source.owner, origin), view, self._seats[-1])

        acting = jnp.arange(room.slots) < acts.sum()
        self._view = view[: room.slots]
        self._slot = jnp.minimum(column[: room.slots], slots - 1)
        slot_cells = jnp.where(acting, self._view * slots + self._slot, -1)
        self._slots = Placement(jnp.where(acts, row, -1)[..., :slots], slot_cells)
        origin = take_flat(chosen, self._view)
        pair_cells = self._cells(source.candidates, origin)
        self.slots = source._replace(
            acts=acting,
            candidates=take_flat(source.candidates, pair_cells),
            pairs=take(
                source.pairs.reshape(source.candidates.size, source.pairs.shape[-1]), pair_cells
            ),
            masks={
                name: take_flat(mask, self._cells(mask, origin))
                for name, mask in source.masks.items()
            },
        )
        candidate_rows = take_flat(row, self._view * entities + self.slots.candidates)
        self.candidate_rows = jnp.maximum(candidate_rows, 0)
        self.linked = (candidate_rows >= 0) & acting

    def from_owners(self, seats: jax.Array) -> jax.Array:
        return _rows_or_zeros(seats.reshape(-1, seats.shape[-1]), self._seat)

    def to_owners(self, entities: jax.Array) -> jax.Array:
        sums = jax.ops.segment_sum(entities.astype(jnp.float32), self._seat, math.prod(self._seats))
        return sums.astype(entities.dtype).reshape(*self._seats, -1)

    def pack(self, entities: jax.Array) -> jax.Array:
        return self.placement.pack(entities)

    def unpack(self, entities: jax.Array) -> jax.Array:
        return self.placement.unpack(entities)

    def pack_slots(self, values: jax.Array) -> jax.Array:
        values = lax.collapse(values, 0, len(self._seats) - 1)
        return take_flat(values, self._cells(values, self._view))

    def unpack_slots(self, values: jax.Array) -> jax.Array:
        cells = self._slots.unpack(jnp.moveaxis(values, -1, 0))
        return jnp.moveaxis(cells, len(self._seats) - 1, -1)

    def _cells(self, table: jax.Array, views: jax.Array) -> jax.Array:
        """[..., room.slots]: where the packed slots are in a flattened table [views, ..., S]."""
        between = table.shape[1:-1]
        lines = views * math.prod(between) + numbers(between)[..., None]
        return lines * self._slot_count + self._slot


Layout = Padded | Packed


def ownership(view: Observation, dtype: DTypeLike) -> jax.Array:
    """[..., N, Q]: one-hot, and all zero for an entity that nobody owns."""
    seats = jnp.arange(view.seated.shape[-1])
    return (view.present[..., None] & (view.owner[..., None] == seats)).astype(dtype)


def numbers(shape: Sequence[int]) -> jax.Array:
    return jnp.arange(math.prod(shape), dtype=jnp.int32).reshape(shape)


def room_for(occupancy: Occupancy, view: Observation) -> Room:
    """For a batch [..., sequences, V]. One whole sequence always fits."""
    sequences = view.first.shape[-2]

    def rows(share: float, mask: jax.Array) -> int:
        share = min(share + MARGIN / math.sqrt(sequences), 1)
        wanted = max(math.ceil(share * mask.size), mask.size // sequences)
        return wanted + -wanted % 2 ** max(wanted.bit_length() - 9, 5)  # Round sizes tile better.

    slots = rows(occupancy.slots, view.acts)
    return Room(max(rows(occupancy.entities, view.present), slots), slots, occupancy.most)


def in_passes(
    view: Observation, room: Room, body: Callable[[Carry, jax.Array], Carry], carry: Carry
) -> Carry:
    """Fold `body` over masks of the sequences, each a run of as many as fit the `room`."""
    sequences = view.first.shape[-2]

    def count(mask: jax.Array) -> jax.Array:
        return jnp.moveaxis(mask, -3, 0).reshape(sequences, -1).sum(axis=1, dtype=jnp.int32)

    counts = jnp.stack([count(view.present), count(view.acts)])
    ends = jnp.cumsum(counts, axis=1)

    def visit(now: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
        first, carry = now
        taken = ends - (ends - counts)[:, first, None]
        fits = (taken[0] <= room.entities) & (taken[1] <= room.slots)
        return fits.sum(dtype=jnp.int32), body(carry, fits & (jnp.arange(sequences) >= first))

    return lax.while_loop(lambda now: now[0] < sequences, visit, (jnp.int32(0), carry))[1]


def decide_packed(occupancy: Occupancy, view: Observation, decide: Callable[..., Carry]) -> Carry:
    """`decide(layout=)` for games [B, V], in passes. An accelerator would wait for the host in
    every step of a rollout, so there it decides for the padded views at once."""
    if accelerated():
        return decide()
    room = room_for(occupancy, view)

    @jax.jit  # Traced once, for its shapes and for the loop.
    def some(games: jax.Array) -> Carry:
        return decide(layout=Packed(view, numbers(view.first.shape), games[:, None], room))

    shapes = some.eval_shape(view.first[:, 0])
    blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
    return in_passes(view, room, lambda rest, games: tree_where(games, some(games), rest), blank)


def _place(first: jax.Array, second: jax.Array, rows: int) -> Placement:
    """Give the true cells of one mask the first rows, and those of another the next."""
    both = jnp.stack([first, second]).reshape(-1, first.shape[-1]).astype(jnp.int32)
    within = jnp.cumsum(both, axis=1)
    before = jnp.cumsum(within[:, -1]) - within[:, -1]
    ahead, behind = (before[:, None] + within - 1).reshape(2, *first.shape)
    row = barrier(jnp.where(first, ahead, jnp.where(second, behind, -1)))
    return Placement(row, put(jnp.full(rows, -1, jnp.int32), row, numbers(row.shape)))


def _seat_rows(present: jax.Array, owner: jax.Array, view: jax.Array, seats: int) -> jax.Array:
    return barrier(jnp.where(present & (owner >= 0), view * seats + owner, -1))


def _rows_or_zeros(table: jax.Array, index: jax.Array) -> jax.Array:
    return table.at[index].get(mode="fill", fill_value=0, wrap_negative_indices=False)


@jax.custom_vjp
def _moved(table: jax.Array, index: jax.Array, inverse: jax.Array) -> jax.Array:
    """No row is taken twice, so the gradient is a look-up too, and not a scatter."""
    rows = look_up(table, jnp.maximum(index, 0))
    return barrier(tree_where(index >= 0, rows, jnp.zeros_like(rows)))


_moved.defvjp(
    lambda table, index, inverse: (_moved(table, index, inverse), (inverse, index)),
    lambda back, gradient: (_moved(gradient, *back), None, None),
)
