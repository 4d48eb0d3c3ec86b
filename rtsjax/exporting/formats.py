"""The export formats. Each is a row of `FORMATS`: a function that writes a policy at a path,
tries out what it wrote, and returns the lines to print."""

import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base import Tree
from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.outputs import atomic_output
from rtsjax.config import env_settings
from rtsjax.env import Observation, action_shape, named_leaves, observation_shapes, of_the_game
from rtsjax.learn.config import MINIBATCH_KEYS
from rtsjax.nets import weights
from rtsjax.nets.actor import Forward
from rtsjax.policy import Policy, describe, load
from rtsjax.portable.quantize import roundtrip
from rtsjax.runtime import setup
from rtsjax.store.checkpoints import Checkpoints
from rtsjax.store.run import CHECKPOINTS

from . import agreement
from .config import Export

STABLEHLO_VERSION = 1


def export(config: Export, policy: Policy | None = None) -> Path:
    """What `rtsjax.export` does. A `policy` stands in for the one that `config.run` names."""
    check_choice("format", config.format, FORMATS)
    out = Path(config.out).expanduser()
    with setup.on_cpu(), atomic_output(out, "out") as draft:
        policy = (policy or load(config.run)).at(config.temperature).searching(config.search)
        check_weights(policy, config.quantize or "fp32")
        findings = FORMATS[config.format](draft, policy, config)
    size = sum(file.stat().st_size for file in (out, *out.rglob("*")) if file.is_file())
    print(f"Wrote {out}: {size / 2**20:.2f} MiB ({size:,} bytes).")
    print(f"It holds {policy}.", *findings, sep="\n")
    return out


def export_orbax(path: Path, policy: Policy, config: Export) -> list[str]:
    write_orbax(path, policy, config.quantize or "fp32")
    copy = load(path)
    if jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), policy.params, copy.params)):
        return ["Its weights are identical to that checkpoint's."]
    return [f"Agreement: {agreement.measure(policy, agreement.from_noise(copy))}."]


def export_stablehlo(path: Path, policy: Policy, config: Export) -> list[str]:
    write_stablehlo(path, policy, config.quantize or "fp32")
    return [f"Agreement: {agreement.measure(policy, read_stablehlo(path))}."]


def export_kaggle(path: Path, policy: Policy, config: Export) -> list[str]:
    """A submission, which plays a trial game for each policy that it holds."""
    env = policy.make_env()
    if not isinstance(tools := env.tools(), SubmissionTools):
        raise UserError(f"format=kaggle is for a Kaggle competition, and {env.spec.game} has none.")
    for players in config.adapters:
        check_choice("N in adapters.N", players, [*map(str, policy.spec.player_counts)])
    adapters = {int(n): load(run).at(config.temperature) for n, run in config.adapters.items()}
    fallback = load(config.fallback).at(config.temperature) if config.fallback else None
    for tuned in adapters.values():
        tuned.check_fits(policy.spec)
    if fallback:
        fallback.check_game(policy.spec)  # It brings its own features.
    for each in filter(None, (fallback, *adapters.values())):
        check_weights(each, config.quantize or "fp32")
    trials = tools.write_submission(
        path, policy, adapters=adapters, fallback=fallback, quantize=config.quantize
    )
    lines = [f"Adapter for {players} players: {each}." for players, each in adapters.items()]
    if (search := policy.search).depth:
        lines.append(f"It searches {search}. The temperature counts only when it has no time to.")
    if fallback:
        lines.append(f"Fallback: {fallback}.")
    lines += env_settings.describe(env_settings.changes(policy.config["env"]["name"], env))
    for players, trial in trials.items():
        lines.append(f"Trial game of {players} players: {trial.ending}.")
        lines.append(f"Agreement in it: {trial.agreement}.")
    return lines


FORMATS = {"orbax": export_orbax, "stablehlo": export_stablehlo, "kaggle": export_kaggle}


@runtime_checkable
class SubmissionTools(Protocol):
    """What a game's `Tools` add for `format=kaggle`."""

    def write_submission(
        self,
        path: Path,
        policy: Policy,
        *,
        adapters: Mapping[int, Policy],
        fallback: Policy | None,
        quantize: str | None,
    ) -> dict[int, agreement.Trial]:
        """Write an entry for the game's competition, and try it out. Keys are player counts."""


def versions() -> dict[str, str]:
    try:
        own = metadata.version("rtsjax")
    except metadata.PackageNotFoundError:  # Run from a checkout that is not installed.
        own = "unknown"
    return {"rtsjax": own, "jax": jax.__version__, "numpy": np.__version__}


def origin(policy: Policy) -> dict[str, Any]:
    """Which checkpoint of its run an export holds. No path goes into an export."""
    saved = None if policy.update is None else f"{CHECKPOINTS}/{policy.update}"
    return {"checkpoint": saved, "update": policy.update}


def named_weights(params: Tree) -> dict[str, np.ndarray]:
    """The leaves by path, in the order of `jax.tree.leaves`."""
    return {name: np.asarray(leaf) for name, leaf in named_leaves(params, "/").items()}


