"""Counts of an unknown finite MDP, and dynamic programming on a model made from them.

If the task declares that each state belongs to one stage, the tables hold one layer per stage
and a state is its position in the layer. Otherwise all stages share a single layer. Deep sea
therefore needs N x N x A x N counts, not (N^2)^2 x A.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from explorax.backend.indexing import add_at_index, get_entries
from explorax.core.agent import Transition
from explorax.core.component import Array, Tree
from explorax_envs.spec import Spec

MAX_SWEEPS = 10_000


def finite_need(spec: Spec) -> str | None:
    return None if spec.finite else "a task with finitely many states"


def unit_reward(spec: Spec, reward: Array) -> Array:
    """The reward, with its declared range mapped to [0, 1]."""
    assert spec.reward_range
    low, high = spec.reward_range
    return (reward - low) / ((high - low) or 1)


def unit_noise(spec: Spec) -> Array:
    """The declared reward noise, on the scale of `unit_reward`."""
    return unit_reward(spec, jnp.float32(spec.reward_noise)) - unit_reward(spec, jnp.float32(0))


def count_bonus(scale: float, rare: Array, left: Array, deviation: Array | float = 1.0) -> Array:
    """min(scale (deviation / sqrt(n) + left / n), left), given `rare` = 1 / sqrt(n)."""
    return jnp.minimum(scale * rare * (deviation + left * rare), left)


class Layout:
    """Where a state sits in the tables."""

    def __init__(self, spec: Spec, per_stage: bool = False) -> None:
        assert spec.finite
        self.horizon = spec.horizon or 1
        if spec.finite.layers:
            self.starts, self.sizes = np.array(spec.finite.layers[:-1]), np.diff(spec.finite.layers)
        else:
            self.sizes = np.full(self.horizon if per_stage else 1, spec.finite.states)
            self.starts = np.zeros_like(self.sizes)
        self.layers, self.width = len(self.sizes), int(self.sizes.max())
        self.layered = self.layers > 1
        self.shape = (self.layers, self.width, spec.actions)

    def layer(self, stage: Array) -> Array | int:
        return jnp.minimum(stage, self.layers - 1) if self.layered else 0

    def position(self, obs: Array, stage: Array) -> Array:
        if not self.layered:
            return obs
        return jnp.where(stage < self.layers, obs - jnp.asarray(self.starts)[self.layer(stage)], 0)

    @property
    def reachable(self) -> Array:
        """Which next positions exist, as [layer, 1, 1, position]."""
        sizes = np.append(self.sizes[1:], 1) if self.layered else self.sizes
        return jnp.asarray(np.arange(self.width) < sizes[:, None])[:, None, None]


class Counts(NamedTuple):
    moves: Array  # [layer, state, action, next state], int32
    mean_reward: Array  # [layer, state, action]

    @staticmethod
    def empty(layout: Layout) -> Counts:
        return Counts(jnp.zeros((*layout.shape, layout.width), jnp.int32), jnp.zeros(layout.shape))

    @property
    def visits(self) -> Array:
        return self.moves.sum(axis=-1).astype(jnp.float32)

    def frequencies(self, layout: Layout) -> Array:
        """The empirical transition model; uniform where a pair has never been tried."""
        moves = jnp.where(self.visits[..., None] > 0, self.moves, layout.reachable)
        return moves / moves.sum(axis=-1, keepdims=True)

    def add(self, layout: Layout, rollout: Transition) -> Counts:
        """Count a rollout. On a layered task it must begin at the start of an episode."""
        stage = jnp.arange(len(rollout.action))[:, None]
        pair = (layout.layer(stage), layout.position(rollout.obs, stage), rollout.action)
        moves = add_at_index(self.moves, (*pair, layout.position(rollout.next_obs, stage + 1)), 1)
        surprises = rollout.reward - get_entries(self.mean_reward, pair)
        surprise = add_at_index(jnp.zeros_like(self.mean_reward), pair, surprises)
        return Counts(moves, self.mean_reward + surprise / jnp.maximum(moves.sum(axis=-1), 1))


def expect(transitions: Array, values: Array) -> Array:
    """E[V(s')] for each pair. Not a matmul, which accelerators would round to 10 bits."""
    return (transitions * values).sum(axis=-1)


Backup = Callable[[Tree, Array, Array], Array]
"""(one layer of a model, the next stage's values, the stage) -> Q as [state, action]."""


def backward_induction(layout: Layout, model: Tree, backup: Backup, clip: bool = False) -> Array:
    """Q as [stage, state, action].

    `clip` caps V, not Q, at the steps left: capping Q would make ties everywhere.
    """

    def step(values: Array, stage: Array) -> tuple[Array, Array]:
        q = backup(jax.tree.map(lambda x: x[layout.layer(stage)], model), values, stage)
        values = q.max(axis=-1)
        return jnp.minimum(values, layout.horizon - stage) if clip else values, q

    return jax.lax.scan(step, jnp.zeros(layout.width), jnp.arange(layout.horizon), reverse=True)[1]


def relative_value_iteration(model: Tree, backup: Backup, start: Array, tolerance: Array) -> Array:
    """Q as [1, state, action], once a sweep changes all values alike to within `tolerance`."""
    model = jax.tree.map(lambda x: x[0], model)

    def sweep(loop: Tree) -> Tree:
        sweeps, values, _ = loop
        change = backup(model, values, jnp.int32(0)).max(axis=-1) - values
        values += (change - change[0]) / 2  # a half step converges on periodic chains too
        return sweeps + 1, values, jnp.ptp(change)

    _, values, _ = jax.lax.while_loop(
        lambda loop: (loop[2] > tolerance) & (loop[0] < MAX_SWEEPS),
        sweep,
        (0, start - start[0], jnp.float32(jnp.inf)),
    )
    return backup(model, values, jnp.int32(0))[None]
