"""What a game tells the replay page of one replay. The page does the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from rtsjax.base.errors import UserError

Result = Literal["won", "drew", "lost"]
FOLLOWED = "blue"  # The followed seat has this colour, in every game.
# Players' colours, in the order in which the others get them. White is for the policy's marks.
COLOURS = {
    FOLLOWED: "#56b4f5",
    "orange": "#ff9a4d",
    "green": "#4fd6a0",
    "pink": "#f08ad8",
    "yellow": "#f2e55c",
    "red": "#e5484d",
    "violet": "#9468e8",
    "olive": "#8f9430",
    "brown": "#a8683c",
    "teal": "#1f8f87",
    "lime": "#8ee03a",
    "plum": "#a83a86",
    "sand": "#e6cba0",
}


class Event(NamedTuple):
    """Something that happened. A click on it goes to the first frame at or after its `time`."""

    time: int
    kind: str  # Its row in the timeline, such as "Captures". A game has up to about five.
    text: str  # `{by}` and `{on}` stand for those players, as in "{by} took #12 from {on}".
    by: int | None = None  # The player who did it: an index into `Story.players`.
    on: int | None = None  # The player to whom it was done.
    public: bool = False  # If false, it is shown only while one of those two is followed.
    at: tuple[float, float] | None = None  # A place on the board, which is ringed in that frame.


@dataclass
class Player:
    name: str
    result: Result | None = None  # None if the game has none for it.
    eliminated_at: int | None = None  # The page adds that event, and tells of it in the result.
    eliminated_by: int | None = None
    # Its figures in each frame, for the table and the charts. The first is the measure of who
    # leads. A list that stops early is 0 from there on.
    curves: dict[str, Sequence[float]] = field(default_factory=dict)
    win: Sequence[float | None] = ()  # A policy's win estimate in each frame, while it has one.
    actions: Sequence[str] = ()  # What it did in each frame, for a drawing that has no such panel.
    choices: Sequence[Sequence[tuple[str, float]]] = ()  # Likewise, a policy's options and chances.
    seated: bool = True  # The game's own AIs are not, and cannot be followed. They are listed last.
    colour: str | None = None  # One of COLOURS but the first, while another seat is followed.


@dataclass
class Story:
    file: str
    players: list[Player]  # A seat's number is its index here.
    size: tuple[float, float]  # The board's width and height, in the units of the drawing.
    times: Sequence[int]  # Of each frame, rising.
    frames: Sequence[Any]  # JSON values, which only the game's drawing reads.
    events: Sequence[Event] = ()
    # How it ended, in words that follow "Ann won at turn 80," or "A draw at turn 80,".
    ending: str = ""
    about: str = ""  # Such as its map and seed.
    board: Any = None  # What the drawing needs that is the same in all frames.
    clock: Literal["turn", "tick"] = "turn"  # What its times count.
    seconds: float | None = None  # In one turn or tick, if the game is played in real time.

    def check(self) -> None:
        """A mistake that reached the browser would leave a blank page, or a wrong one."""
        if flaw := next(self._flaws(), None):
            raise UserError(f"The story of {self.file} {flaw}.")

    def _flaws(self) -> Iterator[str]:
        if not 0 < len(self.frames) == len(self.times):
            yield f"has {len(self.frames)} frames and {len(self.times)} times. Each needs one"
        if not self.players:
            yield "has no players"
        named = [player for event in self.events for player in (event.by, event.on)]
        for index in (*named, *(player.eliminated_by for player in self.players)):
            if index is not None and not 0 <= index < len(self.players):
                yield f"names player {index}, but its players are 0 to {len(self.players) - 1}"
        for player in self.players:
            if player.result not in (None, *get_args(Result)):
                yield f"has the result {player.result!r}, not one of {', '.join(get_args(Result))}"
            if player.colour not in (None, *COLOURS):
                yield f"has the colour {player.colour!r}, not one of {', '.join(COLOURS)}"
