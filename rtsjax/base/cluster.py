"""Objects that live in actors on a Ray cluster, and end with this process however it ends.

It only ever joins a cluster that is running. As a program, it tries to join one and leaves again.
"""

import math
import os
import pickle
import random
import re
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import metadata
from types import ModuleType
from typing import Any

from . import processes
from .errors import UserError, one_line, require

KEY = "env.engines.ray"
JOIN_SECONDS = 30.0
SHUNNED_SECONDS = 120.0  # Ray may take a minute to notice that a node is gone.
DRIVER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # Or a call without a connection would start a cluster.
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",  # Those of an actor that has been given up on.
}
ACTOR_ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    # Ray would kill the reaper of a `Child`, and so leave the rest of its process group running.
    "RAY_kill_child_processes_on_worker_exit": "false",
}

_lock = threading.Lock()
_joined: set[str] = set()  # The addresses by which this process knows its cluster.
_actors = Counter[str]()  # This process's, by node.
_lost_at: dict[str, float] = {}  # When a node last lost an actor.


class ActorLost(Exception):
    """The actor or its node has died, or gone silent."""


class Actor:
    """`make(*arguments)` on some node. Calls of its methods run one at a time, in order.

    It reserves no CPU, so the nodes that are left can always take over from one that is lost.
    """

    def __init__(
        self, address: str, make: Callable, *arguments: Any, timeout: float, start_timeout: float
    ) -> None:
        """The timeouts limit how long it may be silent, and not how long a call may take."""
        self._ray = ray = join(address)
        self._timeout = timeout
        self._start_timeout = start_timeout
        self._node_id, self.node = _choose_node(address)
        place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(self._node_id, False)
        host = _host_class().options(scheduling_strategy=place)
        self._handle = host.remote()
        self._starting = self._handle.start.remote(_version(), pickle.dumps((make, arguments)))

    def send(self, method: str, *arguments: Any) -> Any:
        """Begin a call. What it returns is for `receive`."""
        self._check_open()
        return self._handle.call.remote(pickle.dumps((method, arguments)))

    def receive(self, call: Any) -> Any:
        """The method's result. Its exception is raised here again."""
        if self._starting is not None:
            self._finish_starting()
        return pickle.loads(self._wait(call, self._timeout))

    def call(self, method: str, *arguments: Any) -> Any:
        return self.receive(self.send(method, *arguments))

    @property
    def open(self) -> bool:
        """False after `close`, and once Ray has shut down, as it does when Python exits."""
        return self._handle is not None and self._ray.is_initialized()

    def close(self) -> None:
        if self.open:
            self._ray.kill(self._handle)
            with _lock:
                _actors[self._node_id] -= 1
        self._handle = None

    def _check_open(self) -> None:
        """If the user imported Ray before we did, a call might otherwise start a cluster."""
        if not self.open:
            raise ActorLost(f"The actor on the Ray node {self.node} has been closed.")

    def _finish_starting(self) -> None:
        try:
            problem = self._wait(self._starting, self._start_timeout)
        except UserError as error:
            raise UserError(f"On the Ray node {self.node}: {error}") from None
        if problem:
            advice = f"Install rtsjax {_version()} on every node, with the game's extra."
            raise UserError(f"The Ray node {self.node} {problem}. {advice}")
        self._starting = None

    def _wait(self, call: Any, silence: float) -> Any:
        ray, errors = self._ray, self._ray.exceptions
        try:
            while True:
                self._check_open()
                with suppress(errors.GetTimeoutError):
                    return ray.get(call, timeout=1)
                ray.get(self._handle.ping.remote(), timeout=silence)
        except errors.RayTaskError as error:
            raise error.cause from error
        except errors.GetTimeoutError:
            why = f"was silent for {silence:g} s"
        except errors.RayError as error:
            why = f"was lost: {one_line(error)}"
        _lost_at[self._node_id] = time.monotonic()
        raise ActorLost(f"The actor on the Ray node {self.node} {why}.")


def check_address(address: str) -> None:
    """Given `local`, Ray would start a cluster, and given `auto` it would look for any."""
    parts = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
    if not (parts and 0 < int(parts[1]) < 2**16):
        example = "HOST:PORT, as `ray start --head` prints it"
        raise UserError(f"{KEY} must be the head node's {example}, not {address!r}.")


