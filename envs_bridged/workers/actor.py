"""A worker on a Ray cluster: an actor that keeps a `ProcessWorker` on its own node.

So deadlines, error texts and the ending of an engine's processes are those of a local worker.
"""

import contextlib
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from envs_bridged.engine import Engines
from rtsjax.base import cluster

from .memory import WORD, WorkerSpec
from .process import GRACE, ProcessWorker, WorkerFailure


class Changes(NamedTuple):
    """What travels in place of frames. Most of a frame is padding, or the same as in the last."""

    changed: bytes  # A bit for each word.
    values: bytes  # The words that have changed.

    @classmethod
    def between(cls, old: np.ndarray, new: np.ndarray) -> "Changes":
        changed = old != new
        return cls(np.packbits(changed).tobytes(), new[changed].tobytes())

    def apply(self, old: np.ndarray) -> None:
        bits = np.unpackbits(np.frombuffer(self.changed, np.uint8), count=old.size)
        old[bits.view(bool).reshape(old.shape)] = np.frombuffer(self.values, np.uint32)


class ActorWorker:
    """The pool's side."""

    def __init__(self, spec: WorkerSpec, options: Engines) -> None:
        assert options.ray
        self._frames = _blank_frames(spec)
        self._calls: deque[Any] = deque()
        self._actor = cluster.Actor(
            options.ray,
            NodeWorker,
            spec,
            options,
            timeout=options.timeout,
            start_timeout=options.start_timeout,
        )

    def send(self, rows: slice, requests: np.ndarray) -> None:
        self._calls.append(self._actor.send("exchange", rows, requests))

    def receive(self, rows: slice) -> np.ndarray:
        try:
            changes = self._actor.receive(self._calls.popleft())
        except cluster.ActorLost as error:
            raise WorkerFailure(str(error)) from None
        except WorkerFailure as error:
            raise WorkerFailure(f"On the Ray node {self._actor.node}:\n{error}") from None
        changes.apply(self._frames[rows])
        return self._frames[rows]

    def close(self, grace: float = GRACE) -> None:
        if grace and self._actor.open:
            with contextlib.suppress(Exception):  # It is killed anyway.
                self._actor.call("close", grace)
        self._actor.close()


class NodeWorker:
    """The node's side."""

    def __init__(self, spec: WorkerSpec, options: Engines) -> None:
        self._worker = ProcessWorker(spec, options)
        self._frames = _blank_frames(spec)  # As the pool's side has them.

    def exchange(self, rows: slice, requests: np.ndarray) -> Changes:
        self._worker.send(rows, requests)
        frames = self._worker.receive(rows)
        changes = Changes.between(self._frames[rows], frames)
        self._frames[rows] = frames
        return changes

    def close(self, grace: float) -> None:
        self._worker.close(grace)


def _blank_frames(spec: WorkerSpec) -> np.ndarray:
    return np.zeros((spec.games, spec.frame.itemsize // WORD), np.uint32)
