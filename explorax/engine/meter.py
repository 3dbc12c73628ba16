"""One seed's scores, accumulated inside the compiled loop in constant memory."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from explorax.core.component import Array
from explorax_envs.task import NO_LIMIT, Task

WINDOW, SUSTAINED = 32, 16
"""Success is sustained once SUSTAINED of the last WINDOW episodes had it. WINDOW fills a uint32."""
OPTIMAL_WITHIN = 1e-5


class Sum(NamedTuple):
    """Kahan's compensated sum. A plain float32 total stops growing at 2^24 steps."""

    total: Array
    excess: Array

    def add(self, x: Array) -> Sum:
        x -= self.excess
        total = self.total + x
        return Sum(total, (total - self.total) - x)


class Meter(NamedTuple):
    """Episode numbers start at 1; 0 means "not yet"."""

    clock: Array  # steps of one actor
    reward: Sum
    regret: Sum
    episodes: Array  # [actor], so that no count outgrows the clock
    open_return: Array  # [actor]: of the episode under way
    successes: Array
    recent: Array  # a bit for each of the last WINDOW episodes
    solved: Array
    sustained: Array
    eval_return: Array
    streak_start: Array  # episode of the first evaluation in the current optimal streak
    invalid_action: Array
    resumes: Array  # that cost the episodes under way
    abandoned: Array  # the reward of those episodes

    @staticmethod
    def empty(actors: int) -> Meter:
        count, real = jnp.int32(0), jnp.float32(0)
        return Meter(
            clock=count,
            reward=Sum(real, real),
            regret=Sum(real, real),
            episodes=jnp.zeros(actors, jnp.int32),
            open_return=jnp.zeros(actors),
            successes=count,
            recent=jnp.uint32(0),
            solved=count,
            sustained=count,
            eval_return=jnp.float32(jnp.nan),
            streak_start=count,
            invalid_action=jnp.bool_(False),
            resumes=count,
            abandoned=real,
        )

    @property
    def settled(self) -> Array:
        return (self.solved > 0) & (self.sustained > 0)

    def step(
        self, task: Task, reward: Array, ended: Array, info: dict[str, Array], valid: Array
    ) -> Meter:
        """Score one step of every actor. Episodes that end together are ordered by actor."""
        meter = self._replace(
            clock=self.clock + 1,
            reward=self.reward.add(reward.sum()),
            regret=self.regret.add(info["regret"].sum()) if "regret" in info else self.regret,
            episodes=self.episodes + ended,
            open_return=jnp.where(ended, 0, self.open_return + reward),
            invalid_action=self.invalid_action | ~valid.all(),
        )
        if "success" not in info:
            return meter

        flags = jnp.stack([ended, ended & info["success"]])
        score = functools.partial(Meter._score_episodes, task=task)
        if len(ended) <= WINDOW:
            return score(meter, self.episodes.sum(), flags)[0]
        groups = jnp.pad(flags, ((0, 0), (0, -len(ended) % WINDOW))).reshape(2, -1, WINDOW)
        start = meter, self.episodes.sum()
        return jax.lax.scan(lambda x, f: (score(*x, f), None), start, groups.swapaxes(0, 1))[0][0]

    def _score_episodes(
        self, episode_count: Array, flags: Array, task: Task
    ) -> tuple[Meter, Array]:
        """Score up to WINDOW actors, given which ended and which succeeded, as [2, actor].

        Returns the meter and `episode_count`, both with those episodes added.
        """
        ended, succeeded = flags
        # Each row becomes a word with a bit per actor, so a cumulative sum is a population count.
        bits = np.uint32(1) << np.arange(len(ended), dtype=np.uint32)
        words = jnp.where(flags, bits, 0).sum(axis=1, keepdims=True, dtype=jnp.uint32)
        end_counts, success_counts = jax.lax.population_count(words & (bits | bits - 1))
        new_bits = succeeded.astype(jnp.uint32) << (end_counts[-1] - end_counts)
        recent_counts = jax.lax.population_count(self.recent << end_counts) + success_counts
        episodes = episode_count + end_counts.astype(jnp.int32)
        successes = self.successes + success_counts.astype(jnp.int32)

        def find_first(recorded: Array, condition: Array) -> Array:
            first = jnp.where(ended & condition, episodes, NO_LIMIT).min()
            return _first(recorded, first < NO_LIMIT, first)

        meter = self._replace(
            successes=successes[-1],
            recent=self.recent << end_counts[-1] | new_bits.sum(dtype=jnp.uint32),
            sustained=find_first(self.sustained, recent_counts >= SUSTAINED),
        )
        if not task.evaluation_streak:
            is_solved = jax.vmap(task.solved)(episodes, successes)
            meter = meter._replace(solved=find_first(self.solved, is_solved))
        return meter, episodes[-1]

    def interrupted(self) -> Meter:
        """Part of a game is no score, so it never enters an episode's return."""
        return self._replace(
            resumes=self.resumes + 1,
            abandoned=self.abandoned + self.open_return.sum(),
            open_return=jnp.zeros_like(self.open_return),
        )

    def evaluated(self, task: Task, eval_return: Array, valid: Array) -> Meter:
        """Record an evaluation. A streak is dated from its first episode."""
        meter = self._replace(eval_return=eval_return, invalid_action=self.invalid_action | ~valid)
        if not task.evaluation_streak:
            return meter
        assert task.optimal_value is not None
        episode = self.episodes.sum()
        optimal = eval_return >= task.optimal_value - OPTIMAL_WITHIN
        start = jnp.where(optimal, _first(self.streak_start, optimal, episode), 0)
        complete = optimal & (episode - start + 1 >= task.evaluation_streak)
        return meter._replace(streak_start=start, solved=_first(self.solved, complete, start))


def _first(recorded: Array, happened: Array, episode: Array) -> Array:
    return jnp.where((recorded == 0) & happened, episode, recorded)
