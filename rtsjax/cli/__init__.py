"""What every command shares: help, set-up, and mistakes reported without a traceback."""

import dataclasses
import gc
import io
import logging
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from rtsjax.base.errors import UserError
from rtsjax.base.passwords import without_passwords
from rtsjax.base.signals import Terminated, terminable
from rtsjax.config import refuse_url

from . import help

OUT_OF_MEMORY = (
    "Out of memory. Use a smaller model or, in training, "
    "fewer algo.games or a larger algo.accumulation."
)


class Command:
    """A program that takes `key=value` arguments. `keys` are its config classes, for `--help`."""

    def __init__(self, work: Callable[[list[str]], int | None], usage: str, *keys: type) -> None:
        self._work = work
        self.usage = usage
        self.keys = keys

    def __call__(self, arguments: Sequence[str] | None = None) -> int:
        """Run it, by default on this process's arguments, and return the exit status."""
        arguments = list(sys.argv[1:] if arguments is None else arguments)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows pipe's code page lacks most names.
            sys.stdout.reconfigure(errors="backslashreplace")
        log = logging.getLogger("rtsjax")
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("warning: %(message)s"))
        log.addHandler(handler)
        log.propagate = False
        try:
            if {"-h", "--help"} & set(arguments):
                env = next((text[4:] for text in arguments if text.startswith("env=")), None)
                print(help.text(self.usage, self.keys, env))
                return 0
            _start_jax()
            with terminable():
                return self._work(arguments) or 0
        except (UserError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            print(f"error: {OUT_OF_MEMORY}", file=sys.stderr)
            return 2
        except Terminated:
            return 128 + signal.SIGTERM
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        finally:
            log.removeHandler(handler)
            log.propagate = True


def _start_jax() -> None:
    starting = "jax" not in sys.modules
    from rtsjax.runtime import setup  # After --help, which should not wait for JAX.

    if starting:  # Searching JAX's modules for garbage would take a quarter of a short command.
        gc.freeze()
        gc.set_threshold(100_000)  # And tracing makes many objects, nearly all of them kept.
    setup.prepare()


def print_config(configure: Callable[..., tuple[Any, Any]], arguments: list[str]) -> int:
    """What `--cfg` does."""
    config, _ = configure([argument for argument in arguments if argument != "--cfg"], resume=True)
    keys = without_passwords(dataclasses.asdict(config))
    keys.pop("given", None)
    print(yaml.safe_dump(keys, sort_keys=False), end="")
    return 0


def paths_and_keys(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """A file's name may hold an equals sign."""
    keys = [text for text in arguments if re.match(r"\+*[\w.]+=", text) and not Path(text).exists()]
    paths = [text for text in arguments if text not in keys]
    for text in paths:
        refuse_url("Each file or folder", text)
    return [Path(text).expanduser() for text in paths], keys
