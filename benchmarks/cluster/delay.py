"""A slow network on loopback: a proxy that holds back all of one process's gRPC traffic."""

import asyncio
import contextlib
import selectors
import socket
import threading
import time

from rtsjax.base import cluster

from .loopback import ADDRESS, HEAD


def delaying(milliseconds: float) -> dict[str, str]:
    """The environment of a Ray driver whose round trips take that much longer."""
    listener = socket.create_server((HEAD, 0))
    serve = _serve(listener, one_way=milliseconds / 2000)
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())  # epoll waits whole milliseconds.
    threading.Thread(target=loop.run_until_complete, args=[serve], daemon=True).start()
    proxy = f"http://{HEAD}:{listener.getsockname()[1]}"
    return {"RAY_grpc_enable_http_proxy": "1", "grpc_proxy": proxy, "no_grpc_proxy": "none"}


def round_trip() -> float:
    """The median milliseconds of a call that does nothing."""
    actor = cluster.Actor(ADDRESS, dict, timeout=60, start_timeout=60)
    times = []
    for _ in range(101):
        began = time.perf_counter()
        actor.call("clear")
        times.append(time.perf_counter() - began)
    actor.close()
    return 1000 * sorted(times)[50]


async def _serve(listener: socket.socket, one_way: float) -> None:
    def deliver(data: bytes, sink: asyncio.StreamWriter) -> None:
        if not sink.is_closing():
            sink.write(data)

    async def forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        later = asyncio.get_running_loop().call_later
        with contextlib.suppress(OSError):
            while data := await source.read(2**20):
                later(one_way, deliver, data, sink)
        later(one_way, sink.close)

    async def tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = await reader.readuntil(b"\r\n\r\n")  # CONNECT HOST:PORT HTTP/1.0
        host, port = request.split()[1].decode().split(":")
        try:
            far_reader, far_writer = await asyncio.open_connection(host, int(port))
        except OSError:
            writer.close()
            return
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
        await asyncio.gather(forward(reader, far_writer), forward(far_reader, writer))

    await (await asyncio.start_server(tunnel, sock=listener)).serve_forever()


if __name__ == "__main__":
    print(round_trip())
