"""Scripted OpenFront games, played on the real engine and on the land rules.

    python -m benchmarks.scenarios [seed=0] [count=20] [stretch=1] [attempts=20] [out=FILE.npz]

It needs OPENFRONT_DIR. A game lasts 70 seconds times `stretch`.
`out` gets the engine's side, which the tests compare the rules with.
See docs/openfront.md.
"""

import itertools
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_bridged.openfront import node
from envs_bridged.openfront.simulation import Setup, Simulation, seat_clients, start_info
from envs_native.openfront import land, maps, rules
from envs_native.openfront.land import by_block
from envs_native.openfront.scene import BLOCK, CELL, ORDER, Orders
from envs_native.openfront.tribes import DISC
from rtsjax import cli
from rtsjax.base.outputs import atomic_output
from rtsjax.config import build, parse

MAPS = ("onion", "pangaea", "caucasus")
PLOTS = ("expansion", "invasion", "counter", "retreat", "fortress", "conquest", "crowd")
SEATS, TICKS, STEPS = 6, 20, 35
GOLD = 400_000  # At the start, so that short games have structures.
EVERY = 5  # Steps from one comparison to the next.
BOTS, BOT_GAMES, HALF_MINUTES = 20, 16, 8
TOLERANCE, IOU_MARGIN = 0.05, 0.1


class Trace(NamedTuple):
    tiles: np.ndarray  # [comparisons, SEATS]
    troops: np.ndarray  # Likewise: at home and in attacks.
    owners: np.ndarray  # [height, width] at the end


def script(plot: str, terrain: maps.Terrain, rng: np.random.Generator, stretch: int = 1) -> Orders:
    """The orders [1 + steps, SEATS] of a game, fixed before it is played. First comes the spawn."""
    shape = 1 + STEPS * stretch, SEATS
    orders = Orders(*np.zeros((6, *shape), np.int32), np.zeros(shape, np.float32))  # type: ignore[call-arg]

    def give(steps: Any, seat: int, order: str, player: int = 0, share: float = 0) -> None:
        orders.order[steps, seat], orders.player[steps, seat] = ORDER[order], player + 1
        orders.share[steps, seat] = share

    war = 20 * stretch + 1
    homes = _homes({"expansion": 1, "crowd": SEATS}.get(plot, 2), terrain, rng)
    for seat, (y, x) in enumerate(homes):
        orders.x[:, seat], orders.y[:, seat] = x, y
        give(0, seat, "spawn")
        until = {0: war - 4, 1: 2}[seat] if plot == "conquest" else war - 8
        give(slice(1, until, rng.integers(3, 6)), seat, "expand", share=rng.uniform(0.15, 0.3))
    if plot == "expansion":
        give(2, 0, "build")
        give(war - 6, 0, "upgrade")
        give([war, war + 5], 0, "expand", share=0.3)
        give(war + 6, 0, "retreat", -1)
    if plot in ("invasion", "counter", "retreat", "fortress"):
        give([war, war + 5], 0, "attack", 1, rng.uniform(0.2, 0.35))
    if plot == "counter":
        give([war + 1, war + 6], 1, "attack", 0, rng.uniform(0.2, 0.35))
    if plot == "retreat":
        give([war + 1, war + 6], 0, "retreat", 1)
    if plot == "fortress":
        give(war - 6, 1, "build")
        orders.build[war - 6, 1] = 1
    if plot == "conquest":
        give(war, 0, "attack", 1, 0.9)
    if plot == "crowd":
        for seat in range(0, SEATS, 2):
            give(war + seat, seat, "attack", seat + 1, rng.uniform(0.2, 0.35))
    return orders


def _homes(count: int, terrain: maps.Terrain, rng: np.random.Generator) -> list[np.ndarray]:
    """Tiles on a large landmass. Each odd seat starts close to the one before it."""
    roomy = (np.asarray(by_block(terrain.disc)) == DISC) & (terrain.mass[::2, ::2] > 50)
    sites, homes = BLOCK * np.argwhere(roomy) + BLOCK // 2, list[np.ndarray]()
    for seat in range(count):
        gaps = [np.hypot(*(sites - home).T) for home in homes]
        fits = np.all([gap >= 32 for gap in gaps], axis=0) & np.ones(len(sites), bool)
        near = fits & (gaps[-1] <= 40) if seat % 2 else fits
        homes.append(rng.choice(sites[near if near.any() else fits]))
    return homes


