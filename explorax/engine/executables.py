"""The run loop, vmapped over a batch of runs and compiled for one device."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from explorax.backend import layout
from explorax.backend.compiler import Executable, get_compiler_options
from explorax.backend.indexing import update_rows
from explorax.backend.packing import is_packable, pack_tree, unpack_tree
from explorax.backend.static_loop import StaticLoop
from explorax.backend.target import add_barrier, use_platform
from explorax.core.agent import Agent
from explorax.core.component import Array, Tree
from explorax.engine import loop
from explorax.engine.loop import Lane, Loop
from explorax.engine.meter import Meter
from explorax_envs.pool import each

INT32 = jax.ShapeDtypeStruct((), np.int32)
MIN_SEGMENT_STEPS = 32
"""The host waits for an accelerator once in each segment."""
MAX_CONCATENATED_ELEMENTS = 2**16
MAX_STOPS = 51
"""One call can reach every logging step."""
TRAINING_SCOPE = "training_loop"


class Reading(NamedTuple):
    """What the curves record of a run at one logging step."""

    meter: Meter
    nan: Array
    coverage: Array | None = None
    at_tv: Array | None = None
    findings: dict[str, Array] | None = None


class Executables(NamedTuple):
    """Each takes the agents' float settings first. `lanes` is the batch's state, and is donated."""

    init: Executable
    """(agents, seeds, host) -> lanes."""
    advance_segments: Executable | None
    """(agents, lanes, start, stops, budget) -> lanes, readings as [run, stop], stops reached.

    `stops` holds ascending multiples of `segment_steps`, and zeros up to `MAX_STOPS` + 1.
    """
    advance_rollouts: Executable | None
    """The same at multiples of the rollout length. None if no step of the budget needs it."""
    evaluate: Executable | None
    """(agents, lanes, step) -> meters. `lanes` is not donated."""
    resume: Any
    """(agents, lanes, step, host) -> lanes, for a task on an emulator."""
    segment_steps: int
    lane_shapes: Lane
    reading_shapes: Reading

    @property
    def memory_bytes(self) -> int:
        return max(part.memory_bytes for part in self if isinstance(part, Executable))


class BatchFunctions:
    """Traces a loop for one platform, and compiles it for that platform's devices.

    `agent` gives the shapes of the settings. Curves are read at `logging_steps`.
    """

    def __init__(
        self, run: Loop, agent: Agent, rollout_length: int, logging_steps: list[int], platform: str
    ) -> None:
        self._loop, self._agent, self._rollout_length = run, agent, rollout_length
        self._logging_steps, self._platform = logging_steps, platform
        self._static_loop = None
        if platform != "cpu" and run.task.batchable:
            with use_platform(platform):
                self._static_loop = StaticLoop(
                    lambda constants, lane, index: run.train(
                        constants[0], lane, index, constants[1]
                    ),
                    constants=(agent, INT32),
                    carry=loop.init.eval_shape(run, agent, INT32, INT32),
                    iteration_count=logging_steps[-1] // rollout_length,
                    min_length=math.ceil(MIN_SEGMENT_STEPS / rollout_length),
                    alignment=math.gcd(*logging_steps) // rollout_length,
                )
        self.segment_steps = rollout_length * (self._static_loop.length if self._static_loop else 1)

    def lower_advance(
        self, device: Any, run_count: int, by_segment: bool, lowering_platform: str | None = None
    ) -> Any:
        """Lower the training loop, by segments or by rollouts, for `run_count` runs.

        `lowering_platform` replaces that of `device`, for a platform that is not installed.
        """
        with use_platform(self._platform):
            agents, seeds = _place(device, (self._agent, INT32), run_count)
            lanes = _place(device, jax.eval_shape(self._init, agents, seeds, INT32))
            advance: Callable[..., Any] = functools.partial(self._advance, by_segment)
            if self._platform == "cpu" and run_count >= layout.MIN_RUN_COUNT:
                advance = layout.move_runs_last(advance, run_count)
            stops = jax.ShapeDtypeStruct((MAX_STOPS + 1,), np.int32)
            traced = jax.jit(advance, donate_argnums=1).trace(agents, lanes, INT32, stops, INT32)
            return traced.lower(
                lowering_platforms=(lowering_platform,) if lowering_platform else None
            )

    def compile(self, device: Any, run_count: int) -> Executables:
        """Compile each function on another thread while the next one is traced."""
        task = self._loop.task
        # Each core runs its own batch, but a seed on an emulator is often the only one.
        options = get_compiler_options(device, is_multithreaded=not task.batchable)
        agents, seeds = _place(device, (self._agent, INT32), run_count)
        with ThreadPoolExecutor() as pool, use_platform(self._platform):
            init = jax.jit(self._init, out_shardings=seeds.sharding).lower(agents, seeds, INT32)
            futures = {"init": pool.submit(Executable, init, options)}
            lanes = _place(device, init.out_info)
            for name, by_segment in self._list_required_loops().items():
                advance = self.lower_advance(device, run_count, by_segment)
                futures[name] = pool.submit(Executable, advance, options)
            if task.evaluation_episodes and not task.evaluation_streak:
                evaluate = jax.jit(self._evaluate).lower(agents, lanes, INT32)
                futures["evaluate"] = pool.submit(Executable, evaluate, options)
        executables = {name: future.result() for name, future in futures.items()}
        return Executables(
            init=executables["init"],
            advance_segments=executables.get("segments"),
            advance_rollouts=executables.get("rollouts"),
            evaluate=executables.get("evaluate"),
            resume=jax.jit(self._resume, donate_argnums=1, compiler_options=options),
            segment_steps=self.segment_steps,
            lane_shapes=lanes,
            reading_shapes=jax.eval_shape(unpack_tree, _place(device, advance.out_info[1])),
        )

    def _list_required_loops(self) -> dict[str, bool]:
        """Return `by_segment` for each loop that some interval between logging steps uses."""
        steps, size = np.array([0, *self._logging_steps]), self.segment_steps
        loops = {}
        if (steps[1:] // size > -(-steps[:-1] // size)).any():
            loops["segments"] = True
        if (steps % size).any():
            loops["rollouts"] = False
        return loops

    def _init(self, agents: Agent, seeds: Array, host: Array) -> Lane:
        lanes: Lane = each(lambda seed, a: loop.init(self._loop, a, seed, host), seeds, agents)
        return lanes

    def _advance(
        self,
        by_segment: bool,
        agents: Agent,
        lanes: Lane,
        start: Array,
        stops: Array,
        budget: Array,
    ) -> tuple[Lane, Tree, Array]:
        read = functools.partial(take_reading, self._loop)
        stride = self.segment_steps if by_segment else self._rollout_length

        def train(agent: Agent, index: Array, lane: Lane) -> Lane:
            if not (static_loop := self._static_loop):
                return self._loop.train(agent, lane, index, budget)
            run = static_loop.run_segment if by_segment else static_loop.run_iteration
            trained: Lane = run((agent, budget), lane, index)
            return trained

        def run_to_next_stop(carry: Tree) -> Tree:
            lanes, readings, count, step = carry

            def advance_run(lane: Lane, agent: Agent, rows: Tree) -> tuple[Lane, Tree]:
                indices = step // stride, stops[count] // stride
                with jax.named_scope(TRAINING_SCOPE):
                    lane = jax.lax.fori_loop(*indices, functools.partial(train, agent), lane)
                row = jax.tree.map(lambda x: x[None], read(lane, agent))
                return lane, jax.tree.map(lambda x, new: update_rows(x, new, count), rows, row)

            return *each(advance_run, lanes, agents, readings), count + 1, stops[count]

        def is_running(carry: Tree) -> Array:
            lanes, _, count, step = carry
            has_stopped = lanes.meter.settled.all() & self._loop.stop_when_solved & (count > 0)
            return jnp.asarray((stops[count] > step) & ~has_stopped)

        readings = jax.tree.map(
            lambda x: jnp.zeros((len(x), MAX_STOPS, *x.shape[1:]), x.dtype),
            jax.eval_shape(functools.partial(each, read), lanes, agents),
        )
        carry = lanes, readings, jnp.int32(0), start
        return jax.lax.while_loop(is_running, run_to_next_stop, carry)[:3]

    def _evaluate(self, agents: Agent, lanes: Lane, t: Array) -> Meter:
        meters: Meter = each(lambda lane, a: self._loop.evaluate(a, lane, t).meter, lanes, agents)
        return meters

    def _resume(self, agents: Agent, lanes: Lane, t: Array, host: Array) -> Lane:
        with use_platform(self._platform):
            resumed: Lane = each(lambda lane, a: self._loop.resume(a, lane, t, host), lanes, agents)
            return resumed


def take_reading(run: Loop, lane: Lane, agent: Agent) -> Tree:
    """Return a `Reading`. It is packed if it can be, so that one kernel stores it."""
    bound = loop.bind(agent, run.task, lane.params, run.steps)
    has_nan = _has_nan((lane.state, lane.actors.carries))
    reading = Reading(lane.meter, has_nan, findings=bound.findings(lane.state))
    if trail := lane.trail:
        reading = reading._replace(coverage=(trail.visits > 0).sum(), at_tv=trail.at_tv)
    reading = jax.tree.map(jnp.asarray, reading)
    return pack_tree(reading) if all(map(is_packable, jax.tree.leaves(reading))) else reading


def _place(device: Any, tree: Tree, *batch_shape: int) -> Tree:
    """Return the shapes of `tree` on `device`, with `batch_shape` in front."""
    sharding = jax.sharding.SingleDeviceSharding(device)
    return jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((*batch_shape, *x.shape), x.dtype, sharding=sharding), tree
    )


def _has_nan(tree: Tree) -> Array:
    """Small arrays are checked together, because each reduction is another kernel to compile."""
    floats = (x for x in jax.tree.leaves(tree) if jnp.issubdtype(x.dtype, jnp.floating))
    flags = [
        jnp.isnan(x).ravel() if x.size <= MAX_CONCATENATED_ELEMENTS else jnp.isnan(x).any()[None]
        for x in floats
    ]
    # An odd length is never mistaken for the axis of runs.
    padding = jnp.zeros(1 + sum(map(len, flags)) % 2, bool)
    return add_barrier(jnp.concatenate([padding, *flags])).any()
