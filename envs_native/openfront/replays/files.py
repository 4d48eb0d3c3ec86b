"""A replay's file: JSON that holds every state as the page needs it, and what the game began from.

Every later release must open it. So only `settings` and `start` depend on the rules, and nothing
but playing the game again reads those. Numbers that stand for words come with their lists.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs_native.openfront.scene import BUILDS, HUMAN, NOBODY, ORDERS, UNITS, SeatOrders
from envs_native.openfront.viewer.chronicle import Json
from envs_native.openfront.viewer.territories import GROUND
from envs_native.openfront.viewer.words import CREDIT, KIND_NAMES
from rtsjax.base.errors import UserError
from rtsjax.base.files import TOO_LARGE, check_version, first_text, mentions, read_json
from rtsjax.base.outputs import atomic_output

from . import arrays
from .moments import UNIT_COLUMNS, Moment

FORMAT_VERSION = 1
MARK = "rtsjax_openfront"  # The key by which such a file is recognised.
MAX_BYTES = 64 * 2**20  # Of the JSON, once any gzip is unpacked.
MAX_VALUES = 100_000
MAX_ARRAY_BYTES = 512 * 2**20  # Of all its arrays, unpacked.
MAX_STATES = 10_000  # The longest game that the env allows has 7,202.
MAX_PLAYERS = 1024
MAX_UNITS = 4096
MAX_SIDE = 2048  # Pixels or cells along the map, and tiles along one of those.
KINDS = {"nobody": NOBODY} | {name: kind for kind, name in KIND_NAMES.items()}
WORDS = {"orders": tuple(ORDERS), "builds": BUILDS, "units": UNITS}


class Replay(NamedTuple):
    path: Path
    settings: Json  # The env's.
    seed: int  # Of its level.
    map: str | None  # An official map's folder, or None for a generated one.
    names: list[str]  # By row less one.
    kinds: list[int]  # Likewise. A seat that the game's own AIs stood for is NOBODY.
    timed: bool  # The timer named the winner.
    ground: np.ndarray  # The map in pixels, each a place in GROUND.
    pixel: int  # Tiles along a pixel.
    cell: int  # Tiles along a cell of `Moment.owner`.
    start: dict[str, np.ndarray]  # What the rules began from, by the names that they gave it.
    moments: Moment  # [T, ...], from before the seats spawn to the end.
    orders: SeatOrders  # [T - 1, S]: those given in each state but the last.


def recognises(path: Path) -> bool:
    """The colon tells the key from a player of that name in another format."""
    return bool(re.search(rf'"{MARK}"\s*:', first_text(path, 2**20)))


def write(replay: Replay) -> None:
    kinds = {kind: name for name, kind in KINDS.items()}
    players = zip(replay.names, replay.kinds, strict=True)
    data = {
        MARK: "replay",
        "format_version": FORMAT_VERSION,
        "settings": replay.settings,
        "seed": replay.seed,
        "map": replay.map,
        **({"credit": CREDIT} if replay.map else {}),
        "players": [{"name": name, "kind": kinds[kind]} for name, kind in players],
        "timed": replay.timed,
        "pixel": replay.pixel,
        "cell": replay.cell,
        "words": WORDS,
        "ground": arrays.pack(replay.ground),
        "orders": {name: arrays.pack_series(x) for name, x in replay.orders._asdict().items()},
        "states": {name: arrays.pack_series(x) for name, x in replay.moments._asdict().items()},
        "start": {name: arrays.pack(x) for name, x in replay.start.items()},
    }
    if sum(map(arrays.size, _packed(data).values())) > MAX_ARRAY_BYTES:
        limit = f"a replay holds at most {MAX_ARRAY_BYTES >> 20} MiB of arrays"
        advice = "Use fewer env.minutes or a smaller map."
        raise UserError(f"Cannot save {replay.path}: {limit}. {advice}")
    with atomic_output(replay.path, "replays") as draft:
        draft.write_text(json.dumps(data, separators=(",", ":")), "utf-8")


def read(path: Path) -> Replay:
    """With today's numbers for its orders, builds and units."""
    data = read_json(path, MAX_BYTES, MAX_VALUES) if recognises(path) else None
    if not (isinstance(data, dict) and MARK in data):
        advice = " For a GameRecord, set env=openfront_engine." * mentions(path, "gitCommit")
        raise UserError(f"{path} is not a replay of env=openfront.{advice}")
    check_version(path, data, FORMAT_VERSION, "a replay")
    try:
        _check_header(data)
        _check_size(path, data)
        return _replay(path, data)
    except ValueError as error:
        raise UserError(f"{path} is malformed: {error}.") from None


