"""An ensemble of Q-functions on the DQN learner. One member acts for a whole episode.

    loss = sum_k mean(m_k (r + noise_scale z_k + discount max Q'_k(s') - Q_k(s, a))^2)

The bootstrap mask m_k and the reward noise z_k are drawn once and stored with the transition.
All members learn from the same batch, each against its own target network Q'_k.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
from pydantic import Field

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.learners.dqn import DQNState, QLearner
from explorax.parts.policies import greedy
from explorax_envs.settings import Layers, NonNegative, Size, Whole


class Ensemble(QLearner):
    """The defaults are those of bsuite's bootstrapped DQN, less its prior."""

    hidden: Layers = (50, 50)
    batch_size: Size = 128
    warmup: Whole = 128
    members: Size = 20
    mask_probability: Annotated[float, Field(gt=0, le=1)] = 1.0
    noise_scale: NonNegative = 0.0

    def draw_members(self, key: Key) -> Tree:
        return jax.vmap(self.network.draw)(jax.random.split(key, self.members))

    def run_members(self, params: Tree, obs: Array) -> Array:
        return jax.vmap(self.network.run, (0, None))(params, obs)

    def member_q(self, state: DQNState, member: Array, obs: Array) -> Array:
        """One member's values, without running the others."""
        own = jax.tree.map(lambda x: x[member][None], (state.online.params, state.fixed))
        return self.q_values(own[0], own[1], obs[None])[0, 0]

    def start(self, key: Key, state: DQNState, carry: Array, t: Array) -> Array:
        """The carry is the acting member, which each actor draws for itself."""
        return jax.random.randint(key, (), 0, self.members)

    def behave(self, key: Key, state: DQNState, carry: Array, obs: Array) -> Array:
        return greedy(key, self.member_q(state, carry, obs))

    def draw_noise(self, key: Key) -> tuple[Array, Array]:
        mask_key, noise_key = jax.random.split(key)
        mask = jax.random.bernoulli(mask_key, self.mask_probability, (self.members,))
        return mask, jax.random.normal(noise_key, (self.members,))

    def loss(self, key: Key, params: Tree, state: DQNState, batch: Transition) -> Array:
        mask, noise = batch.extras.noise
        perturbed = batch._replace(reward=batch.reward + self.noise_scale * noise.T)
        q = self.q_values(params, state.fixed, batch.obs)
        losses = self.td_losses(q, perturbed, self.next_value(params, state, batch))
        return jnp.where(mask.T, losses, 0).sum() / len(batch.action)
