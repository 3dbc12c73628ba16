"""DORA (Fox, Choshen and Loewenstein 2018).

E-values start high and learn by SARSA in a copy of the task that pays nothing:

    E(s, a) <- (1 - step_size) E(s, a) + step_size discount E(s', a')

E falls with each visit, and more slowly where the pair leads somewhere unexplored, so -log E is a
count that looks ahead. The bonus is 1 / sqrt of that count.

`tiles` keeps log E in a table, and the count is log E / log(1 - step_size). A state index has its
own row, so with discount 0 the count is exactly the visits learned from, plus 1 to keep the bonus
finite. Other observations are tile-coded, as in the paper's mountain car, along random directions.
`network` is the paper's Atari form, a sigmoid head that starts at 1/2. It takes one gradient step
for each rollout, and on `key_door` it explores no better than its learner.

A step is learned from once its next action is known, on-policy, and never from replay.
"""

import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.target import add_barrier
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree, absent
from explorax.parts.counting import signature
from explorax.parts.features import encoder, flat, flat_size
from explorax.parts.learned_bonus import Learned, LearnedBonus
from explorax.parts.networks import Network, as_floats
from explorax.parts.policies import taken
from explorax_envs.settings import NonNegative, OpenProbability, Positive, Probability

TILINGS, DIRECTIONS, TILES = 8, 4, 2**15


class EValues(NamedTuple):
    log_e: Array | None  # [tile, action]
    last: Transition  # each actor's last step, which awaits its next action


class DORA(LearnedBonus):
    """A generalised count that also reflects how unexplored an action's consequences are."""

    name = "dora"
    replayable = True

    scale: NonNegative = 0.01
    features: int = absent()
    approximator: Literal["tiles", "network"] = "tiles"
    discount: Probability = 0.9
    step_size: OpenProbability = 0.1
    resolution: Positive = 8.0
    """Tiles across an input's range: [0, 1] if the task declares that, or else four deviations."""

    @property
    def network(self) -> Network:
        return encoder(self.spec, self.hidden, self.spec.actions).clone(output_gain=0.0)

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        if self.approximator == "network":
            return self.network.draw(key), None
        shape = (flat_size(self.spec) + 1, TILINGS * DIRECTIONS)
        return None, None if self.spec.finite else jax.random.normal(key, shape)

    def init_own(self) -> EValues:
        actors, rows = self.spec.actors, self.spec.finite.states if self.spec.finite else TILES
        table = jnp.full((rows, self.spec.actions), jnp.log1p(-self.step_size))
        obs, no = self.spec.blank_obs(actors), jnp.zeros(actors, bool)
        # Marked as truncated, like any step that has no next action, so that it is skipped.
        last = Transition(obs, jnp.zeros(actors, jnp.int32), jnp.zeros(actors), obs, no, ~no)
        return EValues(table if self.approximator == "tiles" else None, last)

    def tiles(self, state: Learned, obs: Array) -> Array:
        """As [batch, tiling]."""
        if self.spec.finite:
            return obs[:, None]
        x = as_floats(obs)
        x = flat(self.spec, x if self.spec.unit_obs else state.whitened(obs) / 4)
        cells = jnp.floor(
            self.resolution
            * (jnp.matmul(x, state.fixed[:-1], precision="highest") + state.fixed[-1])
        )
        hashes = signature(cells.reshape(-1, DIRECTIONS))[:, 0].reshape(-1, TILINGS)
        return (hashes % (TILES // TILINGS)).astype(jnp.int32) * TILINGS + jnp.arange(TILINGS)

    def network_log_e(self, params: Tree, obs: Array, action: Array) -> Array:
        return jax.nn.log_sigmoid(taken(self.network.run(params, obs), action))

    def review(self, state: Learned, steps: Transition) -> Array:
        if self.approximator == "network":
            log_e = self.network_log_e(state.params, state.whitened(steps.obs), steps.action)
            return jax.lax.rsqrt(jnp.maximum(log_e / math.log(0.5), 1e-2))
        log_e = state.own.log_e[self.tiles(state, steps.obs), steps.action[:, None]].mean(axis=1)
        return jax.lax.rsqrt(jnp.maximum(log_e / jnp.log1p(-self.step_size), 1e-2))

    def loss(self, key: Key, params: Tree, state: Learned, batch: Transition) -> Array:
        """`batch.extras` is the next action."""
        e = jnp.exp(self.network_log_e(params, batch.obs, batch.action))
        ahead = jnp.exp(self.network_log_e(state.params, batch.next_obs, batch.extras))
        return (~batch.truncated * (e - self.discount * ~batch.terminated * ahead) ** 2).mean()

    def _update_table(self, table: Array, step: Transition) -> tuple[Array, None]:
        """`step` holds tiles for observations, and the next action as its extras."""
        old, ahead = table[step.obs, step.action].mean(), table[step.next_obs, step.extras].mean()
        rate = self.step_size * self.discount * ~step.terminated
        new = jnp.logaddexp(jnp.log1p(-self.step_size) + old, jnp.log(rate) + ahead)
        change = add_barrier(jnp.where(step.truncated, 0, new - old))
        return table.at[step.obs, step.action].add(change), None

    def record(self, key: Key, state: Learned, steps: Transition) -> tuple[Learned, Array]:
        state, count = self.track(state, steps), len(steps.action)
        table, last = state.own
        chained = jax.tree.map(lambda *x: jnp.concatenate(x), last, steps)
        pairs = jax.tree.map(lambda x: x[:count], chained)._replace(extras=steps.action)
        if self.approximator == "network":
            state = super().train(key, state, pairs)
        else:
            tiled = {end: self.tiles(state, getattr(pairs, end)) for end in ("obs", "next_obs")}
            table = jax.lax.scan(self._update_table, table, pairs._replace(**tiled))[0]
        state = state._replace(own=EValues(table, jax.tree.map(lambda x: x[count:], chained)))
        return state, self.review(state, steps)

    def train(self, key: Key, state: Learned, batch: Transition) -> Learned:
        return state
