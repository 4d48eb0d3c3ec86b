"""From one seat's `RawObservation` to the policy's observation, inside jit."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Head, Observation

from . import layout
from .catalogue import TRAITS, Catalogue
from .game import TICKS_A_MINUTE
from .layout import Doing, Entity, Line, RawObservation, Scalar, Side, Stock, Verb
from .tactics import BASE_RADIUS, GOAL, PLACE, VANGUARD

FAR = 200.0  # Cells, to what does not exist.
SECRETS = ("rival_assets", "rival_army", "rival_cash")  # Privileged: only the critic sees them.

Named = dict[str, Any]


def near(cells: jax.Array, scale: float) -> jax.Array:
    return jnp.exp(-cells / scale)


def log_credits(credits: jax.Array) -> jax.Array:
    return jnp.log1p(jnp.maximum(credits, 0) / 1000)


def distance(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sqrt(((a - b) ** 2).sum(axis=-1))


def mean(values: jax.Array, entities: jax.Array) -> jax.Array:
    return (values * entities).sum(axis=-1).astype("f") / jnp.maximum(entities.sum(), 1).astype("f")


class Features:
    """Each method gives arrays by name. One of several columns has them in the name's place."""

    def __init__(self, catalogue: Catalogue, cell: int, raw: RawObservation) -> None:
        self.catalogue = catalogue
        self.cell = cell
        self.raw = raw
        rows = raw.entities
        scalars = raw.scalars.astype(jnp.float32)
        self.scalar = {each.name: scalars[each] for each in Scalar}
        self.kinds = jax.nn.one_hot(rows[:, Entity.kind].astype(jnp.int32), len(catalogue.kinds))
        self.kinds = self.kinds.astype(jnp.float32)
        self.own, self.enemy = (rows[:, Entity.side] == side for side in (Side.own, Side.enemy))
        self.places = rows[:, PLACE]
        self.cost = self.kinds @ catalogue.table["cost"].astype("f")
        self.has = {name: self.kinds @ catalogue.table[name].astype("f") > 0 for name in TRAITS}
        self.army = self.own & self.has["armed"] & self.has["mobile"]
        self.home = scalars[Scalar.home_x : Scalar.home_y + 1] + 0.5
        self.rival = scalars[Scalar.rival_x : Scalar.rival_y + 1] + 0.5
        self.at_home = self.within(self.home, BASE_RADIUS)
        self.guards = self.army & self.at_home & (distance(rows[:, GOAL], self.home) < BASE_RADIUS)
        self.field = self.army & ~self.guards
        leader = self.places[self.nearest(self.army, self.rival)]
        vanguard = mean(self.places.T, self.army & self.within(leader, VANGUARD))
        self.front = jnp.where(self.army.any(), vanguard, self.home)
        armed = self.enemy & self.has["armed"]
        self.foes = {
            "enemy": self.enemy,
            "threat": armed & self.within(self.front, VANGUARD),
            "raider": armed & self.at_home,
        }
        self.marks = {"home": self.home, "rival": self.rival, "front": self.front}
        self.closest = {}
        for name, foes in self.foes.items():
            self.closest[name] = self.nearest(foes, self.home if name == "raider" else self.front)
            self.marks[name] = jnp.where(foes.any(), self.places[self.closest[name]], -FAR)

    def within(self, place: jax.Array, cells: float) -> jax.Array:
        return distance(self.places, place) < cells

    def nearest(self, entities: jax.Array, place: jax.Array) -> jax.Array:
        return jnp.where(entities, distance(self.places, place), jnp.inf).argmin()

    def entities(self) -> Named:
        rows = self.raw.entities
        return {
            "own": self.own,
            "enemy": self.enemy,
            "remembered": rows[:, Entity.remembered],
            "x": self.places[:, 0] / 64,
            "y": self.places[:, 1] / 64,
            "health": rows[:, Entity.health],
            "load": rows[:, Entity.load],
            "cost": log_credits(self.cost),
            **self.has,
            **{f"near_{k}": near(distance(self.places, at), 16) for k, at in self.marks.items()},
            "errand": distance(rows[:, GOAL], self.places) / 32,
            **{f"activity/{each.name}": rows[:, Entity.doing] == each for each in Doing},
            "kind": (self.catalogue.names, self.kinds * (self.own | self.enemy)[:, None]),
        }

    def pairs(self) -> Named:
        numbers = jnp.arange(len(self.places))
        closest = {f"nearest_{k}": self.foes[k] & (numbers == i) for k, i in self.closest.items()}
        return closest | {
            "guard": self.guards,
            "in_field": self.field,
            "at_home": self.at_home,
            "by_enemy": self.within(self.marks["enemy"], VANGUARD),
            "range": distance(self.places, self.front) / 32,
        }

    def seat(self) -> Named:
        s, raw = self.scalar, self.raw
        names = self.catalogue.names
        queues, stock = raw.queues.astype(jnp.float32), raw.stock.astype(jnp.float32)
        goals, doing = raw.entities[:, GOAL], raw.entities[:, Entity.doing]
        by_enemy = self.field & self.within(self.marks["enemy"], VANGUARD)
        towers = self.enemy & self.has["armed"] & self.has["building"]
        features = {
            "minutes": s["tick"] / TICKS_A_MINUTE / 10,
            **{name: log_credits(s[name]) for name in ("cash", "assets", "army", "earned", "lost")},
            "short_of_cash": near(s["cash"], 300),
            "storage_used": s["stored"] / jnp.maximum(s["storage"], 1),
            "spare_power": jnp.tanh((s["power"] - s["drain"]) / 50),
            "low_power": s["power"] < s["drain"],
            "explored": s["explored"] / jnp.maximum(s["cells"], 1),
            "dropped": jnp.log1p(s["dropped"]),
            "guards_worth": (self.cost * self.guards).sum() / 2000,
            "field_worth": log_credits((self.cost * self.field).sum()),
            "in_field": self.field.any(),
            "by_enemy": by_enemy.any(),
            "by_enemy_attacking": mean(doing == Doing.attacking, by_enemy),
            "towers": jnp.log1p(towers.sum().astype("f")),
            **{f"known_{k}": log_credits((self.cost * own).sum()) for k, own in self.foes.items()},
            **{f"sees_{name}": own.any() for name, own in self.foes.items()},
            **{f"field_{each.name}": mean(doing == each, self.field) for each in Doing},
            "idle_harvester": (self.has["harvests"] & (doing == Doing.idle)).any(),
            "owned": (names, jnp.log1p(stock[:, Stock.owned])),
            "queued": (names, jnp.log1p(stock[:, Stock.queued])),
            "may": (Verb._member_names_, raw.order),
        }
        for name, at in self.marks.items():
            features[f"front_near_{name}"] = near(distance(self.front, at), 16)
            features[f"bound_for_{name}"] = mean(distance(goals, at) < 5, self.field)
        for name, line in zip(self.catalogue.queues, queues, strict=True):
            features |= {
                f"{name}_free".lower(): (line[Line.enabled] > 0) & (line[Line.length] == 0),
                f"{name}_length".lower(): jnp.log1p(line[Line.length]),
                f"{name}_progress".lower(): line[Line.percent] / 100,
                f"{name}_ready".lower(): line[Line.ready],
            }
        return features

    def secrets(self) -> Named:
        return {name: log_credits(x) for name, x in self.scalar.items() if name in SECRETS}

    def blocks(self) -> Any:
        """float32 [rows, columns, 2]: the middle of each."""
        rows, columns = self.raw.grid.shape[:2]
        corners = np.stack(np.meshgrid(range(columns), range(rows)), axis=-1)
        return ((corners + 0.5) * self.cell).astype("f")

    def landmarks(self) -> Named:
        """Planes that lead to each mark, from near and from afar."""
        ranges = {name: distance(self.blocks(), at) for name, at in self.marks.items()}
        close = {f"at_{name}": near(cells, 4) for name, cells in ranges.items()}
        wide = {f"near_{name}": near(ranges[name], 32) for name in ("home", "rival", "front")}
        return close | wide


