"""What every command shares: help, set-up, and mistakes reported without a traceback."""

import logging
import sys
from collections.abc import Callable, Sequence

from .errors import UserError


def run(command: Callable[[list[str]], int | None], usage: str, arguments: Sequence[str]) -> int:
    """Run `command(arguments)` and return the exit status."""
    if {"-h", "--help"} & set(arguments):
        print(usage.strip())
        return 0
    log = logging.getLogger("rtsjax")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.handlers[0].setFormatter(logging.Formatter("warning: %(message)s"))
        log.propagate = False
    try:
        from . import devices  # After --help, which should not wait for JAX.

        devices.prepare()
        return command(list(arguments)) or 0
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
