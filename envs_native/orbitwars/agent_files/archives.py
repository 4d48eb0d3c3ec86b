"""A .zip or a tar archive of someone else's, unpacked within limits."""

import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from rtsjax.base.errors import UserError


class Size(NamedTuple):
    bytes: int
    files: int


LIMIT = Size(bytes=2**30, files=20_000)  # Of an agent, unpacked. Kaggle accepts 100 MiB packed.
# What a damaged, encrypted or oddly compressed archive raises.
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, ValueError, KeyError),
)


def unpack(path: Path, folder: Path, label: str) -> None:
    """Nothing lands outside `folder`. `label` is the archive's name in messages."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
        (_unzip if zipped else _untar)(path, folder, label)
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":.")
        raise UserError(
            f"Cannot unpack {label}: {cause}. An agent file is a .py file, a notebook, "
            "or a folder, .zip or .tar.gz with main.py."
        ) from error


def too_large(label: str) -> UserError:
    return UserError(
        f"{label} is too large for an agent: the limit is {LIMIT.bytes >> 20:,} MiB unpacked "
        f"and {LIMIT.files:,} files."
    )


def _untar(path: Path, folder: Path, label: str) -> None:
    with tarfile.open(path) as archive:
        size = 0
        for count, member in enumerate(archive, 1):
            size += member.size
            if size > LIMIT.bytes or count > LIMIT.files:
                raise too_large(label)
        archive.extractall(folder, filter="data")


def _unzip(path: Path, folder: Path, label: str) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > LIMIT.bytes or members[LIMIT.files :]:
            raise too_large(label)
        for member in members:
            name = PureWindowsPath(member.filename)
            if name.anchor or ".." in name.parts:
                raise ValueError(f"{member.filename!r} would land outside its folder")
            member.filename = member.filename.replace("\\", "/")  # As PowerShell writes them.
            file = Path(archive.extract(member, folder))
            if member.external_attr >> 16 & 0o100:  # A program, which `extract` leaves unmarked.
                file.chmod(0o755)
