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

from . import cli
from .arena.config import Play
from .config import build, env_name, parse, take_group


def _play(arguments: list[str]) -> None:
    from .arena.live import play

    values = parse(arguments)
    env_name(values)
    overrides = take_group(values, "env")
    play(build(Play, values), overrides)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_play, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
