"""The rules of Orbit Wars, for training and for `kaggle.Game` alike.

Nothing steers a fleet, so its collision is computed at launch and stored in a ring buffer,
`arrivals[turn, owner, end]`. A step reads one row. Collisions are computed again only when comets
appear, and for fleets that fly for longer than the window that was searched.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.base.fields import Range
from rtsjax.runtime import ops
from rtsjax.runtime.ops import Lanes

from . import flight
from .constants import BODIES, COMET_PATH, COMET_STEPS, SEATS
from .flight import FLYING, WINDOW, Airspace, Bodies, Collision, Flight, Trajectory, Window
from .maps import QUARTERS, Comets, PlanetMap

HORIZON = 20  # `arrivals` is complete for this many turns ahead.


@dataclass(frozen=True)
class Rules:
    """Kaggle's configuration values."""

    episode_steps: int = 500
    ship_speed: float = 6.0
    comet_speed: float = 4.0


# The values of `Rules` that we simulate.
LIMITS = {
    "episode_steps": Range(2, 100_000),
    "ship_speed": Range(0.1, 100),
    "comet_speed": Range(0.5, 100),
}


class Fleets(NamedTuple):
    """A table of fixed capacity. A row is free once its `until` has passed."""

    course: Trajectory  # float [capacity]: the trajectory
    owner: jax.Array  # int8 [capacity]
    ships: jax.Array  # int32 [capacity]
    born: jax.Array  # int32 [capacity]: the step of launch
    end: jax.Array  # int8 [capacity]: a body, SUN, EDGE or FLYING
    until: jax.Array  # int32 [capacity]: the turn of that end, or the last turn searched


class Board(NamedTuple):
    """One game, as every player can see it."""

    step: jax.Array  # int32
    sky: Bodies  # The bodies' geometry.
    owner: jax.Array  # int32 [BODIES]: -1 if neutral or absent
    ships: jax.Array  # int32 [BODIES]
    production: jax.Array  # int32 [BODIES]
    fleets: Fleets
    flying: jax.Array  # int32 [SEATS]: ships in flight
    arrivals: jax.Array  # int32 [WINDOW, SEATS, FLYING]: ships by turn % WINDOW, owner and end


class FleetOrders(NamedTuple):
    """[rounds, BODIES]: row r holds each body's r-th launch of the turn. 0 ships is no launch."""

    player: jax.Array
    angle: jax.Array
    ships: jax.Array


class Events(NamedTuple):
    row: jax.Array  # int32 [rounds, BODIES]: where each order's fleet is in the table, or -1
    overflow: jax.Array  # int32: legal launches that found the table full; their ships stay home
    launches: jax.Array  # int32 [SEATS]
    captures: jax.Array  # int32 [SEATS]
    lost_to_sun: jax.Array  # int32 [SEATS]: ships
    lost_to_edge: jax.Array  # int32 [SEATS]: ships

    def stats(self) -> dict[str, jax.Array]:
        """The counts, by their names in `Outcome.stats`."""
        return {
            "launches": self.launches,
            "fleet_overflow": self.overflow,
            "captures": self.captures,
            "ships_lost_to_sun": self.lost_to_sun,
            "ships_lost_to_edge": self.lost_to_edge,
        }


