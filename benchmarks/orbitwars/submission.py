"""A submission against its JAX policy on recorded positions, for `benchmarks.submission`."""

import dataclasses
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_native.orbitwars.agent_files import worker
from envs_native.orbitwars.agent_files.process import locate
from envs_native.orbitwars.kaggle import episodes
from envs_native.orbitwars.kaggle.verify import resimulate
from envs_native.orbitwars.standalone.observation import parse
from envs_native.orbitwars.submission import inference
from envs_native.orbitwars.submission.archive import write_submission
from rtsjax import config
from rtsjax.base.errors import UserError
from rtsjax.base.fields import Positive
from rtsjax.policy import Policy, load

NEAR_TIE = 1e-3  # In log-probability.


@dataclasses.dataclass
class SubmissionOptions:
    run: str = ""  # The policy: a run, a checkpoint or an orbax export.
    replays: str = ""  # A folder of Kaggle's episodes.
    positions: Positive = 1000  # Positions to compare, taken evenly from the episodes.
    submission: str | None = None  # The policy's archive. With None, the policy is exported first.

    def __post_init__(self) -> None:
        if not (self.run and self.replays):
            raise UserError("Give both run=POLICY and replays=DIR. See --help.")


class Comparison(NamedTuple):
    decisions: int  # Planets that had a choice, of every seat in each position.
    near_ties: int  # Decisions that differ, between options that the policy rates alike.
    differences: int  # Decisions that differ and are no near-ties.
    launches: int  # Launches of the observing seat on which both decided the same.
    wrong_launches: int  # Launches that have another angle or number of ships all the same.
    milliseconds: list[float]  # The submission's CPU time for each position.


def compare(
    policy: Policy, archive: Path, games: Sequence[episodes.Episode], positions: int
) -> Comparison:
    """Take `positions` evenly from the steps of `games`, from each seat in turn."""
    env: Any = policy.make_env(overrides=dataclasses.asdict(games[0].rules))
    rules = episodes.kaggle_configuration(env.rules)
    places = [(n, step) for n, game in enumerate(games) for step in range(len(game.steps) - 1)]
    chosen = {places[index] for index in np.linspace(0, len(places) - 1, positions).astype(int)}
    with tempfile.TemporaryDirectory() as scratch:
        player = worker.load(locate(archive, Path(scratch))).__globals__["player"]

    @jax.jit
    def reference(boards: Any, exported: jax.Array, memory: Any) -> tuple[Any, Any]:
        view = env.observe(boards)
        greedy = policy.act(view, jax.random.key(0), 0, memory)
        theirs = policy.network.score(policy.params, view, exported[None, None], memory)
        orders = env.orders(boards, greedy.action).orders
        gap = 0.0  # By how much the first head that differs prefers its own option.
        for column, head in reversed(list(enumerate(policy.spec.heads))):
            top = jax.lax.top_k(theirs.log_probs[head.name].swapaxes(-1, -2), 2)[0]
            differs = greedy.action[..., column] != exported[:, column]
            gap = jax.numpy.where(differs, top[..., 0] - top[..., 1], gap)  # type: ignore[assignment]
        found = greedy.action, view.acts, gap, orders.angle, orders.ships
        return jax.tree.map(lambda leaf: leaf[0, 0], found), greedy.memory

    counts = np.zeros(5, int)
    milliseconds: list[float] = []
    memories = [inference.blank_memory(policy.network)] * env.spec.players
    with jax.enable_x64(True):
        for number, episode in enumerate(games):
            for step, game in enumerate(resimulate(episode)):
                if (number, step) not in chosen:
                    continue
                seen = episode.steps[step][len(milliseconds) % game.players]["observation"]
                began = time.process_time()
                parsed = parse(seen, rules)
                own_angle, own_ships, _, exported, *_ = player.brain(parsed, 0)
                milliseconds.append(1e3 * (time.process_time() - began))
                seat = seen["player"]
                found, memories[seat] = reference(game.boards, exported, memories[seat])
                action, acts, gap, angle, ships = jax.device_get(found)
                same = (action == exported).all(axis=-1)
                close = gap < NEAR_TIE
                sent = same & (parsed.owner == parsed.player) & (ships + own_ships > 0)
                wrong = (ships != own_ships) | (np.abs(angle - own_angle) > 1e-6)
                counts += np.sum([acts, ~same & close, ~same & ~close, sent, sent & wrong], axis=1)
    return Comparison(*counts.tolist(), milliseconds)  # type: ignore[call-arg]


def run(arguments: list[str]) -> int:
    """Print the comparison. Returns 1 if a decision or a launch differs."""
    options = config.build(SubmissionOptions, config.parse(arguments))
    policy = load(options.run)
    files = sorted(Path(options.replays).glob("*.json*"))
    if not files:
        raise UserError(f"replays={options.replays} holds no .json or .json.gz file.")
    games = [episodes.read_episode(file) for file in files]
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(options.submission or Path(scratch, "submission.tar.gz"))
        if not options.submission:
            write_submission(archive, policy, fallback=None, quantize="fp32")
        found = compare(policy, archive, games, positions=options.positions)
    median, high, most = np.percentile(found.milliseconds, [50, 99, 100])
    print(
        f"{len(found.milliseconds):,} positions, {found.decisions:,} decisions: "
        f"{found.differences} differ, besides {found.near_ties} near-ties.\n"
        f"{found.launches:,} launches: {found.wrong_launches} differ in angle or ships.\n"
        f"CPU ms a turn: median {median:.0f}, 99th percentile {high:.0f}, most {most:.0f}."
    )
    return int(found.differences + found.wrong_launches > 0)
