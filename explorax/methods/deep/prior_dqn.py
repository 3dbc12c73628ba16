"""Randomized prior functions (Osband, Aslanides and Cassirer 2018).

    Q_k = f_k + prior_scale p_k

Each member adds a frozen random network p_k to the one it trains, in its online and its target
values alike. Where there is no data the members disagree by their priors, and one of them is
hopeful enough to go and look. The defaults are those of bsuite's JAX agent.
"""

import math

import jax

from explorax.core.component import Array, Key, Tree
from explorax.learners.ensemble import Ensemble
from explorax.parts.networks import Frozen
from explorax_envs.settings import NonNegative


class PriorDQN(Ensemble):
    """An ensemble in which each member adds its own frozen random prior."""

    name = "prior_dqn"

    prior_scale: NonNegative = 5.0

    @property
    def prior(self) -> Frozen:
        return Frozen(self.spec, self.run_members, uses=math.inf, axis=-2)

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        trained_key, prior_key = jax.random.split(key)
        return self.draw_members(trained_key), self.prior.store(self.draw_members(prior_key))

    def q_values(self, params: Tree, fixed: Tree, obs: Array) -> Array:
        return self.run_members(params, obs) + self.prior_scale * self.prior(fixed, obs)
