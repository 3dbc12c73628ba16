"""The checks of a task."""

from typing import Any

import jax
import jax.numpy as jnp

from explorax import registry
from explorax.checks.findings import (
    Failure,
    all_ok,
    played,
    same_layout,
    traced_settings,
    uses_keys_once,
)
from explorax.checks.rewrites import compare_rewritten_loop
from explorax_envs import Task

STEPS = 2000


def shapes(task: Task) -> None:
    """shapes and dtypes"""

    def calls(key: jax.Array) -> None:
        spec, params = task.spec, task.draw(key)
        first, state = jax.tree.map(jnp.asarray, task.reset_env(key, params))
        obs, after, *scalars, info = jax.tree.map(
            jnp.asarray, task.step_env(key, state, jnp.int32(0), params)
        )
        for name, own in (("reset_env", first), ("step_env", obs)):
            same_layout(spec.blank_obs(), own, f"from the spec to {name}, the observation")
        same_layout(state, after, "from reset_env to step_env, the state")
        if len(scalars) != 2 or any(x.shape for x in scalars) or not isinstance(info, dict):
            raise Failure("step_env must return obs, state, one reward, one flag and a dict")
        if task.places and "place" not in info:
            raise Failure("a task with `places` must give info['place']")

    with traced_settings():
        jax.eval_shape(calls, jax.random.key(0))


def keys(task: Task) -> None:
    """each key is used once"""
    params = task.default_params
    uses_keys_once(task.draw_instance, "draw_instance")
    uses_keys_once(lambda key: task.reset_env(key, params), "reset_env")
    state = task.reset_env(jax.random.key(0), params)[1]
    uses_keys_once(lambda key: task.step_env(key, state, jnp.int32(0), params), "step_env")


def ranges(task: Task) -> None:
    """no NaN, and values within what the spec declares"""
    spec, (obs, rewards, _) = task.spec, _random_steps(task)
    if not (jnp.isfinite(obs).all() and jnp.isfinite(rewards).all()):
        raise Failure("an observation or a reward was NaN or infinite")
    top = (
        spec.finite.states - 1
        if spec.finite
        else 1
        if spec.unit_obs and obs.dtype != jnp.uint8
        else None
    )
    if top is not None and not 0 <= obs.min() <= obs.max() <= top:
        raise Failure(f"observations ran from {obs.min()} to {obs.max()}, not within 0 to {top}")
    low, high = spec.reward_range or (-jnp.inf, jnp.inf)
    if not spec.reward_noise and not low - 1e-6 <= rewards.min() <= rewards.max() <= high + 1e-6:
        raise Failure(f"rewards ran from {rewards.min()} to {rewards.max()}, outside reward_range")


def endings(task: Task) -> None:
    """episodes end when the spec says"""
    spec, ended = task.spec, _random_steps(task)[2]
    lengths = jnp.diff(jnp.flatnonzero(jnp.append(ended, True)), prepend=-1)
    if spec.horizon is None and ended.any():
        raise Failure("an episode ended, so the spec needs a horizon")
    if spec.horizon and lengths.max() > spec.horizon + (lengths[-1] == lengths.max()):
        raise Failure("an episode outlasted the horizon; step_env must add 1 to state.time")
    if spec.fixed_length and jnp.any(lengths[:-1] != spec.horizon):
        raise Failure("an episode ended early, but the spec says fixed_length")


def with_agents(task: Task) -> None:
    """runs with random and dqn"""
    all_ok(played(["random", "dqn"], task, 300, seeds=2))


def check_rewrites(task: Task) -> None:
    """the optimised loop equals the plain one"""
    compare_rewritten_loop(registry.make_agent("random"), task)


def _random_steps(task: Task) -> Any:
    params = task.default_params

    def step(state: Any, key: jax.Array) -> Any:
        action_key, step_key = jax.random.split(key)
        action = jax.random.randint(action_key, (), 0, task.spec.actions)
        _, state, reward, terminated, truncated, info = task.step(step_key, state, action, params)
        return state, (info["final_observation"], reward, terminated | truncated)

    keys = jax.random.split(jax.random.key(0), max(STEPS, min(2 * (task.spec.horizon or 0), 10**5)))
    return jax.lax.scan(step, task.reset(keys[0], params)[1], keys[1:])[1]


CHECKS = (shapes, keys, ranges, endings, with_agents, check_rewrites)
