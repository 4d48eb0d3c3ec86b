"""Which config files there are, and how the chosen ones combine."""

import functools
import os
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from rtsjax.base import imports
from rtsjax.base.errors import UserError, check_choice

from . import documents
from .scalars import as_switch, refuse_url, shown
from .schema import unknown_key
from .tree import Key, flatten, merge, nested, place_of, plain

VARIABLE = "RTSJAX_CONFIGS"
SUFFIXES = (".yaml", ".yml")
GLOBAL = "_global_"
PRESET_GROUPS = ("env", "algo", "model", "scale", "curriculum", "league")
# What a file may hold at its top: the keys of `train` and `imitate`, whose classes build on this.
GROUP_KEYS = (
    *("env", "algo", "model", "lora", "scale", "curriculum", "league", "goals", "levels", "eval"),
    *("held_out", "live", "checkpoint", "log", "distributed", "search"),
)
VALUE_KEYS = (
    *("run_dir", "seed", "devices", "total_steps", "max_minutes", "profile", "deterministic"),
    *("init", "init_heads", "init_optimizer", "autoencoder", "teacher", "opponent", "temperature"),
    *("data", "cache", "workers", "winners_only", "min_moves", "goal_share"),
)
SECTIONS = ("accelerator", "imitate")  # They hold keys of a run, for one kind of run.


def options(group: str) -> list[str]:
    return sorted({file.stem for folder in _folders() for file in _files(folder / group)})


def _check_option(group: str, name: Any) -> None:
    try:
        check_choice(group, name, options(group))
    except UserError as error:
        own = _folders()[:-1]
        hint = f" There is no {group}/{name}.yaml in {', '.join(map(str, own))}." if own else ""
        raise UserError(f"{error}{hint}") from None


def env_name(values: Mapping[str, Any]) -> str:
    if "env" not in values:
        raise UserError(f"Name a game with env=NAME, one of: {', '.join(options('env'))}.")
    if not _is_class(values["env"]):
        _check_option("env", values["env"])
    return str(values["env"])


def _is_class(env: Any) -> bool:
    """Whether an env is named by its class's import path, and not by a file."""
    return imports.is_path(env) and env not in options("env") and not env.endswith(SUFFIXES)


def target_of(env: str) -> Any:
    """The class that rtsjax's own file of this name gives, if there is one."""
    file = _installed() / "env" / f"{env}.yaml"
    return documents.read(file)[0]["env"]["_target_"] if file.is_file() else None


def _inherited_preset(path: str) -> str | None:
    """A class takes the presets of the nearest of rtsjax's games that it extends."""
    names = {target_of(name): name for name in options("env")}
    lineage = getattr(imports.load("env", path), "__mro__", ())
    paths = (f"{each.__module__}.{each.__qualname__}" for each in lineage)
    return next((names[each] for each in paths if each in names), None)


def sources(group: str, name: str) -> list[Path]:
    """The files of that name, from the one that wins to rtsjax's own."""
    found = []
    for folder in _folders():
        files = [file for file in _files(folder / group) if file.stem == name]
        if len(files) > 1:
            raise UserError(f"{group}={name} is ambiguous: keep {' or '.join(map(str, files))}.")
        found += files
    return found


def compose(choices: Mapping[str, Any]) -> dict[str, Any]:
    """What the chosen file of each group says. `build` gives the user's values their types."""
    target = {}
    if _is_class(env := env_name(choices)):
        target = {"env": {"_target_": env}}
        choices = {**choices, "env": _inherited_preset(env)}
    for group, name in choices.items():
        if name or group != "env":
            _check_option(group, name)
    root, _ = documents.read(_installed() / "train.yaml")
    usual = plain(merge(*(entry for entry in root["defaults"] if entry != "_self_")))
    chosen = usual | dict(choices)
    for _ in usual:  # A file may choose another group's file, which may do the same.
        overlays = {group: _overlays(group, name) for group, name in chosen.items() if name}
        overrides = [overlay.overrides for own in overlays.values() for overlay in own]
        overridden = merge(usual, *overrides, choices)
        if overridden == chosen:
            break
        chosen = overridden
    else:
        raise UserError(f"The files in {VARIABLE} override each other's choices in a circle.")
    for group, own in overlays.items():
        for overlay in own:
            if _is_users(overlay.file):
                _check(overlay, group)
    return merge({"scale": {}}, *(overlay.tree for overlay in _in_order(overlays)), target)


@functools.cache
def _installed() -> Path:
    return Path(str(resources.files("rtsjax.configs"))).resolve()


@functools.cache
def _groups() -> list[str]:
    return sorted(folder.name for folder in _installed().iterdir() if _files(folder))


def _folders() -> list[Path]:
    """Users add games and presets in folders of their own, laid out like `configs/`."""
    listed = os.environ.get(VARIABLE, "")
    refuse_url(VARIABLE, listed)
    own = [Path(name).expanduser().resolve() for name in listed.split(os.pathsep) if name]
    groups = _groups()
    for folder in own:
        if not folder.is_dir():
            advice = f"It lists folders, with `{os.pathsep}` between them."
            raise UserError(f"{VARIABLE} names {folder}, which is not a folder. {advice}")
        if folder.name in groups and _files(folder) and not any(_files(folder / g) for g in groups):
            raise UserError(f"{VARIABLE} names the group {folder}. Name {folder.parent} instead.")
    return [*dict.fromkeys(folder for folder in own if folder != _installed()), _installed()]


