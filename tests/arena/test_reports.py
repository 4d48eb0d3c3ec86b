"""Each agent's counts and lost games, from results that are made up."""

from pathlib import Path

from rtsjax.arena import reports
from rtsjax.arena.match import Fault, MatchSpec, Result
from rtsjax.arena.summary import summary


def report(names, games, **options):
    """Each game is its seats, its places, its counts and any faults. Game n took 100 + n steps."""
    matches = [MatchSpec(0, seats) for seats, *_ in games]
    results = {
        number: Result(places, 100 + number, stats, faults=tuple(faults), returns=places)
        for number, (_, places, stats, *faults) in enumerate(games)
    }
    return reports.report(names, names, matches, results, **options)


def test_an_agent_has_the_counts_of_its_seats_and_its_lost_games_are_listed():
    games = [
        ((0, 1, 1, 1), (1, 2, 3, 4), {"shots": [9, 1, 2, 3], "duds": [0] * 4, "storms": 1}),
        ((1, 0, 1, 1), (2, 3, 4, 1), {"shots": [4, 2, 0, 5], "duds": [0] * 4, "storms": 2}),
        ((1, 1, 0, 1), (1, 3, 1, 4), {"shots": [1, 1, 1, 1], "duds": [0] * 4, "storms": 0}),
    ]
    made = report(["ann", "bob"], games, replays=[Path(f"{n}.json") for n in range(3)])
    assert made["stats"] == {"duds": 0, "shots": 30, "storms": 3}
    assert [(row["stats"], row["lost"]) for row in made["results"]] == [
        ({"duds": 0, "shots": 12}, [1]),
        ({"duds": 0, "shots": 18}, [0]),
    ]
    assert [game["replay"] for game in made["played"]] == ["0.json", "1.json", "2.json"]
    assert summary(made).splitlines()[4:] == [
        "per game and seat   ann   bob",
        "shots              4.00  2.00",
        "In all games: duds 0, shots 30, storms 3",
        "",
        "Games that ann lost:",
        "game  seat  lost to        place  steps  replay",
        "   1     1  bob in seat 3      3    101  1.json",
        "Games that bob lost: 0",
    ]


def test_an_agent_that_sits_alone_has_the_whole_games_counts():
    games = [((n, n), (1, 1), {"shots": [n, 2], "storms": 5 + n}) for n in (0, 1, 0)]
    made = report(["ann", "ann"], games, winners=False)
    assert [(row["stats"], row["lost"]) for row in made["results"]] == [
        ({"shots": 4, "storms": 10}, None),
        ({"shots": 3, "storms": 6}, None),
    ]
    assert made["played"][0]["replay"] is None
    assert summary(made).splitlines()[4:-1] == [
        "per game  ann #0  ann #1",
        "shots       2.00    3.00",
        "storms      5.00    6.00",
    ]


def test_a_game_that_no_agent_won_is_lost_to_the_game():
    assert "the game" in summary(report(["ann", "bob"], [((0, 1), (3, 2), {})]))


def test_only_ten_lost_games_are_listed_and_an_error_is_named():
    failed = (0, 1), (2, 1), {}, Fault(0, 7, "ERROR", "oops")
    made = report(["ann", "bob"], [failed, *[((1, 0), (1, 2), {})] * 12])
    assert made["results"][0]["lost"] == list(range(13))
    first, *_, last, more = summary(made).splitlines()[-11:]
    assert first == "   0     0  its own error      2    100"
    assert (last, more) == ("   9     1  bob in seat 0      2    109", "and 3 more")
