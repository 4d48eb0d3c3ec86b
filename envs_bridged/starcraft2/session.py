"""One game or replay, on a client for each participant."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rtsjax.base.errors import EngineError

from . import install
from .client import Client, answers, free_ports, protocol

LOOPS_A_SECOND = 22.4
MAX_LOOPS = 524_000  # The game's clock ends at 2**19.
STUB = 2**32 - 1  # The loop of a last observation that holds only the result.
RACES = ("terran", "zerg", "protoss")  # In the protocol's order, from 1. Then comes `random`.
LEVELS = (  # Of the built-in AI, in the protocol's order, from 1.
    *("very_easy", "easy", "medium", "medium_hard", "hard", "harder", "very_hard"),
    *("cheat_vision", "cheat_money", "cheat_insane"),
)
# No feature layers and no cropping, so every place is in the map's own coordinates.
OPTIONS = dict.fromkeys(
    ("raw", "show_cloaked", "show_burrowed_shadows", "show_placeholders", "raw_affects_selection"),
    True,
)
TABLES = dict.fromkeys(("ability_id", "unit_type_id", "upgrade_id", "buff_id", "effect_id"), True)


class Session:
    """The clients have just joined, as the players `ids`."""

    def __init__(self, clients: Sequence[Client], ids: Sequence[int], realtime: bool = False):
        self.clients = clients
        self.ids = ids
        self.realtime = realtime
        self.infos = ask_all(clients, "game_info")
        self.results: dict[int, str] = {}  # By player: Victory, Defeat, Tie or Undecided.
        self.seen: list[Any] = [None] * len(clients)
        self.observe(0)

    @property
    def loop(self) -> int:
        return self.seen[0].game_loop

    @property
    def over(self) -> bool:
        return bool(self.results) or any(client.status == "ended" for client in self.clients)

    def order(self, player: int, command: dict[str, Any]) -> bool:
        """Whether the game took it. A refusal is part of play."""
        if self.over:
            return False
        actions = [{"action_raw": {"unit_command": command}}]
        answer = self.clients[player].ask("action", actions=actions)
        return answer is not None and [*answer.result] == [1]

    def advance(self, loop: int) -> list[Any]:
        """Play up to this loop, or to the end. Returns each client's response."""
        if not (self.realtime or self.over) and loop > self.loop:
            ask_all(self.clients, "step", count=loop - self.loop)
        return self.observe(loop)

    def observe(self, loop: int) -> list[Any]:
        responses = ask_all(self.clients, "observation", game_loop=loop * self.realtime)
        if self.over and not any(response.player_result for response in responses):
            later = ask_all(self.clients, "observation")
            for response, again in zip(responses, later, strict=True):
                response.player_result.extend(again.player_result)  # It can come one look late.
                response.actions.extend(again.actions)
        for player, response in enumerate(responses):
            for each in response.player_result:
                self.results[each.player_id] = protocol().Result.Name(each.result)
            if response.observation.game_loop != STUB:
                self.seen[player] = response.observation
            elif not (response.player_result and self.seen[player]):
                raise EngineError("StarCraft II sent an observation with neither state nor result.")
        if self.loop < loop and not self.over:
            raise EngineError(f"StarCraft II stopped at loop {self.loop}, short of {loop}.")
        return responses


def win_reward(result: str | None) -> int:
    return (result == "Victory") - (result == "Defeat")


def ask_all(clients: Sequence[Client], name: str, **fields: Any) -> list[Any]:
    """A step is answered only once every participant has asked for it."""
    for client in clients:
        client.send(name, **fields)
    return answers(clients)


def join(
    clients: Sequence[Client],
    area: Path,
    races: Sequence[str],
    level: str | None,
    seed: int,
    realtime: bool = False,
) -> list[int]:
    """Create a game, and return the clients' player ids. A lone one meets the AI at `level`."""
    numbers = [1 + (*RACES, "random").index(race) for race in races]
    seats: list[dict[str, Any]] = [{"type": "Participant"} for _ in clients]
    local = {"map_path": install.map_path(area), "map_data": area.read_bytes()}
    ports = {}
    if level:
        difficulty = 1 + LEVELS.index(level)
        seats.append({"type": "Computer", "race": numbers[1], "difficulty": difficulty})
    else:
        for client in clients:  # In turn, as two games may share a temporary folder.
            client.ask("save_map", **local)
        del local["map_data"]
        free = iter(free_ports(4))
        host, guest = ({"game_port": next(free), "base_port": next(free)} for _ in range(2))
        ports = {"server_ports": host, "client_ports": [guest]}
    clients[0].ask(
        "create_game", local_map=local, player_setup=seats, random_seed=seed, realtime=realtime
    )
    names = "rtsjax", "Human" if clients[-1].human else "rtsjax 2"
    for client, race, name in zip(clients, numbers, names, strict=False):  # It blocks, like a step.
        client.send("join_game", race=race, options=OPTIONS, player_name=name, **ports)
    return [each.player_id for each in answers(clients)]
