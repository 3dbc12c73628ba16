"""A maze with a screen of noise that the agent can switch (Schmidhuber 2010; Burda et al. 2019)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import jax
import jax.numpy as jnp
from flax import struct

from explorax_envs import grid
from explorax_envs.settings import Horizon
from explorax_envs.spec import Spec
from explorax_envs.task import Step, TaskParams

START, TV, SWITCH = (1, 1), (1, 3), 4


@struct.dataclass
class NoisyTVState(grid.GridState):
    position: jax.Array
    screen: jax.Array  # [size, 3]


@dataclass(frozen=True)
class NoisyTV(grid.GridTask):
    """Find the far corner of a maze, past a TV whose every channel is fresh noise.

    The screen is visible from the TV's cell, two steps from the start, and the fifth action
    switches the channel there. With `tv=false` the screen stays dark. The maze is drawn per seed.
    """

    name = "noisy_tv"

    size: grid.MazeSize = 13
    tv: bool = True
    observation: Literal["symbolic", "image"] = "symbolic"
    horizon: Horizon = 100

    @cached_property
    def spec(self) -> Spec:
        return self.pictured_spec(5, self.horizon)

    @property
    def places(self) -> tuple[int, int, int]:
        return 1, self.size, self.size

    @property
    def optimal_value(self) -> float | None:
        return None if self.sticky else float(self.horizon >= 2 * (self.size - 3))

    def draw_instance(self, key: jax.Array) -> jax.Array:
        return grid.draw_maze(key, self.size)

    def _seen(self, state: NoisyTVState) -> jax.Array:
        return state.screen * (_at_tv(state.position) & self.tv)

    def symbols(self, state: NoisyTVState, params: TaskParams) -> jax.Array:
        position = grid.one_hots((state.position[0], self.size), (state.position[1], self.size))
        return jnp.concatenate([position, self._seen(state).ravel()])

    def image(self, state: NoisyTVState, params: TaskParams) -> jax.Array:
        """The maze, with the screen as one more row."""
        shape = (self.size, self.size)
        maze = grid.painted(
            (params.instance, grid.WALL),
            (grid.mask(shape, TV), grid.DEVICE),
            (grid.mask(shape, (self.size - 2, self.size - 2)), grid.GOAL),
            (grid.mask(shape, state.position), grid.AGENT),
        )
        return jnp.concatenate([maze, self._seen(state)[None]])

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, NoisyTVState]:
        screen = jnp.zeros((self.size, 3))
        state = NoisyTVState(time=jnp.int32(0), position=jnp.array(START), screen=screen)
        return self.observe(key, state, None, params), state

    def move(
        self, key: jax.Array, state: NoisyTVState, action: jax.Array, params: TaskParams
    ) -> Step:
        target = grid.moved(state.position, action)
        position = jnp.where(params.instance[*target], state.position, target)
        channel = jax.random.bernoulli(key, shape=state.screen.shape)
        screen = jnp.where(_at_tv(position) & (action == SWITCH), channel, state.screen)
        state = NoisyTVState(time=state.time + 1, position=position, screen=screen)
        won = (position == self.size - 2).all()
        info = {"success": won, "place": self.place(state), "at_tv": _at_tv(position)}
        return self.observe(key, state, None, params), state, won.astype(jnp.float32), won, info


def _at_tv(position: jax.Array) -> jax.Array:
    return (position == jnp.array(TV)).all()
