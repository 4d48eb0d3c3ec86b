"""A game's incidents as the events of its page, with repeats merged."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import dist
from typing import Any

from rtsjax.viewer import Event

from . import words
from .reel import Incident

REPEAT_TICKS = 1500  # More of the same is merged, for a minute from the first.
FIGHT_TICKS = 750  # A longer fight is told in parts.
FIGHT_CELLS = 20  # A loss further than this from a fight's first belongs to another.
DEFEAT_TICKS = 3  # The engine declares a defeat within so many of its cause.

Kinds = Sequence[dict[str, Any]]  # See bridge/Glossary.cs.
Group = list[Incident]


def events(incidents: Sequence[Incident], kinds: Kinds, seconds: float) -> list[Event]:
    """`seconds` are those of a tick."""

    def those(what: str) -> list[Incident]:
        return [each for each in incidents if each.what == what]

    def told(groups: Iterable[Group], row: str, text: str) -> Iterator[Event]:
        for group in groups:
            first = group[0]
            by, on = (first.owner, None) if first.by is None else (first.by, first.owner)
            said = text.replace("{things}", _listed(group, kinds)) + _span(group, seconds)
            yield Event(first.tick, row, said, by=by, on=on, at=first.place)

    buildings = [each for each in those("built") if kinds[each.kind]["footprint"]]
    units = [each for each in those("built") if not kinds[each.kind]["footprint"]]
    sales = {(each.tick, each.owner) for each in those("sold")}
    units = [each for each in units if (each.tick, each.owner) not in sales]  # Those are its crew.
    killed = [each for each in those("killed") if each.by not in (None, each.owner)]
    razed = [each for each in killed if kinds[each.kind]["footprint"]]
    seized = [each for each in those("captured") if each.owner is not None]
    claimed = [each for each in those("captured") if each.owner is None]
    found = [
        *told(_build_order(buildings), "Build order", "{by} built {things}"),
        *told(_groups(claimed, _repeats), "Build order", "{by} captured {things}"),
        *told(_groups(units, _repeats), "Units", "{by} fielded {things}"),
        *(_first_fight(hit, kinds) for hit in those("first_hit")),
        *(_fight(losses, kinds, seconds) for losses in _groups(killed, _same_fight)),
        *told(_groups(razed, _same_raid), "Bases", "{by} destroyed {on}'s {things}"),
        *told(_groups(seized, _same_raid), "Bases", "{by} captured {on}'s {things}"),
        *told(_groups(those("sold"), _same_raid), "Bases", "{by} sold {things}"),
    ]
    return sorted(found, key=lambda event: event.time)


def defeat(incidents: Sequence[Incident], seat: int) -> tuple[int | None, int | None]:
    """When a seat was defeated, and by whom. Nobody defeats one that sells out or surrenders."""
    own = [each for each in incidents if each.owner == seat]
    tick = next((each.tick for each in own if each.what == "defeated"), None)
    if tick is None:
        return None, None
    last = [each for each in own if 0 <= tick - each.tick <= DEFEAT_TICKS]
    rivals = [each.by for each in last if each.by not in (None, seat)]
    return tick, rivals[-1] if rivals else None


def _groups(incidents: Iterable[Incident], joins: Callable[..., bool]) -> list[Group]:
    """Each incident is in the latest group whose first it `joins`, or else begins one."""
    groups: list[Group] = []
    for each in incidents:
        if group := next((group for group in groups[::-1] if joins(group[0], each)), None):
            group.append(each)
        else:
            groups.append([each])
    return groups


def _build_order(buildings: Iterable[Incident]) -> list[Group]:
    """Only repeats in a row are merged, so that the order is kept."""
    groups: list[Group] = []
    for each in buildings:
        latest = next((group for group in groups[::-1] if group[0].owner == each.owner), None)
        if latest and _repeats(latest[0], each):
            latest.append(each)
        else:
            groups.append([each])
    return groups


def _repeats(first: Incident, later: Incident) -> bool:
    same = (first.owner, first.by, first.kind) == (later.owner, later.by, later.kind)
    return same and later.tick - first.tick < REPEAT_TICKS


def _same_raid(first: Incident, later: Incident) -> bool:
    same = (first.owner, first.by) == (later.owner, later.by)
    return same and later.tick - first.tick < FIGHT_TICKS


def _same_fight(first: Incident, later: Incident) -> bool:
    same = {first.owner, first.by} == {later.owner, later.by}
    near = dist(first.place, later.place) <= FIGHT_CELLS
    return same and near and later.tick - first.tick < FIGHT_TICKS


def _first_fight(hit: Incident, kinds: Kinds) -> Event:
    text = f"First fight: {{by}} hit {{on}}'s {_listed([hit], kinds)} at {words.cell(hit.place)}"
    return Event(hit.tick, "Fights", text, by=hit.by, on=hit.owner, public=True, at=hit.place)


def _fight(losses: Group, kinds: Kinds, seconds: float) -> Event:
    """The side that lost more is named first."""
    first = losses[0]
    lost = {seat: [e for e in losses if e.owner == seat] for seat in (first.owner, first.by)}
    credits = {seat: sum(kinds[each.kind]["cost"] for each in own) for seat, own in lost.items()}
    on, by = sorted(lost, key=lambda seat: -credits[seat])
    reply = f"{credits[by]:,}" if lost[by] else "nothing"
    things = _listed(lost[on], kinds) + _span(losses, seconds)
    text = f"{{on}} lost {things}: {credits[on]:,} credits. {{by}} lost {reply}"
    return Event(first.tick, "Fights", text, by=by, on=on, at=first.place)


def _span(group: Group, seconds: float) -> str:
    length = round(seconds * (group[-1].tick - group[0].tick))
    return f" in {length}\N{NO-BREAK SPACE}s" if length else ""


def _listed(group: Group, kinds: Kinds) -> str:
    """The dearest first."""
    own = sorted((kinds[each.kind] for each in group), key=lambda kind: -kind["cost"])
    return words.listed([kind["title"] for kind in own])
