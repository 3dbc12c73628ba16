"""The n-chain (Osband et al. 2016), with the solved rule of Touati et al. (2019)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import jax
import numpy as np
from pydantic import Field

from explorax_envs.mdp import MDP
from explorax_envs.spec import Spec
from explorax_envs.table_task import TableState, TableTask
from explorax_envs.task import Step, TaskParams


@dataclass(frozen=True)
class Chain(TableTask):
    """Walk right along a chain for a return of 10, past a reward of 0.001 on the left.

    As published, action 1 is right everywhere, so a network that happens to prefer it starts out
    optimal. `shuffled` draws the meaning of the actions for each state and seed instead.
    """

    name = "chain"

    length: Annotated[int, Field(ge=4, le=2000)] = 10
    shuffled: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shuffled and self.basis:
            raise ValueError("chain.basis needs chain.shuffled=false")

    @cached_property
    def mdp(self) -> MDP:
        position = np.arange(self.length)[:, None, None]
        successors = np.clip(position + np.array([[-1], [1]]), 0, self.length - 1)
        rewards = np.zeros(successors.shape)
        rewards[0, 0], rewards[-1, 1] = 0.001, 1
        return MDP(successors, np.ones(successors.shape), rewards, np.eye(1, self.length, 1)[0])

    @cached_property
    def spec(self) -> Spec:
        return self.table_spec(self.length + 8, encoding="thermometer")

    @property
    def evaluation_episodes(self) -> int:
        return 1

    @property
    def evaluation_streak(self) -> int:
        return 100

    def draw_instance(self, key: jax.Array) -> jax.Array | None:
        return jax.random.bernoulli(key, shape=(self.length,)) if self.shuffled else None

    def step_env(
        self, key: jax.Array, state: TableState, action: jax.Array, params: TaskParams
    ) -> Step:
        """An episode succeeds if its last step collects the large reward."""
        if self.shuffled:
            action ^= params.instance[state.index]
        obs, state, reward, terminated, info = super().step_env(key, state, action, params)
        return obs, state, reward, terminated, {**info, "success": reward == 1}
