import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from envs_native.openfront.replays import files
from envs_native.openfront.replays.moments import Moment
from envs_native.openfront.scene import BOT, HUMAN, NATION, NOBODY, SeatOrders


@pytest.fixture(scope="session")
def sample():
    """The first format, as `evaluate` wrote it. Every release must open it: never record it anew.

    It is game 0 of env=openfront agents=[scripted,bot,random] players=3 env.side=160 env.nations=2
    env.bots=4 env.difficulty=Medium env.minutes=6 env.timer=true env.ticks=40.
    """
    return Path(__file__).with_name("format_1.json.gz")


@pytest.fixture
def data(sample):
    return json.loads(gzip.decompress(sample.read_bytes()))


@pytest.fixture
def still(tmp_path):
    """Six states in which nothing happens, on 16 x 32 tiles of plains.

    Row 1 is an empty seat. Ann, a nation and a bot hold a column of cells each, from the left.
    """
    states, rows = 6, 5

    def zeros(*shape):
        return np.zeros((states, *shape), np.int32)

    held = zeros(rows) + np.int32([0, 0, 1, 1, 1])
    moments = Moment(
        turn=np.int32([0, 1, 21, 41, 61, 81]),
        winner=zeros(),
        land=zeros() + 512,
        owner=(zeros(2, 4) + np.int32([2, 3, 4, 0])).astype(np.uint16),
        tiles=128 * held,
        troops=1000 * held,
        gold=50 * held,
        home=zeros(rows, 2),
        units=zeros(2, 8),
        **{name: zeros(2, rows) for name in ("sent", "received", "sailing", "landing", "expiry")},
    )
    return files.Replay(
        path=tmp_path / "game.json",
        settings={},
        seed=7,
        map=None,
        names=["bot", "Ann", "Nation 1", "Bot 1"],
        kinds=[NOBODY, HUMAN, NATION, BOT],
        timed=False,
        ground=np.ones((16, 32), np.uint8),
        pixel=1,
        cell=8,
        start={},
        moments=moments,
        orders=SeatOrders.waiting(states - 1, 2),
    )
