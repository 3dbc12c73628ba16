"""A time-major ring of transitions.

Its position follows from the shared step count, so it keeps no counter of its own and every
seed writes the same rows. An index is row x actors + actor.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from explorax.backend.indexing import update_rows
from explorax.backend.packing import gather_rows, pack_like, pack_rows, unpack_tree
from explorax.core.component import Array, Key, Tree
from explorax_envs.spec import SHORTEST_FILMED_EPISODE, Spec


@dataclass(frozen=True)
class Ring:
    rows: int
    actors: int

    @staticmethod
    def holding(capacity: int, spec: Spec, rollout_length: int, least_rows: int = 1) -> Ring:
        """Room for `capacity` transitions, in whole rollouts, and no more than a run will fill."""
        rows = max(least_rows, min(-(-capacity // spec.actors), spec.steps))
        rows += FrameRing(0, 0, spec.stack).stale if spec.stack else 0
        rows = -(-rows // rollout_length) * rollout_length
        return FrameRing(rows, spec.actors, spec.stack) if spec.stack else Ring(rows, spec.actors)

    @property
    def size(self) -> int:
        return self.rows * self.actors

    @property
    def stale(self) -> int:
        """How many of the oldest rows of a full ring can no longer be read."""
        return 0

    def init(self, example: Tree) -> Tree:
        """Return empty storage. It may be packed, so only this class's methods can read it."""
        return pack_rows(self._allocate(example))

    def _allocate(self, example: Tree) -> Tree:
        return jax.tree.map(lambda x: jnp.zeros((self.size, *x.shape), x.dtype), example)

    def write(self, storage: Tree, rollout: Tree, t: Array) -> Tree:
        """Store the rollout that ends at step `t`."""
        length = len(jax.tree.leaves(rollout)[0])
        start = (t - length) % self.rows * self.actors
        rows = pack_like(storage, jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), rollout))
        return jax.tree.map(lambda stored, new: update_rows(stored, new, start), storage, rows)

    def cut(self, storage: Tree, t: Array) -> Tree:
        """Mark the episodes under way at step `t` as truncated."""
        last, steps = self.row(t - 1), unpack_tree(storage)
        truncated = steps.truncated.at[last].set(~steps.terminated[last])
        return pack_like(storage, steps._replace(truncated=truncated))

    def row(self, step: Array) -> Array:
        """The indices of every actor's entry for some steps, as [..., actor]."""
        return (step % self.rows * self.actors)[..., None] + jnp.arange(self.actors)

    def filled(self, t: Array) -> Array:
        return jnp.minimum(t, self.rows - self.stale) * self.actors

    def locate(self, position: Array, t: Array) -> Array:
        """The index of each of the `filled` readable transitions."""
        return position

    def read(self, storage: Tree, index: Array) -> Tree:
        return gather_rows(storage, index)

    def sample(self, key: Key, storage: Tree, size: int, t: Array) -> Tree:
        """Uniformly, with replacement, from what has been written by step `t`."""
        position = jax.random.randint(key, (size,), 0, self.filled(t))
        return self.read(storage, self.locate(position, t))


@dataclass(frozen=True)
class FrameRing(Ring):
    """For stacks of frames. It keeps each frame once, and gives back exactly what was written.

    `next_obs` holds the frame that each step led to. `obs` holds the frames that began episodes,
    with one slot for each stretch of rows too short for two of them.
    """

    stack: int

    @property
    def stale(self) -> int:
        return SHORTEST_FILMED_EPISODE + self.stack

    def _slot(self, index: Array) -> Array:
        return index // self.actors // SHORTEST_FILMED_EPISODE * self.actors + index % self.actors

    def init(self, example: Tree) -> Tree:
        frame, slots = example.obs[..., -1], -(-self.rows // SHORTEST_FILMED_EPISODE)
        storage = self._allocate(example._replace(obs=None, next_obs=frame))
        first_frames = Ring(slots, self.actors)._allocate(frame)
        # The row before the first counts as an ending.
        return storage._replace(obs=first_frames, truncated=~storage.ended)

    def write(self, storage: Tree, rollout: Tree, t: Array) -> Tree:
        length = len(rollout.action)
        before = self.row(t - length - 1)
        ended = storage.terminated[before] | storage.truncated[before]
        first = jnp.concatenate([ended[None], rollout.ended[:-1]])
        slots = jnp.where(first, self._slot(self.row(t - length + jnp.arange(length))), self.size)
        firsts = storage.obs.at[slots].set(rollout.obs[..., -1], mode="drop")
        newest = rollout._replace(obs=None, next_obs=rollout.next_obs[..., -1])
        return super().write(storage._replace(obs=None), newest, t)._replace(obs=firsts)

    def locate(self, position: Array, t: Array) -> Array:
        return (t % self.rows * self.actors - 1 - position) % self.size

    def read(self, storage: Tree, index: Array) -> Tree:
        earlier = [(index - back * self.actors) % self.size for back in range(self.stack + 1)]
        ended = jnp.stack([storage.terminated[i] | storage.truncated[i] for i in earlier[1:]])
        age = (ended.cumsum(axis=0) == 0).sum(
            axis=0
        )  # earlier steps of this episode, up to `stack`
        first = storage.obs[self._slot((index - age * self.actors) % self.size)]
        frames = [
            jnp.where((back <= age)[..., None, None], storage.next_obs[earlier[back]], first)
            for back in range(self.stack, -1, -1)
        ]
        steps = super().read(storage._replace(obs=None, next_obs=None), index)
        return steps._replace(obs=jnp.stack(frames[:-1], -1), next_obs=jnp.stack(frames[1:], -1))
