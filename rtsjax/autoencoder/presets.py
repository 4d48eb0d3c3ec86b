"""How the files and arguments of `pretrain` combine, with what a run has stored."""

from collections.abc import Sequence
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.config import build, compose, env_name, make_env, merge, parse
from rtsjax.env import Env
from rtsjax.tiles import FootageEnv
from rtsjax.training.presets import take_env
from rtsjax.training.resuming import Keys, StoredRun

from .config import Pretrain, Scoring


def configure(arguments: Sequence[str], *, resume: bool = False) -> tuple[Pretrain | Scoring, Env]:
    values = parse(arguments)
    named = {"env": values.pop("env")} if "env" in values else {}
    schema = Scoring if "run" in values else Pretrain
    run_dir = values.get("run_dir", f"runs/{named.get('env')}_autoencoder")
    resumes = resume and schema is Pretrain
    earlier = StoredRun.of(run_dir, schema, named.get("env")) if resumes else StoredRun()
    name = env_name(choices := earlier.choices | named)
    if not isinstance(plain := make_env(name, {}), FootageEnv):
        raise UserError(f"env={name} gives no snapshots of a map. See docs/autoencoder.md.")
    base: Keys = {"env": merge(compose({"env": name})["env"], plain.PRETRAINING)}
    if schema is Pretrain:
        base["run_dir"] = run_dir
        if earlier.config:
            base = earlier.base(schema, values, files=base, before=base)
        values["given"] = earlier.given(choices, values)
    values["env.tiles"] = True
    env = take_env(name, values, base)
    config: Any = build(schema, values, base)
    return config, env
