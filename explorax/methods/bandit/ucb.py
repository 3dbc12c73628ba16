"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002): the arm with the highest

    mean + bonus_scale sqrt(2 ln(pulls of all arms) / pulls of this arm),

after trying each once. The bonus is for rewards in [0, 1], whose deviation is at most 1/2, and
grows in proportion for a task with more noise.

Under a finite prior the confidence set is exact, namely the hypotheses that fit the data, and an
arm's bound is the most it pays under any of them.
"""

import jax.numpy as jnp

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.learners.bandit import BanditAgent
from explorax.parts.arms import ArmTotals, noise_width
from explorax_envs.priors import FinitePrior
from explorax_envs.settings import NonNegative


class UCB(BanditAgent):
    """Optimism with independent arms, or over the hypotheses that a finite prior still allows."""

    name = "ucb"

    bonus_scale: NonNegative = 1.0

    def init(self, key: Key) -> Tree:
        if isinstance(self.prior, FinitePrior):
            return super().init(key)
        return ArmTotals.empty(self.spec.actions)

    def update(self, key: Key, state: Tree, step: Transition) -> Tree:
        if isinstance(self.prior, FinitePrior):
            return super().update(key, state, step)
        return state.add(step.action, step.reward)

    def scores(self, key: Key, state: Tree) -> Array:
        if isinstance(self.prior, FinitePrior):
            return jnp.asarray(state.upper(self.prior))
        return ArmTotals.upper(state, self.bonus_scale * noise_width(self.spec) * 2**0.5)
