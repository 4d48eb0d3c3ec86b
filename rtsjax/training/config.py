"""The keys of the commands that train."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from rtsjax.arena.config import LeagueConfig
from rtsjax.base.errors import UserError, check
from rtsjax.base.fields import Count, Fraction, NonNegative, Positive, Range, Seed, Temperature
from rtsjax.config.tree import overlaps
from rtsjax.goals.config import Goals
from rtsjax.learn.config import Algo, Teacher
from rtsjax.nets.config import Lora, Model, Search
from rtsjax.runtime.config import Distributed

LAST_BEST = "last_best"  # As a teacher or an opponent.


@dataclass
class Scale:
    total_steps: Positive = 700_000  # The length of a run that names neither steps nor minutes.


@dataclass
class Levels:
    """The pool that games start from. The host replaces its oldest levels between updates."""

    pool: Annotated[int, Range(2, 100_000)] = 128  # Levels, such as maps, kept on the devices.
    renew: Count = 1  # How many of the oldest levels are replaced at a time: at most `pool`.
    every_updates: Positive = 1  # Updates between two replacements of levels.


@dataclass
class Stage:
    env: dict[str, Any] = field(default_factory=dict)  # Keys of the env config that it changes.
    learning_rate: NonNegative | None = None  # Replaces `algo.learning_rate.start`, unless None.
    opponent: str | None = None  # An agent, in place of the run's `opponent`.


@dataclass
class Curriculum:
    stages: list[Stage] = field(default_factory=list)  # In order, numbered from 0.
    threshold: Fraction = 0.5  # A win rate of the first seat above this clears a stage.
    # A win rate below this sends the run back one stage. It must be below `threshold`. None: never.
    demotion: Fraction | None = None
    window: Annotated[int, Range(1, 100_000)] = 40  # The latest games that make up the win rate.
    rehearsal: Fraction = 0.25  # Fraction of games that replay earlier stages' levels, uncounted.
    start: Count = 0  # The number of the stage that the run begins in.

    def __post_init__(self) -> None:
        check("curriculum.start", self.start, 0, max(len(self.stages) - 1, 0))
        if self.demotion is not None and self.demotion >= self.threshold:
            raise UserError(
                f"curriculum.demotion must be below curriculum.threshold, which is "
                f"{self.threshold:g}, not {self.demotion:g}."
            )


@dataclass
class Checkpoint:
    every_updates: Positive = 100  # Updates between checkpoints. An evaluation also saves one.
    keep: Annotated[int, Range(2)] = 2  # How many of the latest are kept, besides the best.


@dataclass
class Eval:
    every_updates: Positive = 100  # Updates between evaluations. There is also one at the end.
    # Games against each of `bots` and against the last-best policy. 0 turns evaluation off.
    games: Annotated[int, Range(0, 100_000)] = 32
    # The bots, policies or agent files to play. None is `opponent`, and the env's bots. It
    # leaves out `random` if there is another.
    bots: list[str] | None = None
    # Players per game, of whom the other agent is all but one. None is the env's own mix.
    players: Positive | None = None
    replays: Count = 2  # Games against the last of `bots` that each evaluation saves.


@dataclass
class Log:
    tensorboard: bool = False  # Copy the metrics to TensorBoard. Needs the extra `tensorboard`.
    wandb: bool = False  # Copy the metrics to Weights & Biases. Needs the extra `wandb`.
    wandb_project: str = "rtsjax"  # The Weights & Biases project to log to.
    # Its group there. With None it has none, or in a sweep, the name of that one's folder.
    wandb_group: str | None = None
    wandb_tags: list[str] = field(default_factory=list)  # Its tags there.


@dataclass
class Run:
    """The keys of every command that trains."""

    run_dir: str = ""  # The run's folder. If it holds a run, that resumes with its stored keys.
    seed: Seed = 0  # Decides the first weights and every random draw.
    devices: int | None = None  # Devices, or CPU cores. None is as many as share the batch evenly.
    total_steps: Positive | None = None  # The run's length. None is `max_minutes`, or the usual.
    # Alone, the run's length. With `total_steps`, when each start pauses. None is no limit.
    max_minutes: Annotated[float, Range(1e-6)] | None = None
    profile: str | None = None  # A folder for a JAX trace of three updates. None makes no trace.
    deterministic: bool = False  # Ask XLA for repeatable GPU kernels.
    checkpoint: Checkpoint = field(default_factory=Checkpoint)  # When the run is saved.
    log: Log = field(default_factory=Log)  # Where metrics go, besides metrics.jsonl.
    # A record of the presets and keys that its commands have named. No argument sets it.
    given: list[str] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        if not self.run_dir:
            raise UserError("run_dir must name a folder.")


@dataclass
class PolicyRun(Run):
    """The keys of the commands that train a policy."""

    env: dict[str, Any] = field(default_factory=dict)  # The game. Its own keys are env.KEY.
    algo: Algo = field(default_factory=Algo)  # The batch, the loss and the optimiser.
    model: Model = field(default_factory=Model)  # The network.
    init: str | None = None  # A policy whose weights a new run starts from. None is random ones.
    init_heads: bool = True  # Take the action heads from `init` too, and do not start them afresh.
    init_optimizer: bool = False  # Take the optimiser's state from `init` too.
    autoencoder: str | None = None  # A run of `rtsjax.pretrain`, whose encoder a new run takes.
    lora: Lora = field(default_factory=Lora)  # Train only low-rank adapters on top of `init`.
    # Sampling temperature wherever the policy is scored or played; 0 is greedy. Training uses 1.
    temperature: Temperature = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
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
class FromFile:
    """A key that is read before the others, and is no part of a run."""

    # A saved config.yaml, its run's folder, or any file of keys. Arguments and presets win over it.
    config: str | None = None


@dataclass
class Train(PolicyRun):
    scale: Scale = field(default_factory=Scale)  # What the preset for the device decides.
    curriculum: Curriculum = field(default_factory=Curriculum)  # Stages of rising difficulty.
    # A bot, policy or agent file that holds every seat against the first. None is self-play.
    opponent: str | None = None
    teacher: str | None = None  # A policy, or `last_best`, for a KL penalty. None is no teacher.
    goals: Goals = field(default_factory=Goals)  # Strategies that players are rewarded to follow.
    league: LeagueConfig = field(default_factory=LeagueConfig)  # Play a league, not only itself.
    levels: Levels = field(default_factory=Levels)  # The pool of maps that games start from.
    eval: Eval = field(default_factory=Eval)  # Evaluation games during the run.
    search: Search = field(default_factory=Search)  # For its submission, and not for training.
    distributed: Distributed = field(default_factory=Distributed)  # Training on several machines.

    def __post_init__(self) -> None:
        super().__post_init__()
        check("levels.renew", self.levels.renew, 0, self.levels.pool)
        share = self.algo.last_best.opponent_share
        has_goals = self.goals.file or self.goals.only
        unused = {
            "algo.teacher.* need teacher=POLICY": not self.teacher
            and self.algo.teacher != Teacher(),
            "algo.ownership.* need model.ownership=true": not self.model.ownership
            and overlaps("algo.ownership", self.given),
            "algo.shaping.* need algo.shaping.rewards": not self.algo.shaping.rewards
            and overlaps("algo.shaping", set(self.given) - {"algo.shaping.rewards"}),
            "algo.cloning.* need rtsjax.imitate": self.algo.cloning,
            "league.* need league=pfsp": not self.league.mains and self.league != LeagueConfig(),
            "goals.* need goals.file or goals.only": not has_goals and self.goals != Goals(),
            "goals.* need algo.reward=shaped, or goals.order=0 goals.built=0": (
                has_goals and self.algo.reward == "win" and (self.goals.order or self.goals.built)
            ),
        }
        if lack := next((text for text, holds in unused.items() if holds), None):
            raise UserError(f"The keys {lack}.")
        if (self.teacher == LAST_BEST or share) and not self.eval.games:
            raise UserError("last_best needs eval.games above 0, or it is never replaced.")
        if self.league.mains and (share or self.teacher == LAST_BEST or self.curriculum.stages):
            key = "curriculum" if self.curriculum.stages else "the keys that name last_best"
            raise UserError(f"A league keeps its own past and opponents. Leave out {key}.")
        if self.opponent and self.league.mains:
            raise UserError("A league chooses its own opponents. Name this one in league.seeds.")
        if self.opponent and share:
            raise UserError("opponent= plays every game. Leave out algo.last_best.opponent_share.")
        if len(self.curriculum.stages) > 1 and self.rehearsing == self.algo.games:
            raise UserError("curriculum.rehearsal leaves none of algo.games on stage. Lower it.")

    @property
    def rehearsing(self) -> int:
        """How many games play earlier stages' levels, in each stage after the first."""
        return round(self.curriculum.rehearsal * self.algo.games)
