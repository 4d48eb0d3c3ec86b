"""The engine's code and maps at one commit: the checkout's own, or a copy from its history."""

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from rtsjax.base.errors import EngineError

from .history import GitError, History

PINNED = "22c873cf556918da1f8b46698166356b902d5246"  # The native rules follow this commit.
FINGERPRINT = "257a25771c804d86e5422ade8b34b72c827d0e77f28e9313d931afd89dc0ca36"  # Of PINNED.
UNNAMED = "DEV"  # What the engine's records have in place of a commit.
RULES = ("src/core", "resources/maps", ":(glob)resources/*.json")  # These decide a game.
CODE = r"(src|zbin)/.*\.(ts|js|json)|(resources/)?[^/]*\.json"  # All that the rules may import.


class Source:
    """The checkout as it is. The records that it makes name `commit`."""

    def __init__(self, checkout: Path, commit: str) -> None:
        self.checkout = checkout
        self.commit = commit
        self.folder = checkout  # Holds the code and the maps.
        self.name = f"The checkout {checkout}"

    def close(self) -> None:
        pass


class Export(Source):
    """A commit from the checkout's history, in a temporary folder. Maps are added as needed."""

    def __init__(self, checkout: Path, commit: str) -> None:
        super().__init__(checkout, commit)
        self.folder = Path(tempfile.mkdtemp(prefix="rtsjax-openfront-"))
        self.name = f"Commit {commit}"
        self._maps: set[str] = set()
        try:
            self._add(CODE)
        except BaseException:
            self.close()
            raise

    def add_map(self, folder: str) -> None:
        if folder not in self._maps:
            self._add(rf"resources/maps/{re.escape(folder)}/[^/]*\.(bin|json)")
            self._maps.add(folder)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _add(self, pattern: str) -> None:
        try:
            History(self.checkout).export(self.commit, pattern, self.folder)
        except GitError as error:
            raise EngineError(
                f"{self.checkout} has only part of commit {self.commit}: {error}. "
                "Set OPENFRONT_DIR to a clone made without --filter, or check that commit out."
            ) from None


def find(checkout: Path, commit: str | None = None) -> Source:
    """The source of a commit, or else of the checkout as it is. Close it after use."""
    own = commit_of(checkout)
    if commit is None or commit == own:
        return Source(checkout, own)
    try:
        if History(checkout).has(commit):
            return Export(checkout, commit)
        problem = (
            f"Commit {commit} is not in the history of {checkout}. "
            "Run `git fetch --tags` there, with `--unshallow` if it is a shallow clone."
        )
    except GitError as error:
        problem = (
            f"Cannot read commit {commit} from {checkout}: {error}. "
            "Set OPENFRONT_DIR to a git clone that has this commit."
        )
    if commit == PINNED and fingerprint(checkout) == FINGERPRINT:  # A copy in another repository.
        return Source(checkout, PINNED)
    raise EngineError(problem)


def commit_of(checkout: Path) -> str:
    """UNNAMED if its rules have been edited. Without git, only PINNED can be recognised."""
    history = History(checkout)
    try:
        return UNNAMED if history.edited(RULES) else history.head()
    except GitError:
        return PINNED if fingerprint(checkout) == FINGERPRINT else UNNAMED


def fingerprint(folder: Path) -> str:
    """Of the rules' source, whatever its line ends. Unlike a commit, it needs no `.git`."""
    core, digest = folder / "src" / "core", hashlib.sha256()
    for name in sorted(file.relative_to(core).as_posix() for file in core.rglob("[!.]*.ts")):
        try:
            text = (core / name).read_bytes()
        except OSError as error:
            raise EngineError(f"Cannot read {core / name}: {error.strerror}.") from None
        text = text.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        digest.update(os.fsencode(name) + b"\0" + text + b"\0")
    return digest.hexdigest()
