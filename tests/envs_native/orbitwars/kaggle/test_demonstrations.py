import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from envs_native.orbitwars import tools
from envs_native.orbitwars.constants import BODIES
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle.episodes import read_episode, write_episode
from envs_native.orbitwars.rules import FleetOrders, Rules
from envs_native.orbitwars.simulator import OrbitState
from rtsjax.imitation.collection import DemoCollector
from rtsjax.imitation.loader import SequenceLoader, largest
from rtsjax.imitation.presets import imitate_config

ENV = OrbitWars()


def test_a_launch_points_at_what_it_hits_with_the_nearest_share(scene):
    planets = [(0, 10, 10, 100), (-1, 20, 10, 5), (-1, 30, 10, 5), (1, 30, 50, 40), (1, 90, 90, 9)]
    state = OrbitState(scene(planets)[0], *[None] * 7)
    angle, ships = np.zeros((1, 1, BODIES), np.float32), np.zeros((1, 1, BODIES), np.int32)
    ships[0, 0, [0, 3]] = 55, 40  # Planet 1 is in the way of 2, and the sun is east of planet 3.
    action = jax.jit(ENV.translate)(state, state._replace(orders=FleetOrders(None, angle, ships)))
    assert action[0, 0, :5].tolist() == [[2, 2], [0, 0], [0, 0], [-1, 0], [0, 0]]
    bins = OrbitWars(angle_bins=4, shares=[1.0])
    turned = FleetOrders(None, angle - jnp.pi / 2 + 0.3, ships)
    action = bins.translate(state, state._replace(orders=turned))
    assert action[0, 0, :2].tolist() == [[4], [0]]


def test_a_ladder_game_shows_the_launches_and_the_winner_of_its_record(replay_dir):
    path = replay_dir / "78317714.json.gz"
    episode, shown = read_episode(path), list(tools.demonstrate(ENV, path))
    seen = [seats[0]["observation"] for seats in episode.steps]
    assert len(shown) == len(seen) - 1
    assert sum(step.moves.sum() for step in shown) == seen[-1]["next_fleet_id"]
    assert (shown[-1].outcome.place[:2] == 1).tolist() == [r == 1 for r in episode.rewards]
    assert shown[-1].outcome.done and not shown[-2].outcome.done
    landed = 0
    for turn, step in enumerate(shown):
        sources = np.flatnonzero(step.action[0, :, 0])
        assert len(sources) == (step.moves - step.inexpressible).sum()
        bodies = np.flatnonzero(step.observation.present[0]).tolist()
        # In Kaggle's record, a fleet is last seen within a turn's flight of its target.
        for source in sources:
            new = [f for f in seen[turn + 1]["fleets"] if f[0] >= seen[turn]["next_fleet_id"]]
            own = [fleet for fleet in new if fleet[5] == bodies.index(source)]
            if len(own) != 1 or step.action[0, source, 0] > BODIES - 4:
                continue
            when, fleet = [(s, f) for s in seen for f in s["fleets"] if f[0] == own[0][0]][-1]
            if when is not seen[-1]:
                _, _, x, y, radius, *_ = when["planets"][step.action[0, source, 0] - 1]
                assert np.hypot(x - fleet[2], y - fleet[3]) < radius + 8
                landed += 1
    assert landed > 60


@pytest.mark.slow
def test_pages_and_seedless_dumps_among_scripts_are_imitated(tmp_path):
    games, moves = tmp_path / "games", [[0, 0.0, 1], [0, math.nan, 5], [0, 0.0, 1, 7]]
    write_episode(games / "a.json", Rules(4), 42, "ab", [[moves, []], [[], []], [[], []]])
    episode = json.loads((games / "a.json").read_text())
    (games / "a.json").write_text(json.dumps(episode["steps"]))
    payload = json.dumps({"environment": episode})
    (games / "b.html").write_text(f"<script>window.kaggle = {payload};</script>")
    (games / "submission.py").write_text("")
    settings, env = imitate_config(["env=orbitwars", f"data={games}", "workers=1"])
    collected = DemoCollector(settings, env).collect(tmp_path / "cache")
    assert [game.moves for game in collected] == [[2, 0, 0, 0]] * 2
    dump, page = (list(tools.demonstrate(ENV, games / name)) for name in ("a.json", "b.html"))
    for seedless, seeded in zip(jax.tree.leaves(dump), jax.tree.leaves(page), strict=True):
        np.testing.assert_allclose(seedless, seeded, atol=1e-6)


@pytest.mark.slow
def test_an_agent_file_is_imitated_and_only_in_a_shared_views_own_seat(tmp_path):
    agent = tmp_path / "agent"
    agent.mkdir()
    (agent / "submission.py").write_text(
        "def agent(obs):\n"
        "    return [[p[0], 0.0, 1] for p in obs.planets if p[1] == obs.player] * 2\n"
    )
    live = ["live.games=1", "live.players=[2]", "live.opponents=[random]", "env.episode_steps=4"]
    settings, env = imitate_config(["env=orbitwars", f"data={agent}", *live])
    [game] = DemoCollector(settings, env).collect(tmp_path / "cache")
    assert game.moves == [6, 0, 0, 0]
    assert game.inexpressible[0] >= 3  # The second launch of each turn.
    assert not [*(tmp_path / "cache").glob("*.replay.json")]
    batch = SequenceLoader([game], largest([game], env.spec), env.spec, settings.algo, False).batch(
        [0]
    )
    assert batch.valid[0, 0].tolist() == [True, True, False, False]
    assert not (batch.observation.acts & (batch.observation.owner == 1)).any()
