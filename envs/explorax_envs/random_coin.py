"""The random coin (Badia et al. 2020), in which curiosity and the task pull apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
from flax import struct
from pydantic import Field

from explorax_envs import grid
from explorax_envs.settings import Horizon
from explorax_envs.spec import Spec
from explorax_envs.task import Step, TaskParams


@struct.dataclass
class CoinState(grid.GridState):
    position: jax.Array
    coin: jax.Array


@dataclass(frozen=True)
class RandomCoin(grid.GridTask):
    """Reach a coin in an empty room. Both start anywhere; the coin pays 1 and ends the episode.

    A curious policy does best to avoid the coin and see the rest of the room.
    """

    name = "random_coin"

    size: Annotated[int, Field(ge=2, le=101)] = 15
    observation: Literal["symbolic", "image"] = "image"
    horizon: Horizon = 200

    @cached_property
    def spec(self) -> Spec:
        return self.pictured_spec(4, self.horizon)

    @property
    def places(self) -> tuple[int, int, int]:
        return 1, self.size, self.size

    @property
    def optimal_value(self) -> float | None:
        return 1.0 if self.horizon >= 2 * (self.size - 1) and not self.sticky else None

    def symbols(self, state: CoinState, params: TaskParams) -> jax.Array:
        return grid.one_hots(*((x, self.size) for x in (*state.position, *state.coin)))

    def image(self, state: CoinState, params: TaskParams) -> jax.Array:
        shape = (self.size, self.size)
        return grid.painted(
            (grid.mask(shape, state.coin), grid.GOAL),
            (grid.mask(shape, state.position), grid.AGENT),
        )

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, CoinState]:
        cells = self.size**2
        start, offset = jax.random.randint(key, (2,), jnp.array([0, 1]), cells)
        position, coin = (jnp.stack(divmod(x % cells, self.size)) for x in (start, start + offset))
        state = CoinState(time=jnp.int32(0), position=position, coin=coin)
        return self.observe(key, state, None, params), state

    def move(self, key: jax.Array, state: CoinState, action: jax.Array, params: TaskParams) -> Step:
        position = jnp.clip(grid.moved(state.position, action), 0, self.size - 1)
        state, won = (
            state.replace(time=state.time + 1, position=position),
            (position == state.coin).all(),
        )
        info = {"success": won, "place": self.place(state)}
        return self.observe(key, state, None, params), state, won.astype(jnp.float32), won, info
