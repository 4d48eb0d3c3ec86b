"""The observation: a board as the network sees it.

Policies match features by name, so raise `VERSION` only if one changes its meaning. A run resumes
only with the features that it began with, so new ones need a setting, as those in `foresight` have.
Submissions trace this same code.

All seats share one view, since nothing on the board is hidden. So a body is described from its
owner's side, and a pair from the side of its source's owner. Nothing depends on a seat's number.
"""

from collections import OrderedDict
from functools import cache, partial

import jax
import jax.numpy as jnp

from rtsjax.env import Observation
from rtsjax.runtime import ops
from rtsjax.runtime.ops import Lanes, barrier, reduce_many_rows, reduce_rows, take_flat

from . import aim, flight, foresight, lookahead, maps, rules
from .constants import BODIES, CENTRE, COMET_PATH, SEATS
from .influence import MARKS, Influence
from .lookahead import GAME_AXES, RouteAnalysis, landing, life, owner_and_ships
from .rules import HORIZON, Board, Rules
from .scales import Features, edge, lead, share, size

VERSION = 1  # Of the spec.
# Weights of pair features in the pointer's initial logits. Most random launches waste ships, so a
# policy that starts from those learns never to launch.
HINTS = {"falls_short": -3.0, "own_at_last": -1.0, "gain_rate": 1.5, "turns": -1.0}


def observe(config: Rules, boards: Board, analysis: RouteAnalysis) -> Observation:
    """The observation without masks, and without the axis of views."""
    present = jax.vmap(flight.present)(boards.sky, boards.step)
    bodies, seats = _of_each_game(config, boards, analysis)

    def pairs(lanes: Lanes) -> jax.Array:
        routes = aim.Routes(lanes.read(analysis.routes.code, axis=2))
        found = pair_features(config, boards, analysis, bodies=bodies, lanes=lanes, routes=routes)
        return _table(found, routes.clear)

    acts = analysis.routes.clear.any(axis=1)
    return Observation(
        first=boards.step == 0,
        entities=_table(bodies, present),
        present=present,
        owner=boards.owner,
        seats=jax.vmap(partial(_table, mask=True))(seats),
        seated=jax.vmap(rules.alive)(boards),
        acts=acts,
        candidates=analysis.routes.target,
        pairs=ops.map_where(acts, pairs, lanes=aim.LANES, axis=2),
        masks={},
    )


@cache
def names(with_foresight: bool) -> tuple[tuple[str, ...], ...]:
    """The names of the body, seat and pair features."""
    found: list[Features] = []

    def trace(level: maps.PlanetMap) -> None:
        boards = jax.tree.map(lambda leaf: leaf[None], rules.start(level, jnp.int32(2), 1))
        table = jnp.zeros((1 + HORIZON, 1, SEATS, BODIES), jnp.int32)
        blank = lookahead.ShipCounts(table, table[:, :, 0])
        routes = aim.Routes(table[:1, :, 0])
        nobody = jnp.zeros((1, MARKS, SEATS, BODIES))
        influence = Influence(nobody, nobody) if with_foresight else None
        analysis = RouteAnalysis(lookahead.Forecast(blank.total, blank), routes, blank, influence)
        bodies, seats = _of_each_game(Rules(), boards, analysis)
        lanes = ops.Every(boards.ships > 0)
        pairs = pair_features(Rules(), boards, analysis, bodies=bodies, lanes=lanes, routes=routes)
        found.extend([bodies, seats, pairs])

    jax.eval_shape(trace, maps.generate(0))
    return tuple(map(tuple, found))


def _of_each_game(
    config: Rules, boards: Board, analysis: RouteAnalysis
) -> tuple[Features, Features]:
    def one(board: Board, analysis: RouteAnalysis) -> tuple[Features, Features]:
        # JAX would sort the keys of a plain dict.
        bodies = OrderedDict(body_features(config, board, analysis))
        return bodies, OrderedDict(seat_features(config, board, analysis))

    return jax.vmap(one, (0, GAME_AXES))(boards, analysis)


