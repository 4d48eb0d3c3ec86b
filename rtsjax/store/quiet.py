"""Keeps a failed save to the one error that Orbax raises.

Orbax gives up at the first array that fails and closes its event loop. Each write still under way
then prints a traceback, from another thread and perhaps after the error has been handled.
"""

import logging
import sys
import warnings


def hush_abandoned_writes() -> None:
    # Orbax logs through absl, with a traceback for each failure that it also raises.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").addFilter(_is_not_from_tensorstore)
    warnings.filterwarnings("ignore", r"coroutine .async_serialize.* was never awaited")
    report = sys.unraisablehook

    def report_others(lost: "sys.UnraisableHookArgs") -> None:
        if lost.object is not None or str(lost.exc_value) != "Event loop is closed":
            report(lost)

    sys.unraisablehook = report_others


def _is_not_from_tensorstore(record: logging.LogRecord) -> bool:
    return not (record.exc_info and "OCDBT database" in str(record.exc_info[1]))
