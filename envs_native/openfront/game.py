"""OpenFront behind the env contract, but for who plays the ticks: settings, seats and levels."""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.env import Env, Observation, Outcome, Settings, Spec
from rtsjax.runtime.ops import tree_where

from . import actions, bots, features, maps, rules, staging, standings
from .maps import Terrain
from .scene import BUILDS, ORDERS, STRUCTURES, Orders, Scene
from .standings import Rewards

BOTS = ("random", "scripted", "bot")  # A seat that is given to `bot` stands for the game's own AIs.
NAME_BYTES = 32
TICKS_A_MINUTE = 600


class Level(NamedTuple):
    terrain: Terrain
    name: Any  # uint8 [NAME_BYTES]: the map's folder
    compact: Any  # bool


class Start(NamedTuple):
    """What a game began from."""

    level: Level
    seed: jax.Array  # uint32
    humans: jax.Array  # bool [S]: the seat has a player of its own


class State(NamedTuple):
    start: Start
    hidden: Any  # What only the rules may read.
    scene: Scene
    chart: jax.Array | None  # With `tiles`: those of `rtsjax.tiles`. A row's slot is FREE + row.
    done: jax.Array
    orders: Orders  # Those that led here.


@dataclass(eq=False)
class Game(Env):
    """The keys that `openfront` and `openfront_engine` share."""

    seats: int = 1  # For policies.
    bots: int = 20
    minutes: int = 8  # The time to take 80% of the land. After it, the game's own AIs have won,
    timer: bool = False  # or with this, as under the engine's timer, the largest player.
    ticks: int = 20  # From one decision to the next.
    maps: list[str] = field(default_factory=list)  # By default, the env's own choice.
    compact: bool = True  # Official maps at half their width and height.
    rivals: int = 15  # The other players that a seat is shown,
    units: int = 16  # and the units.
    tiles: bool = False  # Also show every tile, for the encoder that `rtsjax.pretrain` makes.
    rewards: Rewards = field(default_factory=Rewards)

    def __post_init__(self) -> None:
        check("env.seats", self.seats, 1, 64)
        check("env.bots", self.bots, 0, 400)
        check("env.minutes", self.minutes, 1, 120)
        check_choice("env.ticks", self.ticks, (10, 20, 30, 40))
        check("env.rivals", self.rivals, 1, 512)
        check("env.units", self.units, 1, 512)
        for name in self.maps:
            if not (name.isascii() and name.replace("_", "").isalnum() and len(name) <= NAME_BYTES):
                raise UserError(f"env.maps takes folder names such as onion, not {name!r}.")

    @abstractmethod
    def play(
        self,
        hidden: Any,
        restart: jax.Array,
        start: Start,
        orders: Orders,
        keys: jax.Array,
        idle: jax.Array | None,
    ) -> tuple[Any, Scene, jax.Array | None]:
        """Begin the games in `restart`, and advance the others. `hidden` is None at first.

        Returns the first three fields of a `State` after `start`.
        """

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        return Spec(
            game="openfront",
            version=1,
            players=self.seats,
            views=self.seats,
            heads=actions.HEADS,
            rewards=tuple(vars(self.rewards)),
            bots=BOTS,
            player_counts=(self.seats,),
            builds=BUILDS,
            tile_structures=STRUCTURES if self.tiles else (),
            secret_features=tuple(f"opponent_{name}" for name in _feature_names()["seat_features"]),
            **_feature_names(),
        )

    def seating(self, players: int) -> Self:
        check("players", players, 1, 64)
        return self if players == self.seats else dataclasses.replace(self, seats=players)

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[State, Observation]:
        start, everyone = self._draw(keys, settings), jnp.ones(len(keys), bool)
        zeros = jnp.zeros((len(keys), self.seats), jnp.int32)
        orders = Orders(*[zeros] * 6, zeros.astype(jnp.float32))  # type: ignore[call-arg]
        begun = self.play(None, everyone, start, orders, keys, settings.idle)
        state = State(start, *begun, ~everyone, orders)
        return state, self.observe(state)

    @jax.named_scope("rules")
    def step(
        self, state: State, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[State, Observation, Outcome]:
        keys, own = jax.vmap(jax.random.split, out_axes=1)(keys)
        orders = self._orders(state, action[:, :, 0], own, settings.bots)
        start = tree_where(state.done, self._draw(keys, settings), state.start)
        hidden, scene, chart = self.play(
            state.hidden, state.done, start, orders, keys, settings.idle
        )
        late = (scene.tick >= self.minutes * TICKS_A_MINUTE) & (not self.timer)
        judge = jax.vmap(partial(standings.judge, self.rewards))
        outcome = judge(state.scene, scene, start.humans, ~state.done, late)
        outcome = outcome._replace(built=outcome.valid * jax.vmap(built)(state.scene, orders))
        state = State(start, hidden, scene, chart, outcome.done, orders)
        return state, self.observe(state), outcome

    def translate(self, before: State, after: State) -> jax.Array:
        orders = after.orders
        action, legal = jax.vmap(partial(actions.encode, count=self.rivals))(before.scene, orders)
        return jnp.where((legal | (orders.order == 0))[..., None], action, -1)[:, :, None]

    @jax.named_scope("features")
    def observe(self, state: State) -> Observation:
        seen = jax.vmap(self.view)(state.scene, state.start.level.terrain, state.chart)
        seated = jax.vmap(standings.seated)(state.scene, state.start.humans)[..., None]
        return seen._replace(seated=seated, acts=seated & state.start.humans[..., None])

    def view(self, scene: Scene, terrain: Terrain, chart: jax.Array | None = None) -> Observation:
        """Every seat's view of one game."""
        limit = self.minutes * TICKS_A_MINUTE
        seats = jnp.arange(len(scene.may), dtype=jnp.int32)
        seen = jax.vmap(lambda s: features.observe(scene, terrain, s, self.rivals, limit)[0])(seats)
        if chart is not None:
            seen = seen._replace(tiles=jax.vmap(features.tiles, (None, 0))(chart, seats))
        # A critic may read what the other seats know of themselves, as a mean.
        others = ((seats != seats[:, None]) & seen.seated[:, 0]).astype(jnp.float32)
        others /= jnp.maximum(others.sum(axis=1, keepdims=True), 1)
        return seen._replace(secrets=(others @ seen.seats[:, 0])[:, None])

    def official(self, folder: Path, names: list[str], seed: int) -> Level:
        """One of these maps, padded to the bucket of the largest."""
        tiles = {name: _load(folder, name, self.compact) for name in names}
        shape = tuple(maps.bucket(max(each.shape[k] for each in tiles.values())) for k in range(2))
        name = names[np.random.default_rng(seed).integers(len(names))]
        label = np.frombuffer(name.encode().ljust(NAME_BYTES, b"\0"), np.uint8)
        return Level(_terrain(folder, name, self.compact, shape), label, np.bool_(self.compact))

    def _draw(self, keys: jax.Array, settings: Settings) -> Start:
        pool = len(settings.levels.name)
        seed, luck = jax.vmap(lambda key: jax.random.bits(key, (2,), jnp.uint32), out_axes=1)(keys)
        index = jnp.where(settings.level < 0, (luck % pool).astype(jnp.int32), settings.level)
        level = jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], settings.levels)
        if settings.bots is None:
            return Start(level, seed, jnp.ones((len(keys), self.seats), bool))
        return Start(level, seed, settings.bots != BOTS.index("bot"))

    def _orders(
        self, state: State, action: jax.Array, keys: jax.Array, drivers: jax.Array | None
    ) -> Orders:
        decode = jax.vmap(partial(actions.decode, count=self.rivals))
        if drivers is None:
            return decode(state.scene, action)
        luck = jax.vmap(actions.at_random)(self.observe(state), keys)
        action = jnp.where(drivers[..., None] == BOTS.index("random"), luck, action)
        orders = decode(state.scene, action * state.start.humans[..., None])
        theirs = jax.vmap(bots.scripted)(state.scene, state.start.level.terrain, keys)
        return tree_where(drivers == BOTS.index("scripted"), theirs, orders)


def built(scene: Scene, orders: Orders) -> jax.Array:
    """One game's `Outcome.built`: what each seat ordered, if it could afford it."""
    builds = jnp.array([bool(order.builds) for order in ORDERS.values()])[orders.order]
    affords = scene.builds[jnp.arange(len(builds)), orders.build]
    return jnp.where(builds & affords, orders.build + 1, 0).astype(jnp.int32)


_load = cache(maps.load)


@cache
def _terrain(folder: Path, name: str, compact: bool, shape: tuple[int, int]) -> Terrain:
    return maps.coarsen(_load(folder, name, compact), shape)


@cache
def _feature_names() -> dict[str, Any]:
    """No setting changes them."""
    names = {}

    def trace(terrain: Terrain) -> None:
        board = rules.start(jax.random.key(0), terrain, jnp.ones(1, bool), 0, 1)
        scene = staging.scene(board, terrain, 1, 1)
        names.update(features.observe(scene, terrain, jnp.int32(0), 1, 1)[1])

    jax.eval_shape(trace, maps.coarsen(np.full((8, 8), maps.LAND, np.uint8)))
    return names
