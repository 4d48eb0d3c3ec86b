"""A policy's opinions of a replay, for which the game is played again."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax

from envs_native.openfront.base_env import OpenFrontState
from envs_native.openfront.scene import CELL, Scene
from envs_native.openfront.to_scene import to_scene, to_tile_map
from envs_native.openfront.viewer.chronicle import Json
from envs_native.openfront.viewer.inspector import PolicyInspector
from envs_native.openfront.viewer.opinions import opinions
from rtsjax.base.errors import UserError

from . import lookup, rerun
from .files import Replay

log = logging.getLogger(__name__)


def ask(
    replay: Replay, kept: Sequence[int], inspector: PolicyInspector
) -> tuple[list[list[Json | None]], str]:
    """For each kept state, an opinion for each human. Also a note, if they end early."""
    env, seats, index = inspector.env, lookup.human_seats(replay), lookup.indices(replay)
    if not seats:
        raise UserError(f"{replay.path} has no seat for a policy. Leave out agent=.")
    if env.actions.grid and replay.cell != CELL:
        raise UserError(
            f"{inspector.policy.name} reads the grid, which needs cells of {CELL} tiles, and "
            f"{replay.path} has cells of {replay.cell}. Save the games with env.grid=true."
        )
    found: list[list[Json | None]] = []
    tile_map = None
    try:
        for number, state in enumerate(rerun.states(replay)):
            if number == 0:
                terrain, minutes = state.start.level.terrain, replay.settings.get("minutes")
                inspector.begin(terrain, minutes, lambda: tile_map)  # noqa: B023
            scene, tile_map = jax.device_get(_show(env, state))
            if number in kept:
                by_seat = opinions(inspector, scene)
                found.append([_renumbered(by_seat[seat], index) for seat in seats])
            elif inspector.policy.network.recurrent:  # Its memory needs every step.
                inspector.act(scene)
    except rerun.Differs as error:
        if not found:
            raise UserError(f"{error} Leave out agent=.") from None
        log.warning("%s The policy's opinions end there.", error)
        note = f"Opinions end before turn {error.turn}, where today's rules play otherwise"
        return found + [[None] * len(seats)] * (len(kept) - len(found)), note
    return found, ""


@partial(jax.jit, static_argnums=0)
def _show(env: Any, state: OpenFrontState) -> tuple[Scene, Any]:
    """The scene and the tile map as the policy's own `env` has them."""
    board, terrain, seats = state.hidden, state.start.level.terrain, len(state.start.humans)
    scene = to_scene(board, terrain, seats=seats, units=env.units, crop=env.actions.grid)
    return scene, to_tile_map(board, terrain) if env.tiles else None


def _renumbered(opinion: Json | None, index: dict[int, int]) -> Json | None:
    """Its targets, which are rows less one, as the story's players."""
    if not (opinion and (aim := opinion["aim"])):
        return opinion
    targets = [(None if each is None else index[each + 1], odds) for each, odds in aim["targets"]]
    return opinion | {"aim": aim | {"targets": targets}}
