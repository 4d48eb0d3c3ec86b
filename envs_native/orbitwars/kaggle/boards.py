"""From Kaggle's observations to the boards that our features and rules work on."""

import jax
import jax.numpy as jnp

from envs_native.orbitwars import flight, maps, rules
from envs_native.orbitwars.rules import Board, Fleets
from envs_native.orbitwars.standalone.observation import ParsedObservation

CHUNK = 64  # Fleets followed at a time. NumPy pays by the operation, more than by the element.


def rebuild(parsed: ParsedObservation) -> Board:
    """A batch of boards, with the `arrivals` that the rules would have computed."""
    boards = jax.vmap(_board)(parsed)
    airspace = flight.Airspace(rules.windows(boards))
    return rules.recompute_arrivals(boards, airspace, boards.fleets.until >= 0, lanes=CHUNK)


def _board(parsed: ParsedObservation) -> Board:
    level = maps.PlanetMap(
        offset=parsed.offset,
        radius=parsed.radius,
        orbits=parsed.orbits,
        production=parsed.production,
        ships=jnp.zeros_like(parsed.production),
        spin=parsed.spin,
        home=jnp.int32(0),
        comets=maps.Comets(None, None, None),
    )
    board = rules.start(level, parsed.players, len(parsed.fleets))
    x, y, angle = parsed.fleets.T
    owner, ships = parsed.cargo.T
    speed = flight.speed(ships, parsed.ship_speed)
    now = jnp.full_like(ships, parsed.step)
    return board._replace(
        step=parsed.step,
        sky=board.sky._replace(
            comet_path=parsed.comet_path,
            comet_start=parsed.comet_start,
            comet_length=parsed.comet_length,
        ),
        owner=parsed.owner,
        ships=parsed.ships,
        flying=parsed.flying,
        fleets=Fleets(
            course=flight.Trajectory(x, y, jnp.cos(angle) * speed, jnp.sin(angle) * speed),
            owner=owner.astype(jnp.int8),
            ships=ships,
            born=now,
            end=jnp.full_like(now, flight.FLYING, jnp.int8),
            until=jnp.where(ships > 0, now, -1),
        ),
    )
