"""Reaches past the bridge into OpenRA's world, to set up scenes that would take long to play."""

import importlib
from collections.abc import Iterator
from functools import cache
from typing import Any

from envs_bridged.openra.game import OpenRAGame

SPACES = ("", ".Traits", ".Primitives", ".Mods.Common.Traits")


@cache
def net(name: str) -> Any:
    """One of the engine's types. The engine must be running in this process."""
    spaces = (importlib.import_module(f"OpenRA{space}") for space in SPACES)
    return next(getattr(space, name) for space in spaces if hasattr(space, name))


def trait(actor: Any, name: str) -> Any:
    return actor.Trait[net(name)]()


def actors(game: OpenRAGame, seat: int) -> list[Any]:
    """Those of a seat that are on the map."""
    player = game.seats[seat].Player
    return [a for a in game.match.World.Actors if a.Owner == player and a.OccupiesSpace is not None]


def sites(game: OpenRAGame, name: str, near: Any, radius: int = 16) -> Iterator[Any]:
    """The free cells where such an actor can stand, the nearest first."""
    world = game.match.World
    rules = world.Map.Rules.Actors[name]
    building = rules.TraitInfoOrDefault[net("BuildingInfo")]()
    mobile = rules.TraitInfoOrDefault[net("IPositionableInfo")]()
    for cell in world.Map.FindTilesInCircle(near, radius):
        if not world.ActorMap.AnyActorsAt(cell) and (
            mobile.CanEnterCell(world, None, cell)
            if building is None
            else net("BuildingUtils").CanPlaceBuilding(world, cell, rules, building, None)
        ):
            yield cell


def add(game: OpenRAGame, seat: int, name: str, near: Any = None) -> Any:
    """A new actor, by default near the seat's start. None if there is no room."""
    player = game.seats[seat].Player
    if (cell := next(sites(game, name, near or player.HomeLocation), None)) is None:
        return None
    inits = net("TypeDictionary")()
    inits.Add(net("LocationInit")(cell))
    inits.Add(net("OwnerInit")(player))
    return game.match.World.CreateActor(name, inits)
