"""Bayesian DQN (Azizzadenesheli, Brunskill and Anandkumar 2018).

The last layer is a Bayesian linear regression of TD targets on the features phi(s), per action:

    precision = Phi'Phi / noise_variance + I / prior_variance
    mean = precision^-1 Phi'y / noise_variance

The agent acts on one draw of those weights for each episode, and trains the features through the
mean. The features drift, so the posterior is rebuilt from the replay every
`posterior_period` steps, and never updated in place. The paper's periods and variances are for
Atari; these were chosen for small tasks, on tuning seeds. The spread of Q is proportional to
the features, so a one-hot first layer is scaled as if its input had unit variance.
"""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp

from explorax.backend.control import apply_if_true
from explorax.backend.products import matvec
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets, Tree
from explorax.learners.dqn import DQNState, QLearner
from explorax.parts.beliefs import GaussianBelief
from explorax.parts.networks import Network
from explorax.parts.policies import greedy
from explorax_envs.settings import Count, Positive

RESOLUTION = 1e-6
CHUNK_ENTRIES = 2**24  # of observations that pass through the network at once


class BayesianDQN(QLearner):
    """Thompson sampling on the last layer, by exact Bayesian regression on learned features."""

    name = "bayesian_dqn"
    presets: ClassVar[Presets] = {"atari": {"posterior_period": 3000, "prior_variance": 1e-3}}

    double: bool = True
    prior_variance: Positive = 0.1
    noise_variance: Positive = 0.1
    posterior_period: Count = 100
    posterior_size: Count = 100_000
    """The most transitions in the regression. They are spread evenly over the replay."""
    target_period: Count = 25

    @property
    def network(self) -> Network:
        return Network(self.spec, self.hidden, unit_inputs=True)

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        """The features, and a belief about each action's weights."""
        actions, width = self.spec.actions, self.hidden[-1]
        root = jnp.tile(self.prior_variance**0.5 * jnp.eye(width), (actions, 1, 1))
        return self.network.draw(key), GaussianBelief(jnp.zeros((actions, width)), root)

    def q_values(self, params: Tree, fixed: Tree, obs: Array) -> Array:
        return jnp.asarray(self.network.run(params, obs) @ fixed.mean.T)

    def store_target(self, params: Tree, fixed: Tree) -> Tree:
        """The features with the weights that were fitted to them."""
        return params, fixed._replace(root=None)

    def target_q(self, state: DQNState, obs: Array) -> Array:
        params, weights = state.target
        return self.q_values(params, weights, obs)

    def start(self, key: Key, state: DQNState, carry: Tree, t: Array) -> Array:
        """Standard normal noise. Holding it lets the draw follow a rebuilt posterior."""
        return jax.random.normal(key, state.fixed.mean.shape)

    def behave(self, key: Key, state: DQNState, carry: Array, obs: Array) -> Array:
        weights = state.fixed.mean + matvec(state.fixed.root, carry)
        return greedy(key, weights @ self.network.run(state.online.params, obs))

    def regress(self, features: Array, targets: Array, used: Array) -> GaussianBelief:
        """The posterior given the rows marked `used`."""
        with jax.default_matmul_precision("highest"):
            weighted = features.T * used / self.noise_variance
            gram = weighted @ features
            # float32 cannot resolve directions this much weaker than the strongest.
            ridge = 1 / self.prior_variance + RESOLUTION * jnp.trace(gram)
            identity = jnp.eye(len(gram))
            lower = jnp.linalg.cholesky(gram + ridge * identity)
            root = jax.scipy.linalg.solve_triangular(lower, identity, lower=True).T
            return GaussianBelief(root @ (root.T @ (weighted @ targets)), root)

    def learn(self, key: Key, state: DQNState, rollout: Transition, t: Array) -> DQNState:
        learn_key, bonus_key = jax.random.split(key)

        def rebuild(state: DQNState) -> DQNState:
            params, filled = state.online.params, self.ring.filled(t)
            size = min(self.posterior_size, self.ring.size)
            chunks = -(-size * math.prod(self.spec.obs_shape) // CHUNK_ENTRIES)
            order = jnp.arange(size - size % chunks)
            spread = (order * jnp.maximum(1, filled / len(order))).astype(jnp.int32)

            def summary(position: Array) -> tuple[Array, Array, Array]:
                steps = self.ring.read(state.replay, self.ring.locate(position, t))
                steps = self.rewarded(bonus_key, state, steps)
                targets = self.td_target(steps, self.next_value(params, state, steps))
                return self.network.run(params, steps.obs), targets, steps.action

            found = jax.lax.map(summary, spread.reshape(chunks, -1))
            features, targets, actions = (jax.lax.collapse(x, 0, 2) for x in found)
            written = order < filled
            used = written & (actions == jnp.arange(self.spec.actions)[:, None])
            fit = jax.vmap(self.regress, (None, None, 0))
            return state._replace(fixed=fit(features, jnp.where(written, targets, 0), used))

        state = super().learn(learn_key, state, rollout, t)
        return apply_if_true(self.due(self.posterior_period, t), rebuild, state)
