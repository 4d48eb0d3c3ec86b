import random

import numpy as np
import pytest
from kaggle_environments.envs.orbit_wars import orbit_wars

from benchmarks.orbitwars.parity import Reference
from envs_native.orbitwars import maps


@pytest.mark.parametrize("seed", [*range(30), -5, 2**31 - 1, 2**40])
def test_planets_equal_kaggles(seed):
    seen, level = Reference(seed).state[0].observation, maps.generate(seed)
    theirs, count = np.array(seen.initial_planets), len(seen.planets)
    np.testing.assert_allclose(level.offset[:count] + 50, theirs[:, 2:4], rtol=0, atol=1e-9)
    ours = np.stack([level.radius, level.ships, level.production], axis=1)
    np.testing.assert_array_equal(ours[:count], theirs[:, 4:])
    assert not ours[count:].any()
    orbits = np.hypot(*(theirs[:, 2:4] - 50).T) + theirs[:, 4] < 50
    np.testing.assert_array_equal(level.orbits[:count], orbits)
    assert level.spin == seen.angular_velocity
    assert seen.planets[level.home][1] == 0


@pytest.mark.parametrize(("seed", "speed"), [(0, 4.0), (1, 4.0), (2, 4.0), (3, 4.0), (4, 7.5)])
def test_comets_equal_kaggles(seed, speed):
    seen, comets = Reference(seed).state[0].observation, maps.generate(seed, speed).comets
    for step, path, length, ships in zip(orbit_wars.COMET_SPAWN_STEPS, *comets, strict=True):
        rng = random.Random(f"orbit_wars-comet-{seed}-{step}")
        paths = orbit_wars.generate_comet_paths(
            seen.initial_planets, seen.angular_velocity, step, comet_speed=speed, rng=rng
        )
        np.testing.assert_allclose(path[:length] + 50, paths[0], rtol=0, atol=1e-9)
        assert ships == min(rng.randint(1, 99) for _ in range(4))
