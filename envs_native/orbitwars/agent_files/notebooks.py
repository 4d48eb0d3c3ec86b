"""The files that a notebook's `%%writefile` cells write. None of its code is run."""

import re
from pathlib import Path, PurePosixPath

from rtsjax.base.errors import UserError
from rtsjax.base.files import read_json

MAX_BYTES = 256 * 2**20  # Outputs count, and rendered games are large.
MAX_VALUES = 25_000_000
WRITEFILE = r"[ \t]*%%(?:write)?file\b([^\r\n]*)"
_CELL = re.compile(rf"(?:[ \t\r]*(?:#.*)?\n)*{WRITEFILE}\r?\n?")
_ARGUMENT = re.compile(r""""([^"]+)"|'([^']+)'|(\S+)""")
_WORKING_FOLDER = re.compile(r"^/(kaggle/working|kaggle_simulations/agent|content)/")


def written_files(notebook: Path, label: str) -> dict[str, str]:
    """Each file's relative path and its text, once the cells have run from top to bottom."""
    data = read_json(notebook, MAX_BYTES, MAX_VALUES)
    cells = data.get("cells") if isinstance(data, dict) else None
    if not isinstance(cells, list):
        raise UserError(f"{label} is not a Jupyter notebook: it has no list of cells.")
    files: dict[str, str] = {}
    for number, cell in enumerate(cells, 1):
        if not isinstance(cell, dict) or cell.get("cell_type") != "code":
            continue
        lines = cell.get("source")
        source = "".join(map(str, lines)) if isinstance(lines, list) else str(lines)
        if magic := _CELL.match(source):
            name, append = _target(magic[1], f"{label}, cell {number}")
            text = source[magic.end() :].removesuffix("\n") + "\n"
            files[name] = files.get(name, "") + text if append else text
    if not files:
        raise UserError(
            f"{label} has no %%writefile cell, so its agent cannot be told from its other code. "
            "Begin the agent's cell with %%writefile main.py, or name the file that it submits."
        )
    return files


def without_writefile(source: bytes, label: str) -> bytes:
    """A script that was pasted from a cell. Its lines keep their numbers."""
    text = source.decode("utf-8-sig", "surrogateescape")
    if not _CELL.match(text):
        return source
    text, cells = re.subn(f"(?m)^{WRITEFILE}", "", text)
    if cells > 1:
        raise UserError(
            f"{label} has {cells} %%writefile lines, so it was pasted from several cells. "
            "Name the notebook itself, or save each cell as its own file."
        )
    return text.encode("utf-8", "surrogateescape")


def _target(arguments: str, label: str) -> tuple[str, bool]:
    """The file that a cell names, and whether it appends to it."""
    words = ["".join(forms) for forms in _ARGUMENT.findall(arguments.partition(" #")[0])]
    names = [word for word in words if word not in ("-a", "--append")]
    if len(names) != 1:
        raise UserError(f"{label}: %%writefile must name one file, not {arguments.strip()!r:.80}.")
    path = PurePosixPath(_WORKING_FOLDER.sub("", names[0].replace("\\", "/")))
    parts = [part for part in path.parts if not part.endswith(("/", ":"))]  # No root or drive.
    if not parts or any(part == ".." or ":" in part for part in parts):
        raise UserError(f"{label} writes {names[0]!r:.80}, which is outside the notebook's folder.")
    return "/".join(parts), len(words) > len(names)
