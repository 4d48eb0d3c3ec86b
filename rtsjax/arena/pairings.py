"""Who plays whom, on which map and in which seat."""

import itertools
from collections.abc import Sequence

import numpy as np

from .match import MatchSpec


def make_pairings(agents: int, sides: Sequence[int], games: int, seed: int) -> list[MatchSpec]:
    """`games` games in rounds. In a round, one group plays one map once in each rotation of sides.

    `sides` has each seat's team, and one agent plays a whole team. With more agents than teams,
    the groups are all their combinations, and share their maps. With fewer, the agents after the
    first fill the other teams in turn.
    """
    teams = len(set(sides))
    fillers = itertools.islice(itertools.cycle(range(1, agents)), teams - 1)
    groups = list(itertools.combinations(range(agents), teams)) or [(0, *fillers)]
    maps = np.random.default_rng([seed, 1])
    rounds = (
        MatchSpec(level, tuple(group[side - shift] for side in sides))
        for level in iter(lambda: int(maps.integers(2**31)), None)
        for group in groups
        for shift in range(teams)
    )
    return list(itertools.islice(rounds, games))
