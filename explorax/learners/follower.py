"""PPO that follows an archived path of cells, with no restores, and explores from its end.

A path lists the cells that an episode entered. Reaching any of the next `window` moves the actor on
to it, so the policy may skip some. Each archive entry also keeps the step that entered its cell,
and those steps are what is imitated.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from explorax.core.agent import Privilege, Sighting, Transition
from explorax.core.component import Array, Key, Presets, Tree, absent
from explorax.learners.archivist import Archivist, final
from explorax.learners.ppo import PPO, Imitation, PPOState
from explorax.parts.archive import Archive, Entry
from explorax_envs.pool import select
from explorax_envs.settings import Count, NonNegative, Size


class Path(NamedTuple):
    cells: Array  # [slot, feature]
    times: Array  # [slot]: the step at which each was entered; 0 for a goal that is only a guess
    scores: Array  # [slot]
    count: Array  # type: ignore[assignment]


class Route(NamedTuple):
    path: Path
    obs: Array
    action: Array


class Guide(NamedTuple):
    """What a policy is told: the path's next cells, and for how long none has been reached."""

    cells: Array  # [window, feature]
    valid: Array  # [window]
    stalled: Array


class Journey(NamedTuple):
    own: Entry  # whose route is the episode's own path
    path: Path  # being followed
    reached: Array  # how many of its cells are behind
    stalled: Array
    wanders: Array  # at random
    action: Array
    log_probability: Array


class Noted(NamedTuple):
    entry: Entry
    entered: Array
    before: Guide
    after: Guide
    reward: Array
    finished: Array
    counted: Array
    log_probability: Array


class Following(NamedTuple):
    archive: Archive
    learner: PPOState


