"""Turn a JAX function into a `Program`."""

import enum
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr

from .primitives import PRIMITIVES
from .program import Block, Input, Program

_CALLS = {"closed_call", "custom_jvp_call", "custom_vjp_call", "eval_jaxpr", "jit", "remat2"}
_PLACEMENTS = {"copy", "device_put", "layout_constraint", "reshard", "sharding_constraint"}
_IDENTITIES = _PLACEMENTS | {"name", "optimization_barrier", "stage", "stop_gradient"}
_DTYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}  # NumPy's own, less the complex ones.


def trace(fn: Callable[..., Any], *example_args: Any) -> Program:
    """Record `fn` for arguments shaped like the examples: pytrees of arrays or `ShapeDtypeStruct`s.

    Arrays that `fn` closes over are stored in the program. Raises `NotImplementedError` if a result
    depends on a primitive or a dtype that the evaluator lacks.
    """
    # `lojax` expands the high-level primitives in which newer JAX wraps, say, `searchsorted`.
    closed = jax.jit(fn).trace(*example_args).lojax.jaxpr
    live, _ = dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    recorder = _Recorder()
    block = recorder.block(ClosedJaxpr(live, closed.consts))
    paths = [path for path, _ in jax.tree.leaves_with_path(example_args)]
    inputs = [
        Input(jax.tree_util.keystr(path, simple=True, separator="/"), aval.shape, _dtype(aval))
        for path, aval in zip(paths, closed.in_avals, strict=True)
    ]
    return Program(inputs, block, recorder.constants)


class _Recorder:
    """Numbers the values of a jaxpr, and of those nested in it, and collects their constants."""

    def __init__(self) -> None:
        self.constants: dict[int, np.ndarray] = {}
        self._by_content: dict[tuple, int] = {}
        self._by_recipe: dict[str, list[int]] = {}  # The results of the current block so far.
        self._numbers = itertools.count()

    def block(self, jaxpr: Any) -> Block:
        inputs = [next(self._numbers) for _ in jaxpr.in_avals]
        equations: list[list] = []
        outer, self._by_recipe = self._by_recipe, {}
        outputs = self._inline(jaxpr, inputs, equations)
        self._by_recipe = outer
        return {"inputs": inputs, "equations": equations, "outputs": outputs}

    def _inline(self, jaxpr: Any, inputs: Sequence[int], equations: list[list]) -> list[int]:
        """Append the equations of `jaxpr`, applied to `inputs`, and return its outputs."""
        jaxpr, consts = getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())
        numbers = dict(zip(jaxpr.invars, inputs, strict=True))
        values = dict(zip(jaxpr.constvars, consts, strict=True))

        def read(atom: Any) -> int:
            if isinstance(atom, Literal):
                return self._constant(atom.val, atom.aval)
            return numbers[atom] if atom in numbers else self._constant(values[atom], atom.aval)

        for eqn in jaxpr.eqns:
            if not eqn.outvars:  # A side effect, such as `jax.debug.print`.
                continue
            name = eqn.primitive.name
            operands = [read(atom) for atom in eqn.invars]
            if name in _IDENTITIES:
                outputs = operands
            elif name in _CALLS:
                callee = eqn.params["call_jaxpr" if "call_jaxpr" in eqn.params else "jaxpr"]
                outputs = self._inline(callee, operands, equations)
            else:
                params = {key: self._plain(value) for key, value in _params(eqn).items()}
                dtypes = [_dtype(var.aval) for var in eqn.outvars]
                recipe = repr((name, params, operands, dtypes))
                if recipe not in self._by_recipe:  # XLA would merge repeats, and NumPy will not.
                    self._by_recipe[recipe] = [next(self._numbers) for _ in eqn.outvars]
                    equations.append([name, params, operands, self._by_recipe[recipe], dtypes])
                outputs = self._by_recipe[recipe]
            numbers.update(zip(eqn.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _constant(self, value: Any, aval: Any) -> int:
        dtype = _dtype(aval)
        array = np.asarray(value).astype(dtype)
        content = (dtype, array.shape, array.tobytes())
        number = self._by_content.setdefault(content, next(self._numbers))
        self.constants[number] = array
        return number

    def _plain(self, param: Any) -> Any:
        """A param as JSON data."""
        if isinstance(param, Jaxpr | ClosedJaxpr):
            return self.block(param)
        if isinstance(param, tuple | list):
            return [self._plain(item) for item in param]
        if isinstance(param, enum.Enum):
            return param.name
        return np.asarray(param).item()


def _params(eqn: JaxprEqn) -> dict[str, Any]:
    """The params that the equation's rule asks for."""
    name = eqn.primitive.name
    params = dict(eqn.params)
    if name == "scatter" and params["update_jaxpr"] is not None:
        name = "scatter-apply"
    if name not in PRIMITIVES:
        scope = str(eqn.source_info.name_stack)  # Flax puts each layer's name there.
        where = f" It is used in {scope}." if scope else ""
        raise NotImplementedError(f"The primitive `{name}` has no NumPy implementation.{where}")
    avals: list[Any] = [var.aval for var in eqn.outvars]
    params.update(dtype=_dtype(avals[0]), results=[(aval.shape, _dtype(aval)) for aval in avals])
    if "ft_in" in params:  # Newer JAX describes the operands of a scan as a tree.
        params["num_consts"], params["num_carry"], _ = map(len, params["ft_in"].unpack())
    rule = PRIMITIVES[name]
    wanted = inspect.getfullargspec(rule).kwonlyargs if inspect.isfunction(rule) else []
    return {key: params[key] for key in wanted}


def _dtype(aval: Any) -> str:
    if str(aval.dtype) not in _DTYPES:
        raise NotImplementedError(f"The dtype {aval.dtype} has no NumPy implementation.")
    return aval.dtype.name
