"""Episodic curiosity through reachability (Savinov et al. 2019).

A siamese network C learns whether two observations of one episode were at most `reach` steps
apart, or more than `gap` times that. Against this episode's memory,

    similarity = the 90th percentile of C(memory, s'),    bonus = offset - similarity,

and s' is remembered if its similarity is under 1/2. The bonus is 0 on an episode's last step. A
full memory replaces a random entry. The network is trained online, on the last `history`
steps, and nothing is paid for the first `warmup`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.parts.features import encoder, head
from explorax.parts.learned_bonus import Learned, LearnedBonus
from explorax.parts.neighbours import Memory
from explorax.parts.networks import Network
from explorax_envs.pool import select
from explorax_envs.settings import Count, Real, Size, Whole

PERCENTILE, NOVEL_BELOW = 0.9, 0.5


class History(NamedTuple):
    """A ring of each actor's recent observations, with the number of their episode."""

    obs: Array  # [row, actor, ...]
    episodes: Array  # [row, actor]
    episode: Array  # [actor]
    steps: Array  # of each actor


def percentile(values: Array, used: Array) -> Array:
    """Of the used values, by nearest rank; 0 if there are none."""
    at_most = ((values[:, None] >= values) & used).sum(axis=1)
    high_enough = used & (at_most >= PERCENTILE * used.sum())
    return jnp.where(used.any(), jnp.where(high_enough, values, jnp.inf).min(), 0)


class EpisodicCuriosity(LearnedBonus):
    """Pays for observations that take several steps to reach from any in this episode's memory."""

    name = "episodic_curiosity"

    episodic_return: bool = True
    normalise: bool = False
    features: Size = 16
    reach: Size = 2
    gap: Size = 3
    offset: Real = 0.5
    memory: Size = 32
    history: Count = 8192
    warmup: Whole = 4096

    def unmet_need(self) -> str | None:
        if (self.spec.horizon or self.history) <= 2 * self.reach * self.gap:
            return "episodes longer than 2 x reach x gap"
        return None

    @property
    def networks(self) -> tuple[Network, Network]:
        comparator = head(2 * self.features, 2 * self.features, 1)
        return encoder(self.spec, self.hidden, self.features), comparator

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        keys = jax.random.split(key)
        return [network.draw(own) for network, own in zip(self.networks, keys, strict=True)], None

    def init_own(self) -> History:
        actors = self.spec.actors
        shape = (max(self.history // actors, 8 * self.reach * self.gap), actors)
        episode = jnp.zeros(actors, jnp.int32)
        return History(self.spec.blank_obs(*shape), jnp.full(shape, -1), episode, jnp.int32(0))

    def compare(self, params: Tree, first: Array, second: Array) -> Array:
        """The logit of being within reach."""
        both = jnp.concatenate(jnp.broadcast_arrays(first, second), axis=-1)
        return self.networks[1].run(params[1], both)[..., 0]

    def draw_pairs(self, key: Key, history: History, count: int) -> tuple[Array, ...]:
        """Two observations, whether they are near, and whether they share an episode."""
        rows, actors = history.episodes.shape
        actor_draw, age_draw, apart_draw, order_draw = jax.random.uniform(key, (4, count))
        near, far = jnp.arange(count) % 2 == 0, self.reach * self.gap
        apart = jnp.where(near, apart_draw * (self.reach + 1), far + 1 + apart_draw * 3 * far)
        filled = jnp.minimum(history.steps, rows)
        ages = (age_draw * filled).astype(int) + jnp.outer(jnp.arange(2), apart.astype(int))
        where = (history.steps - 1 - ages) % rows, (actor_draw * actors).astype(int)
        valid = (ages[1] < filled) & jnp.equal(*history.episodes[where])
        obs = history.obs[where]
        return *select(order_draw < 0.5, tuple(obs), tuple(obs[::-1])), near, valid

    def loss(self, key: Key, params: Tree, state: Learned, batch: Transition) -> Array:
        *pair, near, valid = self.draw_pairs(key, state.own, len(batch.action))
        embedded = (self.networks[0].run(params[0], state.whitened(obs)) for obs in pair)
        losses = optax.sigmoid_binary_cross_entropy(self.compare(params, *embedded), near)
        # Far pairs cross an episode's end more often, so each class is averaged on its own.
        classes = jnp.stack([valid & near, valid & ~near])
        return jnp.mean((classes * losses).sum(axis=1) / jnp.maximum(classes.sum(axis=1), 1))

    def notes(self, state: Learned, steps: Transition) -> Array:
        return self.networks[0].run(state.params[0], steps.next_obs)

    def record(self, key: Key, state: Learned, steps: Transition) -> tuple[Learned, Array]:
        held, actors = state.own, self.spec.actors
        ended = steps.ended.reshape(-1, actors)
        episodes = held.episode + ended.cumsum(axis=0) - ended
        kept = slice(-len(held.obs), None)
        rows = ((held.steps + jnp.arange(len(ended))) % len(held.obs))[kept]
        history = History(
            held.obs.at[rows].set(steps.obs.reshape(-1, *held.obs.shape[1:])[kept]),
            held.episodes.at[rows].set(episodes[kept]),
            held.episode + ended.sum(axis=0),
            held.steps + len(ended),
        )
        return super().record(key, state._replace(own=history), steps)

    def empty_memory(self) -> Memory:
        return Memory.empty(self.memory, self.features)

    def reward(
        self, key: Key, state: Learned, memory: Memory, step: Transition
    ) -> tuple[Memory, Array]:
        reachable = jax.nn.sigmoid(self.compare(state.params, memory.entries.T, step.extras))
        similarity = percentile(reachable, memory.used)
        anywhere = (jax.random.uniform(key) * self.memory).astype(int)
        slot = jnp.where(memory.filled < self.memory, memory.filled, anywhere)
        memory = select(
            similarity < NOVEL_BELOW, memory._replace(head=slot).add(step.extras), memory
        )
        paid = ~step.ended & (state.own.steps > self.warmup // self.spec.actors)
        return memory, paid * (self.offset - similarity)
