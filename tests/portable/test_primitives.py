"""Every primitive gives JAX's values, shapes and dtypes, without a NumPy warning."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from rtsjax.portable.trace import trace

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 5, 12)).astype(np.float32)
INDICES = RNG.integers(-7, 8, size=(4, 3), dtype=np.int32)
FLOATS = np.float32([-np.inf, -3e9, -2.5, -0.5, -0.0, 0, 1e-5, 0.3, 1.5, 7, 3e9, np.inf, np.nan])
INTEGERS = np.int32([-(2**31), -7, -2, -1, 0, 1, 2, 5, 31, 32, 200, 2**31 - 1])


def assert_matches_jax(fn, *args, rtol=2e-5, atol=1e-6):
    expected = jax.tree.leaves(jax.jit(fn)(*args))
    actual = trace(fn, *args)(jax.tree.leaves(args))
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        message = f"result {number}"
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), message
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol, err_msg=message)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=message)


@pytest.mark.parametrize("x", [FLOATS, np.float32(0.3)], ids=["vector", "scalar"])
def test_float_functions_agree_on_special_values(x):
    names = """abs acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
        is_finite log log1p logistic neg round rsqrt sign sin sinh sqrt square tan tanh"""

    def fn(x):
        powers = [lax.integer_pow(x, n) for n in (-2, 0, 1, 3)]
        others = [jnp.round(x), jnp.log2(x), jnp.signbit(x), lax.clamp(-1.0, x, 1.0)]
        return [getattr(lax, name)(x) for name in names.split()], powers, others

    assert_matches_jax(fn, x)


def test_float_operators_agree_on_special_values():
    names = "add sub mul div rem max min atan2 eq ne lt le gt ge"
    operators = [getattr(lax, name) for name in names.split()]
    assert_matches_jax(lambda x, y: [f(x, y) for f in operators], *np.meshgrid(FLOATS, FLOATS))


def test_error_function_keeps_its_relative_precision():
    x = np.concatenate([np.linspace(-9, 9, 999), np.geomspace(1e-20, 1, 99)]).astype(np.float32)
    assert_matches_jax(lambda x: (lax.erf(x), lax.erfc(x)), x, rtol=1e-5, atol=0)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int8"])
def test_integers_wrap_divide_and_shift_as_in_jax(dtype):
    names = """add sub mul div rem max min bitwise_and bitwise_or bitwise_xor shift_left
        shift_right_logical shift_right_arithmetic"""

    def fn(x, y):
        binary = [getattr(lax, name)(x, y) for name in names.split()]
        unary = [(lax.clz(v), lax.population_count(v), ~v, -v, v**3) for v in (x.T, x[0, 1])]
        reduced = [x.sum(1, dtype), x.prod(1, dtype), jnp.bitwise_and.reduce(x, 0), x.max()]
        return binary, unary, reduced, x // y, x % y, x[0, -1] + y[-1, 0]

    assert_matches_jax(fn, *np.meshgrid(INTEGERS.astype(dtype), INTEGERS.astype(dtype)))


def test_conversions_saturate_floats_and_wrap_integers():
    def fn(x, i):
        dtypes = ["int32", "uint32", "int8", "uint8", "bool", "float16", "float32"]
        octets = lax.bitcast_convert_type(i, jnp.uint8)
        bitcasts = [lax.bitcast_convert_type(v, jnp.int32) for v in (x, x[2], octets)]
        return [v.astype(d) for v in (x, i, x[1], i[0]) for d in dtypes], octets, bitcasts

    assert_matches_jax(fn, FLOATS, INTEGERS)


def test_sorting_breaks_ties_and_places_nan_as_in_jax():
    def fn(x, i):
        searches = [
            jnp.searchsorted(jnp.sort(x), x, side=side, method=method)
            for side in ("left", "right")
            for method in ("scan", "sort", "compare_all")
        ]
        sorts = [jnp.argsort(x), jnp.argsort(x, descending=True), lax.sort((i % 2, i), num_keys=2)]
        return searches, sorts, lax.top_k(x, 20), lax.top_k(i, 2), x.argmax(), i.argmin(0)

    assert_matches_jax(fn, RNG.permutation(np.tile(FLOATS, 2)), INDICES)


def reductions(x, i):
    return (
        [f(x, axis) for f in (jnp.sum, jnp.max, jnp.min) for axis in (None, 0, 2, (0, 2))],
        [f(x > 0, axis) for f in (jnp.any, jnp.all, jnp.max, jnp.sum) for axis in (1, 2)],
        [f(x, 1, True) for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin)],
        [jnp.cumsum(i, 0), lax.cumlogsumexp(x, 2), x[:0].max(0, initial=-1), x.var(-1)],
    )


def shapes(x, i):
    return (
        [x.reshape(-1, 6), lax.reshape(x, (20, 12), (2, 0, 1)), x.T, x[1:, ::-2, None], x[0]],
        [jnp.stack([x, x], 1), jnp.unstack(i, axis=1), jnp.split(x, [2, 3], 2), jnp.tile(i, 2)],
        [jnp.pad(i, 1), lax.pad(x, 9.0, [(1, -1, 1), (-2, 3, 0), (0, 0, 2)]), jnp.roll(x, 2, 1)],
        [jnp.tril(x), jnp.diag(i), jnp.repeat(i, 2, 0), jnp.broadcast_to(i[:, :1], (2, 4, 6))],
        [lax.select_n(i % 3, i, -i, i * i), jnp.where(i[0, 0] > 0, x, 0), jnp.polyval(x[0, 0], i)],
    )


def gathers(x, i):
    return (
        [x.at[i].get(mode=mode) for mode in ("clip", "fill", "promise_in_bounds")],
        [x[:, i], x[i, :, i], x[i[0, 0], 1:3], i.at[i].get(mode="fill"), jnp.take(x > 0, i, 1)],
        [jnp.take_along_axis(x, i[..., None], 1), x[0, 0][i.astype(jnp.uint8)], x[i[:0]]],
        [lax.dynamic_slice(x, i[0], (2, 3, 4)), lax.dynamic_update_slice(x, -x[:2, :3], i[1])],
    )


def scatters(x, i):
    rows = x[0, :3, 0]
    return (
        [x.at[i].add(1.5, mode=mode) for mode in ("drop", "clip")],
        [x.at[:, i[0]].max(rows[:, None]), x.at[i[0], 1:3, i[1]].min(0), x.at[i].multiply(2)],
        [x.at[i[0, 0]].set(x[0]), x.at[1:3, 2].set(0), (x > 0).at[i].set(True), i.at[9].set(0)],
        [jnp.bincount(i.ravel(), length=5), jnp.nonzero(i > 0, size=8), x.at[i].subtract(1)],
    )


def products(x, i):
    specs = ["abc,abd->acd", "abc,dbc->da", "abc,abc->b", "abc,def->fa", "abc,abc->abc"]
    return [jnp.einsum(spec, x, x + 1) for spec in specs], i @ i.T, x @ x[0, 0], (i > 0) @ (i.T > 0)


def control_flow(x, i):
    def step(carry, row):
        return carry * 0.5 + row * x[0], (carry.sum(), row)

    return (
        [lax.scan(step, x[1], x, reverse=reverse) for reverse in (False, True)],
        lax.scan(step, x[1], x[:0]),
        lax.while_loop(lambda c: c[0] < i[0, 0], lambda c: (c[0] + 1, c[1] + x), (-3, x)),
        lax.fori_loop(0, 3, lambda n, total: total + x[n], x[0]),
        lax.cond(i[0, 0] > 0, jnp.sin, lambda x: x + np.arange(12), x),
        lax.switch(i[0, 1], [jnp.sin, jnp.cos, jnp.abs], x),
    )


def calls(x, i):
    doubled = jax.custom_vjp(lambda x: 2 * x)
    doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g,))
    return (
        [doubled(x), jax.checkpoint(jnp.sin)(x), jax.named_call(jnp.cos)(x), jax.jit(nn.relu)(x)],
        [lax.stop_gradient(x), lax.optimization_barrier((x, i)), jnp.copy(x), jax.device_put(x)],
        jax.grad(lambda x: (jnp.tanh(x) * x).sum())(x),
    )


@pytest.mark.parametrize("batched", [False, True], ids=["plain", "vmap"])
@pytest.mark.parametrize(
    "fn", [reductions, shapes, gathers, scatters, products, control_flow, calls]
)
def test_array_operations_agree(fn, batched):
    if batched:
        args = np.stack([X, -2 * X], 1), np.stack([INDICES, 1 - INDICES])
        assert_matches_jax(jax.vmap(fn, (1, 0)), *args, atol=1e-4)
    else:
        assert_matches_jax(fn, X, INDICES, atol=1e-4)


def test_a_transformer_block_agrees():
    class Block(nn.Module):
        @nn.compact
        def __call__(self, x, mask):
            q, k, v = jnp.split(nn.DenseGeneral((2, 12))(nn.LayerNorm()(x)), 3, axis=-1)
            x += jax.nn.dot_product_attention(q, k, v, mask=mask).reshape(4, 5, 8).mean()
            x += nn.MultiHeadDotProductAttention(2)(nn.RMSNorm()(x), mask=mask)
            x = nn.gelu(nn.Dense(8)(x)) + nn.gelu(x[..., :8], approximate=False)
            return nn.softmax(nn.silu(x)), nn.log_softmax(x), nn.softplus(x), nn.elu(x)

    mask = (X[:, None, None, :, 0] > -1).repeat(5, axis=2)
    params = jax.jit(Block().init)(jax.random.key(0), X, mask)
    assert_matches_jax(Block().apply, params, X, mask, atol=1e-5)


def test_float64_is_kept_in_x64_mode():
    with jax.enable_x64():
        assert_matches_jax(
            lambda x: (lax.erf(x), lax.erfc(x), jnp.hypot(x, 2), (x * 1e19).astype(jnp.int64)),
            X.astype(np.float64),
            rtol=1e-12,
            atol=0,
        )
