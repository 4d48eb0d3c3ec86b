"""Train a policy by reinforcement learning.

    rtsjax train env=orbitwars
    rtsjax train env=orbitwars model=transformer algo.games=128 run_dir=runs/large
    rtsjax train env=orbitwars init=pretrained:orbitwars run_dir=runs/mine

The same command resumes a run that was stopped. An env's file and the device change some of the
defaults below: add --cfg to print the values that a run would use. See docs/training.md.
"""

import shlex

from . import cli
from .config import build, parse, take_group
from .runtime.config import Distributed
from .training.config import Train


def _train(arguments: list[str]) -> int:
    from .runtime import devices, distributed
    from .training.presets import train_config

    if "--cfg" in arguments:
        return cli.print_config(train_config, arguments)

    group = take_group(parse(arguments), "distributed")
    with distributed.joined(build(Distributed, group, prefix="distributed.")):
        config, env = train_config(arguments, resume=True)
        algo, split = config.algo, config.algo.split(config.model.core != "none")
        algo.check_devices(split, devices.mesh(config.devices, algo.games // split.group).size)

        # After the config, whose mistakes should not wait for these.
        from .cli import suggestions
        from .training.league_trainer import LeagueTrainer
        from .training.trainer import Trainer
        from .training.warm_start import resolve_env_config

        resolve_env_config(config, env)
        trainer = (LeagueTrainer if config.league.mains else Trainer)(config, env)
        if (paused := trainer.run()) is not None:
            return paused
    run = config.run_dir
    steps = f"{trainer.progress.update * trainer.steps_per_update:,} steps"
    suggestions.show(
        f"{shlex.quote(run)} is finished, after {steps}. A larger total_steps continues it.",
        *suggestions.after_training(run, config.env["name"], env),
    )
    return 0


main = cli.Command(_train, __doc__, Train)

if __name__ == "__main__":
    raise SystemExit(main())
