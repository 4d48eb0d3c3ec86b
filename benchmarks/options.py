"""The command line of a benchmark that also takes the keys of `rtsjax.train`."""

import dataclasses
from typing import Any

from rtsjax.config import build, parse


def split(schema: Any, arguments: list[str]) -> tuple[Any, list[str]]:
    """The benchmark's own options, and the arguments that are left for training."""
    own = {option.name for option in dataclasses.fields(schema)}
    options = build(schema, {key: value for key, value in parse(arguments).items() if key in own})
    return options, [text for text in arguments if text.partition("=")[0] not in own]
