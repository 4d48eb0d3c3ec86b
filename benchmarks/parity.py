"""Play fresh games in Kaggle's interpreter and in `kaggle.Game`, and compare every turn.

python -m benchmarks.parity [key=value ...]
"""

from rtsjax import cli

from .orbitwars.parity import ParityOptions, run

main = cli.Command(run, __doc__, ParityOptions)

if __name__ == "__main__":
    raise SystemExit(main())
