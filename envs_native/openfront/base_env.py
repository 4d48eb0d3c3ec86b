"""What the native and the bridged env share: settings, levels, seats, views and rewards."""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base.errors import UserError, check
from rtsjax.base.fields import Range
from rtsjax.env import Env, Observation, Outcome, Settings, Spec
from rtsjax.runtime.ops import replace_where, tree_where

from . import board, bots, features, maps
from .actions import ActionSpace
from .maps import NAME_BYTES
from .rewards import OpenFrontRewards, seated, step_outcome
from .scene import BUILDS, CELL, ORDERS, STRUCTURES, TICKS_A_MINUTE, Scene, SeatOrders
from .terrain import Terrain, coarsen
from .to_scene import to_scene

BOTS = ("random", "scripted", "bot")  # A seat that is given to `bot` stands for the game's own AIs.


class MapLevel(NamedTuple):
    terrain: Terrain
    name: Any  # uint8 [NAME_BYTES]: the map's folder
    compact: Any  # bool


class GameStart(NamedTuple):
    """What a game began from."""

    level: MapLevel
    seed: jax.Array  # uint32
    humans: jax.Array  # bool [S]: the seat has a player of its own


class OpenFrontState(NamedTuple):
    start: GameStart
    hidden: Any  # What only the rules may read: a `WarBoard`, or the `Link` to an engine.
    scene: Scene
    chart: jax.Array | None  # The tile map, with `tiles`. A row's slot is FREE + row.
    done: jax.Array
    orders: SeatOrders  # The orders of the last step.


