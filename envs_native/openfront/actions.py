"""The heads of an action, their masks, and the orders that an action stands for.

A seat's entities are itself, then its rivals, then its units.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Head, Observation
from rtsjax.nets import categorical

from . import aim, land
from .aim import Passages
from .charts import NO_ROUTE
from .scene import BLOCK, BUILDS, ORDER, ORDERS, SITES, TIES, Scene, SeatOrders
from .terrain import Terrain

SHARES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
# Logit biases. The native rules offer only these options, so their policies start the rest as RARE.
PRIOR = dict.fromkeys(("spawn", "expand", "attack", "build", "build_port", "extend"), 0.0)
PRIOR |= dict.fromkeys(("upgrade", "boat", "ally"), -1.0)
PRIOR |= dict.fromkeys(("retreat", "recall_boat", "reject", "betray"), -3.0)
PRIOR |= {"wait": 1.0, "City": 0.0, "Defense Post": -1.0, "Port": 0.0}
# The weights of stored runs were learned on top of these, and those runs all have a grid.
GRID_PRIOR = dict.fromkeys(("spawn", "expand", "attack", "build", "upgrade"), 0.0)
GRID_PRIOR |= {"wait": 1.0, "retreat": -2.0}
RARE = -6.0
REACH = 64  # Tiles from an order's site to the block that may stand for it.


def unpack_bits(bits: jax.Array, places: list[int] | range) -> jax.Array:
    """bool [places, ...]: whether each of these bits is set."""
    return bits >> np.array(places, bits.dtype).reshape(-1, *[1] * bits.ndim) & 1 > 0


class Outlook(NamedTuple):
    """What one seat can choose from."""

    seat: jax.Array
    rows: jax.Array  # Of the rivals that it is shown. 0 pads.
    ways: Passages


@dataclass(frozen=True)
class ActionSpace:
    """With a `grid`, a `cell` head picks an order's site. Without, `aim` does."""

    rivals: int
    grid: bool

    @cached_property
    def needs(self) -> dict[str, list[str]]:
        """By head, the orders that use it. Each has a row in the head's table of masks."""
        aimed = () if self.grid else aim.AT_PLAYERS
        return {
            "player": [name for name, order in ORDERS.items() if order.player or name in aimed],
            "unit": [name for name, order in ORDERS.items() if order.unit],
            "build": [name for name, order in ORDERS.items() if order.builds],
        }

    @cached_property
    def heads(self) -> tuple[Head, ...]:
        def rows(head: str) -> tuple[int, ...]:
            names = self.needs[head]
            return tuple(names.index(name) if name in names else -1 for name in ORDERS)

        def prior(options: tuple[str, ...]) -> tuple[float, ...]:
            return tuple((GRID_PRIOR if self.grid else PRIOR).get(name, RARE) for name in options)

        build_prior = () if self.grid else prior(BUILDS)
        sized = tuple(0 if order.share else -1 for order in ORDERS.values())
        return (
            Head("order", "choice", tuple(ORDERS), prior=prior(tuple(ORDERS))),
            Head("player", "pointer", follows="order", rows=rows("player")),
            *[Head("cell", "cell", follows="order", rows=_SITE_ROWS)] * self.grid,
            Head("unit", "pointer", follows="order", rows=rows("unit")),
            Head("build", "choice", BUILDS, build_prior, follows="order", rows=rows("build")),
            Head("share", "choice", tuple(f"{s:g}" for s in SHARES), follows="order", rows=sized),
        )

    def outlook(self, scene: Scene, terrain: Terrain, seat: jax.Array) -> Outlook:
        """Rivals that are near or allied come first. The others go by size, and nearness by sea."""
        ways = aim.passages(scene, terrain, seat)
        near = (scene.border[seat] > 0) | (scene.sent[seat] + scene.received[seat] > 0)
        near |= scene.ties[seat] & (1 << TIES.index("allied") | 1 << TIES.index("asks")) > 0
        rank = 2 * near + scene.tiles / jnp.maximum(scene.land, 1)
        if not self.grid:
            rank += nearness(ways.ticks, terrain) / 4
        rank = ((scene.tiles > 0) * rank).at[0].set(0).at[seat + 1].set(0)
        rank, rows = jax.lax.top_k(jnp.pad(rank, (0, self.rivals)).astype(jnp.float32), self.rivals)
        return Outlook(seat, rows * (rank > 0), ways)

    def masks(self, scene: Scene, outlook: Outlook) -> dict[str, jax.Array]:
        """An order is allowed only if it can be completed."""
        seat, rows, ways = outlook
        may, units, needs = scene.may[seat], scene.unit_may[seat], self.needs
        sites = scene.sites[seat].ravel()
        if not self.grid:
            may = _aimed_at_players(scene, seat, ways)
        players = jnp.concatenate([may[:1], 0 * may[:1], may[rows] * (rows > 0), 0 * units])
        units = jnp.pad(units, (2 + len(rows), 0))
        builds = np.array([np.isin(BUILDS, ORDERS[name].builds) for name in needs["build"]])
        tables = {
            "player": unpack_bits(players, [ORDER[name] for name in needs["player"]]),
            "unit": unpack_bits(units, [ORDER[name] for name in needs["unit"]]),
            "build": scene.builds[seat] & builds,
        }
        orders = unpack_bits(may[0], range(len(ORDERS))) | np.isin(list(ORDERS), needs["player"])
        somewhere = unpack_bits(jnp.bitwise_or.reduce(sites), range(len(SITES)))
        orders &= jnp.append(somewhere, True)[np.array(_SITE_ROWS)]
        for head in self.heads:
            if head.name in tables:
                orders &= jnp.append(tables[head.name].any(axis=1), True)[np.array(head.rows)]
        orders = orders.at[ORDER["wait"]].max(~orders.any())
        tables["order"] = orders
        if self.grid:
            tables["cell"] = unpack_bits(sites, range(len(SITES)))
        return {name: mask[..., None] for name, mask in tables.items()}

    def decode(self, scene: Scene, terrain: Terrain, action: jax.Array) -> SeatOrders:
        """`action` is [S, heads]."""

        def one_seat(seat: jax.Array, action: jax.Array) -> SeatOrders:
            outlook = self.outlook(scene, terrain, seat)
            chosen = {head.name: column for head, column in zip(self.heads, action, strict=True)}
            named = chosen["player"] == 2 + jnp.arange(self.rivals)
            block = jnp.divmod(chosen.get("cell", jnp.int32(0)), scene.sites.shape[-1])
            y, x = (BLOCK * place + BLOCK // 2 for place in block)
            order = SeatOrders(
                order=chosen["order"],
                player=jnp.where(named, outlook.rows, 0).sum(dtype=jnp.int32),
                x=x,
                y=y,
                unit=(chosen["unit"] - 2 - self.rivals).clip(0, scene.unit_kind.shape[-1] - 1),
                build=chosen["build"],
                share=jnp.array(SHARES, jnp.float32)[chosen["share"]],
            )
            return order if self.grid else aim.placed(scene, terrain, seat, outlook.ways, order)

        seats = jnp.arange(len(action), dtype=jnp.int32)
        return jax.vmap(one_seat)(seats, action.astype(jnp.int32))

    def encode(self, scene: Scene, terrain: Terrain, orders: SeatOrders) -> tuple[jax.Array, ...]:
        """The inverse of `decode`: the nearest legal action [S, heads], and whether there is one.

        Shares and sites are rounded to what is allowed. Unused heads are 0, as are all without one.
        """
        seats = jnp.arange(len(scene.may), dtype=jnp.int32)
        return jax.vmap(self._encode, (None, None, 0, 0))(scene, terrain, seats, orders)

    def _encode(
        self, scene: Scene, terrain: Terrain, seat: jax.Array, given: SeatOrders
    ) -> tuple[jax.Array, ...]:
        outlook = self.outlook(scene, terrain, seat)
        tables = self.masks(scene, outlook)
        players = jnp.pad(outlook.rows, (2, scene.unit_kind.shape[-1]))
        overland = (given.order == ORDER["boat"]) | (given.order == ORDER["launch"])
        player = jnp.where(
            overland, land.at(scene.owner, terrain.cell, given.x, given.y), given.player
        )
        y, x = BLOCK * jnp.indices(scene.sites.shape[1:]).reshape(2, -1) + (BLOCK - 1) / 2
        away = jnp.hypot(x - given.x, y - given.y)
        # The options that would do, and how far off each is.
        fits: dict[str, tuple[jax.Array, jax.Array | float]] = {
            "player": (players == player, 0.0),
            "cell": (away <= REACH, away),
            "unit": (jnp.arange(len(players)) == 2 + self.rivals + given.unit, 0.0),
            "build": (jnp.arange(len(BUILDS)) == given.build, 0.0),
            "share": (given.share > 0, jnp.abs(jnp.array(SHARES) - given.share)),
        }
        columns = [given.order]
        legal = tables["order"][given.order, 0]
        for head in self.heads[1:]:
            row = jnp.array(head.rows)[given.order]
            fit, gap = fits[head.name]
            if head.name in tables:
                fit &= tables[head.name][row, :, 0]
            columns.append((row >= 0) * jnp.where(fit, gap, jnp.inf).argmin())
            legal &= (row < 0) | fit.any()
        return legal * jnp.stack(columns).astype(jnp.int32), legal

    def random(self, view: Observation, key: jax.Array) -> jax.Array:
        """One game's action [S, heads], in which each head picks evenly among what it allows."""
        noise = jax.random.uniform(key, (len(self.heads), *view.acts.shape), jnp.float32)
        columns: dict[str, jax.Array] = {}
        for head, uniform in zip(self.heads, noise, strict=True):
            used, mask = head.allows(view, columns)
            even = categorical.normalise(jnp.zeros((len(uniform), *mask.shape[-2:])), mask)
            columns[head.name] = used * categorical.sample(even, uniform, 1.0)
        return jnp.concatenate(list(columns.values()), axis=-1)


_SITE_ROWS = tuple(SITES.index(order.site) if order.site else -1 for order in ORDERS.values())


def nearness(ticks: jax.Array, terrain: Terrain) -> jax.Array:
    """Of a voyage, at the map's scale: 1 next door, a half at an eighth of the map, 0 for none."""
    return (ticks < NO_ROUTE) * terrain.side / (terrain.side + 8.0 * ticks)


def _aimed_at_players(scene: Scene, seat: jax.Array, ways: Passages) -> jax.Array:
    """The seat's `may`, with the bits of `aim.AT_PLAYERS` on the rows that they can name."""
    may, rows = scene.may[seat], jnp.arange(len(scene.tiles))
    foes = (rows > 0) & (scene.ties[seat] >> TIES.index("allied") & 1 == 0)
    allowed = {
        "boat": ways.ticks < NO_ROUTE,
        "move_warship": foes | (rows == 0),  # Nobody stands for its own waters.
        "launch": foes,
    }
    for name, where in allowed.items():
        bit = 1 << ORDER[name]
        may = may & ~bit | where * (scene.may[seat, 0] & bit)
    return jnp.where(ways.quays.any(), may, may & ~(1 << ORDER["build_port"]))
