"""The keys of `rtsjax.pretrain`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .config import build, compose, env_name, make_env, merge, parse, take_group
from .env import Env
from .errors import UserError, check
from .learn.config import Schedule
from .resuming import Earlier
from .runs import Checkpoint, Run
from .store import snapshots
from .tiles import FootageEnv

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
    held_out: HeldOut = field(default_factory=HeldOut)
    pool: int = 400_000  # The places in the training games that crops are cut from.

    def __post_init__(self) -> None:
        Run.__post_init__(self)
        Games.__post_init__(self)
        check("games", self.games, 2)
        check("held_out.games", self.held_out.games, 1, snapshots.MAX_GAMES)
        check("held_out.every_updates", self.held_out.every_updates, 1)
        check("pool", self.pool, 1, 10_000_000)


@dataclass
class Scoring(Games):
    run: str = ""
    out: str | None = None
    games: int = 3


def configure(arguments: Sequence[str], *, resume: bool = False) -> tuple[Pretrain | Scoring, Env]:
    values = parse(arguments)
    named = {"env": values.pop("env")} if "env" in values else {}
    schema = Scoring if "run" in values else Pretrain
    run_dir = values.get("run_dir", f"runs/{named.get('env')}_autoencoder")
    resumes = resume and schema is Pretrain
    earlier = Earlier.of(run_dir, schema, named.get("env")) if resumes else Earlier()
    name = env_name(choices := earlier.choices | named)
    if not isinstance(plain := make_env(name, {}), FootageEnv):
        raise UserError(f"env={name} gives no snapshots of a map. See docs/autoencoder.md.")
    base: dict[str, Any] = {"env": merge(compose({"env": name})["env"], plain.PRETRAINING)}
    if schema is Pretrain:
        base["run_dir"] = run_dir
    if earlier.config:
        base = earlier.base(schema, values, base, base)
    if schema is Pretrain:
        values["given"] = earlier.given(choices, values)
    settings = {key: value for key, value in base["env"].items() if key not in ("name", "_target_")}
    env: Any = make_env(name, take_group(values, "env") | {"tiles": True}, settings)
    base["env"] = {"name": name, **dataclasses.asdict(env)}
    config: Any = build(schema, values, base)
    return config, env
