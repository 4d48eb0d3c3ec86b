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


def test_a_bridged_env_is_timed_against_its_bare_engines(tmp_path, toy_configs):
    out, tiny = tmp_path / "speed.json", ["algo.games=16", "algo.rollout=12", "algo.minibatches=2"]
    arguments = ["env=toy_engine", f"env.folder={tmp_path}", "games=4", "batches=[]", *tiny]
    arguments += ["model.width=8", "model.depth=1"]
    assert throughput.main([*arguments, "seconds=0.5", "cached=true", f"out={out}"]) == 0
    report = json.loads(out.read_text())
    rules, baseline = (report[part]["steps_per_second"] for part in ("rules", "baseline"))
    assert report["bridge"]["of the bare loop's speed"] == pytest.approx(rules / baseline)
    assert report["bridge"]["microseconds a callback"] > 0
    assert {"env", "train"} <= set(report)
