import jax
import pytest


@pytest.fixture
def compiled():
    """Gets an entry for each program that is compiled, or fetched from the cache on disk."""
    found = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            found.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield found
    jax.monitoring.unregister_event_duration_listener(listen)
