"""Stores a tree of arrays as one array, which an accelerator updates or gathers in one kernel."""

import dataclasses
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from explorax.backend.target import is_cpu_target
from explorax.core.component import Array, Tree

PACKABLE_DTYPES = (np.float32, np.int32, np.uint32, np.bool_)
MAX_PACKED_ROW_ELEMENTS = 256


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PackedTree:
    """The leaves of a tree, flattened and concatenated along the last axis of `words`.

    `words` is float32 if every leaf is, and otherwise holds the leaves' bits as uint32.
    """

    words: Array
    structure: Any = dataclasses.field(metadata={"static": True})
    leaf_types: tuple[jax.ShapeDtypeStruct, ...] = dataclasses.field(metadata={"static": True})


def is_packable(leaf: Any) -> bool:
    return any(leaf.dtype == dtype for dtype in PACKABLE_DTYPES)


def pack_tree(tree: Tree, batch_rank: int = 0) -> PackedTree:
    """Pack `tree`, whose leaves are packable and share their first `batch_rank` axes."""
    leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, tree))
    leaf_types = tuple(jax.ShapeDtypeStruct(x.shape[batch_rank:], x.dtype) for x in leaves)
    if any(x.dtype != np.float32 for x in leaves):
        leaves = [x.astype(np.uint32) if x.dtype == bool else x.view(np.uint32) for x in leaves]
    rows = [x.reshape(*x.shape[:batch_rank], math.prod(x.shape[batch_rank:])) for x in leaves]
    return PackedTree(jnp.concatenate(rows, axis=-1), structure, leaf_types)


def unpack_tree(tree: Tree) -> Tree:
    """Return the tree that a `PackedTree` holds, or any other tree unchanged."""
    if not isinstance(tree, PackedTree):
        return tree
    offsets = itertools.accumulate((leaf.size for leaf in tree.leaf_types), initial=0)
    leaves = []
    for (start, stop), leaf in zip(itertools.pairwise(offsets), tree.leaf_types, strict=True):
        words = tree.words[..., start:stop].reshape((*tree.words.shape[:-1], *leaf.shape))
        leaves.append(words != 0 if leaf.dtype == bool else words.view(leaf.dtype))
    return jax.tree.unflatten(tree.structure, leaves)


def pack_rows(tree: Tree) -> Tree:
    """On an accelerator, pack a table of short rows. The leaves' first axis indexes the rows."""
    leaves = jax.tree.leaves(tree)
    is_short = sum(math.prod(x.shape[1:]) for x in leaves) <= MAX_PACKED_ROW_ELEMENTS
    if is_cpu_target() or not is_short or not all(map(is_packable, leaves)):
        return tree
    return pack_tree(tree, batch_rank=1)


def pack_like(table: Tree, rows: Tree) -> Tree:
    """Return `rows` in the dtypes of `table`, and packed if `table` is."""
    is_packed = isinstance(table, PackedTree)
    types = jax.tree.unflatten(table.structure, table.leaf_types) if is_packed else table
    rows = jax.tree.map(lambda like, x: x.astype(like.dtype), types, rows)
    return pack_tree(rows, batch_rank=1) if is_packed else rows


def gather_rows(table: Tree, indices: Array) -> Tree:
    """Return the rows at `indices` of a table, which `pack_rows` may have packed."""
    return unpack_tree(jax.tree.map(lambda x: jnp.take(x, indices, axis=0, mode="clip"), table))
