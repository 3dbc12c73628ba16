"""Thompson sampling by data perturbation (Van Roy's lecture; Osband, Aslanides and Cassirer 2018).

At every step, draw theta0 from the prior and fresh noise W_k ~ N(0, sigma^2) for all past rewards,
and act on the minimiser of

    sum_k (R_k + W_k - theta' a_k)^2 / sigma^2 + (theta - theta0)' Sigma0^-1 (theta - theta0).

It is an exact posterior draw. The minimiser is linear in the perturbations: the posterior mean,
plus Sigma (Sigma0^-1 (theta0 - mu0) + sum_k a_k W_k / sigma^2). The n draws for one arm enter
only through their sum, which is N(0, n sigma^2), so a step's cost does not grow with time.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.products import matvec
from explorax.core.agent import Transition
from explorax.core.component import Array, Key
from explorax.learners.bandit import LinearBanditAgent
from explorax.parts.beliefs import GaussianBelief, initial_belief


class Data(NamedTuple):
    fit: GaussianBelief  # the unperturbed minimiser, and the inverse of the loss's curvature
    pulls: Array  # [arm]
    prior_pull: Array  # Sigma0^-1 Sigma0^(1/2)


class PerturbedThompson(LinearBanditAgent):
    """Thompson sampling as least squares on noisy data, anchored to a draw from the prior."""

    name = "perturbed_thompson"

    def init(self, key: Key) -> Data:
        fit = initial_belief(self.prior)
        return Data(fit, jnp.zeros(self.spec.actions, jnp.int32), jnp.linalg.inv(fit.root).T)

    def update(self, key: Key, state: Data, step: Transition) -> Data:
        fit = state.fit.updated(self.prior, step.action, step.reward)
        return state._replace(fit=fit, pulls=state.pulls.at[step.action].add(1))

    def draw_theta(self, key: Key, state: Data) -> Array:
        arms, dimension = self.prior.features.shape
        anchor, noise = jnp.split(jax.random.normal(key, (dimension + arms,)), [dimension])
        pull = matvec(state.prior_pull, anchor)
        pull += matvec(self.prior.features.T, jnp.sqrt(state.pulls) * noise) / self.prior.noise
        return state.fit.mean + matvec(state.fit.root, matvec(state.fit.root.T, pull))

    def scores(self, key: Key, state: Data) -> Array:
        return matvec(self.prior.features, self.draw_theta(key, state))
