"""The rules of Orbit Wars, for training and for `kaggle.Game` alike.

Nothing steers a fleet after launch, so its fate is settled once and booked in a calendar of
arrivals. A turn then only reads one page of that calendar. Fleets are looked at again when
comets appear, and when they fly for longer than the window that was searched.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime import ops
from rtsjax.runtime.ops import Lanes

from . import flight
from .constants import BODIES, COMET_PATH, COMET_STEPS, SEATS
from .flight import FLYING, WINDOW, Airspace, Course, Flight, Sky, Window
from .maps import QUARTERS, Comets, Map

HORIZON = 20  # The calendar is complete for this many turns ahead.


@dataclass(frozen=True)
class Rules:
    """Kaggle's configuration values."""

    episode_steps: int = 500
    ship_speed: float = 6.0
    comet_speed: float = 4.0


class Fleets(NamedTuple):
    """A table of fixed capacity. A row is free once its `until` has passed."""

    course: Course  # float [capacity]
    owner: jax.Array  # int8 [capacity]
    ships: jax.Array  # int32 [capacity]
    born: jax.Array  # int32 [capacity]: the step of launch
    end: jax.Array  # int8 [capacity]: a body, SUN, EDGE or FLYING
    until: jax.Array  # int32 [capacity]: the turn of that end, or the last turn searched


class Board(NamedTuple):
    """One game, as every player can see it."""

    step: jax.Array  # int32
    sky: Sky
    owner: jax.Array  # int32 [BODIES]: -1 if neutral or absent
    ships: jax.Array  # int32 [BODIES]
    production: jax.Array  # int32 [BODIES]
    fleets: Fleets
    flying: jax.Array  # int32 [SEATS]: ships in flight
    arrivals: jax.Array  # int32 [WINDOW, SEATS, FLYING]: ships by turn % WINDOW, owner and end


class Orders(NamedTuple):
    """[rounds, BODIES]: row r holds each body's r-th launch of the turn. 0 ships is no launch."""

    player: jax.Array
    angle: jax.Array
    ships: jax.Array


class Events(NamedTuple):
    row: jax.Array  # int32 [rounds, BODIES]: where each order's fleet is in the table, or -1
    overflow: jax.Array  # int32: legal launches that found the table full; their ships stay home
    captures: jax.Array  # int32
    lost_to_sun: jax.Array  # int32: ships
    lost_to_edge: jax.Array


def start(level: Map, players: jax.Array, capacity: int) -> Board:
    """One game at step 0."""
    member = jnp.arange(BODIES, dtype=jnp.int32) - level.home
    duel = jnp.where(member == 0, 0, jnp.where(member == 3, 1, -1))
    owner = jnp.where((member >= 0) & (member < 4), jnp.where(players == 2, duel, member), -1)
    zero = jnp.int32(0)
    return Board(
        step=zero,
        sky=Sky(
            x=jnp.append(level.offset[:, 0], QUARTERS.real),
            y=jnp.append(level.offset[:, 1], QUARTERS.imag),
            radius=jnp.pad(level.radius, (0, 4), constant_values=1),
            orbits=jnp.pad(level.orbits, (0, 4)),
            spin=jnp.asarray(level.spin),
            comet_path=jnp.zeros((COMET_PATH, 2)),
            comet_start=zero,
            comet_length=zero,
        ),
        owner=owner,
        ships=jnp.where(owner >= 0, 10, jnp.pad(level.ships, (0, 4))),
        production=jnp.pad(level.production, (0, 4), constant_values=1),
        fleets=no_fleets(capacity),
        flying=jnp.zeros(SEATS, jnp.int32),
        arrivals=jnp.zeros((WINDOW, SEATS, FLYING), jnp.int32),
    )


def no_fleets(capacity: int) -> Fleets:
    zeros, small = jnp.zeros(capacity, jnp.int32), jnp.zeros(capacity, jnp.int8)
    return Fleets(Course(*[jnp.zeros(capacity)] * 4), small, zeros, zeros, small, until=zeros - 1)


def step(
    rules: Rules,
    boards: Board,
    comets: Comets,
    orders: Orders,
    flights: Flight | None = None,
    all_land: bool = False,
) -> tuple[Board, Events]:
    """Play one turn of a batch of games. `comets` are the spawns that players cannot see yet.

    A caller that has already followed the orders passes their `flights` [B, BODIES]. It may promise
    that `all_land` within the window of their launch, now and in every earlier turn. Then no search
    is left that an accelerator must wait for.
    """
    boards, spawned = jax.vmap(_spawn)(boards, comets)
    airspace = Airspace(windows(boards))
    if flights is None:
        boards, row, overflow = _launch(boards, orders, partial(_follow, rules, airspace), lanes=16)
    else:
        boards, row, overflow = _launch(boards, orders, partial(_recall, flights), lanes=96)
    fleets, now = boards.fleets, boards.step[:, None]
    unsure = (fleets.end == FLYING) & (fleets.until < now + HORIZON)
    if all_land:
        boards = _meet_comets(boards, (fleets.until >= now) & spawned[:, None])
    else:
        boards = settle(boards, airspace, (fleets.until >= now) & (unsure | spawned[:, None]))
    boards, captures, lost = jax.vmap(_advance)(boards)
    return boards, Events(row, overflow, captures, lost[:, 0], lost[:, 1])


