"""UCRL2 (Jaksch, Ortner and Auer 2010): act optimally in the best MDP that the data allow.

With n visits to a pair and t steps so far, its reward and its transitions (in L1) may be off by

    sqrt(3.5 ln(2 S A t / delta) / n)    and    sqrt(14 S ln(2 A t / delta) / n).

Extended value iteration takes the best model within those radii at each backup. On a continuing
task it replans whenever a pair's count has doubled; on an episodic one, before every episode.
These are the paper's constants, which make it slow to learn; `confidence_scale` shrinks them.
"""

import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree
from explorax.learners.planner import Planner
from explorax.parts.planning import Counts, unit_noise
from explorax_envs.settings import NonNegative, OpenProbability


def optimistic_value(transitions: Array, radius: Array, values: Array, reachable: Array) -> Array:
    """The largest E[V] within an L1 ball: half the radius moves from worst states to best."""
    order = jnp.argsort(jnp.where(reachable, -values, jnp.inf))
    ranked = values[order]
    among_best = jnp.minimum(1, transitions[..., order].cumsum(axis=-1) + radius[..., None] / 2)
    return ranked[-1] + (among_best[..., :-1] * (ranked[:-1] - ranked[1:])).sum(axis=-1)


class UCRL2(Planner):
    """Optimism in model space, by extended value iteration."""

    name = "ucrl2"
    continuing = True

    delta: OpenProbability = 0.05
    confidence_scale: NonNegative = 1.0

    def model(self, key: Key, counts: Counts) -> Tree:
        layout, visits = self.layout, counts.visits
        n, t = jnp.maximum(visits, 1), jnp.maximum(visits.sum(), 1)
        states, actions = layout.layers * layout.width, self.spec.actions
        reward_radius = jnp.sqrt(3.5 * jnp.log(2 * states * actions * t / self.delta) / n)
        reward_radius *= jnp.maximum(1, 2 * unit_noise(self.spec))
        radius = jnp.sqrt(14 * layout.width * jnp.log(2 * actions * t / self.delta) / n)
        # A pair never tried may do anything, however small the scale.
        rewards = jnp.minimum(1, counts.mean_reward + self.confidence_scale * reward_radius)
        rewards = jnp.where(visits > 0, rewards, 1)
        radius = jnp.where(visits > 0, self.confidence_scale * radius, 2)
        return rewards, counts.frequencies(layout), radius, layout.reachable[:, 0, 0]

    def backup(self, noise: Tree, model: Tree, values: Array, stage: Array) -> Array:
        rewards, transitions, radius, reachable = model
        return jnp.asarray(rewards + optimistic_value(transitions, radius, values, reachable))
