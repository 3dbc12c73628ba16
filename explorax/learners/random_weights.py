"""The DQN learner with a distribution over the weights of each dense layer.

A method says how to initialise, draw and average one layer. A drawn layer is an ordinary one, so
the shared network runs it. Convolutions stay deterministic.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.control import apply_if_true
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.learners.dqn import DQNState, QLearner
from explorax.parts.policies import greedy
from explorax.parts.sampling import normal

Layer = dict[str, Array]
"""`kernel` and `bias`."""


class Acting(NamedTuple):
    noise: Key
    weights: Tree


def normal_like(key: Key, layer: Layer) -> Layer:
    noise = normal(key, (len(layer["kernel"]) + 1, len(layer["bias"])))
    return {"kernel": noise[:-1], "bias": noise[-1]}


class RandomWeights(QLearner):
    """The noise is held for an episode, and applied to the parameters again after each update."""

    def init_layer(self, key: Key, usual: Layer) -> Tree:
        """The distribution's parameters, given an ordinarily initialised layer."""
        raise NotImplementedError

    def draw_layer(self, key: Key, layer: Tree) -> tuple[Layer, Array]:
        """A draw, and this layer's share of the penalty in the loss."""
        raise NotImplementedError

    def mean_layer(self, layer: Tree) -> Layer:
        return dict(layer["mean"])

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        usual_key, own_key = jax.random.split(key)
        return _each_layer(own_key, self.init_layer, self.network.draw(usual_key)), None

    def draw(self, key: Key, params: Tree) -> tuple[Tree, Array]:
        """Weights for the network, and the penalty."""
        drawn = _each_layer(key, self.draw_layer, params)
        dense = {name: pair[0] for name, pair in drawn.items() if _is_dense(name)}
        return drawn | dense, jnp.sum(jnp.array([drawn[name][1] for name in dense]))

    def q_values(self, params: Tree, fixed: Tree, obs: Array) -> Array:
        means = {name: self.mean_layer(layer) for name, layer in params.items() if _is_dense(name)}
        return self.network.run(params | means, obs)

    def start(self, key: Key, state: DQNState, carry: Tree, t: Array) -> Acting:
        return Acting(key, self.draw(key, state.online.params)[0])

    def noise_after_update(self, fresh: Key, held: Key) -> Key:
        return held

    def act(
        self, key: Key, state: DQNState, carry: Acting, obs: Array, t: Array
    ) -> tuple[Acting, Array]:
        noise_key, tie_key = jax.random.split(key)

        def refresh(carry: Acting) -> Acting:
            return self.start(self.noise_after_update(noise_key, carry.noise), state, carry, t)

        carry = apply_if_true(t % self.rollout_length == 0, refresh, carry)
        return carry, greedy(tie_key, self.network.run(carry.weights, obs))

    def loss(self, key: Key, params: Tree, state: DQNState, batch: Transition) -> Array:
        """One draw for the whole batch, against the noise-free target network."""
        weights, penalty = self.draw(key, params)
        q = self.network.run(weights, batch.obs)
        return self.td_losses(q, batch, self.next_value(params, state, batch)).mean() + penalty


def _is_dense(name: str) -> bool:
    return name.startswith("Linear")


def _each_layer(key: Key, function: Callable[[Key, Tree], Tree], params: Tree) -> Tree:
    keys = jax.random.split(key, len(params))
    return {
        name: function(own, params[name]) if _is_dense(name) else params[name]
        for own, name in zip(keys, sorted(params), strict=True)
    }
