"""Write reference.md from the config classes: `python docs/make_reference.py`."""

from collections.abc import Iterable
from pathlib import Path

from rtsjax.__main__ import COMMANDS
from rtsjax.cli.help import command_keys, env_keys
from rtsjax.config import options, sources
from rtsjax.config.groups import PRESET_GROUPS
from rtsjax.config.keys import KeyDoc

INTRODUCTION = """# Reference

Every key of every command and env. `rtsjax COMMAND env=NAME --help` prints the same.
This page is generated from the config classes by `python docs/make_reference.py`.

Write a key as `key=value`, a list as `'key=[a,b]'` and no value as `key=null`. The defaults here
are those before any [preset](#presets): an env's file changes some of them, and so does a GPU.
Add `--cfg` to `train`, `imitate` or `pretrain` to print the values that a run would use.
"""


def table(keys: Iterable[KeyDoc]) -> str:
    rows = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for key in keys:
        cells = f"`{key.name}`", key.type, key.default and f"`{key.default}`", key.meaning
        rows.append(f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |")
    return "\n".join(rows) + "\n"


def reference() -> str:
    parts = [INTRODUCTION]
    for_train = command_keys(COMMANDS["train"].keys)
    for name, command in COMMANDS.items():
        summary, *_ = command.usage.splitlines()
        keys = command_keys(command.keys)
        if name in ("imitate", "pretrain"):
            shared = dict.fromkeys(key.name.partition(".")[0] for key in keys if key in for_train)
            names = ", ".join(f"`{each}`" for each in shared)
            summary += f" It shares keys with [train](#train) under {names}. Its own are:"
            keys = [key for key in keys if key not in for_train]
        parts += [f"## {name}\n", f"{summary}\n", table(keys)]
    parts.append(
        "## Presets\n\n`GROUP=NAME` chooses a file, which lists the keys that it changes.\n"
    )
    for group in PRESET_GROUPS:
        files = [sources(group, name)[-1] for name in options(group)]
        links = ", ".join(f"[{file.stem}](../configs/{group}/{file.name})" for file in files)
        parts.append(f"- `{group}`: {links}")
    for name in options("env"):
        parts += [f"\n## env={name}\n", table(env_keys(name)).rstrip()]
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
