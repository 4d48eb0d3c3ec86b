"""An episode as the replay page tells it: its frames, figures, events and result."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

from envs_native.orbitwars.constants import BOARD
from envs_native.orbitwars.kaggle.episodes import COLUMNS, Episode, finished, first_failures
from rtsjax.viewer import Event, Player, Story
from rtsjax.viewer.story import Result

from .flights import Flight, Planet, Refusal, Step, planets_of, trace

MOST_LISTED = 3  # Fleets that an event names one by one.
LOSSES = {"sun": "in the sun", "edge": "off the board"}


def tell(episode: Episode) -> Story:
    flights, refusals = trace(episode)
    boards = [*map(planets_of, episode.steps)]
    frames = [*map(_frame, episode.steps)]
    captures = [*_captures(boards, frames)]
    failures = [*_failures(episode)]
    players = [_player(episode, seat, boards, captures) for seat in range(len(episode.names))]
    if failures and finished(episode):
        _forfeit(players, {event.by for event in failures})
    events = [*captures, *_launches(flights), *_refusals(refusals), *_losses(flights), *failures]
    return Story(
        file=episode.path.name,
        players=players,
        size=(BOARD, BOARD),
        times=range(len(frames)),
        frames=frames,
        events=events,
        ending=_ending(episode, players, failures),
        about=f"seed {'unknown' if episode.seed is None else episode.seed}",
        board={
            "flights": [*map(_flight_row, flights)],
            "refusals": [refusal._asdict() for refusal in refusals],
        },
    )


def _frame(seats: Step) -> dict[str, Any]:
    seen = seats[0]["observation"]
    comets = seen.get("comet_planet_ids")
    frame = {key: [[round(x, 2) for x in row] for row in seen[key]] for key in COLUMNS}
    listed = comets if isinstance(comets, list) else []
    return frame | {"comets": [row[0] for row in seen["planets"] if row[0] in listed]}


def _flight_row(flight: Flight) -> list[Any]:
    """As viewer.js reads it."""
    order = flight.owner, flight.source, flight.ships, flight.launched
    return [flight.id, *order, flight.ended, flight.end, *(round(x, 2) for x in flight.place)]


def _player(
    episode: Episode, seat: int, boards: Sequence[dict[int, Planet]], captures: Sequence[Event]
) -> Player:
    held = [[planet for planet in board.values() if planet.owner == seat] for board in boards]
    flying = [
        [int(fleet[6]) for fleet in seats[0]["observation"]["fleets"] if fleet[1] == seat]
        for seats in episode.steps
    ]
    ships = [
        sum(planet.ships for planet in planets) + sum(fleets)
        for planets, fleets in zip(held, flying, strict=True)
    ]
    production = [sum(planet.production for planet in planets) for planets in held]
    curves: Any = {"Ships": ships, "Production": production, "Planets": [*map(len, held)]}
    player = Player(episode.names[seat], _result(episode, seat), curves=curves)
    if gone := [step for step in range(len(boards)) if not (held[step] or flying[step])]:
        captors = [capture.by for capture in captures if capture.on == seat]
        player.result, player.eliminated_at = "lost", gone[0]
        player.eliminated_by = captors[-1] if captors else None
    return player


def _result(episode: Episode, seat: int) -> Result | None:
    leads = [each.get("reward") == 1 for each in episode.steps[-1]]
    if not finished(episode):
        return None
    return "lost" if not leads[seat] else "drew" if sum(leads) > 1 else "won"


def _forfeit(players: Sequence[Player], failed: Collection[int | None]) -> None:
    """As in `evaluate`, an agent that failed has lost, though Kaggle's engine may reward it."""
    ships = [each.curves["Ships"][-1] * (seat not in failed) for seat, each in enumerate(players)]
    for player, own in zip(players, ships, strict=True):
        leads = own == max(ships) > 0
        player.result = "lost" if not leads else "drew" if ships.count(own) > 1 else "won"


def _ending(episode: Episode, players: Sequence[Player], failures: Sequence[Event]) -> str:
    if failures:
        notes = " and ".join(f"seat {event.by} failed at turn {event.time}" for event in failures)
        return f"after {notes}, which forfeits the game"
    if not finished(episode):
        recorded = any("status" in seat for seat in episode.steps[-1])
        return "before the end of the game" if recorded else "and states no result"
    left = [player.curves["Ships"][-1] for player in players if player.eliminated_at is None]
    if len(left) < 2:
        return "as the last one left" if left else "with nobody left"
    first, second, *_ = sorted(left, reverse=True)
    return f"with {first:,} ships to {second:,} at the turn limit"


def _captures(boards: Sequence[dict[int, Planet]], frames: Sequence[Any]) -> Iterator[Event]:
    for step, (before, after) in enumerate(pairwise(boards), 1):
        for planet in after.values():
            former = before.get(planet.id, planet).owner
            if planet.owner in (former, -1):
                continue
            name = f"{'comet ' * (planet.id in frames[step]['comets'])}#{planet.id}"
            name += f" (+{planet.production})"
            loser = former if former >= 0 else None
            taken = f"neutral {name}" if loser is None else f"{name} from {{on}}"
            text = f"{{by}} took {taken}"
            yield Event(step, "Captures", text, by=planet.owner, on=loser, at=(planet.x, planet.y))


def _launches(flights: Sequence[Flight]) -> Iterator[Event]:
    turns = defaultdict(list)
    for flight in flights:
        turns[flight.launched, flight.owner].append(flight)
    for (step, owner), fleets in turns.items():
        sent = ", ".join(map(_route, fleets))
        if len(fleets) > MOST_LISTED:
            sent = f"{sum(fleet.ships for fleet in fleets):,} ships in {len(fleets)} fleets"
        if owner >= 0:
            yield Event(step, "Launches", f"{{by}} sent {sent}", by=owner)


def _route(flight: Flight) -> str:
    goal = {None: "", "sun": " into the sun", "edge": " off the board"}
    end = f" to #{flight.end}" if isinstance(flight.end, int) else goal[flight.end]
    return f"{flight.ships:,} from #{flight.source}{end}"


def _refusals(refusals: Sequence[Refusal]) -> Iterator[Event]:
    turns = defaultdict(list)
    for refusal in refusals:
        turns[refusal.step, refusal.player, refusal.target is None].append(refusal.text)
    for (step, player, illegal), (first, *more) in turns.items():
        moves = first + (f", and {len(more):,} more" if more else "")
        text = f"The rules ignored {{by}}: {moves}" if illegal else f"{{by}} was blocked: {moves}"
        yield Event(step, "Blocked", text, by=player)


def _losses(flights: Sequence[Flight]) -> Iterator[Event]:
    for flight in flights:
        if flight.end in LOSSES and flight.ended and flight.owner >= 0:
            text = f"{{on}} lost {flight.ships:,} from #{flight.source} {LOSSES[flight.end]}"
            yield Event(flight.ended, "Lost fleets", text, on=flight.owner, at=flight.place)


def _failures(episode: Episode) -> Iterator[Event]:
    for seat, step, status in first_failures(episode):
        turn = max(step - 1, 0)  # A step has the status of the turn before it.
        yield Event(turn, "Failures", f"{{by}} failed with {status}", by=seat, public=True)
