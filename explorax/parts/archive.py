"""An archive of cells: for each, the best way there that is known, and how often it was seen."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.target import add_barrier
from explorax.core.component import Array, Key, Tree
from explorax.parts.counting import signature


class Entry(NamedTuple):
    cell: Array
    place: Array
    score: Array
    length: Array
    route: Tree
    """What a method needs to get back: a snapshot, actions, or a path of cells."""

    def beats(self, score: Array, length: Array) -> Array:
        return (self.score > score) | ((self.score == score) & (self.length < length))


class Archive(NamedTuple):
    names: Array  # [2, slot]: the hashes of the cells
    entries: Entry
    seen: Array
    size: Array
    turned_away: Array
    """How many times a new cell found no slot, or a path was too long to keep."""

    @staticmethod
    def empty(capacity: int, example: Entry) -> Archive:
        entries = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), example)
        count, names = jnp.int32(0), jnp.zeros((2, capacity), jnp.uint32)
        return Archive(names, entries, jnp.zeros(capacity, jnp.int32), count, count)

    @property
    def used(self) -> Array:
        return jnp.arange(len(self.seen)) < self.size

    @property
    def best(self) -> Array:
        """The slot with the highest score, and among those the shortest path."""
        scores = jnp.where(self.used, self.entries.score, -jnp.inf)
        top = self.used & (scores == scores.max())
        return jnp.where(top, self.entries.length, 2**31 - 1).argmin()

    def entry(self, slot: Array) -> Entry:
        entry: Entry = jax.tree.map(lambda x: jnp.take(x, slot, axis=0, mode="clip"), self.entries)
        return entry

    def find(self, cells: Array) -> Array:
        """The slot of each of a batch of cells; one past the end for those that have none."""
        names, slots = signature(cells), jnp.arange(len(self.seen))
        same = (names[:, :1] == self.names[0]) & (names[:, 1:] == self.names[1]) & self.used
        return jnp.where(same, slots, len(slots)).min(axis=1)

    def draw(self, key: Key, weights: Array, none: Array | float = 0.0) -> Array:
        """A slot in proportion to its weight; or -1, with the weight `none` or if all are 0."""
        weights = jnp.where(self.used, weights, 0)
        totals = jnp.cumsum(weights)
        mark = jax.random.uniform(key) * (totals[-1] + none)
        slot = jnp.searchsorted(totals, mark, side="right", method="scan_unrolled")
        # Rounding in the sums can, very rarely, point at a slot of no weight.
        return jnp.where(weights.at[slot].get(mode="fill", fill_value=0) > 0, slot, -1)

    def add(self, found: Entry, offered: Array, sightings: Array, renew: bool = False) -> Archive:
        """Keep each offered entry that is new, scores higher, or scores the same in fewer steps.

        `sightings` is added to each cell's count. With `renew`, a better entry starts it afresh.
        """
        capacity, names, order = len(self.seen), signature(found.cell), jnp.arange(len(offered))
        score, length = found.score[:, None], found.length[:, None]
        same = (names[:, :1] == names[:, 0]) & (names[:, 1:] == names[:, 1])
        tied_earlier = (found.score == score) & (found.length == length) & (order < order[:, None])
        outdone = (same & offered & (found.beats(score, length) | tied_earlier)).any(axis=1)
        offered, slots = offered & ~outdone, self.find(found.cell)
        new = offered & (slots == capacity)
        better = offered & found.beats(self.entries.score[slots], self.entries.length[slots])
        slots = jnp.where(new, self.size + jnp.cumsum(new) - 1, slots)
        written = add_barrier(jnp.where(new | better, slots, capacity))
        seen = self.seen.at[written].set(0, mode="drop") if renew else self.seen
        return Archive(
            self.names.at[:, written].set(names.T, mode="drop"),
            jax.tree.map(lambda old, x: old.at[written].set(x, mode="drop"), self.entries, found),
            seen.at[slots].add(sightings.astype(jnp.int32), mode="drop"),
            jnp.minimum(self.size + new.sum(), capacity),
            self.turned_away,
        ).refusing(new & (slots >= capacity))

    def refusing(self, refused: Array) -> Archive:
        return self._replace(turned_away=jnp.minimum(self.turned_away + refused.sum(), 2**30))
