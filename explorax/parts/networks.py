"""The network that every neural method builds on, for index, vector and image observations."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from explorax.backend.convolution import convolve
from explorax.backend.products import apply_dense_kernel, take_rows
from explorax.core.component import Array, Key, Tree
from explorax_envs.spec import Finite, Spec

Initialiser = Callable[[Key, tuple[int, ...], int], Array]
"""(key, shape, fan-in) -> weights."""

# (channels, kernel, stride): Mnih et al. (2015) for frames, Young and Tian (2019) for small grids.
FRAME_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
GRID_CONVOLUTIONS = ((16, 3, 1),)
SMALLEST_FRAME = 36


def truncated_normal(key: Key, shape: tuple[int, ...], fan_in: int) -> Array:
    """Haiku's default, which bsuite's agents use. Another choice would rescale their priors."""
    return jax.random.truncated_normal(key, -2, 2, shape) / math.sqrt(fan_in)


def he_normal(key: Key, shape: tuple[int, ...], fan_in: int) -> Array:
    return jax.random.normal(key, shape) * math.sqrt(2 / fan_in)


def as_floats(obs: Array) -> Array:
    """Bytes are scaled to [0, 1]."""
    return obs / 255 if obs.dtype == jnp.uint8 else obs.astype(jnp.float32)


def standard_normal_kl(mean: Array, log_std: Array) -> Array:
    """KL(N(mean, std^2) || N(0, 1)), summed over weights."""
    return ((mean**2 + jnp.exp(2 * log_std) - 1) / 2 - log_std).sum()


class Told(NamedTuple):
    """An observation with a further input, such as a goal, for the first dense layer."""

    obs: Array
    context: Array


class Linear(nn.Module):
    """A dense layer. Given `finite`, it takes state indices and never builds their encoding.

    A one-hot input selects a row of the kernel, and a thermometer input sums the rows up to it.
    """

    width: int
    initialiser: Initialiser
    finite: Finite | None = None
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        rows = self.finite.states if self.finite else x.shape[-1]
        fan_in = self.finite.fan_in if self.finite else rows
        shape = (rows, self.width)
        kernel = self.param("kernel", lambda key: self.gain * self.initialiser(key, shape, fan_in))
        bias = self.param("bias", lambda _: jnp.zeros(self.width))
        if self.finite is None:
            return apply_dense_kernel(x, kernel) + bias
        if self.finite.encoding == "thermometer":
            kernel = jnp.cumsum(kernel, axis=0)
        return take_rows(kernel, x) + bias


class Conv(nn.Module):
    channels: int
    side: int
    stride: int
    initialiser: Initialiser

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.side, self.side, x.shape[-1], self.channels)
        kernel = self.param("kernel", self.initialiser, shape, math.prod(shape[:-1]))
        bias = self.param("bias", lambda _: jnp.zeros(self.channels))
        images: Array = convolve(x.reshape(-1, *x.shape[-3:]), kernel, self.stride)
        return images.reshape(*x.shape[:-3], *images.shape[1:]) + bias


class Network(nn.Module):
    """Observations, with any leading axes, to `outputs` numbers, or to the last hidden layer."""

    spec: Spec
    hidden: Sequence[int]
    outputs: int | None = None
    activation: Callable[[Array], Array] = nn.relu
    initialiser: Initialiser = truncated_normal
    output_gain: float = 1.0
    unit_inputs: bool = False
    """Scale a one-hot first layer as if its input had unit variance, so states start distinct."""

    @nn.compact
    def __call__(self, obs: Array | Told) -> Array:
        finite, (obs, context) = self.spec.finite, obs if isinstance(obs, Told) else (obs, None)
        x = obs if finite else self._flat_features(obs)
        for width in self.hidden:
            boosted = finite is not None and self.unit_inputs and finite.encoding == "one_hot"
            gain = math.sqrt(finite.fan_in) if finite and boosted else 1.0
            x = Linear(width, self.initialiser, finite, gain)(x)
            if context is not None:
                x += Linear(width, self.initialiser, name="context")(context)
            x, finite, context = self.activation(x), None, None
        if self.outputs is None:
            return x
        return Linear(self.outputs, self.initialiser, finite, self.output_gain)(x)

    def _flat_features(self, obs: Array) -> Array:
        shape = self.spec.obs_shape
        batch = obs.shape[: obs.ndim - len(shape)]
        x = as_floats(obs)
        if len(shape) == 3 and min(shape[:2]) >= 3:
            large = min(shape[:2]) >= SMALLEST_FRAME
            for channels, kernel, stride in FRAME_CONVOLUTIONS if large else GRID_CONVOLUTIONS:
                x = self.activation(Conv(channels, kernel, stride, self.initialiser)(x))
        return x.reshape(*batch, -1)

    @nn.nowrap
    def draw(self, key: Key, example: Array | Told | None = None) -> Tree:
        """Fresh parameters."""
        return self.init(key, self.spec.blank_obs() if example is None else example)["params"]

    @nn.nowrap
    def run(self, params: Tree, obs: Any) -> Array:
        """The outputs. With fewer states than observations, each state is computed once."""
        finite = self.spec.finite
        once = finite is not None and not isinstance(obs, Told) and finite.states < obs.size
        outputs: Any = self.apply({"params": params}, all_states(self.spec) if once else obs)
        return take_rows(outputs, obs) if once else jnp.asarray(outputs)


def all_states(spec: Spec) -> Any:
    assert spec.finite
    return np.arange(spec.finite.states, dtype=np.int32)  # not traced, so `take_rows` sees it


class Frozen:
    """A function of observations whose parameters will not change for `uses` evaluations.

    On a task with fewer states than that, `store` keeps its values at every state in place of the
    parameters, and a call is a look-up. `axis` is where the function puts its observations.
    """

    def __init__(
        self, spec: Spec, function: Callable[[Tree, Array], Array], uses: float, axis: int = 0
    ) -> None:
        self.spec, self.function, self.axis = spec, function, axis
        self.tabulated = spec.finite is not None and spec.finite.states <= uses

    def store(self, params: Tree) -> Tree:
        return self.function(params, all_states(self.spec)) if self.tabulated else params

    def __call__(self, stored: Tree, obs: Array) -> Array:
        if self.tabulated:
            return jnp.take(stored, obs, axis=self.axis, mode="clip")
        return self.function(stored, obs)
