"""Thompson sampling (Thompson 1933), under a Beta, Gaussian or finite prior."""

import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree
from explorax.learners.bandit import BanditAgent


class Thompson(BanditAgent):
    """The best arm of one draw from the exact posterior."""

    name = "thompson"

    def scores(self, key: Key, state: Tree) -> Array:
        return jnp.asarray(state.draw(key, self.prior))
