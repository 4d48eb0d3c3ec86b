from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.runtime import devices
from rtsjax.store.stored import Misfit, conform


class Game(NamedTuple):
    ships: jax.Array
    rest: tuple = ()


def shape(dtype, *rest):
    by_game = devices.shardings(devices.mesh(2, 2), devices.BATCH)
    return jax.ShapeDtypeStruct((2, *rest), dtype, sharding=by_game)


def test_leaves_are_matched_by_name_cast_and_spread():
    rest = shape(jnp.bfloat16), shape(jax.random.key(0).dtype), shape(jnp.int32, 0), shape("f8")
    words = np.uint32([[1, 2], [3, 4]])
    stored = [np.float32([1.001, 3]), words, None, np.float64([1 + 1e-12, 0])]
    game = conform({"rest": stored, "ships": np.int32([5, 300])}, Game(shape(jnp.int16), rest))
    assert (game.ships.dtype, game.ships.tolist()) == (jnp.int16, [5, 300])
    assert [shard.data.tolist() for shard in game.ships.addressable_shards] == [[5], [300]]
    rounded, keys, empty, fine = game.rest
    assert (rounded.dtype, rounded.tolist()) == (jnp.bfloat16, [1, 3])
    assert jax.random.key_data(keys).tolist() == [[1, 2], [3, 4]]
    assert (empty.shape, fine.tolist()) == ((2, 0), [1 + 1e-12, 0])


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        ({}, "ships is missing"),
        ({"ships": np.int32([1, 2]), "fuel": np.int32([1, 2])}, "fuel is no longer used"),
        ({"ships": np.int32([1, 2, 3])}, r"ships has the shape \(3,\), not \(2,\)"),
        ({"ships": np.int32([1, 300])}, "values that int8 cannot hold"),
        ({"ships": np.float32([1, 0.5])}, "values that int8 cannot hold"),
    ],
)
def test_more_than_a_cast_is_a_misfit(stored, reason):
    with pytest.raises(Misfit, match=reason):
        conform(stored, Game(shape(jnp.int8)))
