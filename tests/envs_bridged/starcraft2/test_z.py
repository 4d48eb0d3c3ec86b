import bz2
import gzip
import io
import json
import struct
import tracemalloc
import zlib
from dataclasses import replace

import mpyq
import pytest
import sc2reader

from envs_bridged.starcraft2 import builds, replays, z
from rtsjax import goals, make
from rtsjax.errors import UserError

ATMOSPHERES, BERLINGRAD = (
    f"zvz_5.0.8_{name}.SC2Replay" for name in ("2000_atmospheres", "berlingrad")
)


@pytest.mark.parametrize(
    ("name", "area", "loops", "firsts"),
    [
        (ATMOSPHERES, "2000atmospheres", 4011, [("SpawningPool", 406), ("Hatchery", 1047)]),
        (BERLINGRAD, "berlingrad", 5174, [("Hatchery", 1045), ("SpawningPool", 379)]),
    ],
)
def test_the_winner_gives_the_goal(capture_dir, name, area, loops, firsts):
    replay = sc2reader.load_replay(str(capture_dir / name), load_level=3, engine=None)
    assert replay.frames == loops
    for player, (building, loop) in enumerate(firsts, 1):
        race, ledger = z.ledgers(replay)[player]
        assert (race, ledger.builds[0][0], ledger.builds[0][2]) == (2, building, loop)
    goal = z.extract(capture_dir / name)[1]
    assert goal["order"][0] == firsts[1][0] and goal["situation"] == f"{area}/ZvZ"  # Player 2's.
    assert goal["steps"] == -(-loops // 22.4) and goal["order"].count("Zergling") == 8
    assert not {"Drone", "Overlord", "SprayZerg"} & set(goal["built"])
    assert replays.read(capture_dir / name).version.build == 86383


def test_places_are_from_home_towards_the_rival(capture_dir):
    # The pool is at 34, 141, the winner's hatchery at 31, 131, and the loser's at 120, 24.
    assert z.extract(capture_dir / BERLINGRAD)[1]["places"][0] == [3, -10]


def test_the_race_is_not_read_from_its_name_and_a_failing_reader_is_named(capture_dir, monkeypatch):
    replay = sc2reader.load_replay(str(capture_dir / BERLINGRAD), load_level=3, engine=None)
    for player in replay.players:
        player.play_race = player.pick_race = "Зерги"
    monkeypatch.setattr(sc2reader, "load_replay", lambda *_, **__: replay)
    assert z.extract(capture_dir / BERLINGRAD)[1]["situation"] == "berlingrad/ZvZ"
    monkeypatch.setattr(sc2reader, "load_replay", lambda *_, **__: [][0])
    with pytest.raises(UserError, match=r"berlingrad.* sc2reader fails with IndexError"):
        z.extract(capture_dir / BERLINGRAD)


def test_a_map_has_one_key():
    names = (
        "[ESL] Kairos Junction LE",
        "KairosJunctionLE",
        "KairosJunctionAIE",
        "(2)kairos_junction",
    )
    assert set(map(builds.map_key, names)) == {"kairosjunction"}


def test_bad_replays_are_named_and_skipped(capture_dir, tmp_path, capsys, catalogue):
    data, folder = (capture_dir / BERLINGRAD).read_bytes(), tmp_path / "my replays"
    bad = {
        "empty": b"",
        "text": b"hello",
        "half": data[:30_000],
        "holed": data[:2000] + bytes(50_000) + data[52_000:],
    }
    bad["large"] = gzip.compress(data + bytes(replays.MAX_BYTES), 1)
    (folder / "deep").mkdir(parents=True)
    for name, content in (bad | {"deep/copy": data, "packed": gzip.compress(data)}).items():
        (folder / f"{name}.SC2Replay").write_bytes(content)
    out, absent = tmp_path / "z.json", tmp_path / "absent.SC2Replay"
    arguments = [str(folder), str(absent), str(capture_dir / ATMOSPHERES), f"out={out}"]
    assert z.main(arguments) == 0
    said = capsys.readouterr().err.splitlines()
    assert len(said) == 6 and all(
        any(f"{n}.SC2Replay" in s for s in said) for n in (*bad, "absent")
    )
    written = out.read_text()
    assert len(json.loads(written)["goals"]) == 2

    assert z.main(arguments) == 2 and out.read_text() == written
    assert z.main([str(absent), f"out={tmp_path / 'none.json'}"]) == 2 == z.main([str(folder)])
    assert not (tmp_path / "none.json").exists()


@pytest.mark.parametrize(("code", "pack"), [(b"\x02", zlib.compress), (b"\x10", bz2.compress)])
def test_a_member_larger_than_it_declares_is_refused(
    capture_dir, tmp_path, monkeypatch, code, pack
):
    data, path = bytearray((capture_dir / BERLINGRAD).read_bytes()), tmp_path / "a.SC2Replay"
    archive = mpyq.MPQArchive(io.BytesIO(data), listfile=False)
    entry = archive.get_hash_table_entry("replay.game.events")
    block, member = archive.block_table[entry.block_table_index], code + pack(bytes(2**24))
    assert len(member) <= block.archived_size
    start = archive.header["offset"] + block.offset
    data[start : start + len(member)] = member
    path.write_bytes(data)
    monkeypatch.setattr(replays, "MAX_BYTES", 2**20)
    replays.read(capture_dir / BERLINGRAD)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"a.SC2Replay is too large .* 1 MiB"):
            replays.read(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_an_archive_with_a_long_table_is_refused(capture_dir, tmp_path):
    data, path = bytearray((capture_dir / BERLINGRAD).read_bytes()), tmp_path / "a.SC2Replay"
    struct.pack_into("<I", data, data.index(b"MPQ\x1a") + 24, 4097)
    path.write_bytes(data + bytes(16 * 4097))
    with pytest.raises(UserError, match="4,096 members"):
        replays.read(path)


def test_goals_fit_their_map_and_match_up(capture_dir, tmp_path, catalogue):
    env, out, anywhere = make("starcraft2", tables=catalogue.tables), tmp_path / "a", tmp_path / "b"
    assert z.main([str(capture_dir), f"out={out}"]) == 0
    assert z.main([str(capture_dir), f"out={anywhere}", "anywhere=true"]) == 0

    def fitting(path, spec):
        found = goals.read(goals.Goals(str(path)), spec).values()
        return [
            [name for name, fit in zip(spec.situations, g.fits, strict=True) if fit] for g in found
        ]

    with pytest.raises(UserError, match=r"No goal in .* is for a situation of this env"):
        fitting(out, env.spec)
    assert fitting(out, replace(env, maps=["BerlingradAIE"]).spec) == [[], ["berlingrad/ZvZ"]]
    assert fitting(anywhere, env.spec) == [["kairosjunction/ZvZ", "*/ZvZ"]] * 2
