"""The dynamics and the exact regret of any task that is given as a finite MDP."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment
from pydantic import Field

from explorax_envs import grid
from explorax_envs.mdp import MDP, Solution
from explorax_envs.priors import Basis
from explorax_envs.spec import Finite, Spec
from explorax_envs.task import Step, Task, TaskParams

MAX_GAPS = 20_000_000


@struct.dataclass
class TableState(environment.EnvState):
    time: jax.Array
    index: jax.Array


@dataclass(frozen=True, eq=False)
class TableTask(Task):
    """Subclasses write `mdp` and `spec`. The horizon truncates: the state does not show time.

    `basis` gives linear agents that many random features for each stage, drawn per seed so that
    they span the optimal values and the constants: Osband, Van Roy and Wen's coherent basis.
    """

    basis: Annotated[int, Field(ge=2, le=1000)] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.spec.horizon or 1) * self.mdp.rewards[..., 0].size * (self.basis or 1) > MAX_GAPS:
            factors = "horizon x states x actions" + " x basis" * bool(self.basis)
            raise ValueError(f"{self.name}: {factors} is over {MAX_GAPS:,}")
        if self.basis and not (self.spec.horizon and self.basis <= self.mdp.rewards[..., 0].size):
            raise ValueError(f"{self.name}.basis needs a horizon, and at most states x actions")

    @cached_property
    def mdp(self) -> MDP:
        raise NotImplementedError

    @cached_property
    def solution(self) -> Solution:
        return self.mdp.solve(self.spec.horizon)

    @property
    def optimal_value(self) -> float:
        return self.solution.value

    def draw(self, key: jax.Array) -> TaskParams:
        instance_key, basis_key = jax.random.split(key)
        return replace(super().draw(instance_key), basis=self._draw_basis(basis_key))

    def prior(self, params: TaskParams) -> Any:
        return params.basis

    def _draw_basis(self, key: jax.Array) -> Basis | None:
        if not self.basis:
            return None
        q = self.solution.values[..., None] - self.solution.gaps
        stages, states, actions = q.shape
        columns_key, mix_key = jax.random.split(key)
        columns = jax.random.normal(columns_key, (stages, states * actions, self.basis))
        columns = columns.at[..., 0].set(1).at[..., 1].set(q.reshape(stages, -1))
        span = jnp.linalg.qr(columns)[0] * (states * actions / self.basis) ** 0.5  # unit rows
        rotation = jax.random.orthogonal(mix_key, self.basis, (stages,))
        return Basis(jnp.matmul(span, rotation, precision="highest").reshape(*q.shape, -1))

    def table_spec(self, horizon: int | None, **finite: Any) -> Spec:
        states, actions, _ = self.mdp.successors.shape
        paid = self.mdp.rewards[self.mdp.probabilities > 0]
        return Spec(
            actions=actions,
            finite=Finite(states, **finite),
            horizon=horizon,
            fixed_length=horizon is not None,
            reward_range=(float(paid.min()), float(paid.max())),
        )

    def observe(self, key: jax.Array, state: TableState, *unused: Any) -> jax.Array:
        return state.index

    def render(self, state: TableState, params: TaskParams) -> jax.Array:
        """The states in a row, with those that can pay the most in green."""
        best = self.mdp.rewards.max(axis=(1, 2))
        pays, here = best == best.max(), jnp.arange(len(best)) == state.index
        layers = (~pays, grid.WALL), (pays, grid.GOAL), (here, grid.AGENT)
        return grid.painted(*layers)[None]

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, TableState]:
        starts = np.flatnonzero(self.mdp.start)
        thresholds = _thresholds(self.mdp.start[starts])
        index = _look_up(starts.astype(np.int32), _outcome(key, jnp.asarray(thresholds)))
        return index, TableState(time=jnp.int32(0), index=index)

    def step_env(
        self, key: jax.Array, state: TableState, action: jax.Array, params: TaskParams
    ) -> Step:
        states, actions, outcomes = self.mdp.successors.shape
        pair = state.index * actions + action
        thresholds = _thresholds(self.mdp.probabilities.reshape(-1, outcomes))
        entry = pair * outcomes + _outcome(key, _look_up(thresholds, pair))
        index = _look_up(self.mdp.successors.ravel().astype(np.int32), entry)
        reward = _look_up(self.mdp.rewards.ravel().astype(np.float32), entry)
        stage = state.time if self.spec.horizon else 0
        gap = _look_up(self.solution.gaps.ravel(), stage * states * actions + pair)
        state = TableState(time=state.time + 1, index=index)
        return index, state, reward, jnp.bool_(False), {"regret": gap}


def _thresholds(probabilities: Any) -> Any:
    return np.cumsum(probabilities, axis=-1)[..., :-1].astype(np.float32)


def _outcome(key: jax.Array, thresholds: jax.Array) -> jax.Array:
    return jnp.sum(jax.random.uniform(key) >= thresholds, dtype=jnp.int32)


def _look_up(table: Any, index: jax.Array) -> jax.Array:
    return jnp.take(table, index, axis=0, mode="clip")
