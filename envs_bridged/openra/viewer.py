"""OpenRA's replay page, which viewer.js draws without any of the game's art."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rtsjax.base.errors import UserError
from rtsjax.base.remote import Remote
from rtsjax.policy import Policy
from rtsjax.viewer import Player, Story, replay_page

from . import runtime
from .orarep import Recording
from .replays import events, inspector, playback, reel, words
from .replays.inspector import Opinion
from .replays.reel import Order, Reel
from .squads.engine import SquadsBackend

if TYPE_CHECKING:
    from .config import OpenRAConfig

MAX_FRAMES = 600  # Of one game.
CURVES = ("Assets", "Army", "Cash")  # A frame's `values`.
LATENCY = 3  # The fewest ticks from giving an order to its being carried out.

Opinions = Mapping[tuple[int, int], Opinion]  # By tick and seat.


def view_replays(paths: Sequence[Path], policy: Policy | None = None) -> str:
    recordings = [*map(playback.load, paths)]
    if others := [each.path for each in recordings if each.mod != recordings[0].mod]:
        raise UserError(f"{paths[0]} and {others[0]} are of different mods. View them separately.")
    envs = [inspector.env_for(policy, each) if policy else None for each in recordings]
    drawing = (resources.files(__package__) / "viewer.js").read_text(encoding="utf-8")
    with runtime.process() as process:
        games = zip(recordings, envs, strict=True)
        stories = (_watch(process, recording, policy, env) for recording, env in games)
        return replay_page(drawing, stories, policy)


def _watch(
    process: Remote,
    recording: Recording,
    policy: Policy | None,
    env: "OpenRAConfig | None",
) -> Story:
    """For a policy the game is played twice: first to learn which of its steps will be shown."""
    ticks = env.ticks if env else reel.MIN_STRIDE
    game = process.call(reel.record, recording, ticks, MAX_FRAMES)
    opinions: Opinions = {}
    if policy and env:
        titles = {kind["name"]: kind["title"] for kind in game.board["kinds"]}
        engine = env.engine()
        if isinstance(engine, SquadsBackend):  # Any frame may be shown.
            engine.rounds = 1
        steps = process.stream(playback.steps, engine, recording, env.grid_shape())
        shown = {
            (_step_shown(game, frame["tick"], own), seat)
            for frame, orders in zip(game.frames, _orders_by_frame(game), strict=True)
            for seat, own in enumerate(orders)
        }
        opinions = inspector.PolicyInspector(policy, env, titles).opinions(steps, shown)
    return tell(game, opinions, file=recording.path.name, map_title=recording.map_title)


def tell(game: Reel, opinions: Opinions, file: str, map_title: str) -> Story:
    factions = " against ".join(player["faction"] for player in game.players)
    frames = zip(game.frames, _orders_by_frame(game), strict=True)
    return Story(
        file=file,
        players=[_player(game, opinions, seat) for seat in range(len(game.players))],
        size=(game.board["width"], game.board["height"]),
        times=[frame["tick"] for frame in game.frames],
        frames=[_frame(game, opinions, frame, orders) for frame, orders in frames],
        events=events.events(game.incidents, game.board["kinds"], game.seconds),
        ending=game.ending.words,
        about=f"{map_title}, {factions}",
        board=game.board,
        clock="tick",
        seconds=game.seconds,
    )


def _player(game: Reel, opinions: Opinions, seat: int) -> Player:
    defeated_at, defeated_by = events.defeat(game.incidents, seat)
    values = zip(*(frame["values"][seat] for frame in game.frames), strict=True)
    own = [opinions.get((frame["tick"], seat)) for frame in game.frames] if opinions else []
    return Player(
        name=game.players[seat]["name"],
        result=game.ending.results[seat],
        eliminated_at=defeated_at,
        eliminated_by=defeated_by,
        curves=dict(zip(CURVES, values, strict=True)),
        win=[opinion and round(opinion.win, 4) for opinion in own],
    )


def _given_at(game: Reel, order: Order) -> int:
    """The tick of the step in which it was given."""
    return game.steps[max(bisect_right(game.steps, order.tick - LATENCY) - 1, 0)]


def _orders_by_frame(game: Reel) -> list[list[list[Order]]]:
    """Each seat's, from a frame until the next."""
    times = [frame["tick"] for frame in game.frames]
    found: list[list[list[Order]]] = [[[] for _ in game.players] for _ in times]
    for order in game.orders:
        found[bisect_right(times, _given_at(game, order)) - 1][order.seat].append(order)
    return found


def _step_shown(game: Reel, tick: int, orders: Sequence[Order]) -> int:
    """Of a frame's steps, a seat's opinion is that of its first order's."""
    return _given_at(game, orders[0]) if orders else tick


def _frame(
    game: Reel, opinions: Opinions, frame: dict[str, Any], orders: list[list[Order]]
) -> dict[str, Any]:
    ticks = [_step_shown(game, frame["tick"], own) for own in orders]
    return {
        **{key: frame[key] for key in ("actors", "changes", "fogs")},
        "orders": [[_order(game, opinions, order) for order in own] for own in orders],
        "opinions": [_opinion(opinions.get((t, seat)), t) for seat, t in enumerate(ticks)],
    }


def _order(game: Reel, opinions: Opinions, order: Order) -> dict[str, Any]:
    kinds = game.board["kinds"]
    units = [kinds[kind]["title"] for kind in order.units]
    kind = None if order.kind is None else kinds[order.kind]["title"]
    tick = _given_at(game, order)
    opinion = opinions.get((tick, order.seat))
    odds = opinion.odds.get(order.verb) if opinion else None
    return {
        "text": words.order(order.verb, units, kind, order.place),
        "tick": tick,
        "odds": None if odds is None else round(odds, 4),
        "origin": order.origin,
        "place": order.place,
    }


def _opinion(opinion: Opinion | None, tick: int) -> dict[str, Any] | None:
    if opinion is None:
        return None
    choices = [
        choice._replace(odds=round(choice.odds, 4), pick=choice.pick and round(choice.pick, 4))
        for choice in opinion.choices
    ]
    return {
        "tick": tick,
        "value": round(opinion.value, 4),
        "choices": [choice._asdict() for choice in choices],
    }
