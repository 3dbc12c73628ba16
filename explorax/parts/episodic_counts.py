"""Weighs a bonus by how often the episode has already seen the exact observation."""

import jax.numpy as jnp

from explorax.core.agent import Transition
from explorax.core.bonus import Bonus
from explorax.core.component import Array, Key, Tree
from explorax.parts.counting import signature
from explorax.parts.neighbours import Memory, episode_slots
from explorax_envs.settings import Count


class EpisodicCounts(Bonus):
    """Goes before a bonus whose notes are its rewards. Subclasses write `discounted`."""

    replayable = False

    episodic_return: bool = True
    memory: Count = 4096

    def discounted(self, bonus: Array, visits: Array) -> Array:
        """`visits` includes this one."""
        raise NotImplementedError

    def record(self, key: Key, state: Tree, steps: Transition) -> tuple[Tree, Tree]:
        state, bonuses = super().record(key, state, steps)
        return state, (bonuses, signature(steps.obs), signature(steps.next_obs))

    def empty_memory(self) -> Memory:
        return Memory.empty(episode_slots(self.spec, self.memory), 2, jnp.uint32)

    def clear(self, memory: Memory) -> Memory:
        return memory.cleared()

    def reward(self, key: Key, state: Tree, memory: Memory, step: Transition) -> tuple[Tree, Array]:
        bonus, before, after = step.extras
        memory = memory.add(before)
        return memory, self.discounted(bonus, memory.matches(after) + 1)
