"""Files, read as people save them. Engines' code imports this, so it must not import JAX."""

import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .errors import UserError

CUT_OFF = "is cut off: it ends too early. Download or copy it again."
TOO_LARGE = "is too large to read: the limit is"
MAX_BYTES = 2**30  # Of any one file of data. Each format has a limit of its own below this.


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


def read_whole(path: Path, max_bytes: int) -> bytes:
    if len(raw := read_bytes(path, max_bytes + 1)) > max_bytes:
        raise UserError(f"{path} {TOO_LARGE} {max_bytes >> 20} MiB unpacked.")
    return raw


def looks_like(path: Path, suffix: str, opening: re.Pattern[bytes]) -> bool:
    """Whether a binary file is named like a format, or begins like it. It may be gzipped."""
    if path.name.lower().removesuffix(".gz").endswith(suffix.lower()):
        return True
    try:
        return bool(opening.match(read_bytes(path, 64)))
    except UserError:
        return False


def first_text(path: Path, count: int) -> str:
    """The text of a file's first `count` bytes, to tell its format by."""
    raw = read_bytes(path, count)
    return raw.decode(json.detect_encoding(raw), "ignore")


def mentions(path: Path, *keys: str) -> bool:
    """Whether a file has one of these JSON keys near its start. It is not parsed."""
    text = first_text(path, 2**20)
    return any(f'"{key}"' in text for key in keys)


def read_json(path: Path, max_bytes: int, max_values: int) -> Any:
    """JSON, gzipped or not, in any UTF. The limits apply after unpacking."""
    return parse_json(path, read_json_text(path, max_bytes, max_values))


def read_json_text(path: Path, max_bytes: int, max_values: int) -> str:
    """The text of a file that is JSON or holds some, if parsing it would stay within the limits."""
    raw = read_bytes(path, max_bytes + 1)
    if len(raw) > max_bytes or sum(map(raw.count, (b",", b"[", b"{"))) > max_values:
        limit = f"{max_bytes >> 20} MiB unpacked and {max_values:,} values"
        raise UserError(f"{path} {TOO_LARGE} {limit}.")
    try:
        return raw.decode(json.detect_encoding(raw), "surrogatepass")  # As `json.loads` would.
    except UnicodeDecodeError as error:
        if error.end == len(error.object):
            raise UserError(f"{path} {CUT_OFF}") from None
        raise UserError(f"{path} is not text in UTF-8 or UTF-16: {error}.") from None


def parse_json(path: Path, text: str, *, trailing: bool = False) -> Any:
    """`text` comes from `path`. With `trailing`, anything may follow its first value."""
    decoder = json.JSONDecoder()
    try:
        return decoder.raw_decode(text)[0] if trailing else decoder.decode(text)
    except json.JSONDecodeError as error:
        half_a_value = re.fullmatch(r"[\w.+\\-]*\s*", text[error.pos :])
        at_end = half_a_value or error.msg.startswith("Unterminated")
        if at_end and text.lstrip().startswith("{") and error.msg != "Extra data":
            raise UserError(f"{path} {CUT_OFF}") from None
        raise UserError(f"{path} is not JSON: {error}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} cannot be read: its JSON is too deep or too long.") from None


def check_version(path: Path, data: Any, supported: int, kind: str) -> None:
    """Refuse parsed `data` unless it is stamped by this release or an earlier one."""
    if not (isinstance(data, dict) and data.get("format_version") is not None):
        raise UserError(f"{path} is not {kind}: it has no format_version. Name another.")
    if not isinstance(version := data["format_version"], int | float) or version % 1:
        raise UserError(f"{path} has format_version {version!r}. Write a whole number, as 1.")
    refuse_newer(path, int(version), supported)


def refuse_newer(path: Path, version: int, supported: int) -> None:
    if version > supported:
        problem = f"has format_version {version}, but this rtsjax reads up to {supported}"
        raise UserError(f"{path} {problem}. Upgrade rtsjax.")


def checksum(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} {TOO_LARGE} {MAX_BYTES >> 20} MiB.")
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def walk(path: Path, skip: Callable[[Path], bool] = lambda folder: False) -> Iterator[Path]:
    """A file, or all those under a folder that are not hidden. A broken link counts as a file."""
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir()):
        if entry.name.startswith((".", "__")):
            continue
        if entry.is_file() or not entry.exists():
            yield entry
        elif entry.is_dir() and not (entry.is_symlink() or skip(entry)):
            yield from walk(entry, skip)
