"""What the grid tasks share: moves, mazes, and two ways of showing a grid to an agent."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment
from pydantic import AfterValidator, Field

from explorax_envs.settings import Probability
from explorax_envs.spec import Finite, Spec
from explorax_envs.task import Step, Task, TaskParams

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1), (0, 0)])
"""Up, right, down, left, and stay, as (row, column)."""

FLOOR, WALL, AGENT = (0.0, 0.0, 0.0), (0.5, 0.5, 0.5), (1.0, 1.0, 1.0)
GOAL, HAZARD, KEY, DEVICE = (0.0, 1.0, 0.0), (1.0, 0.0, 0.0), (1.0, 1.0, 0.0), (0.0, 0.5, 1.0)


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("should be odd")
    return size


MazeSize = Annotated[int, Field(ge=5, le=101), AfterValidator(_odd)]


def moved(position: jax.Array, action: jax.Array) -> jax.Array:
    return position + jnp.asarray(MOVES, jnp.int32)[action]


def mask(shape: tuple[int, int], position: Any) -> jax.Array:
    return jnp.outer(jnp.arange(shape[0]) == position[0], jnp.arange(shape[1]) == position[1])


def painted(*layers: tuple[Any, Any]) -> jax.Array:
    """An RGB image in [0, 1], from (mask, colour) pairs. Later layers cover earlier ones."""
    image = jnp.asarray(FLOOR)
    for where, colour in layers:
        image = jnp.where(where[..., None], jnp.asarray(colour), image)
    return image


def one_hots(*pairs: tuple[Any, int]) -> jax.Array:
    return jnp.concatenate([jax.nn.one_hot(value, size) for value, size in pairs])


def draw_maze(key: jax.Array, size: int) -> jax.Array:
    """Walls of a maze with one path between any two cells. `size` is odd.

    Each cell at odd coordinates opens to the north or the west (the binary tree method), so the
    whole maze is drawn at once, and all paths lead to (1, 1).
    """
    cells = size // 2
    row, column = np.indices((cells, cells))
    north = (jax.random.bernoulli(key, shape=(cells, cells)) | (column == 0)) & (row > 0)
    west = ~north & (column > 0)
    closed = jnp.ones_like(north)
    blocks = jnp.stack([jnp.stack([closed, ~north], -1), jnp.stack([~west, ~closed], -1)], 1)
    return jnp.pad(blocks.reshape(size - 1, size - 1), (0, 1), constant_values=True)


@dataclass(frozen=True, eq=False)
class Pictured(Task):
    """A task that shows itself as symbols or as a small image, as its `observation` says."""

    def symbols(self, state: Any, params: TaskParams) -> jax.Array:
        raise NotImplementedError

    def image(self, state: Any, params: TaskParams) -> jax.Array:
        raise NotImplementedError

    def place(self, state: Any) -> jax.Array:
        """Its flat index on the map. By default, of `state.position`."""
        assert self.places
        return jnp.asarray(state.position[0] * self.places[2] + state.position[1])

    def render(self, state: Any, params: TaskParams) -> jax.Array:
        return self.image(state, params)

    def observe(self, key: jax.Array, state: Any, action: Any, params: TaskParams) -> jax.Array:
        kind = vars(self)["observation"]
        if kind == "index":
            return self.place(state)
        return self.image(state, params) if kind == "image" else self.symbols(state, params)

    @cached_property
    def obs_shape(self) -> tuple[int, ...]:
        def first_obs(key: jax.Array) -> Any:
            return self.reset_env(key, TaskParams(instance=self.draw_instance(key)))[0]

        return tuple(jax.eval_shape(lambda: first_obs(jax.random.key(0))).shape)

    def pictured_spec(self, actions: int, horizon: int, **facts: Any) -> Spec:
        facts.setdefault("reward_range", (0.0, 1.0))
        if self.places and vars(self)["observation"] == "index":
            return Spec(actions, finite=Finite(math.prod(self.places)), horizon=horizon, **facts)
        return Spec(actions, self.obs_shape, jnp.float32, unit_obs=True, horizon=horizon, **facts)


@struct.dataclass
class GridState(environment.EnvState):
    time: jax.Array
    action: Any = struct.field(default=np.int32(0), kw_only=True)
    """The last one that took effect."""


@dataclass(frozen=True, eq=False)
class GridTask(Pictured):
    """Subclasses write `move` in place of `step_env`."""

    sticky: Probability = field(default=0.0, kw_only=True)
    """The chance that a step repeats the last action, whatever the agent chose."""

    def move(self, key: jax.Array, state: Any, action: jax.Array, params: TaskParams) -> Step:
        raise NotImplementedError

    def step_env(self, key: jax.Array, state: Any, action: jax.Array, params: TaskParams) -> Step:
        if self.sticky:
            key, sticky_key = jax.random.split(key)
            chance = params.unless_steady(self.sticky * (state.time > 0), 0)
            action = jnp.where(jax.random.uniform(sticky_key) < chance, state.action, action)
        obs, state, reward, terminated, info = self.move(key, state, action, params)
        return obs, state.replace(action=jnp.int32(action)), reward, terminated, info
