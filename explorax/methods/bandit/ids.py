"""Information-directed sampling (Russo and Van Roy 2018).

Choose the distribution over arms that minimises E[regret]^2 / E[information about the best arm].

- `mutual`: the information is I(best arm; reward), by enumeration. It needs a finite prior.
- `variance`: the variance, over which arm is best, of an arm's conditional mean. It is exact under
  a finite prior, and otherwise estimated from `samples` posterior draws. On the sparse bandit it
  prefers single components, and does no better than Thompson sampling.
"""

from typing import Literal

import jax
import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree
from explorax.learners.bandit import BanditAgent
from explorax.parts.information import direct, mutual_information, shortfalls, variance_gains
from explorax_envs.priors import FinitePrior
from explorax_envs.settings import Size


class IDS(BanditAgent):
    """Pays regret where it buys the most information about which arm is best."""

    name = "ids"

    information: Literal["auto", "mutual", "variance"] = "auto"
    """`auto` is mutual information wherever it can be computed."""
    samples: Size = 256

    def unmet_need(self) -> str | None:
        if self.information == "mutual" and not isinstance(self.prior, FinitePrior):
            return "a finite prior for information=mutual"
        return super().unmet_need()

    def regrets_and_gains(self, key: Key, belief: Tree) -> tuple[Array, Array]:
        prior = self.prior
        if isinstance(prior, FinitePrior):
            values, weights = prior.rewards, belief.probabilities
            if self.information != "variance":
                gains = mutual_information(values, weights, prior.outcomes, prior.most_outcomes)
                return shortfalls(values, weights), gains
        else:
            values = belief.draw(key, prior, (self.samples,))
            weights = jnp.full(self.samples, 1 / self.samples)
        return shortfalls(values, weights), variance_gains(values, weights)

    def act(self, key: Key, state: Tree, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        draw_key, action_key = jax.random.split(key)
        return carry, direct(action_key, *self.regrets_and_gains(draw_key, state))
