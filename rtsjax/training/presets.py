"""How the files and arguments of `train` and `imitate` combine, with what a run has stored."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import jax

from rtsjax.arena.agents import identify
from rtsjax.arena.config import Evaluate
from rtsjax.base.errors import UserError, check
from rtsjax.config import (
    build,
    compose,
    env_class,
    env_name,
    former_settings,
    make_env,
    name_of,
    parse,
    settings_of,
    take_group,
)
from rtsjax.config.groups import PRESET_GROUPS
from rtsjax.config.scalars import as_number, as_switch, as_whole_number, refuse_url
from rtsjax.config.schema import defaults
from rtsjax.config.tree import flatten, merge, overlaps, place_of, unflatten
from rtsjax.env import Env
from rtsjax.learn.config import MINIBATCH_KEYS
from rtsjax.store.catalog import saved_config
from rtsjax.store.run import has_checkpoint

from .config import Curriculum, PolicyRun, Train
from .resuming import Files, Keys, StoredRun
from .saved import SavedConfig

Kind = TypeVar("Kind", bound=PolicyRun)
ACCELERATORS = ("gpu", "tpu")  # The scales that are named after one.
FINE_TUNING_RATE = 3e-4  # A run with `init` starts no higher, unless the user says so.


def train_config(
    arguments: Sequence[str] | Keys, *, resume: bool = False, env: Env | None = None
) -> tuple[Train, Env]:
    """With `resume`, a run that is stored in `run_dir` gives the keys that are left out.

    An `env` is played as it is, and gives the run its name and its settings.
    """
    values = dict(arguments) if isinstance(arguments, dict) else parse(arguments)
    config, env = run_config(Train, values, _train_files, resume=resume, env=env)
    if not has_checkpoint(Path(config.run_dir).expanduser()):  # Or it has its own copies.
        for bot in config.eval.bots or ():
            identify(bot, env, "each of eval.bots")
        if config.opponent is not None:
            identify(config.opponent, env, "opponent")
    own_stages = overlaps("curriculum.stages", config.given)
    for stage in config.curriculum.stages:  # The command line wins.
        stage.env = {k: v for k, v in flatten(stage.env).items() if f"env.{k}" not in config.given}
        if "algo.learning_rate.start" in config.given and not own_stages:
            stage.learning_rate = None
    return config, env


def stage_settings(config: Evaluate) -> Keys:
    """The env's keys in the stage that an evaluation names, if it names one."""
    if config.stage is None:
        return {}
    named = {} if config.curriculum is None else {"curriculum": config.curriculum}
    keys = compose({"env": config.env} | named).get("curriculum")
    stages = build(Curriculum, {}, keys, "curriculum.", env=env_class(config.env)).stages
    if not stages:
        source = config.curriculum_name if named else f"env={config.env}"
        raise UserError(f"{source} has no stages. For stage=, choose some with curriculum=NAME.")
    check(f"In {config.curriculum_name}, stage", config.stage, 0, len(stages) - 1)
    return stages[config.stage].env


def _train_files(choices: Keys) -> Keys:
    files = scaled_files(choices)
    files.pop("imitate", None)
    return merge({"run_dir": f"runs/{choices['env'].rpartition('.')[2]}"}, files)


def run_config(
    schema: type[Kind], values: Keys, files: Files, *, resume: bool, env: Env | None = None
) -> tuple[Kind, Env]:
    """The presets, a saved config or what the run has stored, and then the arguments."""
    keys = {each.name for each in dataclasses.fields(schema)}
    named = {g: values.pop(g) for g in PRESET_GROUPS if g in values and g in {*keys, "scale"}}
    if env:
        named["env"] = name_of(env)
    saved = SavedConfig.read(values.pop("config", None))
    if saved.env:
        named.setdefault("env", saved.env)
    files = partial(saved.over, files)
    earlier = StoredRun()
    if resume:
        run_dir = values["run_dir"] if "run_dir" in values else files(named)["run_dir"]
        earlier = StoredRun.of(run_dir, schema, named.get("env"))
    choices = earlier.choices | named
    name = env_name(choices)
    presets = partial(_presets, schema, files, values=values, stored=earlier.config)
    base = presets(choices)
    if earlier.config:
        base = earlier.base(schema, values, files=base, before=presets(earlier.choices))
    given = earlier.given(choices, values)
    if env:
        base["env"] = {"name": name, **settings_of(env)}
    if not env or any(key.startswith("env.") for key in values):
        env = take_env(name, values, base)
    return build(schema, values | {"given": given}, base, env=env_class(name)), env


