"""Who plays whom, on which map and in which seat."""

import itertools

import numpy as np

from .match import MatchSpec


def make_pairings(agents: int, players: int, games: int, seed: int) -> list[MatchSpec]:
    """`games` games in rounds. In a round, one group plays one map once in each seat rotation.

    With more agents than seats, the groups are all their combinations, and share their maps.
    With fewer, the agents after the first fill the other seats in turn.
    """
    fillers = itertools.islice(itertools.cycle(range(1, agents)), players - 1)
    groups = list(itertools.combinations(range(agents), players)) or [(0, *fillers)]
    maps = np.random.default_rng([seed, 1])
    rounds = (
        MatchSpec(level, group[-shift:] + group[:-shift])
        for level in iter(lambda: int(maps.integers(2**31)), None)
        for group in groups
        for shift in range(players)
    )
    return list(itertools.islice(rounds, games))
