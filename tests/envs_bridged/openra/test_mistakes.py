"""Each mistake gets one message that names its cause. None of this needs the engine."""

import sys
from pathlib import Path

import pytest

from envs_bridged.openra import catalogue, install
from rtsjax import evaluate, imitate, train


@pytest.fixture
def refusal(tmp_path, capsys):
    def run(*keys, command=train):
        own = {train: [], imitate: ["data=scripted"], evaluate: ["agents=[random,scripted]"]}
        folder = [] if command is evaluate else [f"run_dir={tmp_path / 'run'}"]
        assert command.main(["env=openra", *own[command], *folder, *keys]) == 2
        said = capsys.readouterr().err
        assert "Traceback" not in said and not (tmp_path / "run").exists()
        return said

    return run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It looks like an install of a later release, beside a .NET whose compiler refuses."""
    files = {
        "open ra/bin/OpenRA.Game.dll": "",
        "open ra/mods/ra/mod.yaml": "\ufeffMetadata:\r\n\tVersion: release-20990101\r\n",
        "dotnet/sdk/8.0.100/Roslyn/bincore/csc.dll": "",
        "dotnet/dotnet": "#!/bin/sh\necho 'error CS0246: no such type'\nexit 1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    (tmp_path / "dotnet" / "dotnet").chmod(0o755)
    places = {"OPENRA_DIR": "open ra", "DOTNET_ROOT": "dotnet", "XDG_CACHE_HOME": "cache"}
    for name, place in (places | {"HOME": "", "PATH": ""}).items():
        monkeypatch.setenv(name, str(tmp_path / place))
    monkeypatch.delenv("OPENRA_SUPPORT_DIR", raising=False)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("command", [train, imitate, evaluate])
def test_no_install(command, refusal, monkeypatch):
    monkeypatch.delenv("OPENRA_DIR", raising=False)
    assert "OPENRA_DIR is not set" in refusal(command=command)


@pytest.mark.parametrize(
    ("lacking", "said"),
    [
        ("open ra/bin/OpenRA.Game.dll", "has no OpenRA.Game.dll"),
        ("open ra/mods/ra/mod.yaml", "has no mods/"),
        ("dotnet/sdk/8.0.100/Roslyn/bincore/csc.dll", "needs the .NET 8 SDK"),
    ],
)
def test_a_part_is_missing(lacking, said, folder, refusal):
    (folder / lacking).unlink()
    assert said in refusal()


@pytest.mark.parametrize(
    ("given", "root", "binaries"),
    [
        ("squashfs-root", "squashfs-root/usr/lib/openra", "squashfs-root/usr/lib/openra"),
        (".", "squashfs-root/usr/lib/openra", "squashfs-root/usr/lib/openra"),
        ("RA.app", "RA.app/Contents/Resources", "RA.app/Contents/MacOS/arm64"),
        ("RA.app/Contents", "RA.app/Contents/Resources", "RA.app/Contents/MacOS/arm64"),
        ("RA.app/Contents/Resources", "RA.app/Contents/Resources", "RA.app/Contents/MacOS/arm64"),
        ("Program Files/OpenRA", "Program Files/OpenRA", "Program Files/OpenRA"),
        ("source", "source", "source/bin"),
    ],
)
def test_the_official_layouts_are_found(given, root, binaries, folder, monkeypatch):
    others = [f"RA.app/Contents/MacOS/{kind}" for kind in ("mono", "x86_64")]
    for place in (root, binaries, *others):
        (folder / place).mkdir(parents=True, exist_ok=True)
    for place in (binaries, *others):
        (folder / place / "OpenRA.Game.dll").touch()
    (folder / "open ra/mods").rename(folder / root / "mods")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    monkeypatch.setenv("OPENRA_DIR", str(folder / given))
    assert install.find("ra")[:2] == (folder / root, folder / binaries)


def test_an_appimage_that_is_not_extracted(folder, refusal, monkeypatch):
    (file := folder / "OpenRA-Red-Alert-x86_64.AppImage").touch()
    monkeypatch.setenv("OPENRA_DIR", str(file))
    assert "--appimage-extract" in refusal()


@pytest.mark.parametrize("version", ["release-20231010", "release-20250330", "{DEV_VERSION}"])
def test_a_tested_release_or_a_build_from_source_gets_no_warning(version, folder, refusal, caplog):
    (folder / "open ra/mods/ra/mod.yaml").write_text(f"Metadata:\n\tVersion: {version}\n")
    said = refusal() + caplog.text
    assert "does not compile" in said and "untested" not in said


def test_an_old_dotnet(folder, refusal):
    (folder / "dotnet/sdk/8.0.100").rename(folder / "dotnet/sdk/6.0.400")
    assert "needs the .NET 8 SDK" in refusal()


def test_no_pythonnet(folder, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pythonnet", None)
    assert "pythonnet is not installed. It comes with the `openra` extra" in refusal()


def test_an_unknown_mod(folder, refusal):
    assert "env.mod must be one of ra, not 'ts'" in refusal("env.mod=ts")


def test_a_wrong_folder_for_art(folder, refusal, monkeypatch):
    monkeypatch.setenv("OPENRA_SUPPORT_DIR", str(folder / "art"))
    assert "OPENRA_SUPPORT_DIR" in refusal()


def test_an_untested_release_that_the_bridge_does_not_fit(folder, refusal, caplog):
    said = refusal()
    assert "release-20990101, an untested release" in said + caplog.text
    assert "does not compile against OpenRA release-20990101" in said
    assert install.TESTED[0] in said and "CS0246" in said
    assert [path.name for path in Path(folder, "cache/rtsjax/openra").iterdir()] in ([], ["lock"])


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("env.maps=[singels]", "singles"),
        ("env.maps=[]", "at least 1"),
        ("env.items=[powr,tank]", "'tank', but the mod ra has no such item"),
        ("env.factions=[spain,russia]", "england"),
        ("env.factions=[russia]", "two"),
        ("env.opponents=[hard]", "turtle"),
        ("env.opponents=[policy,rush]", "no other"),
        ("env.units=many", "heavy"),
        ("env.cash=-1", "from 0"),
        ("env.ticks=0", "from 1"),
        ("env.minutes=0", "from 0.01"),
        ("env.wealth=-5", "from 0"),
        ("env.entities=100000", "to 2048"),
        ("env.cell=0", "from 1"),
        ("env.rewards.combat=-1", "from 0"),
        ("env.engines.workers=0", "one world"),
        ("goals.only=[tank]", "powr"),
    ],
)
def test_a_wrong_value(key, said, refusal, trace, monkeypatch):
    monkeypatch.setattr(catalogue, "load", lambda mod: trace.catalogue)
    monkeypatch.setattr("envs_bridged.openra.env.OpenRA.check", lambda env: None)
    message = refusal(key)
    assert key.partition("=")[0] in message and said in message
