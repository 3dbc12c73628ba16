"""The floor that every method should beat."""

import jax

from explorax.core.agent import Agent
from explorax.core.component import Array, Key, Tree


class Random(Agent):
    """Uniformly random actions."""

    name = "random"

    def act(self, key: Key, state: Tree, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        return carry, jax.random.randint(key, (), 0, self.spec.actions)
