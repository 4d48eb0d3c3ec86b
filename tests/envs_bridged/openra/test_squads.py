"""Squads on positions made by hand, and then on the real engine."""

import json
import math
from dataclasses import replace

import jax
import numpy as np
import pytest

import rtsjax
from envs_bridged.openra import catalogue, layout
from envs_bridged.openra.env import OpenRA
from envs_bridged.openra.layout import CELL as BLOCK
from envs_bridged.openra.layout import (
    ITEM,
    TARGET,
    BufferSizes,
    Doing,
    Entity,
    Line,
    Plane,
    Scalar,
    Side,
    Verb,
)
from envs_bridged.openra.squads import features, scripted
from envs_bridged.openra.squads.commander import Commander
from envs_bridged.openra.squads.orders import WAVES, Order, Squad, menus
from rtsjax import evaluate, imitate, replay, train
from rtsjax.store.metrics import read_metrics

from .recorder import CELL
from .scene import legal

COLUMNS = 25  # The map is open land of 100 x 20 cells, with the starts at (10, 10) and (90, 10).
POST = (18, 10)  # The middle of the block that is 7 cells from home towards the rival.


class Position:
    def __init__(self, rules):
        self.rules = rules
        sizes = BufferSizes(12, len(rules.kinds), len(rules.queues), 5, COLUMNS, CELL)
        self.raw = raw = layout.empty_observation(sizes)
        raw.scalars[Scalar.home_x : Scalar.rival_y + 1] = 10, 10, 90, 10
        raw.grid[..., [Plane.inside, Plane.reachable, Plane.explored, Plane.stale]] = 255
        raw.entities[0, Entity.side] = Side.player
        self.commander = Commander(rules, CELL, in_charge=True)
        self.rows = 1

    def add(self, name, x, y=10, side=Side.own):
        row = self.rows
        self.rows += 1
        columns = [Entity.id, Entity.side, Entity.kind, Entity.health]
        self.raw.entities[row, columns] = 100 + row, side, self.rules.kind(name), 1
        self.raw.allowed("target", Verb.attack)[1 + row] = side == Side.enemy
        self.put(row, x, y)
        return row

    def put(self, row, x, y=10, doing=Doing.idle, goal=None):
        columns = [Entity.x, Entity.y, Entity.doing, Entity.goal_x, Entity.goal_y]
        self.raw.entities[row, columns] = x, y, doing, *(goal or (x, y))

    def offer(self, *names):
        self.raw.allowed("item", Verb.produce)[[*map(self.rules.kind, names)]] = True

    def queue(self, name):
        return self.raw.queues[self.rules.queues.index(name)]

    def action(self, order=Order.wait, wave=1500, **items):
        options = [
            [*menu].index(self.rules.kind(items[head])) if head in items else 0
            for head, menu in menus(self.rules).items()
        ]
        return np.array([order, *options, WAVES.index(wave)])

    def step(self, order=Order.wait, **items):
        self.commander.observe(self.raw)
        self.commander.take(self.action(order, **items))
        return self.told()

    def round(self):
        self.commander.observe(self.raw)
        return self.told()

    def told(self):
        """Each of the game's actions, as its verb, its units and its item, target or place."""
        return [self.read(action) for action in self.commander.carry_out()]

    def read(self, action):
        verb, units = Verb(action[0]), np.flatnonzero(action[1:ITEM]).tolist()
        if verb == Verb.produce:
            return verb, self.rules.names[action[ITEM]]
        if verb == Verb.attack:
            return verb, units, action[TARGET] - 1
        row, column = divmod(action[BLOCK], COLUMNS)
        return verb, units, (CELL * column + 2, CELL * row + 2)


@pytest.fixture
def position(trace, monkeypatch):
    """Its waves leave at once, however small."""
    monkeypatch.setattr("envs_bridged.openra.squads.commander.PATIENCE", 0)
    return Position(trace.catalogue)


def test_a_wave_leaves_once_it_is_worth_enough(trace):
    position = Position(trace.catalogue)
    tanks = [position.add("3tnk", *POST) for _ in range(2)]  # 2,300 credits.
    assert position.step(Order.attack, wave=3000) == []
    assert [*position.commander.masks()["wave"]] == [False, True, False, False]
    assert position.step(Order.attack, wave=1500) == []
    tanks.append(position.add("1tnk", *POST))  # 700 more.
    assert position.round() == [(Verb.attack_move, tanks, (90, 10))]
    assert position.commander.wave == 0


