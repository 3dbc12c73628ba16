"""NoisyNet (Fortunato et al. 2018): y = (mu_w + sigma_w e_w) x + mu_b + sigma_b e_b.

sigma is learned by the TD loss alone, and nothing stops it from shrinking to zero. With p inputs:

- factorised: e_w[i, j] = f(e_i) f(e_j) and e_b = f(e_j), where f(x) = sign(x) sqrt|x|;
  mu starts in U(+-1 / sqrt p) and sigma at noise_scale / sqrt p;
- independent: each weight has its own noise; mu starts in U(+-sqrt(3 / p)) and sigma at 0.017.

Each network in the loss gets its own draw, and the acting one is redrawn after every round of
updates, which by default is every step. There is no epsilon. On deep sea, p counts only the
states that can be reached.
"""

from typing import Literal

import jax
import jax.numpy as jnp

from explorax.backend.target import materialize
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.learners.dqn import DQNState
from explorax.learners.random_weights import Layer, RandomWeights, normal_like
from explorax_envs.settings import NonNegative

INDEPENDENT_SIGMA, PAPER_SCALE = 0.017, 0.5


class NoisyDQN(RandomWeights):
    """Learned Gaussian noise on the weights, drawn afresh after each update."""

    name = "noisy_dqn"

    noise: Literal["factorised", "independent"] = "factorised"
    noise_scale: NonNegative = PAPER_SCALE
    """sigma_0. Independent noise starts in proportion to it too."""

    def init_layer(self, key: Key, usual: Layer) -> Tree:
        inputs, outputs = usual["kernel"].shape
        if self.noise == "factorised":
            limit, sigma = inputs**-0.5, self.noise_scale * inputs**-0.5
        else:
            limit, sigma = (3 / inputs) ** 0.5, INDEPENDENT_SIGMA * self.noise_scale / PAPER_SCALE
        means = jax.random.uniform(key, (inputs + 1, outputs), minval=-limit, maxval=limit)
        return {
            "mean": {"kernel": means[:-1], "bias": means[-1]},
            "sigma": jax.tree.map(lambda x: jnp.full_like(x, sigma), usual),
        }

    def draw_layer(self, key: Key, layer: Tree) -> tuple[Layer, Array]:
        if self.noise == "independent":
            noise = normal_like(key, layer["mean"])
        else:
            inputs, outputs = layer["mean"]["kernel"].shape
            normal = jax.random.normal(key, (inputs + outputs,))
            # The barrier keeps XLA from drawing the factors again for each of their products.
            factors = materialize(jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)))
            into, out = jnp.split(factors, [inputs])
            noise = {"kernel": jnp.outer(into, out), "bias": out}
        drawn = jax.tree.map(lambda m, s, e: m + s * e, layer["mean"], layer["sigma"], noise)
        return drawn, jnp.float32(0)

    def noise_after_update(self, fresh: Key, held: Key) -> Key:
        return fresh

    def store_target(self, params: Tree, fixed: Tree) -> Tree:
        return params

    def loss(self, key: Key, params: Tree, state: DQNState, batch: Transition) -> Array:
        def noisy_q(key: Key, params: Tree, obs: Array) -> Array:
            return self.network.run(self.draw(key, params)[0], obs)

        online_key, target_key, choice_key = jax.random.split(key, 3)
        chooser = noisy_q(choice_key, params, batch.next_obs) if self.double else None
        next_value = self.backup(noisy_q(target_key, state.target, batch.next_obs), chooser)
        return self.td_losses(noisy_q(online_key, params, batch.obs), batch, next_value).mean()
