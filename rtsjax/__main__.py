"""Train agents on real-time strategy games with JAX.

rtsjax COMMAND [key=value ...]      the same as python -m rtsjax.COMMAND
rtsjax COMMAND --help               its keys, with their defaults
rtsjax --version

To begin: rtsjax train env=orbitwars
"""

import sys
from importlib import metadata

from . import compare, evaluate, export, imitate, play, pretrain, replay, train
from .base.errors import UserError
from .config import options

COMMANDS = {
    module.__name__.removeprefix("rtsjax."): module.main
    for module in (train, imitate, pretrain, evaluate, compare, export, replay, play)
}


def overview() -> str:
    lines = [__doc__, "Commands:"]
    for name, command in COMMANDS.items():
        summary, *_ = command.usage.splitlines()
        lines.append(f"    {name:10}{summary}")
    return "\n".join([*lines, "", f"Envs: {', '.join(options('env'))}"])


def main(arguments: list[str] | None = None) -> int:
    first, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if first in COMMANDS:
        return COMMANDS[first](rest)
    try:
        if first == "--version":
            print("rtsjax", metadata.version("rtsjax"))
        elif first in ("-h", "--help"):
            print(overview())
        else:
            raise UserError(f"unknown command {first!r}. Use one of {', '.join(COMMANDS)}.")
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