def on_engine(name: str, orders: Orders, attack_seed: int | None = None) -> Trace:
    humans = (orders.order[0] == ORDER["spawn"]).tolist()
    info = start_info(Setup(name, bots=0, overrides={"startingGold": GOLD}), 0, humans)
    with Simulation(None, info, seat_clients(humans), attack_seed=attack_seed) as game:
        game.place()
        first, *later = (Orders(*row) for row in zip(*orders, strict=True))
        game.spawn(first)
        scenes = [game.step(row, TICKS) for row in later][EVERY - 1 :: EVERY]
        totals = [(scene.tiles, scene.troops + scene.attacking) for scene in scenes]
        tiles, troops = np.array(totals).swapaxes(0, 1)[..., 1:]
        return Trace(tiles, troops, game.tiles().astype(np.uint8))


@jax.jit
def _native(terrain: maps.Terrain, orders: Orders) -> Any:
    key, first = jax.random.key(0), jax.tree.map(lambda column: column[0], orders)
    board = rules.start(key, terrain, first.order == ORDER["spawn"], 0, 4)
    board = board._replace(armies=board.armies._replace(gold=board.armies.gold + GOLD))
    step = partial(rules.step, terrain=terrain, key=key, ticks=TICKS, limit=10**6)

    def turn(board: rules.Board, row: Orders) -> Any:
        board = step(board, orders=row)
        return board, (board.armies.tiles, board.armies.troops + board.armies.attacks.sum(axis=1))

    later = jax.tree.map(lambda column: column[1:], orders)
    board, totals = jax.lax.scan(turn, rules.spawn(board, terrain, first), later)
    return totals, land.holder(board.land, terrain)


def on_rules(tiles: np.ndarray, orders: Orders, shape: tuple[int, int] | None = None) -> Trace:
    totals, cells = jax.device_get(_native(maps.coarsen(tiles, shape), orders))
    owners = cells.repeat(CELL, axis=0).repeat(CELL, axis=1)[: len(tiles), : tiles.shape[1]]
    held, troops = (each[EVERY - 1 :: EVERY, 1:] for each in totals)
    return Trace(held, troops, owners * maps.passable(tiles))


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    """Intersection over union, with each summed over the players."""
    both = ((one == other) & (one > 0)).sum()
    return float(both / ((one > 0).sum() + (other > 0).sum() - both))


def errors(real: Trace, other: Trace) -> tuple[float, float]:
    """The largest relative difference of any seat at any comparison: in tiles, and in troops."""
    alive = [(trace.tiles > 0) for trace in (real, other)]
    pairs = (real.tiles, other.tiles), (real.troops * alive[0], other.troops * alive[1])
    tiles, troops = (float((abs(b - a) / np.maximum(a, 1)).max()) for a, b in pairs)
    return tiles, troops


def bots_on_engine(seed: int) -> np.ndarray:
    """The tiles [half minutes, bots] of a game on Onion among bots that have no boats."""
    setup = Setup("onion", bots=BOTS, overrides={"disabledUnits": ["Transport"]})
    with Simulation(None, start_info(setup, seed, [False]), [None]) as game:
        game.place()
        game.spawn(wait := Orders(*np.zeros((7, 1))))
        return np.array([game.step(wait, 300).tiles[2:] for _ in range(HALF_MINUTES)])


