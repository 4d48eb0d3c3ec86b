"""Run as a script, this records game.orarep.gz anew."""

import gzip
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import rtsjax
from envs_bridged.openra import orarep, runtime, scripted, tools
from envs_bridged.openra.layout import Entity, Scalar, Side, Verb
from envs_bridged.openra.replays import playback
from rtsjax import replay
from rtsjax.base.errors import UserError
from tests.viewer.pages import unpack

PACKED = Path(__file__).with_name("game.orarep.gz")
NAME = "Zoë #1 </script><b id=markup>"
SALE = 30  # The step in which the first player sells all that it has, and so loses.


def play(engine, start):
    """With no recorder: the actions, each step's observation, and the last hash."""
    frame, actions, sights = engine.reset(start), [], []
    while not frame["terminated"][0]:
        raw = engine.offered[0]
        sights.append({"entities": frame["entities"][0], "scalars": frame["scalars"][0]})
        if len(actions) < SALE:
            actions.append(
                scripted.ScriptedBot(engine.controls.catalogue, engine.controls.cell, raw).decide()
            )
        else:
            actions.append(raw.action(Verb.sell, raw.allowed("units", Verb.sell)))
        frame = engine.step({"action": actions[-1][None, None]})
    return np.array(actions), sights, engine.game.match.SyncHash


def endings(games):
    """Of each replay, its last hash or what is wrong with it."""
    for number, game in enumerate(games):
        try:
            with playback.playing(game) as world:
                world.Advance(10_000)
            games[number] = world.Match.SyncHash
        except UserError as error:
            games[number] = str(error)
    return games


def save(path):
    env = rtsjax.make("openra", opponents=["rush"], factions=["russia", "england"])
    start = env.level(5).start([-1])
    actions, sights, last_hash = runtime.apart(play, env.engine(), start)
    moves = {"start": {key: [x] for key, x in start.items()}, "action": actions[:, None, None]}
    tools.save_replay(env, path, 5, [NAME.replace(" ", "\n", 1)], moves)
    return {"env": env, "path": path, "moves": moves, "sights": sights, "hash": last_hash}


def restate(data, old, new):
    """With an edit in the summary."""
    size = struct.unpack("<i", data[-8:-4])[0] - 4
    text = data[-8 - size : -8].replace(old, new, 1)
    ends = struct.pack("<i", len(text)), struct.pack("<ii", 4 + len(text), -2)
    return data[: -12 - size] + text.join(ends)


@pytest.fixture(scope="module")
def saved(openra, tmp_path_factory):
    return save(tmp_path_factory.mktemp("two words") / "game.1.orarep")


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return gzip.decompress(PACKED.read_bytes())


