"""Train a policy by self-play.

    python -m rtsjax.train env=orbitwars [key=value ...]

    model=NAME        pooled, transformer, transformer_5m, transformer_25m, transformer_200m
    algo=NAME         ppo or impala
    model.core=NAME   lstm or transformer: a memory for each seat
    scale=NAME        cpu, gpu or tpu; by default, the device found
    curriculum=NAME   stages of rising difficulty, or none
    init=POLICY       start from that policy's weights, such as pretrained:orbitwars
    teacher=POLICY    stay near that policy at first
    league=pfsp       train against a league of snapshots, exploiters and bots
    lora.rank=R       with init, train only low-rank adapters
    autoencoder=RUN   read the map through an encoder from rtsjax.pretrain
    goals.file=FILE   strategy goals, as rtsjax.imitate writes them
    run_dir=DIR       by default runs/<env>; it resumes, and keys left out keep their values
    temperature=T     how the policy plays when it is scored, evaluated and exported; 0 is greedy
    seed=N  devices=N
    total_steps=N     the length of the run
    max_minutes=M     its length if given alone; with total_steps, when to pause
    checkpoint.every_updates=N
    profile=DIR       write a JAX trace of the first updates
    deterministic=true   make a GPU repeat its results
    log.tensorboard=true  log.wandb=true
    env.engines.workers=N   for a game on its real engine; see docs/engines.md
    distributed.coordinator=HOST:PORT distributed.processes=N distributed.rank=K
                      several machines; under Slurm they are found

Add --cfg to print every key with its value instead of training. See docs/training.md and
docs/recipes.md.
"""

import shlex
import sys
from collections.abc import Sequence

from . import cli
from .runtime.config import Distributed


def _train(arguments: list[str]) -> int:
    from .config import build, parse, take_group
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


def main(arguments: Sequence[str]) -> int:
    return cli.run(_train, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
