"""What the pseudo-count bonuses share: quantised frames, and a model that sees each one in turn."""

import jax
import jax.numpy as jnp

from explorax.core.agent import Transition
from explorax.core.bonus import Bonus
from explorax.core.component import Array, Key, Tree
from explorax.parts.networks import as_floats

FRAME = 42
LEVELS = 8


class DensityBonus(Bonus):
    """Subclasses write `init` and `absorb`.

    A large image becomes one grey 42 x 42 frame, as in the papers. A small one keeps its size and
    channels, and a vector is an image of one row.
    """

    def unmet_need(self) -> str | None:
        if not self.spec.unit_obs or self.spec.continuous:
            return "images, or symbols in [0, 1]; for state indices use count"
        return None

    def frame(self, obs: Array) -> Array:
        """Levels 0 to 7, as [row, column, channel]."""
        x = as_floats(obs)
        if x.ndim != 3:
            x = x.reshape(1, -1, 1)
        elif min(x.shape[:2]) > FRAME:
            grey = x.mean(axis=-1) if x.shape[-1] == 3 else x[..., -1]
            x = jax.image.resize(grey, (FRAME, FRAME), "linear")[..., None]
        return jnp.clip(x * LEVELS, 0, LEVELS - 1).astype(jnp.int32)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return tuple(jax.eval_shape(self.frame, self.spec.blank_obs()).shape)

    def absorb(self, state: Tree, frame: Array) -> tuple[Tree, Array]:
        """The model after one update on a frame, and the frame's bonus."""
        raise NotImplementedError

    def record(self, key: Key, state: Tree, steps: Transition) -> tuple[Tree, Array]:
        # One frame at a time: a batched update would change the gain that the counts come from.
        return jax.lax.scan(self.absorb, state, jax.vmap(self.frame)(steps.next_obs))
