import json

import pytest

from benchmarks import fit, smax


def write_rows(file, seconds, win_rates):
    """Each update has half a window of steps."""
    file.parent.mkdir(parents=True)
    rows = [
        {"update": n, "env_steps": 40_000 * n, "cpu_seconds": seconds * n}
        | ({} if win_rate is None else {"win_rate": win_rate})
        for n, win_rate in enumerate(win_rates, 1)
    ]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_smax_times_the_peers_last_win_rate(tmp_path, capsys):
    write_rows(tmp_path / "peer" / "3m.jsonl", 300, [0, 0, 0.4, 0.6])
    for seed, win_rates in enumerate([[None, 0.2, 0.6, 0.6, 1], [0.4] * 5]):
        run = tmp_path / "runs" / str(seed)
        write_rows(run / "metrics.jsonl", 10, win_rates)
        (run / "config.yaml").write_text(f"format_version: 1\nseed: {seed}\nenv: {{map: 3m}}\n")
    keys = [f"runs={tmp_path / 'runs'}", f"out={tmp_path / 'smax.svg'}"]
    assert smax.main([*keys, f"peer={tmp_path / 'peer'}"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "3m: IPPO wins 50.0% after 1,200 CPU-s",
        "  seed 0: as much after 40 CPU-s, 30 times sooner, and 80.0% after 50",
        "  seed 1: as much after inf CPU-s, 0 times sooner, and 40.0% after 50",
    ]
    assert (tmp_path / "smax.svg").read_text().count("<polyline") == 3
    assert smax.main([*keys, f"peer={tmp_path}"]) == 2


@pytest.mark.slow
def test_fit_is_timed_against_the_command(tmp_path):
    tiny = ["algo.games=4", "algo.rollout=4", "algo.minibatches=1", "total_steps=1e9"]
    keys = ["env=examples.single_game.Catch", "eval.games=0", *tiny]
    assert fit.main([*keys, "seconds=1", f"out={tmp_path / 'fit.json'}"]) == 0
    figures = json.loads((tmp_path / "fit.json").read_text())
    assert figures["fit"] > 0 and figures["fit"] % 16 == figures["command"] % 16 == 0
    assert figures["ratio"] == figures["fit"] / figures["command"]
