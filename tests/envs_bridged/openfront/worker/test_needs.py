import re
from pathlib import Path

import pytest

from envs_bridged.openfront import node
from rtsjax.base.errors import EngineError


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (
            {
                "game/PlayerImpl": ("  canTarget(", "  mayTarget("),
                "game/TerrainMapLoader": ("loadedMaps", "cache"),
            },
            r"It lacks PlayerImpl\.canTarget in src/core/game/PlayerImpl\.ts; "
            r"loadedMaps in src/core/game/TerrainMapLoader\.ts\.$",
        ),
        (
            {
                "Schemas": ('"cancel_boat"', '"recall"'),
                "game/Game": ('"Defense Post"', '"Fort"'),
                "game/GameMap": ("FALLOUT_BIT = 13", "FALLOUT_BIT = 15"),
            },
            "lacks the intent cancel_boat; the unit Defense Post; our layout of a tile's",
        ),
        ({"Schemas": ('"zod"', '"absent"')}, r'Schemas\.ts: Could not resolve "absent".* `npm ci'),
    ],
)
def test_what_a_checkout_lacks_is_named(copied, edits, message):
    for name, (old, new) in edits.items():
        file = copied / f"src/core/{name}.ts"
        file.write_text(file.read_text().replace(old, new))
    with pytest.raises(EngineError, match=f"The checkout {copied} cannot be used.*{message}"):
        node.connect()


def test_every_method_that_the_worker_calls_is_checked(checkout):
    worker = node.WORKER.parent
    needs = (worker / "needs.mjs").read_text()
    scripts = "".join(map(Path.read_text, worker.glob("*.mjs")))
    called = set(re.findall(r"\.(\w+)\(", scripts))
    files = [
        *checkout.glob("src/core/game/*Impl.ts"),
        checkout / "src/core/configuration/Config.ts",
    ]
    methods = set(re.findall(r"^  (?:public )?(\w+)\(", "".join(map(Path.read_text, files)), re.M))
    others = {"cost", "delete"}  # Of a unit's info, and of JavaScript's collections.
    assert "canTarget" in called & methods
    assert (called & methods) - others <= set(re.findall(r"\w+", needs))
