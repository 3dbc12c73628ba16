"""The checks of an agent."""

from typing import Any

import jax
import jax.numpy as jnp

from explorax import registry
from explorax.checks.findings import (
    Failure,
    NotApplicable,
    all_ok,
    played,
    same_layout,
    traced_settings,
    uses_keys_once,
)
from explorax.checks.probes import Probe
from explorax.checks.rewrites import compare_rewritten_loop
from explorax.core.agent import Agent, Transition
from explorax.engine import loop
from explorax.experiment.cells import unmet_need
from explorax_envs import BernoulliBandit, Task

STEPS_PER_ACTOR, LEARNED = 2000, 0.8


def shapes(agent: Agent) -> None:
    """shapes and dtypes"""

    def calls(agent: Agent) -> None:
        own, state, carry, step = _situation(agent)
        key, t = jax.random.key(0), jnp.int32(0)
        for name in ("act", "evaluate"):
            returned = getattr(own, name)(key, state, carry, step.obs, t)
            if not (isinstance(returned, tuple) and len(returned) == 2):
                raise Failure(f"{name} must return the carry and the action")
            new, action = jax.tree.map(jnp.asarray, returned)
            if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
                found = f"shape {action.shape} and dtype {action.dtype}"
                raise Failure(f"{name} must give one whole number as its action, not {found}")
            same_layout(carry, new, f"in {name}, the carry")
        runner = loop.Loop(_task(agent), STEPS_PER_ACTOR)
        lane = runner.init(agent, jnp.int32(0))
        same_layout(
            lane.state,
            jax.tree.map(jnp.asarray, runner.iterate(agent, lane, t, runner.steps).state),
            "in learning, the state",
        )

    with traced_settings():
        jax.eval_shape(calls, agent)


def keys(agent: Agent) -> None:
    """each key is used once"""
    own, state, carry, step = _situation(agent)
    t, shape = jnp.int32(0), (own.rollout_length, own.actors)
    uses_keys_once(own.init, "init")
    uses_keys_once(own.init_carry, "init_carry", state, t)
    uses_keys_once(own.start, "start", state, carry, t)
    uses_keys_once(own.act, "act", state, carry, step.obs, t)
    if not own.privileges:  # or a step would need a sighting
        uses_keys_once(own.observe, "observe", state, carry, step)
        kept = jax.eval_shape(own.observe, jax.random.key(0), state, carry, step)[1]
        rollout = jax.tree.map(lambda x: jnp.zeros(shape + x.shape, x.dtype), kept)
        uses_keys_once(own.learn, "learning", state, rollout, t)


def purity(agent: Agent) -> None:
    """no hidden state or randomness"""
    runner = loop.Loop(_task(agent), STEPS_PER_ACTOR)

    def program() -> str:
        def first(seed: Any) -> Any:  # a new function each time, or JAX would reuse its trace
            return runner.iterate(agent, runner.init(agent, seed), seed, runner.steps)

        return str(jax.jit(first).lower(0).as_text())

    if program() != program():
        raise Failure("it traces differently each time; draw from the key, not NumPy or `random`")


def health(agent: Agent) -> None:
    """no NaN, and valid actions"""
    all_ok(played(agent, _task(agent), STEPS_PER_ACTOR * agent.actors))


def rows(agent: Agent) -> None:
    """a seed's row depends on that seed alone"""
    together, alone = (
        played(agent, _task(agent), STEPS_PER_ACTOR * agent.actors, *seeds)
        for seeds in ((4, 0), (1, 3))
    )
    if not together.tail(1).reset_index(drop=True).equals(alone):
        raise Failure("a seed gave another result when run alone")


def check_rewrites(agent: Agent) -> None:
    """the optimised loop equals the plain one"""
    compare_rewritten_loop(agent, _task(agent))


def learns_at_once(agent: Agent) -> None:
    """learns which action pays"""
    task = _task(agent)
    if isinstance(task, BernoulliBandit):
        own, blind = (played(a, task, STEPS_PER_ACTOR)["regret"].mean() for a in (agent, "random"))
        if not own < blind / 2:
            raise Failure(
                f"does not learn: its regret is {own:.0f}, and a random agent's {blind:.0f}"
            )
    else:
        _learns(agent, False, "check the update's sign, the action's index, and `evaluate`")


def learns_later(agent: Agent) -> None:
    """learns from a delayed reward"""
    _learns(agent, True, "check the bootstrap from next_obs, the discount, and `terminated`")


def _learns(agent: Agent, delayed: bool, advice: str) -> None:
    task = _task(agent)
    if not isinstance(task, Probe) or "determinism" in agent.privileges:
        raise NotApplicable("the probe is not its kind of task")
    earned = played(agent, Probe(delayed, task.indexed), STEPS_PER_ACTOR * agent.actors)[
        "eval_return"
    ].mean()
    if not earned >= LEARNED:
        raise Failure(f"does not learn: it earns {earned:.2f} of 1, and chance earns 0.5; {advice}")


def _task(agent: Agent) -> Task:
    built_in = (cls() for cls in registry.tasks().values())
    for task in (Probe(), Probe(indexed=False), BernoulliBandit(), *built_in):
        if not unmet_need(agent, task):
            return task
    raise Failure(f"it accepts no task: {unmet_need(agent, Probe())}")


def _situation(agent: Agent) -> tuple[Agent, Any, Any, Transition]:
    """The bound agent, its first state and carry, and a step."""
    task = _task(agent)
    lane = loop.Loop(task, STEPS_PER_ACTOR).init(agent, jnp.int32(0))
    carry, obs = jax.tree.map(lambda x: x[0], (lane.actors.carries, lane.actors.at.obs))
    step = Transition(obs, jnp.int32(0), jnp.zeros(()), obs, jnp.bool_(False), jnp.bool_(False))
    return loop.bind(agent, task, lane.params, STEPS_PER_ACTOR), lane.state, carry, step


CHECKS = (shapes, keys, purity, health, rows, check_rewrites, learns_at_once, learns_later)
