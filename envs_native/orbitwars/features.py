"""A board as the network sees it.

All seats share one view, since nothing on the board is hidden. So a body is described from its
owner's side, and a pair from the side of its source's owner. Nothing depends on a seat's number.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.env import Observation
from rtsjax.runtime.ops import barrier, fold, interleave, pick, running

from . import aim, flight, rules
from .constants import BODIES, CENTRE, COMET_PATH, SEATS
from .forecast import Forecast, forecast
from .rules import HORIZON, Board, Rules

Features = dict[str, jax.Array]


class Survey(NamedTuple):
    """What features and bots work from."""

    future: Forecast
    routes: aim.Routes  # Only those of owned bodies with ships are clear.
    reach: jax.Array  # int32 [1 + HORIZON, SEATS, BODIES]: garrisons that could be there by then
    distance: jax.Array  # float [BODIES, BODIES]


def survey(config: Rules, board: Board, targets: int) -> Survey:
    target, turns, clear = aim.routes(config, board, targets)
    clear &= (board.owner >= 0) & (board.ships > 0)
    cell = (turns * SEATS + jnp.maximum(board.owner, 0)) * BODIES + target
    sent = jnp.zeros((1 + HORIZON) * SEATS * BODIES, jnp.int32)
    sent = sent.at[cell].add(clear * board.ships, mode="promise_in_bounds")
    reach = running([*sent.reshape(-1, SEATS, BODIES)])
    x, y = barrier(flight.positions(board.sky, board.step))
    distance = jnp.sqrt((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2)
    return Survey(forecast(board), aim.Routes(target, turns, clear), reach, distance)


def observe(config: Rules, board: Board, view: Survey) -> tuple[Observation, tuple[Features, ...]]:
    """One game's observation, without masks, and its entity, seat and pair features by name."""
    present = flight.present(board.sky, board.step)
    bodies = _bodies(config, board, view)
    named = bodies, _seats(config, board, view), _pairs(config, board, view, bodies)
    masks = present, jnp.ones(SEATS, bool), view.routes.clear
    entities, seats, pairs = (
        interleave([jnp.where(mask, value, 0) for value in group.values()])
        for mask, group in zip(masks, named, strict=True)
    )
    observation = Observation(
        first=board.step == 0,
        entities=entities,
        present=present,
        owner=board.owner,
        seats=seats,
        seated=rules.alive(board),
        acts=fold(jnp.logical_or, view.routes.clear),
        candidates=view.routes.target,
        pairs=pairs,
        masks={},
    )
    return observation, named


def _size(ships: jax.Array) -> jax.Array:
    return jnp.log(1.0 + ships) / 4


def _edge(ours: jax.Array, theirs: jax.Array) -> jax.Array:
    """How two forces compare, from -1 to 1."""
    return (ours - theirs) / (ours + theirs + 4.0)


