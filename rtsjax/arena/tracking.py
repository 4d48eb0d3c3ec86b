"""A learner's strength during its run: against the env's bots, and against its own past."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .match import Agent, Arena, Fixture, Result, Weights
from .schedule import fixtures

LAST_BEST = "last_best"


class Report(NamedTuple):
    win_rates: dict[str, float]  # By opponent. A draw is half a win.
    kept: list[tuple[Fixture, Result]]  # Whole games against the last bot. The learner is agent 0.


def track(
    arena: Arena,
    learner: Weights,
    last_best: Weights,
    bots: Sequence[str],
    games: int,
    seed: int,
    keep: int,
) -> Report:
    """Play the smallest table against each opponent, ending all but `keep` games once decided."""
    schedule = fixtures(2, min(arena.env.spec.player_counts), games, seed)
    opponents: dict[str, Agent] = {**{bot: bot for bot in bots}, LAST_BEST: last_best}
    report = Report({}, [])
    for name, opponent in opponents.items():
        whole = keep if name in bots[-1:] else 0
        results = arena.play([learner, opponent], schedule, play_out=whole, record=whole > 0)
        played = list(zip(schedule, results, strict=True))
        report.kept.extend(played[:whole])
        report.win_rates[name] = float(np.mean([_points(*game) for game in played]))
    return report


def _points(fixture: Fixture, result: Result) -> float:
    best = min(result.places)
    return (result.places[fixture.seats.index(0)] == best) / result.places.count(best)


def merit(win_rates: dict[str, float], ladder: float) -> float:
    """What ranks checkpoints: the mean win rate against the bots, plus progress over the past.

    Bots alone stop telling policies apart once they always lose, and the past alone can be
    beaten while play collapses. `ladder` sums the margins of all earlier promotions.
    """
    bots = [rate for name, rate in win_rates.items() if name != LAST_BEST]
    return sum(bots) / max(len(bots), 1) + (ladder + win_rates[LAST_BEST] - 0.5) / 2
