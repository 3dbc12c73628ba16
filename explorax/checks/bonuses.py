"""The checks of a bonus."""

import functools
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
from explorax.core.agent import Agent, Transition
from explorax.core.bonus import Bonus
from explorax.core.component import Array, Key
from explorax.experiment.cells import unmet_need
from explorax.parts.intrinsic import Intrinsic
from explorax_envs import Finite, KeyDoor, MountainCar, Spec, Task

STATES, LAP, LAPS, SEEDS = 6, 8, 600, 8
FALL = 0.8
"""A bonus has decayed if it is at most this share of what it was."""
SPECS = (
    Spec(2, (STATES,), jnp.float32, unit_obs=True, horizon=40, steps=LAP * LAPS),
    Spec(2, finite=Finite(STATES), horizon=40, steps=LAP * LAPS),
    Spec(2, (STATES, STATES, 1), jnp.float32, unit_obs=True, horizon=40, steps=LAP * LAPS),
)


def shapes(bonus: Bonus) -> None:
    """shapes and dtypes"""

    def calls(bonus: Bonus) -> None:
        own, key = _bound(bonus), jax.random.key(0)
        state, memory, steps = own.init(key), own.empty_memory(), _lap(own.spec).flatten()
        recorded, notes = own.record(key, state, steps)
        step = jax.tree.map(lambda x: x[0], steps._replace(extras=notes))
        remembered, reward = own.reward(key, state, memory, step)
        if (shape := None if reward is None else jnp.shape(reward)) != ():
            raise Failure(f"reward must give one number for a step, not {shape}")
        after = {"record": recorded, "train": own.train(key, state, steps)}
        for name, new in after.items():
            same_layout(state, new, f"in {name}, the state")
        same_layout(memory, remembered, "in reward, the memory")

    with traced_settings():
        jax.eval_shape(calls, bonus)


def keys(bonus: Bonus) -> None:
    """each key is used once"""
    own, key = _bound(bonus), jax.random.key(0)
    state, steps = own.init(key), _lap(own.spec).flatten()
    step = jax.tree.map(lambda x: x[0], steps._replace(extras=own.record(key, state, steps)[1]))
    uses_keys_once(own.init, "init")
    uses_keys_once(own.record, "record", state, steps)
    uses_keys_once(own.train, "train", state, steps)
    uses_keys_once(own.reward, "reward", state, own.empty_memory(), step)


def finite(bonus: Bonus) -> None:
    """no NaN"""
    if not all(jnp.isfinite(paid).all() for paid in _history(bonus)):
        raise Failure("a bonus was NaN or infinite; look for 1 / 0 or log(0) on a first visit")


def decays(bonus: Bonus) -> None:
    """falls on states seen again and again"""
    laps = _history(bonus)[0].mean(axis=0)
    if _bound(bonus).empty_memory() is not None:  # within an episode: a lap's second round
        early, late = laps[:, :3].mean(), laps[:, -3:].mean()
    else:
        early, late = laps[:10].mean(axis=1).max(), laps[-10:].mean()
    if not late < early - (1 - FALL) * abs(early):
        raise Failure(f"does not decay: it went from {early:.3g} to {late:.3g}; is its state kept?")


def prefers_the_new(bonus: Bonus) -> None:
    """pays more for a new state than an old one"""
    laps, new = _history(bonus)
    if not new.mean() > laps[:, -10:, -3:].mean():
        raise Failure(
            f"a new state got {new.mean():.3g}, and old ones {laps[:, -10:, -3:].mean():.3g}"
        )


def in_learners(bonus: Bonus) -> None:
    """runs with ppo and dqn"""
    agents = [registry.make_agent(name).replace(bonus=bonus) for name in ("ppo", "dqn")]
    all_ok(played(agents, _find_task(agents[0]), 1024, seeds=1))


def check_rewrites(bonus: Bonus) -> None:
    """the optimised loop equals the plain one"""
    agent = registry.make_agent("dqn").replace(bonus=bonus)
    compare_rewritten_loop(agent, _find_task(agent))


def _find_task(agent: Agent) -> Task:
    tasks = (KeyDoor(), KeyDoor(observation="index"), KeyDoor(observation="image"), MountainCar())
    return next(task for task in tasks if not unmet_need(agent, task))


def _bound(bonus: Bonus) -> Bonus:
    for spec in SPECS:
        if not bonus.bind(spec).unmet_need():
            return bonus.bind(spec)
    raise Failure(
        f"it accepts no vectors, indices or images: it needs {bonus.bind(SPECS[0]).unmet_need()}"
    )


def _lap(spec: Spec, states: Any = None) -> Transition:
    """One actor's episode. By default, twice round states 0 to 3."""
    states = jnp.arange(LAP + 1) % 4 if states is None else states
    obs = states if spec.finite else jax.nn.one_hot(states, STATES)
    obs = obs[:, :, None, None] * obs[:, None, :, None] if len(spec.obs_shape) == 3 else obs
    last = jnp.arange(LAP) == LAP - 1
    steps = Transition(obs[:-1], states[1:] % 2, jnp.zeros(LAP), obs[1:], last & False, last)
    lap: Transition = jax.tree.map(lambda x: x[:, None], steps)
    return lap


@functools.lru_cache(maxsize=1)
def _history(bonus: Bonus) -> tuple[Array, Array]:
    """What each step of each lap was paid, and then two steps to new states; for several seeds."""
    own = _bound(bonus)
    lap, detour = _lap(own.spec), _lap(own.spec, jnp.array([0, 1, 2, 3, 4, 5, 0, 1, 2]))

    def seed(key: Key) -> tuple[Array, Array]:
        def one(intrinsic: Intrinsic, key: Key) -> tuple[Intrinsic, Array]:
            absorb_key, train_key = jax.random.split(key)
            intrinsic, raw = intrinsic.absorb(absorb_key, own, lap)
            return intrinsic.train(train_key, own, lap.flatten()), raw[:, 0]

        keys = jax.random.split(key, LAPS + 2)
        intrinsic, laps = jax.lax.scan(one, Intrinsic.init(keys[0], own, LAP), keys[2:])
        return laps, intrinsic.absorb(keys[1], own, detour)[1][3:5, 0]

    history: tuple[Array, Array] = jax.lax.map(seed, jax.random.split(jax.random.key(0), SEEDS))
    return history


CHECKS = (shapes, keys, finite, decays, prefers_the_new, in_learners, check_rewrites)
