"""Any Gymnasium or PettingZoo env with discrete actions: `env=gymnasium` and `env=pettingzoo`.

`makers` makes the library's env, and `games` gives its three APIs one form. `layout` fits its
spaces to features and heads, `engine` plays it in a worker, and `env` is the top.
Only `actions`, `observations` and `layout` import a library as they load.
"""
