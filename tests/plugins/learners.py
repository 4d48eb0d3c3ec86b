"""Learners that tests share, since tracing one takes seconds."""

import sys

import pytest


@pytest.fixture(scope="session")
def learner_programs():
    return {}


@pytest.fixture
def traced_once(monkeypatch, learner_programs):
    """Learners made from equal arguments share their jitted functions.

    Not for tests that patch code which gets traced.
    """
    import numpy as np

    from envs_bridged.callback import Bridged
    from rtsjax.learn.learner import Learner

    init = Learner.__init__

    def sharing(self, env, network, algo, mesh, *rest, **options):
        init(self, env, network, algo, mesh, *rest, **options)
        if isinstance(getattr(env, "_env", env), Bridged):  # Its programs call its own engines.
            return
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            key = type(env), mesh, repr((env.spec, vars(env), network, algo, rest, options))
        own = {name: getattr(self, name) for name in ("unroll", "learn", "_start", "_restart")}
        vars(self).update(learner_programs.setdefault(key, own))

    monkeypatch.setattr(Learner, "__init__", sharing)
