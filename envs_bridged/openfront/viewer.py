"""OpenFront's replay page, which viewer.js draws."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rtsjax.viewer import page

from .replays.frames import reels

if TYPE_CHECKING:
    from rtsjax.policy import Policy


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    return page.fill(__package__, reels(paths, policy))
