"""What an agent gets when it imports `kaggle_environments`, which the ladder always has.

If the package is installed, that is the package. If not, a stand-in has all that an agent can use
without running Kaggle's engine itself.
"""

import collections
import contextlib
import importlib
import importlib.util
import json
import math
import os
import random
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from envs_native.orbitwars.constants import BOARD, CENTRE, COMET_STEPS, ORBIT_LIMIT, SUN_RADIUS

PACKAGE = "kaggle_environments"
ENGINE = f"{PACKAGE}.envs.orbit_wars.orbit_wars"
INSTALL = "It comes with the `kaggle` extra: run `pip install 'rtsjax[kaggle]'`."

Point = Sequence[float]
Planet = collections.namedtuple("Planet", "id owner x y radius ships production")
Fleet = collections.namedtuple("Fleet", "id owner x y angle from_planet_id ships")


class MissingExtra(BaseException):
    """No `Exception`, or an agent that guards its turns would silently play without the engine."""


def provide_kaggle() -> Callable[[Any], Any]:
    """Make the package importable, and return its `structify`."""
    spec = None
    with contextlib.suppress(ImportError):
        spec = importlib.util.find_spec(PACKAGE)
    if spec and spec.origin and Path(spec.origin).with_name("envs").joinpath("orbit_wars").is_dir():
        _defer(spec)
    else:
        _stand_in()
    return importlib.import_module(f"{PACKAGE}.utils").structify


def hint(error: BaseException) -> str:
    """How to get a part of the package that the stand-in lacks."""
    module = getattr(error, "name", None)  # Of an import that failed.
    if isinstance(error, AttributeError):
        module = getattr(error.obj, "__name__", None)
    lacking = str(module).startswith(PACKAGE) and not sys.modules[PACKAGE].__path__
    return f". {INSTALL}" if lacking else ""


def _defer(spec: Any) -> None:
    """The package's own code loads all of Kaggle's games, for seconds. Its modules do without."""
    package = sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)

    def load(name: str) -> Any:
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        del vars(package)["__getattr__"]
        spec.loader.exec_module(package)
        return getattr(package, name)

    vars(package)["__getattr__"] = load


def _stand_in() -> None:
    _module(PACKAGE, __version__="1.33.2", **_absent("Agent", "evaluate", "make", "register"))
    _module(f"{PACKAGE}.utils", Struct=Struct, structify=structify)
    _module(f"{PACKAGE}.envs")
    _module(f"{PACKAGE}.envs.orbit_wars")
    _module(
        ENGINE,
        json=json,  # The engine's own imports come along with `import *`.
        math=math,
        namedtuple=collections.namedtuple,
        path=os.path,
        random=random,
        Planet=Planet,
        Fleet=Fleet,
        BOARD_SIZE=BOARD,
        CENTER=CENTRE,
        SUN_RADIUS=SUN_RADIUS,
        ROTATION_RADIUS_LIMIT=ORBIT_LIMIT,
        COMET_RADIUS=1.0,
        COMET_PRODUCTION=1,
        PLANET_CLEARANCE=7,
        MIN_PLANET_GROUPS=5,
        MAX_PLANET_GROUPS=10,
        MIN_STATIC_GROUPS=3,
        COMET_SPAWN_STEPS=list(COMET_STEPS),
        distance=distance,
        point_to_segment_distance=point_to_segment_distance,
        swept_pair_hit=swept_pair_hit,
        **_absent("generate_planets", "generate_comet_paths", "interpreter"),
        get=get,
        **_absent("renderer", "html_renderer"),
        random_agent=random_agent,
        starter_agent=starter_agent,
        agents={"random": random_agent, "starter": starter_agent},
    )


def _module(name: str, /, **contents: Any) -> None:
    module: ModuleType = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(contents)
    sys.modules[name] = module
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, module)


def _absent(*names: str) -> dict[str, Callable[..., Any]]:
    """Functions that can be imported, as they often are for a test at the end of the file."""
    return {name: partial(_refuse, name) for name in names}


def _refuse(name: str, /, *arguments: Any, **options: Any) -> None:
    raise MissingExtra(f"the agent calls Kaggle's own {name}. {INSTALL}")


class Struct(dict):
    """A dict whose first entries are attributes too. Setting an attribute sets both."""

    def __init__(self, **entries: Any) -> None:
        for name, value in entries.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = vars(self)[name] = value


def structify(value: Any) -> Any:
    if isinstance(value, dict):
        return Struct(**{key: structify(entry) for key, entry in value.items()})
    return [*map(structify, value)] if isinstance(value, list) else value


def get(d: Any, key: str, default: Any) -> Any:
    return d.get(key, default) if isinstance(d, dict) else getattr(d, key, default)


def distance(p1: Point, p2: Point) -> float:
    return math.hypot(p1[0] - p2[0], p1[1] - p2[1])


def point_to_segment_distance(p: Point, v: Point, w: Point) -> float:
    point, start, end = (complex(each[0], each[1]) for each in (p, v, w))
    return _closest(start - point, end - point)


def swept_pair_hit(A: Point, B: Point, P0: Point, P1: Point, r: float) -> bool:
    """Whether a fleet that flies from A to B comes within r of a planet that goes from P0 to P1."""
    start, end, before, after = (complex(each[0], each[1]) for each in (A, B, P0, P1))
    return _closest(start - before, end - after) <= r


def _closest(start: complex, end: complex) -> float:
    """How near to the origin a segment comes."""
    along = (start / (start - end)).real if start != end else 0
    return abs(start + (end - start) * min(max(along, 0), 1))


def random_agent(obs: Any) -> list[list[Any]]:
    aimed = [(planet, random.uniform(0, math.tau)) for planet in _own(obs) if planet.ships > 0]
    return [[planet.id, angle, planet.ships // 2] for planet, angle in aimed if planet.ships >= 40]


def starter_agent(obs: Any) -> list[list[Any]]:
    """Half of each garrison of 40 or more goes to the nearest other planet that stands still."""
    own = _own(obs)
    targets = [
        complex(planet.x, planet.y)
        for planet in map(Planet._make, obs["planets"])
        if planet not in own
        and distance(planet[2:4], (CENTRE, CENTRE)) + planet.radius >= ORBIT_LIMIT
    ]
    moves = []
    for planet in own:
        if targets and planet.ships >= 40:
            way = min((target - complex(planet.x, planet.y) for target in targets), key=abs)
            moves.append([planet.id, math.atan2(way.imag, way.real), planet.ships // 2])
    return moves


def _own(obs: Any) -> list[Planet]:
    return [Planet(*row) for row in obs["planets"] if row[1] == obs["player"]]
