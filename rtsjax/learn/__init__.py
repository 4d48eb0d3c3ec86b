"""One update of PPO or IMPALA, in order. `learner.Learner` compiles and runs it.

1. `rollout.unroll` plays `algo.rollout` steps of every game, some against frozen `opponents`.
2. `targets.reevaluate` gives the learner's values and log-probabilities for those steps.
3. `targets.compute_targets` turns them into advantages and value targets, by `returns.vtrace`.
   On-policy, that is GAE.
4. `sgd.sgd_epochs` shuffles the steps into minibatches, and takes an `optimizer` step on each.
5. `losses.loss` is what those steps minimise. A user's own `terms` are added to it.

Arrays are time-major: T steps, B games, P players, V views, S slots. A *seat* is a player's place
in a game. A *view* is one observation: each player has its own, or all share one if nothing is
hidden. A *slot* is one unit of a view, such as a planet, that picks an action of its own. So
rewards, values and advantages are [T, B, P], and log-probabilities are [T, B, V, S].
"""
