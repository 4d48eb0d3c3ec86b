"""Where each fleet of an episode came from and ended, and the moves that launched nothing.

It reads only the record, so it also serves games that our rules cannot play again.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from envs_native.orbitwars.constants import BOARD, CENTRE, LAUNCH_GAP, SUN_RADIUS
from envs_native.orbitwars.kaggle.episodes import Episode, table

Point = tuple[float, float]
Step = list[dict[str, Any]]  # One record for each player.
FARTHEST = 1e6  # A damaged record's numbers are held within this, so that none overflows.


class Planet(NamedTuple):
    id: int
    owner: int
    x: float
    y: float
    radius: float
    ships: int
    production: int


@dataclass
class Flight:
    owner: int
    source: int
    angle: float
    ships: int
    launched: int  # The step at which it was ordered.
    place: Point  # Its last: where it ended, or where the record leaves it.
    id: int | None = None  # It has none if it ended in its first turn, before any step showed it.
    ended: int | None = None  # The first step without it.
    end: int | str | None = None  # A planet's id, "sun" or "edge".


class Refusal(NamedTuple):
    """A move that launched nothing."""

    step: int
    player: int
    text: str
    source: int | None = None
    target: int | None = None  # Of a launch that the env called off.


def planets_of(seats: Step) -> dict[int, Planet]:
    rows = seats[0]["observation"]["planets"]
    planets = (
        Planet(int(id), int(owner), _held(x), _held(y), _held(radius), int(ships), int(production))
        for id, owner, x, y, radius, ships, production in rows
    )
    return {planet.id: planet for planet in planets}


def trace(episode: Episode) -> tuple[list[Flight], list[Refusal]]:
    flights: list[Flight] = []
    refusals: list[Refusal] = []
    flying: dict[int, Flight] = {}
    for step, (planets, moved) in enumerate(pairwise(map(planets_of, episode.steps))):
        after = episode.steps[step + 1]
        orders = [*_orders(step, planets, after)]
        refusals += [order for order in orders if isinstance(order, Refusal)]
        refusals += _blocked(step, after)
        unseen: dict[tuple, list[Flight]] = defaultdict(list)
        for flight in (order for order in orders if isinstance(order, Flight)):
            unseen[flight.owner, flight.source, flight.angle, flight.ships].append(flight)
            flights.append(flight)

        gone, flying = flying, {}
        for id, owner, x, y, angle, source, ships in after[0]["observation"]["fleets"]:
            place, order = (_held(x), _held(y)), (int(owner), int(source), angle, int(ships))
            if id in gone:
                flight = gone.pop(id)
            elif unseen[order]:
                flight = unseen[order].pop(0)
            else:  # The record has no actions.
                flights.append(flight := Flight(*order, launched=step, place=place))
            flight.id, flight.place = id, place
            flying[id] = flight
        for flight in (*gone.values(), *(each for same in unseen.values() for each in same)):
            flight.ended = step + 1
            flight.end, flight.place = _collision(flight, planets, moved, episode.rules.ship_speed)
    return flights, refusals


def _orders(step: int, planets: dict[int, Planet], seats: Step) -> Iterator[Flight | Refusal]:
    """What the rules made of each move."""
    garrisons = {id: planet.ships for id, planet in planets.items()}
    for player, seat in enumerate(seats):
        action = seat.get("action")
        for move in action if isinstance(action, list) else []:
            try:
                source, angle, ships = move
                planet, ships = planets.get(source), int(ships)
                heading = math.cos(angle), math.sin(angle)
            except (TypeError, ValueError, OverflowError):
                yield Refusal(step, player, "a move that is not [planet, angle, ships]")
                continue
            if not planet or planet.owner != player:
                yield Refusal(step, player, "a launch from a planet that is not its own")
            elif not 0 < ships <= garrisons[planet.id]:
                text = f"{ships:,} ships from #{planet.id}, which had {garrisons[planet.id]:,}"
                yield Refusal(step, player, text, planet.id)
            else:
                garrisons[planet.id] -= ships
                start = _along((planet.x, planet.y), heading, planet.radius + LAUNCH_GAP)
                yield Flight(player, planet.id, angle, ships, launched=step, place=start)


def _blocked(step: int, seats: Step) -> Iterator[Refusal]:
    for player, seat in enumerate(seats):
        listed = table(seat, "info").get("blocked")
        for launch in listed if isinstance(listed, list) else []:
            match launch:
                case [int(source), int(target), int(ships)]:
                    text = f"{ships:,} from #{source} to #{target}"
                    yield Refusal(step, player, text, source, target)


def _collision(
    flight: Flight, planets: dict[int, Planet], moved: dict[int, Planet], top_speed: float
) -> tuple[int | str, Point]:
    """What stopped a fleet in its last turn, and where. The rules test planets first."""
    size = math.log(max(flight.ships, 1), 1000)
    speed = min(1 + (top_speed - 1) * size**1.5, top_speed)
    move = speed * math.cos(flight.angle), speed * math.sin(flight.angle)
    misses = []
    for planet in planets.values():
        later = moved.get(planet.id, planet)  # A comet that leaves stays where it was.
        drift = move[0] - (later.x - planet.x), move[1] - (later.y - planet.y)
        distance, when = _closest(flight.place, drift, (planet.x, planet.y))
        if distance <= planet.radius:
            return planet.id, _along(flight.place, move, when)
        misses.append((distance - planet.radius, planet.id))
    last = _along(flight.place, move, 1)
    distance, when = _closest(flight.place, move, (CENTRE, CENTRE))
    if not (min(last) >= 0 and max(last) <= BOARD and misses):
        return "edge", (min(max(last[0], 0), BOARD), min(max(last[1], 0), BOARD))
    if distance < SUN_RADIUS:
        return "sun", _along(flight.place, move, when)
    return min(misses)[1], last  # Under older rules, a planet also swept up fleets in its way.


def _closest(start: Point, move: Point, point: Point) -> tuple[float, float]:
    """How near a move comes to a point, and after which share of it."""
    towards = (point[0] - start[0]) * move[0] + (point[1] - start[1]) * move[1]
    when = min(max(towards / (move[0] ** 2 + move[1] ** 2 or 1), 0), 1)
    return math.dist(_along(start, move, when), point), when


def _along(start: Point, move: Point, times: float) -> Point:
    return start[0] + times * move[0], start[1] + times * move[1]


def _held(number: float) -> float:
    return min(max(number, -FARTHEST), FARTHEST)
