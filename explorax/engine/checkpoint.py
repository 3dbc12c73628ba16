"""The state of a block under way, saved with orbax."""

import logging
import shutil
import threading
import time
import zipfile
from pathlib import Path
from typing import Any

import chex
import jax
import jax.numpy as jnp

from explorax.core.component import Tree
from explorax.errors import ExploraxError

LARGEST_SHARE = 0.04
"""Of the time that saving may take. A replay of gigabytes is saved less often than asked."""
DAMAGE = (FileNotFoundError, ValueError, KeyError, EOFError, AssertionError, zipfile.BadZipFile)
_ONE_AT_A_TIME = threading.Lock()  # orbax numbers its operations per process


class Checkpoint:
    def __init__(self, path: Path, every: float) -> None:
        self.path, self.every = path, every
        self._saved_at, self._took = time.monotonic(), 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= max(self.every, self._took / LARGEST_SHARE)

    def save(self, step: int, tree: Tree) -> None:
        from explorax.engine import host_arrays  # orbax is slow to import; short runs never need it

        leaves = (jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(tree))
        arrays = host_arrays.Arrays({str(number): leaf for number, leaf in enumerate(leaves)})
        try:
            with _ONE_AT_A_TIME, host_arrays.manager(self.path, jax.process_index()) as manager:
                began = time.monotonic()
                manager.save(step, args=arrays)
        except (OSError, ValueError) as error:
            for unfinished in self.path.glob("*tmp*"):  # it would keep a full disk full
                shutil.rmtree(unfinished, ignore_errors=True)
            reason = str(error).splitlines()[0][:200]
            raise ExploraxError(f"cannot write the checkpoint {self.path}: {reason}") from None
        self._saved_at = time.monotonic()
        self._took = self._saved_at - began

    def restore(self, shapes: Tree) -> tuple[int, Tree]:
        """The step reached and the tree saved there, or 0 and None."""
        if not self.path.exists():
            return 0, None
        from explorax.engine import host_arrays

        leaves, structure = jax.tree.flatten(shapes)
        try:
            with _ONE_AT_A_TIME, host_arrays.manager(self.path, jax.process_index()) as manager:
                if (step := manager.latest_step()) is None:
                    return 0, None
                with manager.restore(step, args=host_arrays.Arrays()) as saved:
                    leaves = [_placed(saved[str(n)], like) for n, like in enumerate(leaves)]
        except DAMAGE:
            # A block is a pure function of its seeds, so starting over loses only time.
            logging.getLogger("explorax").warning("%s is damaged; starting it over", self.path)
            self.delete()
            return 0, None
        return step, jax.tree.unflatten(structure, leaves)

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def _is_key(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _placed(saved: Any, like: Any) -> Any:
    array = jax.device_put(saved, like.sharding, may_alias=False)
    array = jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array
    chex.assert_trees_all_equal_shapes_and_dtypes(array, like)
    return array
