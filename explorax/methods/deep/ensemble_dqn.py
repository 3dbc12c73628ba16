"""Ensemble sampling for deep RL (Van Roy's lecture; Osband, Van Roy, Russo and Wen 2019).

Each member fits its own perturbed loss: Gaussian noise on every reward, drawn once, and a random
prior in the place of the linear bandit's draw theta0. The noise keeps members apart in proportion
to how little data a state has, which priors alone stop doing after the first visit.
"""

from explorax.methods.deep.prior_dqn import PriorDQN
from explorax_envs.settings import NonNegative


class EnsembleDQN(PriorDQN):
    """An ensemble with priors in which each member sees its own noisy copy of the rewards."""

    name = "ensemble_dqn"

    noise_scale: NonNegative = 0.1
