import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.portable import program as program_module
from rtsjax.portable.program import Input, Program
from rtsjax.portable.quantize import save_weights
from rtsjax.portable.trace import trace

X = np.float32([1, 2, 3])


def test_inputs_are_named_by_their_path_and_results_are_flat():
    example = {"w": jax.ShapeDtypeStruct((3,), jnp.float32), "b": [np.int32(0)]}
    program = trace(lambda p, unused: {"z": p["w"] * 2, "a": p["b"][0] + 1}, example, True)
    assert program.inputs == (
        Input("0/b/0", (), "int32"),
        Input("0/w", (3,), "float32"),
        Input("1", (), "bool"),
    )
    a, z = program([4, X.astype(np.float64), False])
    assert (a, z.tolist(), z.dtype) == (5, [2, 4, 6], np.float32)


def test_wrong_inputs_are_refused():
    program = trace(jnp.sin, X)
    with pytest.raises(ValueError, match="takes 1 inputs, not 2"):
        program([X, X])
    with pytest.raises(ValueError, match=r"Input 0 must have shape \(3,\), not \(1,\)"):
        program([X[:1]])


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lambda x: jnp.convolve(x, x), "conv_general_dilated"),
        (lambda x: jax.random.normal(jax.random.key(0)) + x, "random_seed"),
        (lambda x: x.at[0].apply(jnp.sin), "scatter-apply"),
        (lambda x: x.astype(jnp.bfloat16), "bfloat16"),
    ],
)
def test_what_cannot_run_is_named_when_tracing(fn, name):
    with pytest.raises(NotImplementedError, match=name):
        trace(fn, X)


def test_dead_code_and_debug_prints_are_dropped():
    def fn(x):
        jax.debug.print("{}", x)
        return jax.jit(lambda x: (jnp.sin(x), jnp.convolve(x, X)))(x)[0]

    assert [equation[0] for equation in trace(fn, X).block["equations"]] == ["sin"]


def test_changing_a_result_changes_neither_the_program_nor_the_input():
    program, x = trace(lambda x: (x, jnp.asarray(X), jnp.zeros(3)), X), X.copy()
    for result in program([x]):
        result += 1
    np.testing.assert_array_equal(program([x]), [[1, 2, 3], [1, 2, 3], [0, 0, 0]])


def test_intermediates_are_freed():
    def fn(x):
        for _ in range(50):
            x = x + 1
        return x

    x = np.zeros(100_000, np.float32)
    program = trace(fn, x)
    tracemalloc.start()
    program([x])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * x.nbytes


def test_a_newer_file_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(program_module, "VERSION", 2)
        trace(jnp.sin, X).save(tmp_path / "program")
    with pytest.raises(ValueError, match="format version 2"):
        Program.load(tmp_path / "program")


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "file"
    save_weights(path, {"x": X}, "fp32")
    with pytest.raises(ValueError, match="is a weights file, not a program file"):
        Program.load(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match="is not a program file, or is damaged"):
        Program.load(path)


def test_a_renamed_copy_runs_a_saved_program_without_jax(tmp_path):
    def fn(w):
        total, _ = jax.lax.scan(lambda total, w: (total + w * X, None), jnp.zeros(3), w)
        return total.at[np.array([2, 9])].get(mode="fill")

    trace(fn, X).save(tmp_path / "program")
    save_weights(tmp_path / "weights", {"w": X}, "nf4")
    source = Path(program_module.__file__).parent
    shutil.copytree(source, tmp_path / "runtime", ignore=shutil.ignore_patterns("trace.py"))
    script = """
import sys
sys.modules["jax"] = sys.modules["rtsjax"] = None
from runtime.program import Program
from runtime.quantize import load_weights
print(Program.load("program")([w for _, w in load_weights("weights")])[0].tolist())
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.strip() == "[18.0, nan]"
