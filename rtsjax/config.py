"""From `key=value` arguments to checked, typed configs."""

import difflib
import json
import os
import pkgutil
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import hydra
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from .arguments import argument as argument
from .env import Env
from .errors import UserError, check_choice

Schema = TypeVar("Schema")
# Their values stay text, even if they look like numbers: a folder may be called 1.10.
TEXT = re.compile(
    r"run_dir|run|init|teacher|autoencoder|data|cache|out|(env\.)?replays|fallback|agent|game|name"
    r"|profile|goals\.file|env\.map_dir|adapters\..*"
)


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """Hydra-style overrides, as values by dotted key."""
    values: dict[str, Any] = {}
    for given in arguments:
        key, equals, text = given.lstrip("+").partition("=")
        if not (key and equals):
            raise UserError(f"Expected key=value, not {given!r}. See --help.")
        try:
            override = OverridesParser.create().parse_override(f"key={text}")
            values[key] = text if override.is_sweep_override() else override.value()
        except HydraException:  # Paths may hold what Hydra's grammar does not.
            listed = text.startswith("[") and text.endswith("]")
            values[key] = [item.strip() for item in text[1:-1].split(",")] if listed else text
        if isinstance(values[key], float) and values[key].is_integer():
            values[key] = int(values[key])  # So that total_steps=1e6 works.
        if TEXT.fullmatch(key) and isinstance(values[key], int | float):
            values[key] = text
    return values


def build(
    schema: type[Schema], values: Mapping[str, Any], base: Any = None, prefix: str = ""
) -> Schema:
    """An instance of a dataclass: its defaults, then `base`, then `values` by dotted key."""
    config, key = OmegaConf.structured(schema), ""
    try:
        _unfreeze(config)
        config.merge_with(base or {})
        defaults = flatten(OmegaConf.to_container(config))
        for key, value in values.items():
            inside = [prefix + other for other in defaults if other.startswith(f"{key}.")]
            if inside and not isinstance(value, dict):
                raise UserError(f"{prefix}{key} is a group. Set one of: {', '.join(inside)}.")
            OmegaConf.update(config, key, value)
        key = ""
        return OmegaConf.to_object(config)  # type: ignore[return-value]
    except (ConfigKeyError, ConfigAttributeError) as error:
        key, known = key or str(error.full_key), flatten(OmegaConf.to_container(config))
        close = difflib.get_close_matches(key, known, 1)
        hint = f"Did you mean {prefix}{close[0]}?" if close else "See --help for the keys."
        raise UserError(f"Unknown key {prefix}{key}. {hint}") from None
    except (OmegaConfBaseException, TypeError, ValueError) as error:
        key = key or getattr(error, "full_key", "")
        raise UserError(f"Bad value for {prefix}{key}: {str(error).splitlines()[0]}") from None


def _unfreeze(config: Any) -> None:
    OmegaConf.set_readonly(config, False)
    for key in config:
        if not OmegaConf.is_missing(config, key) and OmegaConf.is_dict(config[key]):
            _unfreeze(config[key])


def flatten(tree: Any, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def options(group: str) -> list[str]:
    folders = [resources.files("rtsjax.configs") / group, *(f / group for f in _own_folders())]
    names = [file.name for folder in folders if folder.is_dir() for file in folder.iterdir()]
    return sorted({name.removesuffix(".yaml") for name in names if name.endswith(".yaml")})


def _own_folders() -> list[Path]:
    """Users add games and presets in folders of their own, laid out like `configs/`."""
    listed = os.environ.get("RTSJAX_CONFIGS", "").split(os.pathsep)
    return [Path(folder).resolve() for folder in listed if folder]


def compose(choices: Mapping[str, Any]) -> dict[str, Any]:
    """What the chosen file of each config group says."""
    env_name(choices)
    for group, name in choices.items():
        check_choice(group, name, options(group))
    folders = json.dumps([f"file://{folder}" for folder in _own_folders()], ensure_ascii=False)
    overrides = [f"hydra.searchpath={folders}", *(f"{g}={name}" for g, name in choices.items())]
    try:
        with hydra.initialize_config_module("rtsjax.configs", version_base="1.3"):
            composed = hydra.compose("train", overrides)
    except (HydraException, yaml.YAMLError, ValueError) as error:
        raise UserError(f"Cannot read the config: {' '.join(str(error).split())}") from None
    return OmegaConf.to_container(composed)  # type: ignore[return-value]


def env_name(values: Mapping[str, Any]) -> str:
    if "env" not in values:
        raise UserError(f"Name a game with env=NAME, one of: {', '.join(options('env'))}.")
    check_choice("env", values["env"], options("env"))
    return values["env"]


def take_group(values: dict[str, Any], group: str) -> dict[str, Any]:
    """Remove the keys under `group.` from `values`, and return them without that prefix."""
    keys = [key for key in values if key.startswith(f"{group}.")]
    return {key.removeprefix(f"{group}."): values.pop(key) for key in keys}


def make_env(name: str, values: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> Env:
    """The env called `name`, with the settings in `base` and then those in `values`.

    Only the installed config names the class. A stored file never chooses what is imported.
    """
    config = compose({"env": name})["env"]
    try:
        schema = pkgutil.resolve_name(target := config.pop("_target_", ""))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {target!r}, the _target_ of env={name}: {error}. "
            "Correct it, or put its folder on PYTHONPATH."
        ) from None
    return build(schema, values, OmegaConf.merge(config, dict(base or {})), prefix="env.")
