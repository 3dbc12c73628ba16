"""Recurrent Q-learning from replayed sequences, which R2D2, NGU and Agent57 share.

A sequence starts from the state that its actor had. Its first `burn_in` steps only warm that state
up. The rest regress on h(return), the return being an n-step or a Retrace one on the inverse of h
of the target network. Its priority is 0.9 max |error| + 0.1 mean |error|. Actor i of n explores
with epsilon^(1 + epsilon_spread i / (n - 1)).

Departures from Kapturowski et al. (2019): acting and learning alternate at a fixed ratio; a new
sequence gets the last batch's highest priority; rewards enter the network through a logarithm; and
a step that a time limit cut short has no loss, since its successor is not in the sequence.
"""

from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.control import apply_if_true, repeat_with_keys
from explorax.backend.stacking import map_networks, stack_networks
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets, Tree
from explorax.learners.curious import Curious
from explorax.parts.intrinsic import Intrinsic
from explorax.parts.policies import choose, dithered, taken
from explorax.parts.recurrent import RecurrentQ
from explorax.parts.returns import n_step_returns, rescaled, retrace_returns, unscaled
from explorax.parts.sequences import Drawn, Held, Sequences
from explorax.parts.training import Adam, Trained
from explorax_envs.settings import Count, Layers, NonNegative, Positive, Probability, Size, Whole

MAX_SHARE, LEAST_PRIORITY = 0.9, 1e-6
BONUS_STEPS = 5
"""A bonus trains on this many of a sequence's last steps."""


class Inputs(NamedTuple):
    """What the network is told besides the observation. All but `policy` are of the last step."""

    first: Array
    action: Array
    reward: Array
    bonus: Array
    policy: Array


class Acted(NamedTuple):
    """The extras of a transition."""

    inputs: Inputs
    probability: Array
    bonus: Array
    memory: Array | None
    """Before the step. Replay keeps it only where a sequence starts."""
    own: Tree = None
    """For `absorb` alone."""


class Carry(NamedTuple):
    memory: Array  # [network, 2 x width]
    inputs: Inputs
    epsilon: Array
    acted: Acted
    own: Tree


class RecurrentState(NamedTuple):
    online: Trained  # of every network
    target: Tree
    replay: Held
    intrinsic: Intrinsic | None
    own: Tree = None


