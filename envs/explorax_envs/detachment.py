"""Two long arms around a start: Ecoffet et al.'s (2019) picture of detachment."""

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


@struct.dataclass
class DetachmentState(grid.GridState):
    position: jax.Array


def spiral(size: int) -> list[tuple[int, int]]:
    """The cells of a corridor that winds inward from the top left of a square, inside its wall."""
    cells, sides = [(1, 1)], [size - 3, *np.repeat(np.arange(size - 3, 0, -2), 2)]
    for turn, side in enumerate(sides):
        down, right = grid.MOVES[(turn + 1) % 4]
        cells += [(cells[-1][0] + down * k, cells[-1][1] + right * k) for k in range(1, side + 1)]
    return cells


@dataclass(frozen=True)
class Detachment(grid.GridTask):
    """A spiral corridor on each side of the start. One, drawn per seed, ends in the goal.

    A bonus that has been used up near the start of an arm no longer leads back to its frontier.
    """

    name = "detachment"

    size: grid.MazeSize = 15
    observation: Literal["symbolic", "image", "index"] = "symbolic"
    horizon: Horizon | None = None
    """By default, twice an arm's length."""

    @cached_property
    def arm(self) -> np.ndarray:
        """The eastern one, as [cell, (row, column)]. The start is just west of it."""
        return np.array([(row, column + self.size - 1) for row, column in spiral(self.size)])

    @cached_property
    def walls(self) -> np.ndarray:
        walls = np.ones(self.places[1:], bool)
        walls[*self.arm.T] = walls[1, self.size - 1] = False
        return walls & walls[:, ::-1]

    @cached_property
    def spec(self) -> Spec:
        return self.pictured_spec(4, self.horizon or 2 * len(self.arm))

    @property
    def places(self) -> tuple[int, int, int]:
        return 1, self.size, 2 * self.size - 1

    @property
    def optimal_value(self) -> float | None:
        return None if self.horizon or self.sticky else 1.0

    def draw_instance(self, key: jax.Array) -> jax.Array:
        """The goal."""
        row, column = self.arm[-1]
        return jnp.array(
            [row, jnp.where(jax.random.bernoulli(key), column, self.places[2] - 1 - column)],
            jnp.int32,
        )

    def symbols(self, state: DetachmentState, params: TaskParams) -> jax.Array:
        return grid.one_hots(*zip(state.position, self.walls.shape, strict=True))

    def image(self, state: DetachmentState, params: TaskParams) -> jax.Array:
        return grid.painted(
            (self.walls, grid.WALL), (grid.mask(self.places[1:], state.position), grid.AGENT)
        )

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, DetachmentState]:
        state = DetachmentState(time=jnp.int32(0), position=jnp.array([1, self.size - 1]))
        return self.observe(key, state, None, params), state

    def move(
        self, key: jax.Array, state: DetachmentState, action: jax.Array, params: TaskParams
    ) -> Step:
        target = grid.moved(state.position, action)
        position = jnp.where(jnp.asarray(self.walls)[*target], state.position, target)
        state, won = (
            state.replace(time=state.time + 1, position=position),
            (position == params.instance).all(),
        )
        info = {"success": won, "place": self.place(state)}
        return self.observe(key, state, None, params), state, won.astype(jnp.float32), won, info
