"""Random arrays, drawn flat so that they vectorise. `jax.random.gamma` loops over elements."""

import math

import jax
import jax.numpy as jnp

from explorax.backend.control import sample_by_rejection
from explorax.backend.products import sum_rows
from explorax.backend.target import materialize
from explorax.core.component import Array, Key

MOST_COMPARED = 1024
MAX_GAMMA_ATTEMPTS = 8
"""Each accepts with probability over 0.95, so under 4e-11 of the draws fall back to the mode."""


def normal(key: Key, shape: tuple[int, ...]) -> Array:
    """The same values as `jax.random.normal`, computed once however many kernels read them."""
    flat: Array = materialize(jax.random.normal(key, (math.prod(shape),)))
    return flat.reshape(shape)


def permutation(key: Key, size: int) -> Array:
    """Up to a size, comparing all pairs in vector registers is faster than a sort."""
    if size > MOST_COMPARED:
        return jax.random.permutation(key, size)
    # Each draw's low bits are its position, so no two tie.
    draws = jax.random.bits(key, (size,)) // MOST_COMPARED * MOST_COMPARED + jnp.arange(
        size, dtype=jnp.uint32
    )
    draws = materialize(draws)
    smaller = (draws[:, None] < draws).astype(jnp.int32)
    return sum_rows(smaller)


def log_gamma(key: Key, shape: Array) -> Array:
    """Logarithms of Gamma(shape) draws (Marsaglia and Tsang 2000). They cannot underflow."""
    if shape.ndim != 1:  # short trailing axes would keep the CPU from vectorising
        flat: Array = materialize(log_gamma(key, shape.ravel()))
        return flat.reshape(shape.shape)
    boost_key, key = jax.random.split(key)
    small = shape < 1
    d = shape + small - 1 / 3

    def propose(attempt: Array) -> Array:
        normal_key, uniform_key = jax.random.split(jax.random.fold_in(key, attempt))
        x = jax.random.normal(normal_key, d.shape)
        y = x * jax.lax.rsqrt(9 * d)
        proposal = 3 * jnp.log1p(y)  # NaN, and so rejected, if y < -1
        # x^2/2 + d (1 - v + log v), with v = (1 + y)^3, cancels badly unless expanded in y.
        exact = x**2 / 2 + d * (proposal - y * (3 + y * (3 + y)))
        series = -3 * d * y**4 * (1 / 4 - y * (1 / 5 - y / 6))
        bound = jnp.where(jnp.abs(y) < 0.05, series, exact)
        accepted = jnp.log(jax.random.uniform(uniform_key, d.shape)) < bound
        return jnp.where(accepted, proposal, jnp.nan)

    log_cube = sample_by_rejection(propose, jnp.zeros_like(d), MAX_GAMMA_ATTEMPTS)
    boost = jnp.log1p(-jax.random.uniform(boost_key, d.shape)) / shape
    draws = jnp.log(d) + log_cube + jnp.where(small, boost, 0)
    return jnp.where(jnp.isfinite(d) & (shape > 0), draws, jnp.nan)


def dirichlet(key: Key, concentration: Array, support: Array | None = None) -> Array:
    """One draw for each row along the last axis, zero outside `support`."""
    return jax.nn.softmax(log_gamma(key, concentration), where=support)


def beta(key: Key, a: Array, b: Array) -> Array:
    first, second = log_gamma(key, jnp.stack([a.ravel(), b.ravel()]))
    return jax.nn.sigmoid(first - second).reshape(a.shape)
