"""Ensemble sampling with incremental updates (Van Roy's lecture).

Each member takes a few gradient steps on its perturbed loss after every reward, in place of
solving it. The loss is quadratic, with gradient 2 (precision theta - pull), so no history is kept.

Its curvature grows with the data, and a fixed step would diverge. The whole gradient, prior term
included, is therefore divided by a bound on the curvature, and any step size under 2 is stable.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from pydantic import Field

from explorax.core.agent import Transition
from explorax.core.component import Array, Key
from explorax.methods.bandit.ensemble_sampling import EnsembleSampling
from explorax_envs.settings import Size


class Losses(NamedTuple):
    thetas: Array  # [member, dimension]
    precision: Array  # Sigma0^-1 + sum a a' / sigma^2
    pulls: Array  # [member, dimension]: Sigma0^-1 theta0 + sum a (R + W) / sigma^2


class IncrementalEnsembleSampling(EnsembleSampling):
    """Ensemble sampling by gradient descent, as a neural ensemble would do it."""

    name = "incremental_ensemble_sampling"

    step_size: Annotated[float, Field(gt=0, lt=2)] = 1.0
    gradient_steps: Size = 4

    def init(self, key: Key) -> Losses:
        thetas, precision = super().init(key).thetas, jnp.linalg.inv(self.prior.covariance)
        return Losses(thetas, precision, jnp.matmul(thetas, precision, precision="highest"))

    def update(self, key: Key, state: Losses, step: Transition) -> Losses:
        features = self.prior.features[step.action]
        weighted = features / self.prior.noise**2
        precision = state.precision + jnp.outer(features, weighted)
        pulls = state.pulls + jnp.outer(self.perturbed(key, step.reward), weighted)
        rate = self.step_size / jnp.linalg.norm(precision)  # at least its largest eigenvalue

        def descend(_: Array, thetas: Array) -> Array:
            return thetas - rate * (jnp.matmul(thetas, precision, precision="highest") - pulls)  # type: ignore[no-any-return]

        thetas = jax.lax.fori_loop(0, self.gradient_steps, descend, state.thetas)
        return Losses(thetas, precision, pulls)
