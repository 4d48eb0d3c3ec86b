"""StarCraft II behind the env contract: its spec and frames."""

from functools import cached_property
from itertools import product
from pathlib import Path
from types import MappingProxyType
from typing import Any

import jax
import numpy as np

from envs_bridged.engine import MASK, STATS, Field
from envs_bridged.env import POLICY
from rtsjax.base.errors import UserError
from rtsjax.env import Head, Settings, Spec

from . import builds, features, planes, tables, units
from .actions import DELAYS, PICKS
from .config import StarCraft2Config
from .engine import BOTS
from .session import RACES

GAME, VERSION = "starcraft2", 1
COUNTS = ("orders", "orders_failed", "entities_dropped", "units_unknown")


class StarCraft2(StarCraft2Config):
    former_settings = MappingProxyType[str, Any]({"unit_orders": False})

    def bot_names(self) -> tuple[str, ...]:
        return BOTS

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        names = self.settle({})["tables"]
        seats = 1 + (POLICY in self.opponents)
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
            game=GAME,
            version=VERSION,
            players=seats,
            views=seats,
            entity_features=units.names(names),
            seat_features=features.seat_names(names, self.unit_orders),
            pair_features=(),
            heads=heads,
            rewards=("win",),
            bots=BOTS,
            player_counts=(seats,),
            grid_features=planes.names(names),
            secret_features=features.secret_names(names),
            builds=(*builds.UNITS, *names["upgrades"][1:]),
            responsive=builds.RESPONSIVE,
            situations=tuple(builds.situation(*each) for each in situations),
        )

    def at_once(self, usual: int) -> int:
        if self.lobby.servers:
            usual = min(usual, max(len(self.lobby.servers) // 2, 1))
        return super().at_once(usual)

    def opening(self, settings: Settings, seed: jax.Array) -> dict[str, jax.Array]:
        if self.lobby.serve:
            raise UserError("env.lobby.serve seats a human, which only rtsjax.play can do.")
        return super().opening(settings, seed) | {"token": seed}

    def frame(self) -> dict[str, Field]:
        spec = self.spec
        count, grid = self.entities, self.sizes.grid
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
            **self.outcome_fields(places=2),
            **{name: Field((spec.players, *shape), kind) for name, (shape, kind) in own.items()},
            **{STATS + name: Field((), np.int32, default=0) for name in COUNTS},
        }

    def tools(self) -> Any:
        from . import tools  # Late, because they import the policy and its libraries.

        return tools
