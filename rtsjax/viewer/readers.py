"""Finding replays, and the game's `Tools` that read and verify each."""

import contextlib
import re
import sys
from pathlib import Path

from rtsjax.base.errors import UserError
from rtsjax.base.files import mentions
from rtsjax.config import make_env, options
from rtsjax.tools import Tools

from .state_records import MARK


def verify(paths: list[Path], env: str | None) -> int:
    """What `rtsjax.replay verify` does. Returns the exit status."""
    readers = all_readers(env)
    passed = failed = 0
    for path in paths:
        try:
            files = replay_files(path, readers)
        except (UserError, OSError) as error:
            failed += 1
            print(f"error: {error}", file=sys.stderr)
            continue
        for file in files:
            try:
                print(reader_of(readers, file).verify_replay(file), flush=True)
                passed += 1
            except UserError as error:
                failed += 1
                print(f"error: {error}", file=sys.stderr)
    if passed + failed > 1:
        print(f"{passed} verified, {failed} failed.")
    return 1 if failed else 0


def replay_files(path: Path, readers: list[Tools]) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a replay file, or a folder of them.")
    if not path.is_dir():
        return [path]
    suffixes = sorted({reader.SUFFIX for reader in readers})
    pattern = rf"(?i)[^.].*({'|'.join(map(re.escape, suffixes))})(\.gz)?$"
    named = (f for f in path.iterdir() if re.match(pattern, f.name) or _is_game_page(f, readers))
    if files := [file for file in named if not file.is_dir()]:
        # Numbers are padded, so that game 2 comes before game 10.
        return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))
    kinds = " or ".join(suffixes)
    raise UserError(f"{path} holds no {kinds} files. Name the folder that has them.")


def _is_game_page(file: Path, readers: list[Tools]) -> bool:
    """Whether a page is a replay as a game's own player saves it, and not ours or any other."""
    if re.fullmatch(r"(?i)[^.].*\.html?(\.gz)?", file.name):
        with contextlib.suppress(UserError):
            return any(reader.recognises(file) for reader in readers)
    return False


def all_readers(name: str | None) -> list[Tools]:
    envs = [make_env(name, {})] if name else []
    for option in [] if name else options("env"):
        with contextlib.suppress(UserError):  # Its engine is not installed.
            envs.append(make_env(option, {}))
    if readers := [tools for env in envs if (tools := env.tools())]:
        return [*{id(each): each for each in readers}.values()]  # A game and its engine share them.
    raise UserError(f"env={name} has no replay format." if name else "No env reads replays.")


def reader_of(readers: list[Tools], file: Path) -> Tools:
    """The one whose format the file is in, so that only its objections are heard."""
    if len(readers) == 1:
        return readers[0]
    if mentions(file, MARK):
        raise UserError(f"{file} is a replay of a game of your own. Add env=NAME, as in evaluate.")
    objections = []
    for reader in readers:
        try:
            if reader.recognises(file):
                return reader
        except UserError as error:
            objections.append(str(error))
    unknown = f"{file} is not a replay of any known game. Add env=NAME to learn what it lacks."
    raise UserError(" ".join(dict.fromkeys(objections)) or unknown)
