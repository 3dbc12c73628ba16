"""What can be known of a run loop by tracing it, and the cache of its executables."""

import dataclasses
import functools
import threading
from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from explorax.backend import cost
from explorax.backend.target import get_platform, use_platform
from explorax.core.agent import Agent
from explorax.core.component import Tree
from explorax.engine import loop
from explorax.engine.executables import INT32, MAX_STOPS, BatchFunctions, Executables, take_reading
from explorax.engine.loop import Lane, Loop

CURVE_POINTS = 50
MAX_CPU_WIDTH = 512
CPU_BLOCK_BYTES = 2**19
LARGEST_BATCHED_LANE = 2**15
LARGEST_COPY = 2**30  # a state any larger is nearly all replay, which is updated in place
MOST_KEPT = 16
"""Programs whose executables stay loaded. Each takes hundreds of memory maps, and a process that
passes Linux's limit of 65,530 crashes."""
WORKSPACE_BYTES = 2**26  # of an accelerator's libraries
HOISTED_STEPS, MAX_HOISTED_BYTES = 256, 2**20
"""Bounds on what an accelerator computes ahead of a loop, for one run."""
NARROWING_FACTOR, MIN_NARROWING_SECONDS = 4, 10.0
"""A batch that stops when solved shrinks by this factor, if that can save this much time."""


class Program:
    """A loop for all agents of one pytree `structure`, which differ only in float settings."""

    def __init__(self, structure: Any, run: Loop, platform: str) -> None:
        self.loop: Loop = run
        self._locks: dict[Any, threading.Lock] = defaultdict(threading.Lock)
        self._functions: dict[str, BatchFunctions] = {}
        self.platform = platform
        real = jax.ShapeDtypeStruct((), jnp.float32)
        self._agent: Agent = structure.unflatten([real] * structure.num_leaves)
        with use_platform(self.platform):
            self._lane: Lane = loop.init.eval_shape(run, self._agent, INT32, INT32)
        bound = self._agent.bind(dataclasses.replace(loop.declared(run.task), steps=run.steps))
        self.actors: int = bound.actors
        self.privileges = bound.privileges
        self.rollout_length: int = bound.rollout_length
        rollouts = max(-(-bound.warmup_steps // self.rollout_length), 1)
        self.first_update: int = rollouts * self.rollout_length
        self._widest = bound.widest_block or MAX_CPU_WIDTH
        self.lane_bytes: int = _count_bytes(self._lane)

    @functools.cached_property
    def _iteration(self) -> Any:
        with use_platform(self.platform):
            return loop.iterate.trace(self.loop, self._agent, self._lane, INT32, INT32).jaxpr

    @functools.cached_property
    def _reading(self) -> Tree:
        with use_platform(self.platform):
            read = functools.partial(take_reading, self.loop)
            return jax.eval_shape(read, self._lane, self._agent)

    @functools.cached_property
    def scores(self) -> frozenset[str]:
        """The entries of the task's info."""

        def info(lane: Lane) -> Tree:
            actions = jnp.zeros(self.actors, jnp.int32)
            return self.loop.task.pool(lane.params).step(lane.streams.step, lane.actors.at, actions)

        return frozenset(jax.eval_shape(info, self._lane).info)

    @functools.cached_property
    def film_bytes(self) -> int:
        frames = jax.eval_shape(
            lambda a, lane: self.loop.film(a, lane, True), self._agent, self._lane
        )
        return int(3 * frames[0].size * frames[0].dtype.itemsize)

    @functools.cached_property
    def cpu_width(self) -> int:
        """Tables gain from wide blocks and networks from running alone, in cache.

        Rounding can depend on the width, so it must never depend on how many seeds were asked for.
        """
        size = max(self.lane_bytes, cost.largest_bytes(self._iteration))
        if not self.loop.task.batchable or size > LARGEST_BATCHED_LANE:
            return 1
        return min(self._widest, 1 << (CPU_BLOCK_BYTES // size).bit_length() - 1)

    @functools.cached_property
    def peak_bytes(self) -> int:
        """The memory of one run: its state, a copy of that, its temporaries and its emulators."""
        working = 3 * cost.largest_bytes(self._iteration)
        if self.platform != "cpu":
            live_bytes = cost.estimate_live_bytes(self._iteration)
            working += live_bytes + min(HOISTED_STEPS * live_bytes, MAX_HOISTED_BYTES)
            working += 2 * MAX_STOPS * _count_bytes(self._reading)
        return (
            self.lane_bytes
            + min(self.lane_bytes, LARGEST_COPY)
            + working
            + self.loop.task.host_bytes(self.actors)
        )

    def estimate_memory(self, run_count: int) -> int:
        """Return an upper estimate of the bytes that a batch needs, without compiling it."""
        return run_count * self.peak_bytes + (0 if self.platform == "cpu" else WORKSPACE_BYTES)

    def seconds(self, width: int, rates: cost.Rates = cost.USUAL) -> float:
        """Estimate the time of one block; by default, on one CPU core."""
        return cost.seconds(self._iteration, width, rates) * self.points[-1] / self.rollout_length

    @functools.cached_property
    def points(self) -> list[int]:
        """The steps at which the curves are read. They depend on the budget alone."""
        length = self.rollout_length
        iterations = np.linspace(0, self.loop.steps // length, CURVE_POINTS + 1)[1:]
        whole = {*np.ceil(iterations).astype(int).tolist(), -(-self.loop.steps // length)}
        return [number * length for number in sorted(whole - {0})]

    @property
    def last_update(self) -> int:
        """The final evaluation follows the last rollout that fits the budget."""
        return self.loop.steps - self.loop.steps % self.rollout_length

    @property
    def is_compiled(self) -> bool:
        return bool(_KEPT.get(self))

    def list_run_counts(self, device: Any, run_count: int) -> list[int]:
        """Return the sizes that a batch of `run_count` runs can take as its runs stop."""
        counts = [run_count]
        if self.loop.stop_when_solved and get_platform(device) != "cpu":
            run_seconds = self.seconds(1, cost.ACCELERATOR._replace(kernel=0))
            while narrower := counts[-1] // NARROWING_FACTOR:
                if (counts[-1] - narrower) * run_seconds < MIN_NARROWING_SECONDS:
                    break
                counts.append(narrower)
        return counts

    def get_functions(self, platform: str) -> BatchFunctions:
        with self._locks[platform]:
            if platform not in self._functions:
                self._functions[platform] = BatchFunctions(
                    self.loop, self._agent, self.rollout_length, self.points, platform
                )
            return self._functions[platform]

    def compiled(self, device: Any, width: int) -> Executables:
        key = device, width, get_platform(device)
        with self._locks[key]:
            cache = _KEPT.setdefault(self, {})
            if key not in cache:
                cache[key] = self.get_functions(key[2]).compile(device, width)
        with _KEEPING:
            _KEPT[self] = _KEPT.pop(self, cache)  # the latest goes last
            for stale in list(_KEPT)[:-MOST_KEPT]:
                del _KEPT[stale]
        return cache[key]


_KEPT: dict[Program, dict[tuple[Any, int, str], Executables]] = {}
_KEEPING = threading.Lock()
_program = functools.lru_cache(maxsize=128)(Program)


def _count_bytes(tree: Tree) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def program_for(agent: Agent, run: Loop) -> Program:
    """Agents that differ only in float settings share a program."""
    return _program(jax.tree.structure(agent), run, get_platform(jax.local_devices()[0]))
