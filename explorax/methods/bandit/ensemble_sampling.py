"""Ensemble sampling (Lu and Van Roy 2017).

Member n keeps its own draw theta0_n from the prior and its own noise W_(k, n) for ever, and is
the minimiser of

    sum_k (R_k + W_(k, n) - theta' a_k)^2 / sigma^2
        + (theta - theta0_n)' Sigma0^-1 (theta - theta0_n).

All members learn from every step, and one drawn uniformly acts. Recursive least squares keeps the
minimisers exact, with one gain for all members because their losses share a curvature.
"""

from typing import NamedTuple

import jax

from explorax.backend.products import matvec
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.learners.bandit import LinearBanditAgent
from explorax.parts.beliefs import GaussianBelief, initial_belief
from explorax_envs.settings import Size


class Members(NamedTuple):
    thetas: Array  # [member, dimension]
    belief: GaussianBelief


class EnsembleSampling(LinearBanditAgent):
    """A few models fitted to perturbed data stand in for the posterior."""

    name = "ensemble_sampling"

    members: Size = 30

    def init(self, key: Key) -> Tree:
        belief = initial_belief(self.prior)
        return Members(belief.draw_theta(key, (self.members,)), belief)

    def perturbed(self, key: Key, reward: Array) -> Array:
        noise: Array = self.prior.noise * jax.random.normal(key, (self.members,))
        return reward + noise

    def update(self, key: Key, state: Tree, step: Transition) -> Tree:
        gain, *_ = state.belief.gain(self.prior, step.action)
        predicted = matvec(state.thetas, self.prior.features[step.action])
        thetas = state.thetas + (self.perturbed(key, step.reward) - predicted)[:, None] * gain
        return Members(thetas, state.belief.updated(self.prior, step.action, step.reward))

    def scores(self, key: Key, state: Tree) -> Array:
        member = jax.random.randint(key, (), 0, self.members)
        return matvec(self.prior.features, state.thetas[member])
