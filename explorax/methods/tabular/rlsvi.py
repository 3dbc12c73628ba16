"""Randomized least-squares value iteration (Osband, Van Roy and Wen 2016).

From the last stage to the first, regress y = r + max_a Q_(h+1)(s', a) on the features, and draw

    w_h ~ N(C X'y / sigma^2, C),    C = (X'X / sigma^2 + lambda I)^-1.

The draw, not the mean, is backed up, so uncertainty travels to the stages that lead to it. On a
task with no basis the features are one-hot, which is tabular RLSVI.
"""

import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree
from explorax.learners.least_squares import LeastSquaresPlanner
from explorax.parts.sampling import normal
from explorax_envs.priors import Basis
from explorax_envs.settings import Positive


class RLSVI(LeastSquaresPlanner):
    """Follow one draw of the value function from Bayesian linear regression."""

    name = "rlsvi"

    noise_variance: Positive = 0.1
    prior_precision: Positive = 0.1

    def draw_noise(self, key: Key) -> Array:
        basis = self.spec.prior
        weights = basis.features.shape[-1:] if isinstance(basis, Basis) else self.layout.shape[1:]
        return normal(key, (self.rollout_length, *weights))

    def backup(self, noise: Tree, model: Tree, values: Array, stage: Array) -> Array:
        ridge = self.prior_precision * self.noise_variance
        fit = self.regress(model, values, stage, ridge)
        return fit.mean + jnp.sqrt(self.noise_variance) * fit.deviation(noise[stage])
