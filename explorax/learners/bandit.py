"""The base of bandit agents that keep the exact posterior of the task's declared prior."""

from typing import Any, ClassVar

import jax

from explorax.core.agent import Agent, Transition
from explorax.core.component import Array, Key, Tree
from explorax.parts.beliefs import initial_belief
from explorax.parts.policies import greedy
from explorax_envs.priors import BetaPrior, FinitePrior, GaussianPrior


class BanditAgent(Agent):
    """Subclasses write `scores`, and the arm with the highest is pulled."""

    priors: ClassVar[tuple[type, ...]] = (BetaPrior, GaussianPrior, FinitePrior)

    @property
    def prior(self) -> Any:
        return self.spec.prior

    def unmet_need(self) -> str | None:
        if isinstance(self.prior, self.priors):
            return None
        return "a linear bandit" if self.priors == (GaussianPrior,) else "a bandit"

    def init(self, key: Key) -> Tree:
        return initial_belief(self.prior)

    def update(self, key: Key, state: Tree, step: Transition) -> Tree:
        return state.updated(self.prior, step.action, step.reward)

    def scores(self, key: Key, state: Tree) -> Array:
        raise NotImplementedError

    def act(self, key: Key, state: Tree, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        score_key, tie_key = jax.random.split(key)
        return carry, greedy(tie_key, self.scores(score_key, state))


class LinearBanditAgent(BanditAgent):
    priors = (GaussianPrior,)
