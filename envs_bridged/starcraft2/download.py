"""Have StarCraft II download, from Blizzard, the older builds that some replays need.

    python -m envs_bridged.starcraft2.download REPLAY... [timeout=SECONDS]

A REPLAY is a file, or a folder to search for .SC2Replay files.
The builds go into SC2PATH. The game can do this on Windows and macOS, but not on Linux.
"""

import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from envs_bridged.engine import Seconds
from rtsjax import cli
from rtsjax.base.errors import EngineError, UserError
from rtsjax.config import build, parse

from . import install
from .client import Client, Lost
from .replays import files


@dataclass
class Download:
    timeout: Seconds = 3600.0  # Seconds that the download of one patch may take.


def _one_of_each_version(paths: list[Path]) -> dict[install.Version, Path]:
    found: dict[install.Version, Path] = {}
    for path in paths:
        try:
            found.setdefault(files.playable(path).version, path)
        except UserError as error:
            print(f"warning: Skipped: {error}", file=sys.stderr)
    return found


def _fetch(client: Client, version: install.Version, path: Path) -> bool:
    """Whether the build is there now. Even one that was may have lacked the patch's data."""
    print(f"Patch {version.patch}, build {version.build}: ", end="", flush=True)
    try:
        client.ask("replay_info", replay_data=files.read(path).data, download_data=True)
    except Lost:
        raise
    except EngineError as error:
        print(error)
        return False
    present = version.build in install.builds("SC2PATH")
    print("ready." if present else f"still missing. Open {path} once in the game itself.")
    return present


def _download(arguments: list[str]) -> int:
    named, keys = cli.paths_and_keys(arguments)
    options = build(Download, parse(keys))
    if not install.DOWNLOADS:
        raise UserError(
            "The game downloads nothing on Linux. Unpack Blizzard's package of each patch, and "
            "name it as in SC2PATH4_8_3=FOLDER."
        )
    if not (versions := _one_of_each_version(files.among(named))):
        raise UserError("Name some replays that the game can play, or a folder of them.")
    with closing(Client([], options.timeout)) as client:
        ready = [_fetch(client, version, path) for version, path in versions.items()]
    return 0 if all(ready) else 1


main = cli.Command(_download, __doc__, Download)

if __name__ == "__main__":
    raise SystemExit(main())
