"""OpenRA behind the env contract: its spec, frames and observations."""

from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.callback import Arrays
from envs_bridged.engine import STATS, Field
from rtsjax.base.errors import UserError
from rtsjax.env import Head, Observation, Settings, Spec
from rtsjax.runtime import devices

from . import features, rewards
from .config import OpenRAConfig
from .engine import COUNTS
from .layout import ROWS, Plane, RawObservation, Verb, empty_observation
from .lobby import Lobby

VERSION = 1
# Logits that keep an untrained policy from undoing its own base.
PRIOR = {"noop": 1.0, "produce": 1.5, "place": 3.0, "cancel": -3.0, "sell": -6.0}


class OpenRA(OpenRAConfig):
    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        engine = self.engine()
        names = features.feature_names(self.catalogue, engine.sizes((1, 1)))
        verbs = tuple(Verb._member_names_)

        def following(name: str, kind: Any, options: tuple[str, ...] = ()) -> Head:
            rows = tuple(ROWS[name].get(verb, -1) for verb in verbs)
            return Head(name, kind, options, follows="order", rows=rows)

        heads = (
            Head("order", "choice", verbs, prior=tuple(PRIOR.get(verb, 0.0) for verb in verbs)),
            *([] if self.macro else [following("units", "subset")]),
            following("item", "choice", self.catalogue.names),
            following("target", "pointer"),
            following("cell", "cell"),
        )
        return Spec(
            game=f"openra/{self.catalogue.mod}",
            version=VERSION,
            players=engine.seats,
            views=engine.seats,
            entity_features=names["entities"],
            seat_features=names["seat"],
            pair_features=names["pairs"],
            heads=heads,
            rewards=rewards.NAMES,
            bots=tuple(engine.bots),
            player_counts=(engine.seats,),
            grid_features=(*Plane._member_names_, *names["landmarks"]),
            secret_features=names["secrets"],
            builds=self.catalogue.names[1:],
        )

    def opening(self, settings: Settings, seed: jax.Array) -> dict[str, jax.Array]:
        if self.lobby.used and len(seed) * devices.place()[1] > 1:
            raise UserError("A lobby holds one game at a time. Set algo.games=1.")
        if self.lobby != Lobby() and not self.lobby.used:
            raise UserError("The keys env.lobby.* need env.lobby.host, .port or .serve=true.")
        levels = settings.levels
        drawn = settings.level < 0
        index = jnp.where(drawn, seed % len(levels.seed), settings.level)
        start = {name: jnp.asarray(x)[index] for name, x in levels._asdict().items()}
        start["grid"] = jnp.tile(jnp.array(levels.grid.shape[1:], jnp.int32), (len(seed), 1))
        return start | {"seed": jnp.where(drawn, seed, start["seed"])}

    def frame(self, grid: tuple[int, ...] = ()) -> dict[str, Field]:
        seats = self.spec.players
        raw = empty_observation(self.engine().sizes(grid or self.grid_shape()))
        columns = 4 + (0 if self.macro else self.entities)
        return {
            **{name: Field((seats, *x.shape), x.dtype) for name, x in raw._asdict().items()},
            **{STATS + name: Field((seats,), np.int32) for name in (*COUNTS, "entities_dropped")},
            **self.outcome_fields(places=2),
            "built": Field((seats,), np.int32),
            "meant": Field((seats, 1, columns), np.int32, default=0),
        }

    def fields(self, settings: Settings) -> dict[str, Field]:
        return self.frame(settings.levels.grid.shape[1:])

    def observe(self, frame: Arrays, first: jax.Array) -> Observation:
        one = partial(features.observe, self.catalogue, self.cell, self.spec.heads)
        observations = RawObservation(*(frame[name] for name in RawObservation._fields))
        return jax.vmap(jax.vmap(one, (0, None)))(observations, first)

    def tools(self) -> Any:
        from . import tools  # Late, because they import the policy and its libraries.

        return tools
