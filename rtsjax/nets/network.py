"""The one network: an encoder, a core, the spec's heads in order, and a critic."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.env import Head, Observation, Occupancy, Tree, action_shape, join_action, split_action

from . import autoencoder, categorical, custom, picks, subsets
from .cores import CORES, Core
from .encoders import ENCODERS
from .grids import Crop, ResNet
from .heads import HEADS, OUTPUT_INIT_SCALE, Targets
from .inputs import Columns, select
from .layers import Layer, init_params, relu
from .packing import Layout, Padded, decide_packed, ownership
from .weights import CRITIC, HEAD, by_name, matches, merge_lora, nested

OWNERSHIP_INIT_SCALE = 0.3
ELIMINATED = -30  # The logit of a seat that has left the game, as an entity's future owner.


class PolicyOutput(NamedTuple):
    """Leading axes are those of the observation."""

    action: jax.Array  # int32 [V, S, columns]; 0 in a head that is not used
    log_prob: jax.Array  # [V, S]: of the slot's whole action
    log_probs: dict[str, jax.Array]  # [V, options, S] by head, given the earlier choices
    used: dict[str, jax.Array]  # bool [V, S] by head
    value: jax.Array  # [P]: the expected return
    win_logit: jax.Array  # [P]: the log-odds of winning
    memory: jax.Array | None = None  # [V, Q, ...]: the core's state, for the next step
    component_values: dict[str, jax.Array] | None = None  # [P] by reward, adding up to `value`
    embeddings: tuple[jax.Array, jax.Array] | None = (
        None  # [V, N, width] and [V, Q, width], if asked
    )
    ownership: jax.Array | None = None  # [V, 1 + Q, N]: log-chances of nobody and of each seat


class Network(Layer):
    heads: tuple[Head, ...]
    rewards: tuple[str, ...] = ()
    occupancy: Occupancy | None = None  # With it, training packs the entities: see `packing`.
    columns: Columns = ()  # In an env with more features than it was trained on: those to read.
    # The user's classes that `model` names. A class that is defined anew makes another network.
    encoder_class: type[nn.Module] | None = None
    core_class: type[nn.Module] | None = None

    def __post_init__(self) -> None:
        self.encoder_class = self.encoder_class or custom.module_class(self.model, "encoder")
        self.core_class = self.core_class or custom.module_class(self.model, "core")
        super().__post_init__()

    @property
    def users_layers(self) -> list[str]:
        """Those whose first weights and dtypes are not ours to choose."""
        return ["encoder"] * bool(self.encoder_class) + ["core/cell"] * bool(self.core_class)

    @property
    def recurrent(self) -> bool:
        return self.model.core != "none"

    @nn.compact
    def __call__(
        self,
        view: Observation,
        *,
        noise: jax.Array | None = None,
        action: jax.Array | None = None,
        temperature: jax.Array | float = 1.0,
        memory: jax.Array | None = None,
        layout: Layout | None = None,
        embed: bool = False,
    ) -> PolicyOutput:
        """Score `action`, or sample one from `noise`: uniform numbers in the action's shape.

        `memory` is the output of the step before. If `view` has one more leading axis than it,
        that axis is time.
        """
        view = select(view, self.columns)
        with jax.named_scope("encoder"):
            view, cells = self._encode_images(view)
        layout = layout or Padded(view, self.occupancy and self.occupancy.most)
        entities, seats = self._encode(view, layout)
        if self.recurrent:
            before: Tree = self.blank_memory(view) if memory is None else memory
            core = self._core(name="core")
            entities, seats, memory = core(view, layout.unpack(entities), seats, before)
            entities = layout.pack(entities)
        assert noise is not None or action is not None, "Give either noise or an action."
        with jax.named_scope("heads"):
            given = split_action(self.heads, view, noise if action is None else action)
            given = jax.tree.map(layout.pack_slots, given)
            targets = Targets(entities, layout.candidate_rows, layout.slots.pairs, cells)
            sample_at = temperature if action is None else None
            outputs = self._run_heads(layout.slots, targets, given, temperature=sample_at)
            columns, log_prob, log_probs, used = jax.tree.map(layout.unpack_slots, outputs)
            secrets = view.secrets if self.model.secrets else None
            value, win_logit, parts = self._critic(seats, secrets)
        action = join_action(self.heads, columns)
        output = PolicyOutput(action, log_prob, log_probs, used, value, win_logit, memory, parts)
        if self.model.ownership:
            output = output._replace(ownership=self._ownership(view, layout, entities, seats))
        return output._replace(embeddings=(layout.unpack(entities), seats)) if embed else output

    @nn.nowrap
    def _encode(self, view: Observation, layout: Layout) -> tuple[jax.Array, jax.Array]:
        if not self.encoder_class:
            return ENCODERS[self.model.encoder](self.model, self.dtype, name="encoder")(
                view, layout
            )
        with jax.named_scope("encoder"):
            entities, seats = custom.encode(self.encoder_class, self.model, self.dtype, view)
        return layout.pack(entities), seats

    @nn.nowrap
    def _core(self, **place: Any) -> Core:
        if self.core_class:
            return custom.CellCore(self.model, self.dtype, self.core_class, **place)
        return CORES[self.model.core](self.model, self.dtype, **place)

    @nn.nowrap
    def _encode_images(self, view: Observation) -> tuple[Observation, jax.Array | None]:
        """Give every seat the images' summaries as further features. Also returns the cells."""
        cells = None
        summaries = []
        if view.grid is not None:
            latent = self._encode_tiles(view.tiles)
            cells, summary = ResNet(self.model, self.dtype, name="grid")(view.grid, latent)
            summaries.append(summary)
        if view.crop is not None:
            summaries.append(Crop(self.model, self.dtype, name="crop")(view.crop))
        if summaries:
            shared = [each[..., None, :].repeat(view.seated.shape[-1], -2) for each in summaries]
            view = view._replace(seats=jnp.concatenate([view.seats, *shared], axis=-1))
        return view, cells

    @nn.nowrap
    def _run_heads(
        self,
        view: Observation,
        targets: Targets,
        given: dict[str, jax.Array],
        temperature: jax.Array | float | None,
    ) -> tuple[Tree, ...]:
        """Each head's part of the action is `given`, or with a temperature, its noise."""
        slots = targets.entities[..., : view.acts.shape[-1], :]
        context = self.dense(slots, 2 * self.model.head_width, "slot")
        columns: dict[str, jax.Array] = {}
        log_probs: dict[str, jax.Array] = {}
        used: dict[str, jax.Array] = {}
        log_prob = jnp.zeros(view.acts.shape, jnp.float32)

        def choose(head: Head, logits: Any) -> jax.Array:
            nonlocal log_prob
            name = head.name
            used[name], mask = head.allows(view, columns)
            if head.prior:
                prior = np.pad(np.array(head.prior, "f"), (0, logits.shape[-2] - len(head.prior)))
                logits += prior[:, None]
            if head.picks:
                ranks, own_log_prob, log_probs[name] = picks.sample_or_score(
                    logits, mask, given[name], limit=head.picks, temperature=temperature
                )
                choice = ranks > 0
                columns[name] = used[name][..., None, :] * ranks
            elif head.kind == "subset":
                if temperature is None:
                    choice = given[name] > 0
                else:
                    choice = subsets.sample(logits, mask, given[name], temperature)
                log_probs[name] = subsets.normalise(logits, mask, choice)
                own_log_prob = subsets.log_prob(log_probs[name], choice)
                columns[name] = (used[name][..., None, :] & choice).astype(jnp.int32)
            else:
                log_probs[name] = categorical.normalise(logits, mask)
                if temperature is None:
                    choice = _option(head, given[name], view)
                else:
                    choice = categorical.sample(log_probs[name], given[name], temperature)
                own_log_prob = categorical.log_prob(log_probs[name], choice)
                columns[name] = jnp.where(used[name], _column(head, choice, view), 0)
            log_prob += jnp.where(used[name], own_log_prob, 0)
            return choice

        for head in self.heads:
            module = HEADS[head.kind](self.model, self.dtype, head, name=HEAD + head.name)
            embedding = module(context, targets, partial(choose, head))
            context += jnp.where(used[head.name][..., None], embedding, 0)
        return columns, log_prob, log_probs, used

    @nn.nowrap
    def _encode_tiles(self, tiles: jax.Array | None) -> jax.Array | None:
        """A policy that was made without the tiles ignores them."""
        trained = self.has_variable("params", autoencoder.NAME)
        if tiles is None and trained:
            raise UserError("This policy reads the map's tiles. Add env.tiles=true.")
        if tiles is None or not (trained or self.is_initializing()):
            return None
        return autoencoder.Encoder(self.model, self.dtype, name=autoencoder.NAME)(tiles)

    @nn.nowrap
    def _critic(self, seats: jax.Array, secrets: jax.Array | None) -> tuple[Tree, ...]:
        hidden = self.dense(seats, self.model.width, CRITIC)
        hidden = relu(hidden + self.optional_embedding(secrets, f"{CRITIC}_secrets"))

        def outputs(count: int, name: str) -> tuple[jax.Array, ...]:
            found = self.dense(hidden, count, f"{CRITIC}_{name}", scale=OUTPUT_INIT_SCALE)
            found = found.astype(jnp.float32)
            return jnp.unstack(found.reshape(*found.shape[:-3], -1, count), axis=-1)

        value, win_logit = outputs(2, "out")
        if self.model.values == "total":
            return value, win_logit, None
        parts = {name: outputs(1, f"of_{name}")[0] for name in self.rewards}
        return sum(parts.values()), win_logit, parts

    @nn.nowrap
    def _ownership(
        self, view: Observation, layout: Layout, entities: jax.Array, seats: jax.Array
    ) -> jax.Array:
        """Each entity attends to the seats. It has logits of its own for nobody and its owner."""
        width = self.model.head_width
        queries = self.dense(entities, width + 2, f"{CRITIC}_owned", scale=OWNERSHIP_INIT_SCALE)
        keys = self.dense(seats, width, f"{CRITIC}_owner", scale=OWNERSHIP_INIT_SCALE)
        queries, stays, nobody = jnp.split(layout.unpack(queries).mT, [width, width + 1], axis=-2)
        logits = keys @ queries + ownership(view, self.dtype).mT * stays
        logits = jnp.where(view.seated[..., None], logits, ELIMINATED)
        return jax.nn.log_softmax(jnp.concatenate([nobody, logits], axis=-2, dtype="float32"), -2)

    @nn.nowrap
    def blank_memory(self, view: Observation) -> jax.Array | None:
        """What a policy starts with, or None if it has no core. `view` may be just shapes."""
        return self.memory_for(view.seated.shape)

    @nn.nowrap
    def memory_for(self, seats: tuple[int, ...]) -> jax.Array | None:
        """`blank_memory`, from the shape of `Observation.seated`."""
        if not self.recurrent:
            return None
        return jnp.zeros((*seats, self._core(parent=None).size()), jnp.float32)

    @nn.nowrap
    def initial_params(self, seed: int, view: Observation) -> Tree:
        """Random weights. `view` may be just shapes."""
        blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), view)
        variables = _init(self, np.uint32(seed), blank)
        if others := variables.keys() - {"params"}:
            raise UserError(
                f"The network has the flax collection `{min(others)}`, and only `params` are "
                "trained and stored. Do without such state, as with LayerNorm for BatchNorm."
            )
        return init_params(variables["params"], seed, finished=self.users_layers)

    @nn.nowrap
    def ready(self, params: Tree) -> Tree:
        """Weights for many calls: with LoRA merged, and in the dtype that the layers compute in."""

        def cast(name: str, leaf: jax.Array) -> jax.Array:
            ours = name.endswith(("/kernel", "/bias")) and not matches(name, self.users_layers)
            return leaf.astype(self.dtype) if ours else leaf

        weights = by_name(merge_lora(params))
        return nested({name: cast(name, leaf) for name, leaf in weights.items()})

    @nn.nowrap
    def act(
        self,
        params: Tree,
        view: Observation,
        keys: jax.Array,
        temperature: jax.Array | float = 1.0,
        memory: jax.Array | None = None,
    ) -> PolicyOutput:
        """Sample, with one key per game."""
        shape = action_shape(self.heads, view)[1:]
        noise = jax.vmap(lambda key: jax.random.uniform(key, shape, jnp.float32))(keys)
        return self.decide(params, view, noise, temperature, memory)

    @nn.nowrap
    def decide(
        self,
        params: Tree,
        view: Observation,
        noise: jax.Array,
        temperature: jax.Array | float,
        memory: jax.Array | None,
    ) -> PolicyOutput:
        """Sample, from uniform numbers in the action's shape."""
        apply: Any = partial(self.apply, {"params": merge_lora(params)}, view)
        decide = partial(apply, noise=noise, temperature=temperature, memory=memory)
        return decide_packed(self.occupancy, view, decide) if self.occupancy else decide()

    @nn.nowrap
    def score(
        self,
        params: Tree,
        view: Observation,
        action: jax.Array,
        memory: jax.Array | None = None,
        layout: Layout | None = None,
        embed: bool = False,
    ) -> PolicyOutput:
        apply: Any = partial(self.apply, {"params": merge_lora(params)})
        return apply(view, action=action, memory=memory, layout=layout, embed=embed)


@jax.jit(static_argnums=0)
def _init(network: Network, seed: jax.Array, view: Observation) -> Tree:
    noise = jnp.zeros(action_shape(network.heads, view), jnp.float32)
    return network.init(jax.random.key(seed), view, noise=noise)


def _column(head: Head, option: jax.Array, view: Observation) -> jax.Array:
    """An action names a pointer's entity, not its place among the candidates."""
    if head.kind != "pointer":
        return option
    chosen = categorical.one_hot(option - 1, view.candidates.shape[-2])
    return jnp.where(chosen, view.candidates + 1, 0).sum(axis=-2, dtype=jnp.int32)


def _option(head: Head, column: jax.Array, view: Observation) -> jax.Array:
    if head.kind != "pointer":
        return column
    options = jnp.arange(1, 1 + view.candidates.shape[-2], dtype=jnp.int32)[:, None]
    return jnp.where(view.candidates + 1 == column[..., None, :], options, 0).max(axis=-2)