@dataclass(eq=False)
class OpenFrontBase(Env):
    """The keys that `openfront` and `openfront_engine` share."""

    # Policies in a training game, each with its own pass of the network. A match sets it itself.
    seats: Annotated[int, Range(1, 64)] = 1
    bots: Annotated[int, Range(0, 400)] = 20  # The game's own bots, as far as the map has room.
    nations: Annotated[int, Range(0, 400)] = 0  # The game's stronger AIs, which build and trade.
    difficulty: Literal["Easy", "Medium", "Hard", "Impossible"] = "Easy"  # The nations' level.
    minutes: Annotated[int, Range(1, 120)] = 8  # Time limit for taking over 80% of the land.
    timer: bool = False  # At the time limit the largest player wins. Otherwise the game's AIs do.
    ticks: Literal[10, 20, 30, 40] = 20  # Ticks of 0.1 seconds in a step (the frame skip).
    # Folder names of official maps. With none, maps are generated, and the engine plays caucasus.
    maps: list[str] = field(default_factory=list)
    compact: bool = True  # Play official maps at the game's Compact size, half as wide and high.
    rivals: Annotated[int, Range(1, 512)] = 11  # Other players in a seat's observation.
    units: Annotated[int, Range(1, 512)] = 4  # Units in a seat's observation.
    # Observe the map in blocks of 8 tiles, and aim orders at them. A step then costs as much as
    # the map is large. Otherwise orders name players, and the env picks their sites.
    grid: bool = False
    tiles: bool = False  # The grid, and every tile for the encoder that `rtsjax.pretrain` makes.
    rewards: OpenFrontRewards = field(default_factory=OpenFrontRewards)  # The reward's weights.

    state_version = 2
    head_settings = ("grid",)
    former_settings = MappingProxyType[str, Any]({"grid": True, "nations": 0, "difficulty": "Easy"})

    def __post_init__(self) -> None:
        for name in self.maps:
            if not (name.isascii() and name.replace("_", "").isalnum() and len(name) <= NAME_BYTES):
                raise UserError(f"env.maps takes folder names such as onion, not {name!r}.")

    @abstractmethod
    def advance(self, state: OpenFrontState, keys: jax.Array, settings: Settings) -> OpenFrontState:
        """Bring `hidden`, `scene` and `chart` up to date. At first they are None.

        The games that are `done` begin from their `start`, and the others play their `orders`.
        """

    @cached_property
    def actions(self) -> ActionSpace:
        return ActionSpace(self.rivals, grid=self.grid or self.tiles)

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        names = _feature_names(self.actions.grid)
        return Spec(
            game="openfront",
            version=1,
            players=self.seats,
            views=self.seats,
            heads=self.actions.heads,
            rewards=tuple(vars(self.rewards)),
            bots=BOTS,
            player_counts=(self.seats,),
            builds=BUILDS,
            tile_structures=STRUCTURES if self.tiles else (),
            secret_features=tuple(f"opponent_{name}" for name in names["seat_features"]),
            **names,
        )

    def seating(self, players: int) -> Self:
        check("players", players, 1, 64)
        return self if players == self.seats else dataclasses.replace(self, seats=players)

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[OpenFrontState, Observation]:
        start = self._draw_start(keys, settings)
        everyone = jnp.ones(len(keys), bool)
        orders = jax.tree.map(jnp.zeros_like, SeatOrders.waiting(len(keys), self.seats))
        empty: Any = None
        state = OpenFrontState(start, empty, empty, empty, done=everyone, orders=orders)
        state = self.advance(state, keys, settings)._replace(done=~everyone)
        return state, self.observe(state)

    @jax.named_scope("rules")
    def step(
        self, state: OpenFrontState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[OpenFrontState, Observation, Outcome]:
        keys, bot_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        orders = self._orders(state, action[:, :, 0], keys=bot_keys, drivers=settings.bots)
        start = self._restarts(state, keys, settings)
        after = self.advance(state._replace(start=start, orders=orders), keys, settings)
        late = (after.scene.tick >= self.minutes * TICKS_A_MINUTE) & (not self.timer)
        outcome = jax.vmap(partial(step_outcome, self.rewards))(
            state.scene, after.scene, humans=start.humans, running=~state.done, late=late
        )
        outcome = outcome._replace(built=outcome.valid * jax.vmap(built)(state.scene, orders))
        state = after._replace(done=outcome.done)
        return state, self.observe(state), outcome

    def translate(self, before: OpenFrontState, after: OpenFrontState) -> jax.Array:
        orders = after.orders
        action, legal = jax.vmap(self.actions.encode)(
            before.scene, before.start.level.terrain, orders
        )
        return jnp.where((legal | (orders.order == 0))[..., None], action, -1)[:, :, None]

    @jax.named_scope("features")
    def observe(self, state: OpenFrontState) -> Observation:
        seen = jax.vmap(self.view)(state.scene, state.start.level.terrain, state.chart)
        alive = jax.vmap(seated)(state.scene, state.start.humans)[..., None]
        return seen._replace(seated=alive, acts=alive & state.start.humans[..., None])

    def view(self, scene: Scene, terrain: Terrain, tile_map: Any = None) -> Observation:
        """Every seat's view of one game."""
        limit = self.minutes * TICKS_A_MINUTE
        seats = jnp.arange(len(scene.may), dtype=jnp.int32)
        seen = jax.vmap(lambda s: features.observe(scene, terrain, s, self.actions, limit)[0])(
            seats
        )
        if tile_map is not None:
            seen = seen._replace(tiles=jax.vmap(features.tiles, (None, 0))(tile_map, seats))
        # A critic may read what the other seats know of themselves, as a mean.
        others = ((seats != seats[:, None]) & seen.seated[:, 0]).astype(jnp.float32)
        others /= jnp.maximum(others.sum(axis=1, keepdims=True), 1)
        return seen._replace(secrets=(others @ seen.seats[:, 0])[:, None])

    def cell(self, side: int) -> int:
        """Tiles along a cell, on a map whose longer side has so many."""
        return CELL

    def official_level(self, folder: Path, names: list[str], seed: int) -> MapLevel:
        """One of these maps, padded to the bucket of the one with the most cells."""
        shapes = {name: load_map(folder, name, self.compact).shape for name in names}
        cells = {name: self.cell(max(shape)) for name, shape in shapes.items()}
        most = np.max([np.ceil(np.divide(shapes[name], cells[name])) for name in names], axis=0)
        shape = tuple(maps.bucket(CELL * int(side)) // CELL for side in most)
        name = names[np.random.default_rng(seed).integers(len(names))]
        terrain = _terrain(folder, name, self.compact, shape, cells[name])
        return MapLevel(terrain, maps.pack_name(name), np.bool_(self.compact))

    def _restarts(self, state: OpenFrontState, keys: jax.Array, settings: Settings) -> GameStart:
        """With a new start for each game that is done."""

        def draw(keys: jax.Array, level: jax.Array, bots: jax.Array | None) -> GameStart:
            return self._draw_start(keys, settings._replace(level=level, bots=bots))

        return replace_where(state.done, state.start, draw, keys, settings.level, settings.bots)

    def _draw_start(self, keys: jax.Array, settings: Settings) -> GameStart:
        pool = len(settings.levels.name)
        seed, pick = jax.vmap(lambda key: jax.random.bits(key, (2,), jnp.uint32), out_axes=1)(keys)
        index = jnp.where(settings.level < 0, (pick % pool).astype(jnp.int32), settings.level)
        level = jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], settings.levels)
        if settings.bots is None:
            return GameStart(level, seed, jnp.ones((len(keys), self.seats), bool))
        return GameStart(level, seed, settings.bots != BOTS.index("bot"))

    def _orders(
        self, state: OpenFrontState, action: jax.Array, keys: jax.Array, drivers: jax.Array | None
    ) -> SeatOrders:
        """`drivers` names the built-in agent in each seat, if any: see `Settings.bots`."""
        decode = partial(jax.vmap(self.actions.decode), state.scene, state.start.level.terrain)
        if drivers is None:
            return decode(action)
        uniform = jax.vmap(self.actions.random)(self.observe(state), keys)
        action = jnp.where(drivers[..., None] == BOTS.index("random"), uniform, action)
        orders = decode(action * state.start.humans[..., None])
        theirs = jax.vmap(bots.scripted)(state.scene, state.start.level.terrain)
        return tree_where(drivers == BOTS.index("scripted"), theirs, orders)


