import json

import numpy as np
import pytest

from envs_bridged.openfront.replays import records
from envs_native.openfront.replays import arrays, files
from envs_native.openfront.scene import ORDER
from rtsjax import replay
from rtsjax.base.errors import UserError


def saved(data, folder):
    (path := folder / "game.json").write_text(json.dumps(data))
    return path


def test_what_is_written_is_read_back(still):
    still.moments.gold[:, 2] = 2**31 - 1, 0, 5, 4, 2**31 - 1, 0
    still.moments.owner[3:, 0, 0] = 0  # A fall wraps around in unsigned numbers.
    still.orders.share[2] = 0.35
    files.write(still)
    np.testing.assert_equal(files.read(still.path), still)


def test_numbers_mean_what_the_files_own_words_say(data, tmp_path):
    words = data["words"]["orders"]
    words[words.index("spawn")], words[-1] = "betray", "an order that was never given"
    assert files.read(saved(data, tmp_path)).orders.order[0, 0] == ORDER["betray"]


def series(*shape, value=0, dtype=np.int32):
    return arrays.pack_series(np.full(shape, value, dtype))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("format_version", 2, "has format_version 2, but this rtsjax reads up to 1"),
        ("cell", 0, "pixel and cell must be from 1"),
        ("cell", 2, "its cells do not cover its ground"),
        ("seed", "1", "it has no valid seed"),
        ("states", [], "it has no valid states"),
        ("players", [{"name": 1, "kind": "human"}], r"players\[0\] needs a name"),
        ("players", [{"name": "", "kind": "bot"}] * 1025, "must list 1 to 1,024 players"),
        ("words.orders", ["wait"], "words.orders lacks some"),
        ("words.units", ["Zeppelin"] * 20, "'Zeppelin', which this rtsjax does not know"),
        ("ground", None, "'ground' lacks a valid dtype"),
        ("ground.dtype", "object", "'ground' lacks a valid dtype"),
        ("ground.data", "AAAA", "'ground' has damaged data"),
        ("ground.shape", [2, 2], "'ground' has data that does not fill its shape"),
        ("ground.shape", [2**40, 2**40], "too large to read: the limit is 512 MiB of arrays"),
        ("states.turn", series(10_001), "must have 2 to 10,000 states"),
        ("states.turn", series(92), "its turns do not rise"),
        ("states.gold", series(92, 3), r"gold is int32\[92, 3\], which does not fit"),
        ("states.winner", series(92, value=10), "names a player that it does not list"),
        ("states.winner", series(92, value=2), "names a player that it does not list"),
        ("orders.share", series(91, 3, value=np.nan, dtype=np.float32), "share is not from 0 to 1"),
        ("states.tiles", series(92, 10), "nobody ever has land"),
    ],
    ids=lambda each: each[:24] if isinstance(each, str) else "",
)
def test_a_damaged_file_is_refused_with_its_name_and_the_cause(data, tmp_path, key, value, message):
    group, _, name = key.rpartition(".")
    (data[group] if group else data)[name] = value
    with pytest.raises(UserError, match=rf"game\.json .*{message}"):
        files.read(saved(data, tmp_path))


def test_a_game_too_large_to_open_is_not_saved(still, monkeypatch):
    monkeypatch.setattr(files, "MAX_ARRAY_BYTES", 1000)
    with pytest.raises(UserError, match=r"Cannot save .*game\.json"):
        files.write(still)
    assert not still.path.exists()


def test_an_engines_record_and_a_native_replay_are_told_apart(sample, tmp_path, capsys):
    info = {"gameID": "abcdefgh", "players": [{"username": files.MARK}]}
    record = saved({"gitCommit": "DEV", "info": info}, tmp_path)
    assert [*map(files.recognises, (sample, record))] == [True, False]
    assert [*map(records.recognises, (sample, record))] == [False, True]
    assert replay.main(["verify", str(record), "env=openfront"]) == 1
    assert "For a GameRecord, set env=openfront_engine." in capsys.readouterr().err