def test_a_wave_that_cannot_grow_leaves_after_200_rounds(trace):
    position = Position(trace.catalogue)
    rifle = position.add("e1", *POST)
    told = [position.step(Order.attack, wave=9000), *(position.round() for _ in range(200))]
    assert told == [[]] * 200 + [[(Verb.attack_move, [rifle], (90, 10))]]


def test_guards_wait_at_their_post_until_a_harvester_is_threatened(position):
    guard = position.add("e1", 10)
    position.add("harv", 10, 18)
    assert position.step() == [(Verb.attack_move, [guard], POST)]
    position.put(guard, *POST)
    tank = position.add("1tnk", 30, 18, Side.enemy)
    assert position.round() == []
    position.put(tank, 14, 18)
    assert position.round() == [(Verb.attack_move, [guard], (14, 18))]


def test_an_attack_takes_the_guards_of_that_moment(position):
    first = position.add("e1", *POST)
    assert position.step(Order.attack) == [(Verb.attack_move, [first], (90, 10))]
    position.put(first, 25, doing=Doing.advancing, goal=(90, 10))
    later = position.add("e1", 10)
    assert position.round() == [(Verb.attack_move, [later], POST)]


def test_a_fast_unit_comes_back_to_the_army_and_a_slow_one_goes_on(position):
    jeep, tank, rifle = position.add("jeep", 62), position.add("3tnk", 50), position.add("e1", 30)
    back, onward = position.step(Order.attack)
    assert back == (Verb.attack_move, [jeep], (50, 10))
    assert onward == (Verb.attack_move, [tank, rifle], (90, 10))


def test_the_army_fights_what_can_shoot_before_it_razes_and_chases_no_aircraft(position):
    tank = position.add("3tnk", 70)
    plant = position.add("powr", 74, side=Side.enemy)
    position.add("yak", 66, side=Side.enemy)
    assert position.step(Order.attack) == [(Verb.attack, [tank], plant)]
    position.add("ftur", 78, side=Side.enemy)
    assert position.round() == [(Verb.attack_move, [tank], (78, 10))]


def test_the_army_passes_a_nearer_building_for_the_factory_at_the_rivals_start(position):
    tank = position.add("3tnk", 60)
    position.add("powr", 64, side=Side.enemy)
    position.add("barr", 78, side=Side.enemy)
    position.add("fact", 86, 14, side=Side.enemy)
    assert position.step(Order.attack) == [(Verb.attack_move, [tank], (86, 14))]
    position.raw.grid[..., Plane.explored] = 0  # Until it has seen the start, it heads there.
    assert position.round() == [(Verb.attack_move, [tank], (90, 10))]


def test_raiders_open_a_second_front_at_the_harvester(position):
    tank = position.add("3tnk", 50)
    position.add("powr", 70, side=Side.enemy)
    position.add("harv", 86, 2, side=Side.enemy)
    position.step(Order.attack)
    jeep = position.add("jeep", *POST)
    wanted = [(Verb.attack_move, [tank], (70, 10)), (Verb.attack_move, [jeep], (86, 2))]
    assert position.step(Order.raid) == wanted


def test_raiders_look_for_harvesters_at_the_rivals_ore(position):
    position.raw.grid[4, [3, 20], Plane.ore] = 255
    jeep = position.add("jeep", *POST)
    assert position.step(Order.raid) == [(Verb.attack_move, [jeep], (82, 18))]


def test_the_cheapest_guard_scouts_and_only_one_at_a_time(position):
    position.add("3tnk", *POST)
    rifle = position.add("e1", *POST)
    assert position.step(Order.scout) == [(Verb.move, [rifle], (90, 10))]
    position.put(rifle, 30, doing=Doing.moving)
    assert position.step(Order.scout) == []


def test_a_retreat_does_not_fight_and_ends_as_guards(position):
    tank = position.add("3tnk", 70)
    position.add("ftur", 74, side=Side.enemy)
    position.step(Order.attack)
    assert position.step(Order.retreat) == [(Verb.move, [tank], POST)]
    position.put(tank, *POST)
    position.round()
    assert position.commander.squads[tank] == Squad.guards


