import numpy as np
import pytest
from s2clientprotocol.raw_pb2 import ObservationRaw

from envs_bridged.starcraft2.columns import Columns

PLAIN = ("health", "weapon_cooldown", "owner", "alliance", "is_flying", "assigned_harvesters")
FIELDS = (*PLAIN, "tag", "pos.y", "buff_ids", "orders.ability_id")


@pytest.mark.parametrize("count", [0, 1, 2, 300])
def test_columns_hold_what_protobuf_reads_from_each_unit(count):
    rng, raw = np.random.default_rng(count), ObservationRaw()
    for _ in range(count):
        values = {
            "health": rng.uniform(0, 500),
            "weapon_cooldown": -1.0,
            "owner": int(rng.integers(17)),
            "alliance": int(rng.integers(1, 5)),
            "is_flying": bool(rng.integers(2)),
            "assigned_harvesters": int(rng.integers(-1, 3)),
            "tag": int(rng.integers(2**64, dtype=np.uint64)),
            "pos": {"x": 1, "y": rng.uniform(0, 200)},
            "buff_ids": rng.integers(300, size=rng.integers(4)).tolist(),
            "orders": [{"ability_id": k} for k in rng.integers(4000, size=rng.integers(4))],
            "radius": 0.5,  # Not asked for.
        }
        raw.units.add(**{name: value for name, value in values.items() if rng.random() < 0.6})
    columns = Columns(raw, FIELDS)

    expected = [[getattr(unit, name) for unit in raw.units] for name in PLAIN]
    assert columns.read(*PLAIN)[0].tolist() == expected
    assert columns.read("pos.y")[0].tolist() == [[unit.pos.y for unit in raw.units]]
    assert columns.read("tag")[0].view(np.uint64).tolist() == [[unit.tag for unit in raw.units]]
    lists = [[[*u.buff_ids] for u in raw.units]]
    lists += [[[order.ability_id for order in u.orders] for u in raw.units]]
    for nth in range(3):
        values, counts = columns.read("buff_ids", "orders.ability_id", nth=nth)
        assert values.tolist() == [[[*each, 0, 0, 0][nth] for each in row] for row in lists]
        assert counts.tolist() == [[*map(len, row)] for row in lists]
