"""Let a policy play one live game on a server that you host.

    python -m rtsjax.play env=NAME agent=POLICY server=ws://HOST:PORT [key=value ...]

    server=URL        there is no default, and nothing else is contacted
    game=ID           join this lobby; without it, create a private one from the env.* keys
    players=N         start a created lobby once so many are in, this one included; 1 by default
    wait_seconds=600  for the game to start
    name=TEXT         what the others see
    ticks=N           leave after so many; otherwise at a win or the policy's death
    temperature=T     how the policy samples, 1 by default; 0 is greedy
    seed=N
    out=FILE.json     save the replay, however the game ends
    env.KEY=VALUE     by default, the settings of the policy

See docs/live.md.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from . import cli
from .errors import UserError, check


@dataclass
class Play:
    env: str = ""
    agent: str = ""
    server: str = ""
    game: str | None = None
    players: int | None = None
    wait_seconds: float = 600.0
    name: str = "rtsjax"
    ticks: int | None = None
    temperature: float = 1.0
    seed: int = 0
    out: str | None = None

    def __post_init__(self) -> None:
        if self.players is not None:
            check("players", self.players, 1, 200)
            if self.game is not None:
                raise UserError("players= is for a new lobby. Leave out either it or game=.")
        if self.ticks is not None:
            check("ticks", self.ticks, 1)
        check("wait_seconds", self.wait_seconds, 0, 86_400)
        check("temperature", self.temperature, 0, 100)
        check("seed", self.seed, 0, 2**31 - 1)


def _play(arguments: list[str]) -> None:
    from .config import build, compose, make_env, parse, take_group
    from .env import LiveTools
    from .policy import load

    values = parse(arguments)
    compose({key: values[key] for key in values.keys() & {"env"}})  # Lists the games if need be.
    for key, _, text in (argument.lstrip("+").partition("=") for argument in arguments):
        if key in ("agent", "game", "name") and not isinstance(values[key], str):
            values[key] = text  # An id such as 1234e567 is no number.
    overrides = take_group(values, "env")
    config = build(Play, values)
    tools = make_env(config.env, overrides).tools()
    if not isinstance(tools, LiveTools):
        raise UserError(f"env={config.env} has no live play. docs/live.md names those that do.")
    if not config.agent:
        raise UserError("Name the policy that is to play, as in agent=runs/a.")
    if not config.server:
        raise UserError("Name a server that you host, as in server=ws://127.0.0.1:3001.")
    policy = load(config.agent)
    tools.play_live(policy.make_env(config.env, overrides), policy, config)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_play, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