def stack(named: Named) -> jax.Array:
    parts = [x[1] if isinstance(x, tuple) else jnp.asarray(x)[..., None] for x in named.values()]
    return jnp.concatenate([part.astype(jnp.float32) for part in parts], axis=-1)


def names_of(named: Named) -> tuple[str, ...]:
    names = []
    for name, x in named.items():
        names += [f"{name}/{each}" for each in x[0]] if isinstance(x, tuple) else [name]
    return tuple(names)


def observe(
    catalogue: Catalogue, cell: int, heads: tuple[Head, ...], raw: RawObservation, first: jax.Array
) -> Observation:
    features = Features(catalogue, cell, raw)
    side = raw.entities[:, Entity.side]
    playing = raw.scalars[Scalar.result] == 0
    inside = raw.grid[..., :1] > 0
    marks = (255 * stack(features.landmarks()) * inside).round().astype(jnp.uint8)
    return Observation(
        first=first,
        entities=stack(features.entities()) * (side != Side.absent)[:, None],
        present=side != Side.absent,
        owner=jnp.where(features.own | (side == Side.player), 0, -1).astype(jnp.int32),
        seats=stack(features.seat())[None],
        seated=playing[None],
        acts=(playing & raw.order[1:].any())[None],  # Waiting alone is no choice.
        candidates=jnp.arange(len(side), dtype=jnp.int32)[:, None],
        pairs=(stack(features.pairs()) * (side != Side.absent)[:, None])[:, None],
        masks={head.name: getattr(raw, head.name)[..., None] for head in heads},
        grid=jnp.concatenate([raw.grid, marks], axis=-1),
        secrets=stack(features.secrets())[None],
    )


def feature_names(catalogue: Catalogue, sizes: layout.BufferSizes) -> dict[str, tuple[str, ...]]:
    """By the method of `Features` that gives them."""
    names = {}

    def trace(raw: RawObservation) -> None:
        features = Features(catalogue, sizes.cell, raw)
        for part in ("entities", "seat", "pairs", "landmarks"):
            names[part] = names_of(getattr(features, part)())

    jax.eval_shape(trace, layout.empty_observation(sizes))
    return names
