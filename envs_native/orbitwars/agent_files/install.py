"""An agent's files, copied: out of the form in which they were shared, and again for each game.

An agent only ever runs in a copy, so what it writes reaches neither the user nor another game.
"""

import contextlib
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rtsjax.arena.agent_files import SCRIPTS, candidates
from rtsjax.base.errors import UserError

from . import archives, notebooks
from .archives import Size

LADDER = "kaggle_simulations"  # The ladder unpacks a submission in /kaggle_simulations/agent/.
SMALL = Size(bytes=100 * 2**20, files=1_000)  # Up to this, a lone script brings its whole folder.
MAX_NESTING = 3  # Of archives in archives.
_CLUTTER = re.compile(r"\.git|\.?venv|\.ipynb_checkpoints|__pycache__|__MACOSX|\._.*")
_LADDER_PATH = re.compile(rf"""(?<![\w.])/{LADDER}\b|(?<=["']){LADDER}\b""".encode())
_TEXT = (".py", ".sh", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".txt")


def gather(path: Path, scratch: Path, label: str, nesting: int = 0) -> Path:
    """Put an agent's files in `scratch`, and return its script there. Messages say `label`."""
    script = path
    if path.is_dir():
        script = _choose(path, label)
        label = str(script)
    if script.suffix.lower() == ".ipynb":
        return _from_notebook(script, scratch, label)
    if script.suffix.lower() != ".py":
        return _from_archive(script, scratch, label, nesting)
    source = _source(script, str(script))
    limit = archives.LIMIT if path.is_dir() else SMALL
    _copy(_belongings(script, source, limit), script.parent, scratch)
    _write(scratch / script.name, source)
    return scratch / script.name


def install(script: Path, scratch: Path) -> Path:
    """Copy a gathered agent for one game, and return its script there.

    Where its text names the ladder's folder, the copy names its own. Unlike a patched `open`, that
    holds in native libraries and child processes too.
    """
    root = scratch / LADDER
    for file in _copy(_files(script.parent), script.parent, root / "agent"):
        if file.suffix.lower() in _TEXT and LADDER.encode() in (text := file.read_bytes()):
            if re.search(r"""['"{}]""", str(root)):
                raise UserError(
                    f"{file.name} looks in /{LADDER}, and {scratch.parent} cannot stand for that, "
                    "since it has a quote or a brace in it. Set TMPDIR to another folder."
                )
            file.write_bytes(_LADDER_PATH.sub(lambda _: root.as_posix().encode(), text))
    return root / "agent" / script.name


def _from_archive(path: Path, scratch: Path, label: str, nesting: int) -> Path:
    if nesting == MAX_NESTING:
        raise UserError(f"{label} is packed more than {MAX_NESTING} times over. Unpack it.")
    archives.unpack(path, scratch, label)
    script = _choose(scratch, label)
    inner = f"{script.relative_to(scratch).as_posix()} in {label}"
    if script.suffix.lower() != ".py":
        return gather(script, script.with_name(f"{script.name}.unpacked"), inner, nesting + 1)
    if _within(_files(script.parent), archives.LIMIT) is None:  # Links multiply what it holds.
        raise archives.too_large(label)
    _write(script, _source(script, inner))
    return script


def _from_notebook(path: Path, scratch: Path, label: str) -> Path:
    written = notebooks.written_files(path, label)
    code = [Path(name) for name in written if name.lower().endswith(".py")]
    script = code[0] if len(code) == 1 else _script_among(code, label)
    if not script:
        raise UserError(
            f"{label} writes {_listed(map(Path, written))}, and it is unclear which is the agent. "
            "Let the agent's cell write main.py."
        )
    sources = {name: text.encode(errors="replace") for name, text in written.items()}
    _copy(_belongings(path, b"\n".join(sources.values()), SMALL), path.parent, scratch)
    for name, source in sources.items():
        _write(scratch / name, source)
    return scratch / script


