"""Clone a policy from replays, or from an agent that plays live.

    rtsjax imitate env=orbitwars data=replays/
    rtsjax imitate env=orbitwars data=scripted max_minutes=5

The same command resumes a run that was stopped. Add --cfg to print the values that a run would
use. See docs/imitation.md.
"""

import shlex

from . import cli
from .imitation.config import Imitate
from .training.config import FromFile


def _imitate(arguments: list[str]) -> int:
    from .imitation.presets import imitate_config

    if "--cfg" in arguments:
        return cli.print_config(imitate_config, arguments)
    config, env = imitate_config(arguments, resume=True)

    from .cli import suggestions  # After the config, whose mistakes should not wait.
    from .config import env_settings
    from .imitation.trainer import BCTrainer
    from .training.warm_start import resolve_env_config

    resolve_env_config(config, env)
    trainer = BCTrainer(config, env)
    if (paused := trainer.run()) is not None:
        return paused
    if best := trainer.best:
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


main = cli.Command(_imitate, __doc__, Imitate, FromFile)

if __name__ == "__main__":
    raise SystemExit(main())
