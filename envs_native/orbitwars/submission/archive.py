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
import numpy as np

from envs_native.orbitwars.constants import BODIES
from envs_native.orbitwars.kaggle.game import Game
from envs_native.orbitwars.kaggle.match_runner import KaggleMatchRunner
from rtsjax import portable
from rtsjax.arena import ratings
from rtsjax.arena.match import MatchSpec
from rtsjax.base.errors import UserError
from rtsjax.exporting.agreement import Agreement, Trial, compare
from rtsjax.exporting.formats import check_adapter, named_weights, origin, versions
from rtsjax.nets.network import Network
from rtsjax.nets.weights import split_lora
from rtsjax.policy import Policy
from rtsjax.portable.quantize import save_weights
from rtsjax.portable.trace import trace

from . import inference, observation
from .player import PLAYER_COUNTS, Brain, noise_for

LIMIT = 100 * 2**20  # Bytes that Kaggle accepts.
POSITIONS = 100  # At most so many of the trial game's are used to measure agreement.

MAIN = '''"""An Orbit Wars agent exported by rtsjax. It needs only NumPy."""

import sys
from pathlib import Path

from {package}.player import Player

# Kaggle gives this file no __file__, and puts its folder on sys.path only while it loads.
folders = [Path(entry, "{package}") for entry in reversed(sys.path)]
player = Player(next(folder for folder in folders if folder.is_dir()))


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
    policies = {"policy": policy} | ({"fallback": fallback} if fallback else {})
    envs: dict[str, Any] = {name: each.make_env() for name, each in policies.items()}
    with tempfile.TemporaryDirectory() as scratch, jax.enable_x64(True):
        package = Path(scratch, "agent")
        package.mkdir()
        bits = _save(package, "policy", policy, adapters, quantize)
        if fallback:
            _save(package, "fallback", fallback, {}, quantize)
        if sum(file.stat().st_size for file in package.iterdir()) > LIMIT:
            _pack(package, path)  # Refuses before the slow work, unless compression makes it fit.

        example = _example()
        for name, each in policies.items():
            decide = partial(inference.decide, envs[name], each.network)
            memory = inference.blank_memory(each.network)
            program = trace(decide, each.params, example, memory, *_greedy(each))
            program.save(package / f"{name}.program.npz")
        specs = {name: dataclasses.asdict(each.spec) for name, each in policies.items()}
        plays = policies | {f"policy.adapter_{n}": each for n, each in adapters.items()}
        manifest = {
            **specs,
            **_identity(policy),
            "plays": {name: _identity(each) for name, each in plays.items()},
            "quantize": bits,
            "adapters": sorted(adapters),
            "versions": versions(),
        }
        (package / "manifest.json").write_text(json.dumps(manifest, indent=1))
        _copy_code(package)
        _pack(package, path)
        env, counts = envs["policy"], PLAYER_COUNTS if adapters else PLAYER_COUNTS[:1]
        games = {players: _trial(env, path, players) for players in counts}
        brain = Brain(package, "policy")
        return {
            players: Trial(ending, _agreement(env, adapters.get(players, policy), brain, positions))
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


def _example() -> observation.Position:
    return observation.read(Game(0).observation(0))


def _greedy(policy: Policy) -> tuple[np.ndarray, np.float32]:
    """The noise and the temperature that `inference.decide` takes."""
    return np.zeros((BODIES, len(policy.spec.heads)), np.float32), np.float32(0)


def _copy_code(package: Path) -> None:
    (package / "portable").mkdir()
    for name in ("__init__.py", "lora.py", "primitives.py", "program.py", "quantize.py"):
        shutil.copyfile(Path(portable.__file__).with_name(name), package / "portable" / name)
    for name in ("__init__.py", "../constants.py", "observation.py", "player.py"):
        source = (Path(__file__).parent / name).read_bytes().replace(b"envs_native.orbitwars", b"")
        name = Path(name).name
        (package / name).write_bytes(source.replace(b"from rtsjax.portable", b"from .portable"))


def _pack(package: Path, path: Path) -> None:
    """The package is named after its contents, so that unlike submissions can share a process."""
    digest = hashlib.sha256()
    for file in sorted(file for file in package.rglob("*") if file.is_file()):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    name, main = f"rtsjax_agent_{digest.hexdigest()[:12]}", package.with_name("main.py")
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
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode = 0o755 if member.isdir() else 0o644
    return member


def _trial(env: Any, archive: Path, players: int) -> tuple[str, list[observation.Position]]:
    """The ending and the positions of a game against `starter`, played in a process of its own."""
    seen: list[dict[str, Any]] = []
    fixture = MatchSpec(0, (0, *[1] * (players - 1)))
    with KaggleMatchRunner(env, [archive, "starter"]) as host:
        result = host.play(fixture, seen.append)
    if result.faults:
        raise UserError(f"The submission failed its trial game: {result.faults[0].text}")
    verb = {1: "won", 0.5: "drew", 0: "lost"}[ratings.points(0, fixture, result)]
    launches = sum(len(moves[0]) for moves in result.moves)
    ending = f"it {verb} against starter in {result.steps} turns, with {launches:,} launches"
    stride = -(-len(seen) // POSITIONS)
    return ending, [observation.read(each, host.configuration) for each in seen[::stride]]


@jax.jit(static_argnums=(0, 1))
def _original(env: Any, network: Network, *inputs: Any) -> tuple[Any, ...]:
    choice = inference.decide(env, network, *inputs)
    return choice.action, choice.acts, choice.memory


def _agreement(
    env: Any, policy: Policy, brain: Brain, positions: list[observation.Position]
) -> Agreement:
    params, shape = jax.device_put(policy.params), (BODIES, len(policy.spec.heads))
    decided, memory = [], inference.blank_memory(policy.network)
    for position in positions:
        sampling = noise_for(position, shape), np.float32(policy.temperature)
        *decision, memory = _original(env, policy.network, params, position, memory, *sampling)
        decided.append(decision)
    actions, acts = zip(*decided, strict=True)
    exported = [inference.Choice(*brain(position)).action for position in positions]  # type: ignore[arg-type]
    return compare(np.array(actions), np.array(exported), np.array(acts))
