"""Who plays whom, on which map and in which seat."""

import itertools

import numpy as np

from .match import MatchSpec


def make_pairings(agents: int, players: int, games: int, seed: int) -> list[MatchSpec]:
    """`games` games in rounds. In a round, one table plays one map once in each seat rotation.

    With more agents than seats, the tables are all their combinations, and share their maps.
    With fewer, the agents after the first fill the other seats in turn.
    """
    tables = list(itertools.combinations(range(agents), players))
    if not tables:
        tables = [(0, *itertools.islice(itertools.cycle(range(1, agents)), players - 1))]
    maps = np.random.default_rng([seed, 1])
    rounds = (
        MatchSpec(level, table[-shift:] + table[:-shift])
        for level in iter(lambda: int(maps.integers(2**31)), None)
        for table in tables
        for shift in range(players)
    )
    return list(itertools.islice(rounds, games))
