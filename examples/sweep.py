"""Two learning rates with two seeds each, on one page: `python -m examples.sweep`.

The same for Orbit Wars, from a shell:

    rtsjax train env=orbitwars -m algo.learning_rate.start=1e-3,3e-3 seed=0,1 run_dir=runs/rates
    rtsjax compare runs/rates out=runs/rates/compare.html
"""

import rtsjax

if __name__ == "__main__":
    grid = {"algo.learning_rate.start": [1e-3, 3e-3], "seed": [0, 1]}
    keys = {"total_steps": 20_480, "eval.games": 0, "run_dir": "runs/rates"}
    for run in rtsjax.api.sweep("examples.single_game.Catch", grid, keys):  # It compiles once.
        print(f"{run.run_dir} ends with a win rate of {run.metrics[-1]['win_rate']:.0%}")
    rtsjax.api.compare(["runs/rates"], "runs/rates/compare.html", {"games": 100})
