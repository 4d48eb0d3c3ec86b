"""Two learning rates with two seeds each, on one page: `python -m examples.sweep`.

The same from a shell:

    rtsjax train env=orbitwars -m algo.learning_rate.start=1e-3,3e-3 seed=0,1 run_dir=runs/rates
    rtsjax compare runs/rates out=runs/rates/compare.html
"""

import rtsjax

if __name__ == "__main__":
    grid = {"algo.learning_rate.start": [1e-3, 3e-3], "seed": [0, 1]}
    short = {"total_steps": 20_480, "eval.games": 0, "run_dir": "runs/rates"}
    for run in rtsjax.api.sweep("orbitwars", grid, short):  # Only the first one compiles.
        print(run.run_dir, "ends with a loss of", run.metrics[-1]["loss"])
    rtsjax.api.compare(["runs/rates"], "runs/rates/compare.html", {"games": 2})
