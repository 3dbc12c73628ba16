"""Least-squares value iteration with UCB (Jin, Yang, Wang and Jordan 2020).

From the last stage to the first, with G = lambda I + X'X and y = r + V_(h+1)(s'),

    Q_h = phi' G^-1 X'y + b,    V_h = min(steps left, max_a Q_h).

All targets are rebuilt for each episode, and include the later stages' bonuses. The paper's b =
beta |phi|_(G^-1) needs a beta of order d H. As rlberry does, this uses 1 / sqrt(n) + steps left /
n, uncapped, with n = 1 / (phi' G^-1 phi). On a task with no basis the features are one-hot.
"""

import jax.numpy as jnp

from explorax.core.component import Array, Tree
from explorax.learners.least_squares import LeastSquaresPlanner
from explorax_envs.settings import NonNegative, Positive


class LSVIUCB(LeastSquaresPlanner):
    """Optimism with linear features: ridge regression plus an elliptical bonus."""

    name = "lsvi_ucb"
    optimistic = True

    ridge: Positive = 0.1
    bonus_scale: NonNegative = 1.0

    def backup(self, noise: Tree, model: Tree, values: Array, stage: Array) -> Array:
        fit, left = self.regress(model, values, stage, self.ridge), self.rollout_length - stage
        return fit.mean + self.bonus_scale * (jnp.sqrt(fit.variance) + left * fit.variance)
