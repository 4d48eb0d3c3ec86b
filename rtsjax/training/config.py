"""The keys of the commands that train."""

from dataclasses import dataclass, field
from typing import Any

from rtsjax.arena.config import LeagueConfig
from rtsjax.base.errors import UserError, check
from rtsjax.goals.config import Goals
from rtsjax.learn.config import Algo, Teacher
from rtsjax.nets.config import Lora, Model
from rtsjax.runtime.config import Distributed

LAST_BEST = "last_best"  # As a teacher or an opponent.


@dataclass
class Scale:
    total_steps: int = 700_000  # The length of a run that names neither steps nor minutes.


@dataclass
class Levels:
    """The pool that games start from. The host replaces its oldest levels between updates."""

    pool: int = 128
    renew: int = 1
    every_updates: int = 1


@dataclass
class Stage:
    env: dict[str, Any] = field(default_factory=dict)  # Keys of the env config that it changes.
    learning_rate: float | None = None  # In place of algo.learning_rate.start.
    opponent: str | None = None  # A bot that holds every seat but the first.


@dataclass
class Curriculum:
    stages: list[Stage] = field(default_factory=list)
    threshold: float = 0.5  # A win rate above this clears a stage,
    window: int = 40  # over so many of its latest games.
    rehearsal: float = 0.25  # This part of the games plays earlier stages' levels, uncounted.
    start: int = 0  # The first stage.

    def __post_init__(self) -> None:
        check("curriculum.threshold", self.threshold, 0, 1)
        check("curriculum.window", self.window, 1, 100_000)
        check("curriculum.rehearsal", self.rehearsal, 0, 1)
        check("curriculum.start", self.start, 0, max(len(self.stages) - 1, 0))
        for number, stage in enumerate(self.stages):
            check(f"curriculum.stages.{number}.learning_rate", stage.learning_rate or 0, 0)


@dataclass
class Checkpoint:
    every_updates: int = 100
    keep: int = 2  # The latest ones. The best is kept as well.


@dataclass
class Eval:
    every_updates: int = 100  # And at the end. Each evaluation also saves a checkpoint.
    games: int = 32  # Against each bot and against the last-best policy. 0 turns it off.
    bots: list[str] | None = None  # By default, all of the env's but `random`.
    replays: int = 2  # Games against the last of those bots that each evaluation saves.


@dataclass
class Log:
    tensorboard: bool = False
    wandb: bool = False
    wandb_project: str = "rtsjax"


@dataclass
class Run:
    """The keys of every command that trains."""

    run_dir: str = ""
    seed: int = 0
    devices: int | None = None
    total_steps: int | None = None
    max_minutes: float | None = None
    profile: str | None = None  # A folder for a JAX trace of a few updates.
    deterministic: bool = False  # Makes a GPU repeat its results, at some cost in speed.
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    log: Log = field(default_factory=Log)
    # A record of the presets and keys that its commands have named. No argument sets it.
    given: list[str] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        if not self.run_dir:
            raise UserError("run_dir must name a folder.")
        check("seed", self.seed, 0, 2**31 - 1)
        if self.total_steps is not None:
            check("total_steps", self.total_steps, 1)
        if self.max_minutes is not None:
            check("max_minutes", self.max_minutes, 1e-6)
        check("checkpoint.every_updates", self.checkpoint.every_updates, 1)
        check("checkpoint.keep", self.checkpoint.keep, 2)


@dataclass
class PolicyRun(Run):
    """And of those whose result is a policy."""

    env: dict[str, Any] = field(default_factory=dict)  # `name`, and the fields of its class.
    algo: Algo = field(default_factory=Algo)
    model: Model = field(default_factory=Model)
    init: str | None = None  # A policy whose weights a new run starts from,
    init_heads: bool = True  # with its action heads,
    init_optimizer: bool = False  # and with its optimiser's moments.
    autoencoder: str | None = None  # A run of `rtsjax.pretrain`, whose encoder a new run takes.
    lora: Lora = field(default_factory=Lora)
    temperature: float = 1.0  # How the policy plays wherever it is scored, evaluated or exported.

    def __post_init__(self) -> None:
        super().__post_init__()
        check("temperature", self.temperature, 0, 100)
        needs = {
            "lora.rank": self.lora.rank,
            "init_heads=false": not self.init_heads,
            "init_optimizer=true": self.init_optimizer,
        }
        for key, given in needs.items():
            if given and not self.init:
                raise UserError(f"{key} needs a policy to start from. Add init=POLICY.")
        if self.model.values == "each" and self.algo.reward == "win":
            raise UserError("algo.reward=win has one component: leave out model.values=each.")


@dataclass
class Train(PolicyRun):
    scale: Scale = field(default_factory=Scale)
    curriculum: Curriculum = field(default_factory=Curriculum)
    teacher: str | None = None  # A policy, or `last_best`.
    goals: Goals = field(default_factory=Goals)
    league: LeagueConfig = field(default_factory=LeagueConfig)
    levels: Levels = field(default_factory=Levels)
    eval: Eval = field(default_factory=Eval)
    distributed: Distributed = field(default_factory=Distributed)

    def __post_init__(self) -> None:
        super().__post_init__()
        check("scale.total_steps", self.scale.total_steps, 1)
        check("levels.pool", self.levels.pool, 2, 100_000)
        check("levels.renew", self.levels.renew, 0, self.levels.pool)
        check("levels.every_updates", self.levels.every_updates, 1)
        check("eval.every_updates", self.eval.every_updates, 1)
        check("eval.games", self.eval.games, 0, 100_000)
        check("eval.replays", self.eval.replays, 0)
        share, goals = self.algo.last_best.opponent_share, self.goals
        pursues, teaching = goals.file or goals.only, self.algo.teacher
        idle = {
            "algo.teacher.* need teacher=POLICY": not self.teacher and teaching != Teacher(),
            "algo.cloning.* need rtsjax.imitate": self.algo.cloning,
            "league.* need league=pfsp": not self.league.mains and self.league != LeagueConfig(),
            "goals.* need goals.file or goals.only": not pursues and goals != Goals(),
            "goals.* need algo.reward=shaped, or goals.order=0 goals.built=0": (
                pursues and self.algo.reward == "win" and (goals.order or goals.built)
            ),
        }
        if lack := next((text for text, holds in idle.items() if holds), None):
            raise UserError(f"The keys {lack}.")
        if (self.teacher == LAST_BEST or share) and not self.eval.games:
            raise UserError("last_best needs eval.games above 0, or it is never replaced.")
        if self.league.mains and (share or self.teacher == LAST_BEST or self.curriculum.stages):
            key = "curriculum" if self.curriculum.stages else "the keys that name last_best"
            raise UserError(f"A league keeps its own past and opponents. Leave out {key}.")
        if len(self.curriculum.stages) > 1 and self.rehearsing == self.algo.games:
            raise UserError("curriculum.rehearsal leaves none of algo.games on stage. Lower it.")

    @property
    def rehearsing(self) -> int:
        """How many of the games, in each stage after the first."""
        return round(self.curriculum.rehearsal * self.algo.games)
