"""From the keys of `train` to a run that has ended or paused."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from rtsjax.config import build, take_group
from rtsjax.env import Env
from rtsjax.runtime import devices, distributed
from rtsjax.runtime.config import Distributed

from .config import Train
from .presets import train_config
from .programs import Programs
from .resuming import Keys

if TYPE_CHECKING:
    from .loop import Callback


class Ending(NamedTuple):
    steps: int  # So far, in all starts.
    paused: int | None  # The exit status of a run that has not finished: above 0 after a signal.


@contextmanager
def joined(values: Keys) -> Iterator[None]:
    """With the other processes that the keys name. It must come before JAX's first use."""
    group = take_group(dict(values), "distributed")
    with distributed.joined(build(Distributed, group, prefix="distributed.")):
        yield


def configure(values: Keys, env: Env | None = None) -> tuple[Train, Env]:
    """Finds most mistakes, before the slow imports."""
    config, env = train_config(values, resume=True, env=env)
    algo, split = config.algo, config.algo.split(config.model.core != "none")
    algo.check_devices(split, devices.mesh(config.devices, algo.games // split.group).size)
    return config, env


def train(
    config: Train,
    env: Env,
    callbacks: "Sequence[Callback]" = (),
    programs: Programs | None = None,
) -> Ending:
    from .league_trainer import LeagueTrainer
    from .trainer import Trainer
    from .warm_start import resolve_env_config

    resolve_env_config(config, env)
    trainer = (LeagueTrainer if config.league.mains else Trainer)(config, env, programs=programs)
    paused = trainer.run(callbacks)
    return Ending(trainer.progress.update * trainer.steps_per_update, paused)
