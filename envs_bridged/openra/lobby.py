"""A game through the engine's server: the `env.lobby` config, the way in, and lockstep."""

import contextlib
import ipaddress
import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.fields import Range

from . import orarep, runtime
from .catalogue import Catalogue, MapInfo
from .game import GameSetup, OpenRAGame
from .layout import BufferSizes

HOST, PORT = "127.0.0.1", 1234
SETTLING = 5  # Seconds. A server gives a newcomer the first empty slot, which it may soon leave.
PASSWORD = "Set env.lobby.password to the host's."
RELEASE = "runs another release than {version}. Set OPENRA_DIR to an install of the host's."
REFUSALS = {
    "requires-password": f"wants a password. {PASSWORD}",
    "incorrect-password": f"has refused the password. {PASSWORD}",
    "incompatible-mod": "runs another mod than {mod}. Set env.mod to the host's.",
    "incompatible-version": RELEASE,
    "incompatible-protocol": RELEASE,
    "game-full": "has no free slot. Ask the host to open one.",
    "error-game-started": "has started without us. Join a lobby before its game starts.",
}


@dataclass
class Lobby:
    """The `env.lobby` config. With none of its first three keys, a game needs no server."""

    serve: bool = False  # Host the lobby, instead of joining one.
    # The server to join, or the one address that a host listens on. None is 127.0.0.1.
    host: str | None = None
    port: Annotated[int, Range(1, 65_535)] | None = None  # The server's port. None is 1234.
    # The slot to take. None is the first free one. A taken one is refused after 5 s, since its
    # holder may be about to move.
    slot: Annotated[int, Range(0, 63)] | None = None
    password: str = ""  # The lobby's password. It is written nowhere, so a resume needs it again.
    name: str = "rtsjax"  # The name that the other players see.
    # The client is ready once so many slots are filled, and a host only after its guests. A game
    # starts when all are ready.
    players: Annotated[int, Range(2, 64)] = 2
    # Seconds to wait for the start, and then for each step. A guest tries to connect for that long.
    wait_seconds: Annotated[float, Range(0, 36_000)] = 600.0
    # For a host, a bot that takes a slot: `rush`, `normal`, `turtle` or `naval`. None is no bot.
    bot: str | None = None
    # For a host, the game's speed: `slowest`, `slower`, `default`, `fast`, `faster` or `fastest`.
    speed: str = "default"

    def __post_init__(self) -> None:
        if not (self.password + self.name).isprintable():
            raise UserError("env.lobby.password and env.lobby.name must each be one line of text.")
        if self.host is not None and not re.fullmatch(r"[\w.-]{1,253}", self.host, re.ASCII):
            _address(self.host, "must be a name or an address, with no port")
        if self.serve:
            _address(self.host or HOST, "must be one of this machine's addresses, to host a game")
        elif self.bot is not None or self.speed != "default":
            raise UserError("env.lobby.bot and env.lobby.speed need env.lobby.serve=true.")

    @property
    def used(self) -> bool:
        return self.serve or self.host is not None or self.port is not None

    @property
    def endpoint(self) -> tuple[str, int]:
        return self.host or HOST, self.port or PORT

    @property
    def address(self) -> str:
        host, port = self.endpoint
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _address(host: str, rule: str) -> None:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        raise UserError(f"env.lobby.host {rule}, as in {HOST}, not {host!r}.") from None


def polling(seconds: float) -> Iterator[None]:
    """Yields at once, and then after longer and longer pauses, until the time is up."""
    end = time.monotonic() + seconds
    for count in itertools.count():
        yield
        if time.monotonic() >= end:
            return
        time.sleep(min(0.0005 * 2 ** min(count, 9), 0.04))


