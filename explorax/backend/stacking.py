"""Trains networks that differ only in their output width with one set of accelerator kernels."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from explorax.backend.target import is_cpu_target
from explorax.core.component import Array, Tree


def stack_networks(params: tuple[Tree, ...]) -> Tree:
    """On an accelerator, stack `params` along a new axis, with zeros after the narrower outputs."""
    if is_cpu_target() or len(params) == 1:
        return params

    def stack(*leaves: Array) -> Array:
        width = max(x.shape[-1] for x in leaves)
        padding = [(0, 0)] * (leaves[0].ndim - 1)
        return jnp.stack([jnp.pad(x, [*padding, (0, width - x.shape[-1])]) for x in leaves])

    return jax.tree.map(stack, *params)


def map_networks(function: Callable[[Tree, Array], Tree], params: Tree, inputs: Array) -> Tree:
    """Stack `function(network_params, inputs[i])` over the networks of `stack_networks`."""
    if not isinstance(params, tuple):
        return jax.vmap(function)(params, inputs)
    results = [function(tree, inputs[index]) for index, tree in enumerate(params)]
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *results)


def apply_networks(
    apply: Callable[[int, Tree, Tree], Array], widths: Sequence[int], params: Tree, inputs: Tree
) -> list[Array]:
    """Return `apply(width, network_params, inputs)` for each network that `stack_networks` stored.

    Stacked networks run together only under differentiation. Elsewhere a caller often needs just
    one of the outputs, and the compiler drops the other networks.
    """
    if isinstance(params, tuple):
        return [apply(width, tree, inputs) for width, tree in zip(widths, params, strict=True)]

    def trim(outputs: Sequence[Array]) -> list[Array]:
        return [x[..., :width] for x, width in zip(outputs, widths, strict=True)]

    def apply_separately(params: Tree, inputs: Tree) -> list[Array]:
        networks = (jax.tree.map(lambda x, i=i: x[i], params) for i in range(len(widths)))
        return trim([apply(max(widths), network, inputs) for network in networks])

    def apply_together(params: Tree, inputs: Tree) -> list[Array]:
        # With a copy of the inputs each, the first layer's result needs no transposing.
        copies = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(widths), *x.shape)), inputs)
        return trim(list(jax.vmap(functools.partial(apply, max(widths)))(params, copies)))

    function = jax.custom_vjp(apply_separately)
    function.defvjp(lambda *args: jax.vjp(apply_together, *args), lambda pull_back, g: pull_back(g))
    return function(params, inputs)
