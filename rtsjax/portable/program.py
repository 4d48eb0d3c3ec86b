"""A traced function as plain data, and the evaluator that runs it on NumPy.

Values are numbered. A block is `{"inputs": [...], "equations": [...], "outputs": [...]}`, and an
equation is `[primitive, params, inputs, outputs, output dtypes]`. A param may hold further blocks.
"""

import contextlib
import functools
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .primitives import PRIMITIVES, Function

VERSION = 1

Block = dict[str, Any]


class Input(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str


class Program:
    """A function from a flat list of arrays to another, both in `jax.tree.leaves` order."""

    def __init__(
        self, inputs: Sequence[Input], block: Block, constants: Mapping[int, np.ndarray]
    ) -> None:
        self.inputs = tuple(inputs)
        self.block = block
        self.constants = constants
        with np.errstate(all="ignore"):
            self._function = _compile(block, constants)

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Run on inputs of the traced shapes, which are cast to the traced dtypes."""
        if len(inputs) != len(self.inputs):
            raise ValueError(f"The program takes {len(self.inputs)} inputs, not {len(inputs)}.")
        with np.errstate(all="ignore"):
            arrays = [_checked(x, spec) for x, spec in zip(inputs, self.inputs, strict=True)]
            # A result may be a view of an input or a constant, so the caller gets a copy.
            return [result.copy() for result in self._function(*arrays)]

    def save(self, path: str | Path) -> None:
        arrays = {str(number): value for number, value in self.constants.items()}
        header = {"inputs": self.inputs, "block": self.block, "constants": list(self.constants)}
        write_archive(path, "program", VERSION, header, arrays)

    @classmethod
    def load(cls, path: str | Path) -> "Program":
        with read_archive(path, "program", VERSION) as (header, arrays):
            inputs = [Input(name, tuple(shape), dtype) for name, shape, dtype in header["inputs"]]
            constants = {number: arrays[str(number)] for number in header["constants"]}
        return cls(inputs, header["block"], constants)


def write_archive(
    path: str | Path, kind: str, version: int, header: dict[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write arrays and a JSON header as one `.npz` file, at exactly `path`."""
    text = json.dumps({"kind": kind, "version": version, **header}, separators=(",", ":"))
    with Path(path).open("wb") as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


@contextlib.contextmanager
def read_archive(
    path: str | Path, kind: str, version: int
) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """Open what `write_archive` wrote. An array is read when it is looked up."""
    with Path(path).open("rb") as file:
        try:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(arrays["header"].tobytes())
        except (KeyError, ValueError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is not a {kind} file, or is damaged.") from error
        if header["kind"] != kind:
            raise ValueError(f"{path} is a {header['kind']} file, not a {kind} file.")
        if header["version"] > version:
            problem = f"has format version {header['version']}, and this code reads up to {version}"
            raise ValueError(f"{path} {problem}. Upgrade rtsjax.")
        yield header, arrays


def _checked(value: np.ndarray, spec: Input) -> np.ndarray:
    array = np.asarray(value).astype(spec.dtype, copy=False)
    if array.shape != spec.shape:
        raise ValueError(f"Input {spec.name} must have shape {spec.shape}, not {array.shape}.")
    return array


class _Operation(NamedTuple):
    rule: Any
    inputs: list[int]
    outputs: list[tuple[int, np.dtype]]
    dead: list[int]  # Values that nothing reads after this step.

    def run(self, values: dict[int, np.ndarray]) -> None:
        rule, inputs, outputs, dead = self
        results = rule(*[values[number] for number in inputs])
        if isinstance(results, list):
            for (number, dtype), result in zip(outputs, results, strict=True):
                values[number] = np.asarray(result, dtype)
        else:
            [(number, dtype)] = outputs
            values[number] = np.asarray(results).astype(dtype, copy=False)
        for number in dead:
            del values[number]


def _compile(block: Block, constants: Mapping[int, np.ndarray]) -> Function:
    """Bind each rule to its params, and run at once the equations that depend on no input."""
    known = dict(constants)
    steps = []
    for name, params, inputs, outputs, dtypes in block["equations"]:
        if name not in PRIMITIVES:
            raise ValueError(f"The program uses the unknown primitive `{name}`. Upgrade rtsjax.")
        bound = {key: _resolve(value, constants) for key, value in params.items()}
        rule = functools.partial(PRIMITIVES[name], **bound) if bound else PRIMITIVES[name]
        step = _Operation(rule, inputs, list(zip(outputs, map(np.dtype, dtypes), strict=True)), [])
        if all(number in known for number in inputs):
            step.run(known)
        else:
            steps.append(step)

    needed = set(block["outputs"])
    for step in reversed(steps):
        step.dead.extend({*step.inputs, *(number for number, _ in step.outputs)} - needed)
        needed.update(step.inputs)
    known = {number: known[number] for number in needed & known.keys()}

    def function(*arguments: np.ndarray) -> list[np.ndarray]:
        values = known.copy()
        values.update(zip(block["inputs"], arguments, strict=True))
        for step in steps:
            step.run(values)
        return [values[number] for number in block["outputs"]]

    return function


def _resolve(param: Any, constants: Mapping[int, np.ndarray]) -> Any:
    """A param as rules take it: lists become tuples and blocks become functions."""
    if isinstance(param, list):
        return tuple(_resolve(item, constants) for item in param)
    return _compile(param, constants) if isinstance(param, dict) else param
