import json
import os
import struct
import sys
from unittest import mock

import numpy as np
import pytest

from rtsjax.base.errors import UserError
from rtsjax.store.metrics import MetricsLog, check_extras, read_metrics


def row(update, loss):
    return {"update": update, "env_steps": 100 * update, "loss": loss}


def log(run, after_update, losses, tensorboard=False, project=None):
    options = {"tensorboard": tensorboard, "wandb_project": project, "config": {"seed": 1}}
    options |= {"wandb_group": "rates", "wandb_tags": ["small", "cpu"]}
    with MetricsLog(run, after_update, **options) as metrics:
        for update, loss in enumerate(losses, start=after_update + 1):
            metrics.write(row(update, loss))


def records(data, header, trailer):
    """Split a log whose record headers hold the payload's length."""
    while data:
        (length,) = header.unpack_from(data)
        yield data[header.size : header.size + length]
        data = data[header.size + length + trailer :]


@pytest.fixture
def wandb():
    with mock.patch.dict(os.environ, WANDB_MODE="offline", WANDB_ERROR_REPORTING="false"):
        module = pytest.importorskip("wandb")
        yield module
        module.teardown()


def test_a_row_is_strict_json_and_readable_at_once(tmp_path):
    with MetricsLog(tmp_path, 0, tensorboard=False, wandb_project=None, config={}) as metrics:
        metrics.write({"update": np.int32(1), "env_steps": 8, "a": np.float32(0.5), "b": np.nan})
        text = (tmp_path / "metrics.jsonl").read_text()
    assert text == '{"update": 1, "env_steps": 8, "a": 0.5, "b": null}\n'
    assert [path.name for path in tmp_path.iterdir()] == ["metrics.jsonl"]


def test_a_resumed_run_repeats_no_line(tmp_path):
    log(tmp_path, 0, [1.0, 2.0, 3.0])
    with (tmp_path / "metrics.jsonl").open("a") as stream:
        stream.write('{"update": 4, "env')
    assert len(read_metrics(tmp_path)) == 3
    log(tmp_path, 2, [0.5])
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == [row(1, 1.0), row(2, 2.0), row(3, 0.5)]


def test_a_damaged_line_is_skipped_with_a_warning(tmp_path, caplog):
    (tmp_path / "metrics.jsonl").write_bytes(b'{"update": 1}\n\xff\x00\n{"update": 3}\r\n')
    assert read_metrics(tmp_path) == [{"update": 1}, {"update": 3}]
    assert "line 2" in caplog.text


@pytest.mark.parametrize(("module", "extra"), [("tensorboardX", "tensorboard"), ("wandb", "wandb")])
def test_a_missing_extra_is_named(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    check_extras(tensorboard=False, wandb=False)
    with pytest.raises(UserError, match=f"`{extra}` extra"):
        check_extras(tensorboard=extra == "tensorboard", wandb=extra == "wandb")


def test_tensorboard_purges_the_steps_that_a_resume_redoes(tmp_path):
    event_type = pytest.importorskip("tensorboardX.proto.event_pb2").Event
    log(tmp_path, 0, [1.0, 2.0], tensorboard=True)
    log(tmp_path, 1, [0.5], tensorboard=True)
    data = b"".join(file.read_bytes() for file in sorted(tmp_path.glob("tensorboard/*")))
    seen = []
    for event in map(event_type.FromString, records(data, struct.Struct("<Q4x"), trailer=4)):
        if event.HasField("session_log"):
            seen.append((event.step, "purge"))
        seen += [(event.step, v.simple_value) for v in event.summary.value if v.tag == "loss"]
    assert seen == [(0, "purge"), (100, 1.0), (200, 2.0), (101, "purge"), (200, 0.5)]


def test_a_resume_continues_the_same_wandb_run(tmp_path, wandb):
    from wandb.proto.wandb_internal_pb2 import Record

    ids, losses = [], []
    for after_update, loss in enumerate([1.5, 0.25]):
        log(tmp_path, after_update, [loss], project="test")
        [file] = tmp_path.glob("wandb/offline-run-*/*.wandb")
        data = file.read_bytes()[7:]  # Past the file's header.
        file.unlink()
        for record in map(Record.FromString, records(data, struct.Struct("<4xHx"), trailer=0)):
            if record.HasField("run"):
                ids.append(record.run.run_id)
                assert (record.run.run_group, [*record.run.tags]) == ("rates", ["small", "cpu"])
            for item in record.history.item:
                if "loss" in (item.key, *item.nested_key):
                    losses.append((record.history.step.num, json.loads(item.value_json)))
    assert ids == [(tmp_path / "wandb_id").read_text()] * 2
    assert losses == [(1, 1.5), (2, 0.25)]


def test_a_wandb_failure_names_the_way_out_and_keeps_the_log(tmp_path, wandb, monkeypatch):
    log(tmp_path, 0, [1.0])
    monkeypatch.setattr(wandb, "init", mock.Mock(side_effect=wandb.errors.UsageError("No API key")))
    with pytest.raises(UserError, match=r"No API key.*wandb login"):
        log(tmp_path, 0, [], project="test")
    assert read_metrics(tmp_path) == [row(1, 1.0)]
