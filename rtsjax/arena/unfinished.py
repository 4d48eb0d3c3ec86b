"""The outputs of an evaluation. What one that was stopped left behind makes way for the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rtsjax.base.errors import UserError
from rtsjax.base.files import read_bytes
from rtsjax.base.outputs import new_files, unused

MARKER = ".unfinished"  # In a folder of replays, until the last of them is written.


def make_way(path: Path) -> Path:
    """Check that a report can be written at `path`."""
    if _is_unfinished_report(path):
        aside = path.rename(unused(path.with_stem(f"{path.stem}_unfinished")))
        print(f"Moved the report of an evaluation that was stopped to {aside}.")
    return new_files(path.parent, [path.name], "out")[0]


def _is_unfinished_report(path: Path) -> bool:
    try:
        return b'\n "finished": false,' in read_bytes(path, 2**20)
    except UserError:
        return False


@contextmanager
def replays(folder: Path, games: int, suffix: str) -> Iterator[list[Path]]:
    """Yield a new path for each game."""
    marker = folder / MARKER
    if marker.is_file() and (earlier := sorted(folder.glob(f"game_[0-9]*{suffix}"))):
        aside = unused(folder / "unfinished")
        aside.mkdir()
        for file in earlier:
            file.rename(aside / file.name)
        print(f"Moved the games of an evaluation that was stopped to {aside}.")
    paths = new_files(folder, [f"game_{number:04}{suffix}" for number in range(games)], "replays")
    marker.touch()
    try:
        yield paths
    finally:
        if len({path.exists() for path in paths}) == 1:  # All were written, or none.
            marker.unlink()
