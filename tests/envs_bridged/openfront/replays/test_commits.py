"""Records of other versions of the engine, which are made by editing a copy of the checkout."""

import psutil
import pytest

from envs_bridged.openfront import node
from envs_bridged.openfront.env import OpenFrontEngine
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.replays.demonstrations import demonstrate
from envs_bridged.openfront.simulation import LobbySettings, Simulation, start_info
from rtsjax.base.errors import UserError


@pytest.fixture
def play(copied, orders, tmp_path):
    """Writes a record of the checkout as it is."""

    def write(name):
        with Simulation(start_info(LobbySettings(bots=3), 0, [True]), ["seat0000"]) as game:
            game.place()
            game.spawn(orders(("spawn", {"x": 84, "y": 44})))
            game.step(orders(("expand", {})), 60)
            records.write(tmp_path / name, game.record())
        return tmp_path / name

    return write


def change_the_rules(folder):
    config = folder / "src/core/configuration/Config.ts"
    config.write_text(config.read_text().replace("25_000", "26_000"))


def change_the_map(folder):
    """Its plains become mountains."""
    terrain = folder / "resources/maps/onion/map4x.bin"
    terrain.write_bytes(terrain.read_bytes().replace(bytes([128]), bytes([128 + 25])))


def workers(folder):
    commands = [child.cmdline() for child in psutil.Process().children()]
    return [command for command in commands if command[-1:] == [str(folder)]]


def test_each_record_plays_on_its_own_rules_and_map(copied, commit, play, tmp_path):
    commits, paths = [], []
    for change in (lambda _: None, change_the_rules, change_the_map):
        change(copied)
        commits.append(commit(copied))
        paths.append(play(f"{len(paths)}.json"))
    assert [records.read(path)["gitCommit"] for path in paths] == commits
    for path in paths:
        assert "hashes match" in records.verify_replay(path)
    for path, later in zip(paths, commits[1:], strict=False):
        records.write(wrong := tmp_path / later, records.read(path) | {"gitCommit": later.upper()})
        with pytest.raises(UserError, match="differs at turn"):
            records.verify_replay(wrong)
    assert not workers(copied)

    env, folders = OpenFrontEngine(maps=["onion"]), []
    for path in paths:
        assert [*demonstrate(env, path)][-1].outcome.done
        [command] = workers(copied)
        folders.append(copied / command[2])
    assert [folder.exists() for folder in folders] == [False, False, True]
    node.keep_running(commits[-1])
    assert workers(copied) == [command]


def test_an_edited_checkout_names_no_commit(copied, commit, git, play):
    commit(copied)
    change_the_rules(copied)
    path = play("edited.json")
    assert records.read(path)["gitCommit"] == "DEV"
    assert "hashes match" in records.verify_replay(path)
    git(copied, "checkout", "-q", ".")
    with pytest.raises(UserError, match=r"differs at turn .* It names no commit"):
        records.verify_replay(path)


def test_an_archived_game_hides_the_clans_that_its_server_hid(checkout):
    if "toWireGameStartInfo" not in (checkout / "src/core/Util.ts").read_text():
        pytest.skip("This commit replays a record with its clans.")
    info = start_info(LobbySettings(overrides={"disableClanTags": True}), 0, [True, True])
    info["players"][0]["clanTag"] = "ABC"
    with Simulation(info, []) as game:
        assert game.info["players"][0]["clanTag"] is None
