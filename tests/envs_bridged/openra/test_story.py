"""What the replay page is told of a game, with no engine: from incidents made by hand."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from envs_bridged.openra import viewer
from envs_bridged.openra.layout import Verb
from envs_bridged.openra.replays import events, inspector, reel, results
from envs_bridged.openra.replays.inspector import Opinion
from envs_bridged.openra.replays.reel import Incident, Order, Reel
from rtsjax.base.errors import UserError

X = "\N{MULTIPLICATION SIGN}"
PLANT, BARRACKS, RIFLE, TANK = range(4)
KINDS = [
    {"title": "Power Plant", "cost": 300, "footprint": [[0, 0]]},
    {"title": "Barracks", "cost": 500, "footprint": [[0, 0]]},
    {"title": "Rifle Infantry", "cost": 100, "footprint": None},
    {"title": "Tank", "cost": 850, "footprint": None},
]


def told(*incidents):
    found = events.events(incidents, KINDS, seconds=0.04)
    texts = [" ".join(e.text.format(by=f"P{e.by}", on=f"P{e.on}").split()) for e in found]
    return [(event.time, event.kind, text) for event, text in zip(found, texts, strict=True)]


def test_repeats_are_merged_and_the_build_order_is_kept():
    built = [(10, 0, PLANT), (15, 1, BARRACKS), (20, 0, PLANT), (30, 0, BARRACKS), (40, 0, PLANT)]
    built += [(50, 0, RIFLE), (60, 0, TANK), (1549, 0, RIFLE), (1550, 0, RIFLE)]
    assert told(*(Incident(tick, "built", seat, kind=kind) for tick, seat, kind in built)) == [
        (10, "Build order", f"P0 built 2 {X} Power Plant"),
        (15, "Build order", "P1 built Barracks"),
        (30, "Build order", "P0 built Barracks"),
        (40, "Build order", "P0 built Power Plant"),
        (50, "Units", f"P0 fielded 2 {X} Rifle Infantry in 60 s"),
        (60, "Units", "P0 fielded Tank"),
        (1550, "Units", "P0 fielded Rifle Infantry"),
    ]


def test_losses_near_in_time_and_place_are_one_fight():
    hit = Incident(90, "first_hit", 1, 0, RIFLE, (5.5, 7.2))
    assert told(
        hit,
        Incident(100, "killed", 1, 0, RIFLE, (5, 7)),
        Incident(110, "killed", 1, 0, RIFLE, (60, 7)),
        Incident(120, "killed", 0, 1, RIFLE, (9, 7)),
        Incident(130, "killed", 0, 1, TANK, (9, 7)),
        Incident(850, "killed", 0, 1, PLANT, (9, 7)),
    ) == [
        (90, "Fights", "First fight: P0 hit P1's Rifle Infantry at (5, 7)"),
        (100, "Fights", "P0 lost Tank and Rifle Infantry in 1 s: 950 credits. P1 lost 100"),
        (110, "Fights", "P1 lost Rifle Infantry: 100 credits. P0 lost nothing"),
        (850, "Fights", "P0 lost Power Plant: 300 credits. P1 lost nothing"),
        (850, "Bases", "P1 destroyed P0's Power Plant"),
    ]
    (first,) = events.events([hit], KINDS, seconds=0.04)
    assert first.public and first.at == (5.5, 7.2)


def test_captures_and_sales_are_no_fights_and_a_crew_is_not_fielded():
    assert told(
        Incident(10, "captured", 0, 1, PLANT),
        Incident(20, "captured", None, 1, BARRACKS),
        Incident(30, "sold", 0, kind=BARRACKS),
        Incident(30, "built", 0, kind=RIFLE),
    ) == [
        (10, "Bases", "P1 captured P0's Power Plant"),
        (20, "Build order", "P1 captured Barracks"),
        (30, "Bases", "P0 sold Barracks"),
    ]


def test_only_the_last_blow_eliminates():
    blow = Incident(99, "killed", 0, 1, PLANT)
    assert events.defeat([blow, Incident(100, "defeated", 0)], 0) == (100, 1)
    assert events.defeat([blow, Incident(100, "defeated", 0)], 1) == (None, None)
    sale = Incident(199, "sold", 0, kind=BARRACKS)
    assert events.defeat([blow, sale, Incident(200, "defeated", 0)], 0) == (200, None)


@pytest.mark.parametrize(
    ("states", "goals", "wanted", "words"),
    [
        (["Lost", "Won"], [0, 0], ["lost", "won"], ""),
        (["Lost", "Won"], None, ["lost", "won"], ""),
        (["Undefined"] * 2, [0, 0], ["drew", "drew"], "when time ran out"),
        (["Undefined"] * 2, [9000, 9000], ["lost", "won"], "by reaching 9,000 credits"),
        (["Undefined"] * 2, [9000, 0], ["drew", "drew"], "when time ran out"),  # A bot's is none.
        (["Undefined"] * 2, [8000, 8000], ["drew", "drew"], "as both reached 8,000 credits"),
        (["Undefined"] * 2, None, [None, None], "with nobody defeated"),
    ],
)
def test_a_game_ends_by_defeat_wealth_or_time(states, goals, wanted, words):
    ending = results.judge(states, assets=[8000, 9000], goals=goals)
    assert ending.results == wanted and ending.words.startswith(words)


def test_an_order_to_a_group_is_one_order():
    move = {"tick": 6, "seat": 0, "verb": Verb.move, "kind": None, "place": [9.5, 2.5]}
    parts = [move | {"unit": RIFLE, "origin": [1, 2]}, move | {"unit": TANK, "origin": [2, 4]}]
    parts.append(move | {"verb": Verb.produce, "kind": TANK, "place": None, "unit": None})
    assert reel.join_orders(parts) == [
        Order(6, 0, Verb.move, place=(9.5, 2.5), units=(RIFLE, TANK), origin=(1.5, 3)),
        Order(6, 0, Verb.produce, kind=TANK),
    ]


def test_a_frame_of_three_steps_shows_the_opinion_of_its_first_order():
    """Steps are 4 ticks, so the order of tick 9 is carried out after the next frame has begun."""
    frame = {"actors": [], "changes": [], "fogs": [], "values": [[3, 2, 1]] * 2}
    game = Reel(
        players=[{"name": "Ann", "faction": "Russia"}, {"name": "Bob", "faction": "France"}],
        board={"width": 9, "height": 9, "kinds": KINDS},
        seconds=0.04,
        steps=[1, 5, 9, 13],
        frames=[frame | {"tick": 1}, frame | {"tick": 13}],
        incidents=[],
        orders=[
            Order(9, 0, Verb.attack, TANK, (3, 3), (RIFLE, RIFLE)),
            Order(14, 0, Verb.produce, RIFLE),
        ],
        ending=results.Ending(["drew", "drew"]),
    )
    opinions = {
        (tick, seat): Opinion(tick, tick / 100, odds=dict.fromkeys(Verb, tick / 10), choices=[])
        for tick in game.steps
        for seat in (0, 1)
    }
    story = viewer.tell(game, opinions, file="a", map_title="Singles")
    first, last = story.frames
    assert [(each["text"], each["tick"], each["odds"]) for each in first["orders"][0]] == [
        (f"Attack Tank with 2 {X} Rifle Infantry", 5, 0.5),
        ("Produce Rifle Infantry", 9, 0.9),
    ]
    assert [(each["tick"], each["value"]) for each in first["opinions"]] == [(5, 5), (1, 1)]
    assert last["orders"] == [[], []] and story.players[0].win == [0.01, 0.13]
    assert story.players[0].curves == {"Assets": (3, 3), "Army": (2, 2), "Cash": (1, 1)}


@pytest.mark.parametrize(
    ("game", "players", "message"),
    [
        ("orbitwars", 2, "runs/a is a policy for orbitwars, and g.orarep is a game of openra/ra"),
        ("openra/d2k", 2, "runs/a is a policy for openra/d2k, and"),
        ("openra/ra", 3, "agent= needs a game of two players, and g.orarep has 3"),
    ],
)
def test_a_policy_that_cannot_play_the_game_is_refused(game, players, message):
    policy = SimpleNamespace(name="runs/a", spec=SimpleNamespace(game=game))
    recording = SimpleNamespace(path=Path("g.orarep"), mod="ra", outcomes=["Won"] * players)
    with pytest.raises(UserError, match=message):
        inspector.env_for(policy, recording)
