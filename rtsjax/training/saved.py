"""What `config=` names: a run's config.yaml, the output of `--cfg`, or a file with some keys."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.base.files import check_version
from rtsjax.config import documents, flatten, former_settings, merge, options, plain
from rtsjax.config.groups import PRESET_GROUPS
from rtsjax.config.scalars import as_text, refuse_url
from rtsjax.config.tree import overlaps, unflatten
from rtsjax.env import off_cluster
from rtsjax.store.run import CONFIG, FORMAT_VERSION

from .resuming import Files, Keys

NOT_READ = ("format_version", "given", "profile", "distributed")  # They were about one start.
RECIPE = ("algo", "model", "search")


@dataclass
class SavedConfig:
    keys: Keys = field(default_factory=dict)
    presets: dict[str, str] = field(default_factory=dict)  # Written as `model: transformer`.
    env: str | None = None
    of_a_run: bool = False  # Then a key that it lacks is newer, and its run did without.

    @classmethod
    def read(cls, path: Any) -> "SavedConfig":
        """A run's folder stands for its config."""
        if path is None:
            return cls()
        refuse_url("config", text := as_text("config", path))
        file = Path(text).expanduser()
        file = file / CONFIG if file.is_dir() else file
        keys, _ = documents.read(file)
        if of_a_run := "format_version" in keys:
            check_version(file, plain(keys), FORMAT_VERSION, "the config of an rtsjax run")
        if "defaults" in keys:
            raise UserError(
                f"{file} has `defaults`, as a preset does. Write `GROUP: NAME` instead."
            )
        groups = [group for group in PRESET_GROUPS if isinstance(keys.get(group), str)]
        presets = {group: str(keys.pop(group)) for group in groups}
        keys = {key: value for key, value in keys.items() if key not in NOT_READ}
        settings = keys.get("env")
        name = settings.pop("name", None) if isinstance(settings, dict) else None
        if of_a_run and name:
            keys["env"] = former_settings(str(name)) | off_cluster(keys["env"])
        return cls(keys, presets, presets.pop("env", name and str(name)), of_a_run)

    def over(self, files: Files, choices: Keys) -> Keys:
        """What the `files` say, under these keys. A named preset decides its group's keys."""
        chosen = files(self.presets | choices)
        if not self.keys:
            return chosen
        groups = choices.keys() - {"env"}
        decided = [key for group in groups for key in _keys_of(group, files, choices["env"])]
        own = flatten(self.keys)
        if self.of_a_run:
            usual = flatten(chosen)
            newer = [k for k in usual if overlaps(k, RECIPE) and not overlaps(k, decided)]
            chosen = unflatten({key: usual[key] for key in usual if key not in newer})
        return merge(chosen, unflatten({k: own[k] for k in own if not overlaps(k, decided)}))


def _keys_of(group: str, files: Files, env: str) -> list[str]:
    """Those in which the presets of a group differ, since the file may stem from any of them."""
    if group == "model":  # Each is a whole network.
        return [group]
    presets = [flatten(files({"env": env, group: name})) for name in options(group)]
    keys = {key for preset in presets for key, value in preset.items() if value != {}}
    return [key for key in keys if any(each.get(key) != presets[0].get(key) for each in presets)]
