"""The commands as functions. `keys` are a command's own, by dotted name or as nested dicts.

A mistake raises `UserError`. No setting of JAX changes.
"""

import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

from .arena.config import Evaluate
from .base import imports, malloc
from .base.errors import UserError
from .base.signals import Terminated
from .config import build, env_name, make_env, name_of, settings_of, take_group
from .config.groups import PRESET_GROUPS
from .config.tree import Bracketed, Key
from .exporting.config import Export

if TYPE_CHECKING:
    from .env import Env, SingleGame
    from .policy import Policy

    Game = str | Env | SingleGame

Keys = Mapping[str, Any]
Row = dict[str, Any]
Callbacks = Sequence[Callable[[Row], object]]
Location = str | PathLike[str]


@dataclass(frozen=True)
class Run:
    """A run that has ended or paused."""

    policy: "Policy" = field(repr=False)  # Its best checkpoint, or without evaluations its last.
    metrics: list[Row] = field(repr=False)  # A row for each update, earlier starts' included.
    run_dir: Path


def fit(env: "Game", keys: Keys | None = None, *, callbacks: Callbacks = ()) -> Run:
    """Train, or resume the run in `run_dir`. A class or function may stand for its import path.

    Each callback gets each update's row, and stops the run, saved, by returning true.
    Ctrl-C saves the run too, and then raises `KeyboardInterrupt`.
    """
    from .training import launch

    values, made = _training_keys("fit", env, keys, callbacks)
    with launch.joined(values), malloc.keeping_memory():
        config, made = launch.configure(values, made)
        _raise_signal(launch.train(config, made, callbacks).paused)
    return _ended(Path(config.run_dir))


def sweep(
    env: "Game", grid: Mapping[str, Sequence[Any]], keys: Keys, *, callbacks: Callbacks = ()
) -> list[Run]:
    """`fit` for each combination of the values in `grid`, in folders under `run_dir`."""
    from .training import launch
    from .training.sweep import sweep

    values, made = _training_keys("sweep", env, keys, callbacks)
    for key, options in grid.items():
        if isinstance(options, str | Mapping) or not hasattr(options, "__len__"):
            raise UserError(f"A sweep needs a list of values for {key}, not {options!r}.")
    options_by_key = {key: [*map(_plain, options)] for key, options in grid.items()}
    _refuse_namesakes([keys, grid])
    with launch.joined(values), malloc.keeping_memory():
        swept = sweep(values, options_by_key, made, callbacks)
    _raise_signal(swept.status)
    return [*map(_ended, swept.runs)]


def evaluate(
    env: "Game", agents: "Sequence[Location | Policy]", keys: Keys | None = None
) -> dict[str, Any]:
    """Play agents against each other, and return the report that `out` would hold."""
    imports.refuse_while_importing("evaluate")
    values = _values(keys)
    overrides = take_group(values, "env")
    made = _made(env)
    name = name_of(made) if made else env_name({"env": env})
    names = [*map(_agent_name, agents)] if isinstance(agents, list | tuple) else agents
    config = build(Evaluate, values | {"env": name, Key("agents"): names})

    from .arena.evaluation import evaluate  # After the config, whose mistakes should not wait.
    from .training.presets import stage_settings

    overrides = stage_settings(config) | overrides
    if made and overrides:
        made = make_env(name, overrides, settings_of(made))
    pairs = zip(agents, config.agents, strict=True)
    given = [agent if _is_policy(agent) else text for agent, text in pairs]
    return evaluate(config, overrides, made, given)


def export(
    policy: "Location | Policy", format: str, out: Location, keys: Keys | None = None
) -> Path:
    """Write a policy in the `format` kaggle, orbax or stablehlo, and return the path."""
    imports.refuse_while_importing("export")
    named = {"run": _agent_name(policy), "format": format, "out": out}
    config = build(Export, _values(keys) | {Key(key): value for key, value in named.items()})

    from .exporting.formats import export  # After the config, whose mistakes should not wait.

    return export(config, policy if _is_policy(policy) else None)


def compare(runs: Location | Sequence[Location], out: Location, keys: Keys | None = None) -> Path:
    """Write the page that compares runs, or the runs in some folders, and return its path."""
    from .comparing.comparison import compare

    imports.refuse_while_importing("compare")
    folders = [runs] if isinstance(runs, str | PathLike) else runs
    paths = [Path(folder).expanduser() for folder in folders]
    return compare(paths, _values(keys) | {Key("out"): _plain(out)})


def _training_keys(
    function: str, env: "Game", keys: Keys | None, callbacks: Callbacks
) -> tuple[dict[str, Any], "Env | None"]:
    imports.refuse_while_importing(function)
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise UserError(f"callbacks must be a list of functions, not {callbacks!r}.")
    values, made = _values(keys), _made(env)
    _refuse_namesakes(keys)
    if values.setdefault("env", env) != env:
        raise UserError("Give the env as the first argument, and not also among the keys.")
    return values, made


def _refuse_namesakes(keys: Any) -> None:
    """A run knows a class or a function by its name alone, which lambdas and closures may share."""
    import jax

    named: dict[str, Any] = {}
    for thing in filter(callable, jax.tree.leaves(keys)):
        if named.setdefault(path := imports.path_of(thing), thing) is not thing:
            raise UserError(f"Two of the keys' values are called {path}. Give each its own name.")


def _made(env: "Game") -> "Env | None":
    """None for a name."""
    if isinstance(env, str):
        return None

    from .env import Env, as_env

    if not isinstance(made := as_env(env), Env):
        hint = f" Call {env.__name__}() to make one." if isinstance(env, type) else ""
        raise UserError(f"env must be an Env, a SingleGame or an env's name, not {env!r}.{hint}")
    return made


def _values(keys: Keys | None, prefix: str = "") -> dict[str, Any]:
    """As `config.parse` gives them."""
    if not isinstance(keys, Mapping | None):
        raise UserError(f'keys must be a dict, such as {{"seed": 1}}, not {keys!r}.')
    values: dict[str, Any] = {}
    for name, value in (keys or {}).items():
        key = Key(f"{prefix}{name}")
        if isinstance(value, Mapping) and key in (*PRESET_GROUPS, "distributed"):
            values |= _values(value, f"{key}.")
        else:
            values[key] = _plain(value)
    return values


def _plain(value: Any) -> Any:
    """In the types that a config file can hold."""
    if isinstance(value, str | Bracketed):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple) and hasattr(value, "update"):
        raise UserError("Give an optimiser uncalled, as optax.adam. It gets algo.learning_rate.")
    if isinstance(value, list | tuple | range):
        return [*map(_plain, value)]
    if callable(value):
        return imports.path_of(value)
    if _is_policy(value):
        return value.checkpoint or value.name
    if isinstance(value, PathLike):
        return fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers and arrays.


def _is_policy(value: Any) -> "TypeGuard[Policy]":
    return hasattr(value, "stored")  # Its module is slow to import.


def _agent_name(agent: "Location | Policy") -> Any:
    return agent.name if _is_policy(agent) else _plain(agent)


def _ended(folder: Path) -> Run:
    from .policy import load
    from .store.metrics import read_metrics

    folder = folder.expanduser()
    policy = load(folder)
    classes = policy.network.encoder_class, policy.network.core_class  # A cell may redefine them.
    return Run(replace(policy, classes=classes), read_metrics(folder), folder)


def _raise_signal(status: int | None) -> None:
    if status:
        raise Terminated if status == 128 + signal.SIGTERM else KeyboardInterrupt
