import os

import jax
import pytest
from toy_runs import SMALL

from rtsjax.runtime import setup
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

VERSION_1 = "5:memory:/job\n4:cpu,cpuacct:/job\n0::/job\n"


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        (None, {}, 8),
        ("0::/\n", {"cpu.max": "max 100000"}, 8),
        ("0::/\n", {"cpu.max": "250000 100000"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000"}, 1),
        ("0::/\n", {"cpu.max": "1600000 100000"}, 8),
        ("0::/pod/job\n", {"pod/job/cpu.max": "400000 100000", "pod/cpu.max": "100000 50000"}, 2),
        ("0::/job\n", {"other/cpu.max": "100000 100000"}, 8),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        (VERSION_1, {"cpu/job/cpu.cfs_quota_us": "-1", "cpu/job/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cores_are_limited_by_affinity_and_by_quota(tmp_path, monkeypatch, own, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(setup, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(setup, "CGROUPS", tmp_path)
    if own:
        (tmp_path / "own").write_text(own)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert setup.cores() == expected


def test_deterministic_reaches_the_compiler_of_a_gpu(toy_configs, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    given, jit = [], jax.jit

    def recording(*arguments, **options):
        if "compiler_options" in options:
            given.append(options["compiler_options"])
        return jit(*arguments, **options)

    monkeypatch.setattr(jax, "jit", recording)
    repeatable = {"xla_gpu_exclude_nondeterministic_ops": True, "xla_gpu_autotune_level": 0}
    for wanted in (True, False):
        given.clear()
        Trainer(*train_config([*SMALL, "scale=cpu", f"deterministic={wanted}"]))
        assert {repeatable.items() <= options.items() for options in given} == {wanted}
        assert jit(lambda x: x + 1, compiler_options=given[0])(1) == 2  # XLA knows the names.
