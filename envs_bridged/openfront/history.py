"""A checkout's git history, which is only read: git writes nothing, and fetches nothing."""

import io
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rtsjax.base.errors import EngineError

COMMIT_ID = re.compile(r"[0-9a-f]{40}")
# A partial clone would fetch what it lacks. An older git knows only the second of these.
OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
READ_ONLY = ("--no-optional-locks", "--no-replace-objects", "-c", "core.fsmonitor=")


class GitError(EngineError):
    """Git could not answer. The text is the cause, without a full stop."""


class History:
    """Of the repository whose top is `folder`. Commits are full ids, and paths are from the top."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def head(self) -> str:
        return self._git("rev-parse", "--verify", "HEAD").decode().strip()

    def edited(self, paths: Sequence[str]) -> bool:
        """Whether a tracked file there differs from HEAD's. One that is absent does not."""
        status = self._git("status", "--porcelain", "--no-renames", "-uno", "--", *paths)
        return any(b"D" not in line[:2] for line in status.splitlines())

    def has(self, commit: str) -> bool:
        self.head()  # Tells a broken repository from one that lacks the commit.
        try:
            return self._git("cat-file", "-t", _checked(commit)) == b"commit\n"
        except GitError:
            return False

    def export(self, commit: str, pattern: str, target: Path) -> None:
        """Write the commit's files whose whole paths match a regular expression under `target`."""
        files = {path: blob for path, blob in self._files(commit) if re.fullmatch(pattern, path)}
        blobs = "".join(f"{blob}\n" for blob in files.values())
        answers = io.BytesIO(self._git("cat-file", "--batch", given=blobs.encode()))
        for path in files:
            size = answers.readline().split()[-1]
            if size == b"missing":
                raise GitError(f"{path} is missing")
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            (target / path).write_bytes(answers.read(int(size)))
            answers.readline()

    def _files(self, commit: str) -> list[tuple[str, str]]:
        """The path and the blob of each plain file."""
        listing = os.fsdecode(self._git("ls-tree", "-r", "-z", _checked(commit)))
        entries = re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)\0", listing)
        return [
            (path, blob)
            for mode, blob, path in entries
            if mode.startswith("100") and ".." not in Path(path).parts
        ]

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        if not (self.folder / ".git").exists():
            raise GitError("it has no .git")
        # GIT_DIR and its like, as in a hook, would name another repository.
        ours = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        ours |= OFFLINE | {"GIT_CEILING_DIRECTORIES": str(self.folder.parent)}
        command = ["git", "-C", str(self.folder), *READ_ONLY, *arguments]
        try:
            done = subprocess.run(command, input=given, env=ours, capture_output=True)
        except OSError as error:
            raise GitError(f"git cannot be run: {error.strerror}") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise GitError(f"git says {said[:300]!r}")
        return done.stdout


def _checked(commit: str) -> str:
    """Git would take other text for an option or a branch."""
    if not COMMIT_ID.fullmatch(commit):
        raise ValueError(f"{commit!r:.50} is not the id of a commit.")
    return commit
