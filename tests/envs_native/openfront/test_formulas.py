"""Against values that the engine's own functions returned."""

import json
from pathlib import Path

import numpy as np
import pytest

from envs_native.openfront import formulas

RECORDED = json.loads(Path(__file__).with_name("formulas.json").read_text())


def columns(name):
    rows = RECORDED[name]
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def test_the_cap_on_troops():
    c = columns("max_troops")
    ours = formulas.cap(c["tiles"], c["city_levels"], c["kind"] == "bot")
    np.testing.assert_allclose(ours, c["max_troops"], rtol=1e-6)


def test_growth():
    c = columns("troop_increase")
    cap = formulas.cap(c["tiles"], c["city_levels"], c["kind"] == "bot")
    ours = formulas.growth(c["troops"], cap, c["kind"] == "bot")
    assert (c["troop_increase"] < 0).any()
    # Over the cap it is a difference of two float32 numbers of the cap's size.
    slack = 0.01 + 3e-7 * cap * (c["troop_increase"] < 0)
    assert (abs(ours - c["troop_increase"]) <= slack + 1e-5 * abs(ours)).all()


def test_what_a_tile_costs():
    c = columns("attack_logic")
    height = np.array([["plains", "highland", "mountain"].index(name) for name in c["terrain"]])
    free, bots = c["defender"] == "neutral", (c["attacker"] == "bot", c["defender"] == "bot")
    ground = formulas.resistance(height, c["post"] & ~free)
    tiles = c["attacker_tiles"], np.maximum(c["defender_tiles"], 1)
    held = formulas.held_tile(c["attack_troops"], c["defender_troops"], *ground, tiles, bots)
    loss, cost = formulas.free_tile(c["attack_troops"], *ground, bots[0])
    ours = np.where(free, [loss, 0 * loss, cost], held)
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
def test_prices_and_build_times(name, kind):
    c = columns("prices")
    count = np.minimum(c["levels_owned"], c["levels_bought"])[c["unit"] == name]
    assert (
        formulas.prices(count, count)[kind - 1].tolist() == c["price"][c["unit"] == name].tolist()
    )
    assert formulas.BUILD_TICKS[kind] == RECORDED["build_ticks"][name]
