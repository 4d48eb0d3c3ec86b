"""The observation of a policy that leads squads: sums over the game, and no entities or grid."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from envs_bridged.engine import MASK
from envs_bridged.env import with_prefix
from envs_bridged.openra.catalogue import Catalogue
from envs_bridged.openra.features import (
    Features,
    Named,
    distance,
    log_credits,
    mean,
    names_of,
    near,
    stack,
)
from envs_bridged.openra.layout import Entity, Plane, RawObservation, Scalar
from envs_bridged.openra.tactics import BASE_RADIUS, VANGUARD
from rtsjax.env import Observation

from .orders import WAVES, Squad

# Those of the full observation that mean the same, whoever orders the soldiers.
SHARED = (
    *("minutes", "cash", "assets", "army", "earned", "lost", "short_of_cash", "storage_used"),
    *("spare_power", "low_power", "explored", "towers", "known_enemy", "known_raider"),
    *("owned", "queued"),
)


class SquadFeatures(Features):
    def __init__(self, catalogue: Catalogue, cell: int, frame: Mapping[str, jax.Array]) -> None:
        super().__init__(catalogue, cell, RawObservation(*map(frame.get, RawObservation._fields)))
        self.frame = frame

    def seat(self) -> Named:
        whole = super().seat()
        queues = tuple(f"{name.lower()}_" for name in self.catalogue.queues)
        features = {k: x for k, x in whole.items() if k in SHARED or k.startswith(queues)}
        features |= {
            "enemies": (self.catalogue.names, jnp.log1p(self.enemy @ self.kinds)),
            "enemy_army": log_credits(self.frame["enemy_army"]),
            "wave": self.frame["wave"] / max(WAVES),
            "rival_distance": distance(self.home, self.rival) / 100,
            "ore_at_home": self._ore_at_home(),
        }
        for squad in list(Squad)[1:]:
            features |= {f"{squad.name}/{k}": x for k, x in self._squad(squad).items()}
        return features

    def _squad(self, squad: Squad) -> Named:
        members = self.frame["squads"] == squad
        middle = mean(self.places.T, members)
        strength = self.cost * self.raw.entities[:, Entity.health]
        worth = (strength * members).sum()
        close = self.within(middle, 1.5 * VANGUARD) & members.any()
        foes = self.enemy & self.has["armed"] & close
        return {
            "exists": members.any(),
            "worth": worth / 4000,
            "log_worth": log_credits(worth),
            "together": mean(close, members),
            "near_home": near(distance(middle, self.home), 32) * members.any(),
            "near_rival": near(distance(middle, self.rival), 32) * members.any(),
            "soldiers_faced": log_credits((strength * foes * self.has["mobile"]).sum()),
            "towers_faced": log_credits((strength * foes * self.has["building"]).sum()),
            "outnumbered": (strength * foes).sum() / (worth + (strength * foes).sum() + 1),
        }

    def _ore_at_home(self) -> jax.Array:
        ore = self.raw.grid[..., Plane.ore] * (
            distance(self.blocks(), self.home) < 1.5 * BASE_RADIUS
        )
        return ore.astype(jnp.float32).sum() * self.cell**2 / 255 / 100


def observe(
    catalogue: Catalogue, cell: int, frame: Mapping[str, jax.Array], first: jax.Array
) -> Observation:
    """The one entity is the player."""
    features = SquadFeatures(catalogue, cell, frame)
    playing = frame["scalars"][Scalar.result] == 0
    masks = {head: mask[:, None] for head, mask in with_prefix(MASK, frame).items()}
    choices = sum(mask[1:].sum() for head, mask in masks.items() if head != "wave")
    return Observation(
        first=first,
        entities=jnp.ones((1, 1), jnp.float32),
        present=jnp.ones(1, bool),
        owner=jnp.zeros(1, jnp.int32),
        seats=stack(features.seat())[None],
        seated=playing[None],
        acts=(playing & (choices > 0))[None],
        candidates=jnp.zeros((1, 1), jnp.int32),
        pairs=jnp.zeros((1, 1, 0), jnp.float32),
        masks=masks | {"wave": masks["wave"][None]},  # The one row of its table.
        secrets=stack(features.secrets())[None],
    )


def names(catalogue: Catalogue, raw: RawObservation) -> tuple[str, ...]:
    found: list[str] = []

    def trace(frame: Mapping[str, jax.Array]) -> None:
        found.extend(names_of(SquadFeatures(catalogue, 1, frame).seat()))

    squads = jax.ShapeDtypeStruct(raw.entities.shape[:1], jnp.int8)
    jax.eval_shape(trace, raw._asdict() | {"squads": squads, "enemy_army": 0.0, "wave": 0})
    return tuple(found)