def windows(boards: Board, bodies: slice = flight.ALL) -> Window:
    return jax.vmap(partial(flight.window, bodies=bodies))(boards.sky, boards.step)


def _spawn(board: Board, comets: Comets) -> tuple[Board, jax.Array]:
    due = (board.step + 1 == jnp.array(COMET_STEPS)) & (comets.length > 0)
    spawned, which = due.any(), due.argmax()
    sky = board.sky._replace(
        comet_path=jnp.where(spawned, comets.path[which], board.sky.comet_path),
        comet_start=jnp.where(spawned, board.step + 1, board.sky.comet_start),
        comet_length=jnp.where(spawned, comets.length[which], board.sky.comet_length),
    )
    ships = jnp.where(spawned & flight.is_comet(), comets.ships[which], board.ships)
    return board._replace(sky=sky, ships=ships), spawned


def _legal(board: Board, orders: Orders) -> jax.Array:
    def withdraw(garrison: jax.Array, ships: jax.Array) -> tuple[jax.Array, jax.Array]:
        legal = (ships > 0) & (ships <= garrison)  # An overdraw is ignored, not clamped.
        return garrison - legal * ships, legal

    owned = (orders.player == board.owner) & (board.owner >= 0)
    return lax.scan(withdraw, board.ships, owned * orders.ships)[1]


def _follow(
    rules: Rules, airspace: Airspace, lanes: Lanes, angle: jax.Array, ships: jax.Array
) -> Flight:
    pace = flight.speed(ships, rules.ship_speed)
    return airspace.launch(lanes, lanes.column % BODIES, angle, pace)


def _recall(flights: Flight, lanes: Lanes, angle: jax.Array, ships: jax.Array) -> Flight:
    return jax.tree.map(lanes.read, flights)


def _launch(
    boards: Board, orders: Orders, fly: Callable[..., Flight], lanes: int
) -> tuple[Board, jax.Array, jax.Array]:
    legal, (games, capacity) = jax.vmap(_legal)(boards, orders), boards.fleets.until.shape
    free = ops.to_bits(boards.fleets.until < boards.step[:, None])

    def send(carry: tuple[Any, ...], lanes: Lanes) -> tuple[Any, ...]:
        fleets, arrivals, rows = carry
        owner, angle, ships = (lanes.read(part.reshape(games, -1)) for part in orders)
        course, end, until = fly(lanes, angle, ships)
        new = Fleets(course, owner, ships, boards.step[lanes.row], end, until)
        row = ops.nth_true(free, lanes.row, lanes.rank)
        leaves = lanes.live & (row < capacity)
        game = jnp.where(leaves, lanes.row, games)  # Past the end, nothing is written.
        cell = ops.barrier(jnp.where(leaves, game * capacity + row, games * capacity))
        return (
            jax.tree.map(lambda table, new: ops.put(table, cell, new), fleets, new),
            _book(arrivals, game, owner, end, until, ships),
            lanes.write(rows, jnp.where(leaves, row, -1)),
        )

    wanted = legal.reshape(games, -1)
    carry = boards.fleets, boards.arrivals, jnp.full(wanted.shape, -1, jnp.int32)
    fleets, arrivals, rows = ops.for_each(wanted, send, carry, lanes)
    rows = rows.reshape(legal.shape)
    sent = jnp.where(rows >= 0, orders.ships, 0).sum(axis=1, dtype=jnp.int32)
    boards = boards._replace(
        ships=boards.ships - sent,
        fleets=fleets,
        flying=boards.flying + jax.vmap(by_seat)(sent, boards.owner),
        arrivals=arrivals,
    )
    return boards, rows, (legal & (rows < 0)).sum(axis=(1, 2), dtype=jnp.int32)


