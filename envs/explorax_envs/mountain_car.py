"""Mountain car (Moore 1990) with a sparse reward."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment

from explorax_envs import grid
from explorax_envs.settings import Horizon
from explorax_envs.spec import Spec
from explorax_envs.task import Step, TaskParams

LEFT, RIGHT, GOAL, TOP_SPEED = -1.2, 0.6, 0.5, 0.07
BINS = 16


@struct.dataclass
class CarState(environment.EnvState):
    time: jax.Array
    x: jax.Array
    velocity: jax.Array


@dataclass(frozen=True)
class MountainCar(grid.Pictured):
    """Rock an underpowered car out of a valley. The goal pays 1, and nothing else pays or costs.

    The usual -1 per step would make a value function that starts at 0 optimistic, and so explore
    for free. The symbols are position and velocity, scaled to [0, 1].
    """

    name = "mountain_car"

    observation: Literal["symbolic", "image"] = "symbolic"
    horizon: Horizon = 1000

    @cached_property
    def spec(self) -> Spec:
        return self.pictured_spec(3, self.horizon, continuous=self.observation == "symbolic")

    @property
    def places(self) -> tuple[int, int, int]:
        return 1, BINS, BINS

    def symbols(self, state: CarState, params: TaskParams) -> jax.Array:
        return jnp.stack([(state.x - LEFT) / (RIGHT - LEFT), (state.velocity / TOP_SPEED + 1) / 2])

    def _bins(self, state: CarState, params: TaskParams) -> jax.Array:
        return jnp.minimum(self.symbols(state, params) * BINS, BINS - 1).astype(jnp.int32)

    def image(self, state: CarState, params: TaskParams) -> jax.Array:
        """The car on the hill, under a speedometer."""
        column, speed = self._bins(state, params)
        x = jnp.linspace(LEFT, RIGHT, BINS)
        ground = jnp.round(9 - 5.5 * jnp.sin(3 * x)).astype(jnp.int32)
        return grid.painted(
            (jnp.arange(BINS)[:, None] >= ground, grid.WALL),
            (grid.mask((BINS, BINS), (ground[-1] - 1, BINS - 1)), grid.GOAL),
            (grid.mask((BINS, BINS), (0, speed)), grid.DEVICE),
            (grid.mask((BINS, BINS), (ground[column] - 1, column)), grid.AGENT),
        )

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, CarState]:
        x = jax.random.uniform(key, minval=-0.6, maxval=-0.4)
        state = CarState(time=jnp.int32(0), x=x, velocity=jnp.zeros(()))
        return self.observe(key, state, None, params), state

    def step_env(
        self, key: jax.Array, state: CarState, action: jax.Array, params: TaskParams
    ) -> Step:
        velocity = state.velocity + 0.001 * (action - 1) - 0.0025 * jnp.cos(3 * state.x)
        velocity = jnp.clip(velocity, -TOP_SPEED, TOP_SPEED)
        x = jnp.clip(state.x + velocity, LEFT, RIGHT)
        velocity = jnp.where(x == LEFT, jnp.maximum(velocity, 0), velocity)
        state, won = CarState(time=state.time + 1, x=x, velocity=velocity), x >= GOAL
        column, speed = self._bins(state, params)
        info = {"success": won, "place": (BINS - 1 - speed) * BINS + column}
        return self.observe(key, state, None, params), state, won.astype(jnp.float32), won, info
