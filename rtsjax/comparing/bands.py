"""From the curves of several seeds to one mean line and a band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MOST_POINTS = 200


class Band(NamedTuple):
    """Every field is [points]."""

    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray  # The lowest of the runs.
    high: np.ndarray  # The highest of the runs.
    runs: np.ndarray  # How many runs have begun and not yet ended there.


def thin(points: np.ndarray, most: int = MOST_POINTS) -> np.ndarray:
    """At most `most` rows, which are the means of neighbouring ones."""
    if len(points) <= most:
        return points
    edges = np.arange(most + 1) * len(points) // most
    return np.add.reduceat(points, edges[:-1]) / np.diff(edges)[:, None]


def band(curves: Sequence[np.ndarray], most: int = MOST_POINTS) -> Band | None:
    """Each curve is [points, 2], of x and y. It counts only from its first x to its last.

    The common grid has every curve's ends, and about `most` of their other points.
    """
    known = (curve[~np.isnan(curve[:, 0])] for curve in curves)
    lines = [thin(line[line[:, 0].argsort(kind="stable")], most).T for line in known if len(line)]
    if not lines:
        return None
    every = np.unique(np.concatenate([x for x, _ in lines]))
    some = every[np.linspace(0, len(every) - 1, most).round().astype(int)]
    grid = np.union1d(some, [x[[0, -1]] for x, _ in lines])
    values = np.array([np.interp(grid, x, y, left=np.nan, right=np.nan) for x, y in lines])
    return Band(
        x=grid,
        mean=np.nanmean(values, axis=0),
        low=np.nanmin(values, axis=0),
        high=np.nanmax(values, axis=0),
        runs=np.isfinite(values).sum(axis=0),
    )
