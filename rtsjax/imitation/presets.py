"""What `imitate` makes of the config files and its arguments."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rtsjax.config import former_settings, merge, parse
from rtsjax.env import Env
from rtsjax.training.presets import run_config, scaled_files
from rtsjax.training.resuming import Keys

from .config import Imitate
from .dataset import first_stamp

# Where cloning differs from `Algo` and from an env's file.
CLONING = {"entropy": {"start": 0, "end": 0}, "value_weight": 0.05, "win_weight": 0.01}


def imitate_config(arguments: Sequence[str], *, resume: bool = False) -> tuple[Imitate, Env]:
    values = parse(arguments)
    if "data" in values and not isinstance(values["data"], list):
        values["data"] = [values["data"]]
    return run_config(Imitate, values, partial(_files, values.get("data", [])), resume=resume)


def _files(data: list[str], choices: Keys) -> Keys:
    files = scaled_files(choices)
    own = files.pop("imitate", {})  # What an env's file changes for this command.
    files = merge(files, {"run_dir": f"runs/{choices['env']}_clone", "algo": CLONING}, own)
    for name in data:  # A cache that is older than a setting decides it.
        if stamp := first_stamp(Path(str(name)).expanduser()):
            former = former_settings(choices["env"])
            files["env"] |= {key: former[key] for key in former if f"env.{key}" not in stamp}
    keys = {each.name for each in dataclasses.fields(Imitate)}
    return {key: value for key, value in files.items() if key in keys}
