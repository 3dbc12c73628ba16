"""Exact posteriors over the mean rewards of arms, one for each kind of prior a task can declare.

A draw is a fixed function of its key. Reusing a key as data arrives therefore gives a sample that
moves with the posterior, which is what seed sampling needs.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.products import matvec
from explorax.core.component import Array, Key
from explorax.parts.sampling import beta, normal
from explorax_envs.priors import BetaPrior, FinitePrior, GaussianPrior


class BetaBelief(NamedTuple):
    a: Array
    b: Array

    def updated(self, prior: BetaPrior, arm: Array, reward: Array) -> BetaBelief:
        pulled = arm == jnp.arange(len(self.a))
        return BetaBelief(self.a + pulled * reward, self.b + pulled * (1 - reward))

    def means(self, prior: BetaPrior) -> Array:
        return self.a / (self.a + self.b)

    def draw(self, key: Key, prior: BetaPrior, shape: tuple[int, ...] = ()) -> Array:
        return beta(key, *(jnp.broadcast_to(x, (*shape, len(x))) for x in self))


class GaussianBelief(NamedTuple):
    """N(mean, root root'). Updating the root (Potter 1963) needs no factorisation at each step,
    and keeps the covariance positive in float32."""

    mean: Array
    root: Array

    def gain(self, prior: GaussianPrior, arm: Array) -> tuple[Array, Array, Array]:
        """The Kalman gain of a pull, root' features, and the variance of its reward."""
        spread = matvec(self.root.T, prior.features[arm])
        variance = (spread**2).sum() + prior.noise**2
        return matvec(self.root, spread) / variance, spread, variance

    def updated(self, prior: GaussianPrior, arm: Array, reward: Array) -> GaussianBelief:
        gain, spread, variance = self.gain(prior, arm)
        surprise = reward - (prior.features[arm] * self.mean).sum()
        shrink = 1 / (1 + prior.noise / jnp.sqrt(variance))
        return GaussianBelief(
            self.mean + gain * surprise, self.root - shrink * jnp.outer(gain, spread)
        )

    def means(self, prior: GaussianPrior) -> Array:
        return matvec(prior.features, self.mean)

    def upper(self, prior: GaussianPrior, deviations: Array | float) -> Array:
        spreads = matvec(self.root.T, prior.features)
        return self.means(prior) + deviations * jnp.sqrt((spreads**2).sum(axis=-1))

    def draw_theta(self, key: Key, shape: tuple[int, ...] = ()) -> Array:
        return self.mean + matvec(self.root, normal(key, (*shape, len(self.mean))))

    def draw(self, key: Key, prior: GaussianPrior, shape: tuple[int, ...] = ()) -> Array:
        return matvec(prior.features, self.draw_theta(key, shape))


class FiniteBelief(NamedTuple):
    possible: Array  # [hypothesis]: 1 if it has predicted every reward so far

    @property
    def probabilities(self) -> Array:
        return self.possible / self.possible.sum()

    def updated(self, prior: FinitePrior, arm: Array, reward: Array) -> FiniteBelief:
        return FiniteBelief(self.possible * (prior.rewards[:, arm] == reward))

    def means(self, prior: FinitePrior) -> Array:
        return matvec(prior.rewards.T, self.probabilities)

    def upper(self, prior: FinitePrior, deviations: Array | float = 0) -> Array:
        """The most that each arm could still pay."""
        return jnp.where(self.possible[:, None] > 0, prior.rewards, -jnp.inf).max(axis=0)

    def draw(self, key: Key, prior: FinitePrior) -> Array:
        # A fixed ranking, so a key keeps its hypothesis until the data rules it out.
        ranks = jax.random.uniform(key, self.possible.shape)
        return prior.rewards[jnp.argmax(jnp.where(self.possible > 0, ranks, -1))]


def initial_belief(prior: Any) -> Any:
    if isinstance(prior, BetaPrior):
        return BetaBelief(*prior)
    if isinstance(prior, GaussianPrior):
        return GaussianBelief(prior.mean, jnp.linalg.cholesky(prior.covariance))
    return FiniteBelief(jnp.ones(len(prior.rewards)))
