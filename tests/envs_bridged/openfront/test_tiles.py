"""The real engine's tiles: in play, in generated games and in replays."""

from unittest import mock

import jax
import numpy as np
import pytest

import rtsjax
from envs_bridged.engine import Engines
from envs_bridged.openfront.env import OpenFrontEngine
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.replays.frames import begin_inspecting
from envs_bridged.openfront.simulation import LobbySettings, Simulation, start_info
from envs_native.openfront.scene import ORDER
from envs_native.openfront.viewer.inspector import PolicyInspector
from rtsjax import pretrain
from rtsjax.autoencoder import dataset
from rtsjax.env import stack_levels, training_settings
from rtsjax.store.metrics import read_metrics
from rtsjax.tiles import FIRST, OWN, SLOTS

SETTINGS = {"maps": ["onion"], "bots": 30, "nations": 3, "minutes": 1, "tiles": True}
ONION_LAND = 51_713  # From the map's manifest.


def played(seed, turns, **overrides):
    lobby = LobbySettings(bots=30, nations=3, difficulty="Hard", overrides=overrides)
    game = Simulation(start_info(lobby, seed, [False]), [None])
    game.play([[]] * turns)
    return game


def test_a_tile_map_agrees_with_the_engines_counts(checkout):
    with played(0, 800, startingGold=5_000_000) as game:
        (kinds, slots), scene, units = np.divmod(game.tile_map(), SLOTS), game.scene(), game.units()
    assert (slots > 0).sum() == ONION_LAND
    assert (np.bincount(slots.ravel(), minlength=36)[FIRST:] == scene.tiles[1:]).all()
    built = {(kind, y, x) for kind, _, x, y in units if kind <= 6}
    assert built and built == {(kinds[y, x], y, x) for y, x in np.argwhere(kinds)}


def test_a_generated_game_gives_each_player_a_slot(checkout):
    name, tiles = OpenFrontEngine(**SETTINGS).generate_footage(0, 8)
    assert (name, tiles.shape) == ("Onion", (8, 256, 256))
    assert len(set(np.unique(tiles[0] % SLOTS)) - {0, 1}) == 33


def test_a_seat_sees_its_spawn_in_its_own_slot(checkout):
    env, keys = OpenFrontEngine(engines=Engines(workers=0), **SETTINGS), jax.random.key(0)[None]
    settings = training_settings(stack_levels([env.level(0)]), 1)
    spawn = np.int32([ORDER["spawn"], 0, 8 * 32 + 26, 0, 0, 0]).reshape(1, 1, 1, -1)
    with env:
        state, _ = jax.jit(env.reset)(keys, settings)
        state, view, _ = jax.device_get(jax.jit(env.step)(state, spawn, keys, settings))
    own = view.tiles[0, 0] == OWN
    assert own.sum() == state.scene.tiles[0, 1] > 0 and (view.tiles > 0).sum() == ONION_LAND
    share = view.grid[0, 0, ..., env.spec.grid_features.index("own")]
    assert own.reshape(32, 8, 32, 8).any(axis=(1, 3))[share > 0].all()


def test_an_inspector_shows_its_policy_the_tiles(checkout, untrained):
    inspector = PolicyInspector(rtsjax.load(untrained), OpenFrontEngine(**SETTINGS))
    with played(0, 5) as game:
        begin_inspecting(inspector, game)
        with mock.patch.object(inspector._actor, "act", wraps=inspector._actor.act) as act:
            inspector.act(game.scene())
        assert ((act.call_args.args[0].tiles[0, 0] > 0) == (game.tile_map() > 0)).all()


def test_it_pretrains_on_records(checkout, tmp_path, capsys):
    (data := tmp_path / "my records").mkdir()
    ends = []
    for seed, turns in enumerate((400, 400, 100)):
        with played(seed, turns) as game:
            records.write(data / f"{seed}.json", game.record())
            tile_map = game.tile_map()
            ends.append(
                tile_map - (tile_map % SLOTS >= FIRST)
            )  # A replay has no row for the empty seat.
    keys = ["snapshots=2", "total_steps=1", "algo.gradient_steps=1", "env.engines.workers=0"]
    run = tmp_path / "run"
    assert pretrain.main(["env=openfront_engine", f"data={data}", f"run_dir={run}", *keys]) == 0
    assert "2.json ends with its spawn phase" in capsys.readouterr().err
    assert "accuracy/border" in read_metrics(run)[0]
    spec = OpenFrontEngine(tiles=True).spec
    kept = [dataset.read(path, spec).tiles[-1] for path in (run / "snapshots").iterdir()]
    assert sorted(map(bytes, kept)) == sorted(map(bytes, ends[:2]))


@pytest.mark.parametrize(
    ("env", "said"), [("openfront", "env=openfront_engine"), ("openfront_engine", "OPENFRONT_DIR")]
)
def test_records_need_the_engine(env, said, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("OPENFRONT_DIR", raising=False)
    (record := tmp_path / "game.json").write_text("{}")
    assert pretrain.main([f"env={env}", f"data={record}", f"run_dir={tmp_path / 'run'}"]) == 2
    assert said in capsys.readouterr().err
