"""What a run takes from earlier ones: its first weights, and copies of policies."""

from pathlib import Path
from typing import Any

import numpy as np

from rtsjax.base.errors import UserError, check_choice
from rtsjax.env import Env, Spec, Tree, observation_shapes
from rtsjax.learn import terms
from rtsjax.nets import autoencoder, inputs, weights
from rtsjax.nets.network import Network
from rtsjax.policy import Policy, describe, load
from rtsjax.runtime import distributed
from rtsjax.store.catalog import as_named, find_checkpoint, read_meta, saved_config
from rtsjax.store.checkpoints import Checkpoints, read_item
from rtsjax.store.run import has_checkpoint, read_config
from rtsjax.store.stored import Misfit, conform
from rtsjax.tiles import FootageEnv

from .config import PolicyRun

POLICIES = "policies"  # In a run folder.
FIRST_ONLY = ("init", "init_heads", "init_optimizer", "autoencoder")  # Keys that a resume ignores.


def resumes(config: PolicyRun) -> bool:
    return has_checkpoint(Path(config.run_dir).expanduser())


def resolve_env_config(config: PolicyRun, env: Env) -> None:
    """Fix what the env leaves to its engine, as the run began with it or as `init` had it.

    A run that resumes also keeps the record of what it began from.
    """
    if resumes(config):
        earlier = read_config(Path(config.run_dir).expanduser())
        for key in ("init", "autoencoder"):
            if (given := getattr(config, key)) not in (None, earlier.get(key)):
                raise UserError(
                    f"{config.run_dir} holds a run that did not begin from {key}={given}. Choose "
                    "another run_dir to start afresh, or resume it with the command that began it."
                )
        vars(config).update({key: earlier[key] for key in FIRST_ONLY if key in earlier})
    else:
        earlier = saved_config(config.init) if config.init else {}
    config.env |= env.settle(earlier.get("env", {}))


def initial_params(config: PolicyRun, env: Env, network: Network) -> Tree:
    """Random weights, with those of `init` and then of `autoencoder` in their places.

    A run that resumes needs neither.
    """
    if config.model.messages and not env.spec.pair_features:
        raise UserError(f"model.messages: {env.spec.game} has no features of pairs.")
    view = observation_shapes(env)
    params = network.initial_params(config.seed, view)
    params |= terms.initial_params(config.algo, network, params, view, config.seed)
    new = not resumes(config)
    if new and config.init:
        params = _load_matching(config, env, network, fresh=params)
    if new and config.autoencoder:
        params |= {autoencoder.NAME: _encoder(config.autoencoder, env)}
    base_names = [*weights.by_name(params)]
    if config.lora.rank:
        for name in config.lora.heads or ():
            check_choice("each of lora.heads", name, [head.name for head in env.spec.heads])
        params = weights.add_lora(params, config.lora, config.seed)
    weights.check_patterns("algo.freeze", config.algo.freeze, base_names)
    if not weights.trainable(params, config.algo.freeze):
        raise UserError("algo.freeze leaves no weight to train.")
    if config.model.secrets and not env.spec.secret_features:
        raise UserError(f"model.secrets: {env.spec.game} has no features for the critic only.")
    return params


def _encoder(run: str, env: Env) -> Tree:
    if not env.spec.tile_structures:
        way = "Add env.tiles=true." if isinstance(env, FootageEnv) else "Leave the key out."
        raise UserError(f"autoencoder= needs the map's tiles, which this env does not show. {way}")
    params, checkpoint = load_autoencoder("autoencoder", run, env.spec)
    print(f"Taking the map's encoder from {checkpoint}.")
    return params[autoencoder.NAME]


def describe_autoencoder(spec: Spec) -> dict[str, Any]:
    """What gives its weights their meaning, for a checkpoint's JSON."""
    return {"autoencoder": {"game": spec.game, "structures": list(spec.tile_structures)}}


def load_autoencoder(key: str, run: str, spec: Spec) -> tuple[Tree, str]:
    """Both halves, from the run that `key` names, and the name of their checkpoint."""
    checkpoint = find_checkpoint(Path(run))
    if "autoencoder" not in (meta := read_meta(checkpoint)):
        raise UserError(f"{key}={run} holds no autoencoder. Name a run_dir of rtsjax.pretrain.")
    if (theirs := meta["autoencoder"]) != describe_autoencoder(spec)["autoencoder"]:
        raise UserError(
            f"{key}={run} was trained on the tiles of {theirs['game']}, with "
            f"{', '.join(theirs['structures'])}. Pretrain one for this env."
        )
    return read_item(checkpoint, "params"), as_named(run, checkpoint)


def _load_matching(config: PolicyRun, env: Env, network: Network, fresh: Tree) -> Tree:
    """Layers that `init` lacks stay fresh, if they are critics or begin by adding nothing.

    Features that it lacks get zero weight.
    """
    source = load(str(config.init)).for_env(env)
    if changed := network.model.differences(theirs := source.network.model):
        keys = " ".join(f"model.{key}={getattr(theirs, key)}" for key in changed)
        raise UserError(
            f"init={config.init} was trained with {keys}. "
            "Leave out `model` and its keys to take that policy's."
        )
    if autoencoder.NAME in source.params and autoencoder.NAME not in fresh:
        raise UserError(f"init={config.init} reads the map's tiles. Add env.tiles=true.")
    for image in ("grid_features", "crop_features"):
        if getattr(env.spec, image) and not getattr(source.spec, image):
            raise UserError(f"init={config.init} has no layers for this env's {image}.")
    print(f"Starting from {source.origin}.")
    own = weights.by_name(fresh)
    for name, leaf in weights.by_name(source.params).items():
        if name not in own or (name.startswith(weights.HEAD) and not config.init_heads):
            continue
        if source.columns:
            users = network.encoder_class and weights.matches(name, ["encoder"])
            widened = inputs.widened_by_shape if users else inputs.widened
            leaf = widened(name, np.asarray(leaf), own[name].shape, source.spec, env.spec)
        if own[name].shape == np.shape(leaf):
            own[name] = leaf
        elif weights.matches(name, network.users_layers):
            shapes = f"{list(np.shape(leaf))} there, and {list(own[name].shape)} here"
            raise UserError(f"init={config.init} does not fit: {name} has the shape {shapes}.")
    return weights.nested(own)


def initial_opt_state(config: PolicyRun, shapes: Tree) -> Tree:
    """The optimiser's state in `init`, or None unless the config asks for it."""
    if not (config.init and config.init_optimizer) or resumes(config):
        return None
    checkpoint = find_checkpoint(Path(config.init))
    found = read_item(checkpoint, "optimizer") if (checkpoint / "optimizer").is_dir() else None
    try:
        return conform(found, shapes)
    except Misfit:
        raise UserError(
            f"init_optimizer=true needs a checkpoint that trained the same weights with the same "
            f"algo.optimizer, and {checkpoint} is not one. Leave the key out."
        ) from None


def save_policy(run: Path, name: str, policy: Policy) -> None:
    """Store a policy in a run folder, in place of any by that name. Every process calls this."""
    folder = run / POLICIES / name
    meta = describe(policy.spec, policy.config) | {"update": policy.update}
    number = distributed.on_main_process(
        lambda: 1 + int(find_checkpoint(folder).name) if has_checkpoint(folder) else 0
    )
    with Checkpoints(folder, keep=1) as checkpoints:  # The old one goes once this is whole.
        checkpoints.save(number, {"params": policy.stored}, meta, score=None)
    distributed.gather(None)  # The first process has published it.
