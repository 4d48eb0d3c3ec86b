"""How well an autoencoder restores whole maps, during a run and for `pretrain run=RUN`."""

import dataclasses
import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import atomic_output
from rtsjax.env import Env, Spec, Tree
from rtsjax.nets.autoencoder import Autoencoder, combine
from rtsjax.nets.config import Model
from rtsjax.tiles import BLOCK, FIRST, SLOTS, VOID, borders, coasts
from rtsjax.training.warm_start import load_autoencoder

from . import dataset
from .config import Scoring

FORMAT_VERSION = 1  # Of the scores.
NETWORK = Autoencoder(Model(), "float32")


def score_run(config: Scoring, env: Env) -> None:
    params, checkpoint = load_autoencoder("run", config.run, env.spec)
    print(f"Scoring {checkpoint}.")
    with ExitStack() as stack:
        if config.out:
            out = stack.enter_context(atomic_output(Path(config.out).expanduser(), "out"))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(env)
        if not (games := dataset.collect(config, env, folder, first_seed=dataset.SCORING_SEEDS)):
            raise UserError(f"data={config.data} holds no readable game.")
        maps = tally_games(params, games, env.spec)
        results = {
            name: {key: counts[key] for key in ("games", "snapshots")}
            | {"players_per_game": counts["players"] // counts["games"]}
            | {"border_tiles": counts["border", "all"]}
            | rates(counts, env.spec.tile_structures)
            for name, counts in (maps | {"all": sum(maps.values(), Counter())}).items()
        }
        print(table(results))
        if config.out:
            report = {"format_version": FORMAT_VERSION, **dataclasses.asdict(config)}
            report["checkpoint"] = checkpoint
            out.write_text(json.dumps(report | {"results": results}, indent=1))


def tally_games(params: Tree, games: list[Path], spec: Spec) -> dict[str, Counter]:
    """The counts of `tally` over every whole snapshot, by map."""
    maps: dict[str, Counter] = {}
    for path in games:
        name, tiles = dataset.read(path, spec)
        players = np.count_nonzero(np.bincount(tiles.ravel() % SLOTS)[FIRST:])
        counts = maps.setdefault(name, Counter())
        counts.update(games=1, players=int(players), snapshots=len(tiles))
        for snapshot in tiles:
            counts.update(tally(snapshot, *jax.device_get(_reconstruct(params, snapshot))))
    return maps


@jax.jit
def _reconstruct(params: Tree, tiles: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A map, through the latent: each tile's slot, and each block's structure."""
    return combine(NETWORK.apply({"params": params}, tiles))  # type: ignore[arg-type]


def tally(tiles: np.ndarray, slots: np.ndarray, structures: np.ndarray) -> Counter:
    """Compare a map with its reconstruction. Counts, which add up over maps."""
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


def rates(counts: Counter, structures: Sequence[str]) -> dict[str, float]:
    """As metrics. A rate of nothing is left out."""
    places = ("border", "front", "coast", "land")
    fractions = {f"accuracy/{name}": ([name], "all") for name in places}
    kinds: dict[str, list] = {name: [kind] for kind, name in enumerate(structures, 1)}
    for rate, whole in (("precision", "claimed"), ("recall", "all")):
        fractions[f"accuracy/{rate}"] = [kind for (kind,) in kinds.values()], whole
        fractions |= {f"{rate}/{name}": (kind, whole) for name, kind in kinds.items()}
    return {
        name: sum(counts[key, "right"] for key in keys) / total
        for name, (keys, whole) in fractions.items()
        if (total := sum(counts[key, whole] for key in keys))
    }


def table(columns: dict[str, dict[str, Any]]) -> str:
    """The last column has every row."""

    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.2%}"

    rows = {"": list(columns)}
    rows |= {key: [cell(c.get(key)) for c in columns.values()] for key in [*columns.values()][-1]}
    width = 2 + max(len(text) for row in rows.values() for text in row)
    return "\n".join(f"{k:24}" + "".join(t.rjust(width) for t in row) for k, row in rows.items())
