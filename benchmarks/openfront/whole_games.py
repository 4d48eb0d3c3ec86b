"""How closely the native rules follow the real engine in whole games among the game's own AIs."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from envs_bridged.openfront import node
from envs_bridged.openfront.simulation import LobbySettings, Simulation, start_info
from envs_native.openfront import rules
from envs_native.openfront.board import Lobby, WarBoard, spawn, start
from envs_native.openfront.env import OpenFront
from envs_native.openfront.maps import passable
from envs_native.openfront.rules import Clock
from envs_native.openfront.scene import NATION, TICKS_A_MINUTE, UNITS, SeatOrders
from envs_native.openfront.terrain import Terrain
from rtsjax.base.fields import Range
from rtsjax.base.outputs import atomic_output

MINUTES = (2, 5, 10)
MEASURES = ("leader's land %", "alive", "nations' gold, M", "boats launched")
TOLERANCE = 0.2
WAIT = SeatOrders.waiting(1)


@dataclass
class CensusOptions:
    maps: list[str] = field(default_factory=lambda: ["caucasus", "pangaea", "world"])  # Compact.
    bots: Annotated[int, Range(0, 400)] = 30
    nations: Annotated[int, Range(1, 400)] = 9
    difficulty: Literal["Easy", "Medium", "Hard", "Impossible"] = "Medium"
    games: Annotated[int, Range(2)] = 30  # On each map, on each side.
    seed: int = 0  # Of the first game.
    out: str | None = None  # An .npz file for the engine's side, as the tests hold it.


def on_engine(options: CensusOptions, name: str, seed: int) -> np.ndarray:
    """[MINUTES, MEASURES] of one game."""
    lobby = LobbySettings(name, True, options.bots, options.nations, options.difficulty)
    rows = []
    with Simulation(start_info(lobby, seed, [False]), [None]) as game:
        land = passable(game.terrain()).sum()
        game.place()
        game.spawn(WAIT)
        for minutes in np.diff(MINUTES, prepend=0):
            game.play([[]] * (minutes * TICKS_A_MINUTE))
            players = game.census()
            tiles = np.array([player["tiles"] for player in players])
            gold = sum(player["gold"] for player in players if player["kind"] == NATION)
            boats = sum(player["built"][UNITS.index("Transport")] for player in players)
            rows.append([100 * tiles.max() / land, (tiles > 0).sum(), gold / 1e6, boats])
    return np.array(rows)


def on_rules(options: CensusOptions, name: str, map_dir: Path) -> np.ndarray:
    """[games, MINUTES, MEASURES], with the env's default cells and steps."""
    env = OpenFront(
        maps=[name],
        map_dir=str(map_dir),
        bots=options.bots,
        nations=options.nations,
        difficulty=options.difficulty,
    )
    seeds = np.arange(options.games, dtype=np.uint32) + options.seed
    return np.asarray(_play(env.level(0).terrain, seeds, env.lobby, env.clock))


@partial(jax.jit, static_argnames=("lobby", "clock"))
def _play(terrain: Terrain, seeds: jax.Array, lobby: Lobby, clock: Clock) -> jax.Array:
    def step(board: WarBoard, key: jax.Array) -> tuple[WarBoard, jax.Array]:
        board = rules.step(board, terrain, WAIT, key, clock)
        army = board.armies
        share = 100 * army.tiles.max() / terrain.land.sum(dtype=jnp.int32)
        gold = (army.gold / 1e6 * (board.kind == NATION)).sum()
        return board, jnp.stack([share, army.alive.sum(), gold, board.launched.sum()])

    def game(seed: jax.Array) -> jax.Array:
        keys = jax.random.split(jax.random.key(seed), 1 + steps[-1])
        board = spawn(start(keys[0], terrain, jnp.zeros(1, bool), lobby), terrain, WAIT)
        return jax.lax.scan(step, board, keys[1:])[1][steps - 1]

    steps = np.array(MINUTES) * TICKS_A_MINUTE // clock.ticks
    return jax.lax.map(game, seeds)


def compare(options: CensusOptions) -> bool:
    """Print the means, and say whether all of them agree."""
    folder = node.checkout() / "resources" / "maps"
    recorded, gaps = {}, []
    with ExitStack() as stack:
        out = options.out and stack.enter_context(atomic_output(Path(options.out), "out"))
        stack.callback(node.connect().release)
        print("Each cell: the engine's mean and its standard error, the rules' mean, and the gap.")
        print(f"{'':24}" + "".join(f"{measure:>29}" for measure in MEASURES))
        for name in options.maps:
            ours = on_rules(options, name, folder).mean(axis=0)
            seeds = range(options.seed, options.seed + options.games)
            real = recorded[name] = np.array([on_engine(options, name, seed) for seed in seeds])
            gaps.append(ours / np.maximum(real.mean(axis=0), 1e-9) - 1)
            table = np.stack([real.mean(axis=0), stats.sem(real), ours, gaps[-1]], axis=-1)
            for minute, row in zip(MINUTES, table, strict=True):
                cells = ("{:10.2f} ±{:4.2f}{:7.2f}{:+6.0%}".format(*cell) for cell in row)
                print(f"{name:16}{minute:4} min" + "".join(cells), flush=True)
        if out:
            with out.open("wb") as file:
                np.savez_compressed(file, **recorded)  # type: ignore[arg-type]
    close = abs(np.array(gaps)) <= TOLERANCE
    print(f"{close.sum()} of {close.size} means are within {TOLERANCE:.0%}.")
    return bool(close.all())
