"""An observation space as a vector of features of about unit size, and at most one image."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rtsjax.base.errors import UserError

from .games import ACTION_MASK

MOST_FEATURES = 16_384
MOST_IMAGE_VALUES = 131_072  # Rows x columns x channels. Atari's screen has 100,800.
SHORTEST_SIDE = 16  # Of an image. Anything smaller is a board, and is flattened.
WIDE = 100  # A wider range may be only a loose bound, so its values are also given squashed.
UNBOUNDED = 1e9  # A bound beyond this stands for none, as the largest int32 or float32 does.
CLIP = 10  # For scaled values that break their bounds.
SUPPORTED = "Box, Discrete, MultiDiscrete, MultiBinary, and a Tuple or Dict of those"

Path = tuple[Any, ...]  # The keys and indices that lead to a part of an observation.


class Part:
    """One array of an observation."""

    def __init__(self, path: Path, space: Any) -> None:
        self._path = path
        self._shape = space.shape
        self.name = ".".join(map(str, ("obs", *path)))

    def read(self, observation: Any, dtype: type) -> np.ndarray:
        try:
            for key in self._path:
                observation = observation[key]
            return np.asarray(observation, dtype).reshape(self._shape)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise UserError(f"The env's {self.name} does not fit its space: {error!r}.") from None


class Numbers(Part):
    """Bounded values are scaled into [-1, 1], and the others squashed: sign(x) log(1 + |x|)."""

    def __init__(self, path: Path, space: spaces.Box | spaces.MultiBinary) -> None:
        super().__init__(path, space)
        bounds = (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)
        low, high = (np.broadcast_to(each, space.shape).astype(float).ravel() for each in bounds)
        bounded = (low >= -UNBOUNDED) & (high <= UNBOUNDED)
        self._scaled = np.flatnonzero(bounded)
        self._squashed = np.flatnonzero(~bounded | (high > low + WIDE))
        low, high = low[bounded], high[bounded]
        self._centre = np.where((low <= 0) & (high >= 0), 0, (low + high) / 2)  # 0 stays 0.
        radius = np.maximum(high - self._centre, self._centre - low)
        self._radius = np.where(radius > 0, radius, 1)
        self.size = len(self._scaled) + len(self._squashed)

    def names(self) -> list[str]:
        scaled = [f"{self.name}[{index}]" for index in self._scaled]
        return scaled + [f"log {self.name}[{index}]" for index in self._squashed]

    def encode(self, observation: Any) -> np.ndarray:
        values = self.read(observation, float).ravel()
        if not np.isfinite(values).all():
            index = np.argmin(np.isfinite(values))
            raise UserError(
                f"The env's {self.name}[{index}] is {values[index]}, and must be finite. "
                "Replace such values in a wrapper."
            )
        scaled = ((values[self._scaled] - self._centre) / self._radius).clip(-CLIP, CLIP)
        if not self._squashed.size:
            return scaled
        wide = values[self._squashed]
        return np.concatenate([scaled, np.copysign(np.log1p(np.abs(wide)), wide)])


class Categories(Part):
    """A one-hot vector for each value."""

    def __init__(self, path: Path, space: spaces.Discrete | spaces.MultiDiscrete) -> None:
        super().__init__(path, space)
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        self._counts = np.ravel(counts).astype(np.int64)
        self._starts = np.ravel(space.start).astype(np.int64)
        self._offsets = self._counts.cumsum() - self._counts
        self.size = int(self._counts.sum())

    def names(self) -> list[str]:
        return [
            f"{self.name}[{index}]={start + option}"
            for index, (start, count) in enumerate(zip(self._starts, self._counts, strict=True))
            for option in range(count)
        ]

    def encode(self, observation: Any) -> np.ndarray:
        values = self.read(observation, float).ravel()
        options = values - self._starts
        if not (inside := (options >= 0) & (options < self._counts)).all():
            index = np.argmin(inside)
            raise UserError(
                f"The env's {self.name}[{index}] is {values[index]:g}: not in its space."
            )
        hot = np.zeros(self.size, np.float32)
        hot[self._offsets + options.astype(int)] = 1
        return hot


class Image(Part):
    """Its channels are the shorter of its first and last axes."""

    def __init__(self, path: Path, space: spaces.Box) -> None:
        super().__init__(path, space)
        self.shape = _channels_last(space.low).shape
        if math.prod(self.shape) > MOST_IMAGE_VALUES:
            raise UserError(
                f"Its {self.name} is an image of shape {space.shape}, and rtsjax takes at most "
                f"{MOST_IMAGE_VALUES} values. Shrink it in a wrapper."
            )

    def encode(self, observation: Any) -> np.ndarray:
        return _channels_last(self.read(observation, np.uint8))


class Observations:
    """One agent's observation space. An `action_mask` in it is no feature."""

    def __init__(self, space: spaces.Space) -> None:
        self._is_dict = isinstance(space, spaces.Dict)
        self._parts: list[Numbers | Categories] = []
        self.image: Image | None = None
        for path, part in _leaves(space, ()):
            if isinstance(part, spaces.Box) and not self.image and _is_image(part):
                self.image = Image(path, part)
            elif isinstance(part, spaces.Box | spaces.MultiBinary):
                self._parts.append(Numbers(path, part))
            elif isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
                self._parts.append(Categories(path, part))
            else:
                found = f"{'holds' if path else 'is'} a {type(part).__name__}"
                raise UserError(f"Its observation space {found}. rtsjax takes {SUPPORTED}.")
        self.size = sum(part.size for part in self._parts)
        if self.size > MOST_FEATURES:
            raise UserError(
                f"Its observation space makes {self.size} features, and rtsjax takes at most "
                f"{MOST_FEATURES}, besides one uint8 image. Shrink it in a wrapper."
            )

    def names(self) -> list[str]:
        return [name for part in self._parts for name in part.names()]

    def write(self, observation: Any, features: np.ndarray, image: np.ndarray) -> None:
        """Into the start of each axis of `features` and `image`."""
        if not self._is_dict and isinstance(observation, Mapping):  # Its space omits the mask.
            observation = observation.get("observation", observation)
        first = 0
        for part in self._parts:
            features[first : first + part.size] = part.encode(observation)
            first += part.size
        if self.image:
            image[tuple(map(slice, self.image.shape))] = self.image.encode(observation)


def _leaves(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        yield path, space
        return
    for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        if path or key != ACTION_MASK:
            yield from _leaves(part, (*path, key))


def _is_image(box: spaces.Box) -> bool:
    pixels = box.dtype == np.uint8 and len(box.shape) in (2, 3) and (box.high == 255).all()
    return bool(pixels) and min(_channels_last(box.low).shape[:2]) >= SHORTEST_SIDE


def _channels_last(image: np.ndarray) -> np.ndarray:
    image = np.atleast_3d(image)
    return np.moveaxis(image, 0, -1) if image.shape[0] < image.shape[-1] else image
