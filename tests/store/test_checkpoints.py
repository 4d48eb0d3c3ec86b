import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest

from rtsjax.base.errors import UserError
from rtsjax.store.catalog import find_checkpoint, read_meta
from rtsjax.store.checkpoints import Checkpoints, read_item


def items(update):
    return {"params": {"dense": {"w": jax.device_put(np.arange(8, dtype=np.float32) + update)}}}


def abstract(tree):
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), tree)


def save(run, scores):
    with Checkpoints(run, keep=2) as checkpoints:
        for update, score in scores.items():
            checkpoints.save(update, items(update), {"steps": 10 * update}, score)


def restore(run, like=None):
    with Checkpoints(run, keep=2) as checkpoints:
        return checkpoints.restore(lambda _: abstract(like or items(0)))


def names(run):
    return sorted(path.name for path in (run / "checkpoints").iterdir())


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    run = tmp_path_factory.mktemp("saved")
    save(run, {9: None, 10: None})
    return run


@pytest.fixture
def run(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "my run")


def test_a_new_run_has_nothing_to_restore(tmp_path):
    assert restore(tmp_path) is None
    with pytest.raises(UserError, match="holds no checkpoint"):
        find_checkpoint(tmp_path)


def test_the_latest_checkpoint_is_restored_and_found(run):
    update, restored, meta = restore(run)
    assert (update, meta) == (10, {"steps": 100, "format_version": 1})
    np.testing.assert_array_equal(restored["params"]["dense"]["w"], np.arange(10, 18))
    latest = run / "checkpoints" / "10"
    assert find_checkpoint(run) == find_checkpoint(latest) == latest


def test_a_path_that_looks_like_a_pattern_holds_its_checkpoints(run, tmp_path):
    save(own := tmp_path / "[old] runs", {10: None})
    for folder in (own, shutil.copytree(run, tmp_path / "copy[2]")):
        assert restore(folder)[1]["params"]["dense"]["w"][0] == 10
        assert read_item(find_checkpoint(folder), "params")["dense"]["w"][0] == 10


def test_plain_orbax_reads_a_run(run):
    with ocp.CheckpointManager(run / "checkpoints") as manager:
        args = ocp.args.Composite(params=ocp.args.StandardRestore(abstract(items(0)["params"])))
        assert manager.restore(manager.latest_step(), args=args).params["dense"]["w"][0] == 10


def test_keys_float64_and_empty_arrays_survive(tmp_path):
    with jax.enable_x64(True):
        fine = jnp.array([1 + 1e-12])
    state = {"state": (jax.random.key(7), fine, jnp.zeros((3, 0)), jnp.int32(4), None)}
    with Checkpoints(tmp_path, keep=2) as checkpoints:
        checkpoints.save(1, state, {}, None)
    key, fine, empty, count, nothing = restore(tmp_path, state)[1]["state"]
    assert key == jax.random.key(7)
    assert np.asarray(fine).tolist() == [1 + 1e-12]
    assert (empty.shape, count.dtype, count, nothing) == ((3, 0), jnp.int32, 4, None)
    assert read_item(find_checkpoint(tmp_path), "state")[1].tolist() == [1 + 1e-12]


def test_inputs_may_be_donated_or_changed_right_after_save(tmp_path):
    step = jax.jit(lambda x: x + 1, donate_argnums=0)
    device, host, meta = step(jnp.zeros(1_000_000)), np.ones(4), {"league": [1]}
    with Checkpoints(tmp_path, keep=2) as checkpoints:
        checkpoints.save(1, {"state": {"device": device, "host": host}}, meta, None)
        host += 1
        meta["league"].append(2)
        for _ in range(5):
            device = step(device)
    checkpoint = find_checkpoint(tmp_path)
    assert all((leaf == 1).all() for leaf in read_item(checkpoint, "state").values())
    assert read_meta(checkpoint)["league"] == [1]


def test_the_best_outlives_restarts_and_loses_a_tie(tmp_path):
    save(tmp_path, {1: 0.0, 2: -1.0})
    save(tmp_path, {3: None, 4: float("nan")})
    assert names(tmp_path) == ["1", "3", "4"]
    assert find_checkpoint(tmp_path).name == "1"
    save(tmp_path, {5: 0.0})
    assert names(tmp_path) == ["4", "5"]


