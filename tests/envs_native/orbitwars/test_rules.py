import math

import jax
import numpy as np
import pytest

from envs_native.orbitwars import flight, rules
from envs_native.orbitwars.constants import BODIES, PLANETS
from envs_native.orbitwars.rules import FleetOrders, Rules

EAST, SOUTH, WEST, NORTH = 0.0, math.pi / 2, math.pi, -math.pi / 2
COMET = PLANETS


@jax.jit
def step(boards, comets, orders, ship_speed):
    return rules.step(Rules(ship_speed=ship_speed), boards, comets, orders)


class Table:
    """A hand-made game with room for 4 fleets. A move is (player, body, angle, ships)."""

    def __init__(self, boards, comets):
        self.boards, self.comets = boards, comets

    def turn(self, *moves, ship_speed=6.0):
        table = np.zeros((3, 1, 5, BODIES), np.float32)
        for index, (player, body, angle, ships) in enumerate(moves):
            table[:, 0, index, body] = player, angle, ships
        orders = FleetOrders(table[0].astype(np.int32), table[1], table[2].astype(np.int32))
        self.boards, events = jax.device_get(step(self.boards, self.comets, orders, ship_speed))
        return jax.tree.map(lambda leaf: leaf[0], events)

    def wait(self, turns):
        for _ in range(turns):
            self.turn()

    @property
    def board(self):
        return jax.tree.map(lambda leaf: leaf[0], self.boards)

    @property
    def flying(self):
        return self.board.flying.sum()

    def body(self, index):
        return self.board.owner[index], self.board.ships[index]


@pytest.fixture
def table(scene):
    return lambda *planets, **options: Table(*scene(planets, capacity=4, **options))


def test_a_planet_is_hit_before_the_edge(table):
    game = table((0, 98.6, 95.2, 1000), (-1, 98.6, 98.6, 10))
    events = game.turn((0, 0, SOUTH, 1000))
    assert game.body(1) == (0, 990)
    assert events.captures.tolist() == [1, 0, 0, 0] and not events.lost_to_edge.any()


def test_a_fleet_does_not_tunnel_through_a_moving_planet_and_hits_it_before_the_sun(table):
    game = table((0, 47.9, 50, 1000), (-1, 50, 52, 10), step=1, orbiting=[1], spin=math.pi)
    game.turn((0, 0, EAST, 1000), ship_speed=2.0)
    assert game.body(1) == (0, 990)


def test_the_first_planet_in_the_list_is_hit_and_not_the_nearest(table):
    game = table((0, 10, 10, 1000), (-1, 17, 10, 10), (-1, 13, 10, 10))
    game.turn((0, 0, EAST, 1000))
    assert (game.body(1), game.body(2)) == ((0, 990), (-1, 10))


def test_the_sun_and_the_edge_destroy_fleets(table):
    game = table((0, 38.5, 50, 20), (1, 98.5, 10, 20))
    events = game.turn((0, 0, EAST, 7), (1, 1, EAST, 9))
    assert events.lost_to_sun.tolist() == [7, 0, 0, 0]
    assert (events.lost_to_edge.tolist(), game.flying) == ([0, 9, 0, 0], 0)


@pytest.mark.parametrize(("ships", "turns"), [(1, 70), (100, 19), (1000, 12), (5000, 12)])
def test_flight_time_follows_from_the_fleets_size(table, ships, turns):
    """The gap is 69.9. The speeds are 1, 1 + 5 * (2/3)**1.5 = 3.72, 6, and no more than 6."""
    game = table((0, 10, 10, ships), (-1, 82, 10, 0))
    game.turn((0, 0, EAST, ships))
    game.wait(turns - 2)
    assert (game.body(1), game.flying) == ((-1, 0), ships)
    game.turn()
    assert (game.body(1), game.flying) == ((0, ships), 0)


def test_planets_do_not_move_in_the_first_turn(table):
    sky = table((0, 80, 50, 1), orbiting=[0], spin=math.pi / 2).board.sky
    x, y = flight.positions(sky, np.arange(3))
    np.testing.assert_allclose([x[:, 0], y[:, 0]], [[30, 30, 0], [0, 0, 30]], atol=1e-4)


def test_launches_come_in_order_before_production_and_an_overdraw_is_ignored(table):
    game = table((0, 20, 20, 10))
    events = game.turn(*[(0, 0, EAST, ships) for ships in (11, 6, 5, 4, 1)])
    assert (events.row[:, 0] >= 0).tolist() == [False, True, False, True, False]
    assert (game.body(0), game.flying, events.overflow) == ((0, 1), 10, 0)
    assert events.launches.tolist() == [2, 0, 0, 0]


def test_only_the_owner_launches_and_only_a_positive_number(table):
    game = table((0, 20, 20, 10), (-1, 80, 20, 10))
    game.turn((1, 0, EAST, 5), (0, 0, EAST, -5), (0, 1, EAST, 5), (-1, 1, EAST, 5))
    assert (game.body(0), game.body(1), game.flying) == ((0, 11), (-1, 10), 0)


