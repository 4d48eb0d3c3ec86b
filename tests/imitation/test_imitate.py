import errno
import json
from pathlib import Path

import jax
import numpy as np
import pytest
import shows
from toy_runs import figures, saved

import rtsjax
from rtsjax import imitate
from rtsjax.base import remote
from rtsjax.base.errors import UserError
from rtsjax.goals import strategies
from rtsjax.goals.config import Goals
from rtsjax.imitation import trainer
from rtsjax.imitation.collection import DemoCollector
from rtsjax.imitation.dataset import MARKER, Writer
from rtsjax.imitation.loader import SequenceLoader, largest
from rtsjax.imitation.presets import imitate_config
from rtsjax.imitation.trainer import BCTrainer
from rtsjax.store.catalog import find_checkpoint
from rtsjax.training import warm_start
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("toy_configs")
SMALL = ["algo.games=4", "algo.rollout=4", "algo.minibatches=2", "model.width=8", "model.depth=1"]
BOT = ["env=marksman", "data=idle", "live.games=10", "algo.learning_rate.start=0.05", *SMALL]


def collect(cache, *arguments):
    settings, env = imitate_config([*SMALL, "workers=1", *arguments])
    collector = DemoCollector(settings, env)
    games = sorted(collector.collect(cache), key=lambda game: game.source)
    shapes = largest(games, env.spec)
    loader = SequenceLoader(games, shapes, env.spec, settings.algo, settings.winners_only)
    return games, loader, collector.skipped


@pytest.fixture
def replays(tmp_path):
    folder = tmp_path / "my replays"
    shows.write(folder / "a.json", [2, 3], [[1, 2], [0, 1], [1, 0]], [[0, 2]])
    shows.write(folder / "b.json", [3, 5], [[2, 4]] * 5, [[1, 1]] * 2, [[0, 0]] * 2)
    return folder


@pytest.mark.slow
def test_a_bot_is_cloned_and_the_run_resumes_exactly(tmp_path, capsys):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    command = [*BOT, "total_steps=480", f"cache={tmp_path / 'cache'}", "held_out.share=0.2"]
    assert imitate.main([*command, f"run_dir={whole}"]) == 0
    # Each of 2 players moves in each of 5 turns, and its first move has no action.
    counts = "10 games (2 held out) of 50 steps. Of 100 moves, the actions cannot express 20"
    assert counts in capsys.readouterr().out
    last = figures(whole)[-1]
    assert last["accuracy/target"] == last["accuracy/style"] == last["accuracy/moves"] == 1
    assert last["loss/held_out"] < 0.2
    assert "Accuracy" in (whole / "curves.svg").read_text()

    traced = f"profile={tmp_path}/trace", "deterministic=true"
    assert imitate.main([*command, f"run_dir={parts}", "max_minutes=0.000001", *traced]) == 0
    assert len(figures(parts)) == len([*tmp_path.rglob("*.xplane.pb")]) == 1
    assert imitate.main([*command, f"run_dir={parts}", f"data={tmp_path / 'cache'}"]) == 0
    assert "Playing" not in capsys.readouterr().out
    assert figures(parts) == figures(whole)

    arguments = ["env=marksman", f"init={whole}", "init_optimizer=true", f"run_dir={tmp_path}/rl"]
    settings, env = train_config(arguments)
    trainer = Trainer(settings, env)
    jax.tree.map(np.testing.assert_array_equal, trainer.initial, rtsjax.load(whole).params)
    moments = warm_start.initial_opt_state(settings, trainer.state_shapes().opt_state)
    steps = [int(leaf) for leaf in jax.tree.leaves(moments) if not leaf.ndim]
    assert steps == [2 * int(find_checkpoint(whole).name)]

    # A policy's own actions are shown, and its opponent's are not imitated.
    live = [f"data={whole}", "live.games=2", "live.opponents=[idle]", "live.players=[2]"]
    games, windows, _ = collect(tmp_path / "again", "env=marksman", *live, "algo.rollout=5")
    assert sorted(game.imitated for game in games) == [[False, True], [True, False]]
    assert all(game.won == game.imitated for game in games)
    assert len(windows) == 2


