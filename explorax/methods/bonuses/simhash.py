"""Counting through SimHash (Tang et al. 2017).

    code = sign(A g(s')),    bonus = 1 / sqrt(count of the code)

A is a fixed standard normal matrix, so a bit differs between two states with probability
angle / pi, and more bits tell more states apart. A batch is counted before it is paid.

g centres the observation, or most states would share a few codes, and appends a constant so that
codes also change with distance from the centre. It is fixed after the first `warmup` steps.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from explorax.core.agent import Transition
from explorax.core.bonus import Bonus
from explorax.core.component import Array, Key
from explorax.parts.counting import CountTable, rarity, signature
from explorax.parts.features import flat, flat_size
from explorax.parts.moments import Moments
from explorax_envs.pool import select
from explorax_envs.settings import Count, Size


class Hashed(NamedTuple):
    projection: Array  # [inputs + 1, bits]
    inputs: Moments
    table: CountTable


class SimHash(Bonus):
    """Visit counts of a random binary code, so that similar states share a count."""

    name = "simhash"
    replayable = True

    bits: Size = 32
    warmup: Count = 1000
    slots: Count = 2**16

    def init(self, key: Key) -> Hashed:
        size = flat_size(self.spec)
        projection = jax.random.normal(key, (size + 1, self.bits))
        return Hashed(projection, Moments.empty((size,)), CountTable.empty(self.slots))

    def code(self, state: Hashed, obs: Array) -> Array:
        centred, radius = (
            flat(self.spec, obs) - state.inputs.mean,
            state.inputs.variance.sum() ** 0.5,
        )
        projected = jnp.matmul(centred, state.projection[:-1], precision="highest")
        return projected + radius * state.projection[-1] > 0

    def record(self, key: Key, state: Hashed, steps: Transition) -> tuple[Hashed, Array]:
        inputs = state.inputs.add(flat(self.spec, steps.next_obs))
        state = state._replace(
            inputs=select(state.inputs.samples < self.warmup, inputs, state.inputs)
        )
        state = state._replace(table=state.table.add(signature(self.code(state, steps.next_obs))))
        return state, self.review(state, steps)

    def review(self, state: Hashed, steps: Transition) -> Array:
        return rarity(state.table.look_up(signature(self.code(state, steps.next_obs))))
