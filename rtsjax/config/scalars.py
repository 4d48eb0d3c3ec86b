"""One value, as the type of its key: text, a path, a number or a switch."""

import itertools
import numbers
import os
import re
from decimal import Decimal, InvalidOperation
from typing import Any

from rtsjax.base.errors import UserError

from .tree import LEADING_ZERO, NOT_FINITE, NUMBER, Bracketed

# The keys that name a file or a folder, or a list or a mapping of them.
PATHS = re.compile(
    r"(run_dir|run|out|replays|cache|profile|init|teacher|autoencoder|data|agents?|fallback"
    r"|adapters|submission|opponents?|config|eval\.bots|league\.seeds|live\.opponents|goals\.file"
    r"|env\.(replays|map_dir|maps))(\.\d+)?"
)
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")  # One letter is a drive.
_SWITCH = dict.fromkeys(("true", "yes", "on", "y", "1"), True)
_SWITCH |= dict.fromkeys(("false", "no", "off", "n", "0"), False)
_SEPARATED = re.compile(r"[-+]?[0-9]*([.,'\u2019\s][0-9]+)+([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
SEPARATORS = "Write decimals with a point and thousands with _ or nothing, as 0.001 or 1_000_000."


def refuse_url(key: str, path: str) -> None:
    """As a path, `gs://bucket/run` would be the local folder `gs:/bucket/run`."""
    if _URL.match(path.lstrip()):
        advice = "Mount that storage as a folder, or copy the files to or from it yourself."
        raise UserError(f"{key} must be a local path, and {path} is a URL. {advice}")


def as_text(key: str, value: Any) -> str:
    textual = str | Bracketed | os.PathLike | numbers.Real
    if isinstance(value, bool) or not isinstance(value, textual):
        raise UserError(f"{key} must be text, not {shown(value)}. If that is the text, quote it.")
    return str(value)


def as_switch(key: str, value: Any) -> bool:
    if (word := str(value).strip().lower()) not in _SWITCH:
        raise UserError(f"{key} must be true or false, not {shown(value)}.")
    return _SWITCH[word]


def as_number(key: str, value: Any) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return float(value)
    if isinstance(value, str) and NOT_FINITE.fullmatch(value):
        return float(value.replace(".", ""))
    return float(_decimal(key, value, "a number"))


def as_whole_number(key: str, value: Any) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, str) and _THOUSANDS.fullmatch(value.strip()):
        doubt = f"the point in {value} may mark thousands or decimals"
        advice = f"Write {value.replace('.', '_')} for thousands."
        raise UserError(f"{key} is ambiguous: {doubt}. {advice}")
    number = _decimal(key, value, "a whole number")
    if number.adjusted() > 30:
        raise UserError(f"{key} must have at most 30 digits, and {value} has more.")
    if number != int(number):
        raise UserError(f"{key} must be a whole number, not {value}.")
    return int(number)


def refuse_split_number(key: str, items: list[Any]) -> None:
    """In a list of numbers, the comma of `[0,05]` or `[1,000]` makes two items of one."""
    for before, item in itertools.pairwise(items):
        if isinstance(item, str) and LEADING_ZERO.fullmatch(item):
            doubt = f"the comma in {before},{item} may be part of one number"
            raise UserError(f"{key} is ambiguous: {doubt}. {SEPARATORS}")


def _decimal(key: str, value: Any, wanted: str) -> Decimal:
    text = str(value).strip()
    if NUMBER.fullmatch(text):
        try:
            return Decimal(text)
        except InvalidOperation:
            raise UserError(f"{key} has too large an exponent: {text}.") from None
    if _SEPARATED.fullmatch(text):
        doubt = f"a separator in {text} may mark thousands or decimals"
        raise UserError(f"{key} is ambiguous: {doubt}. {SEPARATORS}")
    raise UserError(f"{key} must be {wanted}, not {shown(value)}.")


def shown(value: Any) -> str:
    return "null or empty" if value is None else repr(value)[:200]