def start(level: PlanetMap, players: jax.Array, capacity: int) -> Board:
    """One game at step 0."""
    member = jnp.arange(BODIES, dtype=jnp.int32) - level.home
    duel = jnp.where(member == 0, 0, jnp.where(member == 3, 1, -1))
    owner = jnp.where((member >= 0) & (member < 4), jnp.where(players == 2, duel, member), -1)
    zero = jnp.int32(0)
    return Board(
        step=zero,
        sky=Bodies(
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
    zeros = jnp.zeros(capacity, jnp.int32)
    small = jnp.zeros(capacity, jnp.int8)
    course = Trajectory(*[jnp.zeros(capacity)] * 4)
    return Fleets(course, owner=small, ships=zeros, born=zeros, end=small, until=zeros - 1)


def step(
    rules: Rules,
    boards: Board,
    comets: Comets,
    orders: FleetOrders,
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
        boards, row, overflow = _launch(boards, orders, partial(_look_up, flights), lanes=96)
    launches = jax.vmap(by_seat)((row >= 0).sum(axis=1), boards.owner)
    fleets = boards.fleets
    now = boards.step[:, None]
    unsure = (fleets.end == FLYING) & (fleets.until < now + HORIZON)
    if all_land:
        boards = _meet_comets(boards, (fleets.until >= now) & spawned[:, None])
    else:
        stale = (fleets.until >= now) & (unsure | spawned[:, None])
        boards = recompute_arrivals(boards, airspace, stale)
    boards, captures, lost = jax.vmap(_advance)(boards)
    sun, edge = jnp.unstack(lost, axis=-1)
    return boards, Events(row, overflow, launches, captures, lost_to_sun=sun, lost_to_edge=edge)


def imagine(rules: Rules, boards: Board, orders: FleetOrders, flights: Flight | None) -> Board:
    """`step` for a search, with no new comets and no second look at a long flight."""
    fly = (
        partial(_look_up, flights)
        if flights
        else partial(_follow, rules, Airspace(windows(boards)))
    )
    boards, _, _ = _launch(boards, orders, fly, lanes=96)
    return jax.vmap(_advance)(boards)[0]


def windows(boards: Board, bodies: slice = flight.ALL) -> Window:
    return jax.vmap(partial(flight.window, bodies=bodies))(boards.sky, boards.step)


def _spawn(board: Board, comets: Comets) -> tuple[Board, jax.Array]:
    due = (board.step + 1 == jnp.array(COMET_STEPS)) & (comets.length > 0)
    spawned = due.any()
    which = due.argmax()
    sky = board.sky._replace(
        comet_path=jnp.where(spawned, comets.path[which], board.sky.comet_path),
        comet_start=jnp.where(spawned, board.step + 1, board.sky.comet_start),
        comet_length=jnp.where(spawned, comets.length[which], board.sky.comet_length),
    )
    ships = jnp.where(spawned & flight.is_comet(), comets.ships[which], board.ships)
    return board._replace(sky=sky, ships=ships), spawned


def is_legal(board: Board, orders: FleetOrders) -> jax.Array:
    """bool [rounds, BODIES]: the orders that launch a fleet."""

    def withdraw(garrison: jax.Array, ships: jax.Array) -> tuple[jax.Array, jax.Array]:
        legal = (ships > 0) & (ships <= garrison)  # An overdraw is ignored, not clamped.
        return garrison - legal * ships, legal

    owned = (orders.player == board.owner) & (board.owner >= 0)
    return lax.scan(withdraw, board.ships, owned * orders.ships)[1]


def _follow(
    rules: Rules, airspace: Airspace, lanes: Lanes, angle: jax.Array, ships: jax.Array
) -> Flight:
    speed = flight.speed(ships, rules.ship_speed)
    return airspace.launch(lanes, lanes.column % BODIES, angle=angle, speed=speed)


def _look_up(flights: Flight, lanes: Lanes, angle: jax.Array, ships: jax.Array) -> Flight:
    return jax.tree.map(lanes.read, flights)


def _launch(
    boards: Board, orders: FleetOrders, fly: Callable[..., Flight], lanes: int
) -> tuple[Board, jax.Array, jax.Array]:
    legal = jax.vmap(is_legal)(boards, orders)
    games, capacity = boards.fleets.until.shape
    free = ops.to_bits(boards.fleets.until < boards.step[:, None])

    def send(carry: tuple[Any, ...], lanes: Lanes) -> tuple[Any, ...]:
        fleets, arrivals, rows = carry
        owner, angle, ships = (lanes.read(part.reshape(games, -1)) for part in orders)
        course, end, until = fly(lanes, angle, ships)
        new = Fleets(course, owner, ships, born=boards.step[lanes.row], end=end, until=until)
        row = ops.nth_true(free, lanes.row, lanes.rank)
        leaves = lanes.live & (row < capacity)
        game = jnp.where(leaves, lanes.row, games)  # Past the end, nothing is written.
        cell = ops.barrier(jnp.where(leaves, game * capacity + row, games * capacity))
        return (
            jax.tree.map(lambda table, new: ops.put(table, cell, new), fleets, new),
            _add_arrivals(arrivals, game, new),
            lanes.write(rows, jnp.where(leaves, row, -1)),
        )

    wanted = legal.reshape(games, -1)
    carry = boards.fleets, boards.arrivals, jnp.full(wanted.shape, -1, jnp.int32)
    fleets, arrivals, rows = ops.for_each(wanted, send, carry, lanes=lanes)
    rows = rows.reshape(legal.shape)
    sent = jnp.where(rows >= 0, orders.ships, 0).sum(axis=1, dtype=jnp.int32)
    boards = boards._replace(
        ships=boards.ships - sent,
        fleets=fleets,
        flying=boards.flying + jax.vmap(by_seat)(sent, boards.owner),
        arrivals=arrivals,
    )
    return boards, rows, (legal & (rows < 0)).sum(axis=(1, 2), dtype=jnp.int32)


def recompute_arrivals(
    boards: Board, airspace: Airspace, which: jax.Array, lanes: int = 16
) -> Board:
    """Find the first collision of the fleets in `which` [B, capacity] again."""

    def search(lanes: Lanes, fleets: Fleets) -> Collision:
        return airspace.first_collision(lanes, fleets.course, fleets.born)

    loop = partial(ops.for_some, which, lanes=max(lanes, len(which) // 2))
    return _move_arrivals(boards, search, loop)


def _meet_comets(boards: Board, which: jax.Array) -> Board:
    """New comets may stop the fleets in `which` sooner."""
    comets = Airspace(windows(boards, flight.COMETS))

    def search(lanes: Lanes, fleets: Fleets) -> Collision:
        return comets.earlier_collision(lanes, fleets.course, fleets.born, known=fleets[-2:])

    return _move_arrivals(boards, search, partial(ops.for_each, which))


def _move_arrivals(boards: Board, search: Callable[..., Collision], loop: Callable) -> Board:
    """Give the fleets that `loop` visits the collisions that `search` finds."""
    fleets = boards.fleets

    def move(carry: tuple[jax.Array, ...], lanes: Lanes) -> tuple[jax.Array, ...]:
        ends, untils, arrivals = carry
        old = jax.tree.map(lanes.read, fleets._replace(end=ends, until=untils))
        end, until = search(lanes, old)
        game = jnp.where(lanes.live, lanes.row, len(arrivals))
        arrivals = _add_arrivals(arrivals, game, old._replace(ships=-old.ships))
        arrivals = _add_arrivals(arrivals, game, old._replace(end=end, until=until))
        return lanes.write(ends, end.astype(ends.dtype)), lanes.write(untils, until), arrivals

    end, until, arrivals = loop(move, (fleets.end, fleets.until, boards.arrivals))
    return boards._replace(fleets=fleets._replace(end=end, until=until), arrivals=arrivals)


def _add_arrivals(arrivals: jax.Array, game: jax.Array, fleets: Fleets) -> jax.Array:
    """A fleet that is still FLYING, or in a game past the last, adds nothing."""
    cell = ((game * WINDOW + fleets.until % WINDOW) * SEATS + fleets.owner) * FLYING + fleets.end
    cell = jnp.where((fleets.end < FLYING) & (game < len(arrivals)), cell, arrivals.size)
    added = arrivals.ravel().at[cell].add(fleets.ships, wrap_negative_indices=False)
    return added.reshape(arrivals.shape)


def _advance(board: Board) -> tuple[Board, jax.Array, jax.Array]:
    # Read before it is cleared, or the whole buffer would be copied.
    row, arrivals = ops.apart((board.arrivals[board.step % WINDOW], board.arrivals))
    owner, ships = fight(board.owner, board.ships, board.production, *clash(row[:, :BODIES]))
    stays = flight.present(board.sky, board.step + 1)  # An expiring comet takes all with it.
    captures = by_seat(stays & (owner != board.owner), owner)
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
        flying=board.flying - row.sum(axis=1, dtype=jnp.int32),
        arrivals=arrivals.at[board.step % WINDOW].add(-row),
    )
    return board, captures, row[:, BODIES:]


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
