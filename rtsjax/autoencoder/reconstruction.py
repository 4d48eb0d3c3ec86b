"""What the map autoencoder learns from, its loss, and how well it restores whole maps."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view

from rtsjax.env import Tree
from rtsjax.learn.config import Algo, Schedule
from rtsjax.learn.optimizer import optimizer, scheduled
from rtsjax.nets.autoencoder import Autoencoder, Blocks, combine, separate
from rtsjax.nets.config import Model
from rtsjax.runtime.devices import AXIS
from rtsjax.tiles import BLOCK, FIRST, OWN, PLAYERS, SLOTS, VOID, borders, coasts

NETWORK = Autoencoder(Model(), "float32")
WINDOW = 2 * BLOCK - 1  # It holds every crop that contains its middle tile.
SHARES = {"border": 0.75, "structure": 0.1, "land": 0.15}  # Of the crops, by the tile they hold.
OWN_SHARE = 0.25  # Of the crops are shown as a player in them sees them.
CODE_WEIGHT = 20.0


def windows(tiles: np.ndarray, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """For each of SHARES, its share of `count` windows around such tiles of one game, at most."""
    slots = tiles % SLOTS
    places = {"border": borders(slots), "structure": tiles >= SLOTS, "land": slots != VOID}
    wide = np.pad(tiles, [(0, 0), *[(BLOCK - 1, BLOCK - 1)] * 2])
    around, found = sliding_window_view(wide, (WINDOW, WINDOW), (1, 2)), {}
    for name, share in SHARES.items():
        middles = np.flatnonzero(places[name])
        chosen = rng.choice(middles, min(len(middles), 1 + int(share * count)), replace=False)
        found[name] = around[np.unravel_index(chosen, tiles.shape)]
    return found


class Crops:
    """Draws blocks at any offset from a pool of up to about `count` windows of each game."""

    def __init__(self, games: Iterable[np.ndarray], count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        found = [windows(tiles, count, rng) for tiles in games]
        groups = {name: np.concatenate([each[name] for each in found]) for name in SHARES}
        # Rarity weights: each kind of structure is drawn as often as any other.
        kinds = groups["structure"][:, BLOCK - 1, BLOCK - 1] // SLOTS
        weights = {name: np.ones(len(group)) for name, group in groups.items()}
        weights["structure"] /= np.bincount(kinds)[kinds]
        chances = np.concatenate([SHARES[name] * w / w.sum() for name, w in weights.items()])
        self._limits = chances.cumsum() / chances.sum()
        self._blocks = sliding_window_view(np.concatenate([*groups.values()]), (BLOCK,) * 2, (1, 2))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """uint16 [count, BLOCK, BLOCK], each turned or mirrored, and with its players shuffled."""
        window = self._limits[:-1].searchsorted(rng.random(count), "right")
        crops = self._blocks[window, *rng.integers(BLOCK, size=(2, count))]
        up, across, over = rng.random((3, count, 1, 1)) < 0.5
        crops = np.where(up, crops[:, ::-1], crops)
        crops = np.where(across, crops[:, :, ::-1], crops)
        crops = np.where(over, crops.swapaxes(1, 2), crops)
        return relabel(crops, rng)


def relabel(crops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give the players of each crop other slots. Those that differed still do."""
    slots = (crops % SLOTS).astype(np.int32)
    stride, shift = (rng.integers(least, PLAYERS, (len(crops), 1, 1), np.int32) for least in (1, 0))
    new = FIRST + (slots * stride + shift) % PLAYERS  # A permutation, as PLAYERS is a prime.
    viewer = slots[:, :1, :1] * (rng.random((len(crops), 1, 1)) < OWN_SHARE)
    new = np.where(slots < FIRST, slots, np.where(slots == viewer, OWN, new))
    return (crops - slots + new).astype(np.uint16)


