import random
from dataclasses import dataclass, field
from typing import Any

import pytest

from rtsjax.config import argument, build, parse

PIECES = [*"ab1/.,:=~ []{}()'\"\\é#", "null", "true", "1.10", "007", "1e3", "runs/a"]


@dataclass
class Keys:
    text: str = "unset"
    optional: str | None = "unset"
    texts: list[str] = field(default_factory=list)
    whole: int = 0
    number: float = 0.0
    flag: bool = False
    anything: Any = None


def draw_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(5)))


def draw_tree(rng, depth=2):
    leaves = [draw_text(rng), rng.randrange(-9, 99), rng.random(), True, False, None]
    if not depth or rng.random() < 0.3:
        return rng.choice(leaves)
    items = [draw_tree(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice([items, {f"key{number}": item for number, item in enumerate(items)}])


def test_an_argument_is_read_back_as_its_value():
    rng = random.Random(0)
    for _ in range(100):
        keys = Keys(
            text=draw_text(rng),
            optional=rng.choice([None, draw_text(rng)]),
            texts=[draw_text(rng) for _ in range(rng.randrange(4))],
            whole=rng.randrange(-(10**18), 10**18),
            number=rng.uniform(-1, 1) * 10 ** rng.randrange(-9, 9),
            flag=rng.random() < 0.5,
            anything=draw_tree(rng),
        )
        arguments = [argument(key, value) for key, value in vars(keys).items()]
        assert repr(build(Keys, parse(arguments))) == repr(keys), arguments


@pytest.mark.parametrize(
    ("value", "spelled"),
    [
        (["runs/a", "scripted"], "[runs/a,scripted]"),
        (["pretrained:orbitwars", "runs/a,b"], '[pretrained:orbitwars,"runs/a,b"]'),
        (60, "60"),
        (0.25, "0.25"),
        (False, "false"),
        (None, "null"),
        ("null", '"null"'),
        ({"a": [1, 2]}, "{a:[1,2]}"),
    ],
)
def test_a_plain_value_is_spelled_plainly(value, spelled):
    assert argument("key", value) == f"key={spelled}"
