import bz2
import gzip
import io
import json
import struct
import tracemalloc
import zlib
from dataclasses import replace
from types import SimpleNamespace

import mpyq
import numpy as np
import pytest

from envs_bridged.starcraft2 import builds, install, tools, z
from envs_bridged.starcraft2.replays import duels, files
from rtsjax import make
from rtsjax.base.errors import UserError
from rtsjax.goals import strategies, wrapper
from rtsjax.goals.config import Goals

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
    duel = duels.read(files.read(capture_dir / name))
    assert duel.loops == loops
    for (race, tracker), (building, loop) in zip((duel.loser, duel.winner), firsts, strict=True):
        assert (race, tracker.builds[0][0], tracker.builds[0][2]) == (2, building, loop)
    goal = z.extract(capture_dir / name)[1]
    assert goal["order"][0] == firsts[1][0] and goal["situation"] == f"{area}/ZvZ"  # Player 2's.
    assert goal["steps"] == -(-loops // 22.4) and goal["order"].count("Zergling") == 8
    assert not {"Drone", "Overlord", "SprayZerg"} & set(goal["built"])
    assert files.read(capture_dir / name).version.build == 86383


def test_places_are_from_home_towards_the_rival(capture_dir):
    # The pool is at 34, 141, the winner's hatchery at 31, 131, and the loser's at 120, 24.
    assert z.extract(capture_dir / BERLINGRAD)[1]["places"][0] == [3, -10]


def test_a_rush_of_spine_crawlers_is_in_the_order_and_not_in_the_set(capture_dir):
    goal = z.extract(capture_dir / BERLINGRAD)[1]  # Three stand by the loser's hatchery.
    assert goal["order"][-3:] == ["SpineCrawler"] * 3
    assert goal["built"] == ["SpawningPool", "Zergling"]


def test_a_responsive_build_costs_nothing_unless_the_set_names_it(game_data):
    spec = make("starcraft2", tables=game_data.tables).spec

    def gap(wanted, built):
        goal = strategies.parse(spec, {"order": [], "built": wanted})
        progress = wrapper.begin(0, len(spec.builds))._replace(built=np.isin(spec.builds, built))
        return wrapper.distances(progress, goal)[1]

    seven = ["SpineCrawler", "SporeCrawler", "PhotonCannon", "ShieldBattery"]
    seven += ["Bunker", "Overseer", "MissileTurret"]
    assert gap(["Queen", "Lair"], ["Queen", *seven]) == 1 / 2
    assert gap(["Queen", "Lair"], ["Queen", "Roach"]) == 2 / 2
    assert gap(["Queen", "Bunker"], ["Queen"]) == 1 / 2


def test_winners_are_chosen_by_race_and_by_their_builds(capture_dir, cases, tmp_path, capsys):
    def kept(key):
        out = tmp_path / key.partition("=")[0]
        assert z.main([str(capture_dir), str(cases / "offline.SC2Replay"), key, f"out={out}"]) == 0
        return [name.split("/")[0] for name in json.loads(out.read_text())["goals"]]

    assert kept("races=[zerg]") == ["2000atmospheres", "berlingrad"]
    assert "its winner plays terran" in capsys.readouterr().err
    assert kept("min_builds=15") == ["cosmicsapphire"]  # Each zerg has 8 zerglings and 4 others.


@pytest.fixture
def cases(capture_dir):
    return capture_dir.parents[1] / "cases"


@pytest.mark.parametrize(
    ("name", "situation", "build"),
    [("patch_3_0", "cactusvalley/PvP", 38215), ("patch_3_7", "kingsejongstation/TvP", 47185)],
)
def test_a_replay_from_before_the_api_gives_a_goal_and_cannot_be_played(
    cases, game_data, name, situation, build
):
    path, env = cases / f"{name}.SC2Replay", make("starcraft2", tables=game_data.tables)
    assert z.extract(path)[1]["situation"] == situation
    assert files.read(path).version.build == build
    for play in (tools.verify_replay, lambda path: next(tools.demonstrate(env, path))):
        with pytest.raises(UserError, match=rf"from patch 3.{name[-1]}.0. .* API came with 3.16.1"):
            play(path)


def test_a_replay_saved_through_the_api_gives_a_goal_for_its_maps_file(cases):
    goal = z.extract(cases / "offline.SC2Replay")[1]  # Its title and its races are in Chinese.
    assert goal["situation"] == "cosmicsapphire/TvZ" and len(goal["order"]) == 15
    assert goal["order"][:4] == ["Barracks", "CommandCenter", "Refinery", "Marine"]


def pack(value):
    """In the self-describing format of a replay's details and tracker events."""

    def number(value):
        value, packed = 2 * value, b""
        while value > 127:
            value, packed = value >> 7, packed + bytes([128 | value & 127])
        return packed + bytes([value])

    if isinstance(value, int):
        return b"\x09" + number(value)
    if isinstance(value, str):
        return b"\x02" + number(len(value)) + value.encode()
    if isinstance(value, list):
        return b"\x00" + number(len(value)) + b"".join(map(pack, value))
    return b"\x05" + number(len(value)) + b"".join(number(k) + pack(v) for k, v in value.items())


def born(loop, player, name):
    return loop, 1, dict(enumerate([100 * loop + player, 1, name, player, player, 10 * player, 5]))


def upgraded(loop, player, name):
    return loop, 5, dict(enumerate([player, name, 1]))


def melee(first=1, second=2, start=0):
    halls = [born(start, first, "Hatchery"), born(start, second, "CommandCenter")]
    return [*halls, born(start + 9, first, "Queen"), born(start + 9, second, "Marine")]


@pytest.fixture
def goal_of(monkeypatch, tmp_path):
    """Of a game of 448 loops. A result is 1 for a win, 2 a loss, 3 a tie and 0 undecided."""

    def extract(results, events, release=(5, 0, 8, 86383)):
        players = [{7: 0, 8: result} for result in results]
        members = {"replay.details": pack({0: players, 1: "Map", 9: ""})}
        members["replay.tracker.events"] = b"".join(
            b"\x03\x00" + pack(loop - before[0]) + pack(kind) + pack(fields)
            for before, (loop, kind, fields) in zip([(0,), *events], events, strict=False)
        )
        version = install.Version(release[3], patch=".".join(map(str, release[:3])))
        archive = SimpleNamespace(read_file=members.get)
        replay = files.ReplayFile(b"", archive, release, version, 448)
        monkeypatch.setattr(files, "read", lambda path: replay)
        return z.extract(tmp_path / "a.SC2Replay")[1]

    return extract


@pytest.mark.parametrize(
    ("results", "events", "seconds"),
    [
        ([2, 1], melee(1, 8), 20),  # The lobby had empty slots between the two.
        ([2, 1], [*melee(), upgraded(20, 15, "Stimpack")], 20),  # The map's own side has one.
        ([0, 2, 0, 1], [upgraded(0, 1, "Lobby"), *melee(2, 4, start=224)], 10),  # GameHeart.
    ],
)
def test_the_winner_is_found_whatever_its_number(goal_of, results, events, seconds):
    goal = goal_of(results, events)
    assert (goal["situation"], goal["order"], goal["steps"]) == ("map/TvZ", ["Marine"], seconds)


@pytest.mark.parametrize(
    ("results", "events", "cause"),
    [
        ([1, 1, 0], [*melee(), upgraded(20, 3, "Amon")], "3 players, .* co-op"),
        ([1], melee()[:1], "one player"),
        ([1, 2], [born(0, 1, "Marine")], "arcade"),
        ([1, 2], [born(0, 1, "Nexus"), born(0, 1, "Nexus")], "arcade"),
        ([1, 2], [born(3200, 1, "Marine")], "loop 3,200, .* resumed"),
        ([3, 3], melee(), "it is a draw"),
        ([0, 0], melee(), "no one winner"),
        ([1, 2], melee()[:2], "built nothing"),
        ([1, 2], [], "no tracker events"),
        ([1, 2], [(0, 99, {})], "damaged, or its patch, 5.0.8, is too new"),
    ],
)
def test_a_replay_without_a_goal_is_told_why(goal_of, results, events, cause):
    with pytest.raises(UserError, match=f"a.SC2Replay gives no goal: .*{cause}"):
        goal_of(results, events)


def test_a_replay_from_before_tracker_events_is_told_so(goal_of):
    with pytest.raises(UserError, match=r"patch 1.4.0, and tracker events came with 2.0.8"):
        goal_of([1, 2], [], release=(1, 4, 0, 19679))


def test_a_map_has_one_key():
    names = (
        "[ESL] Kairos Junction LE",
        "KairosJunctionLE",
        "KairosJunctionAIE",
        "(2)kairos_junction",
    )
    assert set(map(builds.map_key, names)) == {"kairosjunction"}


def test_bad_replays_are_named_and_skipped(capture_dir, tmp_path, capsys, game_data):
    data, folder = (capture_dir / BERLINGRAD).read_bytes(), tmp_path / "my replays"
    bad = {
        "empty": b"",
        "text": b"hello",
        "half": data[:30_000],
        "holed": data[:2000] + bytes(50_000) + data[52_000:],
    }
    bad["large"] = gzip.compress(data + bytes(files.MAX_BYTES), 1)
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
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    files.read(capture_dir / BERLINGRAD)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"a.SC2Replay is too large .* 1 MiB"):
            files.read(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_an_archive_with_a_long_table_is_refused(capture_dir, tmp_path):
    data, path = bytearray((capture_dir / BERLINGRAD).read_bytes()), tmp_path / "a.SC2Replay"
    struct.pack_into("<I", data, data.index(b"MPQ\x1a") + 24, 4097)
    path.write_bytes(data + bytes(16 * 4097))
    with pytest.raises(UserError, match="4,096 members"):
        files.read(path)


def test_goals_fit_their_map_and_match_up(capture_dir, tmp_path, game_data):
    env, out, anywhere = make("starcraft2", tables=game_data.tables), tmp_path / "a", tmp_path / "b"
    assert z.main([str(capture_dir), f"out={out}"]) == 0
    assert z.main([str(capture_dir), f"out={anywhere}", "anywhere=true"]) == 0

    def fitting(path, spec):
        found = strategies.read(Goals(str(path)), spec).values()
        return [
            [name for name, fit in zip(spec.situations, g.fits, strict=True) if fit] for g in found
        ]

    with pytest.raises(UserError, match=r"No goal in .* is for a situation of this env"):
        fitting(out, env.spec)
    assert fitting(out, replace(env, maps=["BerlingradAIE"]).spec) == [[], ["berlingrad/ZvZ"]]
    assert fitting(anywhere, env.spec) == [["kairosjunction/ZvZ", "*/ZvZ"]] * 2
