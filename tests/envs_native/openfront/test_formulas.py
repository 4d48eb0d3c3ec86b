"""Against values that the engine's own functions returned."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

from envs_native.openfront import boats, diplomacy, formulas, orders
from envs_native.openfront.scene import BOT, DIFFICULTIES, HUMAN, NATION, STRUCTURES

RECORDED = json.loads(Path(__file__).with_name("formulas.json").read_text())


def columns(name):
    rows = RECORDED[name]
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def traits(c):
    kinds = {"human": HUMAN, "bot": BOT, "nation": NATION}
    kind = [kinds[name] for name in c["kind"]] if "kind" in c else NATION
    difficulty = [DIFFICULTIES.index(name) for name in c.get("difficulty", ["Easy"])]
    return jax.jit(formulas.traits)(np.array(kind), np.array(difficulty))


def test_the_troops_at_the_start_and_the_gold_a_tick():
    c = columns("starts")
    assert traits(c).troops.tolist() == c["troops"].tolist()
    assert traits(c).income.tolist() == c["gold_a_tick"].tolist()


@pytest.mark.parametrize("table", ["max_troops", "nations"])
def test_the_cap_on_troops(table):
    c = columns(table)
    ours = jax.jit(formulas.cap)(c["tiles"], c["city_levels"], traits(c))
    np.testing.assert_allclose(ours, c["max_troops"], rtol=1e-6)


@pytest.mark.parametrize("table", ["troop_increase", "nations"])
def test_growth(table):
    c = columns(table)
    cap = np.asarray(jax.jit(formulas.cap)(c["tiles"], c["city_levels"], traits(c)))
    ours = np.asarray(jax.jit(formulas.growth)(c["troops"], cap, traits(c)))
    assert (c["troop_increase"] < 0).any()
    # Over the cap it is a difference of two float32 numbers of the cap's size.
    slack = 0.01 + 3e-7 * cap * (c["troop_increase"] < 0)
    assert (abs(ours - c["troop_increase"]) <= slack + 1e-5 * abs(ours)).all()


@pytest.mark.parametrize("table", ["attack_logic", "attack_logic_with_traitors"])
def test_what_a_tile_costs(table):
    c = columns(table)
    height = np.array([["plains", "highland", "mountain"].index(name) for name in c["terrain"]])
    free, bots = c["defender"] == "neutral", (c["attacker"] == "bot", c["defender"] == "bot")
    ground = formulas.resistance(height, c["post"] & ~free)
    tiles = c["attacker_tiles"], np.maximum(c["defender_tiles"], 1)
    troops, traitor = (c["attack_troops"], c["defender_troops"]), c.get("traitor", False)
    held = jax.jit(formulas.held_tile)(*troops, *ground, tiles=tiles, bots=bots, traitor=traitor)
    loss, cost = jax.jit(formulas.free_tile)(c["attack_troops"], *ground, bots[0])
    ours = np.where(free, [loss, np.zeros(len(free)), cost], held)
    real = [c["attacker_loss"], c["defender_loss"], c["budget_used"]]
    np.testing.assert_allclose(ours, real, rtol=1e-5)


def test_the_budget_of_a_tick():
    c = columns("attack_budget")
    free = c["defender"] == "neutral"
    ours = formulas.budget(c["attack_troops"], c["defender_troops"], c["frontier"], free)
    np.testing.assert_allclose(ours, c["budget"], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "kind"), [("City", formulas.CITY), ("Defense Post", formulas.POST)]
)
def test_the_prices_of_cities_and_posts(name, kind):
    c = columns("prices")
    count = np.minimum(c["levels_owned"], c["levels_bought"])[c["unit"] == name]
    prices = jax.jit(formulas.prices)(count[:, None] * (np.arange(formulas.KINDS) == kind))
    assert prices[:, kind].tolist() == c["price"][c["unit"] == name].tolist()


def test_every_price_with_ports_and_factories_counted_together():
    c = columns("all_prices")  # In the order of STRUCTURES.
    levels = np.pad(np.minimum(c["levels_owned"], c["levels_bought"]), ((0, 0), (1, 0)))
    assert jax.jit(formulas.prices)(levels)[:, 1:].tolist() == c["prices"].tolist()


def test_build_times():
    assert dict(zip(STRUCTURES, formulas.BUILD_TICKS[1:], strict=True)) == RECORDED["build_ticks"]


def test_the_gold_of_a_trade_ship():
    c = columns("trade_gold")  # The engine rounds down.
    np.testing.assert_allclose(jax.jit(formulas.trade_gold)(c["tiles"]), c["gold"] + 0.5, atol=0.51)


def test_the_odds_of_a_trade_ship_on_an_empty_sea():
    c = columns("trade_odds")
    assert formulas.trade_odds(c["failures"]).tolist() == c["odds"].tolist()


def test_durations_and_limits():
    assert RECORDED["constants"] == {
        "alliance_ticks": diplomacy.ALLIANCE_TICKS,
        "extension_ticks": diplomacy.EXTENSION_TICKS,
        "request_ticks": diplomacy.REQUEST_TICKS,
        "request_pause": diplomacy.REQUEST_PAUSE,
        "traitor_ticks": diplomacy.TRAITOR_TICKS,
        "embargo_ticks": diplomacy.EMBARGO_TICKS,
        "immunity_ticks": orders.IMMUNITY,
        "boats": boats.FLEET,
        "short_voyage": formulas.SHORT_VOYAGE,
        "structure_spacing": formulas.SPACING,
        "post_range": formulas.POST_RANGE,
    }
