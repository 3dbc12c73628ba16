"""PPO (Schulman et al. 2017), with a second reward stream for a bonus (Burda et al. 2019).

Each stream has its own value head and discount. The task's stream is episodic. The bonus's
stream runs on through episode ends unless the bonus sets `episodic_return`, so that an agent does
not shun risk for fear of losing future bonuses.
The policy follows the sum of their advantages.
"""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.control import repeat_with_keys
from explorax.backend.packing import gather_rows, pack_rows
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets, Tree
from explorax.learners.curious import Curious
from explorax.parts.actor_critic import ActorCritic
from explorax.parts.intrinsic import Intrinsic
from explorax.parts.policies import boltzmann, greedy, taken
from explorax.parts.returns import advantages
from explorax.parts.sampling import permutation
from explorax.parts.training import Adam, Trained
from explorax_envs.settings import Layers, NonNegative, Positive, Probability, Size

IMITATED_VALUE_WEIGHT = 0.1

Imitation = Callable[[Key, Tree], Array]
"""A further loss, of a key and the parameters."""


class PPOState(NamedTuple):
    trained: Trained
    intrinsic: Intrinsic | None


class Targets(NamedTuple):
    """The extras of a transition in a minibatch."""

    log_probability: Array
    advantage: Array
    returns: Array  # [stream]
    counted: Array | None = None