class Follower(Archivist, PPO):
    """Subclasses write `choose_path`, `reward` and `imitate`, and say what the network is told."""

    presets: ClassVar[Presets] = {
        "atari": {"capacity": 5000, "longest_path": 500, "patience": 1000}
    }

    capacity: Count = 512
    window: Size = 10
    patience: Count = 20
    """An episode is cut short after this many steps without reaching a cell of its path."""
    imitation_weight: NonNegative = 0.1
    clip_rewards: bool = absent()
    intrinsic_discount: float = absent()
    bonus: None = absent()

    def choose_path(self, key: Key, archive: Archive, t: Array) -> Array:
        """A slot, or -1."""
        raise NotImplementedError

    def reward(self, progress: Array, finished: Array, task_reward: Array) -> Array:
        raise NotImplementedError

    def imitate(self, params: Tree, seen: Tree, actions: Array, returns: Array) -> Array:
        raise NotImplementedError

    def told(self, obs: Array, guide: Guide) -> Tree:
        """The network's input."""
        raise NotImplementedError

    def onward(self, key: Key, archive: Archive, journey: Journey, finished: Array) -> Journey:
        """The journey after a step, which may have `finished` the path."""
        return journey._replace(wanders=journey.wanders | finished)

    def worth_following(self, archive: Archive) -> Array:
        """An ending leads nowhere, but the best path must be practised."""
        return ~final(archive) | (
            (jnp.arange(self.capacity) == archive.best) & (archive.entries.score > 0)
        )

    def guide(self, path: Path, reached: Array, stalled: Array) -> Guide:
        ahead = reached + jnp.arange(self.window)
        return Guide(
            path.cells[jnp.minimum(ahead, path.count - 1)],
            ahead < path.count,
            stalled * (path.times[0] > 0),
        )

    def _blank_path(self) -> Path:
        slots = self.path_slots
        cells = jnp.zeros((slots, len(self.sizes)), jnp.int32)
        return Path(cells, jnp.zeros(slots, jnp.int32), jnp.zeros(slots), jnp.int32(0))

    def _journey(self, archive: Archive, slot: Array) -> Journey:
        zero, path = jnp.int32(0), archive.entry(slot).route.path
        own = self.blank_entry(self._blank_path())
        return Journey(own, path, zero, zero, slot < 0, jnp.int32(-1), jnp.zeros(()))

    def _imitation(self, key: Key, archive: Archive) -> Imitation:
        """Draws steps of archived paths once. Each minibatch then imitates some of them."""

        def example(key: Key) -> tuple[Array, Guide, Array, Array]:
            slot_key, step_key = jax.random.split(key)
            slot = archive.draw(slot_key, self.worth_following(archive))
            path, order = archive.entry(slot).route.path, jnp.arange(self.path_slots)
            step = jax.random.randint(step_key, (), 0, path.count)
            earned = self.reward(
                order < path.count, order == path.count - 1, jnp.diff(path.scores, prepend=0)
            )
            ahead = (order >= step) & (order < path.count)
            worth = jnp.where(
                ahead, earned * self.discount ** (path.times - path.times[step]), 0
            ).sum()
            previous = jnp.where(step > 0, path.cells[step - 1], -1)
            return previous, self.guide(path, step, jnp.int32(0)), worth, slot >= 0

        previous, guides, returns, valid = jax.vmap(example)(
            jax.random.split(key, self.minibatches * self.rollout)
        )
        slots = archive.find(guides.cells[:, 0])
        route = archive.entries.route
        count = route.path.count[slots]
        came_from = jnp.where((count > 1)[:, None], route.path.cells[slots, count - 2], -1)
        # A cell's stored step is of use only if it came the way that this path does.
        valid &= (slots < self.capacity) & (came_from == previous).all(axis=-1)
        examples = self.told(route.obs[slots], guides), route.action[slots], returns, valid

        def loss(key: Key, params: Tree) -> Array:
            first = jax.random.randint(key, (), 0, self.minibatches) * self.rollout
            *own, valid = jax.tree.map(
                lambda x: jax.lax.dynamic_slice_in_dim(x, first, self.rollout), examples
            )
            return self.imitation_weight * jnp.mean(self.imitate(params, *own) * valid)

        return loss

    # The agent protocol.

    @property
    def privileges(self) -> frozenset[Privilege]:
        return frozenset({"cells", "resets"})

    @property
    def example(self) -> Tree:
        return self.told(
            self.spec.blank_obs(), self.guide(self._blank_path(), jnp.int32(0), jnp.int32(0))
        )

    def init(self, key: Key) -> Any:
        route = Route(self._blank_path(), self.spec.blank_obs(), jnp.int32(0))
        return Following(Archive.empty(self.capacity, self.blank_entry(route)), super().init(key))

    def start(self, key: Key, state: Following, carry: Tree, t: Array) -> Journey:
        return self._journey(state.archive, self.choose_path(key, state.archive, t))

    def act(self, key: Key, state: Any, carry: Any, obs: Array, t: Array) -> tuple[Any, Array]:
        seen = self.told(obs, self.guide(carry.path, carry.reached, carry.stalled))
        log_probability, action = super().act(key, state.learner, carry.log_probability, seen, t)
        action = jnp.where(carry.wanders, self.random_action(key, carry.action), action)
        return carry._replace(action=action, log_probability=log_probability), action

    def quits(self, carry: Journey, sighting: Sighting) -> Array:
        return sighting.doomed | (carry.stalled >= self.patience)

    def observe(self, key: Key, state: Any, carry: Any, step: Transition) -> tuple[Any, Transition]:
        own, guide = (
            self.stepped(carry.own, step),
            self.guide(carry.path, carry.reached, carry.stalled),
        )
        path: Path = own.route
        entered = (path.count == 0) | (own.cell != carry.own.cell).any()
        slot = jnp.where(entered, path.count, self.path_slots)
        noted = zip(path[:3], (own.cell, own.length, own.score), strict=True)
        path = Path(*(x.at[slot].set(new, mode="drop") for x, new in noted), path.count + entered)  # type: ignore[call-arg]

        hits = guide.valid & (guide.cells == own.cell).all(axis=-1) & ~carry.wanders
        advance = jnp.where(hits, jnp.arange(1, self.window + 1), 0).max()
        reached, progress = carry.reached + advance, advance > 0
        finished = progress & (reached == carry.path.count)
        stalled = jnp.where(progress, 0, carry.stalled + 1)
        journey = carry._replace(own=own._replace(route=path), reached=reached, stalled=stalled)
        extras = Noted(
            entry=own._replace(route=Route(path, step.obs, step.action)),
            entered=entered,
            before=guide,
            after=self.guide(carry.path, reached, stalled),
            reward=self.reward(progress, finished, step.reward),
            finished=finished,
            counted=~carry.wanders,
            log_probability=carry.log_probability,
        )
        return self.onward(key, state.archive, journey, finished), step._replace(extras=extras)

    def learn(self, key: Key, state: Any, rollout: Transition, t: Array) -> Any:
        noted: Noted = rollout.extras
        flat = rollout.flatten().extras
        fits = flat.entry.route.path.count <= self.path_slots
        archive = state.archive.add(flat.entry, flat.entered & fits, jnp.ones_like(fits))
        steps = Transition(
            self.told(rollout.obs, noted.before),
            rollout.action,
            noted.reward,
            self.told(rollout.next_obs, noted.after),
            rollout.terminated | noted.finished,  # what follows a path is no credit to it
            rollout.truncated & ~noted.finished,
            noted.log_probability,
        )
        key, imitation_key = jax.random.split(key)
        imitation = self._imitation(imitation_key, archive)
        learner = self.improve(key, state.learner, steps, noted.counted, imitation)
        return Following(archive.refusing(~fits), learner)

    def evaluate(
        self, key: Key, state: Any, carry: Any, obs: Array, stage: Array
    ) -> tuple[Any, Array]:
        """Follows the best path."""
        carry = select(stage == 0, self._journey(state.archive, state.archive.best), carry)
        seen = self.told(obs, self.guide(carry.path, carry.reached, jnp.int32(0)))
        return super().evaluate(
            key, state.learner, carry._replace(stalled=jnp.int32(0)), seen, stage
        )
