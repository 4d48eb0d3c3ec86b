"""`scripted_squads`: the choices of `scripted`, given through squads.

A clone of `scripted` itself never sees guards gather, and forgets its build order once they do.
"""

import numpy as np

from envs_bridged.openra.scripted import ScriptedBot

from .commander import Commander
from .orders import WAVES, Order, Squad

NAME = "scripted_squads"


def decide(commander: Commander, rng: np.random.Generator) -> np.ndarray:
    """`scripted` has no say in the size of a wave, so that is drawn."""
    bot = ScriptedBot(commander.catalogue, commander.cell, commander.drill.raw)
    action = np.zeros(2 + len(commander.menus), np.int32)
    for purchase in bot.purchases():
        action += commander.translate(purchase)
    if bot.has("cost")[commander.squads == Squad.guards].sum() >= bot.wave():
        action[0] = Order.attack
        action[-1] = WAVES.index(commander.wave) if commander.wave else rng.choice(len(WAVES))
    elif bot.scouting(bot.army) is not None:
        action[0] = Order.scout
    return action
