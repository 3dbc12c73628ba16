"""Bayes-by-backprop Q-networks (Lipton et al. 2018).

    w = mu + softplus(rho) e,    loss = TD loss + kl_weight KL(q(w) || N(0, 1)).

Unlike NoisyNet's, the noise is held up by the prior wherever the data does not press it down. The
target network uses the means. One draw of the noise acts for an episode, and rho starts at -3, as
in Touati et al.'s chain experiment.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
from pydantic import Field

from explorax.core.component import Array, Key, Tree
from explorax.learners.random_weights import Layer, RandomWeights, normal_like
from explorax.parts.networks import standard_normal_kl
from explorax_envs.settings import NonNegative


class BBQ(RandomWeights):
    """A factorised Gaussian posterior over the weights, fitted by variational inference."""

    name = "bbq"

    initial_rho: Annotated[float, Field(ge=-20, le=20)] = -3.0
    kl_weight: NonNegative = 1e-5

    def init_layer(self, key: Key, usual: Layer) -> Tree:
        rho = jax.tree.map(lambda x: jnp.full_like(x, self.initial_rho), usual)
        return {"mean": usual, "rho": rho}

    def draw_layer(self, key: Key, layer: Tree) -> tuple[Layer, Array]:
        noise, drawn, kl = normal_like(key, layer["mean"]), {}, jnp.float32(0)
        for name, mean in layer["mean"].items():
            std = jax.nn.softplus(layer["rho"][name])
            drawn[name] = mean + std * noise[name]
            kl += standard_normal_kl(mean, jnp.log(std))
        return drawn, self.kl_weight * kl
