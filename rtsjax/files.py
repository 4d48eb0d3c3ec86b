"""Files, read as people save them. Engines' code imports this, so it must not import JAX."""

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import Any

from .errors import UserError

CUT_OFF = "is cut off: it ends too early. Download or copy it again."


def read_bytes(path: Path, count: int) -> bytes:
    """The first `count` bytes of a file that is not empty, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            raw = (gzip.GzipFile(fileobj=file) if packed else file).read(count)
    except EOFError:
        raise UserError(f"{path} {CUT_OFF}") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if not raw:
        raise UserError(f"{path} is empty. Download or copy it again.")
    return raw


def read_json(path: Path, max_bytes: int, max_values: int) -> Any:
    """JSON, gzipped or not, in any UTF. The limits apply after unpacking."""
    raw, cut_off = read_bytes(path, max_bytes + 1), UserError(f"{path} {CUT_OFF}")
    if len(raw) > max_bytes or sum(map(raw.count, (b",", b"[", b"{"))) > max_values:
        raise UserError(
            f"{path} is too large to read: the limit is {max_bytes >> 20} MiB unpacked "
            f"and {max_values:,} values."
        )
    try:
        return json.loads(raw)  # Given bytes, it detects the encoding and skips a BOM.
    except json.JSONDecodeError as error:
        half_a_value = re.fullmatch(r"[\w.+\\-]*\s*", error.doc[error.pos :])
        at_end = half_a_value or error.msg.startswith("Unterminated")
        if at_end and error.doc.lstrip().startswith("{") and error.msg != "Extra data":
            raise cut_off from None
        raise UserError(f"{path} is not JSON: {error}.") from None
    except UnicodeDecodeError as error:
        if error.end == len(error.object):
            raise cut_off from None
        raise UserError(f"{path} is not text in UTF-8 or UTF-16: {error}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} is not a replay: its JSON is too deep or too long.") from None
