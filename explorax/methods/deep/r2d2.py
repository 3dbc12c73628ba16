"""R2D2 (Kapturowski et al. 2019): the recurrent learner as it stands, with room for any bonus."""

from typing import ClassVar

import jax

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets
from explorax.learners.recurrent import RecurrentLearner, RecurrentState


class R2D2(RecurrentLearner):
    """Recurrent duelling double Q-learning from prioritised sequences."""

    name = "r2d2"
    presets: ClassVar[Presets] = {
        "paper": RecurrentLearner.presets["atari"]
        | {"actors": 256, "replay_capacity": 4_000_000, "target_period": 2500}
    }

    def absorb(
        self, key: Key, state: RecurrentState, rollout: Transition
    ) -> tuple[RecurrentState, Transition]:
        if not (self.bonus and state.intrinsic):
            return state, rollout
        intrinsic, raw = state.intrinsic.absorb(key, self.bonus, rollout)
        extras = rollout.extras._replace(bonus=raw)
        return state._replace(intrinsic=intrinsic), rollout._replace(extras=extras)

    def rewards(self, key: Key, state: RecurrentState, steps: Transition) -> Array:
        if not (self.bonus and state.intrinsic):
            return steps.reward[None]
        stored = jax.lax.collapse(steps.extras.bonus, 0, 2)
        rewards = state.intrinsic.replayed_rewards(key, self.bonus, steps.flatten(), stored)
        return rewards.reshape(1, *steps.reward.shape)
