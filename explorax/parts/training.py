"""Parameters with their optimiser state, and one gradient step on them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import optax

from explorax.backend.optimizers import clip_by_global_norm, flatten_if_faster
from explorax.core.component import Array, Tree


class Trained(NamedTuple):
    params: Tree
    optimiser: Tree


class Adam(NamedTuple):
    """Built at call time, because the learning rate is a traced setting."""

    learning_rate: float
    epsilon: float = 1e-8
    max_norm: float | None = None

    def _transform(self, params: Tree) -> optax.GradientTransformation:
        clip = [] if self.max_norm is None else [clip_by_global_norm(self.max_norm)]
        adam = optax.chain(*clip, optax.adam(self.learning_rate, eps=self.epsilon))
        return flatten_if_faster(adam, params)

    def init(self, params: Tree) -> Trained:
        return Trained(params, self._transform(params).init(params))

    def step(self, trained: Trained, loss: Callable[[Tree], Array]) -> Trained:
        return self.apply(trained, jax.grad(loss)(trained.params))

    def apply(self, trained: Trained, gradients: Tree) -> Trained:
        updates, optimiser = self._transform(gradients).update(gradients, trained.optimiser)
        return Trained(optax.apply_updates(trained.params, updates), optimiser)
