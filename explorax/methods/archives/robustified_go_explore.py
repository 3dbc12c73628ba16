"""Go-Explore, then the backward algorithm (Salimans and Chen 2018; Ecoffet et al. 2021).

The first `exploring_percent` of the budget builds an archive, with sticky actions off. Its best
path is then replayed, to record the states along it. For the rest, PPO plays the task as it is:

- An episode starts from one of the `window` recorded states up to the frontier, at first the last.
- It succeeds if it matches the path's final score, and is cut short if it falls `lag` steps behind.
- Once `threshold` of a batch of episodes succeed, the frontier moves `window` steps earlier.
- The path is also imitated, wherever its return beats the value estimate.

The paper uses ten paths and a recurrent policy; this uses one path and no memory.
"""

from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.control import apply_if_true
from explorax.core.agent import Sighting, Transition
from explorax.core.component import Array, Key, Presets, Tree, absent
from explorax.learners.ppo import PPO, PPOState
from explorax.methods.archives.go_explore import GoExplore, Offer, Run
from explorax.parts.archive import Archive
from explorax.parts.returns import running_sums
from explorax_envs.pool import Snapshot, select
from explorax_envs.settings import NonNegative, Probability, Size

EXPLORING, RECORDING, TRAINING = range(3)


class Demonstration(NamedTuple):
    """Entry i is of the path after i + 1 steps."""

    snapshots: Snapshot
    scores: Array
    actions: Array
    floors: Array  # the lowest score from here on, since a path may take penalties
    length: Array


class Backward(NamedTuple):
    archive: Archive
    demonstration: Demonstration
    learner: PPOState
    behind: Array  # how far the frontier is from the path's last step
    tries: Array
    successes: Array


class Attempt(NamedTuple):
    run: Run
    phase: Array
    began: Array  # the steps of the path that it skipped
    log_probability: Array
    over: Array


class Noted(NamedTuple):
    offer: Offer
    attempt: Attempt


