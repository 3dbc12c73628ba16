"""Matrix products, for where the plain one is too slow or too coarse."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from explorax.backend.target import is_cpu_target, materialize
from explorax.core.component import Array

MAX_ONE_HOT_INDICES = 4096
MAX_FUSED_CPU_ROWS = 32


def matvec(matrix: Array, vector: Array) -> Array:
    """In full float32, which a matmul on an accelerator is not."""
    return (matrix * vector[..., None, :]).sum(axis=-1)


def sum_rows(matrix: Array) -> Array:
    """Return `matrix.sum(axis=0)`, without storing a `matrix` that is computed elementwise.

    On a CPU, XLA fuses the computation into short sums only.
    """
    chunk_count = math.ceil(len(matrix) / MAX_FUSED_CPU_ROWS) if is_cpu_target() else 1
    sums = (chunk.sum(axis=0) for chunk in jnp.array_split(matrix, chunk_count))
    return functools.reduce(jnp.add, sums)


@jax.custom_vjp
def apply_dense_kernel(x: Array, kernel: Array) -> Array:
    """Return `x @ kernel`, with a gradient that is faster on a CPU.

    XLA hands a product whose left side is transposed to a library three times slower than its usual
    one. Transposing first costs less than the difference.
    """
    return x @ kernel


def _compute_dense_gradients(residuals: tuple[Array, Array], gradient: Array) -> tuple[Array, ...]:
    x, kernel = residuals
    transposed = materialize(x.reshape(-1, len(kernel)).T)
    return gradient @ kernel.T, transposed @ gradient.reshape(-1, kernel.shape[1])


apply_dense_kernel.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _compute_dense_gradients)


def take_rows(table: Array, indices: Array) -> Array:
    """Return `table[indices]`. On an accelerator, the gradient is a product with a one-hot matrix.

    The scatter-add that it replaces takes two kernels, and adds in an order that varies by run.
    """

    def take(table: Array, indices: Array) -> Array:
        return jnp.take(table, indices, axis=0, mode="clip")

    if is_cpu_target():
        return take(table, indices)
    if isinstance(indices, np.ndarray) and np.array_equal(indices, np.arange(len(table))):
        return table
    if table.ndim != 2 or jnp.size(indices) > MAX_ONE_HOT_INDICES:
        return take(table, indices)
    row_count, column_count = table.shape

    def compute_gradients(indices: Array, gradient: Array) -> tuple[Array, None]:
        rows = jnp.clip(indices, 0, row_count - 1).ravel()
        one_hot = jax.nn.one_hot(rows, row_count, dtype=gradient.dtype, axis=0)
        return one_hot @ gradient.reshape(-1, column_count), None

    function = jax.custom_vjp(take)
    function.defvjp(lambda table, indices: (take(table, indices), indices), compute_gradients)
    return function(table, indices)
