"""A trained network, with what is needed to play it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from .base import imports
from .base.errors import UserError
from .base.passwords import without_passwords
from .config import build, env_class, flatten, former_settings, make_env, options, settings_of
from .config.envs import WRAPPERS
from .env import Env, Head, Observation, Spec, Tree, off_cluster
from .nets import inputs
from .nets.actor import Actor
from .nets.config import Model, Search
from .nets.network import Network, PolicyOutput
from .nets.weights import LORA, merge_lora
from .store.catalog import as_named, find_checkpoint, read_meta
from .store.checkpoints import read_item
from .store.run import CHECKPOINTS

SAME_SETTINGS = "Give the env the settings of that policy's run."


@dataclass(frozen=True, eq=False)
class Policy:
    name: str  # As the user gave it.
    stored: Tree  # The weights as they were saved, with any LoRA adapter unmerged.
    spec: Spec  # The spec of the env that it was trained on.
    config: dict[str, Any]  # The config of its run.
    checkpoint: str | None = None  # A name that stands for exactly these weights.
    update: int | None = None  # The update at which the weights were saved.
    columns: inputs.Columns = ()  # Its own features among an env's: see `for_env`.
    # The user's encoder and core, if it keeps those that it was trained with in this process.
    classes: tuple[Any, Any] = (None, None)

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

    @property
    def search(self) -> Search:
        """How its submission searches."""
        return build(Search, {}, self.config.get("search", {}), "search.")

    def searching(self, keys: Mapping[str, Any]) -> "Policy":
        """The same weights, with these keys of `search` changed."""
        search = build(Search, dict(keys), asdict(self.search), "search.")
        return replace(self, config=self.config | {"search": asdict(search)})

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
        encoder, core = self.classes
        own = {"columns": self.columns, "encoder_class": encoder, "core_class": core}
        return Network(model, "float32", self.spec.heads, self.spec.rewards, **own)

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
        own, shown = len(self.spec.entity_features), observation.entities.shape[-1]
        if own != shown and not self.columns:
            problem = f"{self.name} reads {own} features of an entity, and is shown {shown}"
            raise UserError(f"{problem}. Play `policy.make_env()`, or use `policy.for_env(env)`.")
        keys = jax.random.split(key, len(observation.acts))
        temperature = self.temperature if temperature is None else temperature
        return Actor(self.network, self.params, temperature, memory).act(observation, keys)

    def actor(self) -> Actor:
        """What plays one batch of games with it, and keeps their memory."""
        return Actor(self.network, self.params, self.temperature)

    def make_env(self, name: str | None = None, overrides: Mapping[str, Any] | None = None) -> Env:
        """The env that it was trained on, or another that fits, with its run's settings."""
        env = self.host_env(name, overrides or {})
        self.check_fits(env.spec)
        return env

    def host_env(self, name: str | None, overrides: Mapping[str, Any]) -> Env:
        """`make_env`, unchecked. If its own env adds features to the named one, it takes that."""
        settings = off_cluster(self.config["env"])
        own = settings.pop("name")
        for key in ("lobby", "replays"):  # Its run has no say in what is contacted or written now.
            settings.pop(key, None)
        if name and name != own:  # A game and its real engine share most of their keys.
            other = make_env(name, overrides)
            same_game = other.spec.game == self.spec.game
            if same_game and inputs.lacking(self.spec, other.spec):
                name = self.variant_of(name)
            if name != own:
                keys = {*settings_of(other), WRAPPERS} if same_game else ()
                settings = {key: value for key, value in settings.items() if key in keys}
        if vet := getattr(env_class(name or own), "vet_stored", None):
            vet(settings | dict.fromkeys(overrides))
        return make_env(name or own, overrides, former_settings(name or own) | settings)

    def variant_of(self, name: str) -> str:
        """The name of its own env if that extends the one called `name`, and otherwise `name`."""
        own = self.config["env"]["name"]
        known = own in options("env") or imports.is_path(own)
        return own if known and issubclass(env_class(own), env_class(name)) else name

    def for_env(self, env: Env) -> "Policy":
        """The same policy for an env that has its features among others. It sees just its own."""
        self.check_game(env.spec)
        self._check_heads(env.spec)
        if lacking := inputs.lacking(self.spec, env.spec):
            names = ", ".join(lacking[:5]) + ", ..." * (len(lacking) > 5)
            raise UserError(
                f"{self.name} was trained with other features than this env has, which lacks "
                f"{names}. {SAME_SETTINGS}"
            )
        columns = inputs.match(self.spec, env.spec)
        return self if columns == self.columns else replace(self, columns=columns)

    def check_fits(self, spec: Spec) -> None:
        """Refuse an env whose game, heads or features are not exactly its own."""
        self.check_game(spec)
        self._check_heads(spec)
        kinds = [kind for field, kind in inputs.NAMES.items() if field != "secrets"]
        if any(getattr(self.spec, kind) != getattr(spec, kind) for kind in kinds):
            problem = f"{self.name} was trained with other features than this env has"
            raise UserError(f"{problem}. {SAME_SETTINGS}")

    def check_game(self, spec: Spec) -> None:
        own = self.spec
        if (own.game, own.version) != (spec.game, spec.version):
            ours, theirs = (f"{each.game} (spec version {each.version})" for each in (own, spec))
            raise UserError(f"{self.name} is a policy for {ours}, not for {theirs}.")

    def _check_heads(self, spec: Spec) -> None:
        """A policy brings its own priors."""
        own, other = ([replace(h, prior=(), hints=()) for h in s.heads] for s in (self.spec, spec))
        if own != other:
            problem = f"{self.name} was trained with other heads than this env has"
            raise UserError(f"{problem}. {SAME_SETTINGS}")


def describe(spec: Spec, config: dict[str, Any]) -> dict[str, Any]:
    """The JSON that is stored beside the weights, from which `load` rebuilds a policy."""
    meta = {"spec": asdict(spec), "config": without_passwords(config)}
    return json.loads(json.dumps(meta))


def load(path: str | PathLike[str]) -> Policy:
    checkpoint = find_checkpoint(Path(path).expanduser())
    meta = read_meta(checkpoint)
    policy = from_meta(str(path), meta, read_item(checkpoint, "params"))
    folder = checkpoint.parents[1] if checkpoint.parent.name == CHECKPOINTS else checkpoint
    for name in _code_named_by(policy.config):
        imports.refuse_code_in(folder, name)
    update = meta.get("progress", meta).get("update")
    return replace(policy, checkpoint=as_named(path, checkpoint), update=update)


def _code_named_by(config: dict[str, Any]) -> list[str]:
    """Whatever in its env and its model could name a module."""
    values = flatten({part: config.get(part, {}) for part in ("env", "model")}).values()
    items = (each for value in values for each in (value if isinstance(value, list) else [value]))
    return [each for each in items if isinstance(each, str)]


def from_meta(name: str, meta: dict[str, Any], params: Tree) -> Policy:
    try:
        heads = tuple(Head(**_tuples(head)) for head in meta["spec"]["heads"])
        spec = replace(Spec(**_tuples(meta["spec"])), heads=heads)
        return Policy(name, params, spec, meta["config"])
    except (KeyError, TypeError) as error:
        raise UserError(f"{name} does not describe an rtsjax policy.") from error


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
