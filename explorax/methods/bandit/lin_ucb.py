"""LinUCB (Li et al. 2010; Abbasi-Yadkori, Pal and Szepesvari 2011): the arm with the highest

    a' mean + bonus_scale sqrt(a' covariance a).

The ridge penalty is the task's prior precision. The theory's scale grows with time. Here it is
fixed; at 1, some seeds settle on a wrong arm for good.
"""

from explorax.core.component import Array, Key
from explorax.learners.bandit import LinearBanditAgent
from explorax.parts.beliefs import GaussianBelief
from explorax_envs.settings import NonNegative


class LinUCB(LinearBanditAgent):
    """Optimism over a confidence ellipsoid, so that each pull informs all arms."""

    name = "lin_ucb"

    bonus_scale: NonNegative = 3.0

    def scores(self, key: Key, state: GaussianBelief) -> Array:
        return state.upper(self.prior, self.bonus_scale)
