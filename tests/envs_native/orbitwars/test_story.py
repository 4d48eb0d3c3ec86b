"""What the replay page is told of an episode, against Kaggle's own records and hand arithmetic."""

import random
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

from envs_native.orbitwars.kaggle.episodes import Episode, read_episode
from envs_native.orbitwars.rules import Rules
from envs_native.orbitwars.viewer.flights import planets_of, trace
from envs_native.orbitwars.viewer.story import tell
from rtsjax.viewer import replay_page


def test_the_landings_explain_every_garrison_of_the_ladder_games(replay_dir):
    for path in sorted(replay_dir.glob("*.json.gz")):
        episode = read_episode(path)
        flights, _ = trace(episode)
        assert len(flights) == episode.steps[-1][0]["observation"]["next_fleet_id"]
        sent, landed = Counter(), defaultdict(Counter)
        for flight in flights:
            sent[flight.launched + 1, flight.source] += flight.ships
            landed[flight.ended, flight.end][flight.owner] += flight.ships
        for step, (before, after) in enumerate(pairwise(map(planets_of, episode.steps)), 1):
            for id in before.keys() & after.keys():
                planet = before[id]
                ships = planet.ships - sent[step, id] + planet.production * (planet.owner >= 0)
                forces = [*landed[step, id].most_common(), (None, 0), (None, 0)]
                (attacker, most), (_, second) = forces[:2]
                ships += (most - second) * (1 if attacker == planet.owner else -1)
                assert abs(ships) == after[id].ships, (path, step, id)


def episode(*steps, rewards=(0, 0), status="ACTIVE"):
    """Each step is its planets, its fleets and, if it has any, the first player's fields."""
    records = [
        [
            {"observation": {"planets": planets, "fleets": fleets}, "status": "ACTIVE"}
            | dict(*own),
            {"status": "ACTIVE"},
        ]
        for planets, fleets, *own in steps
    ]
    for seat, reward in zip(records[-1], rewards, strict=True):
        seat |= {"status": status, "reward": reward}
    return Episode(Path("a.json"), 1, Rules(), ["Ann", "Bo"], "", records, [*rewards])


def planets(first, second, owner=1):
    return [[0, 0, 36, 50, 1, first, 2], [1, owner, 36, 55, 1, second, 3]]


def test_a_turn_of_every_kind_of_move():
    """1,000 ships fly 6 a turn: from x = 37.1 into the sun at 40, or from y = 51.1 past 54."""
    moves = [[0, 0, 1000], [0, 1.5708, 1000], [0, 0, 501], [1, 0, 1], [0, "up", 1]]
    turn = {"action": moves, "info": {"blocked": [[0, 1, 7], "nonsense"]}}
    steps = (planets(2500, 10), []), (planets(502, 987, owner=0), [], turn)
    story = tell(episode(*steps, rewards=(1, -1), status="DONE"))
    assert [event[:3] for event in story.events] == [
        (1, "Captures", "{by} took #1 (+3) from {on}"),
        (0, "Launches", "{by} sent 1,000 from #0 into the sun, 1,000 from #0 to #1"),
        (0, "Blocked", "The rules ignored {by}: 501 ships from #0, which had 500, and 2 more"),
        (0, "Blocked", "{by} was blocked: 7 from #0 to #1"),
        (1, "Lost fleets", "{on} lost 1,000 from #0 in the sun"),
    ]
    ann, bo = story.players
    assert ann.curves == {"Ships": [2500, 1489], "Production": [2, 5], "Planets": [1, 2]}
    assert (ann.result, bo.result, bo.eliminated_at, bo.eliminated_by) == ("won", "lost", 1, 0)
    assert story.ending == "as the last one left"


@pytest.mark.parametrize(
    ("own", "last", "results", "ending"),
    [
        ("ACTIVE", "DONE", ["drew", "drew"], "with 1,200 ships to 1,200 at the turn limit"),
        ("ACTIVE", "ACTIVE", [None, None], "before the end of the game"),
        (
            "ERROR",
            "DONE",
            ["lost", "won"],
            "after seat 0 failed at turn 0, which forfeits the game",
        ),
    ],
)
def test_ships_in_flight_count_and_a_failure_loses(own, last, results, ending):
    steps = [(planets(1200, 1195), [[4, 1, 10, y, 1.57, 1, 5]]) for y in (10, 11.5, 13)]
    steps[1] += ({"status": own},)
    story = tell(episode(*steps, rewards=(1, 1), status=last))
    assert ([player.result for player in story.players], story.ending) == (results, ending)


def test_any_numbers_that_the_reader_lets_pass_give_a_page():
    choose = random.Random(0).choice
    numbers = [0, 1, 1.0, 0.5, -1, 50, 1e308, -1e308, 10**300]
    anything = [*numbers, float("nan"), float("inf"), None, "1", [], {}, True]

    def rows():
        row = lambda: [choose(numbers), choose([-1, 0, 1.0]), *map(choose, [numbers] * 5)]  # noqa: E731
        return [row() for _ in range(choose(range(4)))]

    def fields():
        moves = [[choose(anything) for _ in range(choose([3, 3, 3, 2]))] for _ in range(9)]
        return {"action": choose([moves, *anything]), "info": {"blocked": choose([moves, None])}}

    for _ in range(300):
        story = tell(episode(*((rows(), rows(), fields()) for _ in range(3))))
        assert "game-0" in replay_page("", [story])
