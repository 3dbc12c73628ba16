"""A small Montezuma's Revenge: rooms, keys, doors and hazards, with a reward only at the end."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from pydantic import Field

from explorax_envs import grid
from explorax_envs.settings import Horizon, Whole
from explorax_envs.spec import Spec
from explorax_envs.task import Step, TaskParams


class Layout(NamedTuple):
    keys: jax.Array  # [room, (row, column)]
    doors: jax.Array  # [room]: the row of the door in its east wall
    hazards: jax.Array  # [room, row, column]


@struct.dataclass
class KeyDoorState(grid.GridState):
    room: jax.Array
    position: jax.Array
    has_key: jax.Array
    layout: Layout | None  # if it changes between episodes


@dataclass(frozen=True)
class KeyDoor(grid.GridTask):
    """Fetch each room's key and unlock its door, past hazards. The last door pays 1.

    The agent sees one room at a time, and a door shuts behind it. A hazard ends the episode.
    Hazards stand only where row and column are both odd, so no layout blocks the way. Keys lie in
    a room's western half, away from its door. `layout` is drawn per seed, or per episode.
    """

    name = "key_door"

    rooms: Annotated[int, Field(ge=1, le=32)] = 3
    size: Annotated[int, Field(ge=3, le=31)] = 5
    hazards: Whole = 1
    layout: Literal["fixed", "episode"] = "fixed"
    observation: Literal["symbolic", "image", "index"] = "symbolic"
    horizon: Horizon | None = None
    """By default 6 x size steps for each room."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hazards > self._spots**2:
            raise ValueError(f"key_door.size={self.size} has room for {self._spots**2} hazards")
        if self.observation == "index" and self.layout == "episode":
            raise ValueError("key_door.observation=index cannot show key_door.layout=episode")

    @property
    def _spots(self) -> int:
        return (self.size - 1) // 2

    @cached_property
    def spec(self) -> Spec:
        return self.pictured_spec(4, self.horizon or 6 * self.size * self.rooms)

    @property
    def places(self) -> tuple[int, int, int]:
        return 2, self.size, self.rooms * self.size

    @property
    def optimal_value(self) -> float | None:
        return None if self.horizon or self.sticky else 1.0

    def _draw_layout(self, key: jax.Array) -> Layout:
        cells_key, hazards_key = jax.random.split(key)
        size, spots = self.size, self._spots
        highs = jnp.array([[size], [(size + 3) // 4], [size]])
        rows, columns, doors = jax.random.randint(cells_key, (3, self.rooms), 0, highs)
        ranks = jax.random.uniform(hazards_key, (self.rooms, spots**2))
        chosen = (ranks[..., None] > ranks[:, None]).sum(axis=-1) < self.hazards
        odd = slice(1, 2 * spots, 2)
        hazards = jnp.zeros((self.rooms, size, size), bool)
        hazards = hazards.at[:, odd, odd].set(chosen.reshape(-1, spots, spots))
        return Layout(jnp.stack([rows, 2 * columns], axis=1), doors, hazards)

    def draw_instance(self, key: jax.Array) -> Layout | None:
        return self._draw_layout(key) if self.layout == "fixed" else None

    def _room(self, state: KeyDoorState, params: TaskParams) -> Layout:
        return Layout(*(part[state.room] for part in state.layout or params.instance))

    def place(self, state: KeyDoorState) -> jax.Array:
        row, column = state.position[0], state.room * self.size + state.position[1]
        return (state.has_key * self.size + row) * self.places[2] + column

    def symbols(self, state: KeyDoorState, params: TaskParams) -> jax.Array:
        room, size = self._room(state, params), self.size
        own = [(state.room, self.rooms), (jnp.int32(state.has_key), 2)]
        own += [(state.position[0], size), (state.position[1], size)]
        if self.layout == "fixed":
            return grid.one_hots(*own)
        things = grid.one_hots(*own, (room.keys[0], size), (room.keys[1], size), (room.doors, size))
        return jnp.concatenate([things, room.hazards[1:-1:2, 1:-1:2].ravel()])

    def image(self, state: KeyDoorState, params: TaskParams) -> jax.Array:
        """The room in its walls. The north wall spells the room's number in binary."""
        room, side = self._room(state, params), self.size + 2
        shape = (side, side)
        number = jnp.zeros(shape, bool).at[0, :5].set(state.room >> jnp.arange(5) & 1 == 1)
        return grid.painted(
            (jnp.pad(jnp.zeros((self.size, self.size), bool), 1, constant_values=True), grid.WALL),
            (number, grid.DEVICE),
            (jnp.pad(room.hazards, 1), grid.HAZARD),
            (grid.mask(shape, (room.doors + 1, side - 1)), grid.GOAL),
            (grid.mask(shape, jnp.where(state.has_key, side - 1, room.keys + 1)), grid.KEY),
            (grid.mask(shape, state.position + 1), grid.AGENT),
        )

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, KeyDoorState]:
        state = KeyDoorState(
            time=jnp.int32(0),
            room=jnp.int32(0),
            position=jnp.array([0, self.size - 1]),
            has_key=jnp.bool_(False),
            layout=self._draw_layout(key) if self.layout == "episode" else None,
        )
        return self.observe(key, state, None, params), state

    def move(
        self, key: jax.Array, state: KeyDoorState, action: jax.Array, params: TaskParams
    ) -> Step:
        room, target = self._room(state, params), grid.moved(state.position, action)
        unlocks = state.has_key & (target[0] == room.doors) & (target[1] == self.size)
        won = unlocks & (state.room == self.rooms - 1)
        onward = unlocks & ~won
        position = jnp.clip(target, 0, self.size - 1)
        dies = room.hazards[*position]
        state = state.replace(
            time=state.time + 1,
            room=state.room + onward,
            position=position * jnp.array([1, ~onward]),
            has_key=(state.has_key | (position == room.keys).all()) & ~onward,
        )
        obs, info = self.observe(key, state, None, params), {"success": won}
        return obs, state, won.astype(jnp.float32), won | dies, info | {"place": self.place(state)}
