"""The agent inside a submission. NumPy only: this file is copied into the archive."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rtsjax.portable.lora import adapted
from rtsjax.portable.program import Program
from rtsjax.portable.quantize import load_weights

from .observation import Position, field, read, to_moves

LOW_OVERAGE = 10.0  # Seconds. With less than this left, the fallback plays.
PLAYER_COUNTS = (2, 4)


class Brain:
    """A traced `inference.decide` with its weights, and its memory for each seat that it plays."""

    def __init__(self, folder: Path, name: str) -> None:
        self._program = Program.load(folder / f"{name}.program.npz")
        self._weights = folded_weights(folder, name)
        plays = json.loads((folder / "manifest.json").read_bytes())["plays"]
        self._temperatures = {
            players: plays.get(f"{name}.adapter_{players}", plays[name])["temperature"]
            for players in PLAYER_COUNTS
        }
        self._players: dict[int, int] = {}  # How many each seat's game began with.
        self.memories: dict[int, np.ndarray] = {}

    def __call__(self, position: Position, temperature: float | None = None) -> list[np.ndarray]:
        """The fields of `inference.Choice`, by default at the policy's own temperature."""
        earlier = self._players.get(position.player, 0) if position.step else 0
        players = self._players[position.player] = max(earlier, int(position.players))
        temperature = self._temperatures[players] if temperature is None else temperature
        *_, memory, noise, _ = (each.shape for each in self._program.inputs)
        inputs = self.memories.get(position.player, np.zeros(memory)), noise_for(position, noise)
        weights = self._weights[players]
        choice = self._program([*weights, *position, *inputs, np.array(temperature)])
        self.memories[position.player] = choice[-1]
        return choice


def noise_for(position: Position, shape: tuple[int, ...]) -> np.ndarray:
    """A position always draws the same."""
    seed = zlib.crc32(position.ships.tobytes() + position.radius.tobytes())
    return np.random.default_rng([seed, position.step, position.player]).random(shape, "f")


def folded_weights(folder: Path, name: str) -> dict[int, list[np.ndarray]]:
    """The weights for each number of players. What no such adapter changes is held once."""

    def adapter(games: object) -> dict[str, np.ndarray]:
        file = folder / f"{name}.adapter_{games}.npz"
        return dict(load_weights(file)) if file.exists() else {}

    common, adapters = adapter("all"), {players: adapter(players) for players in PLAYER_COUNTS}
    weights: dict[int, list[np.ndarray]] = {players: [] for players in PLAYER_COUNTS}
    for key, tensor in load_weights(folder / f"{name}.weights.npz"):
        shared = adapted(key, tensor, common)
        for players, own in adapters.items():
            weights[players].append(adapted(key, shared, own))
    return weights


class Player:
    """After each turn, `targets` maps the id of each planet that launched to its target's."""

    def __init__(self, folder: Path) -> None:
        # Once it has freed a block this large, glibc keeps a turn's temporaries for the next turn.
        # Otherwise it gives them back, and faulting them in again takes longer than the sums do.
        np.empty(2**24, np.uint8)
        manifest = json.loads((folder / "manifest.json").read_bytes())
        self.brain = Brain(folder, "policy")
        self.fallback = Brain(folder, "fallback") if "fallback" in manifest else self.brain
        self.targets: dict[int, int] = {}

    def act(self, observation: Any, configuration: Any = None) -> list[list[Any]]:
        position = read(observation, configuration)
        if position.step == 0:  # A network forgets in this turn, which the fallback may not play.
            self.fallback.memories.pop(position.player, None)
        hurried = field(observation, "remainingOverageTime", LOW_OVERAGE) < LOW_OVERAGE
        brain = self.fallback if hurried else self.brain
        angle, ships, target, *_ = brain(position)
        aimed, ids = np.flatnonzero((ships > 0) & (target >= 0)), position.ids.tolist()
        self.targets = {ids[body]: ids[target[body]] for body in aimed}
        return to_moves(position, angle, ships)
