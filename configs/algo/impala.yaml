# The actors play the next rollout while the learner updates, and V-trace corrects for their lag.
lag: 1
surrogate: weighted
