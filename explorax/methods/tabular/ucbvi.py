"""UCBVI (Azar, Osband and Munos 2017): value iteration on the empirical model plus a bonus.

    Q_h = r + b + P V_(h+1),    V_h = min(steps left, max_a Q_h)

The paper's bonuses, with constants such as 7 H ln(5 S A T / delta), are too large to learn from in
any practical run. These keep their form and drop the constants, as rlberry does. With n visits
and L steps left:

- hoeffding: b = min(scale (1 / sqrt(n) + L / n), L);
- bernstein: b = min(scale (sqrt((Var r + Var_P V_(h+1)) / n) + L / n), L).

Var r is bounded by r (1 - r), plus the variance of the task's declared reward noise.
"""

from typing import Literal

import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree
from explorax.learners.planner import Planner
from explorax.parts.counting import rarity
from explorax.parts.planning import Counts, count_bonus, expect, unit_noise
from explorax_envs.settings import NonNegative


class UCBVI(Planner):
    """Optimism in value space: plan on the empirical model with a bonus for rare pairs."""

    name = "ucbvi"
    optimistic = True

    bound: Literal["hoeffding", "bernstein"] = "hoeffding"
    bonus_scale: NonNegative = 1.0

    def model(self, key: Key, counts: Counts) -> Tree:
        return counts.mean_reward, counts.frequencies(self.layout), rarity(counts.visits)

    def backup(self, noise: Tree, model: Tree, values: Array, stage: Array) -> Array:
        rewards, transitions, rare = model
        ahead = expect(transitions, values)
        variance: Array | float = 1.0
        if self.bound == "bernstein":
            variance = expect(transitions, (values - ahead[..., None]) ** 2)
            variance += jnp.maximum(rewards * (1 - rewards), 0) + unit_noise(self.spec) ** 2
        bonus = count_bonus(self.bonus_scale, rare, self.rollout_length - stage, variance**0.5)
        return jnp.add(rewards, bonus + ahead)
