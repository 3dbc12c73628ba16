"""HyperAgent (Li, Xu, Han and Luo 2024).

A random index xi on the unit sphere picks the last layer, through a linear hypermodel:

    Q(s, a, xi) = phi(s)' (b_a + A_a xi) + prior_scale phi0(s)' A0_a xi

The prior has frozen features of its own, and the rows of A0 are random unit vectors. Each sampled
transition trains `indices` fresh indices towards a double-Q target at one independent index, plus
noise_scale xi' z for a unit vector z stored with it. The acting index is redrawn for each episode,
and with probability 1 - discount at each step. With `optimism` above 1 the agent holds that many
indices and acts on the largest of their values.

Q is linear in xi, so the network outputs its 1 + index_size coefficients and an index costs almost
nothing. The defaults are those of the authors' deep sea code. Evaluation uses xi = 0, the mean.
"""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
from pydantic import Field

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.learners.dqn import DQNState, QLearner
from explorax.parts.networks import Frozen, Network
from explorax.parts.policies import greedy, taken
from explorax.parts.sampling import normal
from explorax.parts.training import Adam
from explorax_envs.settings import Count, NonNegative, Positive, Size, Whole


def xavier_normal(key: Key, shape: tuple[int, ...], fan_in: int) -> Array:
    return jax.random.normal(key, shape) * math.sqrt(2 / (fan_in + shape[-1]))


def indexed(coefficients: Array, index: Array) -> Array:
    """c_0 + sum_m c_m xi_m. Both have m as their first axis, and the rest broadcast."""
    return sum((c * xi for c, xi in zip(coefficients[1:], index, strict=True)), coefficients[0])


class HyperAgent(QLearner):
    """A hypermodel on the last layer stands in for a large ensemble with priors."""

    name = "hyperagent"

    adam_epsilon: Positive = 1.5e-4
    batch_size: Size = 128
    warmup: Whole = 128
    replay_capacity: Count = 1_000_000
    double: bool = True
    index_size: Annotated[int, Field(ge=1, le=256)] = 4
    indices: Size = 20
    prior_scale: NonNegative = 10.0
    noise_scale: NonNegative = 1e-4
    optimism: Size = 1

    @property
    def network(self) -> Network:
        outputs = (1 + self.index_size) * self.spec.actions
        return Network(self.spec, self.hidden, outputs, initialiser=xavier_normal)

    @property
    def optimiser(self) -> Adam:
        return Adam(self.learning_rate, self.adam_epsilon, max_norm=10.0)

    @property
    def prior(self) -> Frozen:
        return Frozen(self.spec, self._coefficients, uses=math.inf, axis=-2)

    @property
    def redraws_within_episodes(self) -> bool:
        return True

    def _coefficients(self, params: Tree, obs: Array) -> Array:
        outputs = self.network.run(params, obs)
        return outputs.reshape(len(obs), -1, self.spec.actions).swapaxes(0, 1)

    def draw_indices(self, key: Key, *shape: int) -> Array:
        """As [index_size, *shape]."""
        drawn = normal(key, (self.index_size, *shape))
        return drawn * jax.lax.rsqrt(sum(part**2 for part in drawn) + 1e-12)

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        trained_key, prior_key, rows_key = jax.random.split(key, 3)
        rows = self.draw_indices(rows_key, self.hidden[-1], self.spec.actions)
        kernel = jnp.concatenate([jnp.zeros_like(rows[0]), *rows], axis=1)  # the mean is 0
        last = {f"Linear_{len(self.hidden)}": {"kernel": kernel, "bias": 0 * kernel[0]}}
        return self.network.draw(trained_key), self.prior.store(self.network.draw(prior_key) | last)

    def q_values(self, params: Tree, fixed: Tree, obs: Array) -> Array:
        return self._coefficients(params, obs) + self.prior_scale * self.prior(fixed, obs)

    def mean_q(self, state: DQNState, obs: Array) -> Array:
        return self.q_values(state.online.params, state.fixed, obs[None])[0, 0]

    def start(self, key: Key, state: DQNState, carry: Tree, t: Array) -> Array:
        return self.draw_indices(key, self.optimism)

    def behave(self, key: Key, state: DQNState, carry: Array, obs: Array) -> Array:
        q = indexed(self.q_values(state.online.params, state.fixed, obs[None]), carry[..., None])
        return greedy(key, q.max(axis=0))

    def draw_noise(self, key: Key) -> Array:
        return self.draw_indices(key)

    def loss(self, key: Key, params: Tree, state: DQNState, batch: Transition) -> Array:
        drawn = self.draw_indices(key, self.indices + 1, len(batch.action))
        trained, independent = drawn[:, 1:], drawn[:, 0, :, None]
        chooser = None
        if self.double:
            chooser = indexed(self.q_values(params, state.fixed, batch.next_obs), independent)
        target_q = indexed(self.target_q(state, batch.next_obs), independent)
        target = self.td_target(batch, self.backup(target_q, chooser))
        # The error is linear in the index too: the target is its constant, and z its slope.
        goals = jnp.concatenate([target[None], self.noise_scale * batch.extras.noise.T])
        errors = goals - taken(self.q_values(params, state.fixed, batch.obs), batch.action)
        return self.penalty(indexed(errors, trained)).mean()