def _check_header(data: Json) -> None:
    for key, wanted in {"seed": int, "timed": bool, "pixel": int, "cell": int}.items():
        if type(data.get(key)) is not wanted:
            raise ValueError(f"it has no valid {key}")
    for key in ("settings", "words", "orders", "states", "start"):
        if not isinstance(data.get(key), dict):
            raise ValueError(f"it has no valid {key}")
    if not isinstance(data.get("map", 0), str | None):
        raise ValueError("it has no valid map")
    if not all(1 <= data[key] <= MAX_SIDE for key in ("pixel", "cell")):
        raise ValueError(f"pixel and cell must be from 1 to {MAX_SIDE:,} tiles")
    players = data.get("players")
    if not (isinstance(players, list) and 0 < len(players) <= MAX_PLAYERS):
        raise ValueError(f"it must list 1 to {MAX_PLAYERS:,} players")
    for place, player in enumerate(players):
        match player:
            case {"name": str(), "kind": str(kind)} if kind in KINDS:
                continue
        raise ValueError(f"players[{place}] needs a name, and one of {', '.join(KINDS)} as a kind")


def _packed(data: Json) -> Json:
    """Its arrays, by names such as `states.gold`."""
    groups = {"orders": SeatOrders._fields, "states": Moment._fields, "start": data["start"]}
    return {"ground": data.get("ground")} | {
        f"{group}.{name}": data[group].get(name) for group in groups for name in groups[group]
    }


def _named(name: str, function: Callable[[Any], Any], packed: Any) -> Any:
    try:
        return function(packed)
    except ValueError as error:
        raise ValueError(f"{name!r:.60} {error}") from None


def _check_size(path: Path, data: Json) -> None:
    """Before anything is unpacked."""
    sizes = [_named(name, arrays.size, packed) for name, packed in _packed(data).items()]
    if sum(sizes) > MAX_ARRAY_BYTES:
        raise UserError(f"{path} {TOO_LARGE} {MAX_ARRAY_BYTES >> 20} MiB of arrays, unpacked.")


def _replay(path: Path, data: Json) -> Replay:
    def group(key: str, names: Sequence[str], unpack: Callable[[Any], Any]) -> dict[str, Any]:
        return {name: _named(f"{key}.{name}", unpack, data[key][name]) for name in names}

    replay = Replay(
        path=path,
        settings=data["settings"],
        seed=data["seed"],
        map=data["map"],
        names=[player["name"] for player in data["players"]],
        kinds=[KINDS[player["kind"]] for player in data["players"]],
        timed=data["timed"],
        ground=_named("ground", arrays.unpack, data["ground"]),
        pixel=data["pixel"],
        cell=data["cell"],
        start=group("start", data["start"], arrays.unpack),
        moments=Moment(**group("states", Moment._fields, arrays.unpack_series)),
        orders=SeatOrders(**group("orders", SeatOrders._fields, arrays.unpack_series)),
    )
    for flaws in (_flawed_shapes, _flawed_values):
        if flaw := next(flaws(replay), None):
            raise ValueError(flaw)
    return _in_todays_words(replay, data["words"])