def test_later_weights_that_have_no_score_are_not_passed_over(tmp_path):
    save(tmp_path, {10: 1.0, 18: None})
    assert find_checkpoint(tmp_path).name == "18"
    save(tmp_path, {20: 0.5})
    assert find_checkpoint(tmp_path).name == "10"


@pytest.mark.parametrize("part", ["params", "meta", "score"])
def test_a_damaged_best_or_latest_gives_way_to_the_next(tmp_path, caplog, part):
    with Checkpoints(tmp_path, keep=9) as checkpoints:
        for update, score in {1: 0.5, 2: 0.9, 3: 0.1, 4: None}.items():
            checkpoints.save(update, items(update), {}, score)
    for damaged, found in [("4", "2"), ("2", "1"), ("1", "3")]:
        files = (tmp_path / "checkpoints" / damaged / part).rglob("*")
        flip(max((file for file in files if file.is_file()), key=lambda f: f.stat().st_size))
        assert find_checkpoint(tmp_path).name == found
        assert f"checkpoints/{damaged} (" in caplog.text


def test_a_clone_that_kept_its_worse_scores_only_in_its_metrics_stands_for_its_best(tmp_path):
    with Checkpoints(tmp_path, keep=9) as checkpoints:
        for update, score in {10: -1.0, 20: None}.items():
            checkpoints.save(update, items(update), {"best": {"update": 10}}, score)
    (tmp_path / "metrics.jsonl").write_text('{"update": 2, "loss/held_out": 3}\n')
    assert find_checkpoint(tmp_path).name == "20"
    (tmp_path / "metrics.jsonl").write_text('{"update": 20, "loss/held_out": 3}\n')
    assert find_checkpoint(tmp_path).name == "10"


def test_saving_an_update_again_changes_nothing(run):
    with Checkpoints(run, keep=2) as checkpoints:
        checkpoints.save(10, items(0), {}, None)
    assert read_item(run / "checkpoints" / "10", "params")["dense"]["w"][0] == 10


@pytest.mark.parametrize("damage", [flip, Path.unlink, lambda file: file.write_text("{}")])
def test_damage_to_any_file_is_noticed(run, damage):
    checkpoint = run / "checkpoints" / "10"
    files = {file: file.read_bytes() for file in checkpoint.rglob("*") if file.is_file()}
    assert len(files) > 5
    for file, data in files.items():
        damage(file)
        with pytest.raises(UserError, match="checkpoints/10 is damaged"):
            read_item(checkpoint, "params")
        file.write_bytes(data)


def test_a_damaged_checkpoint_is_set_aside_and_saved_again(run, caplog):
    for _ in range(2):
        caplog.clear()
        flip(run / "checkpoints" / "10" / "_CHECKPOINT_METADATA")
        assert restore(run)[0] == 9
        assert [(record.name, record.levelname) for record in caplog.records] == [
            ("rtsjax", "WARNING")
        ]
        save(run, {10: None})
    assert names(run) == ["10", "10.damaged-1", "10.damaged-2", "9"]
    assert restore(run)[0] == 10


def test_nothing_moves_when_all_are_damaged(run):
    for file in run.glob("checkpoints/*/meta/metadata"):
        file.unlink()
    with pytest.raises(UserError, match="Every checkpoint"):
        restore(run)
    assert names(run) == ["10", "9"]


def test_a_newer_format_or_another_shape_is_not_damage(run):
    with pytest.raises(UserError, match="does not fit"):
        restore(run, {"params": {"dense": {"w": jnp.zeros(3)}}})
    (run / "checkpoints/10/meta/metadata").write_text('{"format_version": 3}')
    with pytest.raises(UserError, match="Upgrade"):
        restore(run)
    assert names(run) == ["10", "9"]


def test_only_a_trainer_removes_what_a_killed_save_left(run):
    for name in ("11.tmp", "12.tmp.orbax-checkpoint-tmp"):
        (run / "checkpoints" / name / "params").mkdir(parents=True)
    assert find_checkpoint(run).name == "10"
    assert len(names(run)) == 4
    assert restore(run)[0] == 10
    assert names(run) == ["10", "9"]


