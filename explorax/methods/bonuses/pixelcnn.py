"""Pseudo-counts from a small PixelCNN (Ostrovski et al. 2017).

With PG the rise in a frame's log-probability from one update on it, and n the updates so far,

    bonus = sqrt(exp(gain_scale max(PG, 0) / sqrt(n)) - 1).

The learning rate is constant, so the gain is decayed instead. The model is the paper's: a masked
7 x 7 convolution, two gated residual blocks of 16 channels and a layer of 64, trained by RMSProp.
The channels of a pixel are predicted independently. As with CTS, Monte Carlo returns are left out.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from explorax.core.component import Array, Key, Tree
from explorax.parts.density import LEVELS, DensityBonus
from explorax.parts.policies import taken
from explorax_envs.settings import NonNegative, Positive

REACH, CHANNELS, BLOCKS, TOP = 3, 16, 2, 64
MAX_EXPONENT = 25.0


def earlier_pixels(frame: Array) -> Array:
    """The masked convolution's input: for each pixel, the earlier ones within 7 x 7."""
    rows, columns, _ = frame.shape
    # Levels become (0, 1], which leaves 0 to mean "beyond the edge".
    padded = jnp.pad((frame + 1) / LEVELS, ((REACH, 0), (REACH, REACH), (0, 0)))
    corners = [(r, c) for r in range(REACH + 1) for c in range(2 * REACH + 1)]
    corners = [(r, c) for r, c in corners if (r, c) < (REACH, REACH) and r + rows > REACH]
    return jnp.concatenate([padded[r : r + rows, c : c + columns] for r, c in corners], axis=-1)


class Model(nn.Module):
    @nn.compact
    def __call__(self, frame: Array) -> Array:
        """The log-probabilities of each level, as [pixel, channel, level]."""
        pixels = frame.shape[0] * frame.shape[1]
        x = nn.Dense(CHANNELS)(earlier_pixels(frame).reshape(pixels, -1))
        for _ in range(BLOCKS):
            value, gate = jnp.split(nn.Dense(2 * CHANNELS)(x), 2, axis=-1)
            x += nn.Dense(CHANNELS)(jnp.tanh(value) * nn.sigmoid(gate))
        logits = nn.Dense(frame.shape[2] * LEVELS)(nn.relu(nn.Dense(TOP)(nn.relu(x))))
        return jax.nn.log_softmax(logits.reshape(pixels, -1, LEVELS))


class Density(NamedTuple):
    params: Tree
    optimiser: Tree
    frames: Array


class PixelCNN(DensityBonus):
    """Pseudo-counts from the prediction gain of a neural density model."""

    name = "pixelcnn"

    scale: NonNegative = 0.01
    learning_rate: Positive = 1e-3
    gain_scale: Positive = 0.1

    @property
    def optimiser(self) -> optax.GradientTransformation:
        return optax.rmsprop(self.learning_rate, decay=0.95, eps=1e-4, momentum=0.9)

    def log_density(self, params: Tree, frame: Array) -> Array:
        with jax.default_matmul_precision("highest"):  # the gain is a difference of two of these
            log_probabilities = jnp.asarray(Model().apply(params, frame))
        return taken(log_probabilities, frame.reshape(log_probabilities.shape[:2])).sum()

    def init(self, key: Key) -> Density:
        params = Model().init(key, jnp.zeros(self.frame_shape, jnp.int32))
        return Density(params, self.optimiser.init(params), jnp.int32(0))

    def absorb(self, state: Density, frame: Array) -> tuple[Density, Array]:
        cost, gradients = jax.value_and_grad(lambda p: -self.log_density(p, frame))(state.params)
        updates, optimiser = self.optimiser.update(gradients, state.optimiser)
        state = Density(optax.apply_updates(state.params, updates), optimiser, state.frames + 1)
        gain = jnp.maximum(self.log_density(state.params, frame) + cost, 0)
        exponent = jnp.minimum(self.gain_scale * gain / jnp.sqrt(state.frames), MAX_EXPONENT)
        return state, jnp.sqrt(jnp.expm1(exponent))
