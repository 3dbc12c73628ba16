"""Any gymnax environment with discrete actions, as a task."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment, spaces

from explorax_envs.spec import Finite, Spec
from explorax_envs.task import Step, Task, TaskParams, digest


@dataclass(frozen=True, eq=False)
class GymnaxTask(Task):
    """A gymnax environment under fixed params. It has no oracle, so only reward is scored."""

    env: environment.Environment = field(metadata={"setting": False})
    params: Any = field(default=None, metadata={"setting": False})
    env_id: str | None = field(default=None, metadata={"setting": False})

    def __post_init__(self) -> None:
        if self.params is None:
            object.__setattr__(self, "params", self.env.default_params)
        object.__setattr__(self, "name", f"gymnax/{self.env_id or self.env.name}")
        object.__setattr__(self, "version", f"gymnax {metadata.version('gymnax')}")
        if not isinstance(self.env.action_space(self.params), spaces.Discrete):
            raise ValueError(f"{self.name} does not have discrete actions")

    @property
    def fingerprint(self) -> str:
        built_with = {k: v for k, v in vars(self.env).items() if _is_data(v)}
        return digest(built_with, vars(self.params))

    @cached_property
    def spec(self) -> Spec:
        obs, _ = jax.eval_shape(lambda: self.env.reset_env(jax.random.key(0), self.params))
        space = self.env.observation_space(self.params)
        indexed = isinstance(space, spaces.Discrete) and obs.shape == ()
        return Spec(
            actions=int(self.env.action_space(self.params).n),
            obs_shape=obs.shape,
            obs_dtype=jnp.int32 if indexed else jnp.float32,
            finite=Finite(int(space.n)) if indexed else None,
            unit_obs=len(obs.shape) == 3
            and bool(np.min(space.low) == 0 and np.max(space.high) == 1),
            continuous=len(obs.shape) == 1,
            horizon=int(self.params.max_steps_in_episode),
        )

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, Any]:
        obs, state = self.env.reset_env(key, self.params)
        return jnp.asarray(obs, self.spec.obs_dtype), state

    def step_env(self, key: jax.Array, state: Any, action: jax.Array, params: TaskParams) -> Step:
        obs, state, reward, terminated, _ = self.env.step_env(key, state, action, self.params)
        obs = jnp.asarray(obs, self.spec.obs_dtype)
        return obs, state, jnp.reshape(reward, ()), jnp.reshape(terminated, ()), {}

    def is_truncated(self, state: Any, params: TaskParams) -> jax.Array:
        return jnp.reshape(self.env.is_truncated(state, self.params), ())


def _is_data(value: Any) -> bool:
    return all(
        isinstance(leaf, jax.Array | np.ndarray | int | float | str)
        for leaf in jax.tree.leaves(value)
    )
