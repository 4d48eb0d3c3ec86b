# The actors play the next rollout while the learner updates, and V-trace corrects for their lag.
lag: 1
surrogate: weighted
# No clip holds the policy near the actors', so an update must move it less than PPO's does.
minibatches: 8
learning_rate: {start: 1e-3}
