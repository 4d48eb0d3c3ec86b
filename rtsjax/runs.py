"""The keys of the commands that train, and how their files and arguments combine."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import jax

from .arena.config import Rules
from .config import (
    build,
    compose,
    env_name,
    flatten,
    make_env,
    merge,
    parse,
    refuse_url,
    take_group,
)
from .env import Env
from .errors import UserError, check, check_choice
from .goals import Goals
from .hosts import Distributed
from .learn.config import Algo, Teacher
from .nets.config import Lora, Model
from .store.catalog import find_checkpoint, read_meta
from .store.run import has_checkpoint, read_config

Kind = TypeVar("Kind", bound="PolicyRun")
LAST_BEST = "last_best"  # As a teacher or an opponent.
GROUPS = ("env", "algo", "model", "scale", "curriculum", "league")
ACCELERATORS = ("gpu", "tpu")  # The scales that are named after one.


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
    league: Rules = field(default_factory=Rules)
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
            "league.* need league=pfsp": not self.league.mains and self.league != Rules(),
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


@dataclass
class HeldOut:
    """Games that are not learned from. The checkpoint with the lowest loss on them is the best."""

    share: float = 0.1  # Above 0, it is at least one game, if that leaves another.
    every_updates: int = 10  # And at the end.
    batches: int = 2  # At most so many are scored, the same ones each time.


@dataclass
class Live:
    """The games of an agent in `data`."""

    games: int = 128
    players: list[int] | None = None  # Taken in turn. By default, all that the env has.
    opponents: list[str] = field(default_factory=list)  # Likewise. By default, it plays itself.


# Where cloning differs from `Algo` and from an env's file.
CLONING = {"entropy": {"start": 0, "end": 0}, "value_weight": 0.05, "win_weight": 0.01}


@dataclass
class Imitate(PolicyRun):
    data: list[str] = field(default_factory=list)
    cache: str | None = None  # By default, in the run folder.
    workers: int | None = None  # By default, one for each core.
    winners_only: bool = False
    held_out: HeldOut = field(default_factory=HeldOut)
    live: Live = field(default_factory=Live)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.data and all(isinstance(name, str) and name for name in self.data)):
            raise UserError("Name what to imitate with data=PATH or data=AGENT, or a list of them.")
        check("workers", 1 if self.workers is None else self.workers, 1, 1024)
        check("held_out.share", self.held_out.share, 0, 0.9)
        check("held_out.every_updates", self.held_out.every_updates, 1)
        check("held_out.batches", self.held_out.batches, 1)
        check("live.games", self.live.games, 1, 1_000_000)
        for key in ("target_kl", "upgo", "critic_warmup", "lag"):
            if getattr(self.algo, key):
                raise UserError(f"algo.{key} is for rtsjax.train. Leave it out when cloning.")


def run_config(
    schema: type[Kind], values: dict[str, Any], usual: Mapping[str, Any]
) -> tuple[Kind, Env]:
    """The groups' files, then what is `usual` for the command, then `values`."""
    values, keys = dict(values), {each.name for each in dataclasses.fields(schema)}
    choices = {g: values.pop(g) for g in GROUPS if g in values and g in {*keys, "scale"}}
    env = make_env(env_name(choices), take_group(values, "env"))
    files = _scaled_files(choices, env)
    base = merge(usual, files) if schema is Train else merge(files, usual)
    cloning = base.pop("imitate", {})  # What an env's file changes for that command.
    if schema is Imitate:
        base = merge(base, cloning)
    if schema is not Train:  # The files also hold keys that only reinforcement learning has.
        base = {key: value for key, value in base.items() if key in keys}
    if not values.get("teacher", base.get("teacher")):  # A file may say how to follow one, if any.
        base.get("algo", {}).pop("teacher", None)
    base["env"] = {"name": choices["env"], **dataclasses.asdict(env)}  # type: ignore[call-overload]
    if values.get("init") and "model" not in choices:
        run = Path(str(values.get("run_dir", base["run_dir"]))).expanduser()
        base["model"] = _inherited_model(str(values["init"]), run)
    return build(schema, values, base, env=type(env)), env


def _scaled_files(choices: dict[str, Any], env: Env) -> dict[str, Any]:
    """What the chosen files say, at the scale that is named or else at that of the device."""
    files = compose(choices | {"scale": "cpu"})
    follows_device = files["scale"].pop("auto", True)
    own = files.pop("accelerator", None)
    scale = choices.get("scale", "auto")
    if scale == "auto":
        scale = jax.default_backend() if follows_device else "cpu"
    if scale == "cpu":
        return files
    scaled = compose(choices | {"scale": scale})
    scaled["scale"].pop("auto", None)
    scaled.pop("accelerator", None)
    bridged = hasattr(env, "engines")
    if scale not in ACCELERATORS or not (own or bridged):
        return scaled
    # The preset's batch is not for this game: it has one of its own, or each game is an engine.
    network = {"model": scaled["model"], "algo": {"precision": scaled["algo"]["precision"]}}
    return merge(files, own or {}, network)


def imitate_config(arguments: Sequence[str]) -> tuple[Imitate, Env]:
    values = parse(arguments)
    if "data" in values and not isinstance(values["data"], list):
        values["data"] = [values["data"]]
    usual = {"run_dir": f"runs/{values.get('env')}_clone", "algo": CLONING}
    return run_config(Imitate, values, usual)


def train_config(arguments: Sequence[str]) -> tuple[Train, Env]:
    values = parse(arguments)
    config, env = run_config(Train, values, {"run_dir": f"runs/{values.get('env')}"})
    given, run = take_group(values, "env"), Path(config.run_dir).expanduser()
    if has_checkpoint(run) and not {"scale", "scale.total_steps"} & values.keys():
        # A preset that has grown since does not lengthen a run that is under way or over.
        config.scale.total_steps = read_config(run).get("scale", vars(config.scale))["total_steps"]
    for bot in config.eval.bots or ():
        check_choice("each of eval.bots", bot, env.spec.bots)
    own_stages = any(key.startswith("curriculum.stages") for key in values)
    for stage in config.curriculum.stages:  # The command line wins.
        stage.env = {k: v for k, v in flatten(stage.env).items() if k not in flatten(given)}
        if "algo.learning_rate.start" in values and not own_stages:
            stage.learning_rate = None
    return config, env


def _inherited_model(init: str, run: Path) -> dict[str, Any]:
    refuse_url("init", init)
    if has_checkpoint(run):
        return read_config(run)["model"]
    # What holds no policy has no model, and is refused when its weights are loaded.
    return read_meta(find_checkpoint(Path(init))).get("config", {}).get("model", {})
