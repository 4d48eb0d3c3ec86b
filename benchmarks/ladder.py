"""Play a submission in kaggle-environments itself, and follow each of its launches.

python -m benchmarks.ladder submission=FILE.tar.gz opponent=AGENT.py games=N [key=value ...]
"""

from rtsjax import cli

from .orbitwars.ladder import LadderOptions, run

main = cli.Command(run, __doc__, LadderOptions)

if __name__ == "__main__":
    raise SystemExit(main())
