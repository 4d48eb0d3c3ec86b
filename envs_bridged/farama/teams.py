"""Who plays with whom. PettingZoo does not say, so without `env.teams` it is inferred."""

import itertools
import re
from collections.abc import Hashable, Sequence

import numpy as np

from .engine import FaramaEngine, Standing

PROBE_GAMES = 20
PROBE_STEPS = 1000  # In all.
CORRELATION = 0.5  # Teammates may have small rewards of their own, as in MPE's simple_spread.


def numbered(labels: Sequence[Hashable]) -> tuple[int, ...]:
    """From 0, as they first appear."""
    order = [*dict.fromkeys(labels)]
    return tuple(map(order.index, labels))


def probe(engine: FaramaEngine, seats: int, heads: int) -> np.ndarray:
    """float [steps, seats]: rewards in seeded random games, and NaN for an agent that is out."""
    rows: list[np.ndarray] = []
    ignored = {"action": np.zeros((seats, 1, heads), int)}
    for seed in range(PROBE_GAMES):
        frame = engine.reset({"seed": seed, "bots": [0] * seats})
        while "place" not in frame:
            if len(rows) == PROBE_STEPS:
                return np.array(rows)
            playing = [standing is Standing.PLAYING for standing in engine.standings]
            frame = engine.step(ignored)
            rows.append(np.where(playing, frame["reward"][:, 0], np.nan))
    return np.array(rows)


def infer(agents: Sequence[Hashable], rewards: np.ndarray) -> tuple[int, ...]:
    """Teammates have rewards that go together, or the same one of several kinds of name."""
    kinds = [re.sub(r"[\W_]*\d+$", "", str(agent)) for agent in agents]
    teams = np.array(numbered(kinds) if len(set(kinds)) > 1 else range(len(agents)))
    for one, other in itertools.combinations(range(len(agents)), 2):
        if teams[one] != teams[other] and _go_together(rewards[:, [one, other]]):
            teams[teams == teams[other]] = teams[one]
    return numbered(teams.tolist())


def _go_together(rewards: np.ndarray) -> bool:
    """`rewards` is [steps, 2]. Only the steps count in which both played and one was rewarded."""
    one, other = rewards[np.isfinite(rewards).all(axis=1) & rewards.any(axis=1)].T
    if not len(one):
        return False
    if np.allclose(one, other):
        return True
    return bool(np.ptp(one) and np.ptp(other) and np.corrcoef(one, other)[0, 1] > CORRELATION)
