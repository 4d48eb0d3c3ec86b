"""The Python side, with no engine: on observations made by hand, and on a recorded game."""

import math
from functools import partial
from unittest import mock

import jax
import numpy as np
import pytest

from envs_bridged.engine import Engines
from envs_bridged.openra import catalogue, features, layout, runtime, scripted
from envs_bridged.openra.controls import Controls, random_action
from envs_bridged.openra.env import OpenRA
from envs_bridged.openra.game import OpenRAGame
from envs_bridged.openra.layout import (
    BufferSizes,
    Doing,
    Entity,
    RawObservation,
    Result,
    Scalar,
    Side,
    Verb,
)
from envs_bridged.openra.rewards import OpenRARewards
from rtsjax.env import stack_levels, training_settings
from rtsjax.runtime import devices
from rtsjax.training.curriculum import CurriculumScheduler
from rtsjax.training.presets import train_config
from rtsjax.training.roster import Roster

from .recorder import CELL, ENTITIES
from .scene import legal

SECRETS = [Scalar.rival_assets, Scalar.rival_army, Scalar.rival_cash]


@pytest.fixture(autouse=True)
def recorded_rules(trace, monkeypatch):
    monkeypatch.setattr(catalogue, "load", lambda mod: trace.catalogue)


@pytest.fixture
def raw(trace):
    """The player at (10.5, 10.5), its tank and its harvester, and an enemy's remembered plant."""
    rules = trace.catalogue
    raw = layout.empty_observation(BufferSizes(6, len(rules.kinds), len(rules.queues), 4, 8, CELL))
    columns = [Entity.side, Entity.kind, Entity.x, Entity.y, Entity.health, Entity.doing]
    raw.entities[:4, columns] = [
        (Side.player, 0, 10.5, 10.5, 1, 0),
        (Side.own, rules.kind("1tnk"), 22.5, 26.5, 0.25, Doing.idle),
        (Side.own, rules.kind("harv"), 8, 16, 1, Doing.harvesting),
        (Side.enemy, rules.kind("powr"), 32, 8, 0.5, 0),
    ]
    raw.entities[3, Entity.remembered] = raw.grid[:3, :, 0] = 1
    given = {"tick": 3000, "cash": 2000, "power": 100, "drain": 130, "explored": 30, "cells": 120}
    for name, value in (given | {"home_x": 10, "home_y": 10, "rival_cash": 4000}).items():
        raw.scalars[Scalar[name]] = value
    raw.order[[Verb.noop, Verb.move]] = raw.allowed("units", Verb.move)[1:3] = True
    return raw


@pytest.fixture(scope="module")
def observe(trace):
    with mock.patch.object(catalogue, "load", lambda mod: trace.catalogue):
        heads = OpenRA().spec.heads
    one = jax.jit(partial(features.observe, trace.catalogue, CELL, heads, first=np.False_))
    return lambda raw: jax.device_get(one(raw))


def test_features_by_hand(raw, observe):
    spec, view = OpenRA().spec, observe(raw)
    seat = dict(zip(spec.seat_features, view.seats[0], strict=True))
    wanted = {"minutes": 0.2, "cash": math.log(3), "low_power": 1, "explored": 0.25, "may/move": 1}
    assert {name: seat[name] for name in wanted} == pytest.approx(wanted)
    wanted = {
        "own": [0, 1, 1, 0, 0, 0],
        "remembered": [0, 0, 0, 1, 0, 0],
        "health": [1, 0.25, 1, 0.5, 0, 0],
        "cost": np.log([1, 1.7, 2.1, 1.3, 1, 1]),  # 700, 1,100 and 300 credits.
        "armed": [0, 1, 0, 0, 0, 0],
        "kind/powr": [0, 0, 0, 1, 0, 0],
        "activity/harvesting": [0, 0, 1, 0, 0, 0],
    }
    entities = dict(zip(spec.entity_features, view.entities.T, strict=True))
    for name, column in wanted.items():
        np.testing.assert_allclose(entities[name], column, rtol=1e-5, err_msg=name)
    assert entities["near_home"][1] == pytest.approx(math.exp(-20 / 16))
    assert [*view.owner] == [0, 0, 0, -1, -1, -1] and [*view.present] == [True] * 4 + [False] * 2
    at_home = view.grid[..., spec.grid_features.index("at_home")]
    assert at_home[2, 2] == at_home.max() == round(255 * math.exp(-(0.5**0.5) / 4))
    assert not view.grid[3].any() and not view.entities[4:].any()


