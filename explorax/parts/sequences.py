"""Prioritised replay of overlapping sequences, each with the recurrent state at its start.

One sequence of each actor starts at every rollout. It may run across episodes. It can be drawn from
when its last step is written until its first is about to be overwritten.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp

from explorax.backend.target import add_barrier
from explorax.core.agent import Transition
from explorax.core.component import Array, Key
from explorax.parts.priorities import Priorities
from explorax.parts.replay import Ring
from explorax_envs.spec import Spec


class Held(NamedTuple):
    steps: Transition
    memories: Array  # [sequence, ...]
    priorities: Priorities
    fresh: Array
    """The priority of a new sequence: the highest in the last batch."""


class Drawn(NamedTuple):
    steps: Transition  # [time, sequence]
    memories: Array
    slots: Array
    priorities: Array


@dataclass(frozen=True)
class Sequences:
    spec: Spec
    capacity: int
    length: int
    stride: int

    @property
    def span(self) -> int:
        """The steps of each actor after which the first sequence is whole."""
        return -(-self.length // self.stride) * self.stride

    @property
    def ring(self) -> Ring:
        return Ring.holding(self.capacity, self.spec, self.stride, self.span + self.stride)

    @property
    def _starts(self) -> Ring:
        return Ring(self.ring.rows // self.stride, self.spec.actors)

    def init(self, example: Transition, memory: Array) -> Held:
        priorities = Priorities.empty(self._starts.size)
        return Held(self.ring.init(example), self._starts.init(memory), priorities, jnp.ones(()))

    def write(self, held: Held, rollout: Transition, memories: Array, t: Array) -> Held:
        """Store the rollout that ends at `t`, and the actors' recurrent states before it."""
        written = t // self.stride
        lost = self._starts.row(written - 1 + -(-self.ring.stale // self.stride))
        whole = self._starts.row(written - self.span // self.stride)
        priorities = held.priorities.set(lost, 0.0)
        return held._replace(
            steps=self.ring.write(held.steps, rollout, t),
            memories=self._starts.write(held.memories, memories[None], written),
            priorities=priorities.set(whole, jnp.where(t >= self.span, held.fresh, 0)),
        )

    def sample(self, key: Key, held: Held, count: int) -> Drawn:
        index, priorities = held.priorities.sample(key, count)
        start, actor = jnp.divmod(index, self.spec.actors)
        rows = (start * self.stride + jnp.arange(self.length)[:, None]) % self.ring.rows
        steps = self.ring.read(held.steps, rows * self.spec.actors + actor)
        memories = self._starts.read(held.memories, index)
        return add_barrier(Drawn(steps, memories, index, priorities))

    def reweigh(self, held: Held, index: Array, priorities: Array) -> Held:
        return held._replace(
            priorities=held.priorities.set(index, priorities), fresh=priorities.max()
        )
