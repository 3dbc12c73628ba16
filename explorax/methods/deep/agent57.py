"""Agent57 (Badia et al. 2020): NGU with two networks, and a bandit that chooses the policy.

    Q = Q_task + beta_j Q_bonus

Each network has its own loss, and both learn the values of the policy that is greedy in the sum.
Each actor's bandit is paid an episode's return. It tries every policy, then with probability
`bandit_epsilon` any, and otherwise the best of mean + bandit_scale / sqrt(count) over a window.

The first quarter of the discounts lies between `longest_discount` and `discount`, and the rest
between that and `exploring_discount`. The paper prints the sigmoid of the first stretch rising with
j, against the trend of the rest; here it falls.

The evaluator is the last actor, whose epsilon is the least. Its bandit has a longer window and
hardly explores, and the policy with its best mean is evaluated. Unlike the paper's, its steps count
against the budget and are learned from.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.control import apply_if_true
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets, part
from explorax.learners.recurrent import Carry, RecurrentState
from explorax.methods.bonuses.ngu_bonus import NGUBonus
from explorax.methods.deep.ngu import NGU, blend
from explorax.parts.arms import ArmTotals, Window
from explorax.parts.policies import epsilon_greedy
from explorax_envs.pool import select
from explorax_envs.settings import NonNegative, OpenProbability, Positive, Probability, Size

PUBLISHED = {"longest_discount": 0.9999, "window": 160, "evaluator_window": 3600}


class Bandit(NamedTuple):
    window: Window
    evaluates: Array
    policy: Array
    episode_return: Array
    finished: Array
    """Whether that return is of a whole episode."""


class Agent57(NGU):
    """NGU with separate task and bonus values, and a bandit that chooses how curious to be."""

    name = "agent57"
    presets: ClassVar[Presets] = {
        "atari": PUBLISHED,
        "paper": PUBLISHED | {"sequence": 160, "stride": 80},
    }

    learning_rate: Positive = 1e-3
    novelty: NGUBonus = part(NGUBonus(scale=2.0))
    separate_networks: bool = True
    meta_controller: bool = True
    longest_discount: OpenProbability = 0.99
    window: Size = 32
    bandit_epsilon: Probability = 0.5
    bandit_scale: NonNegative = 1.0
    evaluator_window: Size = 128
    evaluator_epsilon: Probability = 0.01

    @property
    def networks(self) -> int:
        return 2 if self.separate_networks else 1

    def unmet_need(self) -> str | None:
        if self.meta_controller and not self.spec.horizon:
            return "episodes, whose returns pay its bandit"
        if self.meta_controller and min(self.window, self.evaluator_window) <= self.policies:
            return "both windows to be longer than `policies`, or it would only take turns"
        return super().unmet_need()

    def mixed(self, values: Array, policy: Array) -> Array:
        return values[0] + self.shares(policy) * values[1] if self.separate_networks else values[0]

    def rewards(self, key: Key, state: RecurrentState, steps: Transition) -> Array:
        if self.separate_networks:
            return self.streams(state, steps)
        return super().rewards(key, state, steps)

    def discounts(self, policy: Array) -> Array:
        knee = max(self.policies // 4 - 1, 1)
        share = jax.nn.sigmoid(10 * (knee - 1 - 2 * policy) / max(knee - 1, 1))
        share = jnp.where(policy == 0, 1, share)
        long = self.discount + share * (self.longest_discount - self.discount)
        onward = 1 - (self.policies - 1 - policy) / max(self.policies - 1 - knee, 1)
        return jnp.where(policy < knee, long, blend(self.discount, self.exploring_discount, onward))

    def optimism(self, totals: ArmTotals) -> Array:
        """Infinite for a policy that has left the window."""
        upper = totals.means + self.bandit_scale * jax.lax.rsqrt(jnp.maximum(totals.pulls, 1.0))
        return jnp.where(totals.pulls > 0, upper, jnp.inf)

    def choose_policy(
        self, key: Key, state: RecurrentState, chooser: Bandit
    ) -> tuple[Bandit, Array]:
        window = _paid(chooser.window, chooser)
        totals = select(chooser.evaluates, state.own.totals, window.totals)
        epsilon = jnp.where(chooser.evaluates, self.evaluator_epsilon, self.bandit_epsilon)
        epsilon *= (totals.pulls > 0).all()
        policy = epsilon_greedy(key, self.optimism(totals), epsilon if self.meta_controller else 1)
        return Bandit(window, chooser.evaluates, policy, jnp.zeros(()), jnp.bool_(False)), policy

    def exploiting_policy(self, state: RecurrentState) -> Array:
        totals: ArmTotals = state.own.totals
        best = jnp.where(totals.pulls > 0, totals.means, -jnp.inf).argmax()  # ties go to less bonus
        return best * self.meta_controller

    def init(self, key: Key) -> RecurrentState:
        """The evaluator's window is in the state, where an evaluation can see it."""
        return super().init(key)._replace(own=Window.empty(self.policies, self.evaluator_window))

    def init_carry(self, key: Key, state: RecurrentState, actor: Array) -> Carry:
        carry, window = (
            super().init_carry(key, state, actor),
            Window.empty(self.policies, self.window),
        )
        evaluates = jnp.asarray(actor == self.actors - 1)
        bandit = Bandit(window, evaluates, jnp.int32(0), jnp.zeros(()), jnp.bool_(False))
        return carry._replace(own=carry.own._replace(chooser=bandit))

    def observe(
        self, key: Key, state: RecurrentState, carry: Carry, step: Transition
    ) -> tuple[Carry, Transition]:
        carry, step = super().observe(key, state, carry, step)
        bandit: Bandit = carry.own.chooser
        total = bandit.episode_return + step.reward
        bandit = bandit._replace(episode_return=total, finished=step.ended)
        extras = step.extras._replace(own=bandit._replace(window=None))  # type: ignore[arg-type]
        return carry._replace(own=carry.own._replace(chooser=bandit)), step._replace(extras=extras)

    def absorb(
        self, key: Key, state: RecurrentState, rollout: Transition
    ) -> tuple[RecurrentState, Transition]:
        evaluator = jax.tree.map(lambda x: x[:, -1], rollout.extras.own)
        window = jax.lax.scan(lambda w, bandit: (_paid(w, bandit), None), state.own, evaluator)[0]
        return super().absorb(key, state._replace(own=window), rollout)


def _paid(window: Window, bandit: Bandit) -> Window:
    return apply_if_true(
        bandit.finished, lambda w: w.add(bandit.policy, bandit.episode_return), window
    )
