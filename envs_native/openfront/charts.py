"""A map's coasts and the distances between them by sea, worked out once on the host.

A berth is a place on a shore at which boats land and ports stand. Berths that are near each other
on one body of water make a harbour, and distances are kept between harbours.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from .maps import LAND, passable

HARBOURS = 128
BERTHS = 6  # Of a harbour.
BODIES = 31  # Only so many of the largest bodies of water are sailed.
NODES = 128  # Along the longer side of the grid on which routes are found.
NO_ROUTE = 2**15 - 1
FORD = 4  # The widest water, in tiles, across which the game's AIs see a neighbour.
OPEN_WATER = 3000  # Nations build no port on fewer tiles of water.
CROSS = ndimage.generate_binary_structure(2, 1)
STEPS = (0, 1), (1, 0), (0, -1), (-1, 0)


class Sea(NamedTuple):
    site: Any  # int32 [2, BERTHS, HARBOURS]: x and y of a berth's tile
    across: Any  # int32 [2, BERTHS, HARBOURS]: a tile on the far bank of a ford, or else `site`
    used: Any  # bool [BERTHS, HARBOURS]: there is a berth
    offset: Any  # int16 [BERTHS, HARBOURS]: tiles by sea to the middle of its harbour
    hinterland: Any  # int32 [BERTHS, HARBOURS]: the tiles of its landmass
    body: Any  # int32 [HARBOURS]: its body of water, from 0 for the largest
    wide: Any  # bool [HARBOURS]: that body is open water
    remoteness: Any  # float32 [HARBOURS]: the sum of its distances. Far partners pay the most.
    distance: Any  # int16 [HARBOURS, HARBOURS]: tiles by sea, or NO_ROUTE


class _Shores(NamedTuple):
    """One for each cell that boats can reach."""

    site: np.ndarray  # [count, 2]: y and x of a tile of the cell
    across: np.ndarray  # [count, 2]
    water: np.ndarray  # [count, 2]: a tile of water that it touches
    body: np.ndarray  # [count]


def chart(
    tiles: np.ndarray, cell: int, landmass: np.ndarray, sizes: np.ndarray, fords: list[np.ndarray]
) -> Sea:
    """By cell: the label and the tiles of its landmass, and fords to its east and to its south."""
    bodies, waters = _bodies(tiles < LAND)
    shores = _shores(passable(tiles), bodies, cell, fords)
    sea = Sea(
        site=np.zeros((2, BERTHS, HARBOURS), np.int32),
        across=np.zeros((2, BERTHS, HARBOURS), np.int32),
        used=np.zeros((BERTHS, HARBOURS), bool),
        offset=np.zeros((BERTHS, HARBOURS), np.int16),
        hinterland=np.zeros((BERTHS, HARBOURS), np.int32),
        body=np.zeros(HARBOURS, np.int32),
        wide=np.zeros(HARBOURS, bool),
        remoteness=np.zeros(HARBOURS, np.float32),
        distance=np.full((HARBOURS, HARBOURS), NO_ROUTE, np.int16),
    )
    if not len(shores.body):
        return sea
    middles, distances = _harbours(bodies < BODIES, shores)
    count = len(middles)
    sea.body[:count] = shores.body[middles]
    sea.wide[:count] = waters[shores.body[middles]] >= OPEN_WATER
    sea.distance[:count, :count] = distances[:, middles].clip(0, NO_ROUTE)
    sea.remoteness[:] = sea.distance.sum(axis=1, where=sea.distance < NO_ROUTE)
    nearest = distances.argmin(axis=0)
    cells = tuple(shores.site.T // cell)
    masses, hinterland = landmass[cells], sizes[cells]
    for harbour in range(count):
        members = np.flatnonzero((nearest == harbour) & np.isfinite(distances[harbour]))
        members = members[np.argsort(distances[harbour, members], kind="stable")]
        berths = members[_spread(masses[members])]
        own = np.s_[..., : len(berths), harbour]
        sea.site[own], sea.across[own] = shores.site[berths].T[::-1], shores.across[berths].T[::-1]
        sea.used[own] = True
        sea.hinterland[own] = hinterland[berths]
        sea.offset[own] = distances[harbour, berths].clip(0, NO_ROUTE)
    return sea


def _bodies(water: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's body of water, by size, or BODIES for none that is sailed. Also their sizes."""
    labels = ndimage.label(water)[0]
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    largest = np.argsort(-sizes, kind="stable")[: min(BODIES, len(sizes) - 1)]
    ranks = np.full(len(sizes), BODIES, np.uint8)
    ranks[largest] = np.arange(len(largest))
    return ranks[labels], sizes[largest]


