import gzip
import json
import lzma

import numpy as np
import pytest
from scipy import ndimage

import rtsjax
from envs_native.openfront import maps
from envs_native.openfront.generator import generate
from envs_native.openfront.terrain import cell_size, coarsen

PLAINS, MOUNTAIN = 128, 128 + 25


def write(folder, data, suffix="", encoding="utf-8", width=16, height=8, **more):
    (folder / "isle").mkdir(exist_ok=True)
    size = {"width": width, "height": height}
    manifest = json.dumps({"name": "Île", "map4x": size, **more}, indent=1)
    (folder / "isle/manifest.json").write_bytes(manifest.replace("\n", "\r\n").encode(encoding))
    (folder / f"isle/map4x.bin{suffix}").write_bytes(data)


def test_official_maps_have_the_land_that_their_manifests_state(map_dir):
    manifests = list(map_dir.glob("*/manifest.json"))
    assert len(manifests) == 7
    for file in manifests:
        tiles = maps.load(map_dir, file.parent.name, compact=True)
        terrain = coarsen(tiles, cell=cell_size(max(tiles.shape), 64))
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
        *(
            ({"data": bytes([PLAINS] * 128), "nations": nations}, "each nation's coordinates")
            for nations in (
                None,
                [7],
                [{"coordinates": [1]}],
                [{"coordinates": [1, 2]}, {"coordinates": [1, 2, 3]}],
                [{"coordinates": ["east", 2]}],
                [{"coordinates": [10**12, 2]}],
                [{"coordinates": None}],
            )
        ),
    ],
)
def test_a_bad_map_is_named(tmp_path, arguments, named):
    write(tmp_path, **arguments)
    with pytest.raises(rtsjax.UserError, match=named):
        rtsjax.make("openfront", maps=["isle"], map_dir=str(tmp_path)).level(0)


def test_the_homes_of_nations_are_halved_on_a_compact_map(tmp_path):
    nations = [{"coordinates": [20, 9]}, {"name": "Nomads"}, {"coordinates": [4, 14]}]
    write(tmp_path, bytes([PLAINS] * 128), nations=nations)
    terrain = rtsjax.make("openfront", maps=["isle"], map_dir=str(tmp_path)).level(0).terrain
    assert terrain.homes[:3].tolist() == [[10, 4], [2, 7], [0, 0]]
    assert maps.nation_homes(tmp_path, "isle", compact=False).tolist() == [[20, 9], [4, 14]]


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
    def cells(*names, **settings):
        env = rtsjax.make("openfront", maps=list(names), map_dir=str(map_dir), **settings)
        levels = [env.level(seed) for seed in range(8)]
        assert {maps.unpack_name(level.name) for level in levels} == set(names)
        return {(level.terrain.land.shape, level.terrain.cell) for level in levels}

    both = "onion", "caucasus"  # They are 256 by 256, and 500 by 624.
    assert cells("onion", grid=True) == {((64, 64), 4)}
    assert cells(*both, grid=True) == {((512 // 4, 768 // 4), 4)}
    assert cells(*both) == {((64, 64), 4), ((64, 64), 10)}
    assert cells(*both, cells=32) == {((32, 32), 8), ((32, 32), 20)}


def test_cells_by_hand():
    tiles = np.full((8, 8), PLAINS, np.uint8)
    tiles[:, 2] = 0  # A river, which leaves the larger part of its cells on the far bank.
    tiles[4:, 4:] = MOUNTAIN
    tiles[7, 7] = 128 + 31  # Impassable.
    terrain = coarsen(tiles)
    assert terrain.land.tolist() == [[12, 16], [12, 15]]
    assert terrain.height.tolist() == [[0, 0], [0, 30]]
    assert terrain.east.tolist() == [[0, 0], [0, 0]]
    assert terrain.south.tolist() == [[2, 4], [0, 0]]
    assert terrain.disc.tolist() == [[9, 13], [9, 13]]
    assert terrain.mass[0, 1] == round(255 * 39 / 55)


def test_the_largest_cells_hold_their_land_and_a_spawn():
    terrain = coarsen(np.full((256, 256), MOUNTAIN, np.uint8), cell=128)
    assert terrain.land.tolist() == [[128**2] * 2] * 2
    assert terrain.height.tolist() == [[2 * 128**2] * 2] * 2
    assert (terrain.east[0, 0], terrain.disc.sum()) == (128, 52)
    assert terrain.room[0] == 1


def mainland(tiles):
    """The share of the land that is in its largest piece."""
    sizes = np.bincount(ndimage.label(maps.passable(tiles))[0].ravel())[1:]
    return sizes.max() / sizes.sum()


@pytest.mark.parametrize("seed", range(10))
def test_a_map_without_islands_can_be_won_on_foot(seed):
    tiles = generate(seed, 128, islands=False)
    assert mainland(tiles) >= 0.9
    assert 0.9 * maps.passable(tiles).mean() > 0.25
    assert (tiles == generate(seed, 128, islands=False)).all()
    assert (tiles != generate(seed + 1, 128, islands=False)).any()


def test_most_maps_with_islands_need_boats_and_all_have_land_and_sea():
    drawn = [generate(seed, 128, islands=True) for seed in range(30)]
    assert np.median([mainland(tiles) for tiles in drawn]) < 0.8
    assert all(0.1 < maps.passable(tiles).mean() < 0.9 for tiles in drawn)
    assert (drawn[0] == generate(0, 128, islands=True)).all()


@pytest.mark.parametrize("islands", [False, True])
def test_a_level_is_the_generated_map(islands):
    terrain = rtsjax.make("openfront", side=64, islands=islands).level(3).terrain
    assert terrain.land.sum() == maps.passable(generate(3, 64, islands)).sum()


def test_generated_maps_of_many_sides_have_one_shape():
    env = rtsjax.make("openfront", min_side=64, side=640, cells=32)
    terrains = [env.level(seed).terrain for seed in range(12)]
    assert {terrain.land.shape for terrain in terrains} == {(32, 32)}
    sides = [terrain.side for terrain in terrains]
    assert 64 <= min(sides) < 200 < max(sides) <= 640  # Half are below 202.
    assert [terrain.cell for terrain in terrains] == [max(4, -(-side // 32)) for side in sides]


def test_on_large_cells_an_islet_gets_one_of_its_own():
    tiles = np.zeros((64, 64), np.uint8)
    tiles[:, :20] = PLAINS
    tiles[20:24, 24:29] = MOUNTAIN  # In a cell with the coast.
    terrain = coarsen(tiles, cell=16)
    assert terrain.land[1].tolist() == [256, 64, 20, 0]
    assert (terrain.height[1, 2], terrain.east[1, 1]) == (40, 0)
