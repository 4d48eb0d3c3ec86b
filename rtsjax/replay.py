"""Check replays against the rules, or turn them into a page or a video to watch.

    rtsjax replay verify FILE_OR_FOLDER ... [env=NAME]
    rtsjax replay view   FILE_OR_FOLDER ... [key=value ...]

`verify` plays each game again, and names the first step that differs. `view` writes one HTML page
that needs no network. A folder stands for the replays in it, gzipped or not. See docs/replays.md.
"""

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
        from .viewer.readers import verify

        return verify(paths, config.env)


main = cli.Command(_replay, __doc__, View)

if __name__ == "__main__":
    raise SystemExit(main())
