import jax
import pytest

import rtsjax
from rtsjax.arena import tournament
from rtsjax.arena.match import Arena
from rtsjax.exporting import agreement
from rtsjax.runtime import devices


@pytest.fixture(scope="session")
def arena(eager_policy):
    with jax.enable_x64(True):
        env, _ = tournament.gather("orbitwars", {}, [str(eager_policy)])
    return Arena(env, devices.mesh(None, 4), 4)


@pytest.fixture(scope="session")
def positions(arena, eager_policy):
    with pytest.MonkeyPatch.context() as patch, jax.enable_x64(True):
        patch.setattr(agreement, "Arena", lambda *_: arena)
        return agreement.own_positions(rtsjax.load(eager_policy))


@pytest.fixture
def compiled_once(monkeypatch, arena):
    """Commands use the one compiled arena, if they ask for the env that it has."""

    def shared(env, mesh, batch):
        assert vars(env)["rules"] == arena.env.rules
        assert env.fleet_capacity == 2048
        return arena

    monkeypatch.setattr(tournament, "Arena", shared)
