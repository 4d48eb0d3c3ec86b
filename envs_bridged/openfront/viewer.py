"""GameRecords as one HTML page that needs no network."""

import base64
import gzip
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from .reel import reels

if TYPE_CHECKING:
    from rtsjax.policy import Policy


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    """In base64, no name can end the element that it is stored in."""
    text = json.dumps(list(reels(paths, policy)), separators=(",", ":"))
    packed = base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()
    page = resources.files(__package__).joinpath("viewer.html").read_text(encoding="utf-8")
    return page.replace("<!-- reels -->", packed)
