"""Information-directed action choice over an ensemble (Lu et al. 2023).

The members' values at the current state stand in for posterior draws. At every step the agent
minimises their mean shortfall, squared, over the variance form of the information gain. No member
is held for an episode: the members' values already carry uncertainty about later states.
"""

import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree
from explorax.learners.dqn import DQNState
from explorax.methods.deep.prior_dqn import PriorDQN
from explorax.parts.information import direct, shortfalls, variance_gains


class IDSDQN(PriorDQN):
    """Variance-based information-directed sampling on an ensemble with priors."""

    name = "ids_dqn"

    def behave(self, key: Key, state: DQNState, carry: Tree, obs: Array) -> Array:
        values = self.q_values(state.online.params, state.fixed, obs[None])[:, 0]
        weights = jnp.full(self.members, 1 / self.members)
        return direct(key, shortfalls(values, weights), variance_gains(values, weights))
