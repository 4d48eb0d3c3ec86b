import pytest

from rtsjax.arena import tournament


@pytest.fixture
def compiled_once(monkeypatch, eager_arena):
    """Commands use the one compiled arena, if they ask for the env that it has."""

    def shared(env, mesh, batch):
        assert vars(env)["rules"] == eager_arena.env.rules
        assert env.fleet_capacity == 2048
        return eager_arena

    monkeypatch.setattr(tournament, "Arena", shared)
