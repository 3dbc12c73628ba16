"""Posterior sampling for reinforcement learning (Osband, Russo and Van Roy 2013).

Before each episode, draw one MDP from the posterior, solve it, and follow the solution. On a
continuing task, draw again whenever some pair's count has doubled.

Transitions have a Dirichlet prior that spreads `concentration` over the next states. Rewards are
mapped to [0, 1] by the task's declared range, and their means have either

- a Beta(1, 1) prior, each reward being rounded at random to 0 or 1 (Agrawal and Goyal 2012); or
- a N(0, 1) prior with unit noise, which also suits rewards that leave the range.
"""

from typing import Literal

import jax
import jax.numpy as jnp

from explorax.core.component import Array, Key
from explorax.learners.planner import Planner
from explorax.parts.planning import Counts
from explorax.parts.sampling import beta, dirichlet
from explorax_envs.settings import Positive


class PSRL(Planner):
    """Posterior sampling: follow the optimal policy of one plausible MDP for each episode."""

    name = "psrl"
    continuing = True

    concentration: Positive = 1.0
    reward_prior: Literal["auto", "beta", "gaussian"] = "auto"
    """`auto` is Beta unless the task's rewards are noisy."""

    @property
    def bernoulli(self) -> bool:
        auto = self.reward_prior == "auto"
        return not self.spec.reward_noise if auto else self.reward_prior == "beta"

    def recorded_reward(self, key: Key, reward: Array) -> Array:
        reward = super().recorded_reward(key, reward)
        return jax.random.bernoulli(key, reward).astype(jnp.float32) if self.bernoulli else reward

    def model(self, key: Key, counts: Counts) -> tuple[Array, Array]:
        reward_key, move_key = jax.random.split(key)
        visits, reachable = counts.visits, self.layout.reachable
        total = visits * counts.mean_reward
        if self.bernoulli:
            total = jnp.clip(total, 0, visits)
            rewards = beta(reward_key, 1 + total, 1 + visits - total)
        else:
            noise = jax.random.normal(reward_key, visits.shape)
            rewards = total / (1 + visits) + noise / jnp.sqrt(1 + visits)
        prior = self.concentration / reachable.sum(axis=-1, keepdims=True)
        return rewards, dirichlet(move_key, prior + counts.moves, reachable)