@pytest.mark.slow
def test_replays_of_any_shape_train_a_core_and_give_the_winners_goals(tmp_path, replays, capsys):
    (replays / "broken.json").write_text('{"shape": [2,')
    run = tmp_path / "run"
    command = ["env=field", f"data={replays}", f"run_dir={run}", "workers=2", *SMALL]
    command += ["model.core=transformer", "model.values=each", "total_steps=32"]
    assert imitate.main(command) == 0
    assert "broken.json is cut off" in capsys.readouterr().err
    data = json.loads((run / "data.json").read_text())
    assert (data["steps"], data["moves"], data["inexpressible"]) == (8, 13, 1)
    assert sorted(game["held_out"] for game in data["games"]) == [False, True]
    assert "broken.json" in data["skipped"][0]
    found = strategies.read(Goals(str(run / "goals.json")), shows.Field.spec).values()
    assert sorted((int(g.steps), g.order[:2].tolist()) for g in found) == [(3, [2, 0]), (5, [2, 0])]
    assert "accuracy/cell" in figures(run)[-1]

    shows.write(replays / "c.json", [2, 3], [[1, 0]])
    assert imitate.main([*command, "workers=1"]) == 0
    assert "without 1 new games" in capsys.readouterr().err
    shows.write(replays / "a.json", [2, 3], [[1, 1]], [[0, 2]])
    assert imitate.main([*command, "workers=1", "total_steps=64"]) == 2
    assert "no longer holds" in capsys.readouterr().err


def test_a_draw_has_no_winner_to_imitate_and_is_worth_half(tmp_path, capsys):
    keys = "env=marksman", "data=idle", "live.games=1", "algo.reward=win"  # Neither bot scores.
    batch = collect(tmp_path / "cache", *keys)[1].batch([0, 1, 2, 3])
    assert batch.valid.sum() == 10
    assert set(batch.win_target[batch.valid]) == {0.5}
    assert not batch.value_target.any()
    assert imitate.main([*keys, *SMALL, "winners_only=true", f"run_dir={tmp_path / 'run'}"]) == 2
    assert "does not hold a winner" in capsys.readouterr().err


def test_a_clone_that_has_got_worse_stands_for_its_best_checkpoint(tmp_path, monkeypatch):
    losses = iter([1.0, 2.0, 3.0])
    monkeypatch.setattr(trainer, "_with_accuracy", lambda row, kind: row | scored(kind))

    def scored(kind):
        return {"loss/cloning": next(losses), "decisions": 1} if kind == "accuracy" else {}

    keys = "held_out.every_updates=1", "total_steps=48", f"run_dir={tmp_path}"
    assert imitate.main([*BOT, *keys]) == 0
    (tmp_path / "metrics.jsonl").unlink()
    assert (saved(tmp_path), find_checkpoint(tmp_path).name) == ([1, 3], "1")


def test_windows_are_padded_and_keep_each_cell_under_its_action(tmp_path, replays):
    _, windows, _ = collect(tmp_path / "cache", "env=field", f"data={replays}", "algo.gamma=0.5")
    assert len(windows) == 6  # One for each player, but two for the five steps.
    batch = windows.batch([0, 1, 2, 3])
    view, cells = batch.observation, batch.action[:, :, 0, 0, 0]
    assert view.grid.shape == (4, 4, 1, 3, 5, 2)
    assert batch.valid[..., 0].sum(axis=0).tolist() == [3, 1, 4, 1]
    assert cells[:3, 0].tolist() == [7, 0, 5]
    assert view.acts[:, 0, 0, 0].tolist() == [True, False, True, False]  # [0, 1] is forbidden.
    assert view.grid[0, 0, 0, ..., 1].argmax() == 7
    assert np.flatnonzero(view.masks["cell"][0, 0]).tolist() == [0, 2, 5, 6, 7]
    assert batch.win_target[0, :, 0].tolist() == [1, 0, 1, 1]
    assert batch.value_target[:, 2, 0].tolist() == [1.9375, 1.875, 1.75, 1.5]


def test_winners_only_drops_the_others_and_the_reward_can_be_the_win(tmp_path, replays):
    keys = ["winners_only=true", "algo.reward=win", "algo.gamma=0.5"]
    _, windows, _ = collect(tmp_path / "cache", "env=field", f"data={replays}", *keys)
    assert len(windows) == 3
    batch = windows.batch([0, 1, 2])
    assert batch.win_target[batch.valid].all()
    assert batch.value_target[:, 0, 0].tolist() == [0.25, 0.5, 1, 0]


