"""Where the user's OpenRA, its art and .NET are."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from rtsjax.base.errors import EngineError, check_choice

TESTED = ("release-20231010", "release-20250330")
FROM_SOURCE = "{DEV_VERSION}"  # What a build from source calls itself, of whichever commit.
ENGINE = "OpenRA.Game.dll"
WANTED = "the extracted AppImage, the macOS app, the installed folder or a build from source"


class Install(NamedTuple):
    root: Path
    binaries: Path
    mod: str
    version: str
    dotnet: Path  # The folder that holds the program.
    support: Path  # Where the game keeps the user's art.

    @property
    def manifest(self) -> Path:
        return self.root / "mods" / self.mod / "mod.yaml"


def find(mod: str) -> Install:
    if not (given := os.environ.get("OPENRA_DIR")):
        raise EngineError(f"OPENRA_DIR is not set. Set it to {WANTED}. See docs/openra.md.")
    root = _root(given)
    mods = sorted(path.parent.name for path in root.glob("mods/*/mod.yaml"))
    check_choice("env.mod", mod, mods)
    text = (root / "mods" / mod / "mod.yaml").read_text("utf-8-sig")
    version = re.search(r"(?m)^\s+Version:\s*(.*?)\s*$", text)
    return Install(
        root=root,
        binaries=_binaries(root, given),
        mod=mod,
        version=version[1] if version else "unknown",
        dotnet=_dotnet(),
        support=_support(root),
    )


def _root(given: str) -> Path:
    """The folder that holds mods/."""
    top = Path(given).expanduser().resolve()
    if top.is_file():
        raise EngineError(
            f"OPENRA_DIR={given} is a file. Run an AppImage with --appimage-extract, or copy the "
            "app out of a disk image, and name the folder that this makes."
        )
    appimage = "usr/lib/openra"
    for inside in ("", appimage, f"squashfs-root/{appimage}", "Contents/Resources", "Resources"):
        if any((top / inside).glob("mods/*/mod.yaml")):
            return top / inside
    raise EngineError(f"OPENRA_DIR={given} has no mods/*/mod.yaml. Set it to {WANTED}.")


def _binaries(root: Path, given: str) -> Path:
    processor = "arm64" if platform.machine() in ("arm64", "aarch64") else "x86_64"
    for place in (root, root / "bin", root.parent / "MacOS" / processor):
        if (place / ENGINE).is_file():
            return place
    raise EngineError(f"OPENRA_DIR={given} has no {ENGINE}. Set it to {WANTED}.")


def _dotnet() -> Path:
    program = shutil.which("dotnet")
    places = [os.environ.get("DOTNET_ROOT"), program and Path(program).resolve().parent]
    places += [Path(sys.prefix, "lib", "dotnet"), Path.home() / ".dotnet"]
    for place in map(Path, filter(None, places)):
        if newest(place, "sdk/*/Roslyn/bincore/csc.dll"):
            return place.resolve()
    raise EngineError(
        "OpenRA's bridge needs the .NET 8 SDK, and there is none under DOTNET_ROOT or on the PATH. "
        "Install it, as with `conda install -c conda-forge dotnet-sdk=8`, and set DOTNET_ROOT."
    )


def newest(root: Path, pattern: str) -> Path | None:
    """Of version 8 if there is one, or else of the nearest later version."""

    def version(path: Path) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", str(path.relative_to(root)))] or [0]

    usable = [path for path in root.glob(pattern) if version(path)[0] >= 8]
    return max(usable, key=lambda path: (-version(path)[0], version(path)), default=None)


def _support(root: Path) -> Path:
    if given := os.environ.get("OPENRA_SUPPORT_DIR"):
        if not (path := Path(given).expanduser().resolve()).is_dir():
            raise EngineError(f"OPENRA_SUPPORT_DIR={given} is no folder. It should hold Content/.")
        return path
    home = Path.home()
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "openra"
    places = [
        root / "Support",
        usual,
        home / ".openra",
        home / "Library/Application Support/OpenRA",
        Path(os.environ.get("APPDATA") or home / "AppData/Roaming", "OpenRA"),
    ]
    return next((place for place in places if (place / "Content").is_dir()), usual)
