"""Clone a policy from replays, or from an agent that plays live.

    python -m rtsjax.imitate env=NAME data=PATH|AGENT run_dir=DIR [key=value ...]

    data=...            a replay, a folder of them, an earlier cache, a built-in bot, a policy,
                        a Kaggle agent file, or a [list] of those
    run_dir=DIR         by default runs/<env>_clone; the same command resumes it
    total_steps=N       the length of the run
    max_minutes=M       its length if given alone; with total_steps, when to pause
    winners_only=true   imitate only the players who won
    held_out.share=0.1  the games that choose the best checkpoint instead of being learned from
    live.games=N  live.players=[N,...]  live.opponents=[AGENT,...]      when data is an agent
    cache=DIR           where decoded games are kept; by default, run_dir/cache
    workers=N           processes that decode; by default, one for each core
    model=NAME  model.core=lstm|transformer  init=POLICY  lora.rank=R  seed=N  devices=N
    temperature=T  profile=DIR  deterministic=true

Add --cfg to print every key with its value instead. See docs/imitation.md.
"""

import shlex
import sys
from collections.abc import Sequence

from . import cli


def _imitate(arguments: list[str]) -> int:
    from .training.presets import imitate_config

    if "--cfg" in arguments:
        return cli.print_config(imitate_config, arguments)
    config, env = imitate_config(arguments, resume=True)

    from .cli import suggestions  # After the config, whose mistakes should not wait.
    from .config import env_settings
    from .imitation.trainer import BCTrainer
    from .training.warm_start import resolve_env_config

    resolve_env_config(config, env)
    cloner = BCTrainer(config, env)
    if (paused := cloner.run()) is not None:
        return paused
    if best := cloner.best:
        rates = [f"{key[9:]} {rate:.1%}" for key, rate in best.items() if key[:9] == "accuracy/"]
        print(f"Held-out accuracy of the best checkpoint ({best['update']}): {', '.join(rates)}.")
    run, name = config.run_dir, config.env["name"]
    tuned = suggestions.beside(run, "tuned")
    train = suggestions.command("train", env=name, init=run, teacher=run, run_dir=tuned)
    suggestions.show(
        f"{shlex.quote(run)} is finished.",
        suggestions.evaluate(run, name, env),
        [*train, *env_settings.changes(name, env)],
    )
    return 0


def main(arguments: Sequence[str]) -> int:
    return cli.run(_imitate, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
