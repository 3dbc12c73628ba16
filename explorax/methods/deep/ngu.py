"""Never Give Up (Badia et al. 2020): one network holds a family of policies.

Policy j of N maximises r + beta_j bonus under the discount gamma_j, with `ngu_bonus` as the bonus:

    beta_0 = 0,  beta_(N-1) = scale,  otherwise beta_j = scale sigmoid(10 (2j - (N - 2)) / (N - 2))
    log(1 - gamma_j) runs evenly from `discount` to `exploring_discount`

The network is told j and the last bonus, so the bonus is computed while acting. An actor draws j
for each episode, and a step trains only the policy that took it. Policy 0 is evaluated.
With `policies=1`, the one policy has the whole scale.
"""

from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets, Tree, absent, part
from explorax.learners.recurrent import Carry, Inputs, RecurrentLearner, RecurrentState, squashed
from explorax.methods.bonuses.ngu_bonus import NGUBonus
from explorax_envs.settings import NonNegative, OpenProbability, Probability, Size

PUBLISHED = {
    "policies": 32,
    "exploring_discount": 0.99,
    "adam_epsilon": 1e-4,
    "evaluation_epsilon": 0.01,
    "novelty": {"scale": 0.3, "normalise": False},
}


class Explorer(NamedTuple):
    """An actor's own part of the carry."""

    episode: Tree  # the episodic memory
    chooser: Tree = None


class NGU(RecurrentLearner):
    """A family of policies, from greedy to curious, driven by episodic and lifelong novelty."""

    name = "ngu"
    presets: ClassVar[Presets] = {
        "atari": PUBLISHED,
        "paper": RecurrentLearner.presets["atari"]
        | PUBLISHED
        | {"actors": 256, "replay_capacity": 5_000_000, "target_period": 1500},
    }

    policies: Size = 8
    discount: OpenProbability = 0.97
    exploring_discount: OpenProbability = 0.9
    returns: Literal["n_step", "retrace"] = "retrace"
    target_epsilon: Probability = 0.01
    importance_exponent: NonNegative = 0.0
    novelty: NGUBonus = part(NGUBonus(scale=1.0))
    bonus: None = absent()

    @property
    def curiosity(self) -> NGUBonus:
        return self.novelty

    def shares(self, policy: Array) -> Array:
        """beta_j / scale."""
        middle = max(self.policies - 2, 1)
        shares = 1 / (1 + np.exp(-10 * (2 * np.arange(self.policies) - middle) / middle))
        shares[0], shares[-1] = 0, 1
        return jnp.asarray(shares, jnp.float32)[policy]

    def discounts(self, policy: Array) -> Array:
        return blend(self.discount, self.exploring_discount, policy / max(self.policies - 1, 1))

    def context(self, inputs: Inputs) -> list[Array]:
        told = [squashed(inputs.bonus), jax.nn.one_hot(inputs.policy, self.policies)]
        return super().context(inputs) + told

    def streams(self, state: RecurrentState, steps: Transition) -> Array:
        """The task's reward, and the bonus at its full scale."""
        assert state.intrinsic
        bonus = state.intrinsic.scaled(self.novelty, steps.extras.bonus)
        return jnp.stack([self.novelty.task_weight * steps.reward, bonus])

    def rewards(self, key: Key, state: RecurrentState, steps: Transition) -> Array:
        task, bonus = self.streams(state, steps)
        return jnp.expand_dims(task + self.shares(steps.extras.inputs.policy) * bonus, 0)

    def choose_policy(self, key: Key, state: RecurrentState, chooser: Tree) -> tuple[Tree, Array]:
        return chooser, jax.random.randint(key, (), 0, self.policies)

    def init(self, key: Key) -> RecurrentState:
        state = super().init(key)
        assert state.intrinsic
        return state._replace(
            intrinsic=state.intrinsic._replace(memories=None)
        )  # carries hold them

    def init_carry(self, key: Key, state: RecurrentState, actor: Array) -> Carry:
        carry = super().init_carry(key, state, actor)
        return carry._replace(own=Explorer(self.novelty.empty_memory()))

    def start(self, key: Key, state: RecurrentState, carry: Carry, t: Array) -> Carry:
        chooser, policy = self.choose_policy(key, state, carry.own.chooser)
        carry = super().start(key, state, carry, t)
        own = Explorer(self.novelty.clear(carry.own.episode), chooser)
        return carry._replace(inputs=carry.inputs._replace(policy=policy), own=own)

    def observe(
        self, key: Key, state: RecurrentState, carry: Carry, step: Transition
    ) -> tuple[Carry, Transition]:
        assert state.intrinsic
        episode, bonus = state.intrinsic.pay(key, self.novelty, carry.own.episode, step)
        carry = carry._replace(
            acted=carry.acted._replace(bonus=bonus), own=carry.own._replace(episode=episode)
        )
        return super().observe(key, state, carry, step)

    def absorb(
        self, key: Key, state: RecurrentState, rollout: Transition
    ) -> tuple[RecurrentState, Transition]:
        assert state.intrinsic
        intrinsic = state.intrinsic.record(key, self.novelty, rollout)[0]
        intrinsic = intrinsic.tally(self.novelty, rollout.extras.bonus)
        return state._replace(intrinsic=intrinsic), rollout


def blend(first: float, last: float, share: Array) -> Array:
    """A discount between two, evenly in the logarithm of the horizon."""
    return 1 - jnp.exp((1 - share) * jnp.log1p(-first) + share * jnp.log1p(-last))