def check_weights(policy: Policy, quantize: str) -> None:
    limit = np.finfo(np.float16 if quantize == "fp16" else np.float32).max
    for name, tensor in named_weights(policy.params).items():
        if not (np.abs(tensor) <= limit).all():
            problem = f"{name} holds NaN or a value beyond {limit:g}"
            raise UserError(f"{policy.name} has diverged: {problem}. Export an earlier checkpoint.")


def check_adapter(key: str, tuned: Policy, base: Policy, quantize: str) -> None:
    """Refuse `tuned` unless its adapter fits `base`, when that is stored as `quantize`."""
    under, adapter = weights.split_lora(tuned.stored)
    if not adapter:
        raise UserError(
            f"{key}={tuned.name} holds no adapter. Name a run that was trained with lora.rank=R, "
            "or one of its checkpoints. An export has its adapter folded in."
        )
    own = weights.by_name(under)
    bits = tuned.base_format
    if base.network.model.differences(tuned.network.model) or not all(
        own[name].shape == leaf.shape and np.allclose(own[name], roundtrip(leaf, bits), 1e-6, 1e-7)
        for name, leaf in weights.by_name(base.params).items()
        if name in own and not weights.of_critic(name)
    ):
        raise UserError(
            f"{key}={tuned.name} was trained over other weights than run={base.name}. Give as "
            f"run= the very checkpoint that it started from (init={tuned.config['init']}), or "
            "export it alone."
        )
    if bits not in ("fp32", quantize):
        raise UserError(
            f"{key}={tuned.name} was trained with lora.quantize={bits}, so its base cannot be "
            f"stored as {quantize}. Use quantize={bits}, with adapters that were all trained so."
        )


def rounded(stored: Tree, quantize: str) -> Tree:
    """The float32 values that the weights have after being quantised.

    An adapter is folded in afterwards, since rounding would undo most of its small changes.
    """
    base, _ = weights.split_lora(stored)
    return weights.merge_lora(stored | jax.tree.map(lambda leaf: roundtrip(leaf, quantize), base))


def write_orbax(path: Path, policy: Policy, quantize: str = "fp32") -> None:
    """A checkpoint that holds the weights, the spec and their settings, and nothing of the run."""
    config = {"env": of_the_game(policy.config["env"]), "model": policy.config["model"]}
    config |= {"temperature": policy.temperature, "search": asdict(policy.search)}
    if algo := policy.config.get("algo"):  # They set the rate at which `init=` goes on from it.
        config["algo"] = {key: algo[key] for key in MINIBATCH_KEYS}
    meta = describe(policy.spec, config) | origin(policy)
    meta |= {"quantize": quantize, "versions": versions()}
    with tempfile.TemporaryDirectory(dir=path.parent) as run:
        with Checkpoints(Path(run), keep=2) as checkpoints:
            checkpoints.save(0, {"params": rounded(policy.stored, quantize)}, meta, None)
        Path(run, CHECKPOINTS, "0").rename(path)


def write_stablehlo(path: Path, policy: Policy, quantize: str = "fp32") -> None:
    """`(observation, noise, temperature[, memory])` to the fields of `PolicyOutput`, in a dict."""
    apply = partial(policy.network.apply, {"params": rounded(policy.stored, quantize)})

    def act(observation: Tree, noise: jax.Array, temperature: Any, memory: Tree = None) -> Any:
        # Mapped, so that the network never meets the symbolic size.
        mapped: Any = jax.vmap(partial(apply, temperature=temperature))
        output = mapped(Observation(**observation), noise=noise, memory=memory)._asdict()
        output["parts"] = output.pop("component_values")  # The format fixes its keys.
        del output["embeddings"], output["ownership"]
        return output

    # The artifact has no room for metadata, but it keeps its function's name.
    stamp = f"{policy.spec.game}_v{policy.spec.version}_rtsjax_{versions()['rtsjax']}"
    stamp += f"_jax_{jax.__version__}_temperature_{policy.temperature:g}"
    if policy.update is not None:
        stamp += f"_checkpoint_{policy.update}"
    act.__name__ = f"{stamp}_{quantize}_format{STABLEHLO_VERSION}"
    one = observation_shapes(policy.make_env())
    batch = jax.export.symbolic_shape("games")
    view, memory = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((*batch, *leaf.shape[1:]), leaf.dtype),
        (one, policy.network.blank_memory(one)),
    )
    noise = jax.ShapeDtypeStruct(action_shape(policy.spec.heads, view), jnp.float32)
    exporter = jax.export.export(jax.jit(act), platforms=("cpu", "cuda", "tpu"))
    exported = exporter(given_fields(view), noise, np.float32(0), *jax.tree.leaves(memory))
    path.write_bytes(exported.serialize())


def read_stablehlo(path: Path) -> Forward:
    """The artifact, as a function from noise to an action and the next memory."""
    call = jax.jit(jax.export.deserialize(bytearray(path.read_bytes())).call)

    def forward(view: Observation, noise: Any, temperature: Any, memory: Tree) -> agreement.Sampled:
        output = call(given_fields(view), noise, temperature, *jax.tree.leaves(memory))
        return agreement.Sampled(output["action"], output["memory"])

    return forward


def given_fields(view: Observation) -> dict[str, Tree]:
    fields = view._replace(secrets=None)._asdict()
    return {name: value for name, value in fields.items() if value is not None}
