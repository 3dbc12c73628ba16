"""Bandits: tasks with one state that never end. Each seed draws its arms from the prior."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.environment import EnvState
from pydantic import Field

from explorax_envs.mdp import Table
from explorax_envs.priors import BetaPrior, FinitePrior, GaussianPrior
from explorax_envs.settings import Count, NonNegative, Positive
from explorax_envs.spec import Finite, Spec
from explorax_envs.task import Step, Task, TaskParams

Arms = Annotated[int, Field(ge=2, le=10_000)]


@dataclass(frozen=True, eq=False)
class Bandit(Task):
    """Regret is measured between mean rewards, so it carries none of their noise."""

    def means(self, params: TaskParams, time: jax.Array) -> jax.Array:
        means: jax.Array = params.instance
        return means

    def pay(self, key: jax.Array, mean: jax.Array) -> jax.Array:
        return mean

    def observe(self, key: jax.Array, state: EnvState, *unused: Any) -> jax.Array:
        return jnp.zeros((), jnp.int32)

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, EnvState]:
        return jnp.int32(0), EnvState(time=jnp.int32(0))

    def step_env(
        self, key: jax.Array, state: EnvState, action: jax.Array, params: TaskParams
    ) -> Step:
        means = self.means(params, state.time)
        reward, info = self.pay(key, means[action]), {"regret": means.max() - means[action]}
        return jnp.int32(0), EnvState(time=state.time + 1), reward, jnp.bool_(False), info


@dataclass(frozen=True)
class BernoulliBandit(Bandit):
    """Arms that pay 0 or 1, with means drawn uniformly.

    With `switch_period`, the means move on by one arm that often, which the prior does not say.
    """

    name = "bernoulli_bandit"

    arms: Arms = 10
    switch_period: Count | None = None

    @cached_property
    def spec(self) -> Spec:
        return Spec(actions=self.arms, finite=Finite(1), reward_range=(0.0, 1.0))

    def prior(self, params: TaskParams) -> BetaPrior:
        return BetaPrior(jnp.ones(self.arms), jnp.ones(self.arms))

    def draw_instance(self, key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, (self.arms,))

    def means(self, params: TaskParams, time: jax.Array) -> jax.Array:
        means = super().means(params, time)
        return jnp.roll(means, time // self.switch_period) if self.switch_period else means

    def pay(self, key: jax.Array, mean: jax.Array) -> jax.Array:
        return jax.random.bernoulli(key, mean).astype(jnp.float32)


@dataclass(frozen=True)
class LinearBandit(Bandit):
    """Gaussian rewards that are linear in known features (Russo and Van Roy 2018).

    Features are uniform in +-1/sqrt(dimension), so they lie in the unit ball. The prior has mean
    0 and covariance prior_variance correlation^|i - j|.
    """

    name = "linear_bandit"

    arms: Arms = 30
    dimension: Annotated[int, Field(ge=1, le=1000)] = 5
    prior_variance: Positive = 10.0
    correlation: Annotated[float, Field(ge=-0.99, le=0.99)] = 0.0
    noise: Positive = 1.0

    @cached_property
    def spec(self) -> Spec:
        return Spec(actions=self.arms, finite=Finite(1), reward_noise=self.noise)

    @cached_property
    def covariance(self) -> Table:
        index = np.arange(self.dimension)
        return np.asarray(self.prior_variance * self.correlation ** abs(index - index[:, None]))

    def draw_instance(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The features and the mean rewards."""
        features_key, theta_key = jax.random.split(key)
        limit, shape = 1 / math.sqrt(self.dimension), (self.arms, self.dimension)
        features = jax.random.uniform(features_key, shape, minval=-limit, maxval=limit)
        normal = jax.random.normal(theta_key, (self.dimension,))
        theta = (jnp.asarray(np.linalg.cholesky(self.covariance)) * normal).sum(axis=1)
        return features, (features * theta).sum(axis=1)

    def prior(self, params: TaskParams) -> GaussianPrior:
        mean, covariance = jnp.zeros(self.dimension), jnp.asarray(self.covariance, jnp.float32)
        return GaussianPrior(params.instance[0], mean, covariance, jnp.float32(self.noise))

    def means(self, params: TaskParams, time: jax.Array) -> jax.Array:
        return jnp.asarray(params.instance[1])

    def pay(self, key: jax.Array, mean: jax.Array) -> jax.Array:
        return mean + self.noise * jax.random.normal(key)

    def regret_bound(self, steps: Table) -> Table | None:
        """Van Roy's bound on Thompson sampling, stated for a standard prior and unit noise."""
        if (self.prior_variance, self.correlation, self.noise) != (1, 0, 1):
            return None
        d = self.dimension
        return np.asarray(d * np.sqrt(steps * np.log(3 + 3 * np.sqrt(2 * steps) / d)))


@dataclass(frozen=True, eq=False)
class FiniteBandit(Bandit):
    """One of a few known reward tables is the true one, and there is no noise."""

    @cached_property
    def hypotheses(self) -> Table:
        """Rewards as [hypothesis, arm]."""
        raise NotImplementedError

    @cached_property
    def spec(self) -> Spec:
        bounds = float(self.hypotheses.min()), float(self.hypotheses.max())
        return Spec(actions=self.hypotheses.shape[1], finite=Finite(1), reward_range=bounds)

    @property
    def optimal_value(self) -> float:
        return float(self.hypotheses.max(axis=1).mean())

    def prior(self, params: TaskParams) -> FinitePrior:
        return FinitePrior.of(self.hypotheses)

    def draw_instance(self, key: jax.Array) -> jax.Array:
        return jax.random.choice(key, jnp.asarray(self.hypotheses, jnp.float32))


@dataclass(frozen=True)
class RevealingAction(FiniteBandit):
    """One hidden arm pays 1. Action 0 is never the best, but its reward names that arm.

    Action 0 pays 1 / (2 theta) - cost. Without a cost it has the best prior mean, so a greedy
    agent takes it too; with a cost of 0.25 it has the worst.
    """

    name = "revealing_action"

    arms: Annotated[int, Field(ge=2, le=128)] = 6
    cost: Annotated[NonNegative, Field(le=10)] = 0.0

    @cached_property
    def hypotheses(self) -> Table:
        theta = np.arange(1, self.arms + 1)
        return np.column_stack([1 / (2 * theta) - self.cost, np.eye(self.arms)])


@dataclass(frozen=True)
class SparseBandit(FiniteBandit):
    """One hidden component is 1 and the rest are 0. An action pays the average of an interval.

    The actions are the 2 dimension - 1 intervals that repeated halving gives.
    """

    name = "sparse_bandit"

    dimension: Annotated[int, Field(ge=2, le=1024)] = 16

    @cached_property
    def hypotheses(self) -> Table:
        intervals = [range(self.dimension)]
        for interval in intervals:  # grows as it is read
            if middle := len(interval) // 2:
                intervals += [interval[:middle], interval[middle:]]
        index = np.arange(self.dimension)
        return np.column_stack([np.isin(index, part) / len(part) for part in intervals])
