"""One step of one game: orders and the AIs' turns, then the ticks, then what has come of them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime.ops import barrier
from rtsjax.runtime.ops.backend import Arrays

from . import ai, armies, boats, coasts, diplomacy, formulas, land, orders, structures, trade
from .annexation import annex
from .armies import Armies, Sides
from .board import WarBoard
from .dice import Dice
from .formulas import KINDS
from .land import Land
from .scene import BOT, HUMAN, TICKS_A_MINUTE, SeatOrders
from .structures import Works
from .terrain import Terrain

ROUNDS = 5  # Of growth and fighting, for each pass over the grid.
TICKS_A_TILE = 2  # A pass is short enough if a front of this speed crosses one cell in it.
MOST_GOLD = 2**29  # So that int32 holds it, with spoils.
WINNING_SHARE = 0.8
LONGEST = 170 * TICKS_A_MINUTE  # Ticks of a game without a timer.


class Clock(NamedTuple):
    ticks: int = 20  # In a step.
    span: int = ROUNDS  # Ticks for each pass over the grid.
    limit: int = LONGEST  # The tick at which the largest player wins.

    @classmethod
    def for_cells(cls, cell: int, ticks: int, limit: int = LONGEST) -> "Clock":
        """With the fewest passes that cells of this size allow."""
        spans = range(ROUNDS, 1 + min(ticks, TICKS_A_TILE * cell), ROUNDS)
        return cls(ticks, max(span for span in spans if ticks % span == 0), limit)


def step(
    board: WarBoard, terrain: Terrain, given: SeatOrders, key: jax.Array, clock: Clock
) -> WarBoard:
    """Illegal orders are dropped."""
    embargoes = board.ties.embargo > board.tick
    board, sent, landed = _take_turns(board, terrain, given, Dice(key), clock.ticks)
    board = board._replace(land=land.narrow(board.land, len(board.kind)))
    board = _simulate_ticks(board, terrain, *barrier((sent, landed)), clock=clock)
    board = _resolve_eliminations(board, terrain)
    board = _pay_trade(board, terrain, clock.ticks)
    ties = diplomacy.resent_embargoes(board.ties, embargoes, board.tick)
    tiles = board.armies.tiles
    won = tiles.max() > WINNING_SHARE * terrain.land.sum(dtype=jnp.int32)
    return board._replace(
        land=land.widen(board.land),
        ties=diplomacy.forget(ties, board.armies.alive, clock.ticks),
        winner=(won | (board.tick >= clock.limit)) * tiles.argmax().astype(jnp.int32),
    )


def _take_turns(
    board: WarBoard, terrain: Terrain, given: SeatOrders, dice: Dice, ticks: int
) -> tuple[WarBoard, jax.Array, jax.Array]:
    """Everything but the attacks. Their troops [N, N] are returned: from home, and from boats."""
    seats, count = len(given.order), len(board.kind)
    parties = len(board.ties.ends)
    holder = barrier(land.holder(board.land, terrain))
    shores = coasts.coasts(holder, terrain)
    prices = barrier(structures.prices(board.built, board.bought))
    seen = ai.survey(board, terrain, shores, ticks)
    ours = orders.read(board, terrain, shores, given)
    board, theirs = ai.decide(
        board, terrain, seen, dice, seats=seats, holder=holder, shores=shores, prices=prices
    )

    def by_row(values: jax.Array, rows: int = count) -> jax.Array:
        """Values that begin with the seats', as a table that begins with row 0."""
        return jnp.pad(values, [(1, rows - 1 - len(values))] + [(0, 0)] * (values.ndim - 1))

    def both(of_seats: Arrays, of_ais: Arrays | None) -> Arrays:
        if of_ais is None:
            return of_seats
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), of_seats, of_ais)

    gestures = jax.tree.map(lambda t: by_row(t, parties), both(ours.gestures, theirs.gestures))
    ties = diplomacy.negotiate(board.ties, gestures, seen.due & (board.kind == BOT), board.tick)
    betrayals = by_row(ours.gestures.betrays, parties)
    board = board._replace(ties=diplomacy.resent_betrayals(ties, betrayals, seen.near[:parties]))
    board = _build(board, terrain, both(ours.works, theirs.works), holder=holder, prices=prices)

    hostile = barrier(orders.hostile(board))
    fleet = boats.recall(board.boats, by_row(ours.recalls), board.tick)
    sailings = both(ours.sailings, theirs.sailings)
    left = board.armies.troops[sailings.row]  # A bomb may have fallen since it was ordered.
    sailings = sailings._replace(troops=jnp.minimum(sailings.troops, left))
    fleet, aboard = boats.embark(fleet, sailings, shores, terrain.sea, board.tick)
    landings = boats.disembark(
        fleet,
        board.land,
        terrain,
        dice,
        hostile=hostile,
        tick=board.tick + ticks // 2,
        most=ai.boats_a_step(count),
    )

    army = board.armies
    sent = (theirs.sent + by_row(ours.sent)) * hostile
    launched = sent + landings.attacks
    ties = diplomacy.resent_attacks(
        board.ties, launched, army.attacks, difficulty=board.difficulty, tick=board.tick
    )
    retreats = by_row(ours.retreats) & (army.returns == 0)
    army = army._replace(
        troops=army.troops - aboard + landings.home,
        returns=jnp.where(retreats, board.tick + armies.RETREAT_TICKS, army.returns),
    )
    board = board._replace(
        land=landings.land,
        armies=army,
        fought=board.fought | launched.any(axis=1),
        boats=landings.boats,
        launched=board.launched + (aboard > 0),
        ties=ties,
    )
    return board, sent, landings.attacks