def test_a_saved_game_verifies_and_is_never_written_over(saved, capsys):
    path, before = saved["path"], saved["path"].read_bytes()
    with pytest.raises(UserError, match="already exists"):
        tools.save_replay(saved["env"], path, 5, ["Ann"], saved["moves"])
    assert [*path.parent.iterdir()] == [path] and path.read_bytes() == before
    assert replay.main(["verify", str(path.parent)]) == 0
    table = f"{NAME!r} (russia) and 'Rush AI' (england); 'Rush AI' won."
    line = rf"(\d+) hashes match over (\d+) ticks on singles, played by {re.escape(table)}"
    hashes, ticks = map(int, re.search(line, capsys.readouterr().out).groups())
    assert -(-(ticks - 1) // 24) == len(saved["sights"]) and hashes == -(-ticks // 3)


def test_playback_is_the_game_that_was_played_and_catches_tampering(saved, tmp_path):
    data, hashes = saved["path"].read_bytes(), orarep.read(saved["path"]).hashes
    last = hashes[max(hashes)]
    longer = restate(data, b"FinalGameTick: ", b"FinalGameTick: 1")
    files = {
        "packed": gzip.compress(data),
        "order": data.replace(b"DeployTransform", b"DeployTransforn", 1),
        "hash": data.replace(last, last[:5] + b"\0\0\0\0" + last[9:]),
        "winner": restate(data, b"Outcome: Lost", b"Outcome: Won"),
        "item": data.replace(b"\x04powr", b"\x04nope"),
        "short": longer[: data.index(hashes[10]) - 8] + longer[data.rindex(b"Root:\n") - 12 :],
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    found = runtime.apart(endings, [playback.load(tmp_path / name) for name in files])
    found = dict(zip(files, found, strict=True))
    assert found["packed"] == saved["hash"]
    # Deploying is sent at tick 3 and carried out at tick 6. It shows in the next frame's hash.
    assert "out of sync at tick 9. Art sets the length of animations" in found["order"]
    assert f"out of sync at tick {3 * (max(hashes) - 1)}." in found["hash"]
    assert f"says that {NAME!r} won, but on the engine 'Rush AI' won" in found["winner"]
    assert "the engine cannot play it" in found["item"] and "nope" in found["item"]
    assert "its orders end at tick 30 of 1" in found["short"]

    (tmp_path / "map").write_bytes(restate(data, b"MapUid: ", b"MapUid: 0"))
    with pytest.raises(UserError, match="on 'Singles', and that version of the map is not among"):
        tools.verify_replay(tmp_path / "map")


def test_the_page_holds_what_the_player_saw(saved, tmp_path):
    assert replay.main(["view", str(saved["path"]), f"out={tmp_path}/page.html"]) == 0
    (story,) = unpack((tmp_path / "page.html").read_text())
    frame, raw = story["frames"][25], saved["sights"][25]
    assert story["times"][25] == raw["scalars"][Scalar.tick] == 601
    for player, prefix in zip(story["players"], ("", "rival_"), strict=True):
        values = {title: curve[25] for title, curve in player["curves"].items()}
        assert values == {t: raw["scalars"][Scalar[prefix + t.lower()]] for t in values}
    known = raw["entities"][np.isin(raw["entities"][:, Entity.side], (Side.own, Side.enemy))]
    names = saved["env"].catalogue.names
    assert [
        (story["board"]["kinds"][kind]["name"], round(10 * x), round(10 * y))
        for kind, owner, x, y, _, views in frame["actors"]
        if views & 2 and owner >= 0
    ] == [(names[int(e[Entity.kind])], int(10 * e[Entity.x]), int(10 * e[Entity.y])) for e in known]
    fog = np.repeat(frame["fogs"][0][::2], frame["fogs"][0][1::2])
    assert ((fog < 2).sum(), len(fog)) == (*raw["scalars"][[Scalar.explored, Scalar.cells]],)

    given = [len(frame["orders"][0]) for frame in story["frames"][: SALE + 1]]
    assert given == (saved["moves"]["action"][: SALE + 1, 0, 0, 0] > 0).tolist()
    assert story["frames"][SALE]["orders"][0][0]["text"] == "Sell 3 buildings"
    own = [event["text"] for event in story["events"] if event["by"] == 0]
    built = ["Construction Yard", "Power Plant", "Soviet Barracks"]
    assert own[:3] == [f"{{by}} built {title}" for title in built]
    assert own[-1].startswith("{by} sold Construction Yard, Soviet Barracks and 1 more")
    assert {event["kind"] for event in story["events"]} == {"Build order", "Units", "Bases"}
    seller, winner = story["players"]
    assert (seller["result"], seller["eliminated_by"], winner["result"]) == ("lost", None, "won")
    assert seller["eliminated_at"] == story["times"][-1]


def test_a_replay_gives_back_the_actions_that_were_played(saved):
    steps = list(tools.demonstrate(saved["env"], saved["path"]))
    np.testing.assert_array_equal(
        [s.action[0] for s in steps[:SALE]], saved["moves"]["action"][:SALE, 0]
    )
    assert len(steps) == len(saved["sights"]) and steps[0].observation.first.all()
    assert Verb.deploy in [step.action[1, 0, 0] for step in steps]  # The bot's.
    assert [step.outcome.done for step in steps[-2:]] == [False, True]
    assert steps[-1].outcome.place.tolist() == [2, 1] and not steps[-1].outcome.truncated


def test_a_file_reads_the_same_under_any_name_and_packed(data):
    Path("game").write_bytes(data)
    plain = orarep.read(Path("game"))
    assert plain[1:] == orarep.read(PACKED)[1:]
    assert (plain.mod, plain.release, plain.map_title) == ("ra", "release-20231010", "Singles")
    assert plain.outcomes == ["Lost", "Won"]
    assert [*plain.hashes] == [*range(1, 1 + -(-plain.ticks // 3))]
    Path("empty.ORAREP").touch()
    assert tools.recognises(Path("game")) and tools.recognises(Path("empty.ORAREP"))
    assert not tools.recognises(Path(__file__)) and not tools.recognises(Path("absent"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"<html>Not found</html>", "is not an OpenRA replay"),
        (lambda data: data[:9000], "is cut off"),
        (lambda data: data[:-1], "is cut off"),
        (lambda data: gzip.compress(data)[:-100], "is cut off"),
        (lambda data: b"\x1f\x8b" + data, "is a damaged gzip file"),
        (lambda data: data[:9000] + bytes(100) + data[9100:], "there is no packet at byte"),
        (lambda data: data + data, "does not end with its summary"),
        (lambda data: data.replace(b"\xff" * 4 + b"\1\0", b"\xff" * 4 + b"\2\0"), "format 2"),
        (lambda data: restate(data, b"MapUid", b"Map"), "has no valid MapUid"),
        (lambda data: restate(data, b"GameTick: ", b"GameTick: 9999"), "the limit is 1,000,000"),
        (lambda data: gzip.compress(data + bytes(2**20)), "the limit is 1 MiB"),
    ],
)
def test_a_bad_file_is_refused_without_the_engine(data, monkeypatch, damage, message):
    monkeypatch.delenv("OPENRA_DIR", raising=False)
    monkeypatch.setattr(orarep, "MAX_BYTES", 2**20)
    Path("bad.orarep").write_bytes(damage(data))
    with pytest.raises(UserError, match=f"^bad.orarep .*{message}"):
        tools.verify_replay(Path("bad.orarep"))


def test_a_game_with_no_stated_end_is_held_to_the_limit_by_its_hashes(data, monkeypatch):
    ticks = orarep.read(PACKED).ticks
    Path("open.orarep").write_bytes(restate(data, b"GameTick: %d" % ticks, b"GameTick: 0"))
    monkeypatch.setattr(orarep, "MAX_TICKS", ticks)
    assert orarep.read(Path("open.orarep")).ticks == 0
    monkeypatch.setattr(orarep, "MAX_TICKS", 100)
    with pytest.raises(UserError, match="lasts longer than the limit of 100 ticks"):
        orarep.read(Path("open.orarep"))


def test_a_folder_is_searched_and_another_mod_or_release_is_named(data, monkeypatch, capsys):
    for file in ("mods/ra/mod.yaml", "OpenRA.Game.dll", "sdk/8.0/Roslyn/bincore/csc.dll"):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text("Metadata:\n\tVersion: release-20250330\n")
    for name in ("OPENRA_DIR", "DOTNET_ROOT"):
        monkeypatch.setenv(name, str(Path.cwd()))
    shutil.copy(PACKED, "1.orarep.gz")
    Path("2.orarep").write_bytes(restate(data, b"Mod: ra", b"Mod: cnc"))
    assert replay.main(["verify", "."]) == 1
    release, mod = capsys.readouterr().err.splitlines()
    assert "on OpenRA 'release-20231010', and OPENRA_DIR holds 'release-20250330'" in release
    assert "2.orarep is a game of the mod 'cnc', which OPENRA_DIR lacks" in mod
    monkeypatch.delenv("OPENRA_DIR")
    with pytest.raises(UserError, match=r"Cannot replay .*OPENRA_DIR is not set"):
        tools.view_replays([PACKED])
    with pytest.raises(UserError, match="A lobby's game cannot be played again"):
        tools.save_replay(rtsjax.make("openra", lobby={"serve": True}), Path("a"), 0, [], None)


if __name__ == "__main__":
    from tests.envs_bridged.openra import test_replays  # So that its functions can be pickled.

    made = test_replays.save(PACKED.with_suffix(""))["path"]
    PACKED.write_bytes(gzip.compress(made.read_bytes(), mtime=0))
    made.unlink()