def test_a_building_is_bought_once_and_a_unit_whenever_its_queue_has_room(position):
    position.offer("powr", "e1")
    rifle = (Verb.produce, "e1")
    assert position.step(building="powr", infantry="e1") == [(Verb.produce, "powr"), rifle]
    assert position.round() == [rifle]
    for length, percent, bought in ((1, 10, []), (1, 90, [rifle]), (2, 90, [])):
        position.queue("Infantry")[[Line.length, Line.percent]] = length, percent
        assert position.round() == bought
    position.queue("Infantry")[:] = 0
    assert position.step() == []


def test_what_the_masks_forbid_is_left_out(position):
    position.offer("powr")
    position.queue("Building")[[Line.length, Line.percent]] = 1, 90
    assert position.step(Order.attack, building="powr", vehicle="harv") == []
    position.commander.take(np.full(8, 999))
    position.commander.take(np.full(8, -1))
    assert position.told() == []


def test_another_players_orders_are_translated(position):
    guards = [position.add("e1", 12), position.add("e1", 12)]
    away = position.add("e1", 60)
    watcher = Commander(position.rules, CELL, in_charge=False)
    watcher.observe(raw := position.raw)
    home, far = 2 * COLUMNS + 2, 2 * COLUMNS + 22
    cases = [
        (raw.action(Verb.attack_move, guards, cell=far), position.action(Order.attack)),
        (raw.action(Verb.move, guards[:1], cell=far), position.action(Order.scout)),
        (raw.action(Verb.move, [away], cell=home), position.action(Order.retreat)),
        (raw.action(Verb.attack_move, [away], cell=far), position.action()),
        (raw.action(Verb.attack_move, guards, cell=home), position.action()),
        (raw.action(Verb.produce, item=position.rules.kind("e3")), position.action(infantry="e3")),
        (raw.action(Verb.cancel, item=position.rules.kind("e3")), position.action()),
    ]
    for given, wanted in cases:
        np.testing.assert_equal(watcher.translate(given), wanted)


def test_scripted_squads_buys_what_scripted_would_and_attacks_with_any_wave(position):
    def decide():
        position.commander.observe(position.raw)
        return scripted.decide(position.commander, rng)

    rng = np.random.default_rng(0)
    position.offer("powr", "proc", "e1", "e3", "jeep", "1tnk")
    purchases = {"building": "powr", "infantry": "e1", "vehicle": "1tnk"}  # It has no power.
    position.raw.grid[..., Plane.explored] = 0
    position.add("3tnk", *POST)  # 1,150 credits, and it attacks with 1,200.
    np.testing.assert_equal(decide(), position.action(Order.scout, **purchases))
    position.add("e1", *POST)
    wanted = {tuple(position.action(Order.attack, wave, **purchases)) for wave in WAVES}
    assert {tuple(decide()) for _ in range(100)} == wanted


def test_builds_are_every_building_and_the_first_of_each_unit(position):
    for name in ("powr", "e1", "e1", "powr", "e3"):
        position.raw.scalars[Scalar.built] = position.rules.kind(name)
        position.round()
    names = [position.rules.names[kind] for kind in position.commander.builds]
    assert names == ["powr", "e1", "powr", "e3"]


def test_features_by_hand(position):
    position.add("1tnk", 58.5, 10.5)  # 700 credits, 32 cells from the rival.
    position.add("ftur", 66, side=Side.enemy)  # 600 credits.
    position.add("3tnk", 90, side=Side.enemy)  # 1,150 credits, too far to be faced.
    position.step(Order.attack)
    position.raw.scalars[Scalar.rival_army] = 5000
    commander = position.commander
    frame = position.raw._asdict() | {f"mask/{k}": x for k, x in commander.masks().items()}
    frame |= {"squads": commander.squads, "enemy_army": commander.enemy_army, "wave": 3000}
    view = jax.jit(features.observe, static_argnums=(0, 1))(position.rules, CELL, frame, False)
    seat = dict(zip(features.names(position.rules, position.raw), view.seats[0], strict=True))
    wanted = {
        "army/worth": 700 / 4000,
        "army/near_rival": math.exp(-1),
        "army/towers_faced": math.log(1.6),
        "army/soldiers_faced": 0,
        "army/outnumbered": 600 / 1301,
        "guards/exists": 0,
        "wave": 1 / 3,
        "enemy_army": math.log(2.15),
        "enemies/3tnk": math.log(2),
    }
    assert {name: seat[name] for name in wanted} == pytest.approx(wanted, abs=1e-5)
    assert not any(name.startswith("rival_a") for name in seat)