THREE_DEVICES_THEN_A_FULL_DISK = """
import pathlib, resource, sys
import jax, numpy as np
from rtsjax.base.errors import UserError
from rtsjax.store.checkpoints import Checkpoints

run = pathlib.Path(sys.argv[1])
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "data"), jax.P("data"))
w = jax.device_put(np.random.default_rng(0).random(30_000, np.float32), sharding)
with Checkpoints(run, keep=2) as checkpoints:
    checkpoints.save(11, {"params": {"w": w}}, {}, None)
for limit in (10_000, 0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    try:
        with Checkpoints(run, keep=2) as checkpoints:
            checkpoints.save(12, {"params": {f"w{n}": w for n in range(100)}}, {}, None)
    except UserError as error:
        print(error)
"""


@pytest.mark.slow
def test_a_failed_save_is_named_and_leaves_a_checkpoint_for_other_devices(run):
    result = subprocess.run(
        [sys.executable, "-c", THREE_DEVICES_THEN_A_FULL_DISK, run],
        env={**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3", "XLA_FLAGS": ""},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert "OCDBT" not in result.stderr
    assert result.stdout.count("Cannot save a checkpoint") == 2
    expected = np.random.default_rng(0).random(30_000, np.float32)
    update, restored, _ = restore(run, {"params": {"w": jax.device_put(expected)}})
    assert (update, names(run)) == (11, ["10", "11"])
    np.testing.assert_array_equal(restored["params"]["w"], expected)
    weights = read_item(find_checkpoint(run), "params")["w"]
    assert type(weights) is np.ndarray
    np.testing.assert_array_equal(weights, expected)


def test_only_a_saves_faults_are_kept_out_of_asyncios_log(caplog):
    for text in ("Error writing w in OCDBT database", "forgotten"):
        logging.getLogger("asyncio").error("Never retrieved", exc_info=ValueError(text))
    assert [str(record.exc_info[1]) for record in caplog.records] == ["forgotten"]


# Before each change to the disk, it copies what a kill would leave. Then the disk turns read-only.
STAGES = """
import contextlib, itertools, os, pathlib, shutil, sys, threading
import numpy as np
from rtsjax.base.errors import UserError
from rtsjax.store.checkpoints import Checkpoints

run, copies = map(pathlib.Path, sys.argv[1:])
numbers, lock, local, frozen = itertools.count(), threading.Lock(), threading.local(), False

def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    changes = writes or event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir")
    if not changes or getattr(local, "copying", False) or "__pycache__" in str(arguments[0]):
        return
    if frozen:
        raise OSError(30, "Read-only file system")
    with lock, contextlib.suppress(shutil.Error):  # A draft's files come and go meanwhile.
        local.copying = True
        try:
            shutil.copytree(run, copies / f"{next(numbers):03}")
        finally:
            local.copying = False

with Checkpoints(run, keep=2) as checkpoints:
    sys.addaudithook(watch)
    checkpoints.save(11, {"params": {"dense": {"w": np.arange(8, dtype="f") + 11}}}, {}, None)
try:
    with Checkpoints(run, keep=2) as checkpoints:
        frozen = True
        checkpoints.save(12, {"params": {"dense": {"w": np.zeros(8, "f")}}}, {}, None)
except UserError as error:
    print(error)
"""


@pytest.mark.slow
def test_a_kill_at_any_stage_of_a_save_or_a_read_only_disk_loses_no_checkpoint(run, tmp_path):
    command = [sys.executable, "-c", STAGES, run, tmp_path / "copies"]
    said = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True, timeout=120)
    assert "Cannot save a checkpoint" in said and "Read-only" in said
    assert names(run) == ["10", "11"]
    stages = set()
    for copy in sorted((tmp_path / "copies").iterdir()):
        whole = [name for name in names(copy) if name.isdecimal()]
        assert whole in (["10", "9"], ["10", "11", "9"], ["10", "11"])
        assert all(read_meta(copy / "checkpoints" / name) for name in whole)
        if tuple(names(copy)) not in stages:
            stages.add(tuple(names(copy)))
            update, restored, _ = restore(copy)
            assert update == max(map(int, whole)) == restored["params"]["dense"]["w"][0]
    assert len(stages) >= 5  # Before, two drafts, published, and pruning.