class RobustifiedGoExplore(GoExplore, PPO):
    """Turns Go-Explore's best path into a policy, by learning its end first."""

    name = "robustified_go_explore"
    presets: ClassVar[Presets] = {
        "atari": {"discount": 0.999, "entropy_weight": 1e-5, "window": 20, "rollout": 64}
    }

    returns: Literal["restore"] = "restore"
    exploring_percent: Size = 20
    window: Size = 4
    threshold: Probability = 0.5
    episodes_per_move: Size = 32
    lag: Size = 50
    imitation_weight: NonNegative = 0.1
    intrinsic_discount: float = absent()
    bonus: None = absent()

    @property
    def boundaries(self) -> tuple[int, int]:
        """When exploring and recording end. Each lasts whole rollouts."""
        explored = (
            -(-self.spec.steps * self.exploring_percent // 100 // self.rollout) * self.rollout
        )
        return explored, explored + -(-self.path_slots // self.rollout) * self.rollout

    def unmet_need(self) -> str | None:
        if need := super().unmet_need():
            return need
        if self.spec.steps and self.boundaries[1] >= self.spec.steps:
            recording = self.path_slots * self.actors
            return f"steps left to train on, after exploring and {recording:,} to record a path"
        if self.spec.steps and self.boundaries[0] < 2 * self.rollout:
            return "at least two rollouts of exploring; raise exploring_percent"
        return None

    def phase(self, t: Array) -> Array:
        return (t >= self.boundaries[0]).astype(jnp.int32) + (t >= self.boundaries[1])

    def steady(self, t: Array) -> Array:
        return self.phase(t) < TRAINING

    def frontier(self, state: Backward) -> Array:
        return jnp.maximum(state.demonstration.length - 1 - state.behind, 0)

    def init(self, key: Key) -> Tree:
        zero, slots = jnp.int32(0), self.path_slots
        snapshots = jax.tree.map(
            lambda x: jnp.zeros((slots, *x.shape), x.dtype), self.spec.snapshot
        )
        empty = Demonstration(
            snapshots, jnp.zeros(slots), jnp.zeros(slots, jnp.int32), jnp.zeros(slots), zero
        )
        return Backward(self.empty_archive(), empty, PPO.init(self, key), zero, zero, zero)

    def init_carry(self, key: Key, state: Tree, actor: Array) -> Tree:
        return Attempt(
            self.fresh_run(), jnp.int32(0), jnp.int32(0), jnp.zeros(()), jnp.bool_(False)
        )

    def start(self, key: Key, state: Backward, carry: Attempt, t: Array) -> Attempt:
        phase, archive, fresh = self.phase(t), state.archive, self.fresh_run()
        began = jnp.maximum(self.frontier(state) - jax.random.randint(key, (), 0, self.window), 0)
        began *= phase == TRAINING
        score = jnp.where(began > 0, state.demonstration.scores[began - 1], 0)
        runs = (
            lambda: self.choose_run(key, archive),
            lambda: self.run_to(archive, archive.best, restored=False)._replace(slot=fresh.slot),
            lambda: fresh._replace(entry=fresh.entry._replace(score=score, length=began)),
        )
        return carry._replace(run=jax.lax.switch(phase, runs), phase=phase, began=began)

    def restore(self, state: Backward, carry: Attempt, fresh: Snapshot) -> Snapshot:
        recorded = jax.tree.map(lambda x: x[carry.began - 1], state.demonstration.snapshots)
        snapshot: Snapshot = select(
            carry.began > 0, recorded, super().restore(state, carry.run, fresh)
        )
        return snapshot

    def act(self, key: Key, state: Tree, carry: Tree, obs: Array, t: Array) -> tuple[Tree, Array]:
        log_probability, action = jax.lax.cond(
            self.phase(t) == TRAINING,
            lambda: PPO.act(self, key, state.learner, carry.log_probability, obs, t),
            lambda: (carry.log_probability, self.next_action(key, carry.run)),
        )
        path, entry = state.demonstration, carry.run.entry
        due = jnp.minimum(entry.length - self.lag, path.length - 1)
        lagging = (
            (due >= carry.began) & (entry.score < path.floors[due]) & (carry.phase == TRAINING)
        )
        # From the true start, the policy may find its own way.
        over = (self.phase(t + 1) != carry.phase) | (lagging & (self.frontier(state) > 0))
        return carry._replace(log_probability=log_probability, over=over), action

    def quits(self, carry: Attempt, sighting: Sighting) -> Array:
        return carry.over | ((carry.phase == EXPLORING) & super().quits(carry.run, sighting))

    def observe(
        self, key: Key, state: Tree, carry: Tree, step: Transition
    ) -> tuple[Tree, Transition]:
        run, offer = self.extended(carry.run, step)
        noted = Noted(offer, carry._replace(run=None))
        return carry._replace(run=run), step._replace(extras=noted)

    def learn(self, key: Key, state: Tree, rollout: Transition, t: Array) -> Tree:
        def explore(state: Backward) -> Backward:
            return state._replace(
                archive=self.archived(state.archive, rollout.flatten().extras.offer)
            )

        phase = self.phase(t - 1)
        # Recording has begun by the time the last exploring rollout gets here, so it is left out.
        state = apply_if_true(self.phase(t) == EXPLORING, explore, state)
        state = apply_if_true(phase == RECORDING, lambda state: self._record(state, rollout), state)
        return apply_if_true(
            phase == TRAINING, lambda state: self._train(key, state, rollout), state
        )

    def _record(self, state: Backward, rollout: Transition) -> Backward:
        """From the first actor."""
        steps = jax.tree.map(lambda x: x[:, 0], rollout)
        entry, offer = steps.extras.offer.entry, steps.extras.offer
        index = jnp.where(offer.explored, self.path_slots, entry.length - 1)
        *old, _, length = state.demonstration
        new = entry.route.snapshot, entry.score, steps.action
        kept = jax.tree.map(lambda x, y: x.at[index].set(y, mode="drop"), tuple(old), new)
        length = jnp.maximum(length, (entry.length * ~offer.explored).max())
        floors = jax.lax.cummin(
            jnp.where(jnp.arange(self.path_slots) < length, kept[1], jnp.inf), reverse=True
        )
        return state._replace(demonstration=Demonstration(*kept, floors, length))  # type: ignore[call-arg]

    def _train(self, key: Key, state: Backward, rollout: Transition) -> Backward:
        path, attempts = state.demonstration, rollout.extras.attempt
        tried = rollout.ended & (attempts.began <= self.frontier(state))
        matched = rollout.extras.offer.entry.score >= path.scores[path.length - 1]
        tries, successes = state.tries + tried.sum(), state.successes + (tried & matched).sum()
        judged = tries >= self.episodes_per_move
        moves = judged & (successes >= self.threshold * tries) & (self.frontier(state) > 0)

        rewards = jnp.diff(path.scores, prepend=0) * (jnp.arange(self.path_slots) < path.length)
        returns = running_sums(jnp.zeros(()), self.clipped(rewards)[::-1], self.discount)[::-1]

        def imitation(key: Key, params: Tree) -> Array:
            step = jax.random.randint(key, (self.rollout,), 1, path.length)
            seen = path.snapshots.obs[step - 1], path.actions[step], returns[step]
            return self.imitation_weight * self.self_imitation(params, *seen).mean()

        steps = rollout._replace(
            reward=self.clipped(rollout.reward), extras=attempts.log_probability
        )
        return state._replace(
            learner=self.improve(key, state.learner, steps, imitation=imitation),
            behind=state.behind + moves * self.window,
            tries=tries * ~judged,
            successes=successes * ~judged,
        )

    def evaluate(
        self, key: Key, state: Tree, carry: Tree, obs: Array, stage: Array
    ) -> tuple[Tree, Array]:
        return PPO.evaluate(self, key, state.learner, carry, obs, stage)

    def findings(self, state: Backward) -> dict[str, Array]:
        return super().findings(state) | {"frontier": self.frontier(state)}
