"""Tasks for a team that shares its data as it goes (Dimakopoulou and Van Roy 2018).

Each member has one episode, and moves at the ticks of its own Poisson clock. Members that move
early thus inform the others, which actors stepping in lockstep could not. One step of the task is
one tick, and one episode of the task is the whole team's. The observation is (member, its
position, its moves left); once a member reaches an end, its remaining ticks do nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment
from pydantic import Field

from explorax_envs.priors import FinitePrior, GaussianPrior, Routes
from explorax_envs.spec import Spec
from explorax_envs.task import Step, Task, TaskParams


@struct.dataclass
class TeamState(environment.EnvState):
    time: jax.Array
    positions: jax.Array  # [member]


@dataclass(frozen=True, eq=False)
class TeamTask(Task):
    members: Annotated[int, Field(ge=1, le=10_000)] = 10

    @property
    def shape(self) -> tuple[int, int, int]:
        """Actions, moves of each member, and the starting position."""
        raise NotImplementedError

    @property
    def routes(self) -> Routes:
        raise NotImplementedError

    def move(self, position: jax.Array, action: jax.Array) -> jax.Array:
        raise NotImplementedError

    def draw_ends(self, key: jax.Array) -> jax.Array:
        raise NotImplementedError

    @cached_property
    def spec(self) -> Spec:
        actions, moves, _ = self.shape
        horizon = self.members * moves
        return Spec(actions, (3,), horizon=horizon, fixed_length=True, team=self.members)

    @property
    def evaluation_episodes(self) -> int:
        return 0

    def prior(self, params: TaskParams) -> Routes:
        return self.routes

    def draw_instance(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The mean reward of each end, and all the members' ticks in the order they happen."""
        ends_key, clock_key = jax.random.split(key)
        waits = jax.random.exponential(clock_key, (self.members, self.shape[1]))
        times = jax.lax.scan(lambda t, wait: (t + wait, t + wait), 0 * waits[:, 0], waits.T)[1]
        return self.draw_ends(ends_key), jnp.argsort(times.T.ravel(), stable=True)

    def observe(self, key: jax.Array, state: TeamState, action: Any, params: Any) -> jax.Array:
        moves = self.shape[1]
        member, used = jnp.divmod(params.instance[1][state.time], moves)
        return jnp.stack([member, state.positions[member], moves - used])

    def reset_env(self, key: jax.Array, params: TaskParams) -> tuple[jax.Array, TeamState]:
        positions = jnp.full(self.members, self.shape[2], jnp.int32)
        state = TeamState(time=jnp.int32(0), positions=positions)
        return self.observe(key, state, None, params), state

    def step_env(
        self, key: jax.Array, state: TeamState, action: jax.Array, params: TaskParams
    ) -> Step:
        routes, ends = self.routes, params.instance[0]
        member, position, left = self.observe(key, state, None, params)
        idle = (routes.distance[position] == 0).any()
        reached = jnp.where(idle, position, self.move(position, action))
        at_end = routes.distance[reached] == 0
        arrived = at_end.any()
        mean = jnp.where(arrived, (at_end * ends).sum(), -routes.move_cost)
        ahead = jnp.where(arrived, 0, routes.values(ends, reached, left - 1).max())
        gap = routes.values(ends, position, left).max() - mean - ahead
        noise = routes.ends.noise if isinstance(routes.ends, GaussianPrior) else 0
        reward = mean + arrived * noise * jax.random.normal(key)
        state = TeamState(time=state.time + 1, positions=state.positions.at[member].set(reached))
        obs, over = (
            self.observe(key, state, None, params),
            jnp.equal(state.time, self.spec.horizon or 0),
        )
        return obs, state, jnp.where(idle, 0, reward), over, {"regret": jnp.where(idle, 0, gap)}


@dataclass(frozen=True)
class BipolarChain(TeamTask):
    """From the middle of a chain, find which end pays +length; the other pays -length.

    Every other move costs 1, and each member has 1.5 x length moves.
    """

    name = "bipolar_chain"

    length: Annotated[int, Field(ge=4, le=1000)] = 100

    @property
    def shape(self) -> tuple[int, int, int]:
        return 2, 3 * self.length // 2, self.length // 2

    @property
    def routes(self) -> Routes:
        position = np.arange(self.length)
        distance = jnp.asarray(np.column_stack([position, position[::-1]]), jnp.float32)
        ends = FinitePrior.of(self.length * np.array([[1.0, -1], [-1, 1]]))
        return Routes(ends, distance, jnp.tile(jnp.arange(2), (self.length, 1)), move_cost=1.0)

    def move(self, position: jax.Array, action: jax.Array) -> jax.Array:
        return position + 2 * action - 1

    def draw_ends(self, key: jax.Array) -> jax.Array:
        return jax.random.rademacher(key, ()) * jnp.array([1.0, -1.0]) * self.length


@dataclass(frozen=True)
class ParallelChains(TeamTask):
    """Commit to one of several chains, each of which pays only on its last edge.

    Chain c, from 1, has a mean drawn from N(0, 100 + c), and pays it with unit noise.
    """

    name = "parallel_chains"

    chains: Annotated[int, Field(ge=2, le=100)] = 10
    length: Annotated[int, Field(ge=1, le=100)] = 5

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.chains, self.length, 0

    @property
    def _variances(self) -> jax.Array:
        return 101.0 + jnp.arange(self.chains)

    @property
    def routes(self) -> Routes:
        """Position 0 is the root; chain c holds the `length` positions from 1 + c length."""
        distance = np.full((1 + self.chains * self.length, self.chains), np.inf)
        chain, depth = np.divmod(np.arange(self.chains * self.length), self.length)
        distance[0] = self.length
        distance[1 + chain * self.length + depth, chain] = self.length - 1 - depth
        mean, covariance = jnp.zeros(self.chains), jnp.diag(self._variances)
        ends = GaussianPrior(jnp.eye(self.chains), mean, covariance, jnp.float32(1))
        toward = jnp.tile(jnp.arange(self.chains), (len(distance), 1))
        return Routes(ends, jnp.asarray(distance, jnp.float32), toward, move_cost=0.0)

    def move(self, position: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.where(position == 0, 1 + action * self.length, position + 1)

    def draw_ends(self, key: jax.Array) -> jax.Array:
        return jnp.sqrt(self._variances) * jax.random.normal(key, (self.chains,))
