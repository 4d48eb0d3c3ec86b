"""Which paths hold a competition's agent, as opposed to a policy."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from rtsjax.store.run import CHECKPOINTS, CONFIG

SCRIPTS = ("main.py", "submission.py")  # What a folder's agent is called. The first one wins.
SUFFIXES = (".py", ".ipynb", ".zip", ".tar", ".tar.gz", ".tgz")
MAX_FOLDERS = 5_000  # A search for an agent's code goes no further.


def is_agent_file(name: str) -> bool:
    """Any file, or a folder that has code or an archive in it and is no policy."""
    path = Path(name).expanduser()
    return path.is_file() or (bool(name) and any(candidates(path)))


def candidates(folder: Path) -> Iterator[Path]:
    """The files under a folder that could be an agent. A policy's folder has none."""
    for parent, folders, files in itertools.islice(os.walk(folder), MAX_FOLDERS):
        if "pyvenv.cfg" in files or _is_policy(Path(parent)):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for name in sorted(files):
            if name.lower().endswith(SUFFIXES) and not name.startswith("."):
                yield Path(parent, name)


def _is_policy(folder: Path) -> bool:
    """A checkpoint, an orbax export or a run folder, whatever else has been put into it."""
    if any(folder.glob("meta/metadata")) or any(folder.glob(f"{CHECKPOINTS}/*/meta/metadata")):
        return True
    # Agents use these names too. Without a script beside them, the policy is unsaved or damaged.
    names = {entry.name for entry in folder.glob("*")}
    named_like_one = "checksums.json" in names or {CONFIG, CHECKPOINTS} <= names
    return named_like_one and names.isdisjoint(SCRIPTS)
