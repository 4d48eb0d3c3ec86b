"""What people are shown for orders and units, and the credit of an official map."""

from envs_native.openfront.scene import BOT, HUMAN, NATION, ORDERS, UNITS

from .chronicle import Json

CREDIT = "Map: OpenFront, CC BY-SA 4.0"
KIND_NAMES = {HUMAN: "human", BOT: "bot", NATION: "nation"}
ORDER_NAMES = {kind: kind.replace("_", " ") for kind in ORDERS} | {
    "reject": "reject alliance",
    "extend": "extend alliance",
    "lift_all": "lift all embargoes",
}
UNIT_NAMES = {unit: unit.lower() for unit in UNITS} | {
    "SAM Launcher": "SAM launcher",
    "MIRV": "MIRV",
    "Transport": "boat",
}


def order_words(order: Json) -> str:
    """Of a frame's order whose `player` is a name."""
    words = [order["name"], order.get("unit"), order.get("player")]
    if "at" in order:
        words.append("at {}, {}".format(*order["at"]))
    if "amount" in order:
        words.append(f"({order['amount']})")
    return " ".join(filter(None, words))
