"""What cloning makes of decoded replays: whom it imitates, and the goals that it shows."""

import dataclasses

import numpy as np
import pytest

from rtsjax import make
from rtsjax.base.errors import UserError
from rtsjax.imitation.presets import imitate_config
from rtsjax.imitation.trainer import BCTrainer
from rtsjax.policy import Policy
from rtsjax.training.warm_start import resolve_env_config

from .server import REPLAY

KEYS = ("env=starcraft2", "env.entities=24", "env.cell=16", "model=distar_tiny", "devices=1")
BATCH = ("algo.games=2", "algo.rollout=8", "algo.sequence=8", "algo.accumulation=1")


@pytest.mark.slow
def test_each_player_is_shown_its_own_builds_and_brief_ones_are_left_out(
    game, capture_dir, tmp_path
):
    data = f"data={capture_dir / REPLAY}", f"cache={tmp_path}", "workers=1"
    config, env = imitate_config([*KEYS, *BATCH, *data])
    assert config.goal_share == 0.8  # DI-star's chance of showing the order.
    resolve_env_config(config, env)
    trainer = BCTrainer(config, env)

    def windows(**keys):
        vars(config).update(keys)
        trainer.prepare()
        return trainer.training

    # Both players have a barracks 6 to the right and 4 down. The first sees it in its step 4.
    goal = windows(goal_share=1).batch([0, 1]).observation.goal[:, :, 0, 0]
    kinds, barracks = len(env.spec.builds), env.spec.builds.index("Barracks")
    order, place, wanted, built, rest = np.split(goal, np.cumsum([20 * kinds, 2, kinds, kinds]), -1)
    assert np.argwhere(order[:, 0]).tolist() == [[step, barracks] for step in range(4)]
    assert np.argwhere(built[:, 0]).tolist() == [[step, barracks] for step in range(4, 8)]
    assert np.argwhere(wanted[0]).tolist() == [[0, barracks], [1, barracks]]
    np.testing.assert_allclose(place[0], [[0.06, 0.04]] * 2)
    np.testing.assert_allclose(rest[[0, 7], 0], [[1, 0], [1, 1 / 20]])
    assert windows(goal_share=0).batch([0]).observation.goal is None

    assert [len(windows(min_moves=moves)) for moves in (1, 5)] == [2, 1]  # They make 5 and 1.
    with pytest.raises(UserError, match=r"No player in .* made 6 moves"):
        windows(min_moves=6)


def test_a_policy_from_before_unit_orders_keeps_its_env_and_plays_in_todays(game_data):
    env = make("starcraft2", tables=game_data.tables)
    settings = dataclasses.asdict(env) | {"name": "starcraft2"}
    del settings["unit_orders"]
    former = tuple(name for name in env.spec.seat_features if not name.startswith("unit_order/"))
    assert len(former) == len(env.spec.seat_features) - len(game_data.tables["commands"])
    spec = dataclasses.replace(env.spec, seat_features=former)
    policy = Policy("old", None, spec, {"env": settings})
    assert policy.make_env().spec.seat_features == former
    assert policy.for_env(env).columns == (("seats", tuple(range(len(former)))),)
