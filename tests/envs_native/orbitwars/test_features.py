import jax
import numpy as np
import pytest

from envs_native.orbitwars.env import OrbitWars

ENV = OrbitWars()
observe_batch = jax.jit(ENV.observe)


def observe(boards):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0, 0], observe_batch(boards))


def test_features_are_finite_and_of_a_size_a_network_can_take(ladder, scene):
    extremes = [
        scene([(-1, 20, 20, 0)])[0],
        scene([(0, 20, 20, 0), (1, 80, 20, 0)], step=499)[0],
        scene([(0, 20, 20, 10**6), (1, 30, 20, 1)])[0],
    ]
    for boards in extremes + [position.boards for position in ladder]:
        seen = observe(boards)
        for features in (seen.entities, seen.seats, seen.pairs):
            assert np.abs(features).max() < 20


def test_features_do_not_depend_on_seat_numbers(ladder):
    new, old = np.int32([2, 0, 3, 1, -1]), [1, 3, 0, 2]
    for boards in (position.boards for position in ladder):
        renamed = boards._replace(
            owner=new[boards.owner],
            fleets=boards.fleets._replace(owner=new[boards.fleets.owner]),
            flying=boards.flying[:, old],
            arrivals=boards.arrivals[:, :, old],
        )
        seen = observe(boards)
        seen = seen._replace(owner=new[seen.owner], seats=seen.seats[old], seated=seen.seated[old])
        jax.tree.map(
            lambda got, want: np.testing.assert_allclose(got, want, atol=1e-5),
            observe(renamed),
            seen,
        )


def test_the_observation_shows_kaggles_planets(ladder):
    comet = ENV.spec.entity_features.index("comet")
    for position in ladder:
        seen, theirs = observe(position.boards), position.state[0]["observation"]
        assert np.flatnonzero(seen.present).tolist() == position.bodies
        assert seen.owner[seen.present].tolist() == [planet[1] for planet in theirs["planets"]]
        comets = np.flatnonzero(seen.entities[seen.present, comet])
        assert comets.tolist() == theirs["comet_planet_ids"]
        assert all(len(set(column)) == len(column) for column in seen.candidates.T.tolist())
        assert seen.present[seen.candidates[seen.masks["target"][1:]]].all()


def test_only_a_planet_with_an_owner_and_ships_may_launch(scene):
    seen = observe(scene([(0, 10, 10, 5), (1, 20, 10, 0), (-1, 10, 20, 5)])[0])
    assert np.flatnonzero(seen.acts).tolist() == [0]
    assert seen.masks["target"][0].all()
    assert seen.masks["target"][1:].sum(axis=0)[:3].tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("owner", "garrison", "captures"), [(-1, 999, 1), (-1, 1000, 0), (1, 996, 1), (1, 997, 0)]
)
def test_a_pair_tells_whether_the_attack_captures(scene, owner, garrison, captures):
    """The flight takes three turns, in which a player's planet makes three ships."""
    seen = observe(scene([(0, 10, 10, 1000), (owner, 30, 10, garrison)])[0])
    assert seen.candidates[0, 0] == 1
    assert seen.pairs[0, 0, ENV.spec.pair_features.index("captures")] == captures


def by_name(names, values):
    return dict(zip(names, values.tolist(), strict=True))


def test_influence_is_the_ships_that_could_have_arrived(scene):
    """1,000 ships fly 6 a turn, so a gap of 18 takes one mark and one of 27 takes one and a half.

    Each garrison grows by 3 a mark. By mark 2, what left at mark 1 has covered the first gap.
    """
    boards = scene([(0, 10, 10, 1000), (1, 30, 10, 40), (1, 10, 39, 0)])[0]
    entities = observe(boards).entities
    near, far = (by_name(ENV.spec.entity_features, entities[body]) for body in (1, 2))
    assert near["pressure_1"] == pytest.approx(np.log(1 + 1000) / 4, abs=1e-4)
    assert near["pressure_2"] == pytest.approx(np.log(1 + 1003) / 4, abs=1e-4)
    assert far["pressure_1"] == pytest.approx(np.log(1 + 500) / 4, abs=1e-4)
    assert far["pressure_2"] == pytest.approx(np.log(1 + 500 + 501.5) / 4, abs=1e-4)
    assert near["control_1"] == pytest.approx((43 - 1000) / (43 + 1000 + 4), abs=1e-4)
    assert near["ships_7"] == pytest.approx(np.log(1 + 47) / 4)


def test_pressure_is_that_of_the_strongest_rival(scene):
    """Both rivals are one mark away."""
    for seats in ([0, 1, 2], [3, 2, 0], [1, 0, 3], [2, 3, 1]):
        places = [(30, 10, 5), (10, 10, 1000), (50, 10, 2000)]
        boards = scene([(seat, *place) for seat, place in zip(seats, places, strict=True)])[0]
        middle = by_name(ENV.spec.entity_features, observe(boards).entities[0])
        assert middle["pressure_1"] == pytest.approx(np.log(1 + 2000) / 4, abs=1e-4)


def test_a_pair_tells_how_long_a_capture_must_be_saved_for(scene):
    """With 10 ships and one more a turn, 17 against a garrison of 16 takes 7 turns."""
    seen = observe(scene([(0, 10, 10, 10), (-1, 20, 10, 16)])[0])
    pair = by_name(ENV.spec.pair_features, seen.pairs[0, 0])
    assert pair["capture_soon"] == pytest.approx(3 / (3 + 7))
    assert pair["margin_later"] == pytest.approx((12 - 16) / (12 + 16 + 4))
