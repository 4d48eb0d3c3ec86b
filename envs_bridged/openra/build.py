"""The bridge, compiled against the user's install on first use."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from rtsjax.base.errors import EngineError

from . import layout
from .install import ENGINE, TESTED, Install, newest

SOURCES = Path(__file__).with_name("bridge")
REFERENCES = (ENGINE, "OpenRA.Mods.Common.dll", "Eluant.dll")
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
RULES = "World:\n\t-LoadWidgetAtGameStart:\n\tWitness:\nPlayer:\n\tPlayerWitness:\n"
# Names that only some versions of the engine have. Each that it has is defined for Versions.cs.
PROBES = ("CursorProvider", "FluentProvider", "GetOrCreate", "InitializeDepthBuffer")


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
    (folder / "mod.yaml").write_text(_manifest(install), "utf-8")
    for path in install.binaries.glob("OpenRA.Mods.*.dll"):  # A mod's must all be in one folder.
        shutil.copyfile(path, folder / path.name)
    _compile(install, folder)


def _manifest(install: Install) -> str:
    """The mod's, with our assembly and rules. Neither is part of the synchronised game."""
    text = install.manifest.read_text("utf-8-sig")
    text = re.sub(r"(?m)^SpriteFormats:", "SpriteFormats: StandIn,", text)
    text = re.sub(r"(?m)^Assemblies:[ \t]*$", rf"Assemblies:\n\t^BinDir|{ASSEMBLY}", text)
    text = re.sub(r"(?m)^Assemblies:[ \t]*(?=\S)", f"Assemblies: {ASSEMBLY}, ", text)
    return text + "\nRules:\n\trtsjax|world.yaml\n"


def _compile(install: Install, folder: Path) -> None:
    engine = (install.binaries / ENGINE).read_bytes()
    defined = [f"-define:{name}" for name in PROBES if f"{name}\0".encode() in engine]
    system = newest(install.dotnet, "shared/Microsoft.NETCore.App/*") or install.dotnet
    libraries = [path for path in system.glob("System*.dll") if "Native" not in path.name]
    libraries += [system / "netstandard.dll", system / "Microsoft.Win32.Primitives.dll"]
    libraries += [install.binaries / name for name in REFERENCES]
    compiler = newest(install.dotnet, "sdk/*/Roslyn/bincore/csc.dll")
    command = [install.dotnet / "dotnet", compiler, "-nologo", "-target:library", "-optimize+"]
    command += ["-unsafe", "-warn:0", f"-out:{ASSEMBLY}", *(f'-r:"{path}"' for path in libraries)]
    command += [*defined, "Layout.cs", *(f'"{path}"' for path in sorted(SOURCES.glob("*.cs")))]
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