class RecurrentLearner(Curious):
    """The defaults suit small tasks."""

    presets: ClassVar[Presets] = {
        "atari": {
            "actors": 64, "hidden": (512,), "width": 512, "learning_rate": 1e-4,
            "adam_epsilon": 1e-3, "discount": 0.997, "batch_size": 64, "sequence": 80,
            "burn_in": 40, "stride": 40, "replay_capacity": 1_000_000, "warmup": 50_000,
            "updates": 2, "target_period": 400, "evaluation_epsilon": 0.001,
        },
        "atari_ram": {"actors": 16, "hidden": (256,), "width": 128, "learning_rate": 5e-4,
            "batch_size": 32, "sequence": 20, "burn_in": 10, "stride": 10, "warmup": 10_000,
            "updates": 1, "target_period": 100,
        },
    }  # fmt: skip

    actors: Size = 16
    hidden: Layers = (64,)
    width: Size = 32
    """Of the LSTM, and of each head's hidden layer."""
    learning_rate: Positive = 2e-3
    adam_epsilon: Positive = 1e-5
    max_gradient_norm: Positive = 40.0
    discount: Probability = 0.97
    batch_size: Size = 32
    sequence: Size = 12
    burn_in: Whole = 4
    stride: Size = 8
    """Steps of each actor between the starts of sequences, and between rounds of updates."""
    replay_capacity: Count = 100_000
    warmup: Whole = 1000
    updates: Size = 1
    target_period: Count = 25
    """Updates between copies to the target network, rounded up to whole rounds."""
    epsilon: Probability = 0.4
    epsilon_spread: NonNegative = 7.0
    evaluation_epsilon: Probability = 0.0
    returns: Literal["n_step", "retrace"] = "n_step"
    lookahead: Size = 5
    """The n of n-step returns."""
    trace_decay: Probability = 0.95
    target_epsilon: Probability = 0.0
    """Of the policy whose values are learned."""
    priority_exponent: Probability = 0.9
    importance_exponent: NonNegative = 0.6
    double: bool = True
    duelling: bool = True
    rescale: bool = True
    stored_state: bool = True

    # What a method overrides.

    @property
    def networks(self) -> int:
        return 1

    def context(self, inputs: Inputs) -> list[Array]:
        reward = inputs.reward * (self.curiosity.task_weight if self.curiosity else 1)
        return [jax.nn.one_hot(inputs.action, self.spec.actions), squashed(reward)]

    def mixed(self, values: Array, policy: Array) -> Array:
        """One value from those of the networks, which are on the first axis."""
        return values[0]

    def discounts(self, policy: Array) -> Array:
        return jnp.full(policy.shape, self.discount)

    def absorb(
        self, key: Key, state: RecurrentState, rollout: Transition
    ) -> tuple[RecurrentState, Transition]:
        """See a rollout before it is stored."""
        raise NotImplementedError

    def rewards(self, key: Key, state: RecurrentState, steps: Transition) -> Array:
        """As [network, time, sequence]."""
        raise NotImplementedError

    # What they share.

    @property
    def network(self) -> RecurrentQ:
        return RecurrentQ(self.spec, self.hidden, self.width, self.duelling)

    @property
    def optimiser(self) -> Adam:
        return Adam(self.learning_rate, self.adam_epsilon, self.max_gradient_norm)

    @property
    def sequences(self) -> Sequences:
        length = self.burn_in + self.sequence + 1  # the last step only gives a value to look up
        return Sequences(self.spec, self.replay_capacity, length, self.stride)

    def unroll(
        self, params: Tree, memory: Array, obs: Array, inputs: Inputs
    ) -> tuple[Array, Array]:
        """The new memory, and the values as [network, time, ..., action]."""
        context = jnp.concatenate(self.context(inputs), axis=-1)

        def unroll_network(params: Tree, memory: Array) -> Tree:
            return self.network.apply(params, memory, obs, context, inputs.first)

        memories, values = map_networks(unroll_network, params, jnp.moveaxis(memory, -2, 0))
        return jnp.moveaxis(memories, 0, -2), values

    def replayed(self, params: Tree, drawn: Drawn) -> Array:
        """The values after the burn-in, through which no gradient flows."""
        memory = drawn.memories * self.stored_state
        seen = drawn.steps.obs, drawn.steps.extras.inputs
        if self.burn_in:
            early = jax.tree.map(lambda x: x[: self.burn_in], seen)
            memory = self.unroll(jax.lax.stop_gradient(params), memory, *early)[0]
        return self.unroll(params, memory, *jax.tree.map(lambda x: x[self.burn_in :], seen))[1]

    def targets(self, steps: Transition, rewards: Array, online_q: Array, target_q: Array) -> Array:
        """For all steps but the last. Every network learns the values of the same policy."""
        acted: Acted = steps.extras
        chooser = self.mixed(online_q if self.double else target_q, acted.inputs.policy[..., None])
        policy = dithered(chooser, self.target_epsilon)
        ratios = taken(policy, steps.action) / acted.probability
        traces = self.trace_decay * jnp.minimum(1, ratios[1:])
        discounts = (self.discounts(acted.inputs.policy) * ~steps.ended)[:-1]

        def of_network(rewards: Array, q: Array) -> Array:
            q = unscaled(q) if self.rescale else q
            values, taken_q = (policy * q).sum(axis=-1), taken(q, steps.action)
            # A truncated step is worth what the target network says, so earlier ones bootstrap.
            if self.returns == "retrace":
                paid = jnp.where(steps.truncated, taken_q, rewards)[:-1]
                returns = retrace_returns(paid, discounts, values[1:], taken_q[:-1], traces)
            else:
                paid = jnp.where(steps.truncated, values, rewards)[:-1]
                returns = n_step_returns(paid, discounts, values[1:], self.lookahead)
            return rescaled(returns) if self.rescale else returns

        return jax.vmap(of_network)(rewards, target_q)

    def _train(self, key: Key, state: RecurrentState) -> RecurrentState:
        sample_key, reward_key, bonus_key = jax.random.split(key, 3)
        drawn = self.sequences.sample(sample_key, state.replay, self.batch_size)
        steps: Transition = jax.tree.map(lambda x: x[self.burn_in :], drawn.steps)
        rewards, target_q = (
            self.rewards(reward_key, state, steps),
            self.replayed(state.target, drawn),
        )
        weights = (drawn.priorities.min() / drawn.priorities) ** self.importance_exponent

        def loss(params: Tree) -> tuple[Array, Array]:
            q = self.replayed(params, drawn)
            targets = self.targets(steps, rewards, jax.lax.stop_gradient(q), target_q)
            errors = (targets - taken(q, steps.action)[:, :-1]) * ~steps.truncated[:-1]
            return (weights * (errors**2).sum(axis=(0, 1)) / 2).mean(), errors

        gradients, errors = jax.grad(loss, has_aux=True)(state.online.params)
        sizes = jnp.abs(self.mixed(errors, steps.extras.inputs.policy[:-1]))
        priorities = MAX_SHARE * sizes.max(axis=0) + (1 - MAX_SHARE) * sizes.mean(axis=0)
        priorities = jnp.maximum(priorities, LEAST_PRIORITY) ** self.priority_exponent
        if self.curiosity and state.intrinsic:
            last = jax.tree.map(lambda x: x[-BONUS_STEPS:], steps).flatten()
            state = state._replace(intrinsic=state.intrinsic.train(bonus_key, self.curiosity, last))
        return state._replace(
            online=self.optimiser.apply(state.online, gradients),
            replay=self.sequences.reweigh(state.replay, drawn.slots, priorities),
        )

    def _blank(self) -> Acted:
        real, memory = jnp.zeros(()), jnp.zeros((self.networks, 2 * self.width))
        return Acted(
            Inputs(jnp.bool_(True), jnp.int32(-1), real, real, jnp.int32(0)), real, real, memory
        )

    def _step(
        self, key: Key, state: RecurrentState, carry: Carry, obs: Array
    ) -> tuple[Carry, Array]:
        seen = jax.tree.map(lambda x: x[None], (obs, carry.inputs))
        memory, q = self.unroll(state.online.params, carry.memory, *seen)
        policy = dithered(self.mixed(q[:, 0], carry.inputs.policy), carry.epsilon)
        action = choose(key, policy)
        acted = Acted(carry.inputs, taken(policy, action), jnp.zeros(()), carry.memory)
        return carry._replace(memory=memory, acted=acted), action

    # The agent protocol.

    @property
    def rollout_length(self) -> int:
        return self.stride

    @property
    def warmup_steps(self) -> int:
        return max(self.sequences.span, -(-self.warmup // self.actors))

    def unmet_need(self) -> str | None:
        if self.stride > self.sequence:
            return "a stride of at most `sequence`, or some steps would never be learned from"
        return None

    def init(self, key: Key) -> RecurrentState:
        bonus_key, *keys = jax.random.split(key, 1 + self.networks)
        acted, obs, flag = self._blank(), self.spec.blank_obs(), jnp.bool_(False)
        assert acted.memory is not None
        seen = obs, jnp.concatenate(self.context(acted.inputs)), flag
        example = acted.memory[0], *(x[None] for x in seen)
        params = stack_networks(tuple(self.network.init(subkey, *example) for subkey in keys))
        step = Transition.blank(self.spec, acted._replace(memory=None))
        replay = self.sequences.init(step, acted.memory)
        intrinsic = (
            Intrinsic.init(bonus_key, self.curiosity, self.stride) if self.curiosity else None
        )
        return RecurrentState(self.optimiser.init(params), params, replay, intrinsic)

    def init_carry(self, key: Key, state: RecurrentState, actor: Array) -> Carry:
        acted = self._blank()
        assert acted.memory is not None
        epsilon = self.epsilon ** (1 + self.epsilon_spread * actor / max(1, self.actors - 1))
        return Carry(acted.memory, acted.inputs, epsilon, acted, None)

    def start(self, key: Key, state: RecurrentState, carry: Carry, t: Array) -> Carry:
        return carry._replace(inputs=self._blank().inputs)

    def act(
        self, key: Key, state: RecurrentState, carry: Carry, obs: Array, t: Array
    ) -> tuple[Carry, Array]:
        return self._step(key, state, carry, obs)

    def evaluate(
        self, key: Key, state: RecurrentState, carry: Carry, obs: Array, stage: Array
    ) -> tuple[Carry, Array]:
        inputs = carry.inputs._replace(policy=self.exploiting_policy(state))
        epsilon = jnp.asarray(self.evaluation_epsilon, jnp.float32)
        return self._step(key, state, carry._replace(inputs=inputs, epsilon=epsilon), obs)

    def exploiting_policy(self, state: RecurrentState) -> Array:
        return jnp.zeros((), jnp.int32)

    def observe(
        self, key: Key, state: RecurrentState, carry: Carry, step: Transition
    ) -> tuple[Carry, Transition]:
        bonus, policy = carry.acted.bonus, carry.inputs.policy
        inputs = Inputs(jnp.bool_(False), step.action, step.reward, bonus, policy)
        return carry._replace(inputs=inputs), step._replace(extras=carry.acted)

    def learn(
        self, key: Key, state: RecurrentState, rollout: Transition, t: Array
    ) -> RecurrentState:
        absorb_key, train_key = jax.random.split(key)
        state, rollout = self.absorb(absorb_key, state, rollout)
        kept = rollout._replace(extras=rollout.extras._replace(memory=None, own=None))
        replay = self.sequences.write(state.replay, kept, rollout.extras.memory[0], t)
        state = apply_if_true(
            t >= self.warmup_steps,
            lambda state: repeat_with_keys(train_key, self.updates, self._train, state),
            state._replace(replay=replay),
        )
        due = t // self.stride % -(-self.target_period // self.updates) == 0
        return apply_if_true(due, lambda state: state._replace(target=state.online.params), state)

    def interrupt(self, state: RecurrentState, t: Array) -> Tree:
        steps = self.sequences.ring.cut(state.replay.steps, t)
        return super().interrupt(state, t)._replace(replay=state.replay._replace(steps=steps))


def squashed(reward: Array) -> Array:
    """As an input. A raw reward in the thousands would saturate every gate."""
    return (jnp.sign(reward) * jnp.log1p(jnp.abs(reward)))[..., None]
