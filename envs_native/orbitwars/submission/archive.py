"""A policy as a Kaggle submission: a tar.gz that plays where only NumPy is installed."""

import dataclasses
import hashlib
import json
import shutil
import tarfile
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.orbitwars import constants, standalone
from envs_native.orbitwars.kaggle.game import Game
from envs_native.orbitwars.kaggle.match_runner import KaggleMatchRunner
from envs_native.orbitwars.simulator import bare
from envs_native.orbitwars.standalone.observation import ParsedObservation, parse
from envs_native.orbitwars.standalone.player import PLAYER_COUNTS, NumpyPolicy, Runtime, noise_for
from rtsjax import portable
from rtsjax.arena import ratings
from rtsjax.arena.match import MatchSpec
from rtsjax.base.errors import UserError
from rtsjax.exporting.agreement import Agreement, Trial, compare
from rtsjax.exporting.formats import check_adapter, named_weights, origin, versions
from rtsjax.nets.config import Search
from rtsjax.nets.network import Network
from rtsjax.nets.weights import split_lora
from rtsjax.policy import Policy
from rtsjax.portable.lora import adapted
from rtsjax.portable.program import Program
from rtsjax.portable.quantize import load_weights, save_weights
from rtsjax.portable.trace import trace
from rtsjax.runtime import ops

from . import inference

LIMIT = 100 * 2**20  # Bytes that Kaggle accepts.
POSITIONS = 100  # At most so many of the trial game's are used to measure agreement.
ALONE = {"depth": 0}  # The keys of `search` for a policy that plays without it.
RUNTIME = Runtime(Program.load, load_weights, adapted)

MAIN = '''"""An Orbit Wars agent exported by rtsjax. It needs only NumPy."""

import sys
from pathlib import Path

from {package}.portable import lora, program, quantize
from {package}.standalone.player import Runtime, SubmissionPlayer

# Kaggle gives this file no __file__, and puts its folder on sys.path only while it loads.
folders = [Path(entry, "{package}") for entry in reversed(sys.path)]
runtime = Runtime(program.Program.load, quantize.load_weights, lora.adapted)
player = SubmissionPlayer(runtime, next(folder for folder in folders if folder.is_dir()))


def agent(observation, configuration=None):  # Kaggle plays the last callable.
    return player.act(observation, configuration)
'''


def write_submission(
    path: Path,
    policy: Policy,
    *,
    adapters: Mapping[int, Policy] | None = None,
    fallback: Policy | None,
    quantize: str | None,
) -> dict[int, Trial]:
    """Write the archive and try it out. Returns the trial games by their number of players.

    `adapters` are LoRA runs over `policy`, by the number of players that they are for.
    """
    adapters = adapters or {}
    policies = {"policy": policy} | ({"fallback": fallback.searching(ALONE)} if fallback else {})
    envs = {name: bare(each.make_env()) for name, each in policies.items()}
    with tempfile.TemporaryDirectory() as scratch, jax.enable_x64(True):
        package = Path(scratch, "agent")
        package.mkdir()
        bits = _save(package, "policy", policy, adapters=adapters, quantize=quantize)
        if fallback:
            _save(package, "fallback", fallback, adapters={}, quantize=quantize)
        if sum(file.stat().st_size for file in package.iterdir()) > LIMIT:
            _pack(package, path)  # Refuses before the slow work, unless compression makes it fit.

        example = parse(Game(0).observation(0))
        for name, each in policies.items():
            decide = partial(inference.decide, envs[name], each.network, each.search)
            memory = inference.blank_memory(each.network)
            noise = np.zeros(inference.noise_shape(each.network, each.search), np.float32)
            inputs = example, memory, noise, np.float32(0), np.int32(0)
            try:
                with ops.for_numpy(True):
                    program = trace(decide, each.params, *inputs)
            except NotImplementedError as error:
                raise UserError(
                    f"A submission has only NumPy, and cannot run {each.name}. {error} Write that "
                    "part with other operations, or export it as stablehlo."
                ) from error
            program.save(package / f"{name}.program.npz")
        specs = {name: dataclasses.asdict(each.spec) for name, each in policies.items()}
        plays = policies | {f"policy.adapter_{n}": each for n, each in adapters.items()}
        manifest = {
            **specs,
            **_identity(policy),
            "plays": {name: _identity(each) for name, each in plays.items()},
            "search": dataclasses.asdict(policy.search),
            "quantize": bits,
            "adapters": sorted(adapters),
            "versions": versions(),
        }
        (package / "manifest.json").write_text(json.dumps(manifest, indent=1))
        _copy_code(package)
        _pack(package, path)
        counts = PLAYER_COUNTS if adapters else PLAYER_COUNTS[:1]
        games = {players: _trial(envs["policy"], path, players) for players in counts}
        agreement = partial(_agreement, envs["policy"], NumpyPolicy(RUNTIME, package, "policy"))
        return {
            players: Trial(ending, agreement(adapters.get(players, policy), positions))
            for players, (ending, positions) in games.items()
        }


