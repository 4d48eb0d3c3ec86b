import copy
from collections import Counter
from functools import partial

import jax
import numpy as np

from envs_native.orbitwars import aim
from envs_native.orbitwars.constants import BODIES, PLANETS
from envs_native.orbitwars.rules import Rules

routes = jax.jit(lambda boards: aim.routes(Rules(), boards, 16))
launch = jax.jit(partial(aim.launch, Rules()))


def clear_routes(boards, source):
    """The flight time to each target that is not masked."""
    own = aim.Routes(np.asarray(routes(boards).code)[0, :, source])
    target, turns, clear = own.target, own.turns, own.clear
    return dict(zip(target[clear].tolist(), turns[clear].tolist(), strict=True))


def send(boards, source, target, ships):
    """The angle, and the ships that leave."""
    only = (np.arange(BODIES) == source).astype(np.int32)[None]
    orders, called_off, _ = jax.device_get(launch(boards, only * target, only * ships))
    assert called_off.ships.sum() + orders.ships.sum() == ships
    return orders.angle[0, 0, source].item(), orders.ships[0, 0, source].item()


def landing_in_kaggle(reference, position, planet, angle, ships):
    """Which planet a lone fleet hits, and after how many turns."""
    seen = reference.state[0].observation
    for key, value in position.state[0]["observation"].items():
        setattr(seen, key, copy.copy(value))
    seen.planets = [list(row) for row in seen.planets]
    seen.comets = [group | {"planet_ids": list(group["planet_ids"])} for group in seen.comets]
    seen.fleets = []
    for row in seen.planets:
        row[1], row[5], row[6] = 0 if row[0] == planet else 1, 10**6, 0
    moves = [[[planet, angle, ships]]] + [[]] * (len(position.state) - 1)
    for turns in range(1, 25):
        reference.step(moves)
        moves = [[]] * len(moves)
        if not seen.fleets:
            return [row[0] for row in seen.planets if row[0] != planet and row[5] < 10**6], turns
    return [], None


def test_aimed_launches_land_on_their_targets_in_kaggles_engine(ladder):
    rng, kinds = np.random.default_rng(0), Counter()
    for position in ladder:
        boards, reference = position.boards, position.reference()
        owned = np.flatnonzero((boards.owner[0] >= 0) & (boards.ships[0] > 0))
        for source in rng.permutation(owned)[:2].tolist():
            for target, turns in clear_routes(boards, source).items():
                angle, ships = send(boards, source, target, boards.ships[0, source])
                if not ships:
                    kinds["called off"] += 1
                    continue
                planet = position.bodies.index(source)
                hit, took = landing_in_kaggle(reference, position, planet, angle, ships)
                assert hit == [position.bodies.index(target)]
                orbits = boards.sky.orbits[0, target]
                kinds["comet" if target >= PLANETS else "orbiting" if orbits else "still"] += 1
                kinds["off schedule"] += abs(took - turns) > 1
    landed = kinds["comet"] + kinds["orbiting"] + kinds["still"]
    assert min(kinds["comet"], kinds["orbiting"], kinds["still"]) >= 10, kinds
    assert kinds["called off"] + kinds["off schedule"] < 0.05 * landed, kinds


def test_a_route_through_the_sun_is_masked_and_called_off(scene):
    boards, _ = scene([(0, 20, 50, 1000), (-1, 80, 50, 5), (-1, 20, 80, 5)])
    assert clear_routes(boards, 0) == {2: 5}  # 27.9 at speed 6
    assert send(boards, 0, 1, 1000)[1] == 0
    np.testing.assert_allclose(send(boards, 0, 2, 1000), (np.pi / 2, 1000), atol=1e-5)


def test_a_route_behind_another_planet_is_masked_and_called_off(scene):
    boards, _ = scene([(0, 10, 10, 1000), (-1, 60, 10, 5), (-1, 30, 10, 5)])
    assert clear_routes(boards, 0) == {2: 3}  # 17.9 at speed 6
    assert send(boards, 0, 1, 1000)[1] == 0


def test_a_target_beyond_the_horizon_is_masked(scene):
    boards, _ = scene([(0, 10, 10, 1), (-1, 32, 10, 5), (-1, 10, 33, 5)])
    assert clear_routes(boards, 0) == {1: 20}  # 19.9 and 20.9 at speed 1


def test_a_comet_can_be_left_in_any_direction_in_its_last_turn(scene):
    boards, _ = scene([(-1, 10, 20, 5), (-1, 30, 20, 5)], step=50)
    path = np.zeros_like(boards.sky.comet_path) - 30  # It rests at (20, 20), for one turn.
    sky = boards.sky._replace(
        comet_path=path, comet_start=np.int32([50]), comet_length=np.int32([1])
    )
    comet = (np.arange(BODIES) == PLANETS)[None].astype(np.int32)
    boards = boards._replace(sky=sky, owner=comet - 1, ships=1000 * comet)
    assert clear_routes(boards, PLANETS) == {0: 2, 1: 2}  # 7.9 at speed 6
