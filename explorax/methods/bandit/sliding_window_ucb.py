"""Sliding-window UCB (Garivier and Moulines 2011), for arms whose means change.

    mean + bonus_scale sqrt(ln(min(t, window)) / pulls),

with the mean and the pulls taken over the last `window` steps. An arm that has left the window
is tried again at once. The default scale is sqrt(0.5).
"""

from explorax.core.agent import Transition
from explorax.core.component import Array, Key
from explorax.learners.bandit import BanditAgent
from explorax.parts.arms import Window, noise_width
from explorax_envs.settings import NonNegative, Size


class SlidingWindowUCB(BanditAgent):
    """UCB that forgets everything older than a window."""

    name = "sliding_window_ucb"

    window: Size = 500
    bonus_scale: NonNegative = 0.707

    def unmet_need(self) -> str | None:
        need = super().unmet_need()
        if not need and self.window <= self.spec.actions:
            return "a window longer than the number of arms, or it would only take turns"
        return need

    def init(self, key: Key) -> Window:
        return Window.empty(self.spec.actions, self.window)

    def update(self, key: Key, state: Window, step: Transition) -> Window:
        return state.add(step.action, step.reward)

    def scores(self, key: Key, state: Window) -> Array:
        return state.totals.upper(self.bonus_scale * noise_width(self.spec))
