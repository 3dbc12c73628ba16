"""Reading and adding to tables whose indices differ from seed to seed.

A gather or a scatter handles one seed at a time. Over a small table, a mask handles many.
"""

import math

import jax
import jax.numpy as jnp

from explorax.backend.target import materialize
from explorax.core.component import Array

MAX_MASKED_ELEMENTS = 128


def get_row(table: Array, index: Array, *shared: Array) -> Array:
    """`table[*shared, index]`, where the `shared` indices are the same for all seeds."""
    if math.prod(table.shape[len(shared) :]) > MAX_MASKED_ELEMENTS:
        return table[*shared, index]
    table = table[shared]
    mask = jnp.expand_dims(index == jnp.arange(len(table)), range(1, table.ndim))
    row = jnp.where(mask, table, 0).sum(axis=0, dtype=table.dtype)
    return materialize(row)


def get_entries(table: Array, index: tuple[Array | int, ...]) -> Array:
    if table.size > MAX_MASKED_ELEMENTS:
        return table[index]
    return jnp.where(_build_mask(table, index), table.ravel(), 0).sum(axis=-1, dtype=table.dtype)


def add_at_index(table: Array, index: tuple[Array | int, ...], amounts: Array | int) -> Array:
    """`table.at[index].add(amounts)`."""
    if table.size > MAX_MASKED_ELEMENTS:
        return table.at[index].add(amounts)
    index, amounts = materialize((index, amounts))  # or each entry redoes them
    increments = jnp.where(
        _build_mask(table, index), jnp.asarray(amounts, table.dtype)[..., None], 0
    )
    return table + increments.reshape(-1, table.size).sum(axis=0).reshape(table.shape)


def _build_mask(table: Array, index: tuple[Array | int, ...]) -> Array:
    flat = sum(position * math.prod(table.shape[axis + 1 :]) for axis, position in enumerate(index))
    return jnp.asarray(flat)[..., None] == jnp.arange(table.size)


@jax.custom_batching.custom_vmap
def update_rows(table: Array, rows: Array, start: Array) -> Array:
    """Return `table` with `rows` written from index `start`.

    vmap would turn the update into a scatter, even where all runs share `start`.
    """
    return jax.lax.dynamic_update_slice_in_dim(table, rows, start, 0)


@update_rows.def_vmap
def _update_batched_rows(size: int, is_batched: list[bool], *args: Array) -> tuple[Array, bool]:
    if is_batched == [True, True, False]:
        tables, rows, start = args
        return jax.lax.dynamic_update_slice_in_dim(tables, rows, start, 1), True
    axes = [0 if flag else None for flag in is_batched]
    return jax.vmap(update_rows.fun, axes)(*args), True
