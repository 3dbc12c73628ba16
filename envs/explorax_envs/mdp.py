"""Finite MDPs as tables, and their exact solutions in float64."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]

MAX_SWEEPS = 200_000


class Solution(NamedTuple):
    value: float
    """V* of the start if episodic, the gain if continuing."""
    gaps: Table
    """V*(s) - Q*(s, a), as [stage, state, action]. A continuing task has one stage."""
    values: Table
    """V*, as [stage, state]; the bias if continuing."""


@dataclass(frozen=True, eq=False)
class MDP:
    """Each state and action lists its few outcomes, so no table is states x states."""

    successors: Table  # [state, action, outcome]
    probabilities: Table  # [state, action, outcome]
    rewards: Table  # [state, action, outcome]
    start: Table  # [state]

    def backup(self, values: Table) -> Table:
        outcomes = self.rewards + values[self.successors]
        return np.asarray(np.einsum("sao,sao->sa", self.probabilities, outcomes))

    def solve(self, horizon: int | None) -> Solution:
        return self._relative_value_iteration() if horizon is None else self._induction(horizon)

    def _induction(self, horizon: int) -> Solution:
        values = np.zeros((horizon + 1, len(self.start)))
        gaps = np.empty((horizon, *self.successors.shape[:2]), np.float32)
        for stage in reversed(range(horizon)):
            q = self.backup(values[stage + 1])
            values[stage] = q.max(axis=1)
            gaps[stage] = values[stage, :, None] - q
        return Solution(float(self.start @ values[0]), gaps, values[:-1])

    def _relative_value_iteration(self) -> Solution:
        bias = np.zeros(len(self.start))
        tolerance = 1e-9 * np.abs(self.rewards).max()
        for _ in range(MAX_SWEEPS):
            q = self.backup(bias)
            change = q.max(axis=1) - bias
            if np.ptp(change) <= tolerance:
                gaps = q.max(axis=1, keepdims=True) - q
                return Solution(float(change.mean()), gaps[None].astype(np.float32), bias[None])
            bias += (change - change[0]) / 2  # a half step converges on periodic chains too
        raise ValueError(
            "the best average reward does not settle on one value for all states, so regret is "
            "undefined: give the task a horizon"
        )
