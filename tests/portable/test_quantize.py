import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.portable import quantize
from rtsjax.portable.quantize import CODEBOOKS, FORMATS, load_weights, roundtrip, save_weights

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WEIGHTS = np.random.default_rng(0).normal(size=(301, 257)).astype(np.float32)
BITS = {"fp32": 32, "fp16": 16, "int8": 8, "fp8": 8, "fp4": 4, "nf5": 5, "nf4": 4, "nf3": 3}


def test_nf4_has_the_published_levels():
    negative = [-1, -0.6961928, -0.5250731, -0.3949175, -0.2844414, -0.1847734, -0.0910500]
    positive = [0.0795803, 0.1609302, 0.2461123, 0.3379152, 0.4407098, 0.5626170, 0.7229568, 1]
    np.testing.assert_allclose(CODEBOOKS["nf4"], [*negative, 0, *positive], atol=1e-6)


def test_small_float_levels_are_those_of_e2m1_and_e4m3():
    np.testing.assert_allclose(CODEBOOKS["fp4"][7:] * 6, [0, 0.5, 1, 1.5, 2, 3, 4, 6])
    e4m3 = np.arange(127, dtype=np.uint8).view(jnp.float8_e4m3fn).astype(np.float32)
    np.testing.assert_allclose(CODEBOOKS["fp8"][126:] * 448, e4m3, rtol=1e-6)


@pytest.mark.parametrize("format", FORMATS)
def test_a_load_gives_the_roundtrip_of_each_tensor_in_order(tmp_path, format):
    weights = {"z/kernel": WEIGHTS.T, "header": WEIGHTS[0], "scalar": np.float32(2)}
    save_weights(tmp_path / "weights", weights, format)
    loaded = dict(load_weights(tmp_path / "weights"))
    assert list(loaded) == list(weights)
    for name, array in loaded.items():
        assert (array.shape, array.dtype) == (weights[name].shape, np.float32)
        np.testing.assert_array_equal(array, roundtrip(weights[name], format))


@pytest.mark.parametrize("format", FORMATS)
def test_codes_take_their_true_width(tmp_path, format):
    save_weights(tmp_path / "weights", {"w": WEIGHTS}, format)
    bits = BITS[format] + (16 / 64 if format in CODEBOOKS else 0)
    assert 0 < (tmp_path / "weights").stat().st_size - WEIGHTS.size * bits / 8 < 1024


@pytest.mark.parametrize("format", CODEBOOKS)
def test_each_value_gets_the_nearest_level_of_its_group(format):
    unit = np.random.default_rng(1).uniform(-1, 1, (32, 64)).astype(np.float32)
    unit[:, 0] = -1
    scales = np.float32(2) ** np.arange(-96, 96, 6, dtype=np.float32)[:, None]
    levels = CODEBOOKS[format]
    nearest = levels[np.abs(unit[..., None] - levels).argmin(-1)]
    np.testing.assert_array_equal(roundtrip(unit * scales, format), nearest * scales)


def test_error_grows_as_bits_are_removed():
    formats = ["fp32", "fp16", "int8", "fp8", "nf5", "nf4", "fp4", "nf3"]
    errors = [np.std(roundtrip(WEIGHTS, format) - WEIGHTS) for format in formats]
    assert errors == sorted(errors)
    assert errors[0] == 0 and errors[-1] < 0.25


@pytest.mark.parametrize("format", CODEBOOKS)
def test_zeros_and_the_largest_floats_survive(format):
    array = np.zeros((32, 64), np.float32)
    array[0, 0] = np.finfo(np.float32).max
    np.testing.assert_allclose(roundtrip(array, format), array, rtol=2**-7)


def test_vectors_tiny_tensors_and_integers_are_kept_exactly():
    for array in (WEIGHTS.ravel(), WEIGHTS[:8, :8], np.arange(4096).reshape(64, 64)):
        np.testing.assert_array_equal(roundtrip(array, "nf3"), array, strict=True)


def test_values_that_a_format_cannot_hold_are_refused(tmp_path):
    with pytest.raises(ValueError, match="Cannot store w as fp16"):
        save_weights(tmp_path / "weights", {"w": WEIGHTS * 1e5}, "fp16")
    with pytest.raises(ValueError, match="Cannot quantise w: it holds NaN"):
        save_weights(tmp_path / "weights", {"w": WEIGHTS * np.nan}, "int8")
    assert not (tmp_path / "weights").exists()


def test_an_unknown_format_lists_the_choices(tmp_path):
    with pytest.raises(ValueError, match=r"'int2'.*fp32, fp16, int8, fp8, fp4, nf5, nf4, nf3"):
        save_weights(tmp_path / "weights", {}, "int2")


def test_a_newer_file_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(quantize, "VERSION", 2)
        save_weights(tmp_path / "weights", {}, "fp32")
    with pytest.raises(ValueError, match="format version 2"):
        dict(load_weights(tmp_path / "weights"))
