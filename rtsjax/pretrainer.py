"""Training the map autoencoder: its config, its games, and the update."""

import dataclasses
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import lax

from . import devices
from .env import Env, Spec, Tree
from .errors import UserError, check
from .learn import reconstruction
from .learn.config import Algo, Schedule
from .learn.optimizer import optimizer, scheduled
from .learn.reconstruction import NETWORK
from .loop import Loop, Row
from .runs import Checkpoint, Run
from .store import snapshots
from .store.autoencoders import describe
from .tiles import BLOCK, FIRST, SLOTS

SNAPSHOTS = "snapshots"  # In a run folder.
USUAL_STEPS = 5_000_000
SCORING = 2**30  # Generated games have seeds below this in training, and from it on when scored.


@dataclass
class Descent:
    batch: int = 512  # Crops in a gradient step,
    gradient_steps: int = 100  # and those in an update.
    learning_rate: Schedule = field(default_factory=lambda: Schedule(3e-3, warmup=0.02))

    def __post_init__(self) -> None:
        check("algo.batch", self.batch, 1, 65_536)
        check("algo.gradient_steps", self.gradient_steps, 1, 2**22 // self.batch)
        self.learning_rate.validate("algo.learning_rate")


@dataclass
class HeldOut:
    games: int = 3  # But at most half of all.
    every_updates: int = 40  # And at the end.


@dataclass
class Games:
    """Where snapshots come from."""

    env: dict[str, Any] = field(default_factory=dict)
    data: str | None = None  # Replays or snapshots, in place of generated games.
    games: int = 12  # To generate.
    snapshots: int = 24  # Of each game.
    seed: int = 0

    def __post_init__(self) -> None:
        check("games", self.games, 1, snapshots.MAX_GAMES)
        check("snapshots", self.snapshots, 1, 1000)
        check("seed", self.seed, 0, 2**31 - 1)

    def collect(self, env: Env, folder: Path, origin: int = 0) -> list[Path]:
        """A file of snapshots for each game. Those that have to be made are kept in `folder`."""
        if self.data is not None:
            return snapshots.gathered(env, folder, snapshots.listed(env, self.data), self.snapshots)
        first = origin + self.seed * snapshots.MAX_GAMES % (SCORING - snapshots.MAX_GAMES)
        return snapshots.generated(env, folder, range(first, first + self.games), self.snapshots)


@dataclass
class Pretrain(Games, Run):
    """A step is one crop."""

    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(every_updates=40))
    algo: Descent = field(default_factory=Descent)
    eval: HeldOut = field(default_factory=HeldOut)
    pool: int = 400_000  # The places in the training games that crops are cut from.

    def __post_init__(self) -> None:
        Run.__post_init__(self)
        Games.__post_init__(self)
        check("games", self.games, 2)
        check("eval.games", self.eval.games, 1, snapshots.MAX_GAMES)
        check("eval.every_updates", self.eval.every_updates, 1)
        check("pool", self.pool, 1, 10_000_000)
        if not self.run_dir:
            raise UserError("run_dir must name a folder.")


@dataclass
class Scoring(Games):
    run: str = ""
    out: str | None = None
    games: int = 3


class State(NamedTuple):
    params: Tree
    optimizer: Tree


def descend(state: State, crops: jax.Array, fraction: jax.Array, rate: Schedule) -> tuple:
    """A gradient step for each row of `crops`, on one device's share of them."""
    learning_rate = scheduled(rate, fraction)

    def loss(params: Tree, tiles: jax.Array) -> tuple[jax.Array, Row]:
        terms = reconstruction.losses(NETWORK.apply({"params": params}, tiles), tiles)  # type: ignore[arg-type]
        return sum(terms.values()), {f"loss/{name}": term for name, term in terms.items()}  # type: ignore[return-value]

    def step(state: State, tiles: jax.Array) -> tuple[State, Row]:
        found = jax.value_and_grad(loss, has_aux=True)(state.params, tiles)
        (total, terms), grads = lax.pmean(found, devices.AXIS)
        updates, moments = optimizer(Algo(), learning_rate).update(grads, *state[::-1])
        return State(optax.apply_updates(state.params, updates), moments), terms | {"loss": total}

    state, rows = lax.scan(step, state, crops)
    row = {name: values.mean() for name, values in rows.items()}
    return state, row | {
        "learning_rate": learning_rate,
        "param_norm": optax.tree.norm(state.params),
    }


