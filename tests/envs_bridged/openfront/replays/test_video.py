import sys

import av
import numpy as np

from envs_native.openfront.viewer import territories, video
from rtsjax import replay
from tests.viewer import pages


def test_a_video_shows_each_frame_and_replaces_only_its_own_kind(
    write_record, untrained, tmp_path, capsys
):
    write_record()
    for keys in ([], [f"agent={untrained}"]):
        assert replay.main(["view", "game.json", "out=a.webm", *keys]) == 0
    with av.open(str(tmp_path / "a.webm")) as file:
        pictures = [frame.to_ndarray(format="rgb24") for frame in file.decode()]
    assert len(pictures) == 5 and pictures[0].shape == (video.HEIGHT, video.WIDTH, 3)
    np.testing.assert_allclose(pictures[0][60, 60], territories.GROUND[1], atol=12)
    np.testing.assert_allclose(pictures[-1][60, 60], (86, 180, 245), atol=12)  # Ann's by now.
    assert pictures[0][135, 225].min() > 230  # The heat map.
    other = (tmp_path / "a.webm").read_bytes().replace(b"rtsjax", b"others")
    (tmp_path / "b.webm").write_bytes(other)
    assert replay.main(["view", "game.json", "out=b.webm"]) == 2
    assert "is not a replay video" in capsys.readouterr().err
    assert (tmp_path / "b.webm").read_bytes() == other


def test_a_video_says_how_it_ended():
    lost, won = pages.recorded("openfront")
    assert video.result(lost) == ["bold was eliminated at turn 2000", "by Westmark"]
    assert video.result(won) == ["bold won,", "with 49% of the land when time ran out"]


def test_a_missing_library_names_the_extra(write_record, tmp_path, monkeypatch, capsys):
    game = write_record()
    monkeypatch.setitem(sys.modules, "av", None)
    assert replay.main(["view", "game.json", "out=a.webm"]) == 2
    assert "`openfront` extra" in capsys.readouterr().err and list(tmp_path.iterdir()) == [game]
