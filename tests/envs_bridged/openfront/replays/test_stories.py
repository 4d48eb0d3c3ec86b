import dataclasses
import json

import pytest

import rtsjax
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.replays.stories import stories
from envs_bridged.openfront.simulation import (
    LobbySettings,
    Simulation,
    seat_clients,
    start_info,
)
from envs_native.openfront.viewer.chronicle import Deed
from rtsjax import replay
from rtsjax.base.errors import UserError
from rtsjax.viewer import Event
from tests.viewer import pages


def test_the_command_fills_a_page(write_record, strip, tmp_path):
    write_record()
    assert replay.main(["view", "game.json"]) == 0
    (game,) = pages.unpack((tmp_path / "replay.html").read_text("utf-8"))
    listed = [(each["name"], each["seated"], each["result"]) for each in game["players"]]
    assert listed == [("Ann", True, "lost"), (strip.rival, False, None)]
    assert game["ending"] == "when time ran out with no winner: the largest had 14% of the land"
    assert "CC BY-SA 4.0" in game["about"]


def test_a_servers_game_that_just_stops_has_no_result(write_record, strip, monkeypatch):
    listed = [player._replace(client=None) for player in strip.players(strip)]
    monkeypatch.setattr(strip, "players", lambda _: listed)
    (story,) = stories([write_record()], None)
    assert (story.players[0].result, story.ending) == (None, "with no winner")


def test_a_seat_that_is_wiped_out_has_lost_and_its_curves_stop(write_record, strip):
    strip.dies_at, strip.deeds = 335, [Deed(335, "elimination", by=1, on=0)]
    (story,) = stories([write_record()], None)
    ann, bot = story.players
    assert (ann.result, ann.eliminated_at, ann.eliminated_by, bot.result) == ("lost", 335, 1, None)
    # She holds 4 and then 5 of the 56 columns.
    assert ann.curves == {
        "Land %": [0, 7.14, 8.93],
        "Troops": [0, 1280, 1600],
        "Gold": [0, 302, 322],
    }
    assert len(bot.curves["Gold"]) == 5 and not story.events


@pytest.mark.parametrize(("turn", "more"), [(362, ""), (341, " (decided at turn 341)")])
def test_a_win_says_how_and_when_if_the_record_goes_on(write_record, strip, turn, more):
    strip.wins_at = turn
    (story,) = stories([write_record()], None)
    assert [player.result for player in story.players] == ["lost", "won"]
    assert story.ending == f"with 14% of the land when time ran out{more}"


def test_repeats_within_half_a_minute_are_one_event(write_record, strip):
    strip.deeds = [
        Deed(10, "attack", by=1, on=0, at=(3, 4), troops=1000),
        Deed(20, "attack", by=0, on=1, troops=7),
        Deed(30, "boat", by=0, on=None, troops=8),
        Deed(130, "attack", by=1, on=0, at=(5, 6), troops=500),
        Deed(310, "attack", by=1, on=0, troops=9),
    ]
    (story,) = stories([write_record()], None)
    assert story.events == [
        Event(
            10, "Attacks", "{by} attacked {on} twice in 12 s, with 1,500 troops", 1, 0, at=(3, 4)
        ),
        Event(20, "Attacks", "{by} attacked {on} with 7 troops", 0, 1),
        Event(30, "Boats", "{by} sent a boat at free land with 8 troops", 0),
        Event(310, "Attacks", "{by} attacked {on} with 9 troops", 1, 0),
    ]


def test_a_record_that_cannot_be_shown_is_refused(write_record, untrained):
    with pytest.raises(UserError, match="differs at turn 0"):
        next(stories([write_record("wrong.json", wrong=1)], None))
    with pytest.raises(UserError, match="no human seat"):
        next(stories([write_record("bots.json", humans=[False])], rtsjax.load(untrained)))


def tile(x, y):
    return 192 * y + x


@pytest.fixture
def play(islands, tmp_path):
    """Plays humans alone on the real engine, and returns the record's path.

    `sent` holds a turn, a seat and an intent for each, in which a seat stands for its id.
    """

    def play(spawns, sent, end, **overrides):
        humans = [True] * len(spawns)
        clients = seat_clients(humans)
        lobby = LobbySettings(bots=0, overrides=overrides)
        opening = [
            (1, seat, {"type": "spawn", "tile": tile(*at)}) for seat, at in enumerate(spawns)
        ]
        with Simulation(start_info(lobby, 0, humans), clients) as game:
            ids = [player.id for player in game.players()]
            turns = [[] for _ in range(end)]
            for turn, seat, intent in opening + sent:
                keys = intent.keys() & {"targetID", "recipient"}
                named = {key: ids[intent[key]] for key in keys if intent[key] is not None}
                turns[turn].append(intent | named | {"clientID": clients[seat]})
            game.play(turns)
            records.write(tmp_path / "game.json", game.record())
        return tmp_path / "game.json"

    return play


