"""Ridge regression of Bellman targets on features, for the least-squares planners.

On a finite task the counts hold all that the regression needs, so its cost does not grow with time.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree
from explorax.learners.planner import Planner
from explorax.parts.planning import Counts, expect
from explorax_envs.priors import Basis


class Fit(NamedTuple):
    """With G = ridge I + X'X = L L'."""

    mean: Array  # [state, action]: phi' G^-1 X'y
    variance: Array  # [state, action]: phi' G^-1 phi
    whitened: Array | None  # [state, action, dimension]: L^-1 phi; None if phi is one-hot

    def deviation(self, noise: Array) -> Array:
        """phi' w for w ~ N(0, G^-1), given standard normal noise."""
        if self.whitened is None:
            return jnp.sqrt(self.variance) * noise
        return (self.whitened * noise).sum(axis=-1)


class LeastSquaresPlanner(Planner):
    def model(self, key: Key, counts: Counts) -> Tree:
        visits = counts.visits
        return visits, visits * counts.mean_reward, counts.moves.astype(jnp.float32)

    def regress(self, model: Tree, values: Array, stage: Array, ridge: float) -> Fit:
        visits, rewards, moves = model
        totals = rewards + expect(moves, values)  # the sum of each pair's targets
        if not isinstance(self.spec.prior, Basis):
            return Fit(totals / (ridge + visits), 1 / (ridge + visits), None)
        features = self.spec.prior.features[stage]
        rows = features.reshape(visits.size, -1)
        with jax.default_matmul_precision("highest"):
            gram = ridge * jnp.eye(rows.shape[1]) + (rows.T * visits.ravel()) @ rows
            whitened = jax.scipy.linalg.solve_triangular(
                jnp.linalg.cholesky(gram), rows.T, lower=True
            )
            mean = (whitened @ totals.ravel()) @ whitened
        whitened = whitened.T.reshape(features.shape)
        return Fit(mean.reshape(visits.shape), (whitened**2).sum(axis=-1), whitened)
