"""Which runs can play each other, and their games."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from rtsjax.arena import ratings, tournament
from rtsjax.arena.config import Evaluate
from rtsjax.arena.evaluation import evaluate
from rtsjax.base.errors import EngineError, UserError, check_choice
from rtsjax.config import argument, env_settings, name_of
from rtsjax.env import Env, observation_shapes, of_the_game
from rtsjax.policy import Policy, load
from rtsjax.runtime import setup
from rtsjax.store.run import has_checkpoint

from .config import Compare
from .runs import Run
from .standings import Standings, head_to_head

MAX_AGENTS = 32
MAX_GAMES = 100_000

Overrides = Mapping[str, Any]


class _Skipped(Exception):
    """Why no games are played. The rest of the page is still worth having."""


def round_robin(
    runs: Sequence[Run], config: Compare, overrides: Overrides, notes: list[str]
) -> Standings | None:
    """Adds to `notes` why a run did not play, or why none did."""
    try:
        policies = _policies(runs, len(config.agents), notes)
        setup.start_jax_sparingly()
        env, policies = _largest_field(policies, overrides, notes)
        return _play(env, policies, config)
    except (_Skipped, EngineError) as error:
        notes.append(f"No games were played. {error}")
        return None


def games_to_play(agents: int, teams: int, games: int) -> int:
    """Whole rounds of `make_pairings`, in which each pair meets at least `games` times."""
    if teams == 1:  # Each agent plays them alone.
        return games * agents
    if agents <= teams:
        return math.ceil(games / teams) * teams
    meetings = math.comb(agents - 2, teams - 2) * teams
    return math.ceil(games / meetings) * math.comb(agents, teams) * teams


def _policies(runs: Sequence[Run], others: int, notes: list[str]) -> dict[Run, Policy]:
    saved = []
    for run in runs:
        if not any(key.startswith("model.") for key in run.config):
            notes.append(f"{run.name} did not play: it is not the run of a policy.")
        elif not has_checkpoint(run.folder):
            notes.append(f"{run.name} did not play: it has no checkpoint.")
        else:
            saved.append(run)
    if (count := len(saved) + others) > MAX_AGENTS:
        raise _Skipped(f"A round robin takes up to {MAX_AGENTS} agents, not {count}. Name fewer.")
    policies = {}
    for run in saved:
        try:
            policies[run] = replace(load(run.folder), name=run.name)
        except UserError as error:
            notes.append(f"{run.name} did not play: {error}")
    if not policies:
        raise _Skipped("No run has a policy to play with.")
    return policies


def _largest_field(
    policies: dict[Run, Policy], overrides: Overrides, notes: list[str]
) -> tuple[Env, dict[Run, Policy]]:
    """The first run's env that most of the policies fit, and those policies."""
    hosts: dict[str, Policy] = {}
    for policy in policies.values():
        hosts.setdefault(repr((policy.config["env"]["name"], policy.spec)), policy)
    choices, failures = [], []
    for host in hosts.values():
        try:
            env, _ = tournament.gather(host.config["env"]["name"], overrides, [host])
            choices.append((env, host, _misfits(policies, env)))
        except UserError as error:
            failures.append(error)
    if not choices:  # With overrides, those are the likely cause.
        raise failures[0] if overrides else _Skipped(failures[0])
    env, host, misfits = min(choices, key=lambda choice: len(choice[2]))
    notes += [f"{error} It did not play." for error in misfits.values()]
    field = {run: policy for run, policy in policies.items() if run not in misfits}
    own = of_the_game(host.config["env"]).items()
    trained = [policy.config["env"] for policy in field.values()]
    if any(each.get(key, value) != value for each in trained for key, value in own):
        notes.append(
            f"The runs trained with different env settings, and played with {host.name}'s."
        )
    if not field:
        raise _Skipped("No run has a policy to play with.")
    return env, field


def _misfits(policies: dict[Run, Policy], env: Env) -> dict[Run, UserError]:
    errors = {}
    for run, policy in policies.items():
        try:
            _check_own_layers(policy.for_env(env), env)
        except UserError as error:
            errors[run] = error
    return errors


def _check_own_layers(policy: Policy, env: Env) -> None:
    """The user's module may be missing, or have changed."""
    try:
        if policy.network.users_layers:
            jax.eval_shape(
                lambda view: policy.act(view, jax.random.key(0)), observation_shapes(env)
            )
    except UserError as error:
        raise UserError(f"{policy.name}: {error}") from error


def _play(env: Env, policies: dict[Run, Policy], config: Compare) -> Standings:
    agents: list[Policy | str] = [*policies.values(), *config.agents]
    spec = env.seating(config.players or min(len(agents), 2)).spec
    opposed = [count for count in spec.player_counts if max(spec.sides(count))]
    players = config.players or min(opposed or spec.player_counts)
    check_choice("players", players, spec.player_counts)
    teams = len(set(spec.sides(players)))
    if teams > 1 and len(agents) < 2:
        example = f", as in agents=[{spec.bots[-1]}]" if spec.bots else " in agents="
        raise _Skipped(f"Only one run can play. Name an opponent{example}.")
    total = games_to_play(len(agents), teams, config.games)
    if total > MAX_GAMES:
        limit = f"The round robin would take {total:,} games, and the limit is {MAX_GAMES:,}."
        raise _Skipped(f"{limit} Lower games= or players=, or name fewer runs.")
    name = name_of(env)
    keys = {"env": name, "players": players, "seed": config.seed}
    words = [argument(key, value) for key, value in keys.items()]
    setting = shlex.join([*words, *env_settings.changes(name, env)])

    names = [agent if isinstance(agent, str) else agent.name for agent in agents]
    evaluation = Evaluate(name, names, games=total, players=players, seed=config.seed)
    report = evaluate(evaluation, {}, env, agents)
    if teams == 1:
        return Standings([*policies], setting, report["results"])
    points, games = head_to_head(len(agents), report["played"])
    elo = ratings.bradley_terry(points + (1 - np.eye(len(agents))) / 2)  # One imagined draw each.
    elo -= elo[len(policies)] if config.agents else 0
    results = [row | {"elo": own} for row, own in zip(report["results"], elo.tolist(), strict=True)]
    return Standings([*policies], setting, results, points.tolist(), games.tolist())