def test_the_rivals_wealth_reaches_only_the_secrets_and_actor_numbers_reach_nothing(raw, observe):
    before = observe(raw)
    raw.scalars[SECRETS] = 1000, 2000, 3000
    raw.entities[:4, Entity.id] = 7, 300, 301, 900  # They would tell how much the rival builds.
    after = observe(raw)
    np.testing.assert_allclose(
        [before.secrets, after.secrets], np.log([[[1, 1, 5]], [[2, 3, 4]]]), 1e-6
    )
    np.testing.assert_equal(*(view._replace(secrets=None)._asdict() for view in (before, after)))


def test_a_seat_acts_only_with_a_choice_in_an_open_game(raw, observe):
    assert observe(raw).acts[0]
    assert not observe(raw._replace(order=np.arange(len(Verb)) == Verb.noop)).acts[0]
    raw.scalars[Scalar.result] = Result.lost
    assert not observe(raw).acts[0] and not observe(raw).seated[0]


def test_rewards_by_hand(raw):
    counts = [Scalar.assets, Scalar.killed, Scalar.lost, Scalar.earned]
    raw.scalars[counts] = 5000, 1000, 3000, 20_000
    for result, win in ((Result.open, 0), (Result.won, 2), (Result.lost, -2)):
        score = OpenRARewards(2, 0.2, 3, 0.5, 8).score(raw.scalars, result)
        np.testing.assert_allclose(score, [win, 0.1, -0.6, 1, 2])


@pytest.mark.parametrize(("macro", "items"), [(False, None), (True, None), (False, ["e1", "silo"])])
def test_our_bots_keep_to_the_masks(trace, macro, items):
    rules, rng, verbs = trace.catalogue, np.random.default_rng(0), set()
    controls = Controls(rules, CELL, macro, items and [*map(rules.kind, items)])
    for raw in map(controls.offer, trace.sights):
        assert legal(raw, scripted.ScriptedBot(rules, CELL, raw).decide())
        for action in (random_action(raw, rng) for _ in range(30)):
            assert legal(raw, action)
            assert not items or action[0] != Verb.produce or rules.names[action[-3]] in items
            verbs.add(Verb(action[0]).name)
    commanded = {"noop", "produce", "cancel", "move", "attack", "attack_move", "stop"}
    assert verbs == (commanded if macro else {*Verb.__members__})


def test_macro_mode_deploys_places_and_commands_the_whole_army(trace, raw):
    controls = Controls(trace.catalogue, CELL, macro=True)

    def orders(raw, *action):
        game = mock.Mock(observations=[raw])
        controls.play(game, 0, np.int32(action))
        return [call.args[1].tolist() for call in game.act.call_args_list]

    moved = [Verb.move, 0, 1, 0, 0, 0, 0, 0, 0, 9]  # The tank, and not the harvester.
    assert orders(raw, Verb.move, 0, 0, 9) == [moved]
    assert [*controls.narrow(np.int32(moved))] == [Verb.move, 0, 0, 9]
    placing = next(each for each in trace.sights if each.order[Verb.place])
    for given, verb in ((trace.sights[0], Verb.deploy), (placing, Verb.place)):
        chore = np.int32(orders(given, 0, 0, 0, 0)[0])
        assert chore[0] == verb and legal(given, chore) and not controls.narrow(chore).any()
        assert not controls.offer(given).order[verb] and given.order[verb]
    assert trace.sights[0].order[Verb.move] and not controls.offer(trace.sights[0]).order[Verb.move]


class Tape:
    """Stands in for a `OpenRAGame`. Each step shows the trace's next observation."""

    deserted, close = False, mock.Mock()

    def __init__(self, trace, setup):
        self.trace, self.setup, self.turn, self.acted = trace, setup, -1, []

    def advance(self, ticks):
        self.turn += 1

    def observe(self, seat):
        return RawObservation(*map(np.copy, self.trace.sights[self.turn]))

    def act(self, seat, action):
        self.acted.append(action.copy())

    def meant(self, seat):
        return self.trace.meant[self.turn - 1]


