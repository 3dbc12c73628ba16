"""The random disco maze (Badia et al. 2020), in which every observation is new."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from explorax_envs import grid
from explorax_envs.settings import Horizon
from explorax_envs.spec import Spec
from explorax_envs.task import Step, TaskParams

COLOURS = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 0.5, 0)], np.float32)


@struct.dataclass
class DiscoState(grid.GridState):
    position: jax.Array
    walls: jax.Array
    colours: jax.Array
    seen: jax.Array


@dataclass(frozen=True)
class DiscoMaze(grid.GridTask):
    """Wander a new maze each episode while its walls change colour at every step.

    Touching a wall ends the episode, and there is no reward. Only a representation that ignores
    what the agent cannot control can tell a new cell from an old one.
    """

    name = "disco_maze"

    size: grid.MazeSize = 21
    observation: Literal["symbolic", "image"] = "image"
    horizon: Horizon = 1000
    scored: bool = False
    """Pay for each cell new to the episode, so that the return is the share of the maze seen. To
    measure a bonus by it, train with `task_weight=0`."""

    @cached_property
    def spec(self) -> Spec:
        return self.pictured_spec(4, self.horizon, reward_range=(0.0, float(self.scored)))

    @property
    def places(self) -> tuple[int, int, int]:
        return 1, self.size, self.size

    def symbols(self, state: DiscoState, params: TaskParams) -> jax.Array:
        position = grid.one_hots((state.position[0], self.size), (state.position[1], self.size))
        shades = state.walls * (state.colours + 1) / len(COLOURS)
        return jnp.concatenate([position, shades.ravel()])

    def image(self, state: DiscoState, params: TaskParams) -> jax.Array:
        agent = grid.mask((self.size, self.size), state.position)
        return grid.painted((state.walls, jnp.asarray(COLOURS)[state.colours]), (agent, grid.AGENT))

    def _colours(self, key: jax.Array) -> jax.Array:
        return (jax.random.uniform(key, (self.size, self.size)) * len(COLOURS)).astype(jnp.int8)

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, DiscoState]:
        maze_key, start_key, colour_key = jax.random.split(key, 3)
        position = 2 * jax.random.randint(start_key, (2,), 0, self.size // 2) + 1
        state = DiscoState(
            time=jnp.int32(0),
            position=position,
            seen=grid.mask((self.size, self.size), position),
            walls=grid.draw_maze(maze_key, self.size),
            colours=self._colours(colour_key),
        )
        return self.observe(key, state, None, params), state

    def move(
        self, key: jax.Array, state: DiscoState, action: jax.Array, params: TaskParams
    ) -> Step:
        target = grid.moved(state.position, action)
        crashes = state.walls[*target]
        position = jnp.where(crashes, state.position, target)
        others = 2 * (self.size // 2) ** 2 - 2  # open cells besides the first
        reward = self.scored * ~state.seen[*position] / others
        state = state.replace(time=state.time + 1, position=position, colours=self._colours(key))
        state = state.replace(seen=state.seen | grid.mask((self.size, self.size), position))
        info = {"place": self.place(state)}
        return self.observe(key, state, None, params), state, reward, crashes, info
