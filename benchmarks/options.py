"""The command line of a benchmark that also takes the keys of `rtsjax.train`."""

import dataclasses
from typing import Any

from rtsjax.config import build, parse


def split(schema: Any, arguments: list[str], **defaults: Any) -> tuple[Any, list[str]]:
    """The benchmark's own options, and the arguments that are left for training."""
    own = {option.name for option in dataclasses.fields(schema)}
    given = {key: value for key, value in parse(arguments).items() if key in own}
    options = build(schema, defaults | given)
    return options, [text for text in arguments if text.partition("=")[0] not in own]
