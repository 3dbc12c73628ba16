"""Never Give Up's reward (Badia et al. 2020): episodic novelty times a lifelong multiplier.

With d_i the squared distances from phi(s') to its nearest neighbours in this episode, and m their
running mean, which outlives episodes:

    K_i = epsilon / (max(d_i / m - cluster, 0) + epsilon),    episodic = 1 / (sqrt(sum K_i) + 0.001)
    bonus = episodic clip(1 + (RND error - its mean) / its deviation, 1, max_multiplier)

The episodic part is 0 if that root exceeds 8. It never vanishes with training, which keeps the
agent moving through states it knows. The memory starts with the episode's first observation, so it
is never empty. The paper holds the encoder fixed for an episode. Here it trains on, so an entry
from before an update is a little off, and a revisit then looks newer than it is.
"""

from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from pydantic import Field

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets, Tree
from explorax.methods.bonuses.rnd import RND
from explorax.parts.learned_bonus import EmbeddingBonus, Learned
from explorax.parts.moments import Moments
from explorax.parts.neighbours import Memory, episode_slots
from explorax_envs.settings import Count, NonNegative, Positive, Size

PSEUDO_COUNT, MAX_SIMILARITY = 0.001, 8.0


class Episode(NamedTuple):
    seen: Memory
    mean_distance: Array
    distances: Array  # how many that mean is over


class NGUBonus(EmbeddingBonus):
    """Novelty within the episode, amplified where a state is also new in the whole run."""

    name = "ngu_bonus"
    presets: ClassVar[Presets] = {
        "atari": {"hidden": (128,), "features": 32, "learning_rate": 5e-4}
    }

    episodic_return: bool = True
    neighbours: Size = 10
    kernel_epsilon: Positive = 1e-4
    cluster: NonNegative = 0.008
    max_multiplier: Annotated[float, Field(ge=1, le=1e6)] = 5.0
    """1 leaves the lifelong part out."""
    episodic_novelty: bool = True
    """False leaves the episodic part out: the bonus is then the multiplier less 1."""
    memory: Count = 30_000

    @property
    def lifelong(self) -> RND:
        return RND(hidden=self.hidden, features=self.features, extra_layers=0, spec=self.spec)

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        features_key, rnd_key = jax.random.split(key)
        params, fixed = super().init_params(features_key)
        predictor, target = self.lifelong.init_params(rnd_key)
        return params | {"rnd": predictor}, fixed | {"rnd": target}

    def init_own(self) -> Moments:
        """Of the RND error."""
        return Moments.empty()

    def loss(self, key: Key, params: Tree, state: Learned, batch: Transition) -> Array:
        errors = self.lifelong.error(params["rnd"], state.fixed["rnd"], batch.next_obs)
        return super().loss(key, params, state, batch) + errors.mean()

    def errors(self, state: Learned, obs: Array) -> Array:
        return self.lifelong.error(state.params["rnd"], state.fixed["rnd"], obs)

    def track(self, state: Learned, steps: Transition) -> Learned:
        state = super().track(state, steps)
        return state._replace(own=state.own.add(self.errors(state, state.whitened(steps.next_obs))))

    def notes(self, state: Learned, steps: Transition) -> Tree:
        surprise = (self.errors(state, steps.next_obs) - state.own.mean) / state.own.std
        return *super().notes(state, steps), jnp.clip(1 + surprise, 1, self.max_multiplier)

    def empty_memory(self) -> Episode:
        seen = Memory.empty(episode_slots(self.spec, self.memory), self.embedding.size)
        return Episode(seen, jnp.zeros(()), jnp.zeros(()))

    def clear(self, memory: Episode) -> Episode:
        return memory._replace(seen=memory.seen.cleared())

    def episodic(self, distances: Array, mean: Array) -> Array:
        scaled = jnp.maximum(distances / jnp.maximum(mean, 1e-30) - self.cluster, 0)
        kernels = self.kernel_epsilon / (scaled + self.kernel_epsilon)  # 0 for an empty slot
        similarity = jnp.sqrt(kernels.sum()) + PSEUDO_COUNT
        return jnp.where(similarity > MAX_SIMILARITY, 0, 1 / similarity)

    def reward(
        self, key: Key, state: Learned, memory: Episode, step: Transition
    ) -> tuple[Episode, Array]:
        before, after, multiplier = step.extras
        if not self.episodic_novelty:
            return memory, multiplier - 1
        seen = memory.seen.add(before)
        distances = seen.nearest(after, self.neighbours)
        found = jnp.isfinite(distances)
        count = memory.distances + found.sum()
        mean = (
            memory.mean_distance
            + jnp.where(found, distances - memory.mean_distance, 0).sum() / count
        )
        return Episode(seen, mean, count), self.episodic(distances, mean) * multiplier
