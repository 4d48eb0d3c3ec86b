import itertools
import math
from collections import Counter
from dataclasses import replace

import pytest
from tables import Solitaire
from toy import Recall, Toy

import rtsjax
from rtsjax import compare
from rtsjax.arena.pairings import make_pairings
from rtsjax.base.errors import EngineError
from rtsjax.comparing import round_robin
from rtsjax.comparing.standings import head_to_head
from rtsjax.exporting.formats import write_orbax
from tests.comparing.made_up import page_of, write_run
from tests.plugins.policies import write_random_policy

pytestmark = pytest.mark.usefixtures("toy_configs")


def policy_for(path, env, **settings):
    return write_random_policy(path, env, {"env": settings, "model": {"width": 8, "depth": 1}})


@pytest.mark.parametrize(
    ("agents", "teams", "games", "total", "each"),
    [(3, 2, 4, 12, 4), (3, 2, 5, 18, 6), (5, 4, 13, 40, 24), (2, 4, 5, 8, 8), (3, 4, 4, 4, 4)],
)
def test_every_pair_meets_equally_often(agents, teams, games, total, each):
    assert round_robin.games_to_play(agents, teams, games) == total
    seated = (sorted(set(m.seats)) for m in make_pairings(agents, range(teams), total, seed=0))
    met = Counter(pair for table in seated for pair in itertools.combinations(table, 2))
    assert met == dict.fromkeys(itertools.combinations(range(agents), 2), each)


def test_a_game_is_scored_seat_by_seat_and_an_error_loses():
    played = [
        {"seats": [0, 1, 1, 1], "places": [2, 1, 2, 4], "errors": []},  # (0 + 1/2 + 1) / 3
        {"seats": [2, 0], "places": [1, 2], "errors": [{"seat": 0}]},
    ]
    points, games = head_to_head(3, played)
    assert points.tolist() == [[0, 0.5, 1], [0.5, 0, 0], [0, 0, 0]]
    assert games.tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]


def test_those_that_can_play_each_other_do(tmp_path, toy_policy):
    other = policy_for(tmp_path / "other", Recall(), name="toy.Recall")
    shorter = policy_for(tmp_path / "shorter", Toy(), name="toy", turns=50)
    write_run(tmp_path / "a", policy=other, env={"name": "toy.Recall"})
    write_run(tmp_path / "b", policy=toy_policy)
    write_run(tmp_path / "c", policy=shorter, seed=1)
    write_run(tmp_path / "d", seed=2)
    (write_run(tmp_path / "e", seed=3) / "checkpoints" / "1").mkdir()
    page = page_of(tmp_path, "games=3", "agents=[idle]", "seed=7", "players=2", "env.turns=60")
    unsaved, damaged, misfit, settings = page["notes"]
    assert unsaved == "d did not play: it has no checkpoint."
    assert damaged.startswith("e did not play:") and "damaged" in damaged
    assert misfit.startswith("a was trained with other heads") and "did not play" in misfit
    assert "different env settings, and played with b's" in settings

    standings = page["standings"]
    assert standings["setting"] == "env=toy players=2 seed=7 env.turns=60"
    b, c, idle = standings["agents"]
    assert [(each["agent"], each["group"]) for each in (b, idle)] == [("b", 1), ("idle", None)]
    assert standings["games"] == [[0, 4, 4], [4, 0, 4], [4, 4, 0]]
    assert standings["points"][2] == [0, 0, 0]  # It never scores.
    assert idle["elo"] == 0 < min(b["elo"], c["elo"])
    assert page["groups"][0]["elo"] is None
    assert page["groups"][1]["elo"]["mean"] == pytest.approx((b["elo"] + c["elo"]) / 2)


def test_elo_has_one_imagined_draw_and_a_mean_of_zero(tmp_path, toy_policy, monkeypatch):
    def evaluate(config, *_):
        assert (config.games, config.seed) == (4, 3)
        won = {"seats": [0, 1], "places": [1, 2], "errors": []}
        return {"results": [{}, {}], "played": [won] * 4}

    monkeypatch.setattr(round_robin, "evaluate", evaluate)
    for name in "ab":
        write_run(tmp_path / name, policy=toy_policy)
    agents = page_of(tmp_path, "games=4", "seed=3")["standings"]["agents"]
    half = 200 * math.log10(4.5 / 0.5)
    assert [agent["elo"] for agent in agents] == pytest.approx([half, -half])


def test_in_a_game_of_one_side_the_same_policy_gets_the_same_games(tmp_path, monkeypatch):
    policy = policy_for(tmp_path / "policy", Solitaire(), name="solitaire")
    for name in "ab":
        write_run(tmp_path / name, policy=policy, env={"name": "solitaire"})
    standings = page_of(tmp_path, "games=16")["standings"]
    a, b = standings["agents"]
    assert a | {"agent": "b"} == b and standings["games"] == []
    assert a["games"] == 16 and a["elo"] is None
    assert 0 <= a["win_rate"] <= 1 and 0 < a["mean_return"] < 1

    monkeypatch.setattr(Solitaire, "spec", replace(Solitaire.spec, winners=False))
    (group,) = page_of(tmp_path / "a", "games=16")["groups"]
    assert group["win_rate"] is None and group["mean_return"]["mean"] == a["mean_return"]


@pytest.mark.parametrize(
    ("encoder", "why"), [("lost.Net", "there is no lost"), ("own_parts.Linear", "has changed")]
)
def test_a_run_whose_encoder_is_gone_gets_a_note(tmp_path, toy_policy, encoder, why):
    policy = rtsjax.load(toy_policy)
    model = policy.config["model"] | {"encoder": encoder}
    write_orbax(tmp_path / "lost", replace(policy, config=policy.config | {"model": model}))
    write_run(tmp_path / "runs" / "a", policy=tmp_path / "lost")
    note = page_of(tmp_path / "runs")["notes"][0]
    assert note.startswith("a: ") and why in note and note.endswith("It did not play.")


def test_the_page_says_why_no_games_were_played(tmp_path, toy_policy, monkeypatch):
    def why(*arguments):
        page = page_of(tmp_path, *arguments)
        assert page["standings"] is None
        return page["notes"][-1].removeprefix("No games were played. ")

    def no_engine(*_):
        raise EngineError("The engine is missing.")

    monkeypatch.setattr(round_robin, "evaluate", no_engine)
    write_run(tmp_path / "a")
    assert why() == "No run has a policy to play with."
    write_run(tmp_path / "b", policy=toy_policy)
    assert why() == "Only one run can play. Name an opponent, as in agents=[idle]."
    assert why("agents=[idle]") == "The engine is missing."
    write_run(tmp_path / "c", policy=toy_policy)
    assert "would take 120,000 games" in why("agents=[idle]", "games=40000")
    monkeypatch.setattr(round_robin, "MAX_AGENTS", 2)
    monkeypatch.setattr(round_robin, "load", None)
    assert "takes up to 2 agents, not 3" in why("agents=[idle]")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("agents=[nobody]", "'nobody' is neither a file, a folder nor a built-in bot"),
        ("players=3", "players must be one of 2, not 3"),
        ("env.trns=3", "Did you mean env.turns?"),
    ],
)
def test_a_mistake_about_the_games_is_named(key, message, tmp_path, toy_policy, capsys):
    write_run(tmp_path / "a", policy=toy_policy)
    assert compare.main([str(tmp_path), f"out={tmp_path / 'page.html'}", key]) == 2
    assert message in capsys.readouterr().err
