"""Measure the bridge to OpenRA.

python -m benchmarks.openra_checks PART [KEY=VALUE ...] [env.KEY=VALUE ...]

fuzz      exceptions, and orders not obeyed. The exit status is 1 if an action threw
observe   the time of one raw observation with its masks
ticks     the env against the engine
memory    growth over many games
"""

from rtsjax import cli

from .openra.checks import CheckOptions, run

main = cli.Command(run, __doc__, CheckOptions)

if __name__ == "__main__":
    raise SystemExit(main())