def join(address: str) -> ModuleType:
    """Ray, connected to that cluster. A process stays with one cluster."""
    with _lock:
        ray = _ray()
        if address in _joined and ray.is_initialized():
            return ray
        session = _try_to_join(address)
        if not ray.is_initialized():
            _joined.clear()
            _init(address)
        elif ray.get_runtime_context().get_session_name() != session:
            raise UserError(f"{KEY}={address}, but this process has joined another Ray cluster.")
        _joined.add(address)
        return ray


def cpus(address: str) -> int:
    return max(int(sum(node["Resources"]["CPU"] for node in _nodes(address))), 1)


def has_cpus_elsewhere(address: str) -> bool:
    return any(node["NodeManagerHostname"] != socket.gethostname() for node in _nodes(address))


def _ray() -> ModuleType:
    os.environ.update(DRIVER_ENVIRONMENT)
    return require("ray", "ray")


def _init(address: str) -> None:
    """On the main thread, Ray would take over SIGTERM, on which a run has to save."""
    options = {"logging_level": "error", "log_to_driver": False}
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_ray().init, address, **options).result()


def _try_to_join(address: str) -> str:
    """The cluster's name. A child asks for it, since Ray cannot be stopped while it connects."""
    with processes.python(__name__, address) as child:
        status = child.status(JOIN_SECONDS)
        said = child.tail().strip().rpartition("\n")[2]
    if status == 0:
        return said
    why = f"it gave no answer in {JOIN_SECONDS:g} s" if status is None else said
    raise UserError(
        f"Cannot join a Ray cluster at {KEY}={address}: {why}. Its head has to be running, and "
        f"this machine has to be one of its nodes: `ray start --address={address} --num-cpus=0`."
    )


def _nodes(address: str) -> list[dict[str, Any]]:
    """Those that offer CPUs."""
    alive = [node for node in join(address).nodes() if node["Alive"]]
    if nodes := [node for node in alive if node["Resources"].get("CPU")]:
        return nodes
    advice = f"Add one with `ray start --address={address}`."
    raise UserError(f"The Ray cluster at {KEY}={address} has no node with a CPU. {advice}")


def _choose_node(address: str) -> tuple[str, str]:
    """The id and address of the one with the fewest of our actors for each CPU."""

    def load(node: dict[str, Any]) -> tuple[bool, float]:
        shunned = time.monotonic() - _lost_at.get(node["NodeID"], -math.inf) < SHUNNED_SECONDS
        return shunned, (_actors[node["NodeID"]] + 1) / node["Resources"]["CPU"]

    nodes = _nodes(address)
    random.Random().shuffle(nodes)  # Or all runs on a cluster would begin with the same node.
    with _lock:
        node = min(nodes, key=load)
        _actors[node["NodeID"]] += 1
    return node["NodeID"], node["NodeManagerAddress"]


@cache
def _version() -> str:
    return metadata.version("rtsjax")


@cache
def _host_class() -> Any:
    """A local class travels as code, so it can answer from a node that has no rtsjax."""
    ray = _ray()

    class Host:
        def start(self, version: str, recipe: bytes) -> str | None:
            """Returns what is wrong with the node's software, if anything."""
            try:
                if (own := metadata.version("rtsjax")) != version:
                    return f"has rtsjax {own}"
                make, arguments = pickle.loads(recipe)
            except ImportError as error:
                return f"lacks a package ({error})"
            self._object = make(*arguments)
            return None

        def call(self, message: bytes) -> bytes:
            method, arguments = pickle.loads(message)
            return pickle.dumps(getattr(self._object, method)(*arguments))

        @ray.method(concurrency_group="ping")
        def ping(self) -> None:
            """It is answered during a call too."""

    return ray.remote(
        num_cpus=0,
        concurrency_groups={"ping": 1},
        runtime_env={"env_vars": ACTOR_ENVIRONMENT},
        enable_task_events=False,  # Or the head would keep a record of every step.
    )(Host)


def _main(address: str) -> int:
    """The last line of output is the cluster's name, or what went wrong."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port))).close()  # Ray would keep trying.
        _init(address)
        print(_ray().get_runtime_context().get_session_name())
    except Exception as error:
        print(one_line(error))
        return 1
    return 0


if __name__ == "__main__":
    os._exit(_main(sys.argv[1]))