def _build(
    board: WarBoard, terrain: Terrain, works: Works, holder: jax.Array, prices: jax.Array
) -> WarBoard:
    price = prices[works.row, works.kind]
    works = works._replace(kind=works.kind * (board.armies.gold[works.row] >= price))
    built, done = structures.carry_out(board.built, works, holder, terrain, board.tick)
    levels = done[:, None] & (works.kind[:, None] == jnp.arange(KINDS))
    return board._replace(
        built=built,
        bought=board.bought.at[works.row].add(levels.astype(jnp.int32)),
        armies=board.armies._replace(gold=board.armies.gold.at[works.row].add(-price * done)),
    )


def _simulate_ticks(
    board: WarBoard, terrain: Terrain, sent: jax.Array, landed: jax.Array, clock: Clock
) -> WarBoard:
    """Growth and all attacks. New ones leave at the end of the first tick."""
    traits, peace = barrier((board.traits, board.allied))
    sides = Sides(traits.bot, board.traitor)
    stride = clock.span // ROUNDS  # Ticks in a round.
    middle = board.tick + clock.ticks // 2
    guards = structures.guards(board.built, board.land[:2], terrain.cell, middle)
    starts = board.tick + jnp.arange(0, clock.ticks, stride, dtype=jnp.int32)
    cities = barrier(structures.city_levels(board.built, len(board.kind), starts))

    def grow(army: Armies, number: jax.Array | int, ticks: jax.Array | int) -> Armies:
        cap = formulas.cap(army.tiles, cities[number], traits)
        return barrier(armies.grow(army, cap, traits, ticks))

    def one_pass(number: jax.Array, carry: tuple) -> tuple:
        held, army = carry
        tick = board.tick + clock.span * number
        held, fronts = land.find_fronts(held, terrain, barrier(armies.waits(army, sides)), guards)
        fronts = fronts._replace(frontier=fronts.frontier * ~peace)
        army = armies.end_attacks(army, fronts.frontier, tick + clock.span // 2)

        def one_round(later: jax.Array, army: Armies) -> Armies:
            first = (number == 0) & (later == 0)
            army = grow(army, ROUNDS * number + later, stride - first)
            return armies.fight(army, fronts, sides, ticks=stride - (first & new))

        army = lax.fori_loop(jnp.int32(0), jnp.int32(ROUNDS), one_round, army)
        held, given = land.advance(held, terrain, fronts, jnp.maximum(army.owed, 0), salt=tick)
        return held, army._replace(owed=army.owed - given)

    new = board.armies.attacks == 0
    army = barrier(armies.launch(grow(board.armies, 0, ticks=1), sent, landed))
    carry = land.expose(board.land, terrain, army.attacks > 0), army
    held, army = lax.fori_loop(jnp.int32(0), jnp.int32(clock.ticks // clock.span), one_pass, carry)
    return board._replace(tick=board.tick + clock.ticks, land=held, armies=army)


def _resolve_eliminations(board: WarBoard, terrain: Terrain) -> WarBoard:
    """Eliminations, annexations and captures, and a fresh count of tiles and borders."""
    army, built = board.armies, board.built
    count = len(board.kind)
    rows = jnp.arange(count, dtype=jnp.int32)
    heir = jnp.where(army.conqueror > 0, army.conqueror, rows)
    for _ in range(count.bit_length()):  # A conqueror may have fallen too.
        heir = heir[heir]
    held = _inherit(board.land, terrain, heir)
    held, annexer = annex(held, terrain, army, board.borders, board.allied)
    tiles = land.holdings(held, terrain, count)

    gone = (tiles < 0.5) & (rows > 0)
    beaten = gone | (heir != rows)
    spoils = beaten * board.fought * jnp.where(board.kind == HUMAN, army.gold // 2, army.gold)
    gold = (army.gold * ~beaten).at[jnp.where(heir != rows, heir, annexer)].add(spoils)
    owed = army.owed * (~beaten[:, None] & ~beaten & ((army.attacks > 0) | (army.owed > 0.5)))
    tiles = (tiles + owed.sum(axis=1) - owed.sum(axis=0)).clip(1) * ~gone * (rows > 0)
    army = army._replace(
        tiles=tiles,
        troops=army.troops * ~gone,
        gold=gold * ~gone,
        conqueror=0 * rows,
        attacks=army.attacks * ~gone[:, None],
        owed=owed,
    )
    owners = land.at(land.holder(held, terrain), terrain.cell, built.x, built.y).astype(jnp.int32)
    return board._replace(
        land=held,
        armies=army,
        borders=land.borders(held, terrain, count),
        built=structures.capture(built, owners, board.kind == BOT, board.tick),
        boats=board.boats._replace(troops=board.boats.troops * ~gone[:, None]),
    )


def _inherit(held: Land, terrain: Terrain, heir: jax.Array) -> Land:
    """Each row's land goes to its `heir`, but for islets on which nobody else has set foot."""
    heirs = heir.astype(held.owner.dtype)
    owner, rival = (land.look_up(heirs, part) for part in held[:2])
    apart = (terrain.mass == 0) & (held.taken == 0) & (land.neighbours(held.owner, terrain)[1] == 0)
    return land.hand_over(
        held, jnp.where(apart, held.owner, owner), jnp.where(apart, held.owner, rival)
    )


def _pay_trade(board: WarBoard, terrain: Terrain, ticks: int) -> WarBoard:
    gold = trade.income(
        board.built, terrain.sea, embargo=board.ties.embargo, allied=board.allied, tick=board.tick
    )
    army = board.armies
    gold = jnp.minimum(army.gold + (ticks * gold).astype(jnp.int32), MOST_GOLD)
    return board._replace(armies=army._replace(gold=gold))
