"""One seed's environments, stepped together. The run loop reaches a task only through a pool."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Snapshot(NamedTuple):
    """Where each environment stands."""

    obs: jax.Array
    state: Any


class Outcome(NamedTuple):
    reached: Snapshot
    """The true successor, even where the episode has ended."""
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    info: dict[str, jax.Array]


def each(function: Callable[..., Any], *args: Any) -> Any:
    """`vmap` over the leading axis. An axis of one is dropped, which keeps slices as slices."""
    if len(jax.tree.leaves(args)[0]) > 1:
        return jax.vmap(function)(*args)
    result = function(*jax.tree.map(lambda x: x[0], args))
    return jax.tree.map(lambda x: jnp.expand_dims(x, 0), result)


def select(condition: jax.Array, yes: Any, no: Any) -> Any:
    """`where` over trees, along their leading axes. A leaf that both share costs nothing."""

    def pick(a: jax.Array, b: jax.Array) -> jax.Array:
        if a is b:
            return a
        spare = max(jnp.ndim(a), jnp.ndim(b)) - jnp.ndim(condition)
        return jnp.where(jnp.reshape(condition, jnp.shape(condition) + (1,) * spare), a, b)

    return jax.tree.map(pick, yes, no)


class Pool:
    """Copies of a pure-JAX environment, one per key. An emulator subclasses this with callbacks."""

    calls_host = False
    """Whether its methods have side effects outside JAX."""
    volatile = False
    """Whether episodes live outside the snapshots, so that a checkpoint cannot hold them."""

    def __init__(self, env: Any, params: Any) -> None:
        self.env, self.params = env, params

    def reset(self, keys: jax.Array) -> Snapshot:
        data = self.params.unless_steady(jax.random.key_data(keys), 0)
        keys = jax.random.wrap_key_data(data, impl=jax.random.key_impl(keys))
        return Snapshot(*each(lambda key: self.env.reset_env(key, self.params), keys))

    def step(self, keys: jax.Array, at: Snapshot, actions: jax.Array) -> Outcome:
        def one(key: jax.Array, state: Any, action: jax.Array) -> Outcome:
            obs, state, reward, terminated, info = self.env.step_env(
                key, state, action, self.params
            )
            terminated = jnp.asarray(terminated, bool)
            truncated = self.env.is_truncated(state, self.params) & ~terminated
            reward = jnp.asarray(reward, jnp.float32)
            return Outcome(Snapshot(obs, state), reward, terminated, truncated, info)

        outcome: Outcome = each(one, keys, at.state, actions)
        return outcome

    def restart(self, keys: jax.Array, at: Snapshot, ended: jax.Array) -> Snapshot:
        """Begin a new episode wherever one has ended."""
        restarted: Snapshot = select(ended, self.reset(keys), at)
        return restarted
