"""The user's StarCraft II: its installs, their builds, and its maps."""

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
VARIABLE = re.compile(r"SC2PATH(\d+_\d+_\d+)?")  # An older patch's install is as in SC2PATH4_8_3.
DOWNLOADS = sys.platform != "linux"  # Whether the game can fetch its older builds.
WANTED = "the folder that holds StarCraft II's Versions/ and Maps/"


class Version(NamedTuple):
    build: int
    data: str | None = None  # A hash. Without it, the game takes that of its newest patch.
    patch: str = ""  # Such as 4.8.3.

    @property
    def variable(self) -> str:
        """That which names this patch's own install."""
        return "SC2PATH" + self.patch.replace(".", "_")


class Program(NamedTuple):
    path: Path
    root: Path  # Of its install.


def roots() -> dict[str, Path]:
    """Every install, by the environment variable that names it."""
    named = sorted(name for name in os.environ if VARIABLE.fullmatch(name) and os.environ[name])
    return {name: Path(os.environ[name]).expanduser().resolve() for name in named}


def root() -> Path:
    """The install that plays games, and holds the maps."""
    if not (found := roots().get("SC2PATH")):
        raise EngineError(f"SC2PATH is not set. Set it to {WANTED}. See docs/starcraft2.md.")
    return found


def builds(variable: str) -> dict[int, Path]:
    """The programs of one install."""
    folder = root() if variable == "SC2PATH" else roots()[variable]
    found = folder.glob(f"Versions/Base*/{PROGRAM}")
    names = {path.relative_to(folder).parts[1].removeprefix("Base"): path for path in found}
    programs = {int(name): path for name, path in names.items() if name.isdecimal()}
    if not programs:
        problem = f"{variable}={folder} has no Versions/Base*/{PROGRAM}"
        raise EngineError(f"{problem}. Set it to {WANTED}.")
    return programs


def program(version: Version | None = None) -> Program:
    """By default, the newest in SC2PATH."""
    variable = _holder(version) if version else "SC2PATH"
    programs = builds(variable)
    path = programs[version.build if version else max(programs)]
    if not os.access(path, os.X_OK):
        raise EngineError(f"{path}, in {variable}, is not executable. Run chmod +x on it.")
    return Program(path, roots()[variable])


def _holder(version: Version) -> str:
    """The variable of the patch's own install, or else of the oldest that has its build.

    A later install may list the build, and yet lack that patch's data.
    """
    installs = {variable: builds(variable) for variable in roots() or ["SC2PATH"]}
    holders = [variable for variable, own in installs.items() if version.build in own]
    if version.variable in holders:
        return version.variable
    if holders:
        return min(holders, key=lambda variable: max(installs[variable]))
    present = sorted({build for own in installs.values() for build in own})
    advice = f"Set {version.variable} to an install of that patch"
    if DOWNLOADS:
        advice += ", or run `python -m envs_bridged.starcraft2.download` on the replay"
    raise UserError(
        f"It needs build {version.build} of the game, and there are only "
        f"{', '.join(map(str, present))}. {advice}."
    )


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
