"""Q-learning (Watkins 1989): Q(s, a) += step_size (r + discount max Q(s') - Q(s, a)).

One table serves all stages of an episode, so a truncated step bootstraps and only a terminated
one does not.
"""

from typing import Literal, NamedTuple

import jax.numpy as jnp

from explorax.backend.indexing import add_at_index, get_entries, get_row
from explorax.core.agent import Agent, Transition
from explorax.core.component import Array, Key, Tree
from explorax.parts.planning import finite_need
from explorax.parts.policies import epsilon_greedy, greedy
from explorax_envs.settings import Probability, Real, Whole

POWER_DELAY = 1000


class QTable(NamedTuple):
    q: Array  # [state, action]
    visits: Array | None  # [state], if the policy reads it


class TableLearner(Agent):
    """The update alone. Subclasses write `act`."""

    step_size: Probability = 0.1
    discount: Probability = 0.95
    initial_value: Real = 0.0

    def unmet_need(self) -> str | None:
        return finite_need(self.spec)

    def init(self, key: Key) -> QTable:
        assert self.spec.finite
        shape = (self.spec.finite.states, self.spec.actions)
        return QTable(jnp.full(shape, self.initial_value, jnp.float32), None)

    def update(self, key: Key, state: QTable, step: Transition) -> QTable:
        q, visits = state
        onward = jnp.where(step.terminated, 0, get_row(q, step.next_obs).max())
        error = step.reward + self.discount * onward - get_entries(q, (step.obs, step.action))
        q = add_at_index(q, (step.obs, step.action), self.step_size * error)
        return QTable(q, None if visits is None else add_at_index(visits, (step.obs,), 1))

    def evaluate(
        self, key: Key, state: QTable, carry: Tree, obs: Array, stage: Array
    ) -> tuple[Tree, Array]:
        return carry, greedy(key, get_row(state.q, obs))


class QLearning(TableLearner):
    """Tabular Q-learning with epsilon-greedy dithering.

    The schedules are those of Pirotta's lecture, with N the visits to the current state:

    - constant: epsilon;
    - power: epsilon / max(1, N - 1000)^(2/3);
    - switch: 1 for `switch_step` steps, then epsilon / sqrt(N).
    """

    name = "q_learning"

    epsilon: Probability = 0.1
    schedule: Literal["constant", "power", "switch"] = "constant"
    switch_step: Whole = 6000

    def init(self, key: Key) -> QTable:
        table = super().init(key)
        if self.schedule == "constant":
            return table
        return table._replace(visits=jnp.zeros(len(table.q), jnp.int32))

    def rate(self, state: QTable, obs: Array, t: Array) -> Array | float:
        if state.visits is None:
            return self.epsilon
        visits = get_row(state.visits, obs)
        if self.schedule == "power":
            return self.epsilon / jnp.maximum(1, visits - POWER_DELAY) ** (2 / 3)
        return jnp.where(t < self.switch_step, 1, self.epsilon / jnp.sqrt(jnp.maximum(1, visits)))

    def act(self, key: Key, state: QTable, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        return carry, epsilon_greedy(key, get_row(state.q, obs), self.rate(state, obs, t))
