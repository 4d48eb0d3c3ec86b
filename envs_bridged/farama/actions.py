"""An action space as a row of choices, each of which one head makes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rtsjax.base.errors import UserError

MOST_CHOICES = 64  # Each is a head of the network, and adds to the time that it takes to compile.
MOST_OPTIONS = 65_536  # Over all the choices.
SUPPORTED = "Discrete, MultiDiscrete, MultiBinary, and a Tuple or Dict of those"


class Choice(NamedTuple):
    name: str
    values: range  # What the env gets for each option.


class Actions:
    """One agent's action space."""

    def __init__(self, space: spaces.Space) -> None:
        self._space = space
        self.choices = _choices(space, "action")
        sizes = [len(choice.values) for choice in self.choices]
        if not 0 < len(sizes) <= MOST_CHOICES or sum(sizes) > MOST_OPTIONS:
            raise UserError(
                f"Its action space has {len(sizes)} choices with {sum(sizes)} options in all. "
                f"rtsjax takes 1 to {MOST_CHOICES} choices, with at most {MOST_OPTIONS} options."
            )
        ends = np.cumsum(sizes).tolist()
        self._slices = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self._unmasked = [np.ones(size, bool) for size in sizes]

    def decode(self, options: Sequence[int]) -> Any:
        """The member of the space, given the number of an option for each choice."""
        pairs = zip(self.choices, options, strict=True)
        return _decode(self._space, (choice.values[option] for choice, option in pairs))

    def legal(self, mask: Any) -> list[np.ndarray]:
        """bool [options] for each choice. `mask` is None, flat, or as `Space.sample` takes it."""
        if mask is None:
            return self._unmasked
        flat = _legal(self._space, mask)
        return [flat[own] for own in self._slices]


def _choices(space: spaces.Space, name: str) -> list[Choice]:
    if isinstance(space, spaces.Discrete):
        return [Choice(name, range(space.start, int(space.start) + int(space.n)))]
    if isinstance(space, spaces.MultiDiscrete):
        pairs = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        return [Choice(f"{name}_{k}", range(low, low + n)) for k, (low, n) in enumerate(pairs)]
    if isinstance(space, spaces.MultiBinary):
        return [Choice(f"{name}_{k}", range(2)) for k in range(np.prod(space.shape))]
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        named = [(re.sub(r"\W", "_", f"{name}_{key}"), part) for key, part in parts]
        return [choice for inner, part in named for choice in _choices(part, inner)]
    verb = "is" if name == "action" else "holds"
    raise UserError(f"Its action space {verb} a {type(space).__name__}. rtsjax takes {SUPPORTED}.")


def _decode(space: Any, values: Iterator[int]) -> Any:
    if isinstance(space, spaces.Discrete):
        return next(values)
    if isinstance(space, spaces.Tuple):
        return tuple(_decode(part, values) for part in space)
    if isinstance(space, spaces.Dict):
        return {key: _decode(part, values) for key, part in space.items()}
    return np.fromiter(values, space.dtype, np.prod(space.shape)).reshape(space.shape)


def _legal(space: spaces.Space, mask: Any) -> np.ndarray:
    """bool [options], over all the choices of the space."""
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        return np.concatenate([_legal(part, mask.get(key)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple) and _is_nested(mask) and len(mask) == len(space):
        return np.concatenate([*map(_legal, space, mask)])
    options = sum(len(choice.values) for choice in _choices(space, "action"))
    flags = np.ones(options, bool) if mask is None else _flat(mask)
    if isinstance(space, spaces.MultiBinary) and 2 * len(flags) == options:
        if flags.dtype == bool:  # Whether each bit may be set.
            flags = 2 * flags
        return np.stack([flags != 1, flags != 0], axis=1).ravel()  # Only 2 leaves a bit open.
    if len(flags) != options:
        raise UserError(f"Its action mask has {len(flags)} flags, for {options} in {space}.")
    return flags != 0


def _is_nested(mask: Any) -> bool:
    return isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))


def _flat(mask: Any) -> np.ndarray:
    return np.concatenate([*map(_flat, mask)]) if _is_nested(mask) else np.ravel(mask)