class Pretrainer(Loop):
    FREE = (*Loop.FREE, "eval.every_updates")
    config: Pretrain

    def __init__(self, config: Pretrain, env: Env) -> None:
        algo = config.algo
        mesh = devices.mesh(config.devices, algo.batch)
        if algo.batch % mesh.size:
            raise UserError(f"algo.batch must be a multiple of devices={mesh.size}.")
        if config.data is not None:
            snapshots.listed(env, config.data)
        super().__init__(config, mesh, algo.batch * algo.gradient_steps, USUAL_STEPS)
        self.env, self.rates = env, dict[str, float]()
        self._shared = devices.shardings(mesh, devices.SHARED)
        self._descend = devices.spread(
            lambda state, crops, fraction: descend(state, crops, fraction, algo.learning_rate),
            mesh,
            (devices.SHARED, devices.BY_STEP, devices.SHARED),
            devices.SHARED,
        )

    def prepare(self) -> None:
        with self.env:
            self.games = self.config.collect(self.env, self.folder / SNAPSHOTS)
        if len(self.games) < 2:
            raise UserError(
                f"data={self.config.data} must hold 2 readable games or more, so that one can be "
                f"held out. It has {len(self.games)}."
            )
        count = min(self.config.eval.games, len(self.games) // 2)
        self.held_out, self.training = self.games[:count], self.games[count:]

    def start(self, state: State | None = None) -> State:
        config, games = self.config, self.training
        tiles = (snapshots.read(path, self.env.spec).tiles for path in games)
        self.crops = reconstruction.Crops(tiles, config.pool // len(games), config.seed)
        state = state or self._fresh()
        crops = jax.ShapeDtypeStruct(self._batches, np.uint16)
        self._descend = self._descend.lower(state, crops, np.float32(0)).compile()
        return state

    def update(self, state: State, fraction: float) -> tuple[State, Row]:
        rng = np.random.default_rng([self.config.seed, self.progress.update])
        crops = self.crops.draw(self.steps_per_update, rng).reshape(self._batches)
        state, row = self._descend(state, crops, np.float32(fraction))
        return state, {name: float(value) for name, value in row.items()}

    def review(self, state: State, row: Row) -> tuple[State, float | None]:
        if self.fraction < 1 and self.progress.update % self.config.eval.every_updates:
            return state, None
        spec = self.env.spec
        maps = score(jax.device_get(state.params), self.held_out, spec)
        self.rates = reconstruction.rates(sum(maps.values(), Counter()), spec.tile_structures)
        row |= self.rates
        return state, self.rates.get("accuracy/border")

    def headline(self, row: Row) -> list[str]:
        border = self.rates.get("accuracy/border")
        return [] if border is None else [f"{border:.2%} of border tiles"]

    def contents(self, state: State) -> tuple[dict[str, Tree], dict[str, Any]]:
        meta = describe(self.env.spec) | {"config": dataclasses.asdict(self.config)}
        meta |= {"held_out": [path.name for path in self.held_out], "rates": self.rates}
        return state._asdict(), meta

    def shapes(self, meta: dict[str, Any]) -> dict[str, Tree]:
        if meta["held_out"] != [path.name for path in self.held_out]:
            raise UserError(
                f"The files in data={self.config.data} have changed, so other games would be held "
                f"out than in {self.config.run_dir} so far. Restore them, or change run_dir."
            )
        self.rates = meta["rates"]
        return self._fresh()._asdict()

    def resume(self, items: dict[str, Tree]) -> State:
        return State(**items)

    @property
    def _batches(self) -> tuple[int, ...]:
        return self.config.algo.gradient_steps, self.config.algo.batch, BLOCK, BLOCK

    def _fresh(self) -> State:
        params = NETWORK.initial_params(self.config.seed)
        return jax.device_put(State(params, optimizer(Algo()).init(params)), self._shared)


def score(params: Tree, games: list[Path], spec: Spec) -> dict[str, Counter]:
    """The counts of `reconstruction.tally` over every whole snapshot, by map."""
    maps: dict[str, Counter] = {}
    for path in games:
        name, tiles = snapshots.read(path, spec)
        players = np.count_nonzero(np.bincount(tiles.ravel() % SLOTS)[FIRST:])
        counts = maps.setdefault(name, Counter())
        counts.update(games=1, players=int(players), snapshots=len(tiles))
        counts.update(reconstruction.measure(params, tiles))
    return maps
