"""Train a policy by reinforcement learning.

    rtsjax train env=orbitwars
    rtsjax train env=orbitwars model=transformer algo.games=128 run_dir=runs/large
    rtsjax train env=orbitwars init=pretrained:orbitwars opponent=main.py run_dir=runs/mine
    rtsjax train env=orbitwars -m algo.learning_rate.start=1e-3,3e-3 seed=0,1 run_dir=runs/rates

The same command resumes a run that was stopped. With -m it is a sweep: a run for each combination,
in folders under run_dir. An env's file and the device change some of the defaults below: add --cfg
to print the values that a run would use. See docs/training.md and docs/experiments.md.
"""

import shlex

from . import cli
from .base.errors import UserError
from .config import parse
from .config.arguments import parse_sweep
from .training.config import FromFile, Train

SWEEP = {"-m", "--multirun"}


def _train(arguments: list[str]) -> int:
    from .training import launch
    from .training.presets import train_config

    if SWEEP & set(arguments):
        return _sweep([argument for argument in arguments if argument not in SWEEP])
    if "--cfg" in arguments:
        return cli.print_config(train_config, arguments)

    with launch.joined(values := parse(arguments)):
        config, env = launch.configure(values)
        steps, paused = launch.train(config, env)
    if paused is not None:
        return paused

    from .cli import suggestions

    run = config.run_dir
    finished = f"{shlex.quote(run)} is finished, after {steps:,} steps"
    suggestions.show(
        f"{finished}. A larger total_steps continues it.",
        *suggestions.after_training(run, config.env["name"], env),
    )
    return 0


def _sweep(arguments: list[str]) -> int:
    from .training import launch, sweep

    if "--cfg" in arguments:
        raise UserError("--cfg prints one run's config. Leave out -m, and give each key one value.")
    values, grid = parse_sweep(arguments)
    with launch.joined(values):
        folder, runs, status = sweep.sweep(values, grid)
    if not status:
        from .cli import suggestions

        _, out = suggestions.command("compare", out=folder / "compare.html")
        suggestions.show(f"{len(runs)} runs are in {folder}.", ["compare", str(folder), out])
    return status


main = cli.Command(_train, __doc__, Train, FromFile)

if __name__ == "__main__":
    raise SystemExit(main())
