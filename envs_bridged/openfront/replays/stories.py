"""GameRecords as Stories, which the page and the video both draw."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from envs_bridged.openfront.simulation import (
    SEAT_CLIENT,
    Chronicle,
    Deed,
    ScenePlayer,
    SceneSizes,
    Victory,
)
from envs_native.openfront.scene import BLOCK, BOT, HUMAN, NATION, TICKS_A_MINUTE
from rtsjax.base.errors import UserError
from rtsjax.viewer import Event, Player, Story, replay_page

from .frames import HEAT, Snapshot, take_snapshots
from .inspector import PolicyInspector
from .intents import UNIT_NAMES
from .records import RecordPlayback
from .territories import GROUND, Territories, choose_colours, encode_runs

if TYPE_CHECKING:
    from rtsjax.policy import Policy

SEATS = 8  # The humans that a policy is asked about.
LARGEST = 8  # The players that get a colour each, if their neighbours allow it.
REPEAT = 300  # Turns after a deed in which its repeats join its event.
TURN = 60 / TICKS_A_MINUTE  # Seconds.
CREDIT = "Map: OpenFront, CC BY-SA 4.0"
KINDS = {HUMAN: "human", BOT: "bot", NATION: "nation"}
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


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    """The replay page, which viewer.js draws."""
    drawing = resources.files("envs_bridged.openfront") / "viewer.js"
    return replay_page(drawing.read_text(encoding="utf-8"), stories(paths, policy), policy)


def stories(paths: Sequence[Path], policy: "Policy | None") -> Iterator[Story]:
    inspector = None
    if policy:
        inspector = PolicyInspector(policy, policy.make_env(policy.variant_of("openfront_engine")))
    for path in tqdm(paths, unit="game", delay=2, leave=False, disable=None):
        sizes = SceneSizes(units=inspector.env.units if inspector else 1)
        with RecordPlayback(path).on_engine(SEATS if inspector else 0, sizes) as replay:
            yield _tell(replay, inspector)


def _tell(replay: RecordPlayback, inspector: PolicyInspector | None) -> Story:
    game = replay.game
    if inspector:
        if not game.info["players"]:
            raise UserError(f"{replay.path} has no human seat for a policy. Leave out agent=.")
        inspector.begin(game)
    game.watch()
    territories = Territories(game)
    snapshots = take_snapshots(replay, territories, inspector)
    chronicle = game.chronicle()
    listed = game.players()
    players = [_player(each, snapshots, chronicle) for each in listed]
    ending = _ending(chronicle.victory, replay.turn)
    if _timed_out(listed, players):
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
        file=replay.path.name,
        players=players,
        size=(width * territories.step, height * territories.step),
        times=[snapshot.turn for snapshot in snapshots],
        frames=[snapshot.frame for snapshot in snapshots],
        events=_events(chronicle.deeds),
        ending=ending,
        about=f"{game.info['config']['gameMap']}. {CREDIT}",
        board={
            "shape": [height, width],  # In pixels.
            "step": territories.step,  # Tiles along a pixel.
            "blocks": [math.ceil(tiles / BLOCK) for tiles in game.shape],  # Rows and columns.
            "block": BLOCK,
            "hottest": HEAT,
            "terrain": encode_runs(territories.ground),
            "ground": GROUND,
            "units": list(UNIT_NAMES.values()),
            "kinds": [KINDS[each.kind] for each in listed],
        },
        seconds=TURN,
    )


def _player(listed: ScenePlayer, snapshots: Sequence[Snapshot], chronicle: Chronicle) -> Player:
    index = listed.row - 1
    player = Player(listed.name, seated=listed.kind == HUMAN)
    for deed in chronicle.deeds:
        if deed.kind == "elimination" and deed.on == index:
            player.eliminated_at, player.eliminated_by = deed.turn, deed.by
            player.result = "lost"
    if chronicle.victory:
        player.result = "won" if index in chronicle.victory.winners else "lost"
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
    return player


def _prominent(players: Sequence[Player]) -> list[bool]:
    """Those whom the charts and the result name: the seats, their conquerors and the largest."""
    sizes = [max(player.curves["Land %"], default=0) for player in players]
    least = sorted(sizes)[-LARGEST:][0]
    conquerors = {player.eliminated_by for player in players if player.seated}
    return [
        player.seated or index in conquerors or sizes[index] >= least
        for index, player in enumerate(players)
    ]


def _timed_out(listed: Sequence[ScenePlayer], players: Sequence[Player]) -> bool:
    """An env plays on while a seat is undecided, so only `env.minutes` leaves one so. It loses."""
    by_env = any(re.fullmatch(SEAT_CLIENT, player.client or "") for player in listed)
    return by_env and any(player.seated and not player.result for player in players)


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
