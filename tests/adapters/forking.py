"""python forking.py POLICY FOLDER: what forked workers answer, before JAX starts here and after."""

import json
import multiprocessing
import sys
from functools import partial

import jax
from gymnasium.vector import AsyncVectorEnv
from toy import Toy, ToyEngine

from rtsjax import UserError
from rtsjax.adapters import gymnasium_env, pettingzoo_env
from rtsjax.runtime.ops import accelerated

PATIENCE = 120


class Asking(Toy):
    """Like the real games, it asks what device it is being traced for."""

    def reset(self, keys, settings):
        accelerated()
        return super().reset(keys, settings)


def score_in_a_vector_env(make):
    """Each of two workers points at the mark for a whole game."""
    envs, total = AsyncVectorEnv([make] * 2, context="fork"), 0
    try:
        envs.reset_async(seed=0)
        seen, _ = envs.reset_wait(PATIENCE)
        for _ in range(5):
            envs.step_async([[1 + pairs.argmax(), 0] for pairs in seen["pairs"]])
            seen, reward, *_ = envs.step_wait(PATIENCE)
            total += reward.sum()
        return round(total, 3)
    except UserError as error:
        return str(error)
    finally:
        envs.close(terminate=True)


def agents():
    return [*pettingzoo_env(Asking()).reset(seed=0)[0]]


def agents_in_a_pool():
    pettingzoo_env(Asking())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(agents).get(PATIENCE)
        except UserError as error:
            return str(error)


def answers(policy, folder):
    makers = (
        partial(gymnasium_env, Asking(), opponents=policy),
        partial(gymnasium_env, ToyEngine(folder=folder)),
    )
    return [*map(score_in_a_vector_env, makers), agents_in_a_pool()]


if __name__ == "__main__":
    before = answers(*sys.argv[1:])
    jax.numpy.zeros(1).block_until_ready()
    print(json.dumps([before, answers(*sys.argv[1:])]))
