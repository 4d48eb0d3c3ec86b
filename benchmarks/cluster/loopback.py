"""A Ray cluster on this machine, inside a network namespace that has only loopback."""

import os
import secrets
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import psutil

from rtsjax.base.errors import UserError
from rtsjax.base.processes import Child

HEAD = "127.0.0.1"
ADDRESS = f"{HEAD}:6379"
START_SECONDS = 120
SET_FLAGS, UP = 0x8914, 1  # Linux's SIOCSIFFLAGS and IFF_UP.
OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # Or the head reports that it does not report.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or Ray looks for its route to a public address.
}
# The `ray` command. That last setting would also keep it from adding a second node.
RAY = f"""
from ray._private import ray_constants, services
from ray.scripts import scripts
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda address=None: "{HEAD}"
scripts.main()
"""


def isolating() -> list[str]:
    """The words before a command that give it a network namespace of its own."""
    for words in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        trial = [*words, "true"]
        if shutil.which("unshare") and subprocess.run(trial, capture_output=True).returncode == 0:
            return words
    raise UserError("No network namespace can be made here: `unshare --net` is missing or refused.")


def settle_in() -> None:
    """In that command: bring loopback up, and keep Ray from looking any further."""
    import fcntl

    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise UserError("Ray is only started in a network namespace that has nothing but loopback.")
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    os.environ.update(OFFLINE, RAY_AUTH_MODE="token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.pop("RAY_ADDRESS", None)


class LoopbackCluster(AbstractContextManager["LoopbackCluster"]):
    """A head with no other node yet. Each node has a working folder that is not ours."""

    def __init__(self, head_cpus: int) -> None:
        settle_in()
        self.nodes: dict[str, Child] = {}
        self._hosts = (f"127.0.0.{number}" for number in range(2, 255))
        with ExitStack() as self._stack:
            self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory("-ray")))
            # Without this file in its home, the head asks the clouds' metadata servers where it is.
            (self._folder / "ray_bootstrap_config.yaml").write_text("{}")
            head = "--head", "--include-dashboard=false", f"--temp-dir={self._folder}"
            self._start(HEAD, head_cpus, *head, environment={})
            self._stack = self._stack.pop_all()

    def add_node(self, cpus: int, environment: Mapping[str, str] | None = None) -> str:
        """Returns its address."""
        host = next(self._hosts)
        self._start(host, cpus, f"--address={ADDRESS}", environment=environment or {})
        return host

    def processes(self, host: str) -> list[psutil.Process]:
        return psutil.Process(self.nodes[host].process.pid).children(recursive=True)

    def __exit__(self, *_: object) -> None:
        if ray := sys.modules.get("ray"):  # Or it would mourn each node.
            ray.shutdown()
        self._stack.close()

    def _start(self, host: str, cpus: int, *options: str, environment: Mapping[str, str]) -> None:
        command = [sys.executable, "-u", "-c", RAY, "start", "--block", *options]
        command += [f"--node-ip-address={host}", f"--num-cpus={cpus}", "--num-gpus=0"]
        command += ["--disable-usage-stats", "--object-store-memory=200000000"]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        command += ["--include-log-monitor=false"]
        paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        variables = {**os.environ, "HOME": str(self._folder), "PYTHONPATH": paths, **environment}
        node = self._stack.enter_context(Child(command, env=variables, cwd=self._folder))
        self.nodes[host] = node
        deadline = time.monotonic() + START_SECONDS
        while "block forever" not in node.tail():
            if node.status(0.1) is not None or time.monotonic() > deadline:
                raise UserError(f"The Ray node {host} did not start.\n{node.tail()}")
