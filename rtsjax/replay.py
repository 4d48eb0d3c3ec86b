"""Check replays against the rules, or turn them into a page or a video to watch.

    python -m rtsjax.replay verify FILE_OR_FOLDER ... [env=NAME]
    python -m rtsjax.replay view   FILE_OR_FOLDER ... [env=NAME] [agent=POLICY] [out=PATH]

    verify            play each game again from its seed, and name the first step that differs
    view              write one HTML page that needs no network
    env=NAME          by default, the env that recognises the files
    agent=POLICY      also show this policy's win estimate and choices at each turn
    temperature=T     for those choices, by default the policy's own; 0 is greedy
    out=PATH          by default replay.html; in a game that has videos, NAME.webm gets one

A folder stands for the replays in it, gzipped or not. See docs/replays.md.
"""

import contextlib
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from . import cli
from .errors import UserError, check, check_choice

if TYPE_CHECKING:
    from .tools import Tools

STAMP = "Written by rtsjax.replay, which may overwrite it."
PAGE_STAMP = f"<!-- {STAMP} -->"
WEBM = b"\x1a\x45\xdf\xa3"  # How such a file begins.


@dataclass
class Verify:
    env: str | None = None


@dataclass
class View(Verify):
    agent: str | None = None
    temperature: float | None = None
    out: str = "replay.html"

    def __post_init__(self) -> None:
        check("temperature", self.temperature or 0, 0, 100)
        if self.temperature is not None and not self.agent:
            raise UserError("temperature= is for a policy. Add agent=POLICY, or leave it out.")


def _replay(arguments: list[str]) -> int:
    from .config import build, parse

    if not arguments:
        raise UserError("Name a command, verify or view, and then the replays. See --help.")
    command, *rest = arguments
    check_choice("The command", command, ("verify", "view"))
    paths, keys = cli.paths_and_keys(rest)
    if not paths:
        raise UserError(f"Name the replay files or folders to {command}. See --help.")
    if command == "verify":
        work = partial(_verify, paths, build(Verify, parse(keys)))
    else:
        work = partial(_view, paths, build(View, parse(keys)))
    with cli.on_cpu():  # Where the rules round as the game's own engine does.
        return work()


def _verify(paths: list[Path], config: Verify) -> int:
    readers, passed, failed = _readers(config.env), 0, 0
    for path in paths:
        try:
            files = _files(path, readers)
        except (UserError, OSError) as error:
            files, failed = [], failed + 1
            print(f"error: {error}", file=sys.stderr)
        for file in files:
            try:
                print(_reader(readers, file).verify_replay(file), flush=True)
                passed += 1
            except UserError as error:
                failed += 1
                print(f"error: {error}", file=sys.stderr)
    if passed + failed > 1:
        print(f"{passed} verified, {failed} failed.")
    return 1 if failed else 0


def _view(paths: list[Path], config: View) -> int:
    from .policy import load
    from .store.outputs import write_atomically
    from .tools import FilmTools, ViewTools

    readers, out = _readers(config.env), Path(config.out).expanduser()
    files = [file for path in paths for file in _files(path, readers)]
    video = out.suffix.lower() == ".webm"
    if out.exists() and not _is_ours(out):
        kind = "video" if video else "page"
        raise UserError(f"{out} exists and is not a replay {kind}. Choose another out=PATH.")
    tools, *others = (games := {_reader(readers, file): file for file in files})
    if others:
        raise UserError(
            f"{games[tools]} and {games[others[0]]} are of different games. View them separately."
        )
    if not isinstance(tools, ViewTools):
        raise UserError(f"The game of {files[0]} has no viewer here. Open it in the game itself.")
    if video and not isinstance(tools, FilmTools):
        raise UserError(f"The game of {files[0]} has no videos. Choose an out= that ends in .html.")
    policy = load(config.agent).at(config.temperature) if config.agent else None
    try:
        if video and isinstance(tools, FilmTools):
            out.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".rtsjax-", dir=out.parent) as scratch:
                tools.film_replays(files, policy, draft := Path(scratch, "draft.webm"), STAMP)
                draft.replace(out)
        else:
            page = tools.view_replays(files, policy)
            out.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(out, f"{PAGE_STAMP}\n{page}")
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}. Choose another out=PATH.") from None
    if policy:
        print(f"The choices shown are those of {policy}.")
    print(f"Wrote {out}. Open it in a browser: {out.absolute().as_uri()}")
    return 0


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4096)
    return head.startswith(PAGE_STAMP.encode()) or (head[:4] == WEBM and STAMP.encode() in head)


def _files(path: Path, readers: list["Tools"]) -> list[Path]:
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
    raise UserError(
        f"{path} holds no {' or '.join(suffixes)} files. Name the folder that has them."
    )


def _is_game_page(file: Path, readers: list["Tools"]) -> bool:
    """Whether a page is a replay as a game's own player saves it, and not ours or any other."""
    if re.fullmatch(r"(?i)[^.].*\.html?(\.gz)?", file.name):
        with contextlib.suppress(UserError):
            return any(reader.recognises(file) for reader in readers)
    return False


def _readers(name: str | None) -> list["Tools"]:
    from .config import make_env, options

    envs = [make_env(name, {})] if name else []
    for option in [] if name else options("env"):
        with contextlib.suppress(UserError):  # Its engine is not installed.
            envs.append(make_env(option, {}))
    if readers := [tools for env in envs if (tools := env.tools())]:
        return [*{id(each): each for each in readers}.values()]  # A game and its engine share them.
    raise UserError(f"env={name} has no replay format." if name else "No env reads replays.")


def _reader(readers: list["Tools"], file: Path) -> "Tools":
    """The one whose format the file is in, so that only its objections are heard."""
    if len(readers) == 1:
        return readers[0]
    objections = []
    for reader in readers:
        try:
            if reader.recognises(file):
                return reader
        except UserError as error:
            objections.append(str(error))
    unknown = f"{file} is not a replay of any known game. Add env=NAME to learn what it lacks."
    raise UserError(" ".join(dict.fromkeys(objections)) or unknown)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_replay, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
