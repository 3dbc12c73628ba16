"""Small tasks with known answers, and shortcuts for calling agents directly."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments.environment import EnvState

import explorax
from explorax.core.agent import Transition
from explorax.engine import loop
from explorax_envs import Finite, Spec, Task

KEY = jax.random.key(0)

run = functools.partial(explorax.run, progress=False)


def bound(agent, task, steps=1000):
    return loop.bind(agent, task, task.default_params, steps)


def rollout(obs, action, reward, next_obs, terminated=False, truncated=False, extras=None):
    """One actor's steps, as [time, 1]."""
    length = len(action)

    def column(values, dtype=None):
        values = jnp.asarray(values, dtype)
        return (values if values.ndim else jnp.full(length, values))[:, None]

    flags = column(terminated, bool), column(truncated, bool)
    paid = column(reward, jnp.float32)
    return Transition(column(obs), column(action), paid, column(next_obs), *flags, extras)


def step(*fields, **flags):
    return jax.tree.map(lambda x: x[0, 0], rollout(*([field] for field in fields), **flags))


def run_to_budget(runner, agent, lane):
    rollout_length = loop.bind(agent, runner.task, lane.params, runner.steps).rollout_length

    def train(index, lane):
        return runner.train(agent, lane, index, runner.steps)

    return jax.lax.fori_loop(jnp.int32(0), jnp.int32(runner.steps // rollout_length), train, lane)


@functools.partial(jax.jit, static_argnums=0)
def _first_and_last(runner, agent, seed):
    first = runner.init(agent, seed)
    return first, run_to_budget(runner, agent, first)


def trained(agent, task, steps, seed=0):
    """The bound agent, and its lane at the start and after `steps` steps of each actor."""
    first, last = _first_and_last(loop.Loop(task, steps), agent, seed)
    return loop.bind(agent, task, first.params, steps), first, last


def moved(before, after):
    """For each array of a tree, whether it changed."""
    return jax.tree.leaves(jax.tree.map(lambda a, b: bool((a != b).any()), before, after))


def frequencies(draw, count=4000, options=None):
    """How often `draw(key)` gives each whole number."""
    draws = jax.jit(jax.vmap(draw))(jax.random.split(KEY, count))
    return np.bincount(draws, minlength=options or 0) / count


@struct.dataclass
class Clock(EnvState):
    cue: jax.Array = 0


@dataclass(frozen=True)
class Corridor(Task):
    """State 0, then state 1, whatever the action. Each step pays 1; the second ends it."""

    name = "corridor"

    terminates: bool = True

    @property
    def spec(self):
        return Spec(actions=2, finite=Finite(2), horizon=2, reward_range=(0, 1))

    def reset_env(self, key, params):
        return jnp.int32(0), Clock(time=jnp.int32(0))

    def step_env(self, key, state, action, params):
        time = state.time + 1
        return jnp.int32(1), state.replace(time=time), 1.0, (time == 2) & self.terminates, {}
