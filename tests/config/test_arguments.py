import random
from dataclasses import asdict, dataclass, field
from typing import Any

import pytest

from rtsjax import UserError, evaluate, export, imitate, play, pretrain, replay, train
from rtsjax.config import argument, build, parse
from rtsjax.imitation.presets import imitate_config
from rtsjax.training.config import Train
from rtsjax.training.presets import train_config

PIECES = [*"ab1/.,:=~ []{}()'\"\\é#", "null", "true", "1.10", "007", "1e3", "${x}", "???", "\n"]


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
    return rng.choice([items, {draw_text(rng): item for item in items}])


def test_an_argument_is_read_back_as_its_value():
    rng = random.Random(0)
    for _ in range(500):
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


NAMES = [
    *("1.10", "007", "2026_12_31", "1e3", "true", "NULL", "nan", "${x}", "${x", "???", "[old]"),
    *(r"C:\runs\new", r"\\host\share", "my run (2)", "Bob's bot.py", "a=b", "{a:b}", "Zürich 北"),
]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text_in_any_key_that_holds_text(name):
    arguments = [f"{key}={name}" for key in ("run_dir", "profile", "teacher", "log.wandb_project")]
    config, _ = train_config(["env=orbitwars", "league=pfsp", f"league.seeds=[{name}]", *arguments])
    assert {config.run_dir, config.profile, config.teacher, config.log.wandb_project} == {name}
    assert config.league.seeds == [name]
    given = parse([f"agents=[{name}, 1.1,null,'a,b']"])
    assert build(evaluate.Evaluate, given).agents == [name, "1.1", "null", "a,b"]
    given = parse(["run=a", "out=b", "format=kaggle", f"adapters.2={name}"])
    assert build(export.Export, given).adapters == {"2": name}


def test_the_keys_of_an_env_and_of_its_stages_have_its_types():
    stages = "curriculum.stages=[{env:{maps:[1.10],minutes:010,lobby:{password:1e3}}}]"
    config, env = train_config(["env=openra", "env.lobby.name=007", stages])
    assert env.lobby.name == config.env["lobby"]["name"] == "007"
    expected = {"maps": ["1.10"], "minutes": 10, "lobby.password": "1e3"}
    assert config.curriculum.stages[0].env == expected


def test_null_is_nothing_only_where_that_is_allowed():
    config, _ = imitate_config(["env=orbitwars", "run_dir=null", "data=null", "init=null"])
    assert (config.run_dir, config.data, config.init) == ("null", ["null"], None)
    assert build(Keys, parse(["optional='null'"])).optional == "null"
    with pytest.raises(UserError, match="text must be text, not null"):
        build(Keys, {"text": None})


@pytest.mark.parametrize("name", [*NAMES, "null", "gs://bucket/run"])
def test_stored_values_come_back_unchanged(name):
    stored = asdict(train_config(["env=orbitwars"])[0]) | {"run_dir": name, "teacher": name}
    stored["env"]["label"] = name
    assert asdict(build(Train, {}, stored)) == stored


@pytest.mark.parametrize(
    ("given", "value"),
    [
        ("whole=1e6", 1_000_000),
        ("whole=1.5e6", 1_500_000),
        ("whole=1_000_000", 1_000_000),
        ("whole=16.0", 16),
        ("whole=9.007199254740993e15", 2**53 + 1),
        ("number=2.625", 2.625),
        ("number=.5", 0.5),
        ("flag=Yes", True),
    ],
)
def test_numbers_and_switches_are_read_exactly(given, value):
    read = getattr(build(Keys, parse([given])), given.partition("=")[0])
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    "given",
    [
        "total_steps=500.000",
        "total_steps=1.500",
        "total_steps=1,000,000",
        "total_steps=1.000.000",
        "total_steps=1 000 000",
        "total_steps=1,5e6",
        "algo.learning_rate.start=0,001",
        "algo.learning_rate={start:0,001}",
        "env.shares=[1,0,05]",
    ],
)
def test_a_separator_that_may_mean_two_things_is_named(given):
    with pytest.raises(UserError, match=f"{given.partition('=')[0]}.*thousands"):
        train_config(["env=orbitwars", given])


@pytest.mark.parametrize(
    ("command", "given"),
    [
        *(
            (train, f"{key}=URL")
            for key in ("run_dir", "profile", "init", "teacher", "autoencoder")
        ),
        (train, "goals.file=URL"),
        (train, "league=pfsp league.seeds=[a,URL]"),
        (train, "env=starcraft2 env.replays=URL"),
        (train, "env=openfront env.map_dir='URL'"),
        (imitate, "data=URL"),
        (imitate, "data=a cache=URL"),
        (imitate, "data=a live.opponents=[URL]"),
        (pretrain, "env=openfront data=URL"),
        (pretrain, "env=openfront run=URL"),
        (evaluate, "agents=[random,URL]"),
        (evaluate, "agents=[random,random] out=URL"),
        (evaluate, "agents=[random,random] replays=URL"),
        (export, "run=a format=kaggle out=URL"),
        (export, "run=a format=kaggle out=b fallback=URL"),
        (export, "run=a format=kaggle out=b adapters.2=URL"),
        (play, "agent=URL"),
        (replay, "view a out=URL"),
        (replay, "verify URL"),
    ],
)
def test_a_url_is_refused_as_a_path(command, given, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    game = [] if command in (export, replay) else ["env=orbitwars"]
    assert command.main([*game, *given.replace("URL", "gs://bucket/run").split()]) == 2
    assert "gs://bucket/run is a URL" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_address_and_a_drive_are_not_such_urls():
    given = parse(["server=ws://localhost:3000", "agent=pretrained:orbitwars", "out=C://games"])
    config = build(play.Play, given)
    assert (config.server, config.agent) == ("ws://localhost:3000", "pretrained:orbitwars")
    assert config.out == "C://games"
