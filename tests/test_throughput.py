import json

import pytest

from benchmarks import throughput


def test_the_report_has_the_promised_figures(tmp_path):
    small = ["games=4", "batches=[]", "seconds=0.01", "warm_updates=1", "levels.pool=2"]
    tiny = ["algo.games=2", "algo.rollout=2", "algo.minibatches=1", "model.depth=1"]
    out = tmp_path / "speed.json"
    assert throughput.main(["env=orbitwars", f"out={out}", "cached=true", *small, *tiny]) == 0
    report = json.loads(out.read_text())
    for part in ("baseline", "rules", "env", "train"):
        assert report[part]["steps_per_second"] > 0
        ratio = report[part]["steps_per_cpu_second"] / report["baseline"]["steps_per_cpu_second"]
        assert report[part]["times_baseline"] == pytest.approx(ratio)
    assert report["traffic"]["fleets in flight"] > 5
    assert report["traffic"]["fleet capacity"] == 512


@pytest.mark.parametrize("key", ["env.angle_bins=8", "env.episode_steps=100", "out=.", "seconds=0"])
def test_what_it_cannot_measure_is_refused(key, capsys):
    assert throughput.main(["env=orbitwars", key]) == 2
    assert key.partition("=")[0] in capsys.readouterr().err
