"""A text without what tells who ran it, or where."""

import contextlib
import getpass
import re
import socket
from pathlib import Path

from envs_bridged.starcraft2 import install

# The folders of a path that begins at a root, a drive or the home folder. They may hold spaces.
FOLDERS = re.compile(r"""(?<![\w*/\\>])(?:[A-Za-z]:|~)?[/\\]+(?:[^/\\\n:'"]*[^/\\\s:'"][/\\]+)+""")
ADDRESS = re.compile(r"\b(?!127\.)\d{1,3}(?:\.\d{1,3}){3}\b")


def anonymous(text: str) -> str:
    """A path keeps only its last name, or what follows one of the game's installs."""
    for folder, name in sorted(_folders().items(), key=lambda item: -len(item[0])):
        parts = map(re.escape, re.split(r"[/\\]+", folder))
        text = re.sub(r"[/\\]+".join(parts) + r"(?!\w)", name, text, flags=re.IGNORECASE)
    text = FOLDERS.sub("<folder>/", text)
    for word, name in _names().items():
        alone = rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        text = re.sub(alone, name, text, flags=re.IGNORECASE)
    return ADDRESS.sub("<address>", text)


def _folders() -> dict[str, str]:
    found = {str(Path.home()): "~", str(Path.home().resolve()): "~"}
    found |= {str(root): f"<{variable}>" for variable, root in install.roots().items()}
    return {folder: name for folder, name in found.items() if Path(folder).name}


def _names() -> dict[str, str]:
    host = socket.gethostname()
    found = {host: "<host>", host.partition(".")[0]: "<host>"}
    found[Path.home().name] = "<user>"
    with contextlib.suppress(OSError, KeyError):  # A container's user may have no name.
        found[getpass.getuser()] = "<user>"
    return {word: name for word, name in found.items() if word}
