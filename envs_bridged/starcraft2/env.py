"""StarCraft II behind the env contract: its settings, spec and frames."""

import re
import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np

from envs_bridged.engine import MASK, STATS, Engines, Field
from envs_bridged.env import POLICY, EngineEnv, check_opponents
from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.base.outputs import new_files
from rtsjax.env import Head, Settings, Spec

from . import builds, install, match, planes, sight, tables, units
from .actions import DELAYS, PICKS
from .client import attend
from .engine import BOTS, HUMAN, Ladder
from .match import LEVELS, LOOPS_A_SECOND, MAX_LOOPS, RACES
from .tables import Catalogue

GAME, VERSION = "starcraft2", 1
COUNTS = ("orders", "orders_failed", "entities_dropped", "units_unknown")


@dataclass
class Lobby:
    """The `env.lobby` config."""

    servers: list[str] = field(default_factory=list)  # HOST:PORT of games that are running.
    serve: bool = False  # In `rtsjax.play`, open a second game for a human,
    race: str = "random"  # who plays this.

    def __post_init__(self) -> None:
        check_choice("env.lobby.race", self.race, (*RACES, "random"))
        for server in self.servers:
            found = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", server)
            if not (found and 0 < int(found[1]) < 2**16):
                raise UserError(f"A server must look like 127.0.0.1:5000, not {server!r}.")


