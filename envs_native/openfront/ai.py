"""The turns of the game's own AIs, bots and nations together."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier, take_flat

from . import boats, coasts, formulas, situation, structures, tribes
from .board import WarBoard
from .boats import Sailings
from .charts import NO_ROUTE
from .coasts import Coasts
from .dice import Dice
from .diplomacy import Gestures
from .nations import alliances, attacks, bombs, building, tempers, warships
from .scene import BOT
from .situation import ANYWHERE, NO_BOAT, Moves, Situation
from .structures import Works
from .terrain import Terrain

ROAMING = 150  # Tiles along each axis, from one of its shores, within which a nation sails blindly.
SIGHTING = 180  # It tries tiles at random there, and so finds an island of so many 2 times in 3.
ROWS_A_BOAT = 16  # For so many players, one more boat can leave or land in a step.


class AiMoves(NamedTuple):
    sent: jax.Array  # float32 [N, N]: troops for attacks on land
    sailings: Sailings
    works: Works | None  # None without nations
    gestures: Gestures | None  # Of the nations


def boats_a_step(count: int) -> int:
    return 2 + count // ROWS_A_BOAT


def survey(board: WarBoard, terrain: Terrain, shores: Coasts, ticks: int) -> Situation:
    army, count = board.armies, len(board.kind)
    cities = structures.city_levels(board.built, count, board.tick[None])[0]
    there = (army.alive | (jnp.arange(count) == 0)) & ~jnp.eye(count, dtype=bool)
    touches = (board.borders > 0) & there
    afloat = coasts.share_water(shores, terrain.sea, count) | (fords := coasts.fords(shores, count))
    seen = Situation(
        tick=board.tick,
        ticks=jnp.int32(ticks),
        difficulty=board.difficulty,
        due=army.alive & situation.due(board.habits, board.tick, ticks),
        kind=board.kind,
        alive=army.alive,
        traitor=board.traitor,
        home=board.home,
        tiles=army.tiles,
        troops=army.troops.astype(jnp.float32),
        cap=formulas.cap(army.tiles, cities, board.traits),
        attacks=army.attacks,
        touches=touches,
        near=touches | (fords & there),
        sails=afloat & there & boats.spare(board.boats)[:, None],
        allied=board.allied,
    )
    return barrier(seen)


def decide(
    board: WarBoard,
    terrain: Terrain,
    seen: Situation,
    dice: Dice,
    *,
    seats: int,
    holder: jax.Array,
    shores: Coasts,
    prices: jax.Array,
) -> tuple[WarBoard, AiMoves]:
    """The board is changed by embargoes and weapons. The other moves are left to the caller."""
    count, parties = len(board.kind), len(board.ties.ends)
    nations, bots = slice(1 + seats, parties), slice(parties, count)
    idle = jnp.zeros(1 + seats, jnp.float32)
    moves = [Moves(jnp.zeros((1 + seats, count), jnp.float32), jnp.int32(idle) + NO_BOAT, idle)]
    works = gestures = None
    if parties > 1 + seats:
        temper = tempers.temper(board.difficulty)
        relation = board.ties.relation[nations]
        turn = attacks.decide(seen, board.habits, relation, temper, dice, nations)
        moves.append(turn.moves)
        gestures = alliances.gestures(seen, board.ties, turn, temper, dice, nations)
        works = building.decide(
            seen,
            board.built,
            terrain,
            temper,
            dice,
            rows=nations,
            holder=holder,
            shores=shores,
            prices=prices,
            gold=board.armies.gold,
        )
        board = board._replace(ties=alliances.embargoes(seen, board.ties, temper, nations))
        board = _use_weapons(board, terrain, seen, temper, dice, rows=nations, holder=holder)
    of_bots, looks = tribes.decide(seen, board.habits, dice, bots)
    habits = board.habits._replace(looks=board.habits.looks.at[bots].set(looks))
    everyone = barrier(jax.tree.map(lambda *parts: jnp.concatenate(parts), *moves, of_bots))
    sailings = _set_sail(everyone, seen, terrain, shores, dice)
    return board._replace(habits=habits), AiMoves(everyone.sent, sailings, works, gestures)


def _use_weapons(
    board: WarBoard,
    terrain: Terrain,
    seen: Situation,
    temper: tempers.Temper,
    dice: Dice,
    *,
    rows: slice,
    holder: jax.Array,
) -> WarBoard:
    army = board.armies
    navy, cost = warships.decide(
        seen,
        board.built,
        terrain,
        temper,
        dice,
        rows=rows,
        navy=board.navy,
        fleet=board.boats,
        gold=army.gold[rows],
    )
    strike = bombs.decide(
        seen,
        board.built,
        terrain,
        temper,
        dice,
        rows=rows,
        holder=holder,
        relation=board.ties.relation[rows],
        gold=army.gold[rows] - cost,
        dropped=board.dropped,
    )
    army = army._replace(
        troops=army.troops - (army.troops * (1 - strike.survivors)).astype(jnp.int32),
        attacks=army.attacks * strike.survivors[:, None],
        gold=army.gold.at[rows].add(-cost - strike.cost),
    )
    return board._replace(
        armies=army,
        built=board.built._replace(kind=board.built.kind * ~strike.destroyed),
        dropped=board.dropped + strike.bought,
        navy=navy,
        boats=warships.sink(board.boats, board.navy, seen, terrain, rows),
    )


def _set_sail(
    moves: Moves, seen: Situation, terrain: Terrain, shores: Coasts, dice: Dice
) -> Sailings:
    """Find berths for some of the boats that are wanted. Any others stay home."""
    sea = terrain.sea
    holder = jnp.maximum(shores.holder, 0)
    sighted = barrier(dice.roll(*holder.shape) > jnp.exp(-sea.hinterland / SIGHTING))

    def steer(row: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
        ticks = coasts.voyages(shores, sea, row)
        target = moves.sails[row]
        # Blindly, it sails to any weaker stranger nearby, but first to free land or to a bot.
        x, y = coasts.site(sea, ((shores.holder == row) * (1 + noise)).argmax())
        nearby = jnp.maximum(abs(sea.site[0] - x), abs(sea.site[1] - y)) <= ROAMING
        free = jnp.arange(len(seen.kind)) == 0
        stranger = ~seen.near[row] & ~seen.allied[row] & (seen.troops <= seen.troops[row])
        appeal = (free | stranger) * (1 + (free | (seen.kind == BOT)))
        wish = jnp.where(target == ANYWHERE, appeal, jnp.arange(len(free)) == target)
        wish = take_flat(wish.astype(jnp.float32), holder) * (ticks < NO_ROUTE)
        score = jnp.where(
            target == ANYWHERE, (nearby & sighted) * wish * (2 + noise), wish / (ticks + noise)
        )
        berth = barrier(score).argmax().astype(jnp.int32)
        return berth, jnp.where(score.ravel()[berth] > 0, ticks.ravel()[berth], NO_ROUTE)

    rows, found = dice.pick(moves.sails != NO_BOAT, boats_a_step(len(seen.kind)))
    berth, ticks = jax.vmap(steer, (0, None))(rows, dice.roll(*holder.shape))
    return Sailings(rows, (found * moves.cargo[rows]).astype(jnp.int32), berth=berth, ticks=ticks)
