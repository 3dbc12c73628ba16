"""Seed sampling (Dimakopoulou and Van Roy 2018), beside the two rules it was compared with.

All members of a team share one posterior. Before each move, a member turns it into a model and
heads for that model's best end:

- `seed`: with the member's own fixed random seed, so its model changes only as the data does.
  Members differ, and each keeps to its purpose.
- `resample`: with a fresh draw at every move. Members differ, but dither.
- `ucrl`: with upper confidence bounds. Members keep to a purpose, but all to the same one.
"""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from explorax.core.agent import Agent, Transition
from explorax.core.component import Array, Key, Tree
from explorax.parts.beliefs import initial_belief
from explorax.parts.policies import greedy
from explorax_envs.pool import select
from explorax_envs.priors import Routes
from explorax_envs.settings import NonNegative


class Team(NamedTuple):
    belief: Any
    seeds: Key  # a member's seed is this key with its number folded in


class SeedSampling(Agent):
    """Coordinated exploration: each member of a team maps the shared posterior by its own seed."""

    name = "seed_sampling"

    rule: Literal["seed", "resample", "ucrl"] = "seed"
    bonus_scale: NonNegative = 2.0
    """Posterior deviations in the upper bound of `ucrl`."""

    def unmet_need(self) -> str | None:
        if not isinstance(self.spec.prior, Routes):
            return "a team task with a known graph"
        return "actors=1; set the task's members instead" if self.actors > 1 else None

    def init(self, key: Key) -> Team:
        return Team(initial_belief(self.spec.prior.ends), key)

    def model(self, key: Key, state: Team, member: Array) -> Array:
        """What a member takes the ends to pay."""
        ends = self.spec.prior.ends
        if self.rule == "ucrl":
            return jnp.asarray(state.belief.upper(ends, self.bonus_scale))
        own = jax.random.fold_in(state.seeds, member)
        return jnp.asarray(state.belief.draw(own if self.rule == "seed" else key, ends))

    def act(self, key: Key, state: Team, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        routes, (member, position, left) = self.spec.prior, obs
        model_key, tie_key = jax.random.split(key)
        end = greedy(tie_key, routes.values(self.model(model_key, state, member), position, left))
        return carry, routes.toward[position, end]

    def update(self, key: Key, state: Team, step: Transition) -> Team:
        routes, position = self.spec.prior, step.obs[1]
        arriving = (routes.distance[position] == 1) & (routes.toward[position] == step.action)
        moving = (routes.distance[position] > 0).all()
        belief = state.belief.updated(routes.ends, arriving.argmax(), step.reward)
        return state._replace(belief=select(moving & arriving.any(), belief, state.belief))
