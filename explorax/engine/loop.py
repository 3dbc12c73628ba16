"""The one run loop, written for a single seed. It knows only the protocols."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from explorax.backend.control import apply_if_any, apply_if_true
from explorax.backend.rng import make_key
from explorax.backend.target import add_barrier, materialize
from explorax.core.agent import Agent, Sighting, Transition
from explorax.core.component import Array, Key, Tree
from explorax.engine.meter import Meter
from explorax.engine.trail import Trail
from explorax_envs.pool import Outcome, Pool, Snapshot, each, select
from explorax_envs.spec import Spec
from explorax_envs.task import Task, TaskParams

LONGEST_FILM = 1001


class Streams(NamedTuple):
    """A key per actor for each use within a step. The step count is folded in last."""

    reset: Key
    step: Key
    start: Key
    act: Key
    observe: Key

    @staticmethod
    def of(key: Key, actors: int) -> Streams:
        def stream(number: Array) -> Key:
            fold = jax.vmap(jax.random.fold_in, (None, 0))
            return fold(jax.random.fold_in(key, number), jnp.arange(actors))

        return Streams(*jax.vmap(stream)(jnp.arange(len(Streams._fields))))

    def at(self, t: Array) -> Streams:
        return Streams(*(each(lambda key: jax.random.fold_in(key, t), keys) for keys in self))


class Actors(NamedTuple):
    at: Snapshot
    carries: Tree


class Lane(NamedTuple):
    """Everything that one seed of one cell keeps between calls."""

    params: TaskParams
    streams: Streams
    learn_key: Key
    evaluation_key: Key
    state: Tree
    actors: Actors
    meter: Meter
    trail: Trail | None


def declared(task: Task) -> Spec:
    sizes = task.spec.cell_sizes or (task.places if task.batchable else None)
    return dataclasses.replace(task.spec, places=task.places, cell_sizes=sizes)


def bind(agent: Agent, task: Task, params: TaskParams, steps: int) -> Agent:
    known = {"prior": task.prior(params), "steps": steps, "actors": agent.actors}
    if "restores" in agent.privileges:
        key = jax.random.key(0)[None]
        snapshots = jax.eval_shape(
            lambda: jax.tree.map(lambda x: x[0], task.pool(params).reset(key))
        )
        known["snapshot"] = snapshots
    return agent.bind(dataclasses.replace(declared(task), **known))


@dataclass(frozen=True)
class Loop:
    task: Task
    steps: int
    """The budget of each actor."""
    stop_when_solved: bool = False

    def init(self, agent: Agent, seed: Array, host: Array | int = 0) -> Lane:
        """The instance and the task's noise depend on the seed alone, so agents are paired."""
        keys = jax.random.split(make_key(seed), 6)
        instance_key, streams_key, init_key, first_key, learn_key, evaluation_key = keys
        params = self.task.draw(instance_key).replace(
            restorable=bool(agent.privileges & {"restores", "determinism"})
        )
        params = params if self.task.batchable else params.replace(host=host)
        agent = bind(agent, self.task, params, self.steps)
        state = agent.init(init_key)
        lane = Lane(
            params=params,
            streams=Streams.of(streams_key, agent.actors),
            learn_key=learn_key,
            evaluation_key=evaluation_key,
            state=state,
            actors=_begin(
                agent, self._pool(agent, params, jnp.int32(0)), state, first_key, agent.actors
            ),
            meter=Meter.empty(agent.actors),
            trail=Trail.empty(self.task.places, agent.actors) if self.task.places else None,
        )
        return jax.tree.map(_strongly_typed, lane)  # type: ignore[no-any-return]

    def resume(self, agent: Agent, lane: Lane, t: Array, host: Array) -> Lane:
        """Carry on from a checkpoint with new emulators. Episodes that they held are lost."""
        lane = lane._replace(params=lane.params.replace(host=host))
        agent = bind(agent, self.task, lane.params, self.steps)
        pool, keys = self._pool(agent, lane.params, t), lane.streams.at(-t)
        if not pool.volatile:
            return lane
        state = agent.interrupt(lane.state, t)
        carries = each(lambda k, c: agent.start(k, state, c, t), keys.start, lane.actors.carries)
        actors = Actors(pool.reset(keys.reset), carries)
        return lane._replace(state=state, actors=actors, meter=lane.meter.interrupted())

    def iterate(self, agent: Agent, lane: Lane, t: Array, budget: Array | int) -> Lane:
        """Run one rollout from step `t`, then one `learn`.

        `budget` equals `steps`. It is an argument so that a new budget compiles nothing.
        """
        agent = bind(agent, self.task, lane.params, self.steps)
        pool, length = self._pool(agent, lane.params, t), agent.rollout_length

        def step(loop: tuple[Actors, Meter], t: Array) -> tuple[tuple[Actors, Meter], Tree]:
            actors, meter = loop
            keys = lane.streams.at(t)
            actors, transition, outcome, valid = _interact(agent, pool, lane.state, actors, keys, t)
            info = outcome.info
            scored = meter.step(self.task, transition.reward, transition.ended, info, valid)
            if length > 1:  # the last rollout may run past the budget, uncounted
                scored = select(t < budget, scored, meter)
            scored = self._unless_stopped(meter, scored)
            return (actors, scored), (transition, info, scored.clock > meter.clock)

        loop = (lane.actors, lane.meter)
        if length == 1:
            (actors, meter), taken = step(loop, t)
            rollout, info, counted = jax.tree.map(lambda x: x[None], taken)
        else:
            (actors, meter), (rollout, info, counted) = jax.lax.scan(
                step, loop, t + jnp.arange(length)
            )
        state = lane.state
        if agent.privileges:  # or XLA copies an archive, to let `learn` write while `start` reads
            state, actors = add_barrier((state, actors))
        state = agent.learn(jax.random.fold_in(lane.learn_key, t), state, rollout, t + length)
        lane = lane._replace(state=state, actors=actors, meter=meter)
        if lane.trail is None:
            return lane
        bonuses = agent.last_bonuses(state)
        return lane._replace(trail=lane.trail.add(t, counted, rollout.reward, info, bonuses))

    def evaluate(self, agent: Agent, lane: Lane, t: Array) -> Lane:
        """Play the exploiting policy on environments and keys of its own, outside the budget."""
        agent = bind(agent, self.task, lane.params, self.steps)
        pool, count = self.task.pool(lane.params), self.task.evaluation_episodes
        first_key, streams_key = jax.random.split(jax.random.fold_in(lane.evaluation_key, t))
        state, streams = agent.exploit(lane.state), Streams.of(streams_key, count)

        def step(loop: Any) -> Any:
            stage, actors, playing, total, all_valid = loop
            actors, transition, _, valid = _interact(
                agent, pool, state, actors, streams.at(stage), stage, evaluating=True
            )
            total += jnp.where(playing, transition.reward, 0)
            all_valid &= (valid | ~playing).all()
            return stage + 1, actors, playing & ~transition.ended, total, all_valid

        actors = _begin(agent, pool, state, first_key, count)
        horizon = self.task.spec.horizon
        loop = jnp.int32(0), actors, jnp.ones(count, bool), jnp.zeros(count), jnp.bool_(True)
        if self.task.spec.fixed_length:  # a static trip count, and random numbers drawn ahead
            stages = jnp.arange(horizon or 0, dtype=jnp.int32)
            loop = jax.lax.scan(lambda x, stage: (step((stage, *x[1:])), None), loop, stages)[0]
        else:
            loop = jax.lax.while_loop(lambda x: (x[0] < horizon) & x[2].any(), step, loop)
        *_, total, valid = loop
        meter = lane.meter.evaluated(self.task, total.mean(), valid)
        return lane._replace(meter=self._unless_stopped(lane.meter, meter))

    def film(self, agent: Agent, lane: Lane, exploring: bool) -> tuple[Array, Array]:
        """Pictures of one more episode, before each step and after the last; and which count."""
        agent = bind(agent, self.task, lane.params, self.steps)
        pool, (first_key, streams_key) = (
            self.task.pool(lane.params),
            jax.random.split(lane.evaluation_key),
        )
        state, streams = (
            lane.state if exploring else agent.exploit(lane.state),
            Streams.of(streams_key, 1),
        )

        def picture(at: Snapshot) -> Array:
            return self.task.render(jax.tree.map(lambda x: x[0], at.state), lane.params)

        def step(actors: Actors, stage: Array) -> tuple[Actors, tuple[Array, Array]]:
            actors, transition, outcome, _ = _interact(
                agent, pool, state, actors, streams.at(stage), stage, evaluating=not exploring
            )
            return actors, (picture(outcome.reached), transition.ended[0])

        actors = _begin(agent, pool, state, first_key, 1)
        stages = jnp.arange(min(self.task.spec.horizon or LONGEST_FILM, LONGEST_FILM))
        frames, ended = jax.lax.scan(step, actors, stages)[1]
        shown = jnp.append(True, ended.cumsum() - ended == 0)
        return jnp.concatenate([picture(actors.at)[None], frames]), shown

    def train(self, agent: Agent, lane: Lane, index: Array, budget: Array | int) -> Lane:
        """Run iteration `index`.

        A task that is judged by evaluation gets one after the first update after each episode.
        """
        length = bind(agent, self.task, lane.params, self.steps).rollout_length
        t, end = index * length, (index + 1) * length
        lane = iterate(self, agent, lane, t, budget)
        if not self.task.evaluation_streak:
            return lane

        def evaluate(meter: Meter) -> Meter:
            evaluated: Meter = select(end <= budget, self.evaluate(agent, lane, end).meter, meter)
            return evaluated

        horizon = self.task.spec.horizon or 0
        is_due = end // horizon > t // horizon
        return lane._replace(meter=apply_if_true(is_due, evaluate, lane.meter))

    def _pool(self, agent: Agent, params: TaskParams, t: Array) -> Pool:
        """For training. An evaluation always meets the task as it is."""
        if "determinism" in agent.privileges:
            params = params.replace(steady=agent.steady(t))
        return self.task.pool(params)

    def _unless_stopped(self, old: Meter, new: Meter) -> Meter:
        return select(old.settled, old, new) if self.stop_when_solved else new


