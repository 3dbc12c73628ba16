"""Cart-pole swing-up with a sparse reward, as defined by bsuite (Osband et al. 2020)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment
from pydantic import Field

from explorax_envs import grid
from explorax_envs.pool import select
from explorax_envs.spec import Spec
from explorax_envs.task import Step, Task, TaskParams

POLE_MASS, TOTAL_MASS, HALF_LENGTH, GRAVITY, FORCE = 0.1, 1.1, 0.5, 9.8, 10.0
TICK, MOVE_COST, TRACK = 0.01, 0.1, 3.0
TICKS = 1001  # bsuite ends an episode once its summed float64 clock passes 10 s
GOOD_RETURN = 100


@struct.dataclass
class SwingupState(environment.EnvState):
    time: jax.Array
    ticks: jax.Array
    x: jax.Array
    velocity: jax.Array
    angle: jax.Array  # 0 is upright
    spin: jax.Array
    score: jax.Array  # this episode's sparse return so far


@dataclass(frozen=True)
class CartpoleSwingup(Task):
    """Swing a pole up and balance it. Moving costs, and only balancing pays.

    `difficulty` is bsuite's dial: level i pays when cos(angle) > i/20 and |x| < 1 - i/20.
    `action_repeat` holds each action for that many ticks and sums their rewards.
    `reward="dense"` replaces the sparse bonus with one that rises smoothly from 0 to 1 as the
    pole comes upright, still and central. Success is still judged on the sparse return.
    """

    name = "cartpole_swingup"

    difficulty: Annotated[int, Field(ge=0, le=19)] = 0
    action_repeat: Annotated[int, Field(ge=1, le=50)] = 1
    reward: Literal["sparse", "dense"] = "sparse"

    @cached_property
    def spec(self) -> Spec:
        return Spec(
            actions=3,
            obs_shape=(8,),
            obs_dtype=jnp.float32,
            continuous=True,
            horizon=-(-TICKS // self.action_repeat),
            reward_range=(-MOVE_COST * self.action_repeat, float(self.action_repeat)),
        )

    def observe(self, key: jax.Array, state: SwingupState, *unused: Any) -> jax.Array:
        centred, steady = self._centred_and_steady(state)
        return jnp.stack(
            [
                state.x / TRACK,
                state.velocity / TRACK,
                jnp.sin(state.angle),
                jnp.cos(state.angle),
                state.spin,
                state.ticks * (TICK / 10),
                jnp.where(centred, 1.0, -1.0),
                jnp.where(steady, 1.0, -1.0),
            ]
        )

    def render(self, state: SwingupState, params: TaskParams) -> jax.Array:
        up, across = jnp.meshgrid(
            jnp.linspace(1.2, -1.2, 60), jnp.linspace(-4, 4, 200), indexing="ij"
        )
        sin, cos, beside = jnp.sin(state.angle), jnp.cos(state.angle), across - state.x
        along, off = beside * sin + up * cos, beside * cos - up * sin
        return grid.painted(
            ((jnp.abs(up) < 0.03) & (jnp.abs(across) < TRACK), grid.WALL),
            ((jnp.abs(up) < 0.12) & (jnp.abs(beside) < 0.25), grid.DEVICE),
            ((jnp.abs(off) < 0.05) & (jnp.abs(along - HALF_LENGTH) < HALF_LENGTH), grid.AGENT),
        )

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, SwingupState]:
        x, velocity, tilt, spin = jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)
        zero = jnp.int32(0)
        state = SwingupState(
            time=zero,
            ticks=zero,
            x=x,
            velocity=velocity,
            angle=jnp.pi + tilt,
            spin=spin,
            score=jnp.float32(0),
        )
        return self.observe(key, state), state

    def step_env(
        self, key: jax.Array, state: SwingupState, action: jax.Array, params: TaskParams
    ) -> Step:
        def tick(state: SwingupState, _: None) -> tuple[SwingupState, jax.Array]:
            moved, reward = self._tick(state, action)
            over = _is_over(state)
            return select(over, state, moved), jnp.where(over, 0, reward)

        state, rewards = jax.lax.scan(tick, state, length=self.action_repeat)
        state = state.replace(time=state.time + 1)
        info = {"success": state.score > GOOD_RETURN}
        return self.observe(key, state), state, rewards.sum(), _is_over(state), info

    def _tick(self, state: SwingupState, action: jax.Array) -> tuple[SwingupState, jax.Array]:
        sin, cos = jnp.sin(state.angle), jnp.cos(state.angle)
        moment = POLE_MASS * HALF_LENGTH
        push = (FORCE * (action - 1) + moment * state.spin**2 * sin) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS)
        torque = (GRAVITY * sin - push * cos) / inertia
        state = state.replace(
            ticks=state.ticks + 1,
            x=state.x + TICK * state.velocity,
            velocity=state.velocity + TICK * (push - moment * torque * cos / TOTAL_MASS),
            angle=(state.angle + TICK * state.spin) % (2 * jnp.pi),
            spin=state.spin + TICK * torque,
        )
        height, cost = jnp.cos(state.angle), MOVE_COST * jnp.abs(action - 1)
        centred, steady = self._centred_and_steady(state)
        sparse = ((height > self.difficulty / 20) & centred & steady) - cost
        dense = (1 + height) * (1 + jnp.exp(-(state.x**2))) * (1 + jnp.exp(-(state.spin**2) / 10))
        reward = sparse if self.reward == "sparse" else dense / 8 - cost
        return state.replace(score=state.score + sparse), reward

    def _centred_and_steady(self, state: SwingupState) -> tuple[jax.Array, jax.Array]:
        return jnp.abs(state.x) < 1 - self.difficulty / 20, jnp.abs(state.spin) < 1


def _is_over(state: SwingupState) -> jax.Array:
    return (state.ticks >= TICKS) | (jnp.abs(state.x) > TRACK)
