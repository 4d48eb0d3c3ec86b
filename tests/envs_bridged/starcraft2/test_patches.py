"""Other patches of the game: their installs, their downloads, and what they leave out."""

import base64

import pytest

from envs_bridged.starcraft2 import actions, download, install, tables, tools
from envs_bridged.starcraft2.replays import files
from rtsjax import make
from rtsjax.base.errors import UserError

from . import test_real_game
from .conftest import MAPS, Install
from .server import REPLAY, as_in_3_16_1


def test_the_real_games_test_passes_with_8_workers(game, monkeypatch):
    """As in patch 5.0.16."""
    (game.root / "workers").write_text("8")
    monkeypatch.setattr(test_real_game, "MAP", MAPS[0])
    test_real_game.test_a_command_has_its_effect_and_comes_back_from_the_replay()


def test_a_replay_goes_to_its_patchs_install_or_else_the_oldest_with_its_build(
    game, capture_dir, tmp_path, monkeypatch
):
    version = files.read(capture_dir / REPLAY).version
    own = Install(tmp_path / "own", capture_dir, builds=(86383, 99999))
    near = Install(tmp_path / "near", capture_dir, builds=(86383, 87702))
    assert install.program(version).root == game.root
    monkeypatch.setenv("SC2PATH5_0_9", str(near.root))
    assert install.program(version).root == near.root
    monkeypatch.setenv("SC2PATH5_0_8", str(own.root))
    tools.verify_replay(capture_dir / REPLAY)
    (launch,) = own.requests("launch")
    assert (launch["build"], launch["dataDir"]) == ("86383", f"{own.root}/")
    assert install.program().path.parts[-2] == "Base90000"  # Games stay with SC2PATH.

    monkeypatch.setenv("SC2PATH5_0_8", str(tmp_path))
    with pytest.raises(UserError, match=r"SC2PATH5_0_8=.* has no Versions"):
        install.program(version)


def test_only_the_download_command_asks_the_game_to_download(
    game, capture_dir, monkeypatch, capsys
):
    cases = capture_dir.parents[1] / "cases"
    monkeypatch.setattr(install, "DOWNLOADS", False)
    assert download.main([str(capture_dir)]) == 2 and not game.logs()
    assert "nothing on Linux" in capsys.readouterr().err

    monkeypatch.setattr(install, "DOWNLOADS", True)
    with pytest.raises(UserError, match=r"build 90136 .* Set SC2PATH5_0_11 .*starcraft2.download"):
        tools.verify_replay(cases / "offline.SC2Replay")
    tools.verify_replay(capture_dir / REPLAY)
    assert [each.get("download_data") for each in game.requests("replay_info")] == [None]

    named = capture_dir, cases / "offline.SC2Replay", cases / "patch_3_0.SC2Replay"
    assert download.main([*map(str, named)]) == 1
    asked = [each for each in game.requests("replay_info") if each.get("download_data")]
    assert len(asked) == 2  # The two replays of 5.0.8 need one download.
    assert base64.b64decode(asked[1]["replay_data"]) == named[1].read_bytes()
    assert sorted(each["build"] for each in game.requests("launch")) == ["86383", "90000"]
    said = capsys.readouterr()
    assert "5.0.8, build 86383: ready" in said.out and "90136: still missing" in said.out
    assert "patch_3_0.SC2Replay. It is from patch 3.0.0" in said.err


def test_a_replay_is_decoded_by_a_build_without_effects_or_the_loops_of_commands(
    game, capture_dir, game_data
):
    (game.root / "early").touch()
    env = make("starcraft2", tables=game_data.tables, entities=32, cell=8, races=["terran"])
    shown = [each.action[0, 0] for each in tools.demonstrate(env, capture_dir / REPLAY)]
    # The commands run in the loops 10, 40, 40, 170 and 300, and are decided two loops before.
    assert [action[actions.DELAY] + 1 for action in shown[:4]] == [8, 30, 1, 128]
    assert game_data.tables["commands"][shown[1][actions.TYPE]] == "SCV@CommandCenterTrain.0"


def test_tables_do_without_effects_but_not_without_races(capture):
    data = capture("data")
    data.ClearField("effects")
    names = tables.derive(data)
    assert names["effects"] == ["none"] and not tables.GameData(names, data).effect.any()
    with pytest.raises(UserError, match=r"too old .* SC2PATH3_16_1"):
        tables.derive(as_in_3_16_1(data))


def test_a_replay_without_fog_is_not_imitated(game, capture_dir, game_data):
    (game.root / "no_fog").touch()
    env = make("starcraft2", tables=game_data.tables)
    with pytest.raises(UserError, match=rf"{REPLAY}. The game shows it without fog of war"):
        next(tools.demonstrate(env, capture_dir / REPLAY))
    assert not game.requests("step")
