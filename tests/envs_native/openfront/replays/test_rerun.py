"""Games are played here by the program that plays them again, so that it compiles only once."""

import dataclasses
import json

import jax
import numpy as np
import pytest

from envs_native.openfront.base_env import GameStart
from envs_native.openfront.env import OpenFront
from envs_native.openfront.replays import files, rerun, stories
from envs_native.openfront.replays.moments import Moves
from envs_native.openfront.scene import ORDER, SeatOrders
from rtsjax.base.errors import UserError
from rtsjax.env import observation_shapes
from rtsjax.policy import Policy


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Ann spawns and expands for 5 steps. She has seat 1, and the game's AIs have seat 0."""
    wanted = OpenFront(seats=2, side=64, bots=3, rivals=3, structures=4, islands=False)
    settings = {k: v for k, v in dataclasses.asdict(wanted).items() if k != "map_dir"}
    env = rerun.shared_env(json.dumps(settings, sort_keys=True), wanted.clock)
    start = GameStart(env.level(3), np.uint32(9), humans=np.array([False, True]))
    state, _ = rerun.begin(env, start)
    history = []
    for kind in ["spawn", *["expand"] * 5]:
        orders = SeatOrders.waiting(2)
        orders.order[1], orders.share[1] = ORDER[kind], 0.5
        state, moment = rerun.step(env, state, orders)
        history.append(Moves(start.seed, state.scene.kind, orders, moment))
    moves = jax.tree.map(lambda *steps: np.stack(steps), *history)
    path = tmp_path_factory.mktemp("games") / "game.json"
    env.tools().save_replay(env, path, 3, ["bot", "Ann"], moves)
    return path


@pytest.fixture
def game(played, tmp_path):
    """To be edited, and then written."""
    return files.read(played)._replace(path=tmp_path / "edited.json")


@pytest.fixture(scope="module")
def policy():
    """It has no weights, so that priors alone decide."""
    env = OpenFront(side=64, bots=0, rivals=3)
    config = {
        "env": {"name": "openfront", "rivals": 3, "grid": False},
        "model": {"width": 8, "depth": 1},
    }
    blank = Policy("blank", None, env.spec, config)
    shapes = jax.eval_shape(lambda: blank.network.initial_params(0, observation_shapes(env)))
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    return dataclasses.replace(blank, stored=zeros)


def test_a_saved_game_verifies(played, game):
    assert "all 7 states match over 101 turns on a generated map" in rerun.verify_replay(played)
    assert game.names == ["bot", "Ann", "Bot 1", "Bot 2", "Bot 3"]
    assert game.moments.tiles[0, 2] == 0 < game.moments.tiles[1, 2] < game.moments.tiles[-1, 2]


def test_rounding_is_allowed_for_and_another_order_is_not(game):
    game.moments.troops[3, 2] += 5
    game.orders.order[4, 1] = ORDER["wait"]
    files.write(game)
    with pytest.raises(UserError, match=r"differs at turn 81: .* It can still be viewed"):
        rerun.verify_replay(game.path)


@pytest.mark.parametrize(
    ("field", "edit", "message"),
    [
        ("settings", {"weather": 1}, "the env refuses its settings"),
        ("settings", {"seats": 3}, "another number of seats"),
        ("start", {"clock.span": np.array(0, np.int32)}, "do not fit its clock"),
        ("start", {"game.level.terrain.room": np.zeros(3, np.float32)}, "need a game.level"),
    ],
)
def test_a_game_of_other_rules_is_viewed_but_not_played_again(game, policy, field, edit, message):
    getattr(game, field).update(edit)
    files.write(game)
    assert len(next(stories.stories([game.path], None)).frames) == 7
    with pytest.raises(UserError, match=f"differs at turn 0: .*{message}.* Leave out agent="):
        next(stories.stories([game.path], policy))


def test_a_policy_gives_opinions_until_the_rules_differ(game, policy, caplog):
    game.moments.gold[5:, 2] += 1000
    files.write(game)
    (story,) = stories.stories([game.path], policy)
    assert story.players[0].win == [0.5] * 5 + [None] * 2
    assert story.frames[0]["opinions"][0]["orders"] == [("spawn", 1.0)]
    assert "Opinions end before turn 81" in story.about and "differs at turn 81" in caplog.text
    targets = {player for player, _ in story.frames[4]["opinions"][0]["aim"]["targets"]}
    assert targets & {1, 2, 3} and targets <= {None, 1, 2, 3}  # The bots, and not their rows.
