"""Check replays against the rules, or turn them into a page or a video to watch.

    python -m rtsjax.replay verify FILE_OR_FOLDER ... [env=NAME]
    python -m rtsjax.replay view   FILE_OR_FOLDER ... [env=NAME] [agent=POLICY] [out=PATH]

    verify            play each game again from its seed, and name the first step that differs
    view              write one HTML page that needs no network
    env=NAME          by default, the env that recognises the files
    agent=POLICY      also show this policy's win estimate and choices at each turn
    temperature=T     for those choices, by default the policy's own; 0 is greedy
    out=PATH          by default replay.html; in a game that has videos, NAME.webm gets one

A folder stands for the replays in it, gzipped or not. See docs/replays.md.
"""

import sys
from collections.abc import Sequence

from . import cli
from .base.errors import UserError, check_choice
from .config import build, parse
from .viewer.config import Verify, View


def _replay(arguments: list[str]) -> int:
    from .runtime.setup import on_cpu  # There the rules round as the game's own engine does.

    if not arguments:
        raise UserError("Name a command, verify or view, and then the replays. See --help.")
    command, *rest = arguments
    check_choice("The command", command, ("verify", "view"))
    paths, keys = cli.paths_and_keys(rest)
    if not paths:
        raise UserError(f"Name the replay files or folders to {command}. See --help.")
    config = build(Verify if command == "verify" else View, parse(keys))
    with on_cpu():
        if isinstance(config, View):
            from .viewer.view import view

            return view(paths, config)
        from .viewer.verify import verify

        return verify(paths, config)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_replay, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
