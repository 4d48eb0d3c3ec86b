"""The two programs of a training update, lowered from shapes. Nothing is played or written."""

from dataclasses import replace

from jax.sharding import Mesh
from jax.stages import Lowered

from rtsjax.env import Env
from rtsjax.training.config import Train
from rtsjax.training.league_trainer import LeagueTrainer
from rtsjax.training.trainer import Trainer


def lowered(config: Train, env: Env, mesh: Mesh) -> dict[str, Lowered]:
    """`play` and `learn`, in a curriculum's last stage and with a league's opponent pools full.

    The devices of `mesh` need only compile. The host holds one set of weights for each network.
    """
    last = max(len(config.curriculum.stages) - 1, 0)
    config = replace(config, curriculum=replace(config.curriculum, start=last))
    trainer = (LeagueTrainer if config.league.mains else Trainer)(config, env, mesh)
    programs = trainer.learner.lower(trainer.state_shapes(), trainer.pool.shapes, trainer.frozen)
    return dict(zip(("play", "learn"), programs, strict=True))
