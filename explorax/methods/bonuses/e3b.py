"""Exploration via elliptical episodic bonuses (Henaff, Raileanu, Jiang and Rocktaschel 2022).

    bonus = phi(s')' C^-1 phi(s'),    C = ridge I + sum of phi phi' over the episode so far

For one-hot features this is 1 / (visits + ridge). phi is learned by inverse dynamics, and C^-1 is
kept by rank-one updates.
"""

import jax.numpy as jnp

from explorax.backend.products import matvec
from explorax.core.agent import Transition
from explorax.core.component import Array, Key
from explorax.parts.learned_bonus import EmbeddingBonus, Learned
from explorax_envs.settings import Positive


class E3B(EmbeddingBonus):
    """An episodic count that extends to continuous features."""

    name = "e3b"

    episodic_return: bool = True
    ridge: Positive = 0.1

    def empty_memory(self) -> Array:
        """A root R of C^-1 = R' R. Updating C^-1 itself can turn it negative in float32."""
        return jnp.eye(self.embedding.size) / jnp.sqrt(self.ridge)

    def reward(
        self, key: Key, state: Learned, memory: Array, step: Transition
    ) -> tuple[Array, Array]:
        before, after = step.extras
        spread = matvec(memory, before)
        variance = 1 + (spread**2).sum()
        pulled = (spread[:, None] * memory).sum(axis=0)
        root = memory - jnp.outer(spread, pulled) / (variance + jnp.sqrt(variance))
        return root, (matvec(root, after) ** 2).sum()
