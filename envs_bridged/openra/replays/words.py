"""Orders and groups of actors in plain words, for the replay page."""

from collections import Counter
from collections.abc import Sequence

from envs_bridged.openra.layout import Verb

from .reel import Place

# Each order's name, and what follows it.
ORDERS = {
    Verb.noop: ("Wait", ""),
    Verb.move: ("Move", "{units} to {place}"),
    Verb.attack: ("Attack", "{kind} with {units}"),
    Verb.attack_move: ("Attack-move", "{units} to {place}"),
    Verb.deploy: ("Deploy", "{units}"),
    Verb.produce: ("Produce", "{kind}"),
    Verb.cancel: ("Cancel", "{kind}"),
    Verb.place: ("Place", "{kind} at {place}"),
    Verb.harvest: ("Harvest", "at {place} with {units}"),
    Verb.repair: ("Repair", "{units}"),
    Verb.sell: ("Sell", "{units}"),
    Verb.guard: ("Guard", "{kind} with {units}"),
    Verb.stop: ("Stop", "{units}"),
    Verb.rally: ("Rally", "from {units} to {place}"),
}
FOR_BUILDINGS = (Verb.repair, Verb.sell, Verb.rally)
MAX_KINDS = 2  # That a list names.


def name_of(verb: Verb) -> str:
    return ORDERS[verb][0]


def order(verb: Verb, units: Sequence[str], kind: str | None, place: Place | None) -> str:
    """`units` and `kind`, its item or its target, are titles."""
    name, rest = ORDERS[verb]
    mixed = f"{len(units)} {'buildings' if verb in FOR_BUILDINGS else 'units'}"
    rest = rest.format(
        units=mixed if len(set(units)) > 1 else listed(units),
        kind=kind or "a target",
        place=cell(place) if place else "a place",
    )
    return f"{name} {rest}".strip()


def cell(place: Place) -> str:
    return f"({int(place[0])}, {int(place[1])})"


def listed(titles: Sequence[str]) -> str:
    """The first kinds with their counts, and then how many more there are."""
    counts = [*Counter(titles).items()]
    named = [title if n == 1 else f"{n} \N{MULTIPLICATION SIGN} {title}" for title, n in counts]
    if rest := sum(count for _, count in counts[MAX_KINDS:]):
        return f"{', '.join(named[:MAX_KINDS])} and {rest} more"
    return " and ".join(named)
