"""Deep methods that explore by randomising the DQN learner."""
