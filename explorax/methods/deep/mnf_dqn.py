"""MNF-DQN (Touati et al. 2019), on multiplicative normalizing flows (Louizos and Welling 2017).

    w_ij = z_i mu_ij + sigma_ij e_ij,    z = flow_q(z0),    z0 ~ N(m, s^2)

One z scales all the weights that leave an input, so they are correlated and need not be Gaussian.
The entropy of q(w) is then intractable, and an auxiliary model r(z | w) bounds it:

    loss = TD loss + kl_weight (KL(q(w | z) || N(0, 1)) + log q(z) - log r(z | w))

r is a Gaussian over flow_r(z), whose mean and log-deviation are b1 and b2 times mean tanh(c' w).
One draw of the noise acts for an episode. The noise-free target network puts m through flow_q, with
the random masks at their mean of 1/2.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
from pydantic import Field

from explorax.core.component import Array, Key, Tree
from explorax.learners.random_weights import Layer, RandomWeights, normal_like
from explorax.parts.networks import standard_normal_kl, truncated_normal
from explorax_envs.settings import NonNegative, Positive, Size

OPEN_GATE = 2.0  # the gate's initial bias, so that a new flow is close to the identity


def flow(steps: Tree, masks: Array, z: Array) -> tuple[Array, Array]:
    """Masked RealNVP steps with a gated update. Returns the result and log |det|."""
    log_det = jnp.float32(0)
    for number, mask in enumerate(masks):
        step = jax.tree.map(lambda x, number=number: x[number], steps)
        hidden = jnp.tanh((mask * z) @ step["into"] + step["hidden_bias"])
        shift, logit = step["out"] @ hidden + step["out_bias"]
        gate = jax.nn.sigmoid(logit)
        z = mask * z + (1 - mask) * (gate * z + (1 - gate) * shift)
        log_det += ((1 - mask) * jax.nn.log_sigmoid(logit)).sum()
    return z, log_det


def log_normal(x: Array, mean: Array, log_std: Array) -> Array:
    """Less the constant, which cancels between q and r."""
    return -(((x - mean) * jnp.exp(-log_std)) ** 2 / 2 + log_std).sum()


class MNFDQN(RandomWeights):
    """A posterior over the weights made flexible by multiplicative normalizing flows."""

    name = "mnf_dqn"

    flows: Annotated[int, Field(ge=1, le=16)] = 1
    flow_hidden: Size = 16
    kl_weight: NonNegative = 1e-4
    initial_std: Positive = 0.011
    initial_z_std: Positive = 0.32

    def init_flow(self, key: Key, size: int) -> Tree:
        steps, hidden = self.flows, self.flow_hidden
        weights = truncated_normal(key, (steps, 3, size, hidden), 1)
        return {
            "into": weights[:, 0] / size**0.5,
            "hidden_bias": jnp.zeros((steps, hidden)),
            "out": weights[:, 1:] / hidden**0.5,
            "out_bias": jnp.zeros((steps, 2, size)).at[:, 1].set(OPEN_GATE),
        }

    def init_layer(self, key: Key, usual: Layer) -> Tree:
        size = len(usual["kernel"])
        q_key, r_key, auxiliary_key = jax.random.split(key, 3)
        return {
            "mean": usual,
            "log_std": jax.tree.map(lambda x: jnp.full_like(x, jnp.log(self.initial_std)), usual),
            "z_mean": jnp.ones(size),
            "z_log_std": jnp.full(size, jnp.log(self.initial_z_std)),
            "flow_q": self.init_flow(q_key, size),
            "flow_r": self.init_flow(r_key, size),
            "auxiliary": truncated_normal(auxiliary_key, (3, size), size),  # c, b1, b2
        }

    def mean_layer(self, layer: Tree) -> Layer:
        masks = jnp.full((self.flows, len(layer["z_mean"])), 0.5)
        z, _ = flow(layer["flow_q"], masks, layer["z_mean"])
        return {"kernel": z[:, None] * layer["mean"]["kernel"], "bias": layer["mean"]["bias"]}

    def draw_layer(self, key: Key, layer: Tree) -> tuple[Layer, Array]:
        z_key, mask_key, weight_key = jax.random.split(key, 3)
        size, log_std = len(layer["z_mean"]), layer["log_std"]
        masks = jax.random.bernoulli(mask_key, shape=(2, self.flows, size)).astype(jnp.float32)
        z0 = layer["z_mean"] + jnp.exp(layer["z_log_std"]) * jax.random.normal(z_key, (size,))
        z, log_det = flow(layer["flow_q"], masks[0], z0)
        log_q = log_normal(z0, layer["z_mean"], layer["z_log_std"]) - log_det

        means = {"kernel": z[:, None] * layer["mean"]["kernel"], "bias": layer["mean"]["bias"]}
        noise = normal_like(weight_key, means)
        drawn = {name: means[name] + jnp.exp(log_std[name]) * noise[name] for name in means}
        kl = sum(standard_normal_kl(means[name], log_std[name]) for name in means)

        c, b1, b2 = layer["auxiliary"]
        summary = jnp.tanh(c @ drawn["kernel"]).mean()
        z_r, log_det = flow(layer["flow_r"], masks[1], z)
        log_r = log_normal(z_r, b1 * summary, b2 * summary) + log_det
        return drawn, self.kl_weight * (kl + log_q - log_r)
