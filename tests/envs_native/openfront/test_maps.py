import gzip
import json
import lzma

import numpy as np
import pytest
from scipy import ndimage

import rtsjax
from envs_native.openfront import maps

PLAINS, MOUNTAIN = 128, 128 + 25


def write(folder, data, suffix="", encoding="utf-8", width=16, height=8):
    (folder / "isle").mkdir(exist_ok=True)
    manifest = json.dumps({"name": "Île", "map4x": {"width": width, "height": height}}, indent=1)
    (folder / "isle/manifest.json").write_bytes(manifest.replace("\n", "\r\n").encode(encoding))
    (folder / f"isle/map4x.bin{suffix}").write_bytes(data)


def test_official_maps_have_the_land_that_their_manifests_state(map_dir):
    manifests = list(map_dir.glob("*/manifest.json"))
    assert len(manifests) == 7
    for file in manifests:
        terrain = maps.coarsen(maps.load(map_dir, file.parent.name, compact=True))
        assert terrain.land.sum() == json.loads(file.read_text())["map4x"]["num_land_tiles"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".xz", lzma.compress), (".gz", gzip.compress)]
)
def test_files_as_people_save_them(tmp_path, encoding, suffix, pack):
    (folder := tmp_path / "my maps").mkdir()
    write(folder, pack(bytes(range(128, 256))), suffix, encoding)
    assert maps.load(folder, "isle", True).tolist() == np.arange(128, 256).reshape(8, 16).tolist()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"data": bytes(127)}, "disagrees with its manifest: that says 16 x 8 = 128 tiles.* 127"),
        ({"data": gzip.compress(bytes(10**7)), "suffix": ".gz"}, "disagrees with its manifest"),
        ({"data": b"junk", "suffix": ".xz"}, "Cannot read"),
        ({"data": bytes(128), "suffix": ".zip"}, "map4x.bin is missing"),
        ({"data": bytes(128)}, "no land"),
        ({"data": bytes(128), "width": 10**9}, "from 8 to 6144"),
        ({"data": bytes(128), "width": "16"}, "no valid size"),
    ],
)
def test_a_bad_map_is_named(tmp_path, arguments, named):
    write(tmp_path, **arguments)
    with pytest.raises(rtsjax.UserError, match=named):
        rtsjax.make("openfront", maps=["isle"], map_dir=str(tmp_path)).level(0)


def test_a_missing_map_or_folder_is_named(map_dir, monkeypatch):
    with pytest.raises(rtsjax.UserError, match=r"no map 'mars'.*It holds: asia"):
        rtsjax.make("openfront", maps=["mars"], map_dir=str(map_dir)).level(0)
    with pytest.raises(rtsjax.UserError, match=r"map\.bin is missing.*env.compact=True"):
        rtsjax.make("openfront", maps=["onion"], map_dir=str(map_dir), compact=False).level(0)
    with pytest.raises(rtsjax.UserError, match="folder names"):
        rtsjax.make("openfront", maps=["../onion"])
    monkeypatch.delenv("OPENFRONT_DIR", raising=False)
    with pytest.raises(rtsjax.UserError, match=r"env\.map_dir"):
        rtsjax.make("openfront", maps=["onion"]).level(0)


def test_levels_are_padded_to_the_bucket_of_the_largest_map(map_dir):
    def shapes(*names):
        env = rtsjax.make("openfront", maps=list(names), map_dir=str(map_dir))
        levels = [env.level(seed) for seed in range(8)]
        assert {bytes(level.name).rstrip(b"\0").decode() for level in levels} == set(names)
        return {level.terrain.land.shape for level in levels}

    assert shapes("onion") == {(64, 64)}
    assert shapes("onion", "caucasus") == {(512 // 4, 768 // 4)}  # Caucasus is 500 by 624.


def test_cells_by_hand():
    tiles = np.full((8, 8), PLAINS, np.uint8)
    tiles[:, 2] = 0  # A river, which leaves the larger part of its cells on the far bank.
    tiles[4:, 4:] = MOUNTAIN
    tiles[7, 7] = 128 + 31  # Impassable.
    terrain = maps.coarsen(tiles)
    assert terrain.land.tolist() == [[12, 16], [12, 15]]
    assert terrain.height.tolist() == [[0, 0], [0, 30]]
    assert terrain.east.tolist() == [[0, 0], [0, 0]]
    assert terrain.south.tolist() == [[2, 4], [0, 0]]
    assert terrain.disc.tolist() == [[9, 13], [9, 13]]
    assert terrain.mass[0, 1] == round(255 * 39 / 55)


@pytest.mark.parametrize("seed", range(10))
def test_a_generated_map_can_be_won_on_foot(seed):
    tiles = maps.generate(seed, 128)
    sizes = np.bincount(ndimage.label(maps.passable(tiles))[0].ravel())[1:]
    assert sizes.max() >= 0.9 * sizes.sum() > 0.25 * tiles.size
    assert (tiles == maps.generate(seed, 128)).all()
    assert (tiles != maps.generate(seed + 1, 128)).any()
