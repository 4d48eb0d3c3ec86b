"""A trained network, with what is needed to play it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from .base.errors import UserError
from .base.passwords import without_passwords
from .config import build, env_class, make_env, options
from .env import Env, Head, Observation, Spec, Tree
from .nets.actor import Actor
from .nets.config import Model
from .nets.network import Network, PolicyOutput
from .nets.weights import LORA, merge_lora
from .store.catalog import as_named, find_checkpoint, read_meta
from .store.checkpoints import read_item


@dataclass(frozen=True, eq=False)
class Policy:
    name: str  # As the user gave it.
    stored: Tree  # The weights as they were saved, with any LoRA adapter unmerged.
    spec: Spec  # The spec of the env that it was trained on.
    config: dict[str, Any]  # The config of its run.
    checkpoint: str | None = None  # A name that stands for exactly these weights.
    update: int | None = None  # The update at which the weights were saved.

    def __str__(self) -> str:
        return f"{self.origin}, at temperature {self.temperature:g}"

    @property
    def origin(self) -> str:
        """Its checkpoint, and for an export the one that it was made from."""
        name = self.checkpoint or self.name
        named = self.update is None or Path(name).name == str(self.update)
        return name if named else f"{name} (checkpoint {self.update})"

    @property
    def temperature(self) -> float:
        """How it samples wherever it plays. At 0 it is greedy."""
        return self.config.get("temperature", 1.0)

    def at(self, temperature: float | None) -> "Policy":
        """The same weights at another temperature, if one is given."""
        if temperature is None:
            return self
        return replace(self, config=self.config | {"temperature": temperature})

    @cached_property
    def params(self) -> Tree:
        return merge_lora(self.stored)

    @property
    def base_format(self) -> str:
        """What the weights under its adapter were quantised to before it was trained."""
        return (LORA in self.stored and self.config["lora"]["quantize"]) or "fp32"

    @cached_property
    def network(self) -> Network:
        model = build(Model, {}, self.config["model"], "model.")
        return Network(model, "float32", self.spec.heads, self.spec.rewards)

    def act(
        self,
        observation: Observation,
        key: jax.Array,
        temperature: float | None = None,
        memory: jax.Array | None = None,
    ) -> PolicyOutput:
        """Act for every seat of a batch of games, by default at its own `temperature`.

        Pass each output's `memory` on to the next. It clears itself when a game begins.
        """
        keys = jax.random.split(key, len(observation.acts))
        temperature = self.temperature if temperature is None else temperature
        return Actor(self.network, self.params, temperature, memory).act(observation, keys)

    def actor(self) -> Actor:
        """What plays one batch of games with it, and keeps their memory."""
        return Actor(self.network, self.params, self.temperature)

    def make_env(self, name: str | None = None, overrides: Mapping[str, Any] | None = None) -> Env:
        """The env that it was trained on, or another that fits, with its run's settings."""
        settings = dict(self.config["env"])
        own = settings.pop("name")
        for key in ("lobby", "replays"):  # Its run has no say in what is contacted or written now.
            settings.pop(key, None)
        if name not in (None, own):  # A game and its real engine share most of their keys.
            other: Any = make_env(name, {})
            keys = vars(other) if other.spec.game == self.spec.game else ()
            settings = {key: value for key, value in settings.items() if key in keys}
        env = make_env(name or own, overrides or {}, settings)
        self.check_fits(env.spec)
        return env

    def variant_of(self, name: str) -> str:
        """The name of its own env if that extends the one called `name`, and otherwise `name`."""
        own = self.config["env"]["name"]
        extends = own in options("env") and issubclass(env_class(own), env_class(name))
        return own if extends else name

    def check_fits(self, spec: Spec) -> None:
        own = self.spec
        if (own.game, own.version) != (spec.game, spec.version):
            ours, theirs = (f"{each.game} (spec version {each.version})" for each in (own, spec))
            raise UserError(f"{self.name} is a policy for {ours}, not for {theirs}.")
        if other := [key for key, value in _layout(own).items() if value != _layout(spec)[key]]:
            problem = f"{self.name} was trained with other {' and '.join(other)} than this env has"
            raise UserError(f"{problem}. Give the env the settings of that policy's run.")


def _layout(spec: Spec) -> dict[str, Any]:
    """What gives weights their meaning. A policy brings its own priors, and rewards may differ."""
    seen = vars(replace(spec, secret_features=()))  # No action depends on secrets.
    features = [names for key, names in seen.items() if key.endswith("_features")]
    heads = [replace(head, prior=(), hints=()) for head in spec.heads]
    return {"features": features, "heads": heads}


def describe(spec: Spec, config: dict[str, Any]) -> dict[str, Any]:
    """The JSON that is stored beside the weights, from which `load` rebuilds a policy."""
    meta = {"spec": asdict(spec), "config": without_passwords(config)}
    return json.loads(json.dumps(meta))


def load(path: str | PathLike[str]) -> Policy:
    checkpoint = find_checkpoint(Path(path).expanduser())
    meta = read_meta(checkpoint)
    policy = from_meta(str(path), meta, read_item(checkpoint, "params"))
    update = meta.get("progress", meta).get("update")
    return replace(policy, checkpoint=as_named(path, checkpoint), update=update)


def from_meta(name: str, meta: dict[str, Any], params: Tree) -> Policy:
    try:
        heads = tuple(Head(**_tuples(head)) for head in meta["spec"]["heads"])
        spec = replace(Spec(**_tuples(meta["spec"])), heads=heads)
        return Policy(name, params, spec, meta["config"])
    except (KeyError, TypeError) as error:
        raise UserError(f"{name} does not describe an rtsjax policy.") from error


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
