"""Optax transformations in the form that each platform runs fastest."""

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from explorax.backend.target import is_cpu_target
from explorax.core.component import Tree

MAX_FLATTENED_WEIGHTS = 2**14
"""Up to this size, one copy into a vector costs a CPU less than kernels for each layer."""


def flatten_if_faster(
    transformation: optax.GradientTransformation, params: Tree
) -> optax.GradientTransformation:
    """On a CPU, make `transformation` treat small `params` as one vector."""
    if is_cpu_target() and 0 < optax.tree.size(params) <= MAX_FLATTENED_WEIGHTS:
        return optax.flatten(transformation)
    return transformation


def clip_by_global_norm(max_norm: float) -> optax.GradientTransformation:
    """Optax's transformation. An accelerator computes the norm in one kernel for all the layers."""
    if is_cpu_target():
        return optax.clip_by_global_norm(max_norm)

    def clip(gradients: Tree, _: Tree) -> Tree:
        scale = max_norm / jnp.maximum(jnp.linalg.norm(ravel_pytree(gradients)[0]), max_norm)
        return jax.tree.map(lambda gradient: scale * gradient, gradients)

    return optax.stateless(clip)