class PPO(Curious):
    """Proximal policy optimisation, exploring only through the entropy of its policy."""

    name = "ppo"
    presets: ClassVar[Presets] = {
        "atari": {
            "actors": 32, "hidden": (512,), "activation": "relu", "shared_torso": True,
            "learning_rate": 2.5e-4, "rollout": 128, "clip": 0.1, "entropy_weight": 0.003,
            "clip_rewards": True, "greedy_evaluation": False,
        },
        "atari_ram": {"actors": 16, "hidden": (256, 256), "learning_rate": 5e-4, "rollout": 64},
    }  # fmt: skip

    network_type: ClassVar[type[ActorCritic]] = ActorCritic

    actors: Size = 16
    hidden: Layers = (64, 64)
    activation: Literal["tanh", "relu"] = "tanh"
    shared_torso: bool = False
    """Whether the policy and the values share all but their last layers."""
    learning_rate: Positive = 1e-3
    rollout: Size = 32
    """Steps of each actor between updates."""
    epochs: Size = 4
    minibatches: Size = 4
    discount: Probability = 0.99
    trace_decay: Probability = 0.95
    clip: Positive = 0.2
    entropy_weight: NonNegative = 0.01
    value_weight: NonNegative = 0.5
    max_gradient_norm: Positive = 0.5
    intrinsic_discount: Probability = 0.99
    clip_rewards: bool = False
    """To [-1, 1], in training. Scores are always raw."""
    greedy_evaluation: bool = True
    """Otherwise an evaluation samples from the policy, as is usual on Atari."""

    @property
    def rollout_length(self) -> int:
        return self.rollout

    @property
    def network(self) -> ActorCritic:
        streams = 2 if self.bonus else 1
        return self.network_type(
            self.spec, self.hidden, self.activation, self.shared_torso, streams
        )

    @property
    def example(self) -> Tree:
        """Of the network's input."""
        return self.spec.blank_obs()

    @property
    def optimiser(self) -> Adam:
        return Adam(self.learning_rate, 1e-5, self.max_gradient_norm)

    def unmet_need(self) -> str | None:
        if self.rollout * self.actors % self.minibatches:
            return "rollout x actors to be a multiple of minibatches"
        if self.rollout * self.actors == self.minibatches:
            return "at least two steps in a minibatch, to standardise their advantages"
        return None

    def init(self, key: Key) -> PPOState:
        keys = jax.random.split(key, 3)
        params = self.network.draw(keys[:2], self.example)
        intrinsic = Intrinsic.init(keys[2], self.bonus, self.rollout) if self.bonus else None
        return PPOState(self.optimiser.init(params), intrinsic)

    def init_carry(self, key: Key, state: PPOState, actor: Array) -> Array:
        """The log-probability of the last action."""
        return jnp.zeros(())

    def act(
        self, key: Key, state: PPOState, carry: Array, obs: Array, t: Array
    ) -> tuple[Array, Array]:
        log_policy = jax.nn.log_softmax(self.network.run(state.trained.params, obs)[0])
        action = boltzmann(key, log_policy)
        return taken(log_policy, action), action

    def evaluate(
        self, key: Key, state: PPOState, carry: Array, obs: Array, stage: Array
    ) -> tuple[Array, Array]:
        policy = greedy if self.greedy_evaluation else boltzmann
        return carry, policy(key, self.network.run(state.trained.params, obs)[0])

    def observe(
        self, key: Key, state: PPOState, carry: Array, step: Transition
    ) -> tuple[Array, Transition]:
        return carry, step._replace(extras=carry)

    def learn(self, key: Key, state: PPOState, rollout: Transition, t: Array) -> PPOState:
        return self.improve(key, state, rollout._replace(reward=self.clipped(rollout.reward)))

    def clipped(self, rewards: Array) -> Array:
        return jnp.clip(rewards, -1, 1) if self.clip_rewards else rewards

    def improve(
        self,
        key: Key,
        state: PPOState,
        rollout: Transition,
        counted: Array | None = None,
        imitation: Imitation | None = None,
    ) -> PPOState:
        """The rollout's extras are its log-probabilities. Only `counted` steps enter the loss."""
        bonus_key, epochs_key = jax.random.split(key)
        bonuses = None
        if self.bonus and state.intrinsic:
            intrinsic, _ = state.intrinsic.absorb(bonus_key, self.bonus, rollout)
            state, bonuses = state._replace(intrinsic=intrinsic), intrinsic.paid
            rollout = rollout._replace(reward=self.bonus.task_weight * rollout.reward)
        values = self.network.run(state.trained.params, rollout.obs)[1]
        next_values = self.network.run(state.trained.params, rollout.next_obs)[1]
        per_stream = self.stream_advantages(rollout, bonuses, values, next_values)
        targets = Targets(rollout.extras, per_stream.sum(axis=-1), per_stream + values, counted)
        steps = pack_rows(rollout._replace(extras=targets).flatten())
        return repeat_with_keys(
            epochs_key, self.epochs, lambda k, s: self._epoch(k, s, steps, imitation), state
        )

    def stream_advantages(
        self, rollout: Transition, bonuses: Array | None, values: Array, next_values: Array
    ) -> Array:
        """As [time, actor, stream]: the task's, then the bonus's."""
        alive, traces = ~rollout.terminated, self.trace_decay * ~rollout.ended
        streams = [(rollout.reward, next_values[..., 0], self.discount * alive, traces)]
        if bonuses is not None and self.bonus and self.bonus.episodic_return:
            streams.append((bonuses, next_values[..., 1], self.intrinsic_discount * alive, traces))
        elif bonuses is not None:
            # What follows a step is the next one acted in, even in a new episode. The rollout
            # does not hold the one after its last step; if that ended an episode, the mean value
            # of the rollout's states stands in.
            last = jnp.where(rollout.ended[-1], values[..., 1].mean(), next_values[-1, :, 1])
            following = jnp.concatenate([values[1:, :, 1], last[None]])
            always = jnp.ones_like(bonuses)
            streams.append(
                (bonuses, following, self.intrinsic_discount * always, self.trace_decay * always)
            )
        rewards, following, discounts, traces = (
            jnp.stack(x, axis=-1) for x in zip(*streams, strict=True)
        )
        return advantages(rewards, values, following, discounts, traces)

    def loss(self, params: Tree, batch: Transition) -> Array:
        targets: Targets = batch.extras
        logits, values = self.network.run(params, batch.obs)
        log_policy = jax.nn.log_softmax(logits)
        ratio = jnp.exp(taken(log_policy, batch.action) - targets.log_probability)

        def mean(x: Array) -> Array:
            if targets.counted is None:
                return x.mean()
            return jnp.where(targets.counted, x, 0).sum() / jnp.maximum(targets.counted.sum(), 1)

        advantage = targets.advantage - mean(targets.advantage)
        advantage /= jnp.sqrt(mean(advantage**2)) + 1e-8
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip)
        gain = jnp.minimum(ratio * advantage, clipped * advantage)
        entropy = -(jnp.exp(log_policy) * log_policy).sum(axis=-1)
        error = ((values - targets.returns) ** 2).sum(axis=-1) / 2
        return mean(self.value_weight * error - gain - self.entropy_weight * entropy)

    def self_imitation(self, params: Tree, obs: Tree, actions: Array, returns: Array) -> Array:
        """Oh et al.'s (2018) loss for each stored step: 0 unless the return beat the value."""
        logits, values = self.network.run(params, obs)
        excess = jnp.maximum(returns - values[..., 0], 0)
        gain = taken(jax.nn.log_softmax(logits), actions) * jax.lax.stop_gradient(excess)
        return IMITATED_VALUE_WEIGHT * excess**2 / 2 - gain

    def _epoch(
        self, key: Key, state: PPOState, steps: Tree, imitation: Imitation | None
    ) -> PPOState:
        def train(state: PPOState, x: tuple[Key, Array]) -> tuple[PPOState, None]:
            batch = gather_rows(steps, x[1])

            def loss(params: Tree) -> Array:
                return self.loss(params, batch) + (imitation(x[0], params) if imitation else 0)

            trained = self.optimiser.step(state.trained, loss)
            intrinsic = state.intrinsic
            if self.bonus and intrinsic:
                intrinsic = intrinsic.train(x[0], self.bonus, batch)
            return PPOState(trained, intrinsic), None

        order_key, bonus_key = jax.random.split(key)
        order = permutation(order_key, len(jax.tree.leaves(steps)[0])).reshape(self.minibatches, -1)
        return jax.lax.scan(train, state, (jax.random.split(bonus_key, self.minibatches), order))[0]