def losses(decoded: Blocks, tiles: jax.Array) -> dict[str, jax.Array]:
    """Means over the blocks. Water, and the codes of owners who are not there, cost nothing."""
    masks, codes, structure = separate(tiles)
    errors = jnp.square(decoded.codes - codes).sum(axis=-1)
    terms = {
        "masks": -(masks * jax.nn.log_softmax(decoded.masks, axis=-2)).sum(axis=(-2, -1)),
        "codes": CODE_WEIGHT * (masks.any(axis=-1) * errors).sum(axis=-1),
        "structures": -(structure * jax.nn.log_softmax(decoded.structure)).sum(axis=-1),
    }
    return {name: term.mean() for name, term in terms.items()}


@jax.jit
def restore(params: Tree, tiles: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A map, through the latent: each tile's slot, and each block's structure."""
    return combine(NETWORK.apply({"params": params}, tiles))  # type: ignore[arg-type]


def tally(tiles: np.ndarray, slots: np.ndarray, structures: np.ndarray) -> Counter:
    """Compare a map with what `restore` made of it. Counts, which add up over maps."""
    kinds, truth = np.divmod(tiles, SLOTS)
    counts: Counter = Counter()
    places = {"border": borders(truth), "coast": coasts(truth), "land": truth != VOID}
    places["front"] = borders(np.where(truth < FIRST, VOID, truth))
    for name, place in places.items():
        counts[name, "all"] = int(place.sum())
        counts[name, "right"] = int((place & (slots == truth)).sum())
    counts.update((int(kind), "claimed") for kind in structures[structures > 0])
    built = [(int(kinds[y, x]), y // BLOCK, x // BLOCK) for y, x in np.argwhere(kinds)]
    counts.update((kind, "all") for kind, *_ in built)
    counts.update((kind, "right") for kind, y, x in set(built) if structures[y, x] == kind)
    return counts


def measure(params: Tree, snapshots: np.ndarray) -> Counter:
    return sum(
        (tally(each, *jax.device_get(restore(params, each))) for each in snapshots), Counter()
    )


def rates(counts: Counter, structures: Sequence[str]) -> dict[str, float]:
    """As metrics. A rate of nothing is left out."""
    fractions = {
        f"accuracy/{name}": ([name], "all") for name in ("border", "front", "coast", "land")
    }
    kinds: dict[str, list] = {name: [kind] for kind, name in enumerate(structures, 1)}
    for rate, whole in (("precision", "claimed"), ("recall", "all")):
        fractions[f"accuracy/{rate}"] = [kind for (kind,) in kinds.values()], whole
        fractions |= {f"{rate}/{name}": (kind, whole) for name, kind in kinds.items()}
    return {
        name: sum(counts[key, "right"] for key in keys) / total
        for name, (keys, whole) in fractions.items()
        if (total := sum(counts[key, whole] for key in keys))
    }


class State(NamedTuple):
    params: Tree
    optimizer: Tree


def descend(state: State, crops: jax.Array, fraction: jax.Array, rate: Schedule) -> tuple:
    """A gradient step for each row of `crops`, on one device's share of them."""
    learning_rate = scheduled(rate, fraction)

    def loss(params: Tree, tiles: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
        terms = losses(NETWORK.apply({"params": params}, tiles), tiles)  # type: ignore[arg-type]
        return sum(terms.values()), {f"loss/{name}": term for name, term in terms.items()}  # type: ignore[return-value]

    def step(state: State, tiles: jax.Array) -> tuple[State, dict[str, jax.Array]]:
        found = jax.value_and_grad(loss, has_aux=True)(state.params, tiles)
        (total, terms), grads = lax.pmean(found, AXIS)
        updates, moments = optimizer(Algo(), learning_rate).update(grads, *state[::-1])
        return State(optax.apply_updates(state.params, updates), moments), terms | {"loss": total}

    state, rows = lax.scan(step, state, crops)
    row = {name: values.mean() for name, values in rows.items()}
    return state, row | {
        "learning_rate": learning_rate,
        "param_norm": optax.tree.norm(state.params),
    }
