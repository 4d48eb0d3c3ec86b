import io
import json
import os
import tarfile
import zipfile

import pytest

from envs_native.orbitwars.agent_files import archives, install
from envs_native.orbitwars.agent_files.process import locate
from rtsjax import UserError
from rtsjax.arena.agent_files import is_agent_file

CODE = "def agent(obs):\n    return []\n"


def folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            raw = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(raw)
            archive.addfile(member, io.BytesIO(raw))
    return packed.getvalue()


def notebook(*sources):
    cells = [{"cell_type": "code", "source": each.splitlines(True)} for each in sources]
    return json.dumps({"cells": [*cells, {"cell_type": "markdown", "source": "%%writefile b.py"}]})


@pytest.fixture(params=["folder", "bot.zip", "bot.tar.gz"])
def share(request, tmp_path):
    if request.param == "folder":
        return lambda files: folder(tmp_path / "bot", files)
    pack = zipped if request.param == "bot.zip" else tarred
    return lambda files: folder(tmp_path, {request.param: pack(files)}) / request.param


@pytest.mark.parametrize(
    "files",
    [
        {"submission.py": CODE, "size.txt": "1", "tools/main.py": ""},
        {"main.py": CODE, "size.txt": "1", "submission.py": ""},
        {"a/b/main.py": CODE, "a/b/size.txt": "1", "a/b/c/main.py": "", "train.py": ""},
        {"a/main.py": CODE, "a/size.txt": "1", "__MACOSX/a/main.py": "", ".old/main.py": ""},
        {"main.py": f"%%writefile main.py\n{CODE}", "size.txt": "1"},
        {"submission.tar.gz": tarred({"main.py": CODE, "size.txt": "1"}), "log.txt": ""},
        {"bot.ipynb": notebook(f"%%writefile main.py\n{CODE}"), "size.txt": "1"},
    ],
)
def test_the_agent_and_its_files_are_found(share, tmp_path, files):
    path = share(files)
    assert is_agent_file(str(path))
    script = locate(path, tmp_path / "scratch")
    assert script.read_text().lstrip() == CODE
    assert script.with_name("size.txt").read_text() == "1"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a/main.py": "", "b/c/submission.py": ""}, "several agents: a/main.py, b/c/submission"),
        ({"a.py": "", "b.py": ""}, "no main.py or submission.py. It holds a.py, b.py"),
    ],
)
def test_an_unclear_agent_is_refused_with_the_choices(share, tmp_path, files, cause):
    path = share(files)
    assert is_agent_file(str(path))
    with pytest.raises(UserError, match=cause):
        locate(path, tmp_path / "scratch")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", f"\ufeff\r\n# My bot\r\n%%writefile submission.py\r\n{CODE}"),
        ("a.PY", f"%%writefile main.py\n{CODE}".encode("utf-16")),
        ("a.zip", zipped({"bot\\main.py": CODE})),
        ("a.ipynb", notebook("!pip install x", f"\n%%writefile my_bot.py\n{CODE}", "1 / 0")),
        (
            "a.ipynb",
            notebook("%%file main.py\nold", f"%%writefile /kaggle/working/main.py\n{CODE}"),
        ),
        (
            "a.ipynb",
            notebook(
                '%%writefile "submission.py"\ndef agent(obs):',
                "%%writefile helper.py\n",
                "%%writefile -a ./submission.py\n    return []",
            ),
        ),
    ],
    ids=range(6),
)
def test_a_single_file_gives_its_code(tmp_path, name, content):
    script = locate(folder(tmp_path / "in", {name: content}) / name, tmp_path / "scratch")
    assert script.read_text().replace("# My bot", "").lstrip() == CODE


def test_a_pasted_cell_keeps_its_line_numbers(tmp_path):
    folder(tmp_path, {"a.py": f"%%writefile main.py\n{CODE}"})
    assert locate(tmp_path / "a.py", tmp_path / "scratch").read_text() == f"\n{CODE}"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ipynb", notebook(CODE), "has no %%writefile cell"),
        ("a.ipynb", notebook("%%writefile a.py", "%%writefile b.py"), "writes a.py, b.py, and it"),
        ("a.ipynb", notebook("%%writefile ../main.py"), "outside the notebook's folder"),
        ("a.ipynb", notebook("x", "%%writefile"), "cell 2: %%writefile must name one file"),
        ("a.ipynb", "[]", "not a Jupyter notebook"),
        ("a.py", "%%writefile a.py\n%%writefile b.py\n", "pasted from several cells"),
        ("a.zip", zipped({"../main.py": CODE}), "Cannot unpack"),
        ("a.zip", zipped({"main.py": CODE})[:-30], "Cannot unpack"),
        ("a.zip", zipped({"b.zip": zipped({"c.zip": zipped({"d.zip": ""})})}), "3 times over"),
        ("a.tar.gz", tarred({"../main.py": CODE}), "Cannot unpack"),
        ("a.tar.gz", tarred({"main.py": CODE})[:50], "Cannot unpack"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=cause) as caught:
        locate(folder(tmp_path / "in", {name: content}) / name, tmp_path / "scratch")
    assert name in str(caught.value)
    assert not (tmp_path / "main.py").exists()


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    "more", [{"a": bytes(2**20)}, {"a": "", "b": "", "c": ""}], ids=["MiB", "n"]
)
def test_an_archive_past_the_limits_is_not_unpacked(tmp_path, monkeypatch, pack, more):
    monkeypatch.setattr(archives, "LIMIT", archives.Size(2**20, 3))
    folder(tmp_path, {"bot": pack({"main.py": CODE} | more)})
    with pytest.raises(UserError, match="the limit is 1 MiB unpacked and 3 files"):
        locate(tmp_path / "bot", tmp_path / "scratch")
    assert not (tmp_path / "scratch").exists()


def test_a_zipped_program_can_be_run(tmp_path):
    program = zipfile.ZipInfo("search")
    program.external_attr = 0o100755 << 16
    folder(tmp_path, {"a.zip": zipped({"main.py": CODE, program: ""})})
    script = install.install(locate(tmp_path / "a.zip", tmp_path / "scratch"), tmp_path / "game")
    assert os.access(script.with_name("search"), os.X_OK)


def test_a_script_in_a_crowded_folder_brings_what_it_names(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(install, "SMALL", archives.Size(1000, 3))
    files = {
        "bot.py": "import helper  # Trained on games.",
        "helper/__init__.py": 'WEIGHTS = f"weights_{2}.npz"',
        "weights_2.npz": "",
        "taxes.pdf": "",
        "games/1.json": "x" * 1001,
    }
    locate(folder(tmp_path / "in", files) / "bot.py", scratch := tmp_path / "scratch")
    assert {entry.name for entry in scratch.iterdir()} == {"bot.py", "helper", "weights_2.npz"}
    assert "bot.py plays without games" in caplog.text


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("checkpoints/3/meta/metadata config.yaml main.py", False),
        ("checkpoints/3/checksums.json config.yaml submission.tar.gz", False),
        ("meta/metadata checksums.json main.py", False),
        ("checksums.json unpacked/main.py", False),
        ("run/checkpoints/3/meta/metadata run/submission/main.py", False),
        ("games/1.json", False),
        ("checkpoints/3/weights.pt config.yaml checksums.json main.py", True),
        ("policy/meta/metadata submission.py", True),
    ],
)
def test_a_policy_is_never_taken_for_an_agent(tmp_path, names, expected):
    assert is_agent_file(str(folder(tmp_path, dict.fromkeys(names.split(), "")))) == expected
