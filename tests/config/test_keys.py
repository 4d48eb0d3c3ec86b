"""Limits and comments that are declared on a config's fields."""

import dataclasses
from dataclasses import dataclass, field
from typing import Annotated, Literal

import pytest

from rtsjax import UserError
from rtsjax.base.fields import Fraction, OneOf, Positive, Range
from rtsjax.config import build, groups, parse
from rtsjax.config.keys import describe
from rtsjax.imitation.config import Imitate
from rtsjax.training.config import Train
from rtsjax.training.presets import train_config


@dataclass
class Army:
    size: Positive = 3  # Units in it.


@dataclass
class Battle:
    # A comment above
    # a field.
    fog: Fraction = 0.5
    colour: str = "#é"  # Beside a value that looks like one.
    side: Literal["red", "blue"] = "red"
    arms: list[Annotated[str, OneOf({"bow": 1, "axe": 2})]] = field(default_factory=lambda: ["bow"])
    turns: Annotated[int, Range(1, 9)] | None = None
    army: Army = field(default_factory=lambda: Army(5))  # The first one.
    reserves: list[Army] = field(default_factory=list)


def test_keys_are_described_from_their_fields():
    assert [*describe(Battle)] == [
        ("fog", "float (0 to 1)", "0.5", "A comment above a field."),
        ("colour", "str", "#é", "Beside a value that looks like one."),
        ("side", "str (one of red, blue)", "red", ""),
        ("arms", "list of str (one of bow, axe)", "[bow]", ""),
        ("turns", "int (1 to 9) or null", "null", ""),
        ("army", "group", "", "The first one."),
        ("army.size", "int (at least 1)", "5", "Units in it."),
        ("reserves", "list of mapping", "[]", ""),
        ("reserves.N.size", "int (at least 1)", "3", "Units in it."),
    ]


def test_the_ends_of_a_range_and_null_are_allowed():
    assert build(Battle, parse(["fog=1", "turns=9"])) == Battle(fog=1.0, turns=9)
    assert build(Battle, parse(["fog=0", "turns=null"])) == Battle(fog=0.0)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("fog=1.01", "fog must be from 0 to 1, not 1.01"),
        ("fog=nan", "fog must be"),
        ("turns=0", "turns must be from 1 to 9, not 0"),
        ("side=green", "side must be one of red, blue, not 'green'"),
        ("arms=[bow,gun]", "arms.1 must be one of bow, axe"),
        ("army.size=0", "army.size must be at least 1"),
        ("reserves=[{size:0}]", "In reserves.0: size must be at least 1"),
    ],
)
def test_a_value_past_its_limit_is_refused_by_name(given, said):
    with pytest.raises(UserError, match=said):
        build(Battle, parse([given]))


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("algo.lr", "algo.learning_rate"),
        ("lr", "algo.learning_rate"),
        ("gamma", "algo.gamma"),
        ("algo.gama", "algo.gamma"),
    ],
)
def test_a_wrong_key_gets_the_one_that_was_meant(given, meant):
    with pytest.raises(UserError, match=rf"Did you mean {meant}\?"):
        train_config(["env=orbitwars", f"{given}=1"])


def test_a_file_may_hold_exactly_the_keys_of_a_run():
    fields = [each for run in (Train, Imitate) for each in dataclasses.fields(run) if each.compare]
    nested = {each.name for each in fields if dataclasses.is_dataclass(each.type)} | {"env"}
    assert set(groups.GROUP_KEYS) == nested
    assert set(groups.VALUE_KEYS) == {each.name for each in fields} - nested
