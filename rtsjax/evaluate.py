"""Play agents against each other, on paired maps with rotated seats.

    rtsjax evaluate env=orbitwars 'agents=[runs/orbitwars,scripted]' games=100

The env's settings are those of the first policy, changed by a curriculum's stage=N and then by
env.KEY=VALUE. Games are played on the device found, or with replays= or an agent file, on the CPU.
Ctrl-C reports the games that have ended. See docs/evaluation.md.
"""

from . import api, cli
from .arena.config import Evaluate
from .config import env_name, parse


def _evaluate(arguments: list[str]) -> None:
    values = parse(arguments)
    env_name(values)
    report = api.evaluate(values.pop("env"), values.pop("agents", []), values)

    from .cli import suggestions  # After the config, whose mistakes should not wait.

    if commands := suggestions.after_evaluation(report):
        suggestions.show(f"\nA page can show why {report['agents'][0]} lost.", *commands)


main = cli.Command(_evaluate, __doc__, Evaluate)

if __name__ == "__main__":
    raise SystemExit(main())
