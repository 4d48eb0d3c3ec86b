"""Pretrain the encoder of a game's map as half of an autoencoder, or score one.

    rtsjax pretrain env=openfront
    rtsjax pretrain env=openfront run=runs/openfront_autoencoder

With run=, that run is scored on the whole maps of games that no run trains on, or of data=.
Add --cfg to print the values that a run would use. See docs/autoencoder.md.
"""

import shlex

from . import cli
from .autoencoder.config import Pretrain, Scoring


def _pretrain(arguments: list[str]) -> int:
    from .autoencoder.presets import configure

    if "--cfg" in arguments:
        return cli.print_config(configure, arguments)
    config, env = configure(arguments, resume=True)

    from .autoencoder.scoring import score_run, table
    from .autoencoder.trainer import AutoencoderTrainer
    from .cli import suggestions  # After the config, whose mistakes should not wait.

    if isinstance(config, Scoring):
        score_run(config, env)
        return 0
    trainer = AutoencoderTrainer(config, env)
    if (paused := trainer.run()) is not None:
        return paused
    run, name = config.run_dir, config.env["name"]
    policy = suggestions.beside(run, "policy")
    train = suggestions.command("train", env=name, autoencoder=run, run_dir=policy)
    print(table({"held out, at the end": trainer.rates}))
    suggestions.show(
        f"{shlex.quote(run)} is finished. A larger total_steps continues it.",
        suggestions.command("pretrain", env=name, run=run),
        [*train, "env.tiles=true", "algo.freeze=[autoencoder]"],
    )
    return 0


main = cli.Command(_pretrain, __doc__, Pretrain, Scoring)

if __name__ == "__main__":
    raise SystemExit(main())
