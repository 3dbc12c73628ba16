"""DQN (Mnih et al. 2015): Q-learning from replay against a periodically copied target network.

Every variant without a recurrent state subclasses this learner and overrides the hooks in the first
half of the class, so two methods differ only in the idea under test.
"""

from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from explorax.backend.control import apply_if_true, repeat_with_keys
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets, Tree
from explorax.learners.curious import Curious
from explorax.parts.intrinsic import Intrinsic
from explorax.parts.networks import Frozen, Network
from explorax.parts.policies import epsilon_greedy, greedy, taken
from explorax.parts.replay import Ring
from explorax.parts.training import Adam, Trained
from explorax_envs.settings import Count, Layers, Positive, Probability, Size, Whole


class DQNState(NamedTuple):
    online: Trained
    target: Tree
    fixed: Tree  # what no gradient reaches: a prior, a posterior
    replay: Tree  # read through `Ring`
    intrinsic: Intrinsic | None


class Stored(NamedTuple):
    """The extras of a transition in replay."""

    noise: Tree
    bonus: Array | None


class QLearner(Curious):
    """The defaults are those of bsuite's DQN. Subclasses write `behave`."""

    presets: ClassVar[Presets] = {
        "atari": {
            "actors": 32, "hidden": (512,), "learning_rate": 1e-4, "adam_epsilon": 1.5e-4,
            "discount": 0.99, "batch_size": 256, "replay_capacity": 1_000_000, "warmup": 20_000,
            "update_period": 1, "updates": 1, "target_period": 250, "double": True, "huber": True,
            "clip_rewards": True,
        },
        "atari_ram": {"hidden": (256, 256), "learning_rate": 2.5e-4},
    }  # fmt: skip

    hidden: Layers = (64, 64)
    learning_rate: Positive = 1e-3
    discount: Probability = 0.99
    batch_size: Size = 32
    replay_capacity: Count = 10_000
    warmup: Whole = 100
    """Transitions to collect before the first update."""
    update_period: Size | Literal["episode"] = 1
    """Steps of each actor between rounds of updates; "episode" is the task's horizon."""
    updates: Size = 1
    """Gradient steps in a round."""
    target_period: Count = 4
    """Steps of each actor between copies to the target network."""
    double: bool = False
    huber: bool = False
    clip_rewards: bool = False
    """To [-1, 1], in training. Scores are always raw."""
    adam_epsilon: Positive = 1e-8

    # What a method overrides.

    @property
    def network(self) -> Network:
        return Network(self.spec, self.hidden, self.spec.actions)

    @property
    def optimiser(self) -> Adam:
        return Adam(self.learning_rate, self.adam_epsilon)

    @property
    def redraws_within_episodes(self) -> bool:
        """Whether what `start` drew is also drawn again with probability 1 - discount a step."""
        return self.spec.horizon is None

    def init_params(self, key: Key) -> tuple[Tree, Tree]:
        """The trained parameters and the fixed ones."""
        return self.network.draw(key), None

    def q_values(self, params: Tree, fixed: Tree, obs: Array) -> Array:
        """The noise-free values of a batch, as [..., batch, action]. Leading axes are members."""
        return self.network.run(params, obs)

    def behave(self, key: Key, state: DQNState, carry: Tree, obs: Array) -> Array:
        """The exploring policy."""
        raise NotImplementedError

    def draw_noise(self, key: Key) -> Tree:
        """Randomness stored with a transition. Drawn once, or replay would average it away."""
        return None

    def store_target(self, params: Tree, fixed: Tree) -> Tree:
        return self._target(fixed).store(params)

    def target_q(self, state: DQNState, obs: Array) -> Array:
        return self._target(state.fixed)(state.target, obs)

    def loss(self, key: Key, params: Tree, state: DQNState, batch: Transition) -> Array:
        q = self.q_values(params, state.fixed, batch.obs)
        return self.td_losses(q, batch, self.next_value(params, state, batch)).mean()

    # What they share.

    def mean_q(self, state: DQNState, obs: Array) -> Array:
        """The values of one observation, averaged over members."""
        q = self.q_values(state.online.params, state.fixed, obs[None])
        return q.reshape(-1, self.spec.actions).mean(axis=0)

    def next_value(self, params: Tree, state: DQNState, batch: Transition) -> Array:
        """Each member's value of the successors, by its own target network."""
        online = self.q_values(params, state.fixed, batch.next_obs) if self.double else None
        return self.backup(self.target_q(state, batch.next_obs), online)

    def backup(self, target_q: Array, online_q: Array | None) -> Array:
        """The largest target value, or with double Q-learning that of the online choice."""
        return target_q.max(axis=-1) if online_q is None else taken(target_q, online_q.argmax(-1))

    def td_target(self, batch: Transition, next_value: Array) -> Array:
        target = batch.reward + self.discount * jnp.where(batch.terminated, 0, next_value)
        return jax.lax.stop_gradient(target)

    def td_losses(self, q: Array, batch: Transition, next_value: Array) -> Array:
        return self.penalty(self.td_target(batch, next_value) - taken(q, batch.action))

    def penalty(self, error: Array) -> Array:
        return jnp.asarray(optax.huber_loss(error)) if self.huber else error**2

    def warm(self, t: Array) -> Array:
        return t >= self.warmup_steps

    def due(self, period: int, t: Array) -> Array:
        """Whether a multiple of `period` fell within the rollout that ends at `t`."""
        return t % period < self.rollout_length

    def _target(self, fixed: Tree) -> Frozen:
        uses = self.batch_size * self.updates * -(-self.target_period // self.rollout_length)
        return Frozen(self.spec, lambda params, obs: self.q_values(params, fixed, obs), uses, -2)

    @property
    def ring(self) -> Ring:
        return Ring.holding(self.replay_capacity, self.spec, self.rollout_length)

    # The agent protocol.

    @property
    def rollout_length(self) -> int:
        return (self.spec.horizon or 1) if self.update_period == "episode" else self.update_period

    @property
    def warmup_steps(self) -> int:
        return -(-self.warmup // self.actors)

    def unmet_need(self) -> str | None:
        if self.update_period == "episode" and not self.spec.horizon:
            return "a horizon for update_period=episode"
        return None

    def init(self, key: Key) -> DQNState:
        params_key, bonus_key = jax.random.split(key)
        params, fixed = self.init_params(params_key)
        keeps_bonus = self.bonus is not None and not self.bonus.replayable
        extras = Stored(self.draw_noise(key), jnp.float32(0) if keeps_bonus else None)
        return DQNState(
            online=self.optimiser.init(params),
            target=self.store_target(params, fixed),
            fixed=fixed,
            replay=self.ring.init(Transition.blank(self.spec, extras)),
            intrinsic=Intrinsic.init(bonus_key, self.bonus, self.rollout_length)
            if self.bonus
            else None,
        )

    def act(
        self, key: Key, state: DQNState, carry: Tree, obs: Array, t: Array
    ) -> tuple[Tree, Array]:
        return carry, self.behave(key, state, carry, obs)

    def evaluate(
        self, key: Key, state: DQNState, carry: Tree, obs: Array, stage: Array
    ) -> tuple[Tree, Array]:
        return carry, greedy(key, self.mean_q(state, obs))

    def observe(
        self, key: Key, state: DQNState, carry: Tree, step: Transition
    ) -> tuple[Tree, Transition]:
        if self.redraws_within_episodes:
            key, keep_key, start_key = jax.random.split(key, 3)
            keep = jax.random.bernoulli(keep_key, self.discount)
            carry = apply_if_true(
                ~keep, lambda old: self.start(start_key, state, old, jnp.int32(0)), carry
            )
        return carry, step._replace(extras=Stored(self.draw_noise(key), None))

    def learn(self, key: Key, state: DQNState, rollout: Transition, t: Array) -> DQNState:
        bonus_key, train_key = jax.random.split(key)
        if self.clip_rewards:
            rollout = rollout._replace(reward=jnp.clip(rollout.reward, -1, 1))
        if self.bonus and state.intrinsic:
            intrinsic, raw = state.intrinsic.absorb(bonus_key, self.bonus, rollout)
            state = state._replace(intrinsic=intrinsic)
            if not self.bonus.replayable:
                rollout = rollout._replace(extras=rollout.extras._replace(bonus=raw))
        state = state._replace(replay=self.ring.write(state.replay, rollout, t))

        def train(state: DQNState) -> DQNState:
            return repeat_with_keys(
                train_key, self.updates, lambda k, s: self._train(k, s, t), state
            )

        def copy(state: DQNState) -> DQNState:
            return state._replace(target=self.store_target(state.online.params, state.fixed))

        state = apply_if_true(self.warm(t), train, state)
        return apply_if_true(self.due(self.target_period, t), copy, state)

    def interrupt(self, state: DQNState, t: Array) -> Tree:
        return super().interrupt(state, t)._replace(replay=self.ring.cut(state.replay, t))

    def rewarded(self, key: Key, state: DQNState, batch: Transition) -> Transition:
        """The batch with the bonus added to its reward. Replay keeps the two apart."""
        if not (self.bonus and state.intrinsic):
            return batch
        rewards = state.intrinsic.replayed_rewards(key, self.bonus, batch, batch.extras.bonus)
        return batch._replace(reward=rewards)

    def _train(self, key: Key, state: DQNState, t: Array) -> DQNState:
        sample_key, loss_key, reward_key, bonus_key = jax.random.split(key, 4)
        batch = self.ring.sample(sample_key, state.replay, self.batch_size, t)
        rewarded = self.rewarded(reward_key, state, batch)
        online = self.optimiser.step(
            state.online, lambda p: self.loss(loss_key, p, state, rewarded)
        )
        if self.bonus and state.intrinsic:
            state = state._replace(intrinsic=state.intrinsic.train(bonus_key, self.bonus, batch))
        return state._replace(online=online)


class DQN(QLearner):
    """Deep Q-learning with epsilon-greedy dithering."""

    name = "dqn"

    epsilon: Probability = 0.05

    def behave(self, key: Key, state: DQNState, carry: Tree, obs: Array) -> Array:
        return epsilon_greedy(key, self.mean_q(state, obs), self.epsilon)