def take_env(name: str, values: Keys, base: Keys) -> Env:
    """Make the env. Its keys leave the arguments in `values`, and all its settings enter `base`."""
    settings = {key: value for key, value in base["env"].items() if key not in ("name", "_target_")}
    env = make_env(name, take_group(values, "env"), settings)
    base["env"] = {"name": name, **settings_of(env)}
    return env


def _presets(schema: type, files: Files, choices: Keys, values: Keys, stored: Keys) -> Keys:
    """What the chosen files say for a run with its `teacher` and `init`, given or `stored`."""
    base = files(choices)
    said = stored | values
    if not said.get("teacher", base.get("teacher")):  # A file may say how to follow one, if any.
        base.get("algo", {}).pop("teacher", None)
    if not (init := said.get("init", base.get("init"))):
        return base
    source = {} if stored else _saved(str(init))
    if "model" not in choices:
        base["model"] = (stored or source).get("model", {})
    if not stored and source:
        theirs = former_settings(choices["env"]) | source.get("env", {})
        shaping = getattr(env_class(choices["env"]), "head_settings", ())
        base["env"] = {key: theirs[key] for key in shaping if key in theirs} | base["env"]
    rank = (flatten(base) | flatten(values)).get("lora.rank", 0)
    if not stored and as_whole_number("lora.rank", rank):  # An adapter must fit its base.
        theirs, former = source.get("env", {}), former_settings(choices["env"])
        base["env"] = {key: former[key] for key in former if key not in theirs} | base["env"]
    if as_switch("init_heads", said.get("init_heads", base.get("init_heads", True))):
        base = merge(base, _fine_tuning(schema, base, flatten(values), flatten(source)))
    return base


def _saved(init: str) -> Keys:
    """What holds no policy has no model, and is refused when its weights are loaded."""
    refuse_url("init", init)
    return saved_config(init)


def _fine_tuning(schema: type, files: Keys, given: Keys, source: Keys) -> Keys:
    """Our presets are for random weights. Their first steps would undo what `init` has learned."""
    own = [key for key in flatten(files) if place_of(key)]
    usual = flatten(defaults(schema)) | flatten(files)
    rate = _fine_tuning_rate(usual | given, source)
    ceilings = {"algo.learning_rate.start": rate}
    for schedule in ("algo.entropy", "algo.shaping", "algo.ownership.credit"):
        if (end := f"{schedule}.end") not in own:
            ceilings[f"{schedule}.start"] = as_number(end, given.get(end, usual[end]))
    gentle = {key: min(usual[key], ceilings[key]) for key in ceilings if not overlaps(key, own)}
    if usual.get("curriculum.stages") and "curriculum.stages" not in own:
        gentle["curriculum.stages"] = [_gentle_stage(s, rate) for s in usual["curriculum.stages"]]
    return unflatten(gentle)


def _fine_tuning_rate(run: Keys, source: Keys) -> float:
    """A smaller minibatch than the source learned from is noisier, by the root of their ratio."""
    if "algo.minibatches" not in source:
        return FINE_TUNING_RATE
    return FINE_TUNING_RATE * min(1, math.sqrt(_minibatch_steps(run) / _minibatch_steps(source)))


def _minibatch_steps(keys: Keys) -> float:
    """A value below 1 is refused later, with its key's range."""
    games, rollout, minibatches = (
        max(1, as_whole_number(f"algo.{key}", keys[f"algo.{key}"])) for key in MINIBATCH_KEYS
    )
    return games * rollout / minibatches


def _gentle_stage(stage: Keys, ceiling: float) -> Keys:
    rate = stage.get("learning_rate")
    return stage | {"learning_rate": rate and min(rate, ceiling)}


def scaled_files(choices: Keys) -> Keys:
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
    bridged = "engines" in defaults(env_class(choices["env"]))
    if scale not in ACCELERATORS or not (own or bridged):
        return scaled
    # The preset's batch is not for this game: it has one of its own, or each game is an engine.
    network = {"model": scaled["model"], "algo": {"precision": scaled["algo"]["precision"]}}
    return merge(files, own or {}, network)