def sides(parts: list[jax.Array], seat: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Split amounts by seat into the part that is `seat`'s and the rest."""
    own = sum(jnp.where(seat == other, part, 0) for other, part in enumerate(parts))
    return jnp.asarray(own), sum(parts[1:], parts[0]) - own


def life(config: Rules, board: Board) -> jax.Array:
    """The turns for which each body will still produce."""
    sky, left = board.sky, config.episode_steps - 1 - board.step
    comet = jnp.clip(sky.comet_start + sky.comet_length - board.step, 0, left)
    return jnp.where(flight.is_comet(), comet, left)


def _bodies(config: Rules, board: Board, view: Survey) -> Features:
    future, owner, ships = view.future, board.owner, board.ships
    x, y = flight.positions(board.sky, board.step)
    held = future.owner == owner
    spare = fold(jnp.minimum, jnp.where(held, future.ships, 0))
    falls = fold(jnp.minimum, jnp.where(held, aim.NEVER, jnp.arange(1 + HORIZON)[:, None]))
    friends, foes = sides(list(future.coming[0]), owner)

    # Rows are the neighbours, as they will be once the fleets in flight have landed.
    others = flight.present(board.sky, board.step)[:, None] & ~jnp.eye(BODIES, dtype=bool)
    fate = future.owner[-1][:, None]
    kinds = {
        "own": others & (fate >= 0) & (fate == owner),
        "hostile": others & (fate >= 0) & (fate != owner),
        "neutral": others & (fate < 0),
    }
    weight = board.production[:, None] / (1 + (view.distance / 20) ** 4)
    features = {
        "neutral": owner < 0,
        "comet": flight.is_comet(),
        "orbits": board.sky.orbits,
        "x": x / CENTRE / 4,
        "y": y / CENTRE / 4,
        "orbit": jnp.sqrt(x * x + y * y) / 25 - 1.5,
        "life": jnp.minimum(life(config, board), COMET_PATH) / COMET_PATH,
        "production": board.production / 3,
        "ships": _size(ships),
        "few_ships": 10 / (10 + ships),
        "turns_of_production": jnp.minimum(ships / (10 * board.production + 1), 3),
        "friends_inbound": _size(friends),
        "foes_inbound": _size(foes),
        "inbound_edge": _edge(friends, foes),
        "falls": falls <= HORIZON,
        "falls_soon": (1 - falls / aim.NEVER) ** 2,
        "held_at_last": held[-1],
        "ships_at_last": _size(future.ships[-1]),
        "spare": spare / (ships + 1),
        "all_spare": spare >= ships,
    }
    for k in (4, 8, 14):
        support, threat = sides(list(view.reach[k]), owner)
        features[f"threat_{k}"] = _size(threat)
        features[f"support_{k}"] = _size(support)
        features[f"safety_{k}"] = _edge(held[k] * future.ships[k], threat)
    for kind, mask in kinds.items():
        features[f"nearest_{kind}"] = jnp.where(mask, view.distance, 75).min(axis=0) / 25 - 1
        features[f"{kind}_production_near"] = jnp.where(mask, weight, 0).sum(axis=0) / 6
    return features


def _seats(config: Rules, board: Board, view: Survey) -> Features:
    future = view.future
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
        rival = jnp.where(jnp.eye(SEATS, dtype=bool), 0, amount).max(axis=1)
        features[name] = _size(amount) - 1
        features[f"{name}_share"] = 4 * share(amount) - 2
        features[f"{name}_lead"] = 3 * _edge(amount, rival)
    return {name: jnp.broadcast_to(value, SEATS) for name, value in features.items()}


def share(amount: jax.Array) -> jax.Array:
    return amount / jnp.maximum(amount.sum(axis=-1, keepdims=True), 1)


class Landing(NamedTuple):
    """[K, BODIES]: what a body's whole garrison would find at the end of each route."""

    owner: jax.Array
    garrison: jax.Array
    friends_later: jax.Array  # ships in flight that land afterwards
    foes_later: jax.Array
    support: jax.Array  # other own garrisons that could be there first
    rescue: jax.Array  # hostile garrisons that could be there first, if they leave next turn
    counter: jax.Array  # or a few turns afterwards


def landing(board: Board, view: Survey) -> Landing:
    (target, turns, _), future = view.routes, view.future

    def by_side(table: jax.Array, when: jax.Array) -> tuple[jax.Array, jax.Array]:
        own = pick(table, (when * SEATS + jnp.maximum(board.owner, 0)) * BODIES + target)
        total = barrier(fold(jnp.add, table.swapaxes(0, 1)))
        return own, pick(total, when * BODIES + target) - own

    return barrier(
        Landing(
            pick(future.owner, turns * BODIES + target),
            pick(future.ships, turns * BODIES + target),
            *by_side(future.coming, turns),
            *by_side(view.reach, turns - 1),
            counter=by_side(view.reach, jnp.minimum(turns + 5, HORIZON))[1],
        )
    )


def _pairs(config: Rules, board: Board, view: Survey, bodies: Features) -> Features:
    at, (target, turns, _) = landing(board, view), view.routes
    seat, ships = board.owner, board.ships
    production, last = (
        pick(board.production, target),
        pick(view.future.owner, HORIZON * BODIES + target),
    )
    ours = at.owner == seat
    defence = jnp.where(ours, 0, at.garrison)
    captures = ~ours & (ships > defence)
    left = jnp.maximum(ships + jnp.where(ours, at.garrison, -at.garrison), 0)
    keeps = (ours | captures) & (left + at.friends_later + 3 * production >= at.foes_later)
    useful = jnp.clip(pick(life(config, board), target) - turns, 0, 40) / 40
    gain = (keeps & (last != seat)) * production * useful
    front = bodies["nearest_hostile"]
    return {
        "turns": turns / 8 - 1,
        "own_now": pick(board.owner, target) == seat,
        "own_then": ours,
        "hostile_then": ~ours & (at.owner >= 0),
        "own_at_last": last == seat,
        "hostile_at_last": (last != seat) & (last >= 0),
        "captures": captures,
        "falls_short": ~ours & ~captures,
        "margin": _edge(ships, at.garrison),
        "gain": gain / 2,
        "gain_rate": 4 * gain / (turns + 2 + (at.owner < 0) * defence / (production + 1)),
        "beats_inbound": _edge(left + at.friends_later, at.foes_later),
        "beats_rescue": _edge(ships + ours * at.garrison, defence + at.rescue),
        "beats_counter": _edge(left + 5 * production, at.counter),
        "with_support": _edge(ships + at.support, defence + at.foes_later + at.rescue),
        "towards_front": front - pick(front, target),
    }
