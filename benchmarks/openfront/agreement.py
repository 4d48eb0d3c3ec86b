"""How closely the native land rules follow the real engine, in short scripted games."""

import itertools
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_bridged.openfront import node
from envs_bridged.openfront.simulation import LobbySettings, Simulation, seat_clients, start_info
from envs_native.openfront import land, maps, rules
from envs_native.openfront.board import Lobby, WarBoard, spawn, start
from envs_native.openfront.scene import CELL, ORDER, SeatOrders
from envs_native.openfront.terrain import Terrain, coarsen
from rtsjax.base.outputs import atomic_output

from .scripts import SCENARIOS, script

MAPS = ("onion", "pangaea", "caucasus")
TICKS = 20  # In a step.
CLOCK = rules.Clock(TICKS)
GOLD = 400_000  # At the start, so that short games have structures.
EVERY = 5  # Steps from one comparison to the next.
TOLERANCE = 0.05  # Of each seat's tiles and troops.
IOU_MARGIN = 0.1  # Below the IoU that the engine has with itself.


@dataclass
class ScenarioOptions:
    seed: int = 0  # Draws the scripts.
    count: int = 20  # Scripted games. Each run of 21 has every scenario on every map.
    stretch: int = 1  # A game lasts 70 seconds times this.
    attempts: int = 20  # The most draws of a script, until the engine repeats itself within 2.5%.
    out: str | None = None  # An .npz file for the engine's side, as the tests hold it.


class GameTrace(NamedTuple):
    tiles: np.ndarray  # [comparisons, seats]
    troops: np.ndarray  # [comparisons, seats]: at home and in attacks
    owners: np.ndarray  # [height, width] at the end


def on_engine(name: str, orders: SeatOrders, attack_seed: int | None = None) -> GameTrace:
    humans = (orders.order[0] == ORDER["spawn"]).tolist()
    info = start_info(LobbySettings(name, bots=0, overrides={"startingGold": GOLD}), 0, humans)
    with Simulation(info, seat_clients(humans), attack_seed=attack_seed) as game:
        game.place()
        first, *later = (SeatOrders(*row) for row in zip(*orders, strict=True))
        game.spawn(first)
        scenes = [game.step(row, TICKS) for row in later][EVERY - 1 :: EVERY]
        totals = [(scene.tiles, scene.troops + scene.attacking) for scene in scenes]
        tiles, troops = np.array(totals).swapaxes(0, 1)[..., 1:]
        return GameTrace(tiles, troops, game.tiles().astype(np.uint8))


@jax.jit
def _play_script(terrain: Terrain, orders: SeatOrders) -> Any:
    key = jax.random.key(0)
    first = jax.tree.map(lambda column: column[0], orders)
    board = start(key, terrain, first.order == ORDER["spawn"], Lobby())
    board = board._replace(armies=board.armies._replace(gold=board.armies.gold + GOLD))
    step = partial(rules.step, terrain=terrain, key=key, clock=CLOCK)

    def turn(board: WarBoard, row: SeatOrders) -> Any:
        board = step(board, given=row)
        return board, (board.armies.tiles, board.armies.troops + board.armies.attacks.sum(axis=1))

    later = jax.tree.map(lambda column: column[1:], orders)
    board, totals = jax.lax.scan(turn, spawn(board, terrain, first), later)
    return totals, land.holder(board.land, terrain)


def on_rules(tiles: np.ndarray, orders: SeatOrders, shape: tuple | None = None) -> GameTrace:
    totals, cells = jax.device_get(_play_script(coarsen(tiles, shape), orders))
    owners = cells.repeat(CELL, axis=0).repeat(CELL, axis=1)[: len(tiles), : tiles.shape[1]]
    held, troops = (each[EVERY - 1 :: EVERY, 1:] for each in totals)
    return GameTrace(held, troops, owners * maps.passable(tiles))


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    """Intersection over union, with each summed over the players."""
    both = ((one == other) & (one > 0)).sum()
    return float(both / ((one > 0).sum() + (other > 0).sum() - both))


def errors(real: GameTrace, other: GameTrace) -> tuple[float, float]:
    """The largest relative difference of any seat at any comparison: in tiles, and in troops."""
    alive = [(trace.tiles > 0) for trace in (real, other)]
    pairs = (real.tiles, other.tiles), (real.troops * alive[0], other.troops * alive[1])
    tiles, troops = (float((abs(b - a) / np.maximum(a, 1)).max()) for a, b in pairs)
    return tiles, troops


def _draw(options: ScenarioOptions, number: int, name: str, kind: str, tiles: np.ndarray) -> tuple:
    """A script, the engine's game, three under other attack seeds, and the scripts passed over."""
    rng = np.random.default_rng([options.seed, number])
    terrain = coarsen(tiles)
    for attempt in itertools.count(1):
        orders = script(kind, terrain, rng, options.stretch)
        real, *again = (on_engine(name, orders, seed) for seed in (None, 1, 2, 3))
        steady = max(max(errors(real, other)) for other in again) <= TOLERANCE / 2
        if steady or attempt >= options.attempts:
            break
    return orders, real, again, attempt - 1


def compare(options: ScenarioOptions) -> bool:
    """Print a line for each game, and say whether all of them agree."""
    folder = node.checkout() / "resources" / "maps"
    with ExitStack() as stack:
        out = options.out and stack.enter_context(atomic_output(Path(options.out), "out"))
        stack.callback(node.connect().release)
        print(f"{'':22}{'rules against engine':>24}{'engine against itself':>27}")
        print(f"{'':22}" + f"{'tiles':>8}{'troops':>8}{'IoU':>8}   " * 2)
        recorded = defaultdict[str, Any](list)
        passed = redrawn = 0
        for number in range(options.count):
            name, kind = MAPS[number % len(MAPS)], SCENARIOS[number % len(SCENARIOS)]
            tiles = maps.load(folder, name, compact=True)
            orders, real, again, skipped = _draw(options, number, name, kind, tiles=tiles)
            ours = on_rules(tiles, orders)
            rows = [(*errors(real, t), overlap(real.owners, t.owners)) for t in (ours, *again)]
            (*differences, iou), (*_, own_iou) = rows[:2]
            good = max(differences) <= TOLERANCE and iou >= own_iou - IOU_MARGIN
            passed += good
            redrawn += skipped
            figures = "".join("{:8.1%}{:8.1%}{:8.2f}   ".format(*row) for row in rows[:2])
            print(f"{name:10}{kind:12}{figures}{'' if good else 'differs'}", flush=True)
            game = real._asdict() | orders._asdict() | {"scenario": kind, "own_spread": rows[1:]}
            for key, value in game.items():
                recorded[f"{name}/{key}"].append(value)
        print(f"{passed} of {options.count} agree. {redrawn} scripts were passed over.")
        if out:
            with out.open("wb") as file:
                np.savez_compressed(file, **recorded)
    return passed == options.count
