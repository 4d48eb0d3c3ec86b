import gzip
import json
import resource

import pytest

from envs_bridged.openfront import source
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.simulation import LobbySettings, Simulation, start_info
from rtsjax.base.errors import UserError

SPAWN = {"type": "spawn", "tile": 9, "clientID": "seat0000"}
SMALL = {
    "version": "v0.0.2",
    "gitCommit": source.PINNED,
    "info": {"gameID": "abcd1234", "config": {}, "num_turns": 4},
    "turns": [{"turnNumber": 0, "intents": [], "hash": 1}, {"turnNumber": 2, "intents": [SPAWN]}],
}


@pytest.fixture
def save(tmp_path):
    def write(record):
        (path := tmp_path / "a game.json").write_text(json.dumps(record))
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_records_are_read_as_people_save_them(tmp_path, encoding, pack):
    text = json.dumps(SMALL, indent=1).replace("\n", "\r\n")
    (path := tmp_path / "record").write_bytes(pack(text.encode(encoding)))
    assert records.read(path) == SMALL


def test_omitted_turns_are_padded_back():
    assert records.turns(SMALL) == [[], [], [SPAWN], []]


@pytest.mark.parametrize(
    "record, message",
    [
        ([], "not an OpenFront GameRecord"),
        ({"name": "orbit_wars", "info": {"seed": 1}, "steps": []}, "not an OpenFront GameRecord"),
        (SMALL | {"gitCommit": "--output=" + "f" * 31}, "gitCommit must be 40 hexadecimal digits"),
        (SMALL | {"gitCommit": "f" * 40 + "\n"}, "gitCommit must be"),
        (SMALL | {"gitCommit": int("1" * 40)}, "gitCommit must be"),
        (SMALL | {"gitCommit": None}, "or DEV, not None"),
        (SMALL | {"info": SMALL["info"] | {"num_turns": 10**12}}, "limit is 200,000"),
        (SMALL | {"turns": None}, "no list of turns"),
        (SMALL | {"turns": [3]}, r"turns\[0\] has no list of intents"),
        (SMALL | {"turns": SMALL["turns"][::-1]}, r"turns\[1\]\.turnNumber must be from 3"),
        (SMALL | {"turns": [{"turnNumber": 10**12, "intents": []}]}, "to 200,000"),
        (SMALL | {"turns": [{"turnNumber": 0, "intents": [], "hash": "1"}]}, "not a number"),
        (SMALL | {"turns": SMALL["turns"][1:]}, "no hashes"),
        (SMALL | {"turns": [], "gitCommit": "DEV"}, "no commit and no hashes"),
    ],
)
def test_bad_records_are_refused_before_the_engine_is_needed(save, monkeypatch, record, message):
    monkeypatch.delenv("OPENFRONT_DIR", raising=False)
    with pytest.raises(UserError, match=message):
        records.verify_replay(save(record))


def test_a_large_file_is_refused_with_the_limit(save, monkeypatch):
    monkeypatch.setattr(records, "MAX_BYTES", 2**20)
    with pytest.raises(UserError, match=r"too large .* 1 MiB"):
        records.read(save(SMALL | {"domain": "x" * 2**20}))


def test_a_record_is_recognised_without_being_parsed(save, monkeypatch):
    monkeypatch.setattr(records, "MAX_BYTES", 2**20)
    assert records.recognises(save(SMALL | {"domain": "x" * 2**20}))
    assert not records.recognises(save({"name": "orbit_wars", "steps": "x" * 2**20}))


def test_a_full_disk_leaves_no_part_of_a_record(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            records.write(tmp_path / "game.json", SMALL)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [*tmp_path.iterdir()]
    records.write(tmp_path / "game.json", SMALL)
    assert records.read(tmp_path / "game.json") == SMALL


def test_a_record_is_never_overwritten(save):
    with pytest.raises(UserError, match="already exists"):
        records.write(save(SMALL), SMALL)


@pytest.fixture
def played(backend, start, orders):
    """A whole game's last frame, and its record."""
    begin = start(humans=[True, False, True])
    moves = [orders(*[("spawn", {"x": x, "y": 44}) for x in (84, 0, 20)])._asdict()]
    backend.reset(begin)
    while not (last := backend.step(moves[-1]))["winner"]:
        moves.append(orders(*[("expand", {"share": 0.3})] * 3)._asdict())
    steps = {key: [each[key] for each in moves] for key in moves[0]}
    return last, backend.record(begin, steps, ["runs/best:é", "", "x"])


def test_a_record_holds_the_game_that_was_played_and_verifies(islands, played, save):
    last, record = played
    info = record["info"]
    assert [player["username"] for player in info["players"]] == ["runs_best_e", "x__"]
    assert [int(p["stats"]["finalTiles"]) for p in info["players"]] == pytest.approx(
        last["tiles"][[1, 3]], rel=0.02
    )
    assert (last["winner"], info["winner"]) == (4, ["nation", "Cote"])  # The schema has no ô.
    hashed = [turn["turnNumber"] for turn in record["turns"] if "hash" in turn]
    assert hashed == list(range(0, info["num_turns"], 10))
    summary = records.verify_replay(save(record))
    assert f"all {len(hashed)} hashes match" in summary and summary.endswith(" won.")
    with Simulation(info, ["seat0000", None, "seat0002"]) as game:
        game.play(records.turns(record))
        assert (game.scene().owner == last["owner"]).all()


def test_a_tampered_record_fails(islands, played, save):
    _, record = played
    with pytest.raises(UserError, match="differs at its end: it says that 'Nobody' won"):
        winner = {"winner": ["nation", "Nobody"]}
        records.verify_replay(save(record | {"info": record["info"] | winner}))
    with pytest.raises(UserError, match="refuses the record: version"):
        records.verify_replay(save(record | {"version": "v1"}))
    turn = next(t for t in record["turns"] if t["intents"] and "troops" in t["intents"][0])
    turn["intents"][0]["troops"] += 1000
    with pytest.raises(UserError, match=f"differs at turn {turn['turnNumber'] // 10 * 10 + 10}:"):
        records.verify_replay(save(record))
    for troops, message in ((-1, r"refuses the record: turns\.\d+"), (float("nan"), "not finite")):
        turn["intents"][0]["troops"] = troops
        with pytest.raises(UserError, match=message):
            records.verify_replay(save(record))


def test_a_seat_that_wins_is_named(islands, orders, save):
    info = start_info(LobbySettings(bots=0, minutes=1), 0, [True], ["Ann"])
    with Simulation(info, ["seat0000"]) as game:
        game.spawn(orders(("spawn", {"x": 84, "y": 44})))
        game.play([[]] * 620)
        record = game.record()
    assert record["info"]["winner"] == ["player", "seat0000"]
    assert records.verify_replay(save(record)).endswith("'Ann' won.")