def settle(boards: Board, airspace: Airspace, which: jax.Array, lanes: int = 16) -> Board:
    """Work out the fate of the fleets in `which` [B, capacity] again."""

    def search(lanes: Lanes, course: Course, born: jax.Array, *_: jax.Array) -> tuple:
        return airspace.fate(lanes, course, born)

    return _rebook(boards, search, partial(ops.for_some, which, lanes=max(lanes, len(which) // 2)))


def _meet_comets(boards: Board, which: jax.Array) -> Board:
    """New comets may stop those fleets sooner."""
    comets = Airspace(windows(boards, flight.COMETS))
    return _rebook(boards, comets.revised, partial(ops.for_each, which))


def _rebook(boards: Board, search: Callable[..., tuple], loop: Callable[..., tuple]) -> Board:
    """Give the fleets of a `loop` the fate that `search` finds, and move them in the calendar."""
    fleets = boards.fleets

    def move(carry: tuple[jax.Array, ...], lanes: Lanes) -> tuple[jax.Array, ...]:
        ends, untils, arrivals = carry
        course, owner, ships, born = jax.tree.map(lanes.read, fleets[:4])
        before = lanes.read(ends), lanes.read(untils)
        end, until = search(lanes, course, born, *before)
        game = jnp.where(lanes.live, lanes.row, len(arrivals))
        arrivals = _book(arrivals, game, owner, *before, -ships)
        arrivals = _book(arrivals, game, owner, end, until, ships)
        return lanes.write(ends, end.astype(ends.dtype)), lanes.write(untils, until), arrivals

    end, until, arrivals = loop(move, (fleets.end, fleets.until, boards.arrivals))
    return boards._replace(fleets=fleets._replace(end=end, until=until), arrivals=arrivals)


def _book(arrivals: jax.Array, *fleets: jax.Array) -> jax.Array:
    """A fleet that is still FLYING, or in a game past the last, books nothing."""
    game, owner, end, until, ships = fleets
    cell = ((game * WINDOW + until % WINDOW) * SEATS + owner) * FLYING + end
    cell = jnp.where((end < FLYING) & (game < len(arrivals)), cell, arrivals.size)
    booked = arrivals.ravel().at[cell].add(ships, wrap_negative_indices=False)
    return booked.reshape(arrivals.shape)


def _advance(board: Board) -> tuple[Board, jax.Array, jax.Array]:
    # Read before it is cleared, or the whole calendar would be copied.
    page, arrivals = ops.apart((board.arrivals[board.step % WINDOW], board.arrivals))
    owner, ships = fight(board.owner, board.ships, board.production, *clash(page[:, :BODIES]))
    stays = flight.present(board.sky, board.step + 1)  # An expiring comet takes all with it.
    captures = (stays & (owner != board.owner)).sum(dtype=jnp.int32)
    sky = board.sky._replace(  # Kaggle's observation keeps no trace of past comets, nor does ours.
        comet_path=jnp.where(stays[-1], board.sky.comet_path, 0),
        comet_start=stays[-1] * board.sky.comet_start,
        comet_length=stays[-1] * board.sky.comet_length,
    )
    board = board._replace(
        step=board.step + 1,
        sky=sky,
        owner=jnp.where(stays, owner, -1),
        ships=jnp.where(stays, ships, 0),
        flying=board.flying - page.sum(axis=1, dtype=jnp.int32),
        arrivals=arrivals.at[board.step % WINDOW].add(-page),
    )
    return board, captures, page[:, BODIES:].sum(axis=0, dtype=jnp.int32)


def clash(arriving: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Who is left when fleets [..., SEATS, BODIES] meet at a body: the largest, less the second."""
    first, *others = jnp.unstack(arriving, axis=-2)
    second = winner = jnp.zeros_like(first)
    for seat, ships in enumerate(others, 1):
        winner = jnp.where(ships > first, seat, winner)
        second = jnp.maximum(second, jnp.minimum(first, ships))
        first = jnp.maximum(first, ships)
    return winner, first - second


def fight(
    owner: jax.Array, ships: jax.Array, production: jax.Array, attacker: jax.Array, force: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Produce, then land a force. A garrison that is left with exactly 0 holds."""
    ships = ships + production * (owner >= 0) + jnp.where(attacker == owner, force, -force)
    return jnp.where(ships < 0, attacker, owner), jnp.abs(ships)


def by_seat(values: jax.Array, owner: jax.Array) -> jax.Array:
    """Sum values [BODIES] by owner, to [SEATS]."""
    return ((owner == jnp.arange(SEATS)[:, None]) * values).sum(axis=-1, dtype=jnp.int32)


def scores(board: Board) -> jax.Array:
    return by_seat(board.ships, board.owner) + board.flying


def alive(board: Board) -> jax.Array:
    return by_seat(jnp.int32(1), board.owner) + board.flying > 0


def over(rules: Rules, board: Board) -> jax.Array:
    return (board.step >= rules.episode_steps - 1) | (alive(board).sum() <= 1)


def places(board: Board) -> jax.Array:
    """1 for every tied leader. Nobody wins without a ship."""
    score = scores(board)
    ahead = (score > score[:, None]).sum(axis=1, dtype=jnp.int32)
    return 1 + jnp.maximum(ahead, score == 0)
