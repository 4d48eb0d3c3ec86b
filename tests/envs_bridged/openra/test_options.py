"""Each key of the env's config reaches the engine."""

import json

import numpy as np
import pytest

from benchmarks import openra_checks
from benchmarks.openra import checks, world
from envs_bridged.openra.env import OpenRA
from envs_bridged.openra.layout import Entity, Plane, Scalar, Side, Verb
from envs_bridged.openra.rewards import OpenRARewards

pytestmark = pytest.mark.usefixtures("hosted")


def begin(driver=None, seed=1, **keys):
    env = OpenRA(**{"opponents": ["passive"]} | keys)
    engine = env.engine()
    checks.begin(env, engine, seed, engine.bots.index(driver) if driver else -1)
    return engine


def play(engine, steps):
    """The frames of seats that wait or are bots, until the game ends."""
    frames = []
    while len(frames) < steps:
        columns = 4 + engine.entities * (not engine.controls.macro)
        frames.append(engine.step({"action": np.zeros((engine.seats, 1, columns), np.int32)}))
        if frames[-1]["terminated"].any() or frames[-1]["truncated"]:
            break
    return frames


def names(engine, seat=0):
    return {actor.Info.Name for actor in world.actors(engine.game, seat)}


def test_the_lobby_and_the_sizes():
    keys = {"factions": ["ukraine", "france"], "cash": 1234, "units": "heavy", "ticks": 7}
    engine = begin(maps=["Keep-Off-The-Grass-2.oramap"], entities=40, cell=3, minutes=0.01, **keys)
    game, frames = engine.game, play(engine, 9)
    area, raw = game.match.World.Map, engine.offered[0]
    assert area.Title.lower() == "keep off the grass 2"
    assert [seat.Player.Faction.InternalName for seat in game.seats] == keys["factions"]
    assert world.trait(game.seats[0].Player.PlayerActor, "PlayerResources").Cash == 1234
    assert "3tnk" in names(engine) and "2tnk" in names(engine, 1)
    assert (len(frames), game.match.Tick, frames[-1]["truncated"]) == (2, 15, True)
    assert raw.grid.shape[:2] == (-(-area.Bounds.Height // 3), -(-area.Bounds.Width // 3))
    assert len(raw.entities) == 40 and Side.enemy not in raw.entities[:, Entity.side]


def test_without_fog_the_enemy_is_in_sight():
    engine = begin(fog=False, units="light")
    raw, _ = engine.offered[0], play(engine, 1)  # The engine lifts the shroud in its second tick.
    enemies = (raw.entities[:, Entity.side] == Side.enemy).sum()
    assert enemies == len(world.actors(engine.game, 1)) > 1
    assert raw.scalars[Scalar.explored] == raw.scalars[Scalar.cells]
    assert raw.grid[..., Plane.visible].all()


@pytest.mark.parametrize("bot", ["passive", "random", "scripted", "rush", "normal", "turtle"])
def test_each_opponent(bot):
    engine = begin(opponents=[bot])
    rival, (start,) = engine.game.seats[1].Player, world.actors(engine.game, 1)
    where, _ = start.Location, play(engine, 25)
    assert rival.BotType == (bot if bot in ("rush", "normal", "turtle") else None)
    assert (not start.IsDead and start.Location == where) == (bot == "passive")
    assert bot in ("passive", "random") or {"fact", "powr"} <= names(engine, 1)
    assert names(engine) == {"mcv"}


def test_a_second_policy_has_its_own_observation_and_actions():
    engine = begin(opponents=["policy"])
    waits, deploys = (engine.offered[1].action(v, [1]) for v in (Verb.noop, Verb.deploy))
    engine.step({"action": np.stack([waits, deploys])[:, None]})
    frame = play(engine, 2)[-1]
    assert (names(engine), names(engine, 1)) == ({"mcv"}, {"fact"})
    for seat, entities in enumerate(frame["entities"]):
        (own,) = entities[entities[:, Entity.side] == Side.own]
        assert own[Entity.id] == world.actors(engine.game, seat)[0].ActorID


def test_alone_in_macro_mode_a_few_items_reach_the_wealth():
    rewards = OpenRARewards(win=2, assets=10, exploration=0)
    engine = begin(opponents=["none"], macro=True, items=["powr"], wealth=2600, rewards=rewards)
    plant, frames = engine.controls.catalogue.kind("powr"), []
    while not (frames and frames[-1]["terminated"][0]) and len(frames) < 40:
        assert {*np.flatnonzero(engine.offered[0].allowed("item", Verb.produce))} <= {plant}
        frames.append(engine.step({"action": np.int32([[[Verb.produce, plant, 0, 0]]])}))
    assert len(engine.game.seats) == 1
    assert sorted(a.Info.Name for a in world.actors(engine.game, 0)) == ["fact", "powr", "powr"]
    # A construction yard is worth its vehicle's 2,000, and a power plant 300.
    np.testing.assert_allclose(sum(f["reward"][0] for f in frames), [2, 0.6, 0, 0, 0], atol=1e-6)


@pytest.mark.parametrize("macro", [False, True])
def test_scripted_beats_passive_and_its_actions_alone_make_the_same_game(macro):
    engine = begin("scripted", macro=macro)
    frames, last = play(engine, 1000), engine.game.match.SyncHash
    assert frames[-1]["terminated"][0] and frames[-1]["place"][0] == 1
    assert engine.game.seats[1].Player.WinState == world.net("WinState").Lost
    assert (sum(frame["reward"][0] for frame in frames) > 0).all()
    engine = begin(macro=macro)
    for frame in frames:
        engine.step({"action": frame["meant"]})
    assert engine.game.match.SyncHash == last


def measured(folder, *keys):
    assert openra_checks.main([*keys, f"out={folder / keys[0]}"]) == 0
    return json.loads((folder / keys[0]).read_text())


def test_random_actions_are_obeyed_and_the_benchmarks_run(tmp_path):
    report = measured(tmp_path, "fuzz", "actions=2000")
    assert report["not obeyed"] < 0.02 and not report["exceptions"]
    assert measured(tmp_path, "observe", "actors=20")["sites"] > 0
    assert len(measured(tmp_path, "memory", "resets=2", "steps=5")["resident"]) == 2
