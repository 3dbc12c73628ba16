"""Epsilon-greedy on the posterior mean. With epsilon 0 it never explores on purpose."""

from explorax.core.component import Array, Key, Tree
from explorax.learners.bandit import BanditAgent
from explorax.parts.policies import epsilon_greedy
from explorax_envs.settings import Probability


class Greedy(BanditAgent):
    """The arm with the best posterior mean, or with probability epsilon any arm."""

    name = "greedy"

    epsilon: Probability = 0.05

    def act(self, key: Key, state: Tree, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        return carry, epsilon_greedy(key, state.means(self.prior), self.epsilon)