def expand(troops):
    return {"type": "attack", "targetID": None, "troops": troops}


def assert_fell_as_recorded(story, path, seat, by):
    stats = records.read(path)["info"]["players"][seat]["stats"]
    fallen = story.players[seat]
    assert (fallen.eliminated_at, fallen.eliminated_by) == (int(stats["killedAt"]), by)
    assert fallen.result == "lost"


def test_a_war_on_the_engine_is_told_as_it_was_ordered(play, untrained):
    sent = [
        (310, 0, expand(20_000)),
        (320, 0, {"type": "allianceRequest", "recipient": 1}),
        (330, 1, {"type": "allianceRequest", "recipient": 0}),
        (340, 0, {"type": "build_unit", "unit": "City", "tile": tile(100, 48)}),
        (400, 0, {"type": "breakAlliance", "recipient": 1}),
        (410, 0, {"type": "boat", "dst": tile(133, 48), "troops": 3000}),
        (500, 0, {"type": "attack", "targetID": 1, "troops": 12_345}),
    ]
    path = play([(100, 48), (100, 62), (136, 48)], sent, end=560, startingGold=123_456_789)
    (story,) = stories([path], rtsjax.load(untrained))
    # A structure appears, and an alliance is broken, in the turn after its intent.
    assert [(each.time, each.text, each.by, each.on) for each in story.events[:4]] == [
        (330, "{by} allied with {on}", 0, 1),
        (341, "{by} built a city", 0, None),
        (401, "{by} broke the alliance with {on}", 0, 1),
        (410, "{by} sent a boat at {on} with 3,000 troops", 0, 2),
    ]
    landing, attack = story.events[4:]
    assert (landing.text, landing.on) == ("{by} landed on {on} with 3,000 troops", 2)
    assert attack[:5] == (500, "Attacks", "{by} attacked {on} with 12,345 troops", 0, 1)
    assert_fell_as_recorded(story, path, seat=1, by=0)
    assert_fell_as_recorded(story, path, seat=2, by=0)
    assert story.frames[story.times.index(342)]["alliances"] == [[0, 1], [1, 0]]
    assert story.players[1].curves["Gold"][0] == 0  # Nobody has land yet.
    assert story.players[1].curves["Gold"][1] % 100 == 89  # A float32 would round it.
    recorded = dataclasses.asdict(pages.recorded("openfront")[0])
    assert keys_of(json.loads(json.dumps(dataclasses.asdict(story)))) == keys_of(recorded)


def keys_of(value, path=""):
    """Every path of keys in a JSON value."""
    if isinstance(value, dict):
        return {path}.union(*(keys_of(each, f"{path}.{key}") for key, each in value.items()))
    items = value if isinstance(value, list) else []
    return {path}.union(*(keys_of(each, path) for each in items))


def test_an_annexation_and_an_expiry_on_the_engine(play):
    sent = [(turn, 0, expand(20_000)) for turn in range(310, 700, 50)]
    sent += [(320, 0, {"type": "allianceRequest", "recipient": 2})]
    sent += [(330, 2, {"type": "allianceRequest", "recipient": 0})]
    sent += [(900, 1, {"type": "attack", "targetID": 0, "troops": 200})]  # It is surrounded.
    path = play([(50, 48), (62, 48), (160, 48)], sent, end=3400)
    (story,) = stories([path], None)
    assert_fell_as_recorded(story, path, seat=1, by=0)
    # Seat 0 never attacks, and an alliance lasts five minutes.
    assert [(each.time, each.by) for each in story.events] == [(330, 0), (900, 1), (3330, 0)]
    assert story.events[2].text == "The alliance of {by} and {on} expired"


def test_a_bomb_that_takes_the_last_tile_eliminates(play):
    sent = [
        (310, 0, {"type": "build_unit", "unit": "Missile Silo", "tile": tile(20, 48)}),
        (450, 0, {"type": "build_unit", "unit": "Atom Bomb", "tile": tile(160, 48)}),
    ]
    path = play([(20, 48), (160, 48)], sent, end=600, startingGold=5_000_000)
    (story,) = stories([path], None)
    bomb = story.events[-1]
    assert (bomb.text, bomb.on, bomb.at) == ("{by} launched an atom bomb at {on}", 1, [160, 48])
    assert_fell_as_recorded(story, path, seat=1, by=0)


def test_a_whole_team_wins_on_the_engine(play):
    spawns = [(20, 20), (20, 76), (80, 20), (80, 76)]
    teams = {"gameMode": "Team", "playerTeams": 2, "maxTimerValue": 1}
    path = play(spawns, [(310, 0, expand(20_000))], end=911, **teams)
    (story,) = stories([path], None)
    _, team, *winners = records.read(path)["info"]["winner"]
    won = [client in winners for client in seat_clients([True] * 4)]
    assert [player.result == "won" for player in story.players] == won and sum(won) == 2
    assert story.ending.endswith(f"of the land for team {team} when time ran out")
