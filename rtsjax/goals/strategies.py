"""Strategy goals (z): what a player is asked to build, and the file that lists them."""

import difflib
import json
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.base.files import check_version, read_bytes, read_json
from rtsjax.base.outputs import write_atomically
from rtsjax.env import Spec

from .config import FOREVER, Goals

FORMAT_VERSION = 1
LENGTH = 20  # The longest build order.
MAX_BYTES, MAX_VALUES = 64 * 2**20, 5_000_000
KEYS = ("order", "built", "steps", "places", "situation")  # The keys of a goal in a file.


class Goal(NamedTuple):
    order: Any  # int32 [LENGTH]: 1 + a place in `spec.builds`, and 0 after the last
    places: Any  # float32 [LENGTH, 2]: where each entry of the order was built, or NaN
    built: Any  # bool [len(spec.builds)]: the set of things to build
    steps: Any  # int32: the length of the game that it comes from, as `Outcome.elapsed` counts
    fits: Any  # bool [len(spec.situations), or 1]: where it may be drawn
    ordered: Any  # bool: whether the order is rewarded
    counted: Any  # bool [len(spec.builds)]: the builds in which the set's reward sees a difference


def entry(
    names: Sequence[str],
    steps: float,
    places: Any = None,
    situation: str | None = None,
    responsive: Collection[str] = (),
) -> dict[str, Any]:
    """What a file holds of one player's game, given all that it built, and where."""
    built = sorted(set(names).difference(responsive))
    content = {"order": [*names[:LENGTH]], "built": built, "steps": math.ceil(steps)}
    if places is not None:
        content["places"] = np.asarray(places)[:LENGTH].tolist()
    return content if situation is None else content | {"situation": situation}


def write(path: Path, game: str, entries: Mapping[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, "game": game, "goals": entries}
    write_atomically(path, json.dumps(content, indent=1))


def read(config: Goals, spec: Spec, tools: Any = None) -> dict[str, Goal]:
    """The goals that a config asks for, by name. The game's `tools` may know another format."""
    if (config.file or config.only) and not spec.builds:
        raise UserError(f"{spec.game} reports no builds, so it has no goals. Leave out goals.*.")
    for name in config.only:
        check_choice("each of goals.only", name, spec.builds)
    goals = {name: parse(spec, {"order": [name] * LENGTH}) for name in config.only}
    if not config.file:
        return goals
    path = Path(config.file).expanduser()
    listed = _read_file(path, spec, tools)
    if both := [name for name in listed if name in goals]:
        raise UserError(f"{path} has a goal named {both[0]!r}, as goals.only does. Rename it.")
    return goals | listed


def _read_file(path: Path, spec: Spec, tools: Any) -> dict[str, Goal]:
    data = read_json(path, MAX_BYTES, MAX_VALUES)
    foreign = tools.read_goals(path, data, spec) if hasattr(tools, "read_goals") else None
    goals = foreign or _own_goals(path, data, spec)
    if not any(goal.fits.any() for goal in goals.values()):
        problem = f"No goal in {path} is for a situation of this env, such as {spec.situations[0]}"
        raise UserError(f"{problem}. A goal's situation may hold the wildcard *.")
    return goals


def _own_goals(path: Path, data: Any, spec: Spec) -> dict[str, Goal]:
    check_version(path, data, FORMAT_VERSION, "a file of goals")
    if data.get("game") != spec.game:
        raise UserError(f"{path} holds goals for {data.get('game')!r:.40}, not for {spec.game}.")
    if not (isinstance(data.get("goals"), dict) and data["goals"]):
        raise UserError(f"{path} holds no goals.")
    _refuse_repeated_keys(path)
    goals = {}
    for name, entry in data["goals"].items():
        try:
            goals[name] = parse(spec, _checked(entry))
        except UserError as error:
            raise UserError(f"The goal {name!r:.60} in {path} is malformed. {error}") from None
    return goals


def _refuse_repeated_keys(path: Path) -> None:
    """JSON keeps only the last, so a goal that was copied and not renamed would be lost."""

    def look(pairs: list[tuple[str, Any]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise UserError(f"{path} has {key!r:.60} twice in one place. Rename or remove one.")

    json.loads(read_bytes(path, MAX_BYTES), object_pairs_hook=look)


def _checked(entry: Any) -> dict[str, Any]:
    """A file's goal, without its nulls. It may have further keys, such as a note."""
    if not isinstance(entry, dict):
        raise UserError(f'It must look like {{"order": [...]}}, not {entry!r:.60}.')
    absent = [key for key in KEYS if key not in entry]
    for key in entry:
        if key not in KEYS and (meant := difflib.get_close_matches(key.lower(), absent, 1, 0.75)):
            raise UserError(f"It has the key {key!r}. Did you mean {meant[0]!r}?")
    entry = {key: value for key, value in entry.items() if value is not None}
    if "order" not in entry:
        raise UserError("It has no order.")
    for key in ("order", "built", "places"):
        if not isinstance(entry.get(key, []), list):
            raise UserError(f"Its {key} must be a list, not {entry[key]!r:.60}.")
    if not isinstance(entry.get("situation", ""), str):
        raise UserError(f"Its situation must be one text, not {entry['situation']!r:.60}.")
    return entry


def parse(spec: Spec, entry: Mapping[str, Any]) -> Goal:
    order = list(entry["order"])
    built = list(entry.get("built", order))
    for name in (*order, *built):
        _check_build(name, spec)
    check("The length of its order", len(order), 0, LENGTH)
    kinds = np.zeros(LENGTH, np.int32)
    kinds[: len(order)] = [1 + spec.builds.index(name) for name in order]
    places = np.full((LENGTH, 2), np.nan, np.float32)
    if "places" in entry:
        if len(entry["places"]) != len(order):
            raise UserError(f"Its places must be one [x, y] for each of its {len(order)} builds.")
        for number, place in enumerate(entry["places"]):
            places[number] = _place(place)
    steps = _number(entry.get("steps", FOREVER), "Its steps")
    check("Its steps", steps, 1, FOREVER)
    pattern = entry.get("situation", "*").strip().lower()
    fits = [fnmatchcase(name.lower(), pattern) for name in spec.situations] or [True]
    wanted = np.array([name in built for name in spec.builds])
    return Goal(
        order=kinds,
        places=places,
        built=wanted,
        steps=np.int32(math.ceil(steps)),
        fits=np.array(fits),
        ordered=np.True_,
        counted=np.array([name in built or name not in spec.responsive for name in spec.builds]),
    )


def _check_build(name: Any, spec: Spec) -> None:
    if name not in spec.builds:
        close = difflib.get_close_matches(str(name)[:60], spec.builds, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Name one of {', '.join(spec.builds)}."
        raise UserError(f"{name!r:.60} is not a build of this env. {hint}")


def _place(place: Any) -> list[float]:
    """NaN for both where there is none, as a game reports it."""
    if place is None:
        return [math.nan, math.nan]
    if not (isinstance(place, list) and len(place) == 2):
        raise UserError(f"Each of its places must be [x, y], not {place!r:.60}.")
    pair = [math.nan if each is None else _number(each, "Each x and y") for each in place]
    if not all(map(math.isnan, pair)):
        for each in pair:
            check("Each x and y", each, -FOREVER, FOREVER)
    return pair


def _number(value: Any, what: str) -> float:
    try:
        return float(str(value))  # It may be in quotes, but may not be true or false.
    except ValueError:
        raise UserError(f"{what} must be a number, not {value!r:.60}.") from None
