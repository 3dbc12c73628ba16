"""Q-learning with Boltzmann exploration: P(a) is proportional to exp(Q(s, a) / temperature)."""

from explorax.core.component import Array, Key, Tree
from explorax.methods.tabular.q_learning import QTable, TableLearner
from explorax.parts.policies import boltzmann
from explorax_envs.settings import Positive


class BoltzmannQLearning(TableLearner):
    """Tabular Q-learning that dithers in proportion to how good an action looks."""

    name = "boltzmann_q_learning"

    temperature: Positive = 0.1

    def act(self, key: Key, state: QTable, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        return carry, boltzmann(key, state.q[obs], self.temperature)
