import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from envs_native.orbitwars.agent_files import imports

ENGINE = "kaggle_environments.envs.orbit_wars.orbit_wars"


def test_the_stand_in_for_the_engine_equals_the_engine(kaggle, replays, monkeypatch):
    real, modules = sys.modules[ENGINE], {}
    monkeypatch.setattr(imports, "sys", SimpleNamespace(modules=modules))
    imports._stand_in()
    own = modules[ENGINE]
    files = {"dir_path", "json_path", "json_file", "specification", "resolve_episode_seed"}
    for name in {name for name in vars(real) if not name.startswith("_")} - files:
        ours, theirs = getattr(own, name), getattr(real, name)
        if not callable(theirs) and name != "agents":
            assert ours == theirs, name
    assert (own.Planet._fields, own.Fleet._fields) == (real.Planet._fields, real.Fleet._fields)
    for a, b, c, d in np.random.default_rng(0).integers(0, 6, (500, 4, 2)).tolist():
        assert own.distance(a, b) == pytest.approx(real.distance(a, b))
        expected = real.point_to_segment_distance(a, b, c)
        assert own.point_to_segment_distance(a, b, c) == pytest.approx(expected)
        assert own.swept_pair_hit(a, b, c, d, 1.234) == real.swept_pair_hit(a, b, c, d, 1.234)
    for name in real.agents:
        played = []
        for module in (own, real):
            random.seed(0)
            played.append([module.agents[name](s[0]["observation"]) for s in replays[0]["steps"]])
        assert played[0] == played[1] and any(played[0])