@partial(jax.jit, static_argnums=(0, 1))
def view_of_game(
    env: OpenFrontBase, minutes: int, scene: Scene, terrain: Terrain, tile_map: Any
) -> Observation:
    """`env.view` of a recorded or live game, which may have a time limit of its own."""
    return dataclasses.replace(env, minutes=minutes).view(scene, terrain, tile_map)


def built(scene: Scene, orders: SeatOrders) -> jax.Array:
    """One game's `Outcome.built`: what each seat ordered, if it could afford it."""
    builds = jnp.array([bool(order.builds) for order in ORDERS.values()])[orders.order]
    affords = scene.builds[jnp.arange(len(builds)), orders.build]
    return jnp.where(builds & affords, orders.build + 1, 0).astype(jnp.int32)


load_map = cache(maps.load)


@cache
def _terrain(folder: Path, name: str, compact: bool, shape: tuple[int, int], cell: int) -> Terrain:
    homes = maps.nation_homes(folder, name, compact)
    return coarsen(load_map(folder, name, compact), shape, cell, homes)


@cache
def _feature_names(grid: bool) -> dict[str, Any]:
    """No other setting changes them."""
    names = {}

    def trace(terrain: Terrain) -> None:
        empty = board.start(jax.random.key(0), terrain, jnp.ones(1, bool), board.Lobby())
        scene = to_scene(empty, terrain, seats=1, units=1, crop=grid)
        space = ActionSpace(rivals=1, grid=grid)
        names.update(features.observe(scene, terrain, jnp.int32(0), space, limit=1)[1])

    jax.eval_shape(trace, coarsen(np.full((8, 8), maps.LAND, np.uint8)))
    return names
