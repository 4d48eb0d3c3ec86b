"""Replays as Stories, for the page and for the video."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from envs_native.openfront.scene import BLOCK, CELL
from envs_native.openfront.viewer.inspector import PolicyInspector
from envs_native.openfront.viewer.story import Setting, page, tell
from envs_native.openfront.viewer.territories import Territories
from envs_native.openfront.viewer.video import film
from envs_native.openfront.viewer.words import CREDIT
from rtsjax.viewer import Story

from . import deeds, files, frames, lookup, opinions, rerun
from .files import Replay

if TYPE_CHECKING:
    from rtsjax.policy import Policy


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    return page(stories(paths, policy), policy)


def write_video(paths: Sequence[Path], policy: "Policy | None", out: Path, comment: str) -> None:
    film(stories(paths, policy), policy, out, comment)


def stories(paths: Sequence[Path], policy: "Policy | None") -> Iterator[Story]:
    inspector = None
    if policy:
        inspector = PolicyInspector(policy, policy.make_env(policy.variant_of(rerun.ENV)))
    for path in tqdm(paths, unit="game", delay=2, leave=False, disable=None):
        yield _story(files.read(path), inspector)


def _story(replay: Replay, inspector: PolicyInspector | None) -> Story:
    index, kept = lookup.indices(replay), frames.kept_states(replay)
    about = f"{replay.map}. {CREDIT}" if replay.map else f"A generated map, seed {replay.seed}"
    territories = Territories(replay.ground, replay.pixel, rows=1 + len(index))
    snapshots = frames.take_snapshots(replay, kept, territories)
    if inspector:
        found, note = opinions.ask(replay, kept, inspector)
        about = f"{about}. {note}" if note else about
        for snapshot, by_seat in zip(snapshots, found, strict=True):
            snapshot.frame["opinions"] = by_seat
    rows, columns = (cells * CELL // BLOCK for cells in replay.moments.owner.shape[1:])
    setting = Setting(
        file=replay.path.name,
        about=about,
        players=[(replay.names[row - 1], replay.kinds[row - 1]) for row in index],
        blocks=(rows, columns),
        block=replay.cell * BLOCK // CELL,
        by_env=True,
    )
    return tell(setting, territories, snapshots, deeds.chronicle(replay))