def test_held_out_games_are_not_learned_from(tmp_path, replays):
    keys = ["env=field", f"data={replays}", f"cache={tmp_path / 'cache'}", "workers=1", *SMALL]
    bc = BCTrainer(*imitate_config([*keys, "model.core=transformer", "model.values=each"]))
    bc.prepare()
    widths = []
    for windows in (bc.training, bc.held_out):
        grids = next(iter(windows.batches(0, repeat=False))).observation.grid
        widths.append(set(grids[0, :, 0, 0, :, 0].sum(axis=-1) // 255) - {0})
    assert sorted(widths, key=min) == [{3}, {5}]


def test_only_what_is_missing_changed_or_stale_is_decoded(tmp_path, replays, monkeypatch):
    decoded, demonstrate, cache = [], shows.Field.demonstrate, tmp_path / "cache"

    def counted(self, env, path):
        decoded.append(path.name)
        for shown in demonstrate(self, env, path):
            yield shown
            if decoded == ["a.json", "b.json"]:
                raise KeyboardInterrupt

    def again(*keys):
        before = len(decoded)
        assert len(collect(cache, "env=field", f"data={replays}", *keys)[0]) == 2
        return decoded[before:]

    monkeypatch.setattr(shows.Field, "demonstrate", counted)
    with pytest.raises(KeyboardInterrupt):
        again()
    assert not [*cache.glob("*.tmp")]
    assert again() == ["b.json"]
    assert again() == []
    games = collect(cache, "env=field", f"data={cache}")[0]
    games[1].shard.write_bytes(games[1].shard.read_bytes()[:100])
    assert again() == ["b.json"]

    games, _, skipped = collect(cache, "env=field", f"data={cache}", "env.turns=6")
    assert (games, len(skipped)) == ([], 2)
    assert "stale: it was made with another env.turns" in skipped[0]
    shows.write(replays / "a.json", [2, 3], [[1, 1]], [[0, 2]])
    assert again() == ["a.json"]
    assert again("env.turns=6") == ["a.json", "b.json"]
    monkeypatch.setattr(shows.Field, "spec", shows.replace(shows.Field.spec, version=2))
    assert again() == ["a.json", "b.json"]

    (cache / MARKER).write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="Upgrade rtsjax"):
        again()


@pytest.mark.parametrize(
    ("status", "output", "raised"),
    [(-9, "", UserError), (1, "MemoryError", UserError), (1, "KeyError", remote.ChildFailure)],
)
def test_a_decoder_that_dies_is_told_from_a_bug(
    tmp_path, replays, monkeypatch, status, output, raised
):
    def starmap(*_):
        yield None
        raise remote.ChildFailure(status, output)

    monkeypatch.setattr(remote, "starmap", starmap)
    with pytest.raises(raised, match=r"lower `workers`|KeyError"):
        collect(tmp_path / "cache", "env=field", f"data={replays}", "workers=2")


def test_a_full_disk_stops_the_decoding_and_blames_no_replay(tmp_path, replays, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Writer, "finish", full)
    with pytest.raises(UserError, match="No space left"):
        collect(tmp_path / "cache", "env=field", f"data={replays}")


def test_a_damaged_record_is_named(tmp_path, replays):
    [game], windows, _ = collect(tmp_path / "cache", "env=field", f"data={replays / 'a.json'}")
    raw = game.shard.read_bytes()
    game.shard.write_bytes(raw[:110] + bytes(200) + raw[310:])
    with pytest.raises(UserError, match=f"{game.shard.name} is damaged"):
        windows.batch([0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("env=toy", "data=PATH or data=AGENT"),
        ("env=toy data=nowhere", "data: 'nowhere' is neither"),
        ("env=toy data=idle", "cannot turn its bots' orders"),
        ("env=toy data=idle live.players=[3]", "live.players must be one of 2"),
        ("env=toy data=idle algo.target_kl=0.1", "algo.target_kl is for rtsjax.train"),
        ("env=toy data=idle algo.shaping.end=0.5", "algo.shaping is for rtsjax.train"),
        ("env=toy data=idle league=pfsp", "Unknown key league"),
        ("env=toy data=idle cache=.", "is not empty"),
        ("env=toy data=x.json", "needs tools that toy does not have"),
        ("env=openfront data=x.json", "env=openfront_engine"),
    ],
)
def test_mistakes_get_one_message(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("x.json").write_text("{}")
    assert imitate.main([*arguments.split(), "model.width=8", "model.depth=1"]) == 2
    assert message in capsys.readouterr().err
