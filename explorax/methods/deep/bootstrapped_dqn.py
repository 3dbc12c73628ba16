"""Bootstrapped DQN (Osband, Blundell, Pritzel and Van Roy 2016).

Each member trains on its own bootstrap sample of the data, here a Bernoulli mask. Members are
separate networks, or with `shared_torso` heads on one: the last hidden layer and the output belong
to each head, and the torso's gradient is divided by the number of heads. There is no prior, so
where rewards have all been equal the members have only their initial weights to disagree by.
"""

import jax
import jax.numpy as jnp

from explorax.core.component import Array, Key, Tree
from explorax.learners.dqn import DQNState
from explorax.learners.ensemble import Ensemble
from explorax.parts.networks import Network
from explorax_envs.settings import Probability, Size
from explorax_envs.spec import Spec


class BootstrappedDQN(Ensemble):
    """An ensemble in which each member sees a random half of the data."""

    name = "bootstrapped_dqn"

    members: Size = 10
    mask_probability: Probability = 0.5
    shared_torso: bool = False

    def unmet_need(self) -> str | None:
        if self.shared_torso and len(self.hidden) < 2:
            return "two hidden layers for shared_torso"
        return super().unmet_need()

    @property
    def torso(self) -> Network:
        return Network(self.spec, self.hidden[:-1])

    @property
    def network(self) -> Network:
        """A member: a whole network, or a head."""
        if not self.shared_torso:
            return super().network
        features = Spec(self.spec.actions, (self.hidden[-2],), jnp.float32)
        return Network(features, self.hidden[-1:], self.spec.actions)

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        torso_key, heads_key = jax.random.split(key)
        torso = self.torso.draw(torso_key) if self.shared_torso else None
        return (torso, self.draw_members(heads_key)), None

    def q_values(self, params: Tree, fixed: Tree, obs: Array) -> Array:
        torso, members = params
        if self.shared_torso:
            features = self.torso.run(torso, obs)
            held = jax.lax.stop_gradient(features)
            obs = held + (features - held) / self.members
        return self.run_members(members, obs)

    def member_q(self, state: DQNState, member: Array, obs: Array) -> Array:
        torso, members = state.online.params
        own = jax.tree.map(lambda x: x[member][None], members)
        return self.q_values((torso, own), None, obs[None])[0, 0]
