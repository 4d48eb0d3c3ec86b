"""Let an agent play one live game, on a server that you name or that it hosts.

    python -m rtsjax.play env=NAME agent=POLICY server=ADDRESS [key=value ...]
    python -m rtsjax.play env=NAME agent=POLICY env.lobby.serve=true [key=value ...]

    agent=POLICY      or a built-in bot, if the game allows it
    server=ADDRESS    HOST:PORT or ws://HOST:PORT, as the game has it; nothing else is contacted
    env.lobby.KEY=V   for a game that can host; the same keys work in training
    game=ID           join this one of a server's lobbies; without it, create one from env.*
    slot=N            the place to take in the lobby, from 0
    players=N         start once so many are in, this one included
    wait_seconds=600  for the game to start
    name=TEXT         what the others see
    ticks=N           leave after so many; otherwise at a win or the agent's defeat
    temperature=T     how the policy samples, by default as its own; 0 is greedy
    seed=N
    out=FILE          save the replay, however the game ends
    env.KEY=VALUE     by default, the settings of the policy

A game refuses the keys that it has no use for. See docs/live.md.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import cli
from .errors import UserError, check


@dataclass
class Play:
    env: str = ""
    agent: str = ""
    server: str = ""
    game: str | None = None
    slot: int | None = None
    players: int | None = None
    wait_seconds: float = 600.0
    name: str = "rtsjax"
    ticks: int | None = None
    temperature: float | None = None
    seed: int = 0
    out: str | None = None

    def __post_init__(self) -> None:
        if self.players is not None:
            check("players", self.players, 1, 200)
            if self.game is not None:
                raise UserError("players= is for a new lobby. Leave out either it or game=.")
        if self.ticks is not None:
            check("ticks", self.ticks, 1, 2**31 - 1)
        check("wait_seconds", self.wait_seconds, 0, 86_400)
        check("temperature", self.temperature or 0, 0, 100)
        check("seed", self.seed, 0, 2**31 - 1)

    def changed(self, *keys: str) -> dict[str, Any]:
        """Those of these keys that are not at their defaults."""
        return {key: vars(self)[key] for key in keys if vars(self)[key] != getattr(Play, key)}


def _play(arguments: list[str]) -> None:
    from .config import build, env_name, make_env, parse, take_group
    from .tools import LiveTools

    values = parse(arguments)
    env_name(values)
    overrides = take_group(values, "env")
    config = build(Play, values)
    cli.start_jax_sparingly()
    env = make_env(config.env, overrides)
    if not isinstance(tools := env.tools(), LiveTools):
        raise UserError(f"env={config.env} has no live play. docs/live.md names those that do.")
    if not config.agent:
        raise UserError("Name the policy that is to play, as in agent=runs/a.")
    if not (config.server or any(key.partition(".")[0] == "lobby" for key in overrides)):
        hosting = ", or host with env.lobby.serve=true" * hasattr(env, "lobby")
        raise UserError(f"Name a server with server=ADDRESS{hosting}. See docs/live.md.")

    from . import env_settings  # After the config, whose mistakes should not wait.
    from .arena.tournament import find
    from .policy import Policy

    agent: Any = find(config.agent, env, "agent")
    if isinstance(agent, Policy):
        agent = agent.at(config.temperature)
        env = agent.make_env(config.env, overrides)
        changes = env_settings.describe(env_settings.changes(config.env, env))
        print(f"{agent.name} plays as {agent}.", *changes, sep="\n")
    elif not isinstance(agent, str):
        raise UserError(f"agent={agent} is a file. Name a policy or a built-in bot.")
    tools.play_live(env, agent, config)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_play, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
