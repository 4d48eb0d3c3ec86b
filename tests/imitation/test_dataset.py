import dataclasses
import json

import pytest

from rtsjax.base import files
from rtsjax.base.errors import UserError
from rtsjax.env import Head, Spec
from rtsjax.imitation.dataset import INDEX, SHARD, DemoDataset

SPEC = Spec("toy", 1, 1, 1, ("x",), ("time",), (), (Head("go", "choice", ("a", "b")),), ("win",))


def stored(folder, **changes):
    cache = DemoDataset(folder, SPEC, {"size": 3, "engines": {"workers": 1}, "lobby": {"port": 1}})
    cache.create()
    index = {"source": "a game", "stamp": cache.stamp, "size": 0, "steps": 2, "spans": [[0, 2]]}
    index |= {name: [0] for name in ("imitated", "won", "moves", "inexpressible", "goals")}
    index |= {"fields": [["entities", "<f4", [4, 1]]]}
    (folder / f"one{INDEX}").write_text(json.dumps(index | changes))
    (folder / f"one{SHARD}").touch()
    return cache


def test_games_outlive_changes_that_leave_their_rows_the_same_meaning(tmp_path):
    stored(tmp_path)
    heads = (dataclasses.replace(SPEC.heads[0], prior=(2.0,)),)
    later = dataclasses.replace(SPEC, bots=("new",), heads=heads)
    games, problems = DemoDataset(
        tmp_path, later, {"size": 3, "new": 1, "lobby": {"port": 2}}
    ).games()
    assert ([game.source for game in games], problems) == (["a game"], [])
    other = dataclasses.replace(SPEC, entity_features=("y",))
    [problem] = DemoDataset(tmp_path, other, {"size": 4}).games()[1]
    assert problem.endswith("stale: it was made with another env.size, spec.")


def test_a_new_setting_at_its_former_value_keeps_the_games_and_their_names(tmp_path):
    before = stored(tmp_path)
    same, other = (DemoDataset(tmp_path, SPEC, {"size": 3, "fog": f}, {"fog": 0}) for f in (0, 1))
    assert len(same.games()[0]) == 1
    assert same.key("a replay") == before.key("a replay") != other.key("a replay")
    assert other.games()[1][0].endswith("stale: it was made with another env.fog.")


@pytest.mark.parametrize(
    "changes",
    [
        {"fields": [["entities", "<f4", [2**24 + 1]]]},
        {"fields": [["entities", "<f4", [2**20, 2**20]]]},
        {"fields": [["entities", "O", [1]]]},
        {"fields": [["entities", "no type", [1]]]},
        {"steps": 1_000_001},
        {"spans": [[0, 3]]},
        {"spans": [0]},
    ],
)
def test_a_game_past_the_limits_is_skipped_before_it_is_read(tmp_path, changes):
    games, [problem] = stored(tmp_path, **changes).games()
    assert not games and "past the limit of 1,000,000 steps of 64 MiB each" in problem


def test_a_huge_file_is_refused_by_its_size(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**40)  # Sparse.
    with pytest.raises(UserError, match="the limit is 1024 MiB"):
        files.checksum(tmp_path / "huge")


def test_json_with_too_many_values_is_refused_before_it_is_parsed(tmp_path):
    (file := tmp_path / "many.json").write_text("[1,2,3]")
    assert files.read_json(file, 2**20, 3) == [1, 2, 3]
    file.write_text("[1,2,3,and no JSON")
    with pytest.raises(UserError, match="1 MiB unpacked and 3 values"):
        files.read_json(file, 2**20, 3)
