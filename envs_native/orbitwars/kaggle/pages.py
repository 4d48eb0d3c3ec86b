"""The episode in a page that Kaggle's `env.render` wrote."""

import html
import re
from pathlib import Path
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.base.files import parse_json

# Its quotes are entities if the page is a notebook's frame.
_PAYLOAD = re.compile(r'window\.kaggle\s*=\s*(?=\{\s*("|&(?:amp;)?quot;))')


def is_page(text: str) -> bool:
    return bool(re.match(r"\s*<", text))


def has_episode(page: str) -> bool:
    return bool(_PAYLOAD.search(page))


def read_page(path: Path, page: str) -> Any:
    """What the page gives Kaggle's player. None of its scripts is run."""
    found = list(_PAYLOAD.finditer(page))
    if not found:
        raise UserError(
            f"{path} is not JSON but a page with no episode in it. Use the episode's .json file, "
            'or the page that env.render(mode="html") writes.'
        )
    if len(found) > 1:
        raise UserError(f"{path} holds {len(found)} episodes. Save each in a file of its own.")
    text = page[found[0].end() :]
    for _ in range(found[0][1].count(";")):
        text = html.unescape(text)
    return parse_json(path, text, trailing=True)