def _identity(policy: Policy) -> dict[str, Any]:
    return origin(policy) | {"temperature": policy.temperature}


def _save(
    package: Path, name: str, policy: Policy, adapters: Mapping[int, Policy], quantize: str | None
) -> str:
    """Write one copy of the base, and each adapter in float32. Returns the base's format."""
    trained = (each.base_format for each in adapters.values() or [policy])
    bits = quantize or next((each for each in trained if each != "fp32"), "fp32")
    base, own = split_lora(policy.params if adapters else policy.stored)
    if own:
        save_weights(package / f"{name}.adapter_all.npz", own, "fp32")
    for players, tuned in adapters.items():
        check_adapter(f"adapters.{players}", tuned, policy, bits)
        save_weights(package / f"{name}.adapter_{players}.npz", split_lora(tuned.stored)[1], "fp32")
    save_weights(package / f"{name}.weights.npz", named_weights(base), bits)
    return bits


def _copy_code(package: Path) -> None:
    """Whole folders, unchanged. Their imports are relative, so they work under any name."""
    (package / "__init__.py").touch()
    shutil.copyfile(constants.__file__, package / "constants.py")
    for folder in map(Path, (*portable.__path__, *standalone.__path__)):
        (package / folder.name).mkdir()
        for file in folder.glob("*.py"):
            shutil.copyfile(file, package / folder.name / file.name)


def _pack(package: Path, path: Path) -> None:
    """The package is named after its contents, so that unlike submissions can share a process."""
    digest = hashlib.sha256()
    for file in sorted(file for file in package.rglob("*") if file.is_file()):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    name = f"rtsjax_agent_{digest.hexdigest()[:12]}"
    main = package.with_name("main.py")
    main.write_text(MAIN.format(package=name))
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        archive.add(main, main.name, filter=_anonymous)
        archive.add(package, name, filter=_anonymous)
    if (size := path.stat().st_size) > LIMIT:
        raise UserError(
            f"The submission would take {size / 2**20:.1f} MiB, and Kaggle accepts "
            f"{LIMIT / 2**20:.0f} MiB. Choose fewer bits with quantize= (int8, nf5, nf4, nf3), "
            "or a smaller policy."
        )


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() else 0o644
    return member


def _trial(env: Any, archive: Path, players: int) -> tuple[str, list[ParsedObservation]]:
    """The ending and the positions of a game against `starter`, played in a process of its own."""
    seen: list[dict[str, Any]] = []
    match = MatchSpec(0, (0, *[1] * (players - 1)))
    with tempfile.TemporaryDirectory() as scratch:
        runner = KaggleMatchRunner(env, [archive, "starter"], Path(scratch))
        result = runner.play(match, seen.append)
    if result.faults:
        raise UserError(f"The submission failed its trial game: {result.faults[0].text}")
    verb = {1: "won", 0.5: "drew", 0: "lost"}[ratings.points(0, match, result)]
    launches = sum(len(turn.moves[0]) for turn in result.moves)
    ending = f"it {verb} against starter in {result.steps} turns, with {launches:,} launches"
    stride = -(-len(seen) // POSITIONS)
    return ending, [parse(each, runner.configuration) for each in seen[::stride]]


@jax.jit(static_argnums=(0, 1))
def _original(env: Any, network: Network, params: Any, **inputs: Any) -> tuple[Any, ...]:
    output = inference.decide(env, network, Search(), params, **inputs, depth=jnp.int32(0))
    return (output.action, output.acts), output.memory


def _agreement(
    env: Any, exported: NumpyPolicy, policy: Policy, positions: list[ParsedObservation]
) -> Agreement:
    """Of the policies alone. A search would turn any rounding into another line of play."""
    params = jax.device_put(policy.params)
    temperature = np.float32(policy.temperature)
    original = partial(_original, env, policy.network, params, temperature=temperature)
    memory = inference.blank_memory(policy.network)
    outputs = []
    for parsed in positions:
        noise = noise_for(parsed, inference.noise_shape(policy.network, Search()))
        output, memory = original(parsed=parsed, memory=memory, noise=noise)
        outputs.append(output)
    actions, acts = zip(*outputs, strict=True)
    theirs = [inference.TurnOutput(*exported(parsed)).action for parsed in positions]  # type: ignore[arg-type]
    return compare(np.array(actions), np.array(theirs), np.array(acts))
