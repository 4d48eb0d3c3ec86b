"""A game's snapshots and chronicle as a Story, which the page and the video both draw."""

from collections.abc import Iterable, Sequence
from importlib import resources
from typing import TYPE_CHECKING, NamedTuple

from envs_native.openfront.scene import HUMAN, TICKS_A_MINUTE
from rtsjax.viewer import Event, Player, Story, replay_page

from .chronicle import Chronicle, Deed, Snapshot, Victory
from .opinions import HEAT
from .territories import GROUND, Territories, choose_colours, encode_runs
from .words import KIND_NAMES, UNIT_NAMES

if TYPE_CHECKING:
    from rtsjax.policy import Policy

LARGEST = 8  # The players that get a colour each, if their neighbours allow it.
REPEAT = 300  # Turns after a deed in which its repeats join its event.
TURN = 60 / TICKS_A_MINUTE  # Seconds.
# For each kind of deed, its row in the timeline and its words.
WORDING = {
    "attack": ("Attacks", "{by} attacked {on}"),
    "boat": ("Boats", "{by} sent a boat at {on}"),
    "landing": ("Boats", "{by} landed on {on}"),
    "alliance": ("Alliances", "{by} allied with {on}"),
    "betrayal": ("Alliances", "{by} broke the alliance with {on}"),
    "expiry": ("Alliances", "The alliance of {by} and {on} expired"),
    "bomb": ("Bombs", "{by} launched {unit} at {on}"),
    "build": ("Builds", "{by} built {unit}"),
}


class Setting(NamedTuple):
    """What stays the same throughout a game."""

    file: str
    about: str  # Its map, with any credit.
    players: list[tuple[str, int]]  # The name and the kind of each.
    blocks: tuple[int, int]  # Rows and columns of the sites that a policy's opinions rate.
    block: int  # Tiles along one.
    # An env plays on while a seat is undecided, so only `env.minutes` leaves one so. It loses.
    by_env: bool


def page(stories: Iterable[Story], policy: "Policy | None") -> str:
    drawing = (resources.files(__package__) / "viewer.js").read_text(encoding="utf-8")
    return replay_page(drawing, stories, policy)


def tell(
    setting: Setting, territories: Territories, snapshots: Sequence[Snapshot], chronicle: Chronicle
) -> Story:
    """`territories` has followed the snapshots, of which the last is the game's end."""
    players = [Player(name, seated=kind == HUMAN) for name, kind in setting.players]
    for index, player in enumerate(players):
        _add_fate(player, index, chronicle)
        _add_curves(player, index, snapshots)
    ending = _ending(chronicle.victory, snapshots[-1].turn)
    if setting.by_env and any(player.seated and not player.result for player in players):
        most = max((share for share, *_ in snapshots[-1].standings.values()), default=0)
        ending = f"when time ran out with no winner: the largest had {most:.0%} of the land"
        for player in players:
            player.result = "lost" if player.seated else player.result
    neighbours = territories.neighbours()[: len(players), : len(players)]
    for player, colour in zip(
        players, choose_colours(neighbours, _prominent(players)), strict=True
    ):
        player.colour = colour
    height, width = territories.ground.shape
    return Story(
        file=setting.file,
        players=players,
        size=(width * territories.step, height * territories.step),
        times=[snapshot.turn for snapshot in snapshots],
        frames=[snapshot.frame for snapshot in snapshots],
        events=_events(chronicle.deeds),
        ending=ending,
        about=setting.about,
        board={
            "shape": [height, width],  # In pixels.
            "step": territories.step,  # Tiles along a pixel.
            "blocks": list(setting.blocks),
            "block": setting.block,
            "hottest": HEAT,
            "terrain": encode_runs(territories.ground),
            "ground": GROUND,
            "units": list(UNIT_NAMES.values()),
            "kinds": [KIND_NAMES[kind] for _, kind in setting.players],
        },
        seconds=TURN,
    )


def _add_fate(player: Player, index: int, chronicle: Chronicle) -> None:
    for deed in chronicle.deeds:
        if deed.kind == "elimination" and deed.on == index:
            player.eliminated_at, player.eliminated_by = deed.turn, deed.by
            player.result = "lost"
    if chronicle.victory:
        player.result = "won" if index in chronicle.victory.winners else "lost"


def _add_curves(player: Player, index: int, snapshots: Sequence[Snapshot]) -> None:
    figures = [each.standings.get(index) for each in snapshots]
    while figures and not figures[-1]:
        figures.pop()
    filled = [each or [0, 0, 0] for each in figures]  # It has none before it has spawned.
    player.curves = {
        "Land %": [round(100 * share, 2) for share, _, _ in filled],
        "Troops": [troops for _, troops, _ in filled],
        "Gold": [gold for _, _, gold in filled],
    }
    if index < len(snapshots[0].frame["opinions"]):
        opinions = [each.frame["opinions"][index] for each in snapshots]
        player.win = [opinion and opinion["win"] for opinion in opinions]


def _prominent(players: Sequence[Player]) -> list[bool]:
    """Those whom the charts and the result name: the seats, their conquerors and the largest."""
    sizes = [max(player.curves["Land %"], default=0) for player in players]
    least = sorted(sizes)[-LARGEST:][0]
    conquerors = {player.eliminated_by for player in players if player.seated}
    return [
        player.seated or index in conquerors or sizes[index] >= least
        for index, player in enumerate(players)
    ]


def _ending(victory: Victory | None, end: int) -> str:
    if not victory:
        return "with no winner"
    how = f"with {victory.share:.0%} of the land"
    if victory.team:
        how += f" for team {victory.team}"
    if victory.timed:
        how += " when time ran out"
    return how if victory.turn == end else f"{how} (decided at turn {victory.turn})"


def _events(deeds: Iterable[Deed]) -> list[Event]:
    """One for each deed and its repeats. The page itself tells of eliminations."""
    groups: list[list[Deed]] = []
    latest: dict[tuple, list[Deed]] = {}
    for deed in deeds:
        if deed.kind not in WORDING:
            continue
        key = deed.kind, deed.by, deed.on, deed.unit
        if key not in latest or deed.turn >= latest[key][0].turn + REPEAT:
            latest[key] = []
            groups.append(latest[key])
        latest[key].append(deed)
    return [_event(group) for group in groups]


def _event(repeats: Sequence[Deed]) -> Event:
    first = repeats[0]
    kind, words = WORDING[first.kind]
    unit = UNIT_NAMES[first.unit]
    text = words.format(
        by="{by}",
        on="free land" if first.on is None else "{on}",
        unit=f"an {unit}" if unit.startswith("a") else f"a {unit}",
    )
    if len(repeats) > 1:
        times = "twice" if len(repeats) == 2 else f"{len(repeats)} times"
        text += f" {times} in {max(round((repeats[-1].turn - first.turn) * TURN), 1)} s,"
    if troops := sum(deed.troops for deed in repeats):
        text += f" with {troops:,} troops"
    return Event(first.turn, kind, text.rstrip(","), by=first.by, on=first.on, at=first.at)
