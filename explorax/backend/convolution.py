"""A convolution without padding, whose gradient is fast on a CPU too.

Inside a loop, XLA's CPU back end computes a kernel's gradient 10 to 40 times slower than the same
product of matrices. So on a CPU, what is differentiated is patches times weights.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from explorax.backend.target import is_cpu_target
from explorax.core.component import Array


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(images: Array, kernel: Array, stride: int) -> Array:
    """Images are [batch, row, column, channel]. The stride divides the kernel's side."""
    return _direct(images, kernel, stride)


def _direct(images: Array, kernel: Array, stride: int) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), "VALID", dimension_numbers=layout
    )


def _by_patches(images: Array, kernel: Array, stride: int) -> Array:
    reach = len(kernel) // stride
    x, kernel = _blocks(images, stride), _blocks(kernel.reshape(1, *kernel.shape[:2], -1), stride)
    x = jax.lax.optimization_barrier(x)
    rows, columns = (size - reach + 1 for size in x.shape[1:3])
    shifted = [x[:, i : i + rows, j : j + columns] for i in range(reach) for j in range(reach)]
    patches = jax.lax.collapse(jnp.concatenate(shifted, axis=-1), 0, 3)
    return (patches @ kernel.reshape(patches.shape[1], -1)).reshape(len(x), rows, columns, -1)


def _blocks(x: Array, side: int) -> Array:
    """Each square of pixels as one pixel with all their channels."""
    rows, columns = (size // side for size in x.shape[1:3])
    x = x[:, : rows * side, : columns * side].reshape(len(x), rows, side, columns, -1)
    return x.transpose(0, 1, 3, 2, 4).reshape(len(x), rows, columns, -1)


def _forward(images: Array, kernel: Array, stride: int) -> Any:
    form = _by_patches if is_cpu_target() else _direct
    return jax.vjp(lambda images, kernel: form(images, kernel, stride), images, kernel)


convolve.defvjp(_forward, lambda stride, pull_back, gradient: pull_back(gradient))
