"""OpenRA behind the env contract: its settings, levels and frames."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.callback import Arrays
from envs_bridged.engine import STATS, Engines, Field
from envs_bridged.env import POLICY, EngineEnv, check_opponents
from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.env import Observation, Settings, Spec
from rtsjax.runtime import devices

from . import catalogue, features
from .controls import Controls
from .engine import COUNTS, NOBODY, OURS, Skirmish
from .game import TICKS_A_MINUTE
from .layout import Sight, empty_sight
from .lobby import Lobby
from .rewards import Rewards

ALONE = "none"


class Level(NamedTuple):
    seed: Any
    map: Any  # Its place in the catalogue.
    opponent: Any  # A place in `spec.bots`, or `NOBODY`.
    ticks: Any  # The game is cut off after so many.
    wealth: Any
    grid: Any  # Zeros. The largest in a pool gives every frame its size.


@dataclass(eq=False)
class OpenRA(EngineEnv):
    engines: Engines = field(default_factory=partial(Engines, own_process=True))
    mod: str = "ra"
    maps: list[str] = field(default_factory=lambda: ["singles"])  # Each game draws one,
    # and one of these bots. `none` leaves the player alone, and `policy` opens a second seat.
    opponents: list[str] = field(default_factory=lambda: ["passive", "rush", "normal", "turtle"])
    factions: list[str] = field(default_factory=lambda: ["Random", "Random"])
    cash: int = 5000
    units: str = "none"  # Beside the construction vehicle: or `light` or `heavy`.
    fog: bool = True
    ticks: int = 24  # In a step. A second has 25.
    minutes: float = 20.0  # Of game time, after which it is cut off.
    wealth: int = 0  # If not 0, assets of so many credits win at once.
    macro: bool = False
    items: list[str] | None = None  # The only ones that may be produced.
    entities: int = 128
    cell: int = 4  # The side of the grid's blocks, in the map's cells.
    rewards: Rewards = field(default_factory=Rewards)
    lobby: Lobby = field(default_factory=Lobby)  # If it is used, it replaces `opponents`.

    def __post_init__(self) -> None:
        check("env.cash", self.cash, 0, 1_000_000)
        check_choice("env.units", self.units, ("none", "light", "heavy"))
        check("env.ticks", self.ticks, 1, TICKS_A_MINUTE)
        check("env.minutes", self.minutes, 0.01, 600)
        check("env.wealth", self.wealth, 0, 10**9)
        check("env.entities", self.entities, 2, 2048)
        check("env.cell", self.cell, 1, 16)
        check("The number of env.maps", len(self.maps), 1)
        check("The number of env.opponents", len(self.opponents), 1)
        if len(self.factions) != 2:
            raise UserError("env.factions must name two, as in env.factions=[russia,Random].")
        check_opponents(self.opponents)
        if not self.engines.own_process or self.engines.workers == 0:
            raise UserError(
                "A process holds one world of OpenRA. Leave out env.engines.own_process and "
                "env.engines.workers=0."
            )
        if self.lobby.used:
            if self.wealth:
                raise UserError(
                    "Wealth wins no game of a lobby. Set env.wealth=0, or curriculum=none to train."
                )
            wait = max(self.engines.timeout, self.lobby.wait_seconds + 60)
            self.engines = replace(self.engines, timeout=wait)
        self.CANDIDATES = self.entities  # type: ignore[misc]

    @cached_property
    def catalogue(self) -> catalogue.Catalogue:
        """The first use of anything that the mod's rules decide needs the engine."""
        return catalogue.load(self.mod)

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        engine = self.engine()
        sizes = engine.sizes((1, 1))
        return features.spec(self.catalogue, sizes, engine.seats, self.macro, (*engine.bots,))

    def engine(self) -> Skirmish:
        rules, seats = self.catalogue, 1 + (POLICY in self.opponents and not self.lobby.used)
        bots = (*OURS[:-1], *rules.bots, OURS[-1])
        for name in self.maps:
            rules.map(name)
        for name in self.opponents:
            check_choice("each of env.opponents", name, (*bots, POLICY, ALONE))
        for name in self.factions:
            check_choice("each of env.factions", name, rules.factions)
        if self.lobby.bot is not None:
            check_choice("env.lobby.bot", self.lobby.bot, rules.bots)
        lobby = self.lobby if self.lobby.used else None
        items = None if self.items is None else [rules.kind(n, "env.items") for n in self.items]
        options = {"startingcash": str(self.cash), "startingunits": self.units}
        options |= {"fog": str(self.fog), "explored": str(not self.fog)}
        controls = Controls(rules, self.cell, self.macro, items)
        sizes = seats, self.entities, self.ticks
        return Skirmish(controls, bots, *sizes, self.factions, options, self.rewards, lobby)

    def seating(self, players: int) -> "OpenRA":
        """A match of two agents is played here, with no lobby."""
        if players == 1 and (self.lobby.used or POLICY not in self.opponents):
            return self
        return replace(self, opponents=[POLICY], lobby=Lobby())

    def level(self, seed: int) -> Level:
        rng = np.random.default_rng(seed)
        number, rival = self.catalogue.map(rng.choice(self.maps)), rng.choice(self.opponents)
        bots, ticks = self.spec.bots, round(self.minutes * TICKS_A_MINUTE)
        opponent = bots.index(rival) if rival in bots and not self.lobby.used else NOBODY
        grid = np.zeros(self.room(), bool)
        return Level._make(
            [*map(np.int32, (seed % 2**31, number, opponent, ticks, self.wealth)), grid]
        )

    def room(self) -> tuple[int, int]:
        """The grid for the largest of its maps, or as a guest for any that the host may have."""
        maps, guest = self.catalogue.maps, self.lobby.used and not self.lobby.serve
        maps = maps if guest else [maps[self.catalogue.map(name)] for name in self.maps]
        height, width = np.max([(each.height, each.width) for each in maps], axis=0).tolist()
        return -(-height // self.cell), -(-width // self.cell)

    def opening(self, settings: Settings, seed: jax.Array) -> dict[str, jax.Array]:
        if self.lobby.used and len(seed) * devices.place()[1] > 1:
            raise UserError("A lobby holds one game at a time. Set algo.games=1.")
        if self.lobby != Lobby() and not self.lobby.used:
            raise UserError("The keys env.lobby.* need env.lobby.host, .port or .serve=true.")
        levels, drawn = settings.levels, settings.level < 0
        index = jnp.where(drawn, seed % len(levels.seed), settings.level)
        start = {name: jnp.asarray(x)[index] for name, x in levels._asdict().items()}
        start["grid"] = jnp.tile(jnp.array(levels.grid.shape[1:], jnp.int32), (len(seed), 1))
        return start | {"seed": jnp.where(drawn, seed, start["seed"])}

    def frame(self) -> dict[str, Field]:
        return self._fields(self.room())

    def fields(self, settings: Settings) -> dict[str, Field]:
        return self._fields(settings.levels.grid.shape[1:])

    def observe(self, frame: Arrays, first: jax.Array) -> Observation:
        one = partial(features.observe, self.catalogue, self.cell, self.spec.heads)
        sights = Sight(*(frame[name] for name in Sight._fields))
        return jax.vmap(jax.vmap(one, (0, None)))(sights, first)

    def tools(self) -> Any:
        from . import tools  # Late, because they import this module.

        return tools

    def _fields(self, grid: tuple[int, ...]) -> dict[str, Field]:
        seats, sight = self.spec.players, empty_sight(self.engine().sizes(grid))
        columns = 4 + (0 if self.macro else self.entities)
        return {
            **{name: Field((seats, *x.shape), x.dtype) for name, x in sight._asdict().items()},
            **{STATS + name: Field((), np.int32) for name in (*COUNTS, "entities_dropped")},
            **self.verdict(places=2),
            "built": Field((seats,), np.int32),
            "meant": Field((seats, 1, columns), np.int32, default=0),
        }
