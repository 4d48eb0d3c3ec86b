"""A policy as a Kaggle submission: a tar.gz that plays where only NumPy is installed."""

import dataclasses
import hashlib
import json
import shutil
import tarfile
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rtsjax import portable
from rtsjax.arena.agreement import Agreement, compare
from rtsjax.arena.match import Fixture
from rtsjax.errors import UserError
from rtsjax.policy import Policy
from rtsjax.portable.quantize import save_weights
from rtsjax.portable.trace import trace
from rtsjax.store.formats import named_weights, versions

from . import inference, observation
from .constants import BODIES
from .kaggle import Game
from .outside import Host
from .player import Brain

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
    path: Path, policy: Policy, *, fallback: Policy | None, quantize: str, temperature: float
) -> Agreement:
    """Write the archive and play a game with it. Returns its agreement with `policy`."""
    policies = {"policy": policy} | ({"fallback": fallback} if fallback else {})
    envs: dict[str, Any] = {name: each.make_env() for name, each in policies.items()}
    with tempfile.TemporaryDirectory() as scratch, jax.enable_x64(True):
        package = Path(scratch, "agent")
        package.mkdir()
        for name, each in policies.items():
            save_weights(package / f"{name}.weights.npz", named_weights(each.params), quantize)
        if sum(file.stat().st_size for file in package.iterdir()) > LIMIT:
            _pack(package, path)  # Refuses before the slow work, unless compression makes it fit.

        example = _example()
        for name, each in policies.items():
            decide = partial(inference.decide, envs[name], each.network)
            memory = inference.blank_memory(each.network)
            program = trace(decide, each.params, example, memory, *_greedy(each))
            program.save(package / f"{name}.program.npz")
        specs = {name: dataclasses.asdict(each.spec) for name, each in policies.items()}
        manifest = {
            **specs,
            "temperature": temperature,
            "quantize": quantize,
            "versions": versions(),
        }
        (package / "manifest.json").write_text(json.dumps(manifest, indent=1))
        _copy_code(package)
        _pack(package, path)
        return _agreement(envs["policy"], policy, package, _trial(envs["policy"], path))


def _example() -> observation.Position:
    return observation.read(Game(0).observation(0))


def _greedy(policy: Policy) -> tuple[np.ndarray, np.float32]:
    """The noise and the temperature that `inference.decide` takes."""
    return np.zeros((BODIES, len(policy.spec.heads)), np.float32), np.float32(0)


def _copy_code(package: Path) -> None:
    (package / "portable").mkdir()
    for name in ("__init__.py", "primitives.py", "program.py", "quantize.py"):
        shutil.copyfile(Path(portable.__file__).with_name(name), package / "portable" / name)
    for name in ("__init__.py", "constants.py", "observation.py", "player.py"):
        source = Path(__file__).with_name(name).read_bytes()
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


def _trial(env: Any, archive: Path) -> list[observation.Position]:
    """The positions of one whole game against `starter`, played in a process of its own."""
    seen: list[dict[str, Any]] = []
    with Host(env, [archive, "starter"]) as host:
        result = host.play(Fixture(0, (0, 1)), seen.append)
    if result.faults:
        raise UserError(f"The submission failed its trial game: {result.faults[0].text}")
    stride = -(-len(seen) // POSITIONS)
    return [observation.read(each, host.configuration) for each in seen[::stride]]


def _agreement(
    env: Any, policy: Policy, package: Path, positions: list[observation.Position]
) -> Agreement:
    @jax.jit
    def original(params: Any, position: observation.Position, memory: Any) -> tuple[Any, ...]:
        choice = inference.decide(env, policy.network, params, position, memory, *_greedy(policy))  # type: ignore[arg-type]
        return choice.action, choice.acts, choice.memory

    brain, params = Brain(package, "policy"), jax.device_put(policy.params)
    decided, memory = [], inference.blank_memory(policy.network)
    for position in positions:
        *decision, memory = original(params, position, memory)
        decided.append(decision)
    actions, acts = zip(*decided, strict=True)
    exported = [inference.Choice(*brain(position, 0)).action for position in positions]  # type: ignore[arg-type]
    return compare(np.array(actions), np.array(exported), np.array(acts))
