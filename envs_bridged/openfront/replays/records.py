"""GameRecords, the engine's replays: made, read and checked. They hold inputs and no state."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from envs_bridged.openfront import node
from envs_bridged.openfront.history import COMMIT_ID
from envs_bridged.openfront.simulation import Json, SceneSizes, Simulation
from envs_bridged.openfront.source import UNNAMED
from rtsjax.base.errors import EngineError, UserError
from rtsjax.base.files import mentions, read_json
from rtsjax.base.outputs import atomic_output

MAX_BYTES = 64 * 2**20  # After unpacking.
MAX_VALUES = 10_000_000
MAX_TURNS = 200_000  # The engine names a winner after 102,000 at the latest.
STRIDE = 100  # Turns played between comparisons.
UNNAMED_ADVICE = " It names no commit, so OPENFRONT_DIR must hold the code that made it."


def save_replay(env: Any, path: Path, seed: int, names: Sequence[str], moves: Any) -> None:
    start = {key: steps[0] for key, steps in moves["start"].items()}
    write(path, env.engine().record(start, moves["orders"], names), "replays")


def write(path: Path, record: Json, key: str = "out") -> None:
    """As a new file, which the user named with `key`."""
    with atomic_output(path, key) as draft:
        draft.write_text(json.dumps(record, separators=(",", ":")), "utf-8")


def read(path: Path) -> Json:
    """A record whose commit and turns are well formed. It needs no Node."""
    data = read_json(Path(path), MAX_BYTES, MAX_VALUES)
    if not (isinstance(data, dict) and isinstance(info := data.get("info"), dict)):
        raise UserError(f"{path} is not an OpenFront GameRecord: it has no info.")
    if "gameID" not in info or not isinstance(info.get("config"), dict):
        raise UserError(f"{path} is not an OpenFront GameRecord: its info has no gameID or config.")
    if flaw := _flaw(data):
        raise UserError(f"{path} is malformed: {flaw}.")
    return data


def turns(record: Json) -> list[list[Json]]:
    """The intents of every turn, with those turns that the record leaves out as empty."""
    given = {turn["turnNumber"]: turn["intents"] for turn in record["turns"]}
    count = max(record["info"]["num_turns"], max(given, default=-1) + 1)
    return [given.get(number, []) for number in range(count)]


def recognises(path: Path) -> bool:
    return mentions(Path(path), "gameID", "gitCommit")


def seating(record: Json, seats: int) -> list[str]:
    """The clientIDs of so many players, in their order: winners, then those who sent the most."""
    clients = list(dict.fromkeys(player["clientID"] for player in record["info"]["players"]))
    kind, *named = record["info"].get("winner") or [None]
    winners = named if kind == "player" else named[1:]
    sent = Counter(intent["clientID"] for turn in record["turns"] for intent in turn["intents"])
    kept = sorted(clients, key=lambda client: (client not in winners, -sent[client]))[:seats]
    return [client for client in clients if client in kept]


class RecordPlayback:
    """A file's record. Once it is `on_engine`, its `game` has played its first `turn` turns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = read(path)
        named = self.record["gitCommit"]
        self.commit = None if named == UNNAMED else named.lower()  # None is the checkout as it is.
        self.intents = turns(self.record)
        hashed = [turn for turn in self.record["turns"] if turn.get("hash") is not None]
        self.hashes = {turn["turnNumber"]: turn["hash"] for turn in hashed}
        if not (self.commit or self.hashes):
            raise UserError(f"{path} has no commit and no hashes, so its rules cannot be told.")
        self.turn = 0

    @contextmanager
    def on_engine(self, seats: int = 0, sizes: SceneSizes | None = None) -> Iterator[Self]:
        """At most `seats` of the record's players are the seats of its scenes: see `seating`."""
        path, record = self.path, self.record
        try:
            with ExitStack() as stack:
                stack.callback((worker := node.connect(self.commit)).release)
                worker.ask("check", record=record)
                self.clients = seating(record, seats)
                game = Simulation(record["info"], self.clients, sizes, commit=self.commit)
                self.game = stack.enter_context(game)
                yield self
        except EngineError as error:
            raise EngineError(f"Cannot replay {path}. {error}") from None
        except ValueError as error:
            if "JSON" not in str(error):
                raise
            raise UserError(f"{path} is malformed: it holds a number that is not finite.") from None

    def play_to(self, end: int) -> None:
        """Every hash on the way is compared."""
        while batch := self.intents[self.turn : min(self.turn + STRIDE, end)]:
            for ours in self.game.play(batch):
                theirs = self.hashes.get(self.turn)
                # JavaScript writes large floats as integers with their last digits rounded.
                if theirs is not None and ours != float(str(theirs)):
                    advice = "" if self.commit else UNNAMED_ADVICE
                    raise UserError(
                        f"{self.path} differs at turn {self.turn}: its hash is {theirs!r:.40}, "
                        f"but the engine gives {'none' if ours is None else f'{ours:.0f}'}.{advice}"
                    )
                self.turn += 1


def verify_replay(path: Path) -> str:
    """Play a record's turns on the engine, compare every hash, and sum the game up."""
    replay = RecordPlayback(path)
    if not replay.hashes:
        raise UserError(f"{path} has no hashes, so there is nothing to verify it against.")
    with replay.on_engine():
        replay.play_to(len(replay.intents))
        played = replay.game.record()["info"]
    stated = replay.record["info"]
    if stated.get("winner") not in (None, played.get("winner")):
        raise UserError(
            f"{path} differs at its end: it says that {_result(stated)}, "
            f"but on the engine {_result(played)}."
        )
    game = f"{replay.turn} turns on {played['config']['gameMap']}"
    return f"{path}: all {len(replay.hashes)} hashes match over {game}; {_result(played)}."


def _result(info: Json) -> str:
    if not info.get("winner"):
        return "nobody has won"
    kind, name, *_ = info["winner"]
    usernames = {player["clientID"]: player["username"] for player in info["players"]}
    return f"{usernames.get(name, name) if kind == 'player' else name!r:.60} won"


def _flaw(record: Json) -> str | None:
    def counts(number: Any, least: int) -> bool:
        return type(number) is int and least <= number <= MAX_TURNS

    commit = record.get("gitCommit")
    if commit != UNNAMED and not (isinstance(commit, str) and COMMIT_ID.fullmatch(commit.lower())):
        return f"gitCommit must be 40 hexadecimal digits or {UNNAMED}, not {commit!r:.50}"
    if not counts(record["info"].get("num_turns"), 0):
        return f"info.num_turns must be a whole number, and the limit is {MAX_TURNS:,}"
    if not isinstance(record.get("turns"), list):
        return "it has no list of turns"
    last = -1
    for place, turn in enumerate(record["turns"]):
        if not (isinstance(turn, dict) and isinstance(turn.get("intents"), list)):
            return f"turns[{place}] has no list of intents"
        if not counts(turn.get("turnNumber"), last + 1):
            return f"turns[{place}].turnNumber must be from {last + 1} to {MAX_TURNS:,}"
        if turn.get("hash") is not None and type(turn["hash"]) not in (int, float):
            return f"turns[{place}].hash is not a number"
        last = turn["turnNumber"]
    return None