# Jitted so that planning a run and compiling it share one trace.
init = jax.jit(Loop.init, static_argnums=0)
iterate = jax.jit(Loop.iterate, static_argnums=0)


def _begin(agent: Agent, pool: Pool, state: Tree, key: Key, count: int) -> Actors:
    def carry(init_key: Key, start_key: Key, actor: Array) -> Tree:
        return agent.start(start_key, state, agent.init_carry(init_key, state, actor), jnp.int32(0))

    keys = Streams.of(key, count)
    carries = each(carry, keys.act, keys.start, jnp.arange(count))
    return jax.tree.map(_strongly_typed, Actors(pool.reset(keys.reset), carries))  # type: ignore[no-any-return]


def _interact(
    agent: Agent,
    pool: Pool,
    state: Tree,
    actors: Actors,
    keys: Streams,
    t: Array,
    evaluating: bool = False,
) -> tuple[Actors, Transition, Outcome, Array]:
    """One step of every actor. Also returns what the task said, and which actions were valid."""
    policy = agent.evaluate if evaluating else agent.act
    obs = actors.at.obs
    carries, chosen = each(lambda k, c, o: policy(k, state, c, o, t), keys.act, actors.carries, obs)
    chosen = materialize(chosen)
    actions = jnp.clip(chosen, 0, agent.spec.actions - 1).astype(jnp.int32)
    outcome = pool.step(keys.step, actors.at, actions)
    privileges = frozenset() if evaluating else agent.privileges
    ended, sighting = _ended(agent, outcome, t), _sighting(agent, outcome)
    if "resets" in privileges:
        ended |= each(agent.quits, carries, sighting)
    terminated = outcome.terminated
    if_ended = functools.partial(apply_if_any, ended, is_pure=not pool.calls_host)
    at = if_ended(lambda at: pool.restart(keys.reset, at, ended), outcome.reached)
    ended = jnp.broadcast_to(ended, actions.shape)
    truncated, successors = ended & ~terminated, outcome.reached.obs
    step = Transition(obs, actions, outcome.reward, successors, terminated, truncated, sighting)
    carries, kept = each(lambda k, c, s: agent.observe(k, state, c, s), keys.observe, carries, step)

    def start(key: Key, old: Actors, ended: Array) -> Tree:
        carry = agent.start(key, state, old.carries, t + 1)
        at = agent.restore(state, carry, old.at) if "restores" in privileges else old.at
        return select(ended, Actors(at, carry), old)

    actors = if_ended(lambda old: each(start, keys.start, old, ended), Actors(at, carries))
    return actors, step._replace(extras=kept.extras), outcome, chosen == actions


def _sighting(agent: Agent, outcome: Outcome) -> Sighting | None:
    if not agent.privileges:
        return None
    cell, place = outcome.info.get("cell"), outcome.info.get("place")
    if cell is None and place is not None and agent.spec.cell_sizes:
        cell = jnp.stack(jnp.unravel_index(place, agent.spec.cell_sizes), axis=-1)
    doomed = outcome.info.get("doomed", jnp.zeros_like(outcome.terminated))
    return Sighting(
        cell, place, doomed, outcome.reached if "restores" in agent.privileges else None
    )


def _ended(agent: Agent, outcome: Outcome, t: Array) -> Array:
    if agent.spec.horizon is None:
        return jnp.zeros((), bool)
    if agent.spec.fixed_length and not agent.privileges & {"resets", "restores"}:
        return (t + 1) % agent.spec.horizon == 0  # one flag for all seeds
    return outcome.terminated | outcome.truncated


def _strongly_typed(x: Any) -> Array:
    x = jnp.asarray(x)
    return jax.lax.convert_element_type(x, x.dtype) if jax.typeof(x).weak_type else x
