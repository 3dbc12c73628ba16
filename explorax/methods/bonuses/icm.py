"""The intrinsic curiosity module (Pathak, Agrawal, Efros and Darrell 2017).

    bonus = |f(phi(s), a) - phi(s')|^2 / 2
    loss = (1 - forward_weight) inverse cross-entropy + forward_weight bonus

Unlike `forward` with inverse features, the forward loss also trains phi, as in the authors' code.
That shrinks the features; `forward` is the variant that later work preferred.
"""

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Tree
from explorax.methods.bonuses.forward import Forward
from explorax.parts.features import Space
from explorax.parts.learned_bonus import Learned
from explorax_envs.settings import NonNegative, Probability


class ICM(Forward):
    """Forward-model error in features learned jointly with an inverse model."""

    name = "icm"

    scale: NonNegative = 1.0
    space: Space = "inverse"
    forward_weight: Probability = 0.2

    def error(self, params: Tree, before: Array, after: Array, action: Array) -> Array:
        return super().error(params, before, after, action) * self.embedding.size / 2

    def loss(self, key: Key, params: Tree, state: Learned, batch: Transition) -> Array:
        step = (*self.embed(params, state, batch), batch.action)
        forward = self.error(params, *step).mean()
        if self.space == "inverse":  # one backward pass through the encoder serves both losses
            inverse = self.embedding.compute_inverse_loss(params["features"], *step)
        else:
            inverse = self.embedding.loss(key, params["features"], batch)
        return (1 - self.forward_weight) * inverse + self.forward_weight * forward
