"""Checks that the rewritten loop, which a platform runs, computes what the plain loop does."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from explorax.backend import layout
from explorax.backend.compiler import get_compiler_options
from explorax.backend.static_loop import StaticLoop
from explorax.backend.target import get_platform, use_platform
from explorax.checks.findings import Failure
from explorax.core.agent import Agent
from explorax.core.component import Array, Tree
from explorax.engine import loop
from explorax.engine.loop import Lane
from explorax_envs import Task

RUN_COUNT, STEP_BUDGET, TRAINING_STEPS = 17, 2000, 24
"""`RUN_COUNT` is prime, so that few arrays have another axis of that size."""
MAX_RELATIVE_ERROR = 0.02


def compare_rewritten_loop(agent: Agent, task: Task) -> None:
    """Raise `Failure` if an array differs in most runs. Rounding alone may change a few runs."""
    if not task.batchable:
        return
    device, run = jax.local_devices()[0], loop.Loop(task, STEP_BUDGET)
    bound = loop.bind(agent, task, task.default_params, STEP_BUDGET)
    count = (bound.warmup_steps + TRAINING_STEPS) // bound.rollout_length + 1

    def train(constants: None, lane: Lane, index: Array) -> Lane:
        return run.train(agent, lane, index, STEP_BUDGET)

    def run_loop(body: Callable[..., Lane], trip_count: int, lanes: Lane) -> Tree:
        def run_one(lane: Lane) -> Tree:
            indices = jnp.arange(trip_count, dtype=np.int32)
            lane = jax.lax.scan(lambda x, index: (body(None, x, index), None), lane, indices)[0]
            return {"state": lane.state, "actors": lane.actors, "scores": lane.meter}

        return jax.vmap(run_one)(lanes)

    with use_platform(platform := get_platform(device)):
        initialize = jax.jit(jax.vmap(lambda seed: loop.init(run, agent, seed, 0)))
        seeds = np.arange(RUN_COUNT, dtype=np.int32)
        if platform == "cpu":
            plain = functools.partial(run_loop, train, count)
            jaxpr = jax.make_jaxpr(plain)(initialize.eval_shape(seeds))
            if not layout.RunsLastLayout(RUN_COUNT).is_applicable(jaxpr):
                return
            rewritten = layout.move_runs_last(plain, RUN_COUNT)
        else:
            lane = loop.init.eval_shape(run, agent, seeds[0], 0)
            static_loop = StaticLoop(train, None, lane, STEP_BUDGET, min_length=2, alignment=1)
            count = count // static_loop.length + 1
            plain = functools.partial(run_loop, train, count * static_loop.length)
            rewritten = functools.partial(run_loop, static_loop.run_segment, count)
        lanes, options = initialize(seeds), get_compiler_options(device)
        expected, actual = (jax.jit(f, compiler_options=options)(lanes) for f in (plain, rewritten))
    leaves = zip(jax.tree.leaves_with_path(expected), jax.tree.leaves(actual), strict=True)
    for (path, expected_leaf), actual_leaf in leaves:
        if _count_differing_runs(expected_leaf, actual_leaf) > RUN_COUNT / 2:
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            raise Failure(
                f"{name} differs between the plain loop and its rewrite for the {platform}; "
                "this is a fault in explorax, so please report it"
            )


def _count_differing_runs(expected: Array, actual: Array) -> int:
    if jnp.issubdtype(expected.dtype, jax.dtypes.prng_key):
        expected, actual = jax.random.key_data(expected), jax.random.key_data(actual)
    first, second = (
        np.nan_to_num(np.asarray(x)).astype(np.float64).reshape(RUN_COUNT, -1)
        for x in (expected, actual)
    )
    errors, sizes = (np.linalg.norm(x, axis=1) for x in (first - second, first))
    return int((errors > MAX_RELATIVE_ERROR * sizes + 1e-4).sum())