def _flawed_shapes(replay: Replay) -> Iterator[str]:
    moments, orders, rows = replay.moments, replay.orders, 1 + len(replay.names)
    states, seats = len(moments.turn), orders.order.shape[-1]
    if not 2 <= states <= MAX_STATES:
        yield f"it must have 2 to {MAX_STATES:,} states"
    if seats >= rows or HUMAN in replay.kinds[seats:]:
        yield "its players do not fit its seats"
    # A range stands for any length within it.
    side, units = range(1, MAX_SIDE + 1), range(1, MAX_UNITS + 1)
    shapes: dict[str, tuple] = {"ground": (side, side)}
    shapes |= dict.fromkeys(SeatOrders._fields, (states - 1, seats))
    shapes |= dict.fromkeys(("turn", "winner", "land"), (states,))
    shapes |= dict.fromkeys(("tiles", "troops", "gold"), (states, rows))
    shapes |= {"home": (states, rows, 2)}
    by_seat = ("sent", "received", "sailing", "landing", "expiry")
    shapes |= dict.fromkeys(by_seat, (states, seats, rows))
    shapes |= {"owner": (states, side, side), "units": (states, units, len(UNIT_COLUMNS))}
    dtypes = {"ground": "uint8", "owner": "uint16", "share": "float32"}
    for name, array in ({"ground": replay.ground} | moments._asdict() | orders._asdict()).items():
        allowed = [each if isinstance(each, range) else [each] for each in shapes[name]]
        fits = (length in lengths for length, lengths in zip(array.shape, allowed, strict=False))
        if array.ndim != len(allowed) or not all(fits) or array.dtype != dtypes.get(name, "int32"):
            yield f"{name} is {array.dtype}{list(array.shape)}, which does not fit the rest"


def _flawed_values(replay: Replay) -> Iterator[str]:
    moments = replay.moments
    if (np.diff(moments.turn) <= 0).any():
        yield "its turns do not rise"
    last_cell = (np.array(replay.ground.shape) - 1) * replay.pixel // replay.cell
    if (last_cell >= moments.owner.shape[1:]).any():
        yield "its cells do not cover its ground"
    if replay.ground.max() >= len(GROUND):
        yield "its ground has an unknown kind"
    if not ((replay.orders.share >= 0) & (replay.orders.share <= 1)).all():
        yield "an order's share is not from 0 to 1"
    listed = [0, *(row for row, kind in enumerate(replay.kinds, 1) if kind != NOBODY)]
    by_seat = moments.sent, moments.received, moments.sailing, moments.landing, moments.expiry
    active = [np.flatnonzero(table.any(axis=(0, 1))) for table in (moments.tiles[None], *by_seat)]
    named = [moments.winner, moments.owner, moments.units[..., 1], *active]
    if not all(np.isin(rows, listed).all() for rows in named):
        yield "it names a player that it does not list"
    if not moments.tiles[:, 1:].any():
        yield "nobody ever has land in it"


def _in_todays_words(replay: Replay, words: Json) -> Replay:
    def renumbered(numbers: np.ndarray, key: str) -> np.ndarray:
        stored, today = words.get(key), WORDS[key]
        if not (isinstance(stored, list) and 0 <= numbers.min() <= numbers.max() < len(stored)):
            raise ValueError(f"words.{key} lacks some that it uses")
        if unknown := [stored[n] for n in np.unique(numbers) if stored[n] not in today]:
            raise ValueError(f"words.{key} has {unknown[0]!r:.40}, which this rtsjax does not know")
        places = [today.index(word) if word in today else 0 for word in stored]
        return np.array(places, np.int32)[numbers]

    orders, units = replay.orders, replay.moments.units.copy()
    units[..., 0] = renumbered(units[..., 0], "units")
    orders = orders._replace(
        order=renumbered(orders.order, "orders"), build=renumbered(orders.build, "builds")
    )
    return replay._replace(orders=orders, moments=replay.moments._replace(units=units))
