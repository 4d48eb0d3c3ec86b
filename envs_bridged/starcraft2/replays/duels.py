"""Who won a replay of two players, and what each built. It needs no game.

sc2reader only decodes here. Its loader also reads the lobby, fails where there was none, as in
games of the API, and numbers the players otherwise than the tracker events do.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

from envs_bridged.starcraft2 import builds
from rtsjax.base.errors import UserError, one_line, require

from . import files
from .files import ReplayFile

FIRST_TRACKED = (2, 0, 8)  # The patch that brought tracker events.
UNIT_EVENTS = ("UnitInitEvent", "UnitBornEvent", "UnitTypeChangeEvent")
PLAYERS, TITLE, MAP_FILE = 0, 1, 9  # The fields of a replay's details.
OBSERVES, RESULT = 7, 8  # The fields of each of its players.
WIN, LOSS, TIE = 1, 2, 3  # The results. 0 is undecided.


class DuelPlayer(NamedTuple):
    race: int  # Its first hall tells it, in any client's language.
    built: builds.BuildTracker


class Duel(NamedTuple):
    map_name: str
    loops: int
    winner: DuelPlayer
    loser: DuelPlayer


def read(replay: ReplayFile) -> Duel:
    """The text of an error is a clause, to follow the file's name."""
    name, results, events = _decode(replay)
    halls = _first_halls(events)
    start = halls[0].frame if halls else 0
    if start and len(halls) == 2:  # A GameHeart map seats everyone, and then lets two begin.
        playing = {hall.control_pid for hall in halls}
        results = [result for player, result in enumerate(results, 1) if player in playing]
    if len(results) != 2:
        kind = "one player" if len(results) == 1 else f"{len(results)} players"
        raise UserError(f"it has {kind}, not two, as in a team, co-op or arcade game")
    if events[0].frame:
        raise UserError(
            f"its tracker events begin at loop {events[0].frame:,}, "
            "as in a game that was resumed from another replay"
        )
    if len(halls) != 2 or halls[0].control_pid == halls[1].control_pid:
        raise UserError("its players do not start with one town hall each, as in an arcade game")
    if results.count(WIN) != 1:
        raise UserError("it is a draw" if TIE in results else "it records no one winner")
    sides = _sides(events, halls)
    winner = results.index(WIN)
    return Duel(name, replay.loops - start, winner=sides[winner], loser=sides[1 - winner])


def _decode(replay: ReplayFile) -> tuple[str, list[int], list[Any]]:
    """The map's name, the players' results in the order of their ids, and the tracker events."""
    decoder = require("sc2reader.decoders", "starcraft2").BitPackedDecoder
    read_events = require("sc2reader.readers", "starcraft2").TrackerEventsReader()
    member = replay.archive.read_file
    patch = replay.version.patch
    if replay.release < FIRST_TRACKED:
        raise UserError(f"it is from patch {patch}, and tracker events came with 2.0.8")
    try:
        details = decoder(member("replay.details") or member("replay.details.backup")).read_struct()
        name = files.map_name(details[TITLE].decode(), details[MAP_FILE].decode())
        results = [player[RESULT] for player in details[PLAYERS] if not player[OBSERVES]]
        tracked = member("replay.tracker.events") or b""
        events = read_events(tracked, SimpleNamespace(build=replay.release[-1]))
    except Exception as error:  # The decoders have no exception of their own.
        raise UserError(
            f"it is damaged, or its patch, {patch}, is too new for sc2reader "
            f"({type(error).__name__}: {one_line(error)})"
        ) from None
    if not events:
        raise UserError("it has no tracker events, as in Blizzard's replay packs")
    return name, results, events


def _first_halls(events: list[Any]) -> list[Any]:
    """The births of the town halls that the players start with, in the order of their ids."""
    born = [e for e in events if e.name == "UnitBornEvent" and e.unit_type_name in builds.HALLS]
    first = [event for event in born if event.frame == born[0].frame]
    return sorted(first, key=lambda event: event.control_pid)


def _sides(events: list[Any], halls: list[Any]) -> list[DuelPlayer]:
    sides = {}
    for own, other in (halls, halls[::-1]):
        race = 1 + builds.HALLS.index(own.unit_type_name)
        sides[own.control_pid] = DuelPlayer(race, builds.BuildTracker(own.location, other.location))
    births: dict[int, Any] = {}
    for event in events:
        loop = max(event.frame - halls[0].frame, 0)
        if event.name in UNIT_EVENTS:
            birth = births.setdefault(event.unit_id, event)
            name = event.unit_type_name
            if name in builds.UNITS and getattr(birth, "control_pid", None) in sides:
                sides[birth.control_pid].built.note(loop, name, event.unit_id, birth.location)
        elif event.name == "UpgradeCompleteEvent":
            name = event.upgrade_type_name
            if event.pid in sides and not builds.COSMETIC.search(name):
                sides[event.pid].built.note(loop, name)
    return list(sides.values())
