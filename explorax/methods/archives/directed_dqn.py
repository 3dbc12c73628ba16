"""Directed exploration (Guo and Brunskill 2019): go to where the model is most often wrong.

Half of the episodes are DQN's own. In the others a goal-conditioned Q-function heads for one of the
`candidates` archived cells with the largest forward-model error. On arriving it takes a random
action; then, or after `goal_steps`, it draws the next goal. No bonus enters any reward.

The errors are computed afresh every `refresh_period` steps, on the step that entered each cell.
Reaching a goal pays 1 and ends its return. Half of each batch has its goal relabelled to a cell
that was reached up to `hindsight` steps later, and the rest have archived cells as goals.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.control import apply_if_true, repeat_with_keys
from explorax.core.agent import Transition
from explorax.core.component import Array, Key, Presets, Tree, absent, part
from explorax.learners.archivist import Archivist, final
from explorax.learners.dqn import DQN, DQNState, Stored
from explorax.methods.bonuses.forward import Forward
from explorax.parts.archive import Archive, Entry
from explorax.parts.intrinsic import Intrinsic
from explorax.parts.networks import Told
from explorax.parts.policies import epsilon_greedy, taken
from explorax.parts.training import Trained
from explorax_envs.settings import Count, Probability, Size


class Directed(NamedTuple):
    task: DQNState
    reaching: Trained
    reaching_target: Tree
    model: Intrinsic
    archive: Archive
    uncertain: Array  # [candidate]: slots


class Errand(NamedTuple):
    own: Entry
    directed: Array
    goal: Array
    steps: Array  # since the goal was drawn
    arrived: Array


class DirectedDQN(Archivist, DQN):
    """DQN, with a second policy that is sent to the states of greatest uncertainty."""

    name = "directed_dqn"
    presets: ClassVar[Presets] = {
        "atari": {"capacity": 2048, "goal_steps": 200, "refresh_period": 250}
    }

    actors: Size = 8
    batch_size: Size = 64
    replay_capacity: Count = 100_000
    target_period: Count = 25
    discount: Probability = 0.95
    capacity: Count = 512
    directed_share: Probability = 0.5
    candidates: Size = 8
    goal_steps: Count = 50
    goal_discount: Probability = 0.9
    hindsight: Size = 16
    refresh_period: Count = 50
    model: Forward = part(Forward())
    longest_path: int = absent()
    repeat: float = absent()
    bonus: None = absent()

    def reach_q(self, params: Tree, obs: Array, goals: Array) -> Array:
        return self.network.run(params, Told(obs, self.encoded(goals)))

    def draw_noise(self, key: Key) -> Array:
        """Replay keeps the cell that each step reached in this place."""
        return self.blank_entry(None).cell

    def draw_goal(self, key: Key, state: Directed) -> Array:
        known = jnp.clip(state.archive.size, 1, len(state.uncertain))
        return state.archive.entries.cell[state.uncertain[jax.random.randint(key, (), 0, known)]]

    def init(self, key: Key) -> Any:
        task_key, reach_key, model_key = jax.random.split(key, 3)
        entry = self.blank_entry(Transition.blank(self.spec))
        params = self.network.draw(reach_key, Told(entry.route.obs, self.encoded(entry.cell)))
        return Directed(
            super().init(task_key),
            self.optimiser.init(params),
            params,
            Intrinsic.init(model_key, self.model, self.rollout_length),
            Archive.empty(self.capacity, entry),
            jnp.arange(min(self.candidates, self.capacity)),
        )

    def start(self, key: Key, state: Directed, carry: Tree, t: Array) -> Errand:
        coin_key, goal_key = jax.random.split(key)
        directed, goal = (
            jax.random.bernoulli(coin_key, self.directed_share),
            self.draw_goal(goal_key, state),
        )
        return Errand(self.blank_entry(None), directed, goal, jnp.int32(0), jnp.bool_(False))

    def act(
        self, key: Key, state: Any, carry: Errand, obs: Array, t: Array
    ) -> tuple[Errand, Array]:
        reaching = self.reach_q(state.reaching.params, obs, carry.goal)
        values = jnp.where(carry.directed, reaching, self.mean_q(state.task, obs))
        return carry, epsilon_greedy(key, values, jnp.where(carry.arrived, 1, self.epsilon))

    def observe(
        self, key: Key, state: Any, carry: Errand, step: Transition
    ) -> tuple[Errand, Transition]:
        own = self.stepped(carry.own, step)
        moves_on = carry.arrived | (carry.steps >= self.goal_steps)
        goal = jnp.where(moves_on, self.draw_goal(key, state), carry.goal)
        arrived = carry.directed & (own.cell == goal).all()
        errand = Errand(own, carry.directed, goal, (carry.steps + 1) * ~moves_on, arrived)
        return errand, step._replace(extras=own._replace(route=step._replace(extras=None)))

    def learn(self, key: Key, state: Any, rollout: Transition, t: Array) -> Any:
        task_key, model_key, train_key = jax.random.split(key, 3)
        found, stored = rollout.flatten().extras, Stored(rollout.extras.cell, None)
        always = jnp.ones(len(found.score), bool)
        state = state._replace(
            task=super().learn(task_key, state.task, rollout._replace(extras=stored), t),
            model=state.model.record(model_key, self.model, rollout)[0],
            archive=state.archive.add(found, always, always),
        )

        def train(state: Directed) -> Directed:
            return repeat_with_keys(
                train_key, self.updates, lambda k, s: self._train_reaching(k, s, t), state
            )

        state = apply_if_true(self.warm(t), train, state)
        state = apply_if_true(self.due(self.refresh_period, t), self._refresh, state)
        due = self.due(self.target_period, t)
        return apply_if_true(due, lambda s: s._replace(reaching_target=s.reaching.params), state)

    def _refresh(self, state: Directed) -> Directed:
        archive = state.archive
        errors = self.model.review(state.model.state, self.model.view(archive.entries.route))
        errors = jnp.where(archive.used, jnp.where(final(archive), -1, errors), -2)
        return state._replace(uncertain=jax.lax.top_k(errors, len(state.uncertain))[1])

    def _train_reaching(self, key: Key, state: Directed, t: Array) -> Directed:
        draws_key, model_key = jax.random.split(key)
        which, later, slot, coin = jax.random.uniform(draws_key, (4, self.batch_size))
        index = self.ring.locate((which * self.ring.filled(t)).astype(jnp.int32), t)
        batch = self.ring.read(state.task.replay, index)
        ahead = index + (later * self.hindsight).astype(jnp.int32) * self.actors
        ahead %= jnp.minimum(t, self.ring.rows) * self.actors
        archived = state.archive.entries.cell[(slot * state.archive.size).astype(jnp.int32)]
        later_cells = self.ring.read(state.task.replay, ahead).extras.noise
        goals = jnp.where((coin < 0.5)[:, None], later_cells, archived)
        onward = self.reach_q(state.reaching_target, batch.next_obs, goals).max(axis=-1)
        onward = self.goal_discount * jnp.clip(onward, 0, 1) * ~batch.terminated
        targets = jnp.where((batch.extras.noise == goals).all(axis=-1), 1, onward)

        def loss(params: Tree) -> Array:
            return self.penalty(
                targets - taken(self.reach_q(params, batch.obs, goals), batch.action)
            ).mean()

        return state._replace(
            reaching=self.optimiser.step(state.reaching, loss),
            model=state.model.train(model_key, self.model, batch),
        )

    def evaluate(
        self, key: Key, state: Any, carry: Tree, obs: Array, stage: Array
    ) -> tuple[Tree, Array]:
        return super().evaluate(key, state.task, carry, obs, stage)

    def interrupt(self, state: Any, t: Array) -> Any:
        return state._replace(task=super().interrupt(state.task, t))
