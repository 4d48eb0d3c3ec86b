"""The config that a run goes on with: what it stored, and what the user says now."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.base.passwords import is_password
from rtsjax.config import flatten, former_settings, merge, options, plain
from rtsjax.config.schema import defaults
from rtsjax.config.tree import overlaps, place_of, unflatten
from rtsjax.env import off_cluster
from rtsjax.runtime import devices
from rtsjax.store.run import has_progress, read_config

Keys = dict[str, Any]  # A config or a part of one, as plain values by key.
Files = Callable[[Keys], Keys]  # A command's keys in the chosen presets.
ONE_START = ("run_dir", "profile", "distributed", "given")  # No later start takes these up.


@dataclass
class StoredRun:
    """What the earlier starts of a run have left. A new run has nothing."""

    config: Keys = field(default_factory=dict)  # That of its last start.
    choices: dict[str, str] = field(default_factory=dict)  # The presets that its commands named.
    keys: list[str] = field(default_factory=list)  # The keys that its commands named.

    @classmethod
    def of(cls, run_dir: Any, schema: type, env: Any) -> "StoredRun":
        """A run of another game gives nothing, and is refused when it is opened."""
        run = Path(str(run_dir)).expanduser()
        if not (run_dir and has_progress(run)):
            return cls()
        config = read_config(run)
        if config.keys() - {each.name for each in dataclasses.fields(schema)}:
            raise UserError(
                f"{run} holds a run of another command. Resume it with that one, "
                "or choose another run_dir."
            )
        if env not in (None, config["env"]["name"]):
            return cls()
        config["env"] = former_settings(config["env"]["name"]) | off_cluster(config["env"])
        given = config.get("given", [])
        named = (each.split("=", 1) for each in given if "=" in each)
        choices = {group: name for group, name in named if name in options(group)}
        keys = [each for each in given if "=" not in each]
        keys += [key for key, value in flatten(config).items() if is_password(key) and value]
        return cls(config, choices | {"env": config["env"]["name"]}, keys)

    def given(self, choices: Keys, values: Keys) -> list[str]:
        """The run's next `given`."""
        if "given" in values:
            raise UserError("given is a run's own record of its keys. Leave it out.")
        keys = (key for key in flatten(values) if key.partition(".")[0] not in ONE_START)
        named = (f"{group}={name}" for group, name in choices.items())
        return sorted({*self.keys, *map(str, keys), *named})

    def base(self, schema: type, values: Keys, files: Keys, before: Keys) -> Keys:
        """What goes under the arguments in `values`.

        That is the stored config, with what `files` say in the user's own words or because of a
        newly named preset. `before` is what they say with the earlier presets.
        """
        kept = {key: value for key, value in self.config.items() if key not in ONE_START}
        if "total_steps" in values:  # An earlier start's limit does not cut this length short.
            kept["max_minutes"] = None
        if (kept["devices"] or 0) > devices.count():
            kept["devices"] = None
        stored = flatten(kept)
        now, then = (flatten(defaults(schema)) | flatten(each) for each in (files, before))
        own = {key: value for key, value in flatten(files).items() if place_of(key)}
        if "given" not in self.config:  # It has no record, so a difference may be an argument's.
            self.keys += [key for key in own if plain(own[key]) != stored.get(key)]
        for key in filter(is_password, self.keys):
            if not (stored.get(key) or key in flatten(values)):
                raise UserError(
                    f"The run was given {key}, which is not stored. Give it again, "
                    f"or an empty {key}= for none."
                )
        said = {key: now[key] for key in now if now[key] != then.get(key) and key not in own} | own
        # What an argument has set, even in part, still wins over a file.
        changes = {key: value for key, value in said.items() if not overlaps(key, self.keys)}
        return merge(kept, unflatten(changes), {"run_dir": files["run_dir"]})