def _shores(ground: np.ndarray, bodies: np.ndarray, cell: int, fords: list[np.ndarray]) -> _Shores:
    """A cell's berth is on the largest body that it touches, as near to its middle as can be."""
    wide = np.pad(bodies, 1, constant_values=BODIES)
    beside = np.stack([np.roll(wide, (-dy, -dx), (0, 1))[1:-1, 1:-1] for dy, dx in STEPS])
    sites = np.argwhere(ground & (beside.min(axis=0) < BODIES))
    sides = beside[:, sites[:, 0], sites[:, 1]]
    order = np.lexsort([abs(sites % cell - cell // 2).sum(axis=1), sides.min(axis=0)])[::-1]
    index = np.full(np.add(fords[0].shape, 2), -1)  # Of each cell's tile in `sites`, with a frame.
    index[tuple(sites[order].T // cell + 1)] = order  # The last one stays.

    east, south = (np.pad(ford, 1) for ford in fords)
    crossings = east, south, np.roll(east, 1, axis=1), np.roll(south, 1, axis=0)
    step = np.zeros((*index.shape, 2), int)
    source = index.copy()
    for (dy, dx), crossing in zip(STEPS, crossings, strict=True):
        step[crossing] = dy, dx
        # A river may lie wholly within the cell on its other bank.
        source = np.where(crossing & (source < 0), np.roll(index, (-dy, -dx), (0, 1)), source)
    cells = np.argwhere(source >= 0)
    own, source, step = index[*cells.T], source[*cells.T], step[*cells.T]
    middle = np.minimum(cell * (cells - 1) + cell // 2, np.subtract(ground.shape, 1))
    site = np.where(own[:, None] >= 0, sites[source], middle)
    water = sites[source] + np.array(STEPS)[sides.argmin(axis=0)[source]]
    return _Shores(site, site + cell * step, water, body=sides.min(axis=0)[source])


def _harbours(water: np.ndarray, shores: _Shores) -> tuple[list[int], np.ndarray]:
    """Shores that are as far apart as can be, and the tiles from each of them to every shore."""
    pitch = max(2, math.ceil(max(water.shape) / NODES))
    water = np.pad(water, [(0, -side % pitch) for side in water.shape])
    water = water.reshape(len(water) // pitch, pitch, -1, pitch).max(axis=(1, 3))
    nodes = np.cumsum(water).reshape(water.shape) - 1
    joined = water[:, :-1] & water[:, 1:], water[:-1] & water[1:]
    starts = np.concatenate([nodes[:, :-1][joined[0]], nodes[:-1][joined[1]]])
    ends = np.concatenate([nodes[:, 1:][joined[0]], nodes[1:][joined[1]]])
    links = np.append(starts, ends), np.append(ends, starts)
    graph = sparse.csr_array((np.full(2 * len(starts), float(pitch)), links), (water.sum(),) * 2)
    places = nodes[tuple(shores.water.T // pitch)]

    middles: list[int] = []
    distances = []
    gap = np.where(shores.body == shores.body.min(), np.inf, np.finfo(float).max)
    while len(middles) < HARBOURS and gap.max() > 0:
        middles.append(middle := int(gap.argmax()))
        reached = csgraph.dijkstra(graph, indices=places[middle])[places]
        distances.append(np.where(shores.body == shores.body[middle], reached, np.inf))
        gap = np.minimum(gap, distances[-1])
    return middles, np.array(distances)


def _spread(masses: np.ndarray) -> np.ndarray:
    """Which of a harbour's shores get its berths: each landmass gets one before any gets two."""
    turn = np.zeros(len(masses))
    for mass in np.unique(masses):
        own = np.flatnonzero(masses == mass)
        evenly = own[np.unique(np.linspace(0, len(own) - 1, BERTHS).round().astype(int))]
        turn[own] = BERTHS
        turn[evenly] = np.arange(len(evenly))
    return np.argsort(turn, kind="stable")[:BERTHS]
