"""The base of agents that count what happens in a finite MDP and plan on a model made from it."""

import functools
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.indexing import get_row
from explorax.core.agent import Agent, Transition
from explorax.core.component import Array, Key, Tree
from explorax.parts.planning import (
    Counts,
    Layout,
    backward_induction,
    expect,
    finite_need,
    relative_value_iteration,
    unit_reward,
)
from explorax.parts.policies import greedy


class StagedAgent(Agent):
    """Is greedy in `state.q[stage]`, and learns between episodes from rewards mapped to [0, 1]."""

    continuing: ClassVar[bool] = False
    """Whether it also runs on a task that never ends, which has a single stage."""

    @property
    def rollout_length(self) -> int:
        return self.spec.horizon or 1

    @property
    def layout(self) -> Layout:
        return Layout(self.spec)

    def unmet_need(self) -> str | None:
        spec = self.spec
        if not spec.finite:
            return finite_need(spec)
        if not (spec.fixed_length or (self.continuing and spec.horizon is None)):
            return "episodes of a fixed length" + ", or none" * self.continuing
        return None if spec.reward_range else "a task that declares its reward range"

    def act(self, key: Key, state: Tree, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        stage = t % self.rollout_length
        return carry, greedy(key, get_row(state.q, self.layout.position(obs, stage), stage))


class Plan(NamedTuple):
    counts: Counts
    q: Array  # [stage, state, action]
    replan_at: Array | None  # on a continuing task, the visits at which a pair ends the epoch


class Planner(StagedAgent):
    """Subclasses write `model`, and `backup` unless it is the plain one.

    An episodic task is solved by backward induction before each episode, and a continuing one by
    relative value iteration whenever some pair's count has doubled. Evaluation follows the plan
    that is optimal for the empirical model.
    """

    optimistic: ClassVar[bool] = False
    """Whether V is capped at the steps left."""

    per_stage: bool = False
    """Keep separate counts for each stage. Sharing them learns up to `horizon` times faster, and
    is right wherever the dynamics do not depend on the stage, as in all built-in tasks."""

    @property
    def layout(self) -> Layout:
        return Layout(self.spec, self.per_stage)

    @property
    def widest_block(self) -> int | None:
        """Epochs end at different times, and a block replans whenever any of its seeds does."""
        return None if self.spec.horizon else 16

    def model(self, key: Key, counts: Counts) -> Tree:
        """Arrays whose first axis is the layer."""
        raise NotImplementedError

    def draw_noise(self, key: Key) -> Tree:
        """Randomness for the backups of one plan, drawn at once because that is faster."""
        return None

    def backup(self, noise: Tree, model: Tree, values: Array, stage: Array) -> Array:
        """Q as [state, action], from one layer of the model and the next stage's values."""
        rewards, transitions = model
        return jnp.asarray(rewards + expect(transitions, values))

    def recorded_reward(self, key: Key, reward: Array) -> Array:
        return unit_reward(self.spec, reward)

    def plan(self, key: Key, counts: Counts, last: Array | None = None) -> Array:
        model_key, noise_key = jax.random.split(key)
        model = self.model(model_key, counts)
        backup = functools.partial(self.backup, self.draw_noise(noise_key))
        if self.spec.horizon:
            return backward_induction(self.layout, model, backup, self.optimistic)
        start = jnp.zeros(self.layout.width) if last is None else last[0].max(axis=-1)
        tolerance = 1 / jnp.sqrt(1 + counts.visits.sum())
        return relative_value_iteration(model, backup, start, tolerance)

    def init(self, key: Key) -> Plan:
        counts = Counts.empty(self.layout)
        replan_at = None if self.spec.horizon else jnp.ones(self.layout.shape, jnp.int32)
        return Plan(counts, self.plan(key, counts), replan_at)

    def learn(self, key: Key, state: Plan, rollout: Transition, t: Array) -> Plan:
        reward_key, plan_key = jax.random.split(key)
        rollout = rollout._replace(reward=self.recorded_reward(reward_key, rollout.reward))
        counts = state.counts.add(self.layout, rollout)
        if state.replan_at is None:
            return Plan(counts, self.plan(plan_key, counts), None)
        visits = counts.moves.sum(axis=-1)

        def replan(epoch: tuple[Array, Array]) -> tuple[Array, Array]:
            return self.plan(plan_key, counts, epoch[0]), visits + jnp.clip(visits, 1, 2**26)

        # A loop and not a `cond`: under vmap it is skipped unless some seed's epoch is over.
        epoch = jax.lax.while_loop(
            lambda epoch: (visits >= epoch[1]).any(), replan, (state.q, state.replan_at)
        )
        return Plan(counts, *epoch)

    def exploit(self, state: Plan) -> Plan:
        model = (state.counts.mean_reward, state.counts.frequencies(self.layout))
        q = backward_induction(self.layout, model, lambda m, values, _: m[0] + expect(m[1], values))
        return state._replace(q=q)