def test_overflow_is_counted_and_the_ships_stay_home(table):
    game = table((0, 96.5, 20, 20))
    assert game.turn(*[(0, 0, EAST, 1)] * 4, (0, 0, EAST, 7)).overflow == 1
    assert (game.body(0), game.flying) == ((0, 17), 4)
    game.wait(1)
    assert game.turn((0, 0, WEST, 7)).overflow == 1  # The four leave the board in this turn.
    assert game.turn((0, 0, WEST, 7)).overflow == 0
    assert (game.body(0), game.flying) == ((0, 13), 7)


@pytest.mark.parametrize(
    ("owner", "attacks", "expected"),
    [
        (-1, [(0, 10)], (-1, 0)),
        (-1, [(0, 11)], (0, 1)),
        (3, [(0, 11)], (3, 0)),  # The defender produces first.
        (3, [(0, 12)], (0, 1)),
        (0, [(0, 5)], (0, 16)),
        (-1, [(0, 30), (1, 30), (2, 20)], (-1, 10)),
        (-1, [(0, 20), (1, 25), (2, 40)], (2, 5)),  # The third force counts for nothing.
        (-1, [(0, 20), (0, 20), (1, 25)], (0, 5)),
        (1, [(0, 30), (1, 25)], (1, 6)),
    ],
)
def test_combat_against_a_garrison_of_10(table, owner, attacks, expected):
    spots, angles = [(17.5, 20), (22.5, 20), (20, 17.5)], [EAST, WEST, SOUTH]
    sources = [(player, *spots[index], 99) for index, (player, _) in enumerate(attacks)]
    game = table((owner, 20, 20, 10), *sources)
    game.turn(*[(player, 1 + i, angles[i], ships) for i, (player, ships) in enumerate(attacks)])
    assert game.body(0) == expected


def test_a_comet_cannot_be_hit_in_the_turn_it_appears(table):
    game = table((0, 17.5, 10, 2000), step=49, comet=[(20, 10)] * 5)
    game.turn((0, 0, EAST, 1000))
    assert (game.body(COMET), game.flying) == ((-1, 7), 1000)
    game.turn((0, 0, EAST, 1000))
    assert (game.body(COMET), game.flying) == ((0, 993), 1000)


def test_a_new_comet_stops_a_fleet_that_was_bound_for_a_planet(table):
    game = table((0, 10, 10, 1000), (-1, 50, 10, 10), step=46, comet=[(38, 10)] * 9)
    game.turn((0, 0, EAST, 1000))  # It passes x = 38 in its fifth turn, from step 50.
    game.wait(7)
    assert (game.body(COMET), game.body(1), game.flying) == ((0, 996), (-1, 10), 0)


def test_a_fleet_vanishes_with_a_comet_that_expires(table):
    game = table((0, 17.5, 10, 50), step=49, comet=[(20, 10)] * 5)
    game.wait(5)
    assert game.body(COMET) == (-1, 7)
    events = game.turn((0, 0, EAST, 50))
    assert not flight.present(game.board.sky, game.board.step)[COMET]
    assert (game.flying, events.captures.sum()) == (0, 0)
    assert rules.scores(game.board).tolist() == [6, 0, 0, 0]


def test_the_game_ends_with_the_turn_from_step_498_and_tied_leaders_all_win(table):
    game = table((0, 20, 20, 10), (1, 80, 20, 10), (2, 20, 80, 9), step=497)
    game.turn((0, 0, EAST, 10))
    assert not rules.over(Rules(), game.board)
    game.turn()
    assert rules.over(Rules(), game.board)
    assert rules.scores(game.board).tolist() == [12, 12, 11, 0]
    assert rules.places(game.board).tolist() == [1, 1, 3, 4]


def test_a_player_lasts_as_long_as_a_fleet_does(table):
    game = table((0, 20, 2.5, 1), (1, 17.5, 2.5, 50))
    game.turn((0, 0, NORTH, 1), (1, 1, EAST, 50))
    assert game.body(0) == (1, 49)
    assert not rules.over(Rules(), game.board)
    game.turn()
    assert rules.over(Rules(), game.board)
    assert rules.places(game.board).tolist() == [2, 1, 2, 2]


def test_nobody_wins_without_a_ship(table):
    assert 1 not in rules.places(table((-1, 20, 20, 10)).board).tolist()


def test_an_order_in_nobodys_name_books_nothing(scene, form):
    """Bots also give orders for neutral bodies. These would land in the first row of `arrivals`."""
    boards, comets = scene([(0, 10, 10, 9), (1, 90, 90, 9), (-1, 10, 14, 50)], step=24)
    ships = np.zeros((1, 1, BODIES), np.int32)
    ships[..., [0, 2, -1]] = 5
    orders = FleetOrders(
        boards.owner[:, None], np.where(np.arange(BODIES), NORTH, EAST) + 0 * ships, ships
    )
    after, _ = jax.jit(lambda boards: rules.step(Rules(), boards, comets, orders))(boards)
    assert after.flying.tolist() == [[5, 0, 0, 0]]
    assert not after.arrivals[:, :, 1:].any()