def bots_on_rules(tiles: np.ndarray) -> np.ndarray:
    """Likewise, [games, half minutes, bots]."""
    terrain = jax.device_put(maps.coarsen(tiles))
    wait = Orders(*np.zeros((6, 1), np.int32), np.zeros(1, np.float32))  # type: ignore[call-arg]

    def play(keys: jax.Array) -> jax.Array:
        def turn(board: rules.Board, key: jax.Array) -> tuple[rules.Board, jax.Array]:
            board = rules.step(board, terrain, wait, key, TICKS, 10**6)
            return board, board.armies.tiles[2:]

        board = rules.start(keys[0], terrain, np.zeros(1, bool), BOTS, 1)  # type: ignore[arg-type]
        return jax.lax.scan(turn, rules.spawn(board, terrain, wait), keys[1:])[1]

    every = 300 // TICKS
    keys = jax.random.split(jax.random.key(0), (BOT_GAMES, 1 + every * HALF_MINUTES))
    return np.asarray(jax.jit(partial(jax.lax.map, play))(keys))[:, every - 1 :: every]


def census(tiles: np.ndarray) -> np.ndarray:
    """[3, half minutes]: the bots' land, their number and the largest's land, as means."""
    return np.mean([tiles.sum(axis=-1), (tiles > 0).sum(axis=-1), tiles.max(axis=-1)], axis=1)


@dataclass
class Options:
    seed: int = 0
    count: int = 20
    stretch: int = 1
    attempts: int = 20  # To draw a game that the engine itself repeats within half the tolerance.
    out: str | None = None


def agrees(real: Trace, ours: Trace, own_overlap: float) -> bool:
    close = overlap(real.owners, ours.owners) >= own_overlap - IOU_MARGIN
    return close and max(errors(real, ours)) <= TOLERANCE


def _draw(options: Options, number: int, name: str, plot: str, tiles: np.ndarray) -> tuple:
    """A script, two of the engine's games of it, and how many scripts were passed over."""
    rng, terrain = np.random.default_rng([options.seed, number]), maps.coarsen(tiles)
    for attempt in itertools.count(1):
        orders = script(plot, terrain, rng, options.stretch)
        real, *again = (on_engine(name, orders, seed) for seed in (None, 1, 2, 3))
        steady = max(max(errors(real, other)) for other in again) <= TOLERANCE / 2
        if steady or attempt >= options.attempts:
            break
    return orders, real, again[0], attempt - 1


def _scenarios(arguments: list[str]) -> int:
    options, recorded, passed, redrawn = build(Options, parse(arguments)), dict[str, Any](), 0, 0
    folder = node.checkout(None) / "resources" / "maps"
    with ExitStack() as stack:
        out = options.out and stack.enter_context(atomic_output(Path(options.out), "out"))
        stack.callback(node.connect(None).release)
        print(f"{'':22}{'rules against engine':>24}{'engine against itself':>27}")
        print(f"{'':22}" + f"{'tiles':>8}{'troops':>8}{'IoU':>8}   " * 2)
        for number in range(options.count):
            name, plot = MAPS[number % len(MAPS)], PLOTS[number % len(PLOTS)]
            tiles = maps.load(folder, name, compact=True)
            orders, real, again, skipped = _draw(options, number, name, plot, tiles)
            ours, own = on_rules(tiles, orders), overlap(real.owners, again.owners)
            good = agrees(real, ours, own)
            passed, redrawn = passed + good, redrawn + skipped
            rows = [(*errors(real, t), overlap(real.owners, t.owners)) for t in (ours, again)]
            figures = "".join("{:8.1%}{:8.1%}{:8.2f}   ".format(*row) for row in rows)
            print(f"{name:10}{plot:12}{figures}{'' if good else 'differs'}", flush=True)
            arrays = real._asdict() | orders._asdict() | {"own_overlap": own}
            recorded |= {f"{number}/{name}/{plot}/{key}": value for key, value in arrays.items()}
        print(f"{passed} of {options.count} agree. {redrawn} scripts were passed over.")

        recorded["bots"] = np.array([bots_on_engine(seed) for seed in range(BOT_GAMES)])
        bots = census(recorded["bots"]), census(bots_on_rules(maps.load(folder, "onion", True)))
        print("Bots on their own, each half minute: the engine, then the rules")
        for what, *lines in zip(("land", "alive", "largest"), *bots, strict=True):
            for line in lines:
                print(f"{what:8}" + "".join(f"{value:9,.1f}" for value in line))
        if out:
            with out.open("wb") as file:
                np.savez_compressed(file, **recorded)
    return int(passed < options.count)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_scenarios, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
