"""The user's StarCraft II: its builds and its maps."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from rtsjax.base.errors import EngineError, UserError

PROGRAMS = {"darwin": "SC2.app/Contents/MacOS/SC2", "win32": "SC2_x64.exe"}
PROGRAM = PROGRAMS.get(sys.platform, "SC2_x64")
MAP = ".SC2Map"
SUFFIX = ".SC2Replay"
WANTED = "the folder that holds StarCraft II's Versions/ and Maps/"


class Version(NamedTuple):
    build: int
    data: str | None = None  # A hash. Without it, the game takes that of its newest patch.


def root() -> Path:
    if not (given := os.environ.get("SC2PATH")):
        raise EngineError(f"SC2PATH is not set. Set it to {WANTED}. See docs/starcraft2.md.")
    return Path(given).expanduser().resolve()


def program(version: Version | None = None) -> Path:
    """By default, the newest."""
    found = root().glob(f"Versions/Base*/{PROGRAM}")
    names = {path.relative_to(root()).parts[1].removeprefix("Base"): path for path in found}
    builds = {int(name): path for name, path in names.items() if name.isdecimal()}
    if not builds:
        raise EngineError(f"SC2PATH={root()} has no Versions/Base*/{PROGRAM}. Set it to {WANTED}.")
    if version and version.build not in builds:
        raise UserError(
            f"It needs build {version.build} of the game, and SC2PATH={root()} has only "
            f"{', '.join(map(str, sorted(builds)))}."
        )
    path = builds[version.build if version else max(builds)]
    if not os.access(path, os.X_OK):
        raise EngineError(f"{path}, in SC2PATH, is not executable. Run chmod +x on it.")
    return path


def find_map(name: str) -> Path:
    """A file, or a path under Maps/, or else the last map of that name there, in any case."""
    if (path := Path(name).expanduser()).suffix.lower() == MAP.lower() and path.is_file():
        return path.resolve()
    wanted = name.replace("\\", "/").lower().removesuffix(MAP.lower())
    maps = {map_path(path): path for path in sorted(root().glob(f"[Mm]aps/**/*{MAP}"))}
    known = {re.sub(r"^\(\d\)", "", path.stem.lower()): path for path in maps.values()}
    known |= {path.stem.lower(): path for path in maps.values()}
    known |= {place.lower().removesuffix(MAP.lower()): path for place, path in maps.items()}
    if found := known.get(wanted) or known.get(wanted.rpartition("/")[2]):
        return found
    some = ", ".join(path.stem for path in [*maps.values()][:8]) or "none"
    raise UserError(f"There is no map {name!r} in Maps/ of SC2PATH={root()}. It has: {some}.")


def map_path(path: Path) -> str:
    """What a replay is to call a map. The game looks for that in Maps/."""
    inside = os.environ.get("SC2PATH") and root() in path.parents[1:]
    return "/".join(path.relative_to(root()).parts[1:]) if inside else path.name
