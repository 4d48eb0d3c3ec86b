"""What a policy makes of a scene, as the page shows it. A player's index is its row less one."""

import numpy as np

from envs_native.openfront.scene import ORDERS, Scene

from .chronicle import Json
from .inspector import Inspection, PolicyInspector
from .territories import encode_runs
from .words import ORDER_NAMES

TARGETS = 3  # Players whose probabilities are shown.
LIKELY = 0.05  # An order with a smaller chance gets no targets and no heat.
HEAT = 15  # The level of the likeliest block.


def opinions(inspector: PolicyInspector, scene: Scene) -> list[Json | None]:
    """Take the game's next step. A seat that is out of the game has None."""
    playing = scene.spawning | (scene.tiles[1 : 1 + len(scene.may)] > 0)
    if not playing.any():
        return [None] * len(playing)
    aimed = inspector.peek(scene, inspector.at_player)
    placed = inspector.peek(scene, inspector.at_site)
    chosen = inspector.act(scene)

    def opinion(seat: int) -> Json:
        return {
            "value": round(float(chosen.value[seat]), 3),
            "win": round(float(chosen.win[seat]), 3),
            "orders": chosen.likeliest(seat, len(ORDERS)),
            "aim": _aim(chosen, aimed, seat),
            "site": _site(chosen, placed, seat, inspector.block),
        }

    return [opinion(seat) if plays else None for seat, plays in enumerate(playing)]


def _likely_order(chosen: Inspection, held: Inspection, seat: int) -> Json | None:
    """What the seat picks when it is `held` to some orders, if it is likely when it is not."""
    order = int(held.orders.order[seat])
    chance = float(chosen.order_probs[seat, order])
    if not held.order_probs[seat].any() or chance < LIKELY:
        return None
    return {"order": list(ORDER_NAMES.values())[order], "chance": round(chance, 3)}


def _aim(chosen: Inspection, aimed: Inspection, seat: int) -> Json | None:
    """The likeliest order that names a player, with its targets. None stands for free land."""
    if not (order := _likely_order(chosen, aimed, seat)):
        return None
    probs = aimed.player_probs[seat].astype(float).round(3)
    rows = np.argsort(-probs, kind="stable")[:TARGETS].tolist()
    targets = [(row - 1 if row else None, float(probs[row])) for row in rows if probs[row]]
    return order | {"targets": targets}


def _site(chosen: Inspection, placed: Inspection, seat: int, block: int) -> Json | None:
    """The likeliest order that names a place, with the heat of its blocks."""
    if not (order := _likely_order(chosen, placed, seat)):
        return None
    blocks = placed.block_probs[seat]
    row, column = divmod(int(blocks.argmax()), blocks.shape[1])
    return order | {
        "heat": encode_runs(np.round(HEAT * blocks / blocks.max()).astype(int)),
        "best": [block * column + block // 2, block * row + block // 2],
        "peak": round(float(blocks.max()), 5),  # The chance of that block.
    }
