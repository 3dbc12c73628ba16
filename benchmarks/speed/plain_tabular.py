"""Tabular agents on RiverSwim as a competent user would write them: one scan, for vmap."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cases import Case
from explorax_envs import RiverSwim

S, A, H = 6, 2, 20


def _tables() -> tuple[jax.Array, jax.Array, jax.Array]:
    task, moves = RiverSwim(), np.zeros((S, A, S))
    state, action, _ = np.indices(task.mdp.successors.shape)
    np.add.at(moves, (state, action, task.mdp.successors), task.mdp.probabilities)
    cumulative = jnp.asarray(moves.cumsum(axis=-1)[..., :-1])
    return cumulative, jnp.asarray(task.mdp.rewards[..., 0]), jnp.asarray(task.solution.gaps)


CUMULATIVE, REWARDS, GAPS = _tables()


def _move(key: jax.Array, state: jax.Array, action: jax.Array) -> jax.Array:
    return jnp.sum(jax.random.uniform(key) >= CUMULATIVE[state, action])


def _argmax(key: jax.Array, q: jax.Array) -> jax.Array:
    return jnp.argmax(jnp.where(q == q.max(), jax.random.uniform(key, (A,)), -1))


def q_learning(case: Case, key: jax.Array) -> jax.Array:
    def step(loop: Any, t: jax.Array) -> tuple[Any, None]:
        key, q, state, totals = loop
        key, explore_key, action_key, move_key = jax.random.split(key, 4)
        explore = jax.random.uniform(explore_key) < 0.1
        action = _argmax(action_key, jnp.where(explore, 0, q[state]))
        reward, following = REWARDS[state, action], _move(move_key, state, action)
        q = q.at[state, action].add(0.1 * (reward + 0.95 * q[following].max() - q[state, action]))
        totals += jnp.stack([reward, GAPS[t % H, state, action]])
        return (key, q, jnp.where(t % H == H - 1, 0, following), totals), None

    start = (key, jnp.zeros((S, A)), jnp.int32(0), jnp.zeros(2))
    totals: jax.Array = jax.lax.scan(step, start, jnp.arange(case.steps))[0][-1]
    return totals[0] / case.steps


def planner(case: Case, key: jax.Array) -> jax.Array:
    """PSRL or UCBVI."""

    def plan(key: jax.Array, counts: jax.Array, paid: jax.Array) -> jax.Array:
        visits = counts.sum(axis=-1)
        n = jnp.maximum(visits, 1)
        if case.agent == "psrl":
            move_key, reward_key = jax.random.split(key)
            moves = jax.random.dirichlet(move_key, counts + 1 / S)
            rewards = jax.random.beta(reward_key, 1 + paid, 1 + visits - paid)
        else:
            moves = jnp.where(visits[..., None] > 0, counts / n[..., None], 1 / S)
            rewards = paid / n

        def backup(values: jax.Array, left: jax.Array) -> tuple[jax.Array, jax.Array]:
            q = rewards + moves @ values
            if case.agent == "ucbvi":
                q += jnp.minimum(1 / jnp.sqrt(n) + left / n, left)
            return jnp.minimum(q.max(axis=-1), left), q

        return jax.lax.scan(backup, jnp.zeros(S), H - jnp.arange(H), reverse=True)[1]

    def episode(loop: Any, key: jax.Array) -> tuple[Any, None]:
        counts, paid, totals = loop
        plan_key, steps_key, round_key = jax.random.split(key, 3)

        def step(state: jax.Array, x: Any) -> tuple[jax.Array, Any]:
            action = _argmax(x[0][0], x[1][state])
            following = _move(x[0][1], state, action)
            return following, (state, action, following)

        inputs = (jax.random.split(steps_key, (H, 2)), plan(plan_key, counts, paid))
        states, actions, following = jax.lax.scan(step, jnp.int32(0), inputs)[1]
        rewards = REWARDS[states, actions]
        totals += jnp.stack([rewards.sum(), GAPS[jnp.arange(H), states, actions].sum()])
        seen = jax.random.bernoulli(round_key, rewards) if case.agent == "psrl" else rewards
        counts = counts.at[states, actions, following].add(1)
        return (counts, paid.at[states, actions].add(seen), totals), None

    start = (jnp.zeros((S, A, S)), jnp.zeros((S, A)), jnp.zeros(2))
    totals: jax.Array = jax.lax.scan(episode, start, jax.random.split(key, case.steps // H))[0][-1]
    return totals[0] / case.steps
