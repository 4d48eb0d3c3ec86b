"""The state of one game, and how it begins."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from . import armies, boats, diplomacy, formulas, land, sites, situation, structures
from .armies import Armies
from .boats import Boats
from .dice import Dice
from .diplomacy import Diplomacy
from .formulas import KINDS, Traits
from .land import Land
from .nations.warships import Navy, init_navy
from .scene import BOT, HUMAN, NATION, SeatOrders
from .situation import Habits
from .structures import Structures
from .terrain import DISC, Terrain

APART = 30  # The least Manhattan distance from a random spawn to any other.
SCATTER = 25  # A nation spawns within so many tiles of its home, along each axis.


class Lobby(NamedTuple):
    """What a game is played with, besides its seats."""

    bots: int = 0
    nations: int = 0
    difficulty: int = 0  # A place in `scene.DIFFICULTIES`.
    structures: int = 4  # The most that stand at once.


class WarBoard(NamedTuple):
    """See `scene` for the axes."""

    tick: jax.Array
    spawning: jax.Array
    winner: jax.Array  # A row, or 0
    difficulty: jax.Array
    kind: jax.Array  # [N]: NOBODY, HUMAN, BOT or NATION
    home: jax.Array  # int32 [N, 2]: x and y of its spawn
    land: Land
    armies: Armies
    borders: jax.Array  # [N, N]: tile edges between two rows
    built: Structures
    bought: jax.Array  # int32 [N, KINDS]: levels of structures, ever
    dropped: jax.Array  # int32 [nations, 2]: atom bombs and hydrogen bombs, ever
    navy: Navy
    fought: jax.Array  # bool [N]: it has attacked, so its gold can be won
    boats: Boats
    launched: jax.Array  # int32 [N]: boats, ever
    ties: Diplomacy
    habits: Habits

    @property
    def traits(self) -> Traits:
        return formulas.traits(self.kind, self.difficulty)

    @property
    def allied(self) -> jax.Array:
        """bool [N, N]"""
        return diplomacy.either_way(self.ties.ends > self.tick)

    @property
    def traitor(self) -> jax.Array:
        return self.ties.pardon > self.tick


def start(key: jax.Array, terrain: Terrain, humans: jax.Array, lobby: Lobby) -> WarBoard:
    """Nations and bots have spawned, and the seats that are `humans` [S] are about to."""
    dice, seats = Dice(key), len(humans)
    ais = jnp.array([NATION] * lobby.nations + [BOT] * lobby.bots, jnp.int32)
    kind = jnp.concatenate([jnp.zeros(1, jnp.int32), HUMAN * humans.astype(jnp.int32), ais])
    count, difficulty = len(kind), jnp.int32(lobby.difficulty)
    nobody = jnp.zeros(terrain.land.shape, jnp.int32)
    spawns, homes = _place_ais(dice, terrain, lobby)
    empty = Land(nobody, nobody, nobody.astype(jnp.float32))
    held = _claim_discs(empty, terrain, jnp.where(spawns > 0, spawns + seats, 0))
    tiles = land.holdings(held, terrain, count)
    return WarBoard(
        tick=jnp.int32(0),
        spawning=jnp.bool_(True),
        winner=jnp.int32(0),
        difficulty=difficulty,
        kind=kind,
        home=jnp.pad(homes, ((1 + seats, 0), (0, 0))),
        land=held,
        armies=armies.init_armies(tiles, formulas.traits(kind, difficulty).troops * (kind > 0)),
        borders=jnp.zeros((count, count), jnp.float32),
        built=structures.init_structures(lobby.structures),
        bought=jnp.zeros((count, KINDS), jnp.int32),
        dropped=jnp.zeros((lobby.nations, 2), jnp.int32),
        navy=init_navy(lobby.nations),
        fought=kind > HUMAN,
        boats=boats.init_boats(count),
        launched=jnp.zeros(count, jnp.int32),
        ties=diplomacy.init_diplomacy(1 + seats + lobby.nations, count),
        habits=situation.draw_habits(dice, kind, difficulty),
    )


def spawn_sites(board: WarBoard, terrain: Terrain) -> jax.Array:
    """The blocks where most of a spawn disc is free land."""
    free = (board.land.owner == 0) & (board.land.rival == 0)
    return 2 * land.by_block(terrain.disc * free) > DISC


def spawn(board: WarBoard, terrain: Terrain, orders: SeatOrders) -> WarBoard:
    """End the spawn phase. Each seat in turn gets the free site nearest to the one it names."""
    count = len(board.kind)
    allowed = spawn_sites(board, terrain)
    x, y = land.middles(terrain)

    def place(spawns: jax.Array, seat: tuple) -> tuple[jax.Array, jax.Array]:
        row, order = seat
        free = allowed & (spawns == 0) & (board.kind[row] == HUMAN)
        home = sites.best(free, -jnp.hypot(x - order.x, y - order.y), terrain)
        return jnp.where(free & (x == home[0]) & (y == home[1]), row, spawns), jnp.stack(home)

    rows = jnp.arange(1, 1 + len(orders.order), dtype=jnp.int32)
    spawns, homes = lax.scan(place, 0 * x, (rows, orders))
    held = _claim_discs(board.land, terrain, spawns)
    return board._replace(
        spawning=jnp.bool_(False),
        home=board.home.at[rows].set(homes),
        land=held,
        armies=board.armies._replace(tiles=land.holdings(held, terrain, count)),
        borders=land.borders(held, terrain, count),
    )


def _place_ais(dice: Dice, terrain: Terrain, lobby: Lobby) -> tuple[jax.Array, jax.Array]:
    """By block, the number of the AI that starts there, from 1. Also the x and y of each.

    Nations come first, each near a home of the manifest's while those last. Some find no room.
    """
    count = lobby.nations + lobby.bots
    tiles = land.by_block(terrain.disc)
    x, y = land.middles(terrain)
    picked, listed = dice.pick(terrain.homes.any(axis=1), count)
    listed = jnp.pad(listed, (0, count - len(listed))) & (jnp.arange(count) < lobby.nations)
    wishes = terrain.homes[jnp.pad(picked, (0, count - len(picked)))]
    wishes += (SCATTER * (2 * dice.roll(count, 2) - 1)).astype(jnp.int32)
    noise = dice.roll(*tiles.shape)

    def place(carry: tuple, ai: tuple) -> tuple[tuple, jax.Array]:
        spawns, roomy = carry
        number, listed, wish = ai
        allowed = jnp.where(listed, (2 * tiles > DISC) & (spawns == 0), roomy)
        score = jnp.where(listed, -jnp.hypot(x - wish[0], y - wish[1]), noise)
        home = sites.best(allowed, score, terrain)
        gap = abs(x - home[0]) + abs(y - home[1])
        spawns = jnp.where(allowed & (gap == 0), number, spawns)
        return (spawns, roomy & (gap >= APART)), jnp.stack(home)

    ais = jnp.arange(1, 1 + count, dtype=jnp.int32), listed, wishes
    (spawns, _), homes = lax.scan(place, (0 * x, tiles == DISC), ais)
    return spawns, homes


def _claim_discs(held: Land, terrain: Terrain, spawns: jax.Array) -> Land:
    """Give each block's spawn disc, where it is free, to the row that `spawns` names."""
    spawns = spawns.repeat(2, axis=0).repeat(2, axis=1)
    new = (spawns > 0) & (held.owner == 0) & (held.rival == 0) & (terrain.disc > 0)
    rest = (terrain.land - terrain.disc).astype(jnp.float32)
    return Land(
        jnp.where(new, spawns, held.owner),
        jnp.where(new & (rest == 0), spawns, held.rival),
        jnp.where(new, rest, held.taken),
    )
