"""The user's OpenRA and .NET, and the bridge that is compiled against them on first use."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from rtsjax.base.errors import EngineError, check_choice

from . import layout

TESTED = ("release-20231010",)
SOURCES = Path(__file__).with_name("bridge")
REFERENCES = ("OpenRA.Game.dll", "OpenRA.Mods.Common.dll", "Eluant.dll")
ASSEMBLY = "RtsJax.dll"
QUIET = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1", "DOTNET_EnableDiagnostics": "0"}
RUNTIME = {
    "tfm": "net8.0",
    "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"},
    "rollForward": "Major",
    "configProperties": {
        "System.GC.Concurrent": False,  # A worker has one core.
        "System.Globalization.Invariant": True,
        "System.Globalization.PredefinedCulturesOnly": False,
        "System.Runtime.TieredPGO": False,
    },
}
# Added to a copy of the mod's manifest. None of it is part of the synchronised game.
MANIFEST = """
Packages:
\t^SupportDir|rules: rtsjax
Rules:
\trtsjax|world.yaml
Assemblies:
\t^SupportDir|RtsJax.dll
"""
RULES = "World:\n\t-LoadWidgetAtGameStart:\n\tWitness:\nPlayer:\n\tPlayerWitness:\n"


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
    wanted = "the folder that holds OpenRA's mods/, with its assemblies in it or in its bin/"
    if not (given := os.environ.get("OPENRA_DIR")):
        raise EngineError(f"OPENRA_DIR is not set. Set it to {wanted}. See docs/openra.md.")
    root = Path(given).expanduser().resolve()
    built = [each for each in (root, root / "bin") if (each / REFERENCES[0]).is_file()]
    mods = sorted(path.parent.name for path in root.glob("mods/*/mod.yaml"))
    if not (built and mods):
        lacking = REFERENCES[0] if mods else "mods/*/mod.yaml"
        raise EngineError(f"OPENRA_DIR={given} has no {lacking}. Set it to {wanted}.")
    check_choice("env.mod", mod, mods)
    text = (root / "mods" / mod / "mod.yaml").read_text("utf-8-sig")
    version = re.search(r"(?m)^\s+Version:\s*(.*?)\s*$", text)
    release = version[1] if version else "unknown"
    return Install(root, built[0], mod, version=release, dotnet=_dotnet(), support=_support(root))


def prepare(install: Install) -> Path:
    """The folder that holds the compiled bridge. The engine takes it for its support folder."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rtsjax" / "openra"
    folder = home / _fingerprint(install)
    if folder.is_dir():
        return folder
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "lock"), tempfile.TemporaryDirectory(dir=home) as scratch:
            if not folder.is_dir():
                _build(install, draft := Path(scratch, "draft"))
                draft.rename(folder)
    except OSError as error:
        raise EngineError(
            f"Cannot build OpenRA's bridge in {home}: {error}. XDG_CACHE_HOME moves that folder."
        ) from None
    return folder


def _dotnet() -> Path:
    program = shutil.which("dotnet")
    places = [os.environ.get("DOTNET_ROOT"), program and Path(program).resolve().parent]
    places += [Path(sys.prefix, "lib", "dotnet"), Path.home() / ".dotnet"]
    for place in map(Path, filter(None, places)):
        if _newest(place, "sdk/*/Roslyn/bincore/csc.dll"):
            return place.resolve()
    raise EngineError(
        "OpenRA's bridge needs the .NET 8 SDK, and there is none under DOTNET_ROOT or on the PATH. "
        "Install it, as with `conda install -c conda-forge dotnet-sdk=8`, and set DOTNET_ROOT."
    )


def _newest(root: Path, pattern: str) -> Path | None:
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


def _fingerprint(install: Install) -> str:
    mod = install.manifest.parent
    theirs = [*install.binaries.glob("OpenRA.*.dll"), *mod.glob("maps/*"), *mod.glob("*/*.yaml")]
    stats = [(path, path.stat()) for path in sorted([install.manifest, *theirs])]
    stamps = [(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats]
    ours = [path.read_bytes() for path in (*sorted(SOURCES.glob("*.cs")), Path(__file__))]
    inputs = install, (install.support / "Content").is_dir(), stamps, ours, layout.csharp()
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]


def _build(install: Install, folder: Path) -> None:
    (folder / "rules").mkdir(parents=True)
    (folder / "rules" / "world.yaml").write_text(RULES, "utf-8")
    (folder / "runtimeconfig.json").write_text(json.dumps({"runtimeOptions": RUNTIME}), "utf-8")
    (folder / "Layout.cs").write_text(layout.csharp(), "utf-8")
    if (art := install.support / "Content").is_dir():
        if sys.platform == "win32":  # Few of its users are allowed to make a symbolic link.
            import _winapi

            _winapi.CreateJunction(str(art), str(folder / "Content"))
        else:
            (folder / "Content").symlink_to(art)
    manifest = install.manifest.read_text("utf-8-sig")
    manifest = re.sub(r"(?m)^SpriteFormats:", "SpriteFormats: StandIn,", manifest)
    (folder / "mod.yaml").write_text(manifest + MANIFEST, "utf-8")

    system = _newest(install.dotnet, "shared/Microsoft.NETCore.App/*") or install.dotnet
    libraries = [path for path in system.glob("System*.dll") if "Native" not in path.name]
    libraries += [system / "netstandard.dll", system / "Microsoft.Win32.Primitives.dll"]
    libraries += [install.binaries / name for name in REFERENCES]
    compiler = _newest(install.dotnet, "sdk/*/Roslyn/bincore/csc.dll")
    command = [install.dotnet / "dotnet", compiler, "-nologo", "-target:library", "-optimize+"]
    command += ["-unsafe", "-warn:0", f"-out:{ASSEMBLY}", *(f'-r:"{path}"' for path in libraries)]
    command += ["Layout.cs", *(f'"{path}"' for path in sorted(SOURCES.glob("*.cs")))]
    environment = os.environ | QUIET | {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    done = subprocess.run(
        [*map(str, command)], cwd=folder, env=environment, capture_output=True, errors="replace"
    )
    if done.returncode:
        said = "\n".join((done.stdout + done.stderr).strip().splitlines()[:12])
        raise EngineError(
            f"The bridge does not compile against OpenRA {install.version} in {install.root}. "
            f"It is tested with {', '.join(TESTED)}. The compiler said:\n{said}"
        )