class LobbyGame(OpenRAGame):
    """Making one waits for its start. Its only seat is ours, and `setup` counts if we host.

    It has no clock: lockstep holds it to the pace of the slowest client.
    """

    def __init__(
        self, lobby: Lobby, catalogue: Catalogue, setup: GameSetup, sizes: BufferSizes
    ) -> None:
        self._lobby = lobby
        self._catalogue = catalogue
        self._bridge = runtime.bridge(catalogue.mod)
        self._there = f"The server at {lobby.address}"
        self._end = time.monotonic() + lobby.wait_seconds
        with contextlib.ExitStack() as stack:
            server = self._serve(setup) if lobby.serve else None
            if server:
                stack.callback(server.Dispose)
            if setup.replay:
                stack.callback(orarep.hide_password, Path(setup.replay))
            self.client = self._connect(server, setup.replay)
            stack.callback(self.client.Dispose)
            self.map = self._await_start(setup.factions[0])
            match = self.client.Begin()
            own = [seat for seat in match.Seats if seat.Player.InternalName == self.client.Slot]
            super().__init__(match, sizes, own)
            stack.callback(self._linger)
            self._stack = stack.pop_all()

    def advance(self, ticks: int) -> None:
        match, client = self.match, self.client
        end = match.Tick + ticks
        deadline = time.monotonic() + self._lobby.wait_seconds
        while match.Tick < end and not match.Decided:
            for _ in polling(deadline - time.monotonic()):
                connected = client.Connected
                before = match.Tick
                played = match.Advance(end - before)
                self.check_sync()
                if match.Tick > before or match.Decided:  # A paused game plays, but stands still.
                    break
                if not (connected or played):
                    if client.Peers and client.Alone:  # A host takes its server along.
                        self.deserted = True
                        return
                    raise self._dropped(f"was lost at tick {match.Tick:,}. It is not rejoined.")
                client.Nudge()
            else:
                raise self._late(f"The game has stood still at tick {match.Tick:,}")
        self.deserted = client.Deserted

    def check_sync(self) -> None:
        if self.client.OutOfSync:
            raise UserError(
                f"The game went out of sync by tick {self.match.Tick:,}. All clients need the same "
                "release, and either all or none of them the game's art."
            )

    def close(self) -> None:
        self._stack.close()

    def _serve(self, setup: GameSetup) -> Any:
        lobby = self._lobby
        check_choice("env.lobby.speed", lobby.speed, list(self._bridge.HostedServer.Speeds))
        options = [f"{k}={v}" for k, v in (setup.options | {"gamespeed": lobby.speed}).items()]
        bot, faction = lobby.bot or "", setup.factions[1]
        server = self._bridge.HostedServer(setup.map.file, int(setup.seed), options, bot, faction)
        for _ in polling(2):  # The last game's server may hold the port for a second more.
            if not (why := server.Listen(*lobby.endpoint, lobby.password)):
                print(f"Hosting a lobby. Join it with server={lobby.address}", flush=True)
                return server
        raise UserError(
            f"Cannot host at {lobby.address}: {why}. Choose another env.lobby.host or .port."
        )

    def _connect(self, server: Any, replay: str | None) -> Any:
        """It tries again, since a host has no server between two games."""
        lobby = self._lobby
        for attempt in itertools.count():
            client = self._bridge.Lobby(server, *lobby.endpoint, lobby.password, lobby.name, replay)
            soon = time.monotonic() + 1  # One of a name's addresses may fail before another works.
            for _ in polling(10):
                client.Listen()
                if client.Connected or client.Refusal:
                    return client
                if client.Failing and time.monotonic() > soon:
                    break
            client.Dispose()
            if time.monotonic() >= self._end:
                break
            if not attempt:
                print(f"No lobby answers at {lobby.address} yet. Trying again.", flush=True)
        cause = "what is there is no lobby" if client.Reached else "the connection is refused"
        raise UserError(
            f"Cannot join {lobby.address}: {cause}, or gets no answer. Check the host and the "
            f"port, or wait longer than wait_seconds={lobby.wait_seconds:g}."
        )

    def _await_start(self, faction: str) -> MapInfo:
        client, lobby = self.client, self._lobby
        printed = None
        wanted = None if lobby.slot is None else f"Multi{lobby.slot}"
        settled = time.monotonic() + SETTLING
        for _ in polling(self._end - time.monotonic()):
            connected = client.Connected
            client.Listen()
            if client.Refusal or not (connected or client.Started):
                raise self._dropped("has closed its lobby.")
            overdue = time.monotonic() > settled
            if client.Inside(wanted) and (wanted in (None, *client.OpenSlots) or overdue):
                area = self._map()
                slot = self._slot(wanted)
                if client.Started:
                    return area
                client.Prepare(slot, faction, client.Players >= lobby.players)
                status = f"Waiting in slot {slot.removeprefix('Multi')} on {area.name}."
                if status != printed:
                    print(printed := status, flush=True)
            client.Nudge()
        raise self._late(f"The lobby at {lobby.address} has not started its game")

    def _map(self) -> MapInfo:
        """The engine has to know it before the game starts."""
        for area in self._catalogue.maps:
            if area.uid == self.client.MapUid:
                self._bridge.Host.LoadMap(area.file)
                return area
        raise UserError(
            f"{self._there} has a map that this install lacks, or one with scripts "
            f"({self.client.MapUid!r}). Ask the host for one of the mod's own skirmish maps."
        )

    def _slot(self, wanted: str | None) -> str:
        client = self.client
        slots = list(client.Slots)
        free = [client.Slot] if client.Started else [*client.OpenSlots]
        if (players := self._lobby.players) > len(slots):
            raise UserError(f"The map has {len(slots)} slots, so players={players} is too many.")
        slot = wanted or client.Slot or next(iter(free), None)
        if slot and slot in free:
            return slot
        names = ", ".join(name.removeprefix("Multi") for name in free if name)
        if not names:
            raise UserError(f"{self._there} {REFUSALS['game-full']}")
        number = self._lobby.slot
        fault = f"has no slot {number}" if slot not in slots else f"has slot {number} taken"
        raise UserError(f"{self._there} {fault}. Set slot to one of: {names}.")

    def _linger(self) -> None:
        """A host waits a little, so that its guests get the last orders."""
        for _ in polling(2):
            self.client.Nudge()
            self.client.Listen()
            if not self._lobby.serve or self.client.Alone:
                break

    def _dropped(self, otherwise: str) -> UserError:
        if key := (self.client.Refusal or "").removeprefix("notification-"):
            known = REFUSALS.get(key, "").format_map(vars(self._catalogue))
            return UserError(f"{self._there} {known or f'has dropped us: {key[:80]!r}.'}")
        return UserError(f"{self._there} {otherwise}")

    def _late(self, what: str) -> UserError:
        return UserError(f"{what} for {self._lobby.wait_seconds:g} s. See wait_seconds.")
