"""The parts of `benchmarks.openra_checks`."""

import importlib
import json
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import psutil

from benchmarks.options import json_report, split
from envs_bridged.openra import layout
from envs_bridged.openra.controls import random_action
from envs_bridged.openra.engine import OpenRABackend
from envs_bridged.openra.env import OpenRA
from envs_bridged.openra.layout import Entity, Side, Stock, Verb
from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.fields import Positive
from rtsjax.training.presets import train_config

from . import world
from .traffic import OpenRATraffic

Report = dict[str, Any]


@dataclass
class CheckOptions:
    actions: Positive = 100_000  # For `fuzz`: the actions to give, not counting no-ops.
    actors: Positive = 200  # For `observe`: own actors. The opponent has a third as many, unseen.
    games: Positive = 8  # For `ticks`: games that are played at once.
    steps: Positive = 600  # For `ticks` and `memory`: the steps of each game.
    rounds: Positive = 2  # For `ticks`: timed rounds, after one that warms up.
    resets: Positive = 100  # For `memory`: games that are played one after another.
    seed: int = 0  # The seed of the first game, and of the random actions.
    out: str | None = None  # A new JSON file for the report. None only prints it.


def begin(env: OpenRA, engine: OpenRABackend, seed: int, driver: int = -1) -> None:
    engine.reset(env.level(seed).start([driver] * engine.seats))


def fuzz(env: OpenRA, options: CheckOptions) -> Report:
    """Each head is uniform over what its mask allows.

    Such play sells its base within seconds. So the seat may sell in only one stretch of four, and
    is given cash and whatever it could produce, which takes it through the whole tech tree. Some
    of that goes to the rival instead, so that there is always something to fight.
    """
    env = replace(env, ticks=6, macro=False)  # An order takes effect within its own step.
    engine = env.engine()
    rng = np.random.default_rng(options.seed)
    given, obeyed, thrown = Counter[str](), Counter[str](), Counter[str]()
    kinds: set[int] = set()
    engine.options["shortgame"] = "False"  # Or losing the last building loses the game.
    games = step = 0
    while given.total() < options.actions:
        if step == 0:
            begin(env, engine, options.seed + games)
            games += 1
        raw = engine.offered[0]
        kinds.update(np.flatnonzero(raw.stock[:, Stock.owned]).tolist())
        if step % 4 == 0:
            _supply(engine, rng)
        order = raw.order.copy()
        order[Verb.noop] = not order[1:].any()
        order[Verb.sell] &= step // 75 % 4 == 3 or order.sum() == 1
        action = random_action(raw._replace(order=order), rng)
        verb = Verb(action[0]).name
        given[verb] += verb != "noop"
        try:
            frame = engine.step({"action": np.tile(action, (engine.seats, 1, 1))})
        except Exception:
            thrown[traceback.format_exc()] += 1
            step = 0
            continue
        obeyed[verb] += int(frame["stats/orders_obeyed"].sum())
        step = 0 if frame["terminated"][0] or step == 1200 else step + 1
    shares = {verb: (count, 1 - obeyed[verb] / count) for verb, count in given.items() if count}
    return {
        "actions": given.total(),
        "games": games,
        "kinds owned": " ".join(env.catalogue.names[kind] for kind in sorted(kinds)),
        "exceptions": dict(thrown),
        "not obeyed": 1 - obeyed.total() / given.total(),
        "given, and not obeyed": dict(sorted(shares.items())),
    }


def _supply(engine: OpenRABackend, rng: np.random.Generator) -> None:
    game = engine.game
    raw = engine.offered[0]
    names = engine.controls.catalogue.names
    world.trait(game.seats[0].Player.PlayerActor, "PlayerResources").GiveCash(100)
    items = np.flatnonzero(raw.allowed("item", Verb.produce))
    if not raw.stock[[names.index("fact"), names.index("mcv")], Stock.owned].any():
        world.add(game, 0, "mcv")
    elif items.size and raw.stock[:, Stock.owned].sum() < 50:
        new = items[raw.stock[items, Stock.owned] == 0]
        name = names[rng.choice(new if new.size else items)]
        seat = int(len(game.seats) > 1 and rng.random() < 0.1)
        world.add(game, seat, name, game.seats[0].Player.HomeLocation)