def _files(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [f for f in files if f.suffix.lower() in SUFFIXES and not f.name.startswith(".")]


class _Overlay(NamedTuple):
    file: Path
    tree: dict[str, Any]  # From the top of a run's keys.
    overrides: dict[str, str | None]  # What it chooses for other groups.


def _is_users(file: Path) -> bool:
    return not file.is_relative_to(_installed())


def _in_order(overlays: dict[str, list[_Overlay]]) -> Iterator[_Overlay]:
    """That of the groups, but what rtsjax has tuned for an env yields to the user's algorithm."""
    waiting: list[_Overlay] = []
    for group, own in overlays.items():
        first = next((at for at, overlay in enumerate(own) if _is_users(overlay.file)), len(own))
        yield from own[:first]
        waiting += own[first:]
        if group not in ("curriculum", "algo"):
            yield from waiting
            waiting = []


def _overlays(
    group: str, name: str, package: str | None = None, chain: tuple[Path, ...] = ()
) -> list[_Overlay]:
    """An option's file, its `defaults` and the file of its name beneath it, with the winner last.

    `chain` is the files that have led here, so one that names itself gets the one beneath.
    """
    file, *beneath = [file for file in sources(group, name) if file not in chain]
    chain = (*chain, file)
    tree, header = documents.read(file)
    entries = tree.pop("defaults", None) or []
    if not isinstance(entries, list):
        raise UserError(f"defaults must be a list, not {shown(entries)}. See {file}.")
    own = _package(group, tree, header) if package is None else package
    for key in tree:
        if header is None and isinstance(key, Key):
            key.package = own
    tree = nested(own.split(".") if own else [], tree)
    overlays = []
    for entry in entries if "_self_" in entries else [*entries, "_self_"]:
        if entry == "_self_":
            overlays.append(_Overlay(file, tree if _is_users(file) else plain(tree), {}))
            continue
        try:
            found = _entry(entry, group, chain)
        except UserError as error:
            raise UserError(f"In the defaults of {file}: {error}") from None
        if found.overrides:
            overlays.append(_Overlay(file, {}, {found.group: found.name}))
        elif found.name is not None:
            inherited = package if found.group == group else None
            inner = inherited if found.package is None else _within(own, found.package)
            overlays += _overlays(found.group, found.name, inner, chain)
    if not beneath or any(overlay.file == beneath[0] for overlay in overlays):
        return overlays
    base = _overlays(group, name, package, chain)
    return [*base, *overlays] if _target(overlays) in (None, _target(base)) else overlays


def _target(overlays: list[_Overlay]) -> Any:
    return flatten(merge(*(overlay.tree for overlay in overlays))).get("env._target_")


class _Entry(NamedTuple):
    """A line of `defaults`: `NAME`, `/GROUP/NAME@PACKAGE` or `[override|optional] /GROUP: NAME`."""

    group: str
    name: str | None
    package: str | None
    overrides: bool


def _entry(entry: Any, group: str, chain: tuple[Path, ...]) -> _Entry:
    keywords: list[str] = []
    if isinstance(entry, str):
        path, at, package = entry.partition("@")
        folder, slash, name = path.rpartition("/")
        folder = folder or slash
    elif isinstance(entry, dict) and len(entry) == 1 and next(iter(entry)).strip():
        ((key, name),) = entry.items()
        *keywords, path = key.split()
        folder, at, package = path.partition("@")
    else:
        raise UserError(f"{shown(entry)} is neither `NAME` nor `GROUP: NAME`.")
    for keyword in keywords:
        check_choice("A word before a group", keyword, ("override", "optional"))
    overrides = "override" in keywords
    group = (folder if overrides or folder.startswith("/") else f"{group}/{folder}").strip("/")
    if overrides:
        check_choice("The group to override", group, _groups())
    if isinstance(name, str) and Path(name).suffix in SUFFIXES:
        name = Path(name).stem
    if name is None or ("optional" in keywords and name not in options(group)):
        return _Entry(group, None, None, overrides)
    if not options(group):
        raise UserError(f"There is no group {group}. One at the top is written /GROUP.")
    _check_option(group, name)
    if not overrides and set(sources(group, name)) <= set(chain):
        raise UserError(f"{group}/{name} includes itself.")
    return _Entry(group, name, package if at else None, overrides)


def _package(group: str, tree: dict[str, Any], header: str | None) -> str:
    """The dotted key under which a file's keys go."""
    own = group.replace("/", ".")
    if header is not None:
        return _within("", header.replace("_group_", own))
    # No group has a key of its own name, so such a file only lacks its header.
    return "" if isinstance(tree.get(group), dict) and "_target_" not in tree else own


def _within(package: str, inner: str) -> str:
    parts = [package, *inner.split(".")]
    parts = parts[parts.index(GLOBAL) + 1 :] if GLOBAL in parts else parts
    return ".".join(part for part in parts if part not in ("", "_here_"))


def _check(overlay: _Overlay, group: str) -> None:
    """Refuse what no command would look at, since each takes only its own keys from the files."""
    known = [*VALUE_KEYS, *GROUP_KEYS, *SECTIONS]
    groups = [*GROUP_KEYS, *SECTIONS]
    parts = {"": overlay.tree} | {f"{name}.": overlay.tree.get(name, {}) for name in SECTIONS}
    for prefix, part in parts.items():
        for key, value in part.items():
            try:
                if key not in known:
                    raise unknown_key(key, f"{prefix}{key}", [prefix + name for name in known])
                if key in groups and not isinstance(value, dict):
                    raise UserError(f"{prefix}{key} is a group of keys, not {shown(value)}.")
                if key == "env" and (prefix or group != "env"):
                    raise UserError(f"{prefix}env is read only from the top of an env's file.")
                if key == "scale" and "auto" in value:
                    value["auto"] = as_switch("scale.auto", value["auto"])
            except UserError as error:
                raise UserError(f"{error} See {place_of(key) or overlay.file}.") from None
