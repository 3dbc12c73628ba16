"""Feature spaces in which a bonus can measure novelty, and the models that learn them."""

import math
from dataclasses import dataclass
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.parts.networks import Network, he_normal, standard_normal_kl
from explorax_envs.spec import Spec

Space = Literal["pixels", "random", "autoencoder", "vae", "inverse"]


def encoder(spec: Spec, hidden: tuple[int, ...], outputs: int) -> Network:
    return Network(spec, hidden, outputs, nn.leaky_relu, he_normal, 0.5**0.5, unit_inputs=True)


def head(inputs: int, hidden: int, outputs: int) -> Network:
    """A small network on top of features."""
    return encoder(Spec(0, (inputs,), jnp.float32), (hidden,), outputs)


def flat_size(spec: Spec) -> int:
    return spec.finite.states if spec.finite else math.prod(spec.obs_shape)


def flat(spec: Spec, obs: Array) -> Array:
    """A batch of observations as vectors."""
    return spec.finite.encode(obs) if spec.finite else obs.reshape(len(obs), -1)


def with_action(spec: Spec, features: Array, action: Array) -> Array:
    return jnp.concatenate([features, jax.nn.one_hot(action, spec.actions)], axis=-1)


@dataclass(frozen=True)
class Features:
    """An embedding of observations, with the loss that trains it.

    - pixels: the observation itself;
    - random: a frozen random network;
    - autoencoder, vae: the code, or the mean code, from which the observation is rebuilt;
    - inverse: trained to tell the action from two successive embeddings, and so blind to what the
      agent cannot affect (Pathak et al. 2017).
    """

    spec: Spec
    space: Space
    hidden: tuple[int, ...]
    width: int

    @property
    def size(self) -> int:
        return flat_size(self.spec) if self.space == "pixels" else self.width

    @property
    def _encoder(self) -> Network:
        return encoder(self.spec, self.hidden, self.width * (2 if self.space == "vae" else 1))

    @property
    def _head(self) -> Network:
        if self.space == "inverse":
            return head(2 * self.width, self.hidden[-1], self.spec.actions)
        return head(self.width, self.hidden[-1], flat_size(self.spec))

    def init(self, key: Key) -> tuple[Tree, Tree]:
        """The trained parameters and the fixed ones."""
        encoder_key, head_key = jax.random.split(key)
        if self.space in ("pixels", "random"):
            return None, self._encoder.draw(encoder_key) if self.space == "random" else None
        return {"encoder": self._encoder.draw(encoder_key), "head": self._head.draw(head_key)}, None

    def embed(self, params: Tree, fixed: Tree, obs: Array) -> Array:
        if self.space == "pixels":
            return flat(self.spec, obs)
        return self._encoder.run(fixed or params["encoder"], obs)[..., : self.width]

    def compute_inverse_loss(
        self, params: Tree, before: Array, after: Array, action: Array
    ) -> Array:
        """Return the cross-entropy of `action`, predicted from the embeddings around it."""
        logits = self._head.run(params["head"], jnp.concatenate([before, after], -1))
        labels = jax.nn.one_hot(action, self.spec.actions)
        return jnp.mean(optax.softmax_cross_entropy(logits, labels))

    def loss(self, key: Key, params: Tree, batch: Transition) -> Array:
        if params is None:
            return jnp.zeros(())
        after = self._encoder.run(params["encoder"], batch.next_obs)
        if self.space == "inverse":
            before = self._encoder.run(params["encoder"], batch.obs)
            return self.compute_inverse_loss(params, before, after, batch.action)
        divergence = jnp.zeros(())
        if self.space == "vae":
            mean, log_std = jnp.split(after, 2, axis=-1)
            log_std = 5 * jnp.tanh(log_std / 5)  # an unfamiliar input must not overflow it
            after = mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape)
            divergence = standard_normal_kl(mean, log_std)
        error = self._head.run(params["head"], after) - flat(self.spec, batch.next_obs)
        # A one-hot target has almost no variance, so it is weighted as a whitened one would be.
        weight = flat_size(self.spec) if self.spec.finite else 1
        return (weight * (error**2).sum() / 2 + divergence) / len(after)