def observe(env: OpenRA, options: CheckOptions) -> Report:
    """Microseconds, with a tick between two observations. A tenth of the actors are buildings."""
    env = replace(env, opponents=["passive"], entities=max(env.entities, options.actors + 32))
    begin(env, engine := env.engine(), options.seed)
    game = engine.game
    base = ("fact", "apwr", "proc", "apwr", "weap", "tent", "apwr", "dome")
    army = ("e1", "e1", "e3", "1tnk", "jeep", "e1", "arty")
    for seat, count in enumerate((options.actors, options.actors // 3)):
        for number in range(count):
            names = base if number < max(count // 10, 2) else army
            world.add(game, seat, names[number % len(names)])

    def timed(work: Callable[[], Any], samples: int = 1000) -> dict[str, float]:
        spans = []
        for _ in range(2 * samples):  # The first half warms it up.
            game.advance(1)
            began = time.perf_counter()
            work()
            spans.append(1e6 * (time.perf_counter() - began))
        return {"median": np.median(spans[samples:]), "99%": np.quantile(spans[samples:], 0.99)}

    def look() -> layout.RawObservation:
        return engine.controls.offer(game.observe(0))

    def one_by_one() -> list[tuple]:
        player = game.seats[0].Player
        health = world.net("IHealth")
        placed = (a for a in game.match.World.Actors if a.OccupiesSpace is not None)
        return [
            (a.ActorID, a.Info.Name, a.Owner == player, a.Location.X, a.Location.Y, a.IsIdle, hp)
            for a in placed
            if a.CanBeViewedByPlayer(player)
            for hp in [getattr(a.TraitOrDefault[health](), "HP", 0)]
        ]

    report: Report = {"sight": timed(look)}
    game.act(0, look().action(Verb.produce, item=env.catalogue.kind("proc")))
    game.advance(2000)
    report["sight with a building to place"] = timed(look)
    return report | {
        "sites": int(look().allowed("cell", Verb.place).sum()),
        "actors alone, through interop": timed(one_by_one, 20),
        "entities": int((look().entities[1:, Entity.side] != Side.absent).sum()),
        "actors in the world": len([*game.match.World.Actors]),
    }


def memory(env: OpenRA, options: CheckOptions) -> Report:
    """Megabytes after each tenth of the games, in which `scripted` plays."""
    engine = env.engine()
    resident, managed = [], []
    nothing = {"action": np.zeros((engine.seats, 1, 1), np.int32)}
    for number in range(options.resets):
        begin(env, engine, options.seed + number, env.spec.bots.index("scripted"))
        if number % max(options.resets // 10, 1) == 0 or number == options.resets - 1:
            resident.append(psutil.Process().memory_info().rss / 2**20)
            managed.append(importlib.import_module("System").GC.GetTotalMemory(True) / 2**20)
        for _ in range(options.steps):
            if engine.step(nothing)["terminated"].any():
                break
    return {"resident": resident, "managed": managed}


def ticks(env: OpenRA, options: CheckOptions) -> Report:
    """The jitted env, with all its processes, features and resets, and no network."""
    with closing(OpenRATraffic(env, options.games, options.steps)) as traffic:
        traffic.record()
        jobs = {"engine": traffic.baseline(), "env": traffic.jobs(options.games, 1, ["env"])["env"]}
        for _ in range(options.rounds):  # In turns, as the machine's speed may change.
            for job in jobs.values():
                job.work(1e-9)
    played = options.rounds * env.ticks * int((~traffic.calls[0]).sum())
    speeds = {f"{name}, ticks per CPU-second": played / job.cpu for name, job in jobs.items()}
    kept = jobs["engine"].cpu / jobs["env"].cpu
    return speeds | {"resets": int(traffic.calls[0].sum()), "kept": kept}


PARTS = {part.__name__: part for part in (fuzz, observe, ticks, memory)}


def run(arguments: list[str]) -> int:
    check_choice("The first argument", part := "".join(arguments[:1]), PARTS)
    options, rest = split(CheckOptions, arguments[1:])
    env = train_config(["env=openra", "curriculum=none", *rest])[1]
    if not isinstance(env, OpenRA) or env.spec.players > 1:
        raise UserError("This measures env=openra against a bot. Leave out env and env.opponents.")
    with json_report(options.out) as report:
        report |= PARTS[part](env, options)
        for name, value in report.items():
            rounded = json.loads(json.dumps(value), parse_float=lambda x: float(f"{float(x):.4g}"))
            print(f"{name}: {rounded}")
        report["options"] = asdict(options)
    return int(bool(report.get("exceptions")))
