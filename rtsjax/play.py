"""Let an agent play one live game, on a server that you name or that it hosts.

    rtsjax play env=openfront_engine agent=runs/openfront server=ws://127.0.0.1:3001
    rtsjax play env=openra agent=scripted env.lobby.serve=true

The env's settings are those of the policy, unless env.KEY=VALUE says otherwise. A game refuses
the keys that it has no use for. See docs/live.md.
"""

import sys
from collections.abc import Sequence

from . import cli
from .arena.config import Play
from .config import build, env_name, parse, take_group

KEYS = (Play,)


def _play(arguments: list[str]) -> None:
    from .arena.live import play

    values = parse(arguments)
    env_name(values)
    overrides = take_group(values, "env")
    play(build(Play, values), overrides)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_play, __doc__, arguments, keys=KEYS)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
