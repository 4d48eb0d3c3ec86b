"""Random games in Kaggle's interpreter and in `kaggle.Game`, for `benchmarks.parity`."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
from tqdm import tqdm

from envs_bridged.orbitwars.engine import kaggle_environments
from envs_native.orbitwars.constants import CENTRE, ORBIT_LIMIT
from envs_native.orbitwars.kaggle.episodes import KAGGLE_KEYS
from envs_native.orbitwars.kaggle.game import Game, Moves
from envs_native.orbitwars.kaggle.verify import differences
from rtsjax.base.fields import Positive
from rtsjax.config import build, parse

# How far real numbers may be off. Integers must be equal in either precision.
TOLERANCE = {"float64": 1e-6, "float32": math.inf}


@dataclass
class ParityOptions:
    games: Positive = 200  # Games to compare.
    seed: int = 0  # Seed of the maps and moves.
    precision: Literal["float64", "float32", "both"] = "both"  # Precision of our geometry.


@dataclass
class ParityGame:
    seed: int
    players: int = 2
    options: dict[str, Any] = field(default_factory=dict)  # Keywords of `Game`.
    activity: float = 0.15  # The chance that a planet launches in a turn.
    swarm_from: float = math.inf  # From this step on, planets spray single ships.


@dataclass
class ParityResult:
    turns: int = 0
    launches: int = 0
    peak_fleets: int = 0
    mismatches: dict[str, str] = field(default_factory=dict)  # The first one, by precision.


class Reference:
    """Kaggle's interpreter, without the copying and validation that `env.step` adds."""

    def __init__(self, seed: int, players: int = 2, **options: float) -> None:
        configuration = {KAGGLE_KEYS[name]: value for name, value in options.items()}
        self.env = kaggle_environments().make("orbit_wars", {"seed": seed, **configuration})
        self.state = self.env.state if players == len(self.env.state) else self.env.reset(players)

    def step(self, moves: Sequence[Moves | None]) -> None:
        for seat, own in zip(self.state, moves, strict=True):
            seat.action = own
        self.env.interpreter(self.state, self.env)
        self.state[0].observation.step += 1


def choose_moves(rng: random.Random, observation: Any, player: int, match: ParityGame) -> Moves:
    """Play well enough to spread and fight, in every spelling that bots use, legal or not."""
    moves: Moves = []
    for source in observation.planets:
        planet, owner, ships = source[0], source[1], source[5]
        if owner != player:
            continue
        if observation.step >= match.swarm_from:
            moves += [[planet, rng.uniform(-7, 7), 1] for _ in range(5)]
        elif rng.random() < match.activity:
            for _ in range(rng.choice([1, 1, 1, 2, 4])):  # Later ones often overdraw.
                sent = max(1, rng.choice([ships, ships, ships // 2, rng.randint(0, ships)]))
                moves.append([planet, _heading(rng, observation, source, sent), sent])
    for move in moves:
        if rng.random() < 0.25:
            move[0], move[2] = float(move[0]), move[2] + rng.choice([0.0, 0.9])
    if rng.random() < 0.2:
        moves.append(_illegal_move(rng, observation.planets, player))
    rng.shuffle(moves)
    return moves


def _heading(rng: random.Random, observation: Any, source: list[Any], ships: int) -> float:
    """Mostly towards a cheap foreign planet, with a rough lead; else any planet, or anywhere."""
    if rng.random() < 0.05:
        return rng.uniform(-7, 7)
    here = complex(source[2] - CENTRE, source[3] - CENTRE)

    def cost(planet: list[Any]) -> float:
        unwanted = planet[1] == source[1] or planet[5] >= ships
        return math.dist(planet[2:4], source[2:4]) + 40 * unwanted + 1000 * (planet is source)

    planets = observation.planets
    target = rng.choice(planets) if rng.random() < 0.15 else min(planets, key=cost)
    now = there = complex(target[2] - CENTRE, target[3] - CENTRE)
    if abs(now) + target[4] < ORBIT_LIMIT:
        for _ in range(3):
            turned = observation.angular_velocity * abs(there - here) / (1 + math.log(ships) / 2.5)
            there = now * complex(math.cos(turned), math.sin(turned))
    return math.atan2((there - here).imag, (there - here).real) + rng.gauss(0, 0.02)


def _illegal_move(rng: random.Random, planets: list[list[Any]], player: int) -> list[Any]:
    own = rng.choice([planet for planet in planets if planet[1] == player] or planets)
    foreign = [[planet[0], 1.0, 1] for planet in planets if planet[1] != player]
    malformed = [[], [own[0], 1.0], [own[0], 1.0, 1, 1]]
    unknown = [[planet, 1.0, 1] for planet in (-1, own[0] + 0.5, len(planets), 999)]
    amounts = [[own[0], 1.0, ships] for ships in (own[5] + 1, 10**12, 0, 0.9, -3)]
    return rng.choice(rng.choice([foreign or unknown, malformed, unknown, amounts]))


def play(match: ParityGame, precisions: Sequence[str]) -> ParityResult:
    """Play a game to its end in Kaggle's interpreter, and follow it in each precision."""
    rng = random.Random(f"moves-{match.seed}")
    result = ParityResult()
    reference = Reference(match.seed, match.players, **match.options)
    observation = reference.state[0].observation
    games = {}
    for precision in precisions:
        with jax.enable_x64(precision == "float64"):
            games[precision] = Game(match.seed, match.players, **match.options)
    while not reference.env.done:
        moves = [choose_moves(rng, observation, seat, match) for seat in range(match.players)]
        reference.step(moves)
        result.peak_fleets = max(result.peak_fleets, len(observation.fleets))
        for precision, game in games.items():
            if precision not in result.mismatches:
                with jax.enable_x64(precision == "float64"):
                    game.step(moves)
                if found := next(differences(game, reference.state, TOLERANCE[precision]), None):
                    result.mismatches[precision] = f"step {observation.step}: {found}"
    result.turns = observation.step
    result.launches = observation.next_fleet_id
    return result


def schedule(games: int, seed: int) -> list[ParityGame]:
    """Of every 20 games a busy and a calm one may run the full length, and one ends in a swarm."""
    rng = random.Random(seed)
    return [
        ParityGame(
            seed=rng.randrange(2**31),
            players=4 if index % 2 else 2,
            options={} if index % 20 in (0, 3) else {"episode_steps": 90},
            activity=0.01 if index % 20 == 3 else 0.15,
            swarm_from=72 if index % 20 == 1 else math.inf,
        )
        for index in range(games)
    ]


def run(arguments: list[str]) -> int:
    """Print the figures. Returns 1 if a game differs in float64."""
    options = build(ParityOptions, parse(arguments))
    precisions = [name for name in TOLERANCE if options.precision in (name, "both")]
    results = []
    for match in tqdm(schedule(options.games, options.seed), unit="game", disable=None):
        results.append(play(match, precisions))
        for name, found in results[-1].mismatches.items():
            tqdm.write(f"{name} differs at {found}, in {match}")
    figures = {
        "games": len(results),
        "turns": sum(result.turns for result in results),
        "launches": sum(result.launches for result in results),
        "500-turn games": sum(result.turns == 499 for result in results),  # Steps 0 to 499.
        "games with 300+ fleets": sum(result.peak_fleets >= 300 for result in results),
        "peak fleets": max(result.peak_fleets for result in results),
    }
    for name in precisions:
        figures[f"mismatching games, {name}"] = sum(name in each.mismatches for each in results)
    for name, figure in figures.items():
        print(f"{name:<28}{figure:>9,}")
    return int(any("float64" in result.mismatches for result in results))
