"""Diverse trajectory-conditioned self-imitation learning (Guo et al. 2020).

An episode follows a stored path: one to a cell drawn with weight 1 / sqrt(visits), or, more often
as the budget is spent, the path with the best score. The policy attends over the path's cells.
Reaching one of the next `window` pays `imitation_reward` and the task's reward, clipped; other
steps pay nothing. After the path's end it acts at random. A supervised loss teaches the paths' own
actions.

The paper's policy reads the whole path, and finds its place with a recurrent network. This one is
shown the next `window` cells.
"""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree, absent
from explorax.learners.follower import Follower, Guide
from explorax.parts.actor_critic import ActorCritic
from explorax.parts.archive import Archive
from explorax.parts.networks import Linear, Network, he_normal
from explorax.parts.policies import taken
from explorax_envs.settings import NonNegative, Probability, Size


class Shown(NamedTuple):
    obs: Array
    cells: Array  # [..., window, encoding]
    valid: Array


class Attending(nn.Module):
    torso: Network
    actions: int

    @nn.compact
    def __call__(self, shown: Shown) -> tuple[Array, Array]:
        seen, width = self.torso(shown.obs), self.torso.hidden[-1]
        window = shown.valid.shape[-1]
        order = self.param("order", nn.initializers.normal(0.3), (window, width))
        # The nearest cells start out with the most attention.
        nearness = self.param("nearness", lambda _: -jnp.arange(window, dtype=jnp.float32))
        cells = Linear(width, he_normal)(shown.cells) + order
        match = (cells * Linear(width, he_normal, gain=0.1)(seen)[..., None, :]).sum(axis=-1)
        attention = nn.softmax(jnp.where(shown.valid, match + nearness, -1e4))
        read = (attention[..., None] * cells).sum(axis=-2)
        both = jnp.concatenate([seen, read], axis=-1)

        def head(outputs: int, gain: float) -> Array:
            return Linear(outputs, he_normal, gain=gain)(nn.relu(Linear(width, he_normal)(both)))

        return head(self.actions, 0.01), head(1, 0.1)


class PathReader(ActorCritic):
    @property
    def _module(self) -> Attending:
        return Attending(self.torso(None, 1.0), self.spec.actions)

    def draw(self, keys: Key, example: Shown) -> Tree:
        return self._module.init(keys[0], example)

    def run(self, params: Tree, obs: Shown) -> tuple[Array, Array]:
        outputs: Tree = self._module.apply(params, obs)
        return outputs[0], outputs[1]


class DTSIL(Follower):
    """A policy that can follow any stored path, sent along the rarest and then the best."""

    name = "dtsil"

    shared_torso: bool = absent()
    window: Size = 4
    imitation_reward: NonNegative = 0.1
    imitation_weight: NonNegative = 0.3
    final_exploitation: Probability = 0.5
    """The share of episodes that follow the best path, by the end of the budget. It starts at 0."""
    network_type: ClassVar[type[ActorCritic]] = PathReader

    def told(self, obs: Array, guide: Guide) -> Shown:
        return Shown(obs, self.encoded(guide.cells), guide.valid)

    def choose_path(self, key: Key, archive: Archive, t: Array) -> Array:
        coin_key, slot_key = jax.random.split(key)
        rare = archive.draw(
            slot_key, self.worth_following(archive) * jax.lax.rsqrt(archive.seen + 1.0)
        )
        exploits = jax.random.bernoulli(coin_key, self.final_exploitation * t / self.spec.steps)
        return jnp.where(exploits & (archive.entries.score[archive.best] > 0), archive.best, rare)

    def reward(self, progress: Array, finished: Array, task_reward: Array) -> Array:
        return progress * (self.imitation_reward + jnp.clip(task_reward, -1, 1))

    def imitate(self, params: Tree, seen: Tree, actions: Array, returns: Array) -> Array:
        return -taken(jax.nn.log_softmax(self.network.run(params, seen)[0]), actions)