@dataclass(eq=False)
class StarCraft2(EngineEnv):
    engines: Engines = field(default_factory=partial(Engines, 4, own_process=True, timeout=360.0))
    maps: list[str] = field(default_factory=lambda: ["KairosJunctionLE"])  # Each game draws one,
    opponents: list[str] = field(default_factory=lambda: [POLICY])  # and one of these bots,
    races: list[str] = field(default_factory=lambda: [*RACES])  # and one for each agent,
    ai_races: list[str] = field(default_factory=lambda: [*RACES])  # or for the built-in AI.
    minutes: float = 75.0  # Of game time, after which it is cut off.
    entities: int = 512
    cell: int = 1  # The side of the grid's blocks, in the map's cells.
    replays: str | None = None  # A folder, for that of every game.
    lobby: Lobby = field(default_factory=Lobby)
    tables: dict[str, list[str]] = field(default_factory=dict)  # By default, the game's own.

    def __post_init__(self) -> None:
        check("env.minutes", self.minutes, 0.01, MAX_LOOPS // LOOPS_A_SECOND // 60)
        check("env.entities", self.entities, 2, 512)
        check("env.cell", self.cell, 1, 16)
        lists = {"opponents": (POLICY, *BOTS), "races": RACES, "ai_races": RACES, "maps": self.maps}
        for key, choices in lists.items():
            check(f"The number of env.{key}", len(names := getattr(self, key)), 1)
            for name in names:
                check_choice(f"each of env.{key}", name, choices)
        check_opponents(self.opponents)
        if self.tables and not all(self.tables.get(key) for key in tables.KEYS):
            raise UserError("env.tables is filled in by a run. Leave it out.")
        self.CANDIDATES, self.ENTITIES = self.entities, 1 + self.entities  # type: ignore[misc]

    def bot_names(self) -> tuple[str, ...]:
        return BOTS

    def settle(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        self.tables = self.tables or earlier.get("tables") or tables.derive(self._surveys[0][1])
        return {"tables": self.tables}

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        names, seats = self.settle({})["tables"], 1 + (POLICY in self.opponents)
        aims = [tables.aim(name) for name in names["commands"]]

        def following(name: str, kind: Any, aim: str | None = None, **rest: Any) -> Head:
            rows = [0 if place and aim in (None, own) else -1 for place, own in enumerate(aims)]
            return Head(name, kind, follows="type", rows=tuple(rows), **rest)

        heads = (
            Head("type", "choice", tuple(names["commands"])),
            Head("delay", "choice", tuple(str(loops + 1) for loops in range(DELAYS))),
            following("queued", "choice", options=("no", "yes")),
            following("units", "subset", picks=PICKS),
            following("target", "pointer", "unit"),
            following("location", "cell", "point"),
        )
        named = (builds.map_key(Path(name).stem) for name in self.maps)
        areas = dict.fromkeys([*named, builds.ANYWHERE])
        situations = product(areas, range(1, 1 + len(RACES)), range(1 + len(RACES)))
        return Spec(
            *(GAME, VERSION, seats, seats, units.names(names), sight.seat_names(names), ()),
            heads=heads,
            rewards=("win",),
            bots=BOTS,
            player_counts=(seats,),
            grid_features=planes.names(names),
            secret_features=sight.secret_names(names),
            builds=(*builds.UNITS, *names["upgrades"][1:]),
            situations=tuple(builds.situation(*each) for each in situations),
        )

    @cached_property
    def sizes(self) -> sight.Sizes:
        """The grid has room for the largest map."""
        shapes = [planes.shape(info.start_raw, self.cell) for info, _ in self._surveys]
        for _, data in self._surveys:  # For its warnings, which nobody would see in a worker.
            Catalogue(self.settle({})["tables"], data)
        return sight.Sizes(self.entities, self.cell, tuple(np.max(shapes, axis=0).tolist()))

    @cached_property
    def spool(self) -> Path:
        return Path(tempfile.mkdtemp(dir=_scratch().name))

    def engine(self) -> Ladder:
        if kept := Path(self.replays).expanduser().absolute() if self.replays else None:
            new_files(kept, [], "env.replays")
        return Ladder(
            *(self.settle({})["tables"], self.sizes, self.spec.situations, self.spec.players),
            maps=[*map(install.find_map, self.maps)],
            opponents=[HUMAN] if self.lobby.serve else self.opponents,
            races=self.races,
            rival_races=[self.lobby.race] if self.lobby.serve else self.ai_races,
            loops=round(self.minutes * 60 * LOOPS_A_SECOND),
            spool=self.spool,
            replays=kept,
            servers=self.lobby.servers,
            timeout=self.engines.timeout,
        )

    def seating(self, players: int) -> "StarCraft2":
        return self if players == self.spec.players else replace(self, opponents=[POLICY])

    def at_once(self, usual: int) -> int:
        return super().at_once(
            min(usual, max(len(self.lobby.servers) // 2, 1) if self.lobby.servers else usual)
        )

    def opening(self, settings: Settings, seed: jax.Array) -> dict[str, jax.Array]:
        if self.lobby.serve:
            raise UserError("env.lobby.serve seats a human, which only rtsjax.play can do.")
        return super().opening(settings, seed) | {"token": seed}

    def frame(self) -> dict[str, Field]:
        spec, count, grid = self.spec, self.entities, self.sizes.grid
        masks = {"type": (len(spec.heads[0].options),), "units": (1, count)}
        masks |= {"target": (1, 1 + count), "location": (1, grid[0] * grid[1])}
        own: dict[str, tuple[tuple[int, ...], Any]] = {
            **{MASK + name: ((*shape, 1), bool) for name, shape in masks.items()},
            "grid": ((*grid, len(spec.grid_features)), np.uint8),
            "secrets": ((1, len(spec.secret_features)), np.float32),
            "waiting": ((), bool),
            "situation": ((1,), np.int32),
            "built": ((), np.int32),
            "built_at": ((2,), np.float32),
            "elapsed": ((), np.float32),
            "meant": ((1, 5 + count), np.int32),
        }
        usual = {name: x for name, x in super().frame().items() if not name.startswith(MASK)}
        usual["candidates"] = usual["candidates"]._replace(default=1 + np.arange(count)[:, None])
        return {
            **usual,
            **self.verdict(places=2),
            **{name: Field((spec.players, *shape), kind) for name, (shape, kind) in own.items()},
            **{STATS + name: Field((), np.int32, default=0) for name in COUNTS},
        }

    def tools(self) -> Any:
        from . import tools  # Late, because they import this module.

        return tools

    @property
    def _surveys(self) -> tuple[tuple[Any, Any], ...]:
        program = None if self.lobby.servers else install.program()
        maps = tuple(map(install.find_map, self.maps))
        return _survey(program, tuple(self.lobby.servers), maps, self.engines.timeout)


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="rtsjax-replays-")


@cache
def _survey(
    program: Path | None, servers: tuple[str, ...], maps: tuple[Path, ...], timeout: float
) -> tuple[tuple[Any, Any], ...]:
    """Each map's `game_info` and `data`. The game tells them only once a game has begun."""
    found = []
    with closing(attend(servers, timeout)) as client:
        for area in maps:
            match.join([client], area, RACES, LEVELS[0], seed=0)
            found.append((client.ask("game_info"), client.ask("data", **match.TABLES)))
    return tuple(found)
