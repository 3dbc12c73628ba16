"""DQN with Boltzmann exploration: P(a) is proportional to exp(Q(s, a) / temperature)."""

from explorax.core.component import Array, Key, Tree
from explorax.learners.dqn import DQNState, QLearner
from explorax.parts.policies import boltzmann
from explorax_envs.settings import Positive


class BoltzmannDQN(QLearner):
    """Deep Q-learning that dithers in proportion to how good an action looks."""

    name = "boltzmann_dqn"

    temperature: Positive = 0.1

    def behave(self, key: Key, state: DQNState, carry: Tree, obs: Array) -> Array:
        return boltzmann(key, self.mean_q(state, obs), self.temperature)
