import jax

from envs_native.orbitwars.lookahead import forecast

foresee = jax.jit(forecast)


def test_the_forecast_is_what_kaggles_engine_does_when_nobody_launches(ladder):
    captures = 0
    for position in ladder:
        future, reference = jax.device_get(foresee(position.boards)), position.reference()
        for owner, ships in zip(future.owner[:, 0], future.ships[:, 0], strict=True):
            planets = reference.state[0].observation.planets
            bodies = position.bodies[: len(planets)]
            assert owner[bodies].tolist() == [planet[1] for planet in planets]
            assert ships[bodies].tolist() == [planet[5] for planet in planets]
            if reference.env.done:
                break
            reference.step([[]] * len(position.state))
        captures += (future.owner[0, 0] != future.owner[-1, 0]).sum()
    assert captures > 20


def test_only_owned_planets_grow_in_the_forecast(scene):
    boards, _ = scene([(-1, 20, 20, 16), (0, 80, 20, 16)])
    assert foresee(boards).ships[20, 0, :2].tolist() == [16, 36]
