"""`rtsjax COMMAND ...` is `python -m rtsjax.COMMAND ...`."""

import importlib
import sys

COMMANDS = ("train", "imitate", "pretrain", "evaluate", "export", "replay", "play")


def main() -> int:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in COMMANDS:
        return int(importlib.import_module(f"rtsjax.{command}").main(sys.argv[2:]))
    usage = f"Usage: rtsjax {'|'.join(COMMANDS)} [key=value ...] [--help]"
    if command in ("-h", "--help"):
        print(usage)
        return 0
    print(f"error: unknown command {command!r}. {usage}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