def test_a_recorded_game_becomes_views_rewards_and_endings(trace, monkeypatch):
    tapes, last = [], trace.sights[-1].scalars

    def local(mod, setup, sizes):
        tapes.append(Tape(trace, setup))
        return tapes[-1]

    monkeypatch.setattr(runtime, "bridge", mock.Mock())
    monkeypatch.setattr(OpenRAGame, "local", local)
    env = OpenRA(entities=ENTITIES, opponents=["turtle"], cash=2500)
    env.engines = Engines(workers=0)
    level, keys, step = env.level(7), jax.random.key(0)[None], jax.jit(env.step)
    levels = [level, level._replace(ticks=trace.sights[3].scalars[Scalar.tick])]
    levels.append(level._replace(wealth=trace.sights[5].scalars[Scalar.assets]))
    settings = training_settings(stack_levels(levels), 1)._replace(level=np.int32([0]))
    settings = settings._replace(bots=np.int32([[-1]]))
    action = np.arange(4 + ENTITIES, dtype=np.int32).reshape(1, 1, 1, -1)

    def game(state, level, bot=-1):
        chosen = settings._replace(level=np.int32([level]), bots=np.int32([[bot]]))
        rows = []
        while not (rows and rows[-1][0].done[0]):
            rows.append(step(state, action, keys, chosen))
            state = rows[-1][0]
        return state, jax.tree.map(lambda *leaves: np.concatenate(leaves), *rows)

    with env:
        state, (_, views, won) = game(jax.jit(env.reset)(keys, settings)[0], 0)
        state, (states, _, cut) = game(state, 1, env.spec.bots.index("rush"))
        _, (*_, rich) = game(state, 2)
    assert [tape.setup.bots for tape in tapes] == [
        ["", "turtle"],
        ["rush", "turtle"],
        ["", "turtle"],
    ]
    assert tapes[0].setup.seed == 7 and tapes[0].setup.options["startingcash"] == "2500"
    np.testing.assert_equal(tapes[0].acted, [action.ravel()] * (len(trace.sights) - 1))
    np.testing.assert_equal(views.masks["cell"][:, 0, ..., 0], [s.cell for s in trace.sights[1:]])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(views))

    assert won.terminated.sum() == won.terminated[-1, 0] == won.place[-1, 0] == 1
    first, weights = trace.sights[0].scalars, [*vars(env.rewards).values()]
    gain = {each.name: (last[each] - first[each]) / 10_000 for each in Scalar}
    explored = 10_000 * gain["explored"] / (108 * 50)
    totals = [1, gain["assets"], gain["killed"] - gain["lost"], gain["earned"], explored]
    np.testing.assert_allclose(won.reward.sum(axis=0)[0], np.multiply(totals, weights), 1e-4)

    assert [*cut.truncated] == [0, 0, 0, 1] and [*cut.valid[:, 0]] == [0, 1, 1, 1]
    assert not cut.terminated.any() and not tapes[1].acted
    np.testing.assert_equal(states.meant[1:, 0, 0], trace.meant[:3])
    assert rich.terminated[-1, 0] and rich.reward[-1, 0, 0] == weights[0] and len(rich.done) <= 6


def test_levels_are_drawn_from_every_map():
    env = OpenRA(maps=["singles", "ore-lord", "doubles"])
    assert {env.catalogue.maps[env.level(seed).map].name for seed in range(60)} == {*env.maps}


def test_every_stage_fills_its_pool_of_levels():
    config, base = train_config(["env=openra"])
    scheduler = CurriculumScheduler(config, base, Roster(config))
    for stage in range(len(scheduler.stages)):
        scheduler.state.stage = stage
        levels = (pool := scheduler.pool(devices.mesh(1, 1))).after(0)
        maps = [scheduler.env.catalogue.maps[number] for number in pool.after(64).map]
        largest = np.max([(each.height, each.width) for each in maps], axis=0)
        assert (largest <= np.multiply(levels.grid.shape[1:], scheduler.env.cell)).all()
