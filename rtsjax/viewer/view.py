"""What `rtsjax.replay view` does: a page or a video of some replays."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import write_atomically
from rtsjax.policy import Policy, load
from rtsjax.tools import ViewTools

from .config import View
from .page import following
from .readers import all_readers, reader_of, replay_files

STAMP = "Written by rtsjax.replay, which may overwrite it."
PAGE_STAMP = f"<!-- {STAMP} -->"
WEBM = b"\x1a\x45\xdf\xa3"  # How such a file begins.


@runtime_checkable
class VideoTools(Protocol):
    """What a game's `Tools` add for videos."""

    def write_video(
        self, paths: Sequence[Path], policy: Policy | None, out: Path, comment: str
    ) -> None:
        """Write one WebM file, with `comment` among the tags at its start."""


def view(paths: list[Path], config: View) -> int:
    readers = all_readers(config.env)
    out = Path(config.out).expanduser()
    files = [file for path in paths for file in replay_files(path, readers)]
    video = out.suffix.lower() == ".webm"
    if out.exists() and not _is_ours(out):
        kind = "video" if video else "page"
        raise UserError(f"{out} exists and is not a replay {kind}. Choose another out=PATH.")
    games = {reader_of(readers, file): file for file in files}
    tools, *others = games
    if others:
        pair = f"{games[tools]} and {games[others[0]]}"
        raise UserError(f"{pair} are of different games. View them separately.")
    if not isinstance(tools, ViewTools):
        raise UserError(f"The game of {files[0]} has no viewer here. Open it in the game itself.")
    if video and not isinstance(tools, VideoTools):
        raise UserError(f"The game of {files[0]} has no videos. Choose an out= that ends in .html.")
    if video and config.follow:
        raise UserError("A video follows the first seat. Leave out follow=, or make a page.")
    policy = load(config.agent).at(config.temperature) if config.agent else None
    try:
        if video and isinstance(tools, VideoTools):
            out.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".rtsjax-", dir=out.parent) as scratch:
                draft = Path(scratch, "draft.webm")
                tools.write_video(files, policy, draft, STAMP)
                draft.replace(out)
        else:
            page = tools.view_replays(files, policy)
            if config.follow:
                page, followed = following(page, config.follow)
                print(f"The page follows {followed!r}.")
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