def _table(features: Features, mask: jax.Array | bool) -> jax.Array:
    return ops.stack_features([jnp.where(mask, value, 0) for value in features.values()])


def _sides(amounts: jax.Array, seat: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Split amounts [SEATS, BODIES] into the part that is `seat`'s and the rest."""
    own = sum(jnp.where(seat == other, part, 0) for other, part in enumerate(amounts))
    return jnp.asarray(own), jnp.asarray(sum(amounts) - own)


def body_features(config: Rules, board: Board, analysis: RouteAnalysis) -> Features:
    """[BODIES]: each planet and comet of one game."""
    future = analysis.future
    owner, ships = board.owner, board.ships
    x, y = barrier(flight.positions(board.sky, board.step))
    held = future.owner == owner

    def while_held(holding: jax.Array) -> jax.Array:
        holder, garrison = owner_and_ships(holding)
        return jnp.where(holder == owner, garrison, 0)

    def when_lost(holding: jax.Array, turn: jax.Array) -> jax.Array:
        return jnp.where(owner_and_ships(holding)[0] == owner, aim.NEVER, turn)

    spare = barrier(reduce_rows(jnp.minimum, while_held, future.holdings))
    turns = jnp.arange(1 + HORIZON)[:, None]
    falls = barrier(reduce_rows(jnp.minimum, when_lost, future.holdings, turns))
    friends, foes = _sides(future.coming.by_seat[0, :, :BODIES], owner)
    features = {
        "neutral": owner < 0,
        "comet": flight.is_comet(),
        "orbits": board.sky.orbits,
        "x": x / CENTRE / 4,
        "y": y / CENTRE / 4,
        "orbit": jnp.sqrt(x * x + y * y) / 25 - 1.5,
        "life": jnp.minimum(life(config, board), COMET_PATH) / COMET_PATH,
        "production": board.production / 3,
        "ships": size(ships),
        "few_ships": 10 / (10 + ships),
        "turns_of_production": jnp.minimum(ships / (10 * board.production + 1), 3),
        "friends_inbound": size(friends),
        "foes_inbound": size(foes),
        "inbound_edge": edge(friends, foes),
        "falls": falls <= HORIZON,
        "falls_soon": (1 - falls / aim.NEVER) ** 2,
        "held_at_last": held[-1],
        "ships_at_last": size(future.ships[-1]),
        "spare": spare / (ships + 1),
        "all_spare": spare >= ships,
    }
    for k in (4, 8, 14):
        support, threat = _sides(analysis.reach.by_seat[k], owner)
        features[f"threat_{k}"] = size(threat)
        features[f"support_{k}"] = size(support)
        features[f"safety_{k}"] = edge(held[k] * future.ships[k], threat)
    features |= _neighbours(board, future.owner[-1], x=x, y=y)
    if analysis.influence:
        features |= foresight.body_features(board, future, analysis.influence)
    return features


def _neighbours(board: Board, last_owner: jax.Array, x: jax.Array, y: jax.Array) -> Features:
    """The other bodies, as they will be held once the fleets in flight have landed."""
    apart = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2  # Squared. Rows are the neighbours.
    apart = barrier(jnp.where(jnp.eye(BODIES, dtype=bool), jnp.inf, apart))[:, None]
    weight = board.production[:, None, None] / (1 + (apart / 20**2) ** 2)
    # Holders are sets of bits: the lowest for nobody, and then one for each seat.
    holder = (flight.present(board.sky, board.step) * (1 << last_owner + 1))[:, None, None]
    own = (1 << board.owner + 1) & ~1
    kinds = {"own": own, "hostile": ~own & ~1, "neutral": jnp.ones_like(own)}
    wanted = barrier(jnp.stack([*kinds.values()]))

    def among(otherwise: float, holder: jax.Array, value: jax.Array) -> jax.Array:
        return jnp.where(holder & wanted != 0, value, otherwise)

    nearest = reduce_many_rows(jnp.minimum, partial(among, jnp.inf), holder, apart)
    production = reduce_many_rows(jnp.add, partial(among, 0.0), holder, weight)
    features = {}
    for row, kind in enumerate(kinds):
        features[f"nearest_{kind}"] = jnp.minimum(jnp.sqrt(nearest[row]), 75) / 25 - 1
        features[f"{kind}_production_near"] = production[row] / 6
    return features


def seat_features(config: Rules, board: Board, analysis: RouteAnalysis) -> Features:
    """[SEATS]: each player of one game."""
    future = analysis.future
    lasting = board.production * ~flight.is_comet()
    amounts = {
        "ships": rules.scores(board),
        "production": rules.by_seat(board.production, board.owner),
        "production_soon": rules.by_seat(lasting, future.owner[8]),
        "production_at_last": rules.by_seat(lasting, future.owner[-1]),
        "ships_at_last": rules.by_seat(future.ships[-1], future.owner[-1]),
    }
    features = {
        "time": board.step / config.episode_steps,
        "opening": 30 / (30 + board.step),
        "closing": 20 / (20 + config.episode_steps - board.step),
        "rivals": (rules.alive(board).sum() - 2) / 2,
        "spin": board.sky.spin * 80 - 3,
        "neutral_production": jnp.where(future.owner[-1] < 0, lasting, 0).sum() / 50,
        "flying": board.flying / (amounts["ships"] + 1),
    }
    for name, amount in amounts.items():
        features[name] = size(amount) - 1
        features[f"{name}_share"] = 4 * share(amount) - 2
        features[f"{name}_lead"] = lead(amount)
    if analysis.influence:
        features |= foresight.seat_features(board, future, analysis.influence)
    return {name: jnp.broadcast_to(value, SEATS) for name, value in features.items()}


def pair_features(
    config: Rules,
    boards: Board,
    analysis: RouteAnalysis,
    bodies: Features,
    lanes: Lanes,
    routes: aim.Routes,
) -> Features:
    """[K, lanes]: each source with each of its targets, over the whole batch."""
    at = landing(boards, analysis, lanes, routes)
    target = lanes.row * BODIES + routes.target
    turns = routes.turns
    front = bodies["nearest_hostile"]
    seat, ships, own_front = map(lanes.read, (boards.owner, boards.ships, front))
    production = take_flat(boards.production, target)
    last = take_flat(analysis.future.owner[-1], target)
    lives = jax.vmap(partial(life, config))(boards)
    ours = at.owner == seat
    defence = jnp.where(ours, 0, at.garrison)
    captures = ~ours & (ships > defence)
    left = jnp.maximum(ships + jnp.where(ours, at.garrison, -at.garrison), 0)
    keeps = (ours | captures) & (left + at.friends_later + 3 * production >= at.foes_later)
    useful = jnp.clip(take_flat(lives, target) - turns, 0, 40) / 40
    gain = (keeps & (last != seat)) * production * useful
    features = {
        "turns": turns / 8 - 1,
        "own_now": take_flat(boards.owner, target) == seat,
        "own_then": ours,
        "hostile_then": ~ours & (at.owner >= 0),
        "own_at_last": last == seat,
        "hostile_at_last": (last != seat) & (last >= 0),
        "captures": captures,
        "falls_short": ~ours & ~captures,
        "margin": edge(ships, at.garrison),
        "gain": gain / 2,
        "gain_rate": 4 * gain / (turns + 2 + (at.owner < 0) * defence / (production + 1)),
        "beats_inbound": edge(left + at.friends_later, at.foes_later),
        "beats_rescue": edge(ships + ours * at.garrison, defence + at.rescue),
        "beats_counter": edge(left + 5 * production, at.counter),
        "with_support": edge(ships + at.support, defence + at.foes_later + at.rescue),
        "towards_front": own_front - take_flat(front, target),
    }
    if influence := analysis.influence:
        features |= foresight.pair_features(boards, analysis.future, influence, lanes, routes, at)
    return features
