"""OpenRA's `env.*` keys, and the engine and the levels that they describe."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np

from envs_bridged.engine import Engines
from envs_bridged.env import POLICY, EngineEnv, check_opponents
from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.base.fields import Range

from . import catalogue
from .controls import Controls
from .engine import NOBODY, PYTHON_BOTS, OpenRABackend
from .game import TICKS_A_MINUTE
from .lobby import Lobby
from .rewards import OpenRARewards
from .squads import scripted
from .squads.engine import SquadsBackend

ALONE = "none"


class OpenRALevel(NamedTuple):
    seed: Any
    map: Any  # Its place in the catalogue.
    opponent: Any  # A place in `spec.bots`, or `NOBODY`.
    ticks: Any  # The game is cut off after so many.
    wealth: Any
    grid: Any  # Zeros. The largest in a pool gives every frame its size.

    def start(self, bots: list[int]) -> dict[str, Any]:
        """What the engine's `reset` takes to play it. A seat's bot is -1 for the action."""
        return self._asdict() | {"grid": self.grid.shape, "bots": bots}


@dataclass(eq=False)
class OpenRAConfig(EngineEnv):
    """All of the env that its tools need. `env.OpenRA` adds the observations, and those tools."""

    # The processes that run the real engine. Each game needs its own.
    engines: Engines = field(default_factory=partial(Engines, own_process=True))
    # The mod. Only `ra` is tested, and `scripted` plays no other. Its production queues must belong
    # to the player, which those of `cnc` do not.
    mod: str = "ra"
    # Each game draws one: any of the mod's skirmish maps without scripts, by its file's name.
    maps: list[str] = field(default_factory=lambda: ["singles"])
    # Each game draws one of these bots. `[policy]` opens a second seat, for self-play or a league.
    # `[none]` leaves the player alone.
    opponents: list[str] = field(default_factory=lambda: ["passive", "rush", "normal", "turtle"])
    # The player's faction and the opponent's, such as `england`, `russia` or `RandomAllies`.
    factions: list[str] = field(default_factory=lambda: ["Random", "Random"])
    cash: Annotated[int, Range(0, 1_000_000)] = 5000  # Credits at the start.
    units: Literal["none", "light", "heavy"] = "none"  # The construction vehicle's first escort.
    fog: bool = True  # Fog of war. Turning it off also lifts the shroud.
    # Game ticks in a step (frame skip). A second has 25, and an order takes effect after 3 to 5.
    ticks: Annotated[int, Range(1, TICKS_A_MINUTE)] = 24
    # Minutes of game time, after which the game is truncated, as a draw.
    minutes: Annotated[float, Range(0.01, 600)] = 20.0
    wealth: Annotated[int, Range(0, 10**9)] = 0  # If not 0, assets of so many credits win at once.
    macro: bool = False  # Orders go to the whole army, and deploying and placing are automatic.
    # The policy fills the production queues and sends out squads, which find their own way. It
    # learns from far fewer games, and is how `pretrained:openra` plays.
    squads: bool = False
    # The only items that may be produced, as in `[powr,proc,tent,barr,e1]`. None allows all. The
    # engine's own bots ignore it.
    items: list[str] | None = None
    # The most entities in an observation. A policy plays at any number.
    entities: Annotated[int, Range(2, 2048)] = 128
    # The side of the grid's blocks, in the map's cells. A policy plays at any size.
    cell: Annotated[int, Range(1, 16)] = 4
    rewards: OpenRARewards = field(default_factory=OpenRARewards)  # The weight of each reward.
    lobby: Lobby = field(default_factory=Lobby)  # Play through a server, in place of `opponents`.

    head_settings = ("macro", "squads")

    def __post_init__(self) -> None:
        check("The number of env.maps", len(self.maps), 1)
        if len(self.factions) != 2:
            raise UserError("env.factions must name two, as in env.factions=[russia,Random].")
        check_opponents(self.opponents)
        if self.macro and self.squads:
            raise UserError("env.macro and env.squads are two ways to give orders. Choose one.")
        if not self.engines.own_process or self.engines.workers == 0:
            advice = "Leave out env.engines.own_process and env.engines.workers=0."
            raise UserError(f"A process holds one world of OpenRA. {advice}")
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

    def engine(self) -> OpenRABackend:
        rules = self.catalogue
        bots = (*PYTHON_BOTS[:-1], *rules.bots, *[scripted.NAME] * self.squads, PYTHON_BOTS[-1])
        for name in self.maps:
            rules.map(name)
        for name in self.opponents:
            check_choice("each of env.opponents", name, (*bots, POLICY, ALONE))
        for name in self.factions:
            check_choice("each of env.factions", name, rules.factions)
        if self.lobby.bot is not None:
            check_choice("env.lobby.bot", self.lobby.bot, rules.bots)
        items = None if self.items is None else [rules.kind(n, "env.items") for n in self.items]
        options = {"startingcash": str(self.cash), "startingunits": self.units}
        options |= {"fog": str(self.fog), "explored": str(not self.fog)}
        return (SquadsBackend if self.squads else OpenRABackend)(
            controls=Controls(rules, cell=self.cell, macro=self.macro, items=items),
            bots=bots,
            seats=1 + (POLICY in self.opponents and not self.lobby.used),
            entities=self.entities,
            ticks=self.ticks,
            factions=self.factions,
            options=options,
            rewards=self.rewards,
            lobby=self.lobby if self.lobby.used else None,
        )

    def seating(self, players: int) -> Self:
        """A match of two agents is played here, with no lobby."""
        if players == 1 and (self.lobby.used or POLICY not in self.opponents):
            return self
        return replace(self, opponents=[POLICY], lobby=Lobby())

    def level(self, seed: int) -> OpenRALevel:
        rng = np.random.default_rng(seed)
        map_name = rng.choice(self.maps)
        opponent = rng.choice(self.opponents)
        is_bot = opponent in self.spec.bots and not self.lobby.used
        return OpenRALevel(
            seed=np.int32(seed % 2**31),
            map=np.int32(self.catalogue.map(map_name)),
            opponent=np.int32(self.spec.bots.index(opponent) if is_bot else NOBODY),
            ticks=np.int32(round(self.minutes * TICKS_A_MINUTE)),
            wealth=np.int32(self.wealth),
            grid=np.zeros(self.grid_shape(), bool),
        )

    def grid_shape(self) -> tuple[int, int]:
        """The grid for the largest of its maps, or as a guest for any that the host may have."""
        maps = self.catalogue.maps
        if self.lobby.serve or not self.lobby.used:
            maps = [maps[self.catalogue.map(name)] for name in self.maps]
        height, width = np.max([(each.height, each.width) for each in maps], axis=0).tolist()
        return -(-height // self.cell), -(-width // self.cell)
