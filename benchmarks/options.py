"""The command line of a benchmark that also takes the keys of `rtsjax.train`."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rtsjax.base.outputs import atomic_output
from rtsjax.config import build, parse


def split(schema: Any, arguments: list[str], **defaults: Any) -> tuple[Any, list[str]]:
    """The benchmark's own options, and the arguments that are left for training."""
    own = {option.name for option in dataclasses.fields(schema)}
    given = {key: value for key, value in parse(arguments).items() if key in own}
    options = build(schema, defaults | given)
    return options, [text for text in arguments if text.partition("=")[0] not in own]


@contextmanager
def json_report(out: str | None) -> Iterator[dict[str, Any]]:
    """A dict to fill, which is written to `out`. A bad path is refused before the work."""
    report: dict[str, Any] = {}
    if not out:
        yield report
        return
    with atomic_output(Path(out), "out") as draft:
        yield report
        draft.write_text(json.dumps(report, indent=2) + "\n")
