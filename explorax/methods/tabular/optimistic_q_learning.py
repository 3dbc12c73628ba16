"""Q-learning with a UCB bonus (Jin, Allen-Zhu, Bubeck and Jordan 2018).

There is one table per stage, which starts at the steps left. On the n-th visit to a pair,

    Q_h += (H + 1) / (H + n) (r + b + V_(h+1)(s') - Q_h),    V_h = min(steps left, max_a Q_h).

The paper's bonus c sqrt(H^3 log / n) is replaced by UCBVI's practical one, as rlberry does.
Updating at the episode's end changes nothing: a stage's table is not read again until the next.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from explorax.core.agent import Transition
from explorax.core.component import Array, Key
from explorax.learners.planner import StagedAgent
from explorax.parts.counting import rarity
from explorax.parts.planning import count_bonus, unit_reward
from explorax_envs.settings import NonNegative


class Tables(NamedTuple):
    q: Array  # [stage, state, action]
    visits: Array


class OptimisticQLearning(StagedAgent):
    """Model-free optimism: Q-learning with a count bonus and a step size that forgets fast."""

    name = "optimistic_q_learning"

    bonus_scale: NonNegative = 1.0

    def init(self, key: Key) -> Tables:
        horizon = self.rollout_length
        shape = (horizon, *self.layout.shape[1:])
        left = jnp.arange(horizon, 0, -1.0)[:, None, None]
        return Tables(jnp.broadcast_to(left, shape), jnp.zeros(shape, jnp.int32))

    def learn(self, key: Key, state: Tables, rollout: Transition, t: Array) -> Tables:
        horizon, position = self.rollout_length, self.layout.position
        stage = jnp.arange(horizon)

        def episode(state: Tables, steps: Transition) -> tuple[Tables, None]:
            pair, left = (stage, position(steps.obs, stage), steps.action), horizon - stage
            n = state.visits[pair] + 1
            following = state.q[
                jnp.minimum(stage + 1, horizon - 1), position(steps.next_obs, stage + 1)
            ]
            bonus = count_bonus(self.bonus_scale, rarity(n), left)
            target = unit_reward(self.spec, steps.reward) + bonus
            target += jnp.minimum(following.max(axis=-1), left - 1) * (left > 1)
            change = (horizon + 1) / (horizon + n) * (target - state.q[pair])
            return Tables(state.q.at[pair].add(change), state.visits.at[pair].set(n)), None

        return jax.lax.scan(episode, state, jax.tree.map(lambda x: x.swapaxes(0, 1), rollout))[0]
