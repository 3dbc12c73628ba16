"""The state of a batch of runs on its device, with the readings taken so far."""

import bisect
import itertools
from typing import Any

import jax
import numpy as np

from explorax.backend.packing import unpack_tree
from explorax.core.component import Tree
from explorax.engine.executables import MAX_STOPS, Reading
from explorax.engine.loop import Lane
from explorax.engine.program import Program


class BatchState:
    """Advances `run_count` runs of `program`, whose float settings are `agents`.

    With `stop_when_solved` on an accelerator, the unsolved runs move to a narrower batch once they
    fit. That depends only on the readings, so an interrupted batch repeats it exactly.
    """

    def __init__(self, program: Program, device: Any, run_count: int, agents: Tree) -> None:
        self._program, self._device, self._run_count = program, device, run_count
        self._executables = self._full_executables = program.compiled(device, run_count)
        self._agents = self._full_agents = jax.device_put(agents, device)
        self._lanes: Any = None
        self._full_lanes: Any = None  # set while `_lanes` holds only the runs at `_indices`
        self._indices = np.arange(run_count)
        self._run_counts = program.list_run_counts(device, run_count)
        self.step = 0
        self.readings: Reading = jax.tree.map(
            lambda x: np.zeros((run_count, len(program.points), *x.shape[2:]), x.dtype),
            self._executables.reading_shapes,
        )

    @property
    def lanes(self) -> Lane:
        """The state of every run."""
        if self._full_lanes is not None:
            self._full_lanes = _scatter_runs(self._full_lanes, self._indices, self._lanes)
        lanes: Lane = self._lanes if self._full_lanes is None else self._full_lanes
        return lanes

    @property
    def shapes(self) -> tuple[Lane, Reading]:
        """The shapes and dtypes of `lanes` and `readings`."""
        lanes = self._full_executables.lane_shapes
        sharding = jax.tree.leaves(lanes)[0].sharding
        return lanes, jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), self.readings
        )

    @property
    def is_finished(self) -> bool:
        return self.step == self._program.points[-1] or not len(self._list_active_runs())

    def initialize(self, seeds: np.ndarray, host: np.int32) -> None:
        self._lanes = self._executables.init(self._agents, seeds, host)
        self._evaluate_if_due()

    def restore(self, step: int, lanes: Lane, readings: Reading, host: np.int32) -> None:
        self.step, self._lanes, self.readings = step, lanes, jax.tree.map(np.array, readings)
        if not self._program.loop.task.batchable:
            self._lanes = self._executables.resume(self._agents, lanes, np.int32(step), host)

    def advance(self, step_count: int) -> None:
        """Run about `step_count` steps of each actor, and at least one segment or rollout."""
        segment_steps = self._executables.segment_steps
        end = self.step + max(step_count, segment_steps)
        end = min(end - end % segment_steps, self._program.points[-1])
        while self.step < end and not self.is_finished:
            self._narrow_batch()
            advance, stops = self._plan_call(end)
            padded_stops = np.array(stops + [0] * (MAX_STOPS + 1 - len(stops)), np.int32)
            start, budget = np.int32(self.step), np.int32(self._program.loop.steps)
            self._lanes, *results = advance(self._agents, self._lanes, start, padded_stops, budget)
            readings, count = jax.device_get(results)
            self.step = stops[count - 1]
            self._record_readings(stops[:count], unpack_tree(readings))
            self._evaluate_if_due()

    def _plan_call(self, end: int) -> tuple[Any, list[int]]:
        """Return the next executable, and the steps up to `end` at which it takes readings.

        Single rollouts run only from a logging step to a multiple of the segment, or the reverse.
        """
        program, size = self._program, self._executables.segment_steps
        if self.step < program.last_update:
            end = min(end, program.last_update)
        stops = [*(point for point in program.points if self.step < point < end), end]
        boundary = self.step - self.step % size + size
        if self.step % size or stops[0] < boundary:
            return self._executables.advance_rollouts, [min(stops[0], boundary)]
        aligned = list(itertools.takewhile(lambda stop: stop % size == 0, stops))
        if len(self._run_counts) > 1:  # the batch may narrow at any logging step
            aligned = aligned[:1]
        return self._executables.advance_segments, aligned or [stops[0] - stops[0] % size]

    def _evaluate_if_due(self) -> None:
        if self._executables.evaluate and self.step == self._program.last_update:
            meters = self._executables.evaluate(self._agents, self._lanes, np.int32(self.step))
            self._lanes = self._lanes._replace(meter=meters)
            columns = jax.tree.map(lambda x: x[:, None], jax.device_get(meters))
            self._record_readings([self.step], columns, self.readings.meter)

    def _record_readings(self, steps: list[int], columns: Tree, curves: Tree = None) -> None:
        """Copy `columns`, taken at `steps`, to `curves`, which is all of `readings` by default."""
        points = self._program.points
        first, count = bisect.bisect_left(points, steps[0]), sum(step in points for step in steps)

        def record(curve: np.ndarray, values: np.ndarray) -> None:
            if self._full_lanes is not None:  # the other runs have stopped
                curve[:, first : first + count] = curve[:, first - 1, None]
            curve[self._indices, first : first + count] = values[:, :count]

        jax.tree.map(record, curves or self.readings, columns)

    def _list_active_runs(self) -> np.ndarray:
        """Return the indices of the runs that had not stopped at the last logging step."""
        point_count = bisect.bisect_right(self._program.points, self.step)
        if not (self._program.loop.stop_when_solved and point_count):
            return self._indices
        return np.flatnonzero(~self.readings.meter.settled[:, point_count - 1])

    def _narrow_batch(self) -> None:
        active = self._list_active_runs()
        run_count = min(count for count in self._run_counts if count >= len(active))
        if run_count < len(self._indices):
            self._full_lanes = self.lanes
            stopped = np.setdiff1d(np.arange(self._run_count), active)
            self._indices = np.concatenate([active, stopped])[:run_count]
            batch = self._full_agents, self._full_lanes
            self._agents, self._lanes = _gather_runs(batch, self._indices)
            self._executables = self._program.compiled(self._device, run_count)


@jax.jit
def _gather_runs(batch: Tree, indices: np.ndarray) -> Tree:
    return jax.tree.map(lambda x: x[indices], batch)


@jax.jit(donate_argnums=0)
def _scatter_runs(batch: Tree, indices: np.ndarray, runs: Tree) -> Tree:
    return jax.tree.map(lambda x, new: x.at[indices].set(new, unique_indices=True), batch, runs)