def _choose(folder: Path, label: str) -> Path:
    """A folder's script, or else the one archive or notebook that is all it has."""
    if (folder / SCRIPTS[0]).is_file():
        return folder / SCRIPTS[0]
    found = [file.relative_to(folder) for file in candidates(folder)]
    if script := _script_among(found, label):
        return folder / script
    if len(found) == 1 and found[0].suffix.lower() != ".py":
        return folder / found[0]
    others = f" It holds {_listed(found)}: name the agent's own file." if found else ""
    raise UserError(f"{label} has no main.py or submission.py.{others}")


def _script_among(files: Sequence[Path], label: str) -> Path | None:
    """A script under another one's folder is a part of that agent."""
    scripts = {file.parent: file for name in SCRIPTS[::-1] for file in files if file.name == name}
    outer = [file for folder, file in scripts.items() if scripts.keys().isdisjoint(folder.parents)]
    if len(outer) > 1:
        raise UserError(f"{label} holds several agents: {_listed(outer)}. Name one of them alone.")
    return outer[0] if outer else None


def _listed(files: Iterable[Path]) -> str:
    names = sorted(file.as_posix() for file in files)
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def _source(script: Path, label: str) -> bytes:
    if script.stat().st_size > archives.LIMIT.bytes:
        raise archives.too_large(label)
    raw = script.read_bytes()  # Python itself reads a UTF-8 mark and CRLF, but not UTF-16.
    if raw[:2] in (b"\xff\xfe", b"\xfe\xff"):
        raw = raw.decode("utf-16", "replace").encode()
    return notebooks.without_writefile(raw, label)


def _belongings(script: Path, source: bytes, small: Size) -> list[Path]:
    """A script's whole folder if that is `small`, and otherwise what its code names there."""
    if (whole := _within(_files(script.parent), small)) is not None:
        return whole
    taken: list[Path] = []
    others = [entry for entry in _entries(script.parent) if entry != script]
    unread = [source]
    while unread:
        words = set(re.findall(r"\w+", unread.pop().decode(errors="replace")))
        for entry in [entry for entry in others if _is_named(entry, words)]:
            others.remove(entry)
            files = _within(_files(entry), small if entry.is_dir() else archives.LIMIT)
            if files is None:
                warning = "%s plays without %s, which is too large to copy for each game."
                logging.getLogger("rtsjax").warning(warning, script, entry.name)
                continue
            unread += [file.read_bytes() for file in files if file.suffix == ".py"]
            taken += files
    return taken


def _is_named(entry: Path, words: set[str]) -> bool:
    """Code leaves out a module's suffix, and may build a file's number: weights_2.npz."""
    stem = entry.name.partition(".")[0]
    forms = (re.findall(r"\w+", form) for form in (stem, re.sub(r"\d.*", "", stem)))
    return any(form and words.issuperset(form) for form in forms)


def _within(files: Iterable[Path], limit: Size) -> list[Path] | None:
    found, size = [], 0
    for file in files:
        found.append(file)
        with contextlib.suppress(FileNotFoundError):
            size += file.stat().st_size
        if size > limit.bytes or len(found) > limit.files:
            return None
    return found


def _entries(folder: Path) -> list[Path]:
    entries = sorted(folder.glob("*"))  # Unlike `iterdir`, it passes over a forbidden folder.
    return [entry for entry in entries if not _CLUTTER.fullmatch(entry.name)]


def _files(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """A file, or those under a folder. Links are followed, but not in circles."""
    if not os.access(path, os.R_OK):
        return
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in above:
        for entry in _entries(path):
            yield from _files(entry, (*above, real))


def _copy(files: Iterable[Path], source: Path, target: Path) -> list[Path]:
    copies = []
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # A run beside the agent may be pruning.
            shutil.copyfile(file, copy)
            copy.chmod(file.stat().st_mode & 0o777 | 0o600)
            copies.append(copy)
    return copies


def _write(file: Path, source: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(source)