def test_on_a_recorded_game_every_order_is_within_the_games_masks(trace):
    rng = np.random.default_rng(0)
    commander, verbs = Commander(trace.catalogue, CELL, in_charge=True), set()
    for raw in trace.sights[:-1] * 3:
        commander.observe(raw)
        commander.take([rng.choice(np.flatnonzero(mask)) for mask in commander.masks().values()])
        for action in commander.carry_out():
            assert legal(raw, action), Verb(action[0])
            verbs.add(Verb(action[0]))
    assert verbs >= {Verb.deploy, Verb.produce, Verb.place, Verb.attack_move, Verb.move}


def test_macro_and_squads_exclude_each_other():
    with pytest.raises(rtsjax.UserError, match="Choose one"):
        OpenRA(macro=True, squads=True)


def test_the_pretrained_policy_fits_the_env(trace, monkeypatch):
    monkeypatch.setattr(catalogue, "load", lambda mod: trace.catalogue)
    rtsjax.load("pretrained:openra").check_fits(rtsjax.make("openra_squads").spec)


@pytest.mark.usefixtures("hosted")
def test_a_step_ends_when_there_is_a_new_building_to_choose():
    env = OpenRA(squads=True, opponents=["passive"])
    engine = env.engine()
    engine.reset(env.level(0).start([-1]))
    action = np.zeros((1, 1, 8), np.int32)
    deployed = engine.step({"action": action})
    assert deployed["elapsed"][0] < 0.25 and deployed["mask/building"][0, 1:].any()
    assert engine.step({"action": action})["elapsed"][0] == 1
    before = engine.game.match.Tick
    action[..., 2] = env.spec.heads[2].options.index("powr")
    built = engine.step({"action": action})
    assert 180 < engine.game.match.Tick - before < 300  # A power plant takes 180 ticks.
    assert built["stock"][0, env.catalogue.kind("powr"), 0] == 1


@pytest.mark.usefixtures("hosted")
def test_scripted_plays_the_same_game_beside_squads():
    """It is the yardstick, so it gets no help from the drill, and loses none of its orders."""
    hashes = []
    for squads in (False, True):
        env = replace(rtsjax.make("openra_squads", opponents=["normal"], minutes=3), squads=squads)
        engine = env.engine()
        frame = engine.reset(env.level(3).start([env.spec.bots.index("scripted")]))
        while not frame["truncated"]:
            frame = engine.step({"action": np.zeros((1, 1, 0), np.int32)})
        hashes.append((engine.game.match.Tick, engine.game.match.SyncHash))
    assert hashes[0] == hashes[1]


def test_the_recipe_runs_from_a_clone_to_a_replays_page(openra, tmp_path):
    clone, run, games = tmp_path / "clone", tmp_path / "run", tmp_path / "games"
    small = ["env=openra_squads", "env.minutes=1", "devices=1", "algo.games=2", "algo.rollout=4"]
    keys = ["data=scripted_squads", "live.games=2", "total_steps=64", f"run_dir={clone}"]
    assert imitate.main([*small, *keys]) == 0
    data = json.loads((clone / "data.json").read_text())
    assert data["inexpressible"] == 0 < data["moves"]

    keys = ["league=pfsp", "league.main_exploiters=0", "league.league_exploiters=0"]
    keys += ["env.opponents=[policy]", "goals.only=[powr]", f"init={clone}", f"teacher={clone}"]
    assert train.main([*small, *keys, "total_steps=32", f"run_dir={run}"]) == 0
    rows = read_metrics(run)
    assert sum(row["games"] for row in rows) > 0 and not any(row["games_lost"] for row in rows)

    keys = ["agents=[pretrained:openra,normal]", "games=1", "env.minutes=2", f"replays={games}"]
    assert evaluate.main(["env=openra", *keys]) == 0
    page = tmp_path / "page.html"
    assert replay.main(["view", str(games), "agent=pretrained:openra", f"out={page}"]) == 0
    keys = [f"data={games}", "workers=1", "total_steps=16", f"run_dir={tmp_path / 'again'}"]
    assert imitate.main([*small, *keys]) == 0
    assert json.loads((tmp_path / "again" / "data.json").read_text())["moves"] > 0
