"""Exploration by disagreement (Pathak, Gandhi and Gupta 2019).

    bonus = mean over features of the variance, across models, of f_k(phi(s), a)

Each forward model has its own initial weights, and leaves a random share of each batch out of its
loss. On a noisy transition all of them learn the mean and so agree, where a single model's error
would pay for ever. The paper's differentiable policy update is left out: this is a bonus only.
"""

from typing import Annotated

import jax
from pydantic import Field

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.methods.bonuses.forward import Forward
from explorax.parts.features import with_action
from explorax.parts.learned_bonus import Learned
from explorax_envs.settings import NonNegative


class Disagreement(Forward):
    """The variance of an ensemble of forward models, which noise does not keep high."""

    name = "disagreement"

    scale: NonNegative = 0.1
    members: Annotated[int, Field(ge=2, le=1000)] = 5
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2

    def init_model(self, key: Key) -> Tree:
        return jax.vmap(self.model.draw)(jax.random.split(key, self.members))

    def predict(self, params: Tree, before: Array, action: Array) -> Array:
        inputs = with_action(self.spec, before, action)
        return jax.vmap(self.model.run, (0, None))(params["model"], inputs)

    def model_loss(self, key: Key, errors: Array) -> Array:
        kept = jax.random.uniform(key, errors.shape) >= self.dropout
        return (kept * errors).mean(axis=1).sum()

    def notes(self, state: Learned, steps: Transition) -> Tree:
        before, _ = self.embed(state.params, state, steps)
        return self.predict(state.params, before, steps.action).var(axis=0).mean(axis=-1)
