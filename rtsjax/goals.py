"""Strategy goals (z): what a player is asked to build, and the file that lists them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .env import Spec
from .errors import UserError, check, check_choice
from .files import check_version, read_json
from .store.outputs import write_atomically

FORMAT_VERSION = 1
LENGTH = 20  # Of a build order, at most.
MAX_BYTES, MAX_VALUES = 64 * 2**20, 5_000_000
FOREVER = 2**31 - 1


@dataclass
class Goals:
    """The `goals` config."""

    file: str | None = None  # As `rtsjax.imitate` writes from winners' games.
    only: list[str] = field(default_factory=list)  # For each, the goal to build nothing else.
    blank: float = 0.15  # This part of the players gets none.
    order: float = 1.0  # The weights of the rewards for the build order,
    built: float = 0.25  # and for the set of things built.
    span: int | None = None  # The latter halves after so long, twice, and then stops.

    def __post_init__(self) -> None:
        check("goals.blank", self.blank, 0, 1)
        check("goals.order", self.order, 0)
        check("goals.built", self.built, 0)
        check("goals.span", 1 if self.span is None else self.span, 1, FOREVER)


class Goal(NamedTuple):
    order: Any  # int32 [LENGTH]: 1 + a place in `spec.builds`, and 0 after the last
    places: Any  # float32 [LENGTH, 2]: where each was built, or NaN
    built: Any  # bool [len(spec.builds)]
    steps: Any  # int32: the length of the game that it comes from, as `Outcome.elapsed` counts
    fits: Any  # bool [len(spec.situations), or 1]: where it may be drawn


def entry(
    names: Sequence[str], steps: float, places: Any = None, situation: str | None = None
) -> dict[str, Any]:
    """What a file holds of one player's game, given all that it built, and where."""
    content = {"order": [*names[:LENGTH]], "built": sorted(set(names)), "steps": math.ceil(steps)}
    if places is not None:
        content["places"] = np.asarray(places)[:LENGTH].tolist()
    return content if situation is None else content | {"situation": situation}


def write(path: Path, game: str, entries: Mapping[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, "game": game, "goals": entries}
    write_atomically(path, json.dumps(content, indent=1))


def read(config: Goals, spec: Spec) -> dict[str, Goal]:
    """The goals that a config asks for, by name."""
    if (config.file or config.only) and not spec.builds:
        raise UserError(f"{spec.game} reports no builds, so it has no goals. Leave out goals.*.")
    for name in config.only:
        check_choice("each of goals.only", name, spec.builds)
    goals = {name: parse(spec, {"order": [name] * LENGTH}) for name in config.only}
    if not config.file:
        return goals
    path = Path(config.file).expanduser()
    data = read_json(path, MAX_BYTES, MAX_VALUES)
    check_version(path, data, FORMAT_VERSION, "a file of goals")
    if data.get("game") != spec.game:
        raise UserError(f"{path} holds goals for {data.get('game')!r:.40}, not for {spec.game}.")
    if not (isinstance(data.get("goals"), dict) and data["goals"]):
        raise UserError(f"{path} holds no goals.")
    for name, entry in data["goals"].items():
        try:
            goals[name] = parse(spec, entry)
        except (UserError, KeyError, TypeError, ValueError, OverflowError) as error:
            why = error if isinstance(error, UserError) else "See docs/recipes.md for the format."
            raise UserError(f"The goal {name!r:.60} in {path} is malformed. {why}") from None
    if not any(goal.fits.any() for goal in goals.values()):
        raise UserError(
            f"No goal in {path} is for a situation of this env, such as {spec.situations[0]}. "
            "A goal's situation may hold the wildcard *."
        )
    return goals


def parse(spec: Spec, entry: Mapping[str, Any]) -> Goal:
    order = list(entry["order"])
    built, steps = list(entry.get("built", order)), int(entry.get("steps", FOREVER))
    for name in (*order, *built):
        check_choice("Each build", name, spec.builds)
    check("The length of its order", len(order), 0, LENGTH)
    check("Its steps", steps, 1, FOREVER)
    kinds, places = np.zeros(LENGTH, np.int32), np.full((LENGTH, 2), np.nan, np.float32)
    kinds[: len(order)] = [1 + spec.builds.index(name) for name in order]
    if "places" in entry:
        places[: len(order)] = np.array(entry["places"], np.float32).reshape(len(order), 2)
    fits = [fnmatchcase(name, entry.get("situation", "*")) for name in spec.situations] or [True]
    wanted = np.array([name in built for name in spec.builds])
    return Goal(kinds, places, wanted, np.int32(steps), np.array(fits))
