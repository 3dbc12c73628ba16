"""A block's meter at each curve point, as [lane, point], and the rows made from it."""

from typing import Any

import numpy as np
import pyarrow as pa

from explorax.engine.executables import Reading
from explorax.engine.meter import Sum
from explorax.engine.program import Program
from explorax.engine.trail import Trail


class History:
    def __init__(self, program: Program, readings: Reading, seconds: float, trail: Any) -> None:
        self.program, self.seconds, self._trail = program, seconds, trail
        meter: Any = readings.meter
        stopped = meter.settled & program.loop.stop_when_solved
        fields = {
            "steps": meter.clock.astype(np.int64) * program.actors,
            "episodes": meter.episodes.sum(axis=-1, dtype=np.int64),
            "total_reward": _total(meter.reward),
            "regret": _total(meter.regret) * (1 if "regret" in program.scores else np.nan),
            "open_return": meter.open_return.sum(axis=-1, dtype=np.float64) + meter.abandoned,
            "resumes": meter.resumes,
            "eval_return": meter.eval_return,
            "solved": meter.solved,
            "sustained": meter.sustained,
            "nan": readings.nan & ~stopped,
            "invalid_action": meter.invalid_action,
        }
        if trail:
            fields["coverage"] = readings.coverage
            fields["at_tv"] = np.asarray(readings.at_tv).sum(axis=-1, dtype=np.int64)
        self._findings = list(readings.findings or {})
        fields |= readings.findings or {}
        if "restores" in program.privileges:  # its episodes need not begin at the start
            fields["sustained"] = 0 * meter.sustained
        if program.privileges & {"resets", "restores"}:  # nor are they whole
            fields["open_return"] = fields["open_return"] * np.nan
        reached = meter.clock[0] > 0
        self._fields = {name: values[:, reached] for name, values in fields.items()}

    def rows(self, lanes: slice, seeds: range) -> pa.Table:
        """A row per seed. A failed seed keeps the reward it earned, and has solved nothing."""
        curves = {name: values[lanes] for name, values in self._fields.items()}
        last = {name: curve[:, -1] for name, curve in curves.items()}
        nan = curves["nan"].any(axis=1) | ~np.isfinite(last["total_reward"])
        status = np.where(nan, "nan", np.where(last["invalid_action"], "invalid_action", "ok"))
        failed = status != "ok"

        ended = np.diff(curves["episodes"], prepend=0)
        returns = np.diff(curves["total_reward"] - curves["open_return"], prepend=0)
        curves["episode_return"] = returns / np.where(ended > 0, ended, np.nan)
        # A stopped seed's meter stands still while the rest of its block runs on.
        moved = np.diff(curves["steps"], prepend=0) > 0
        offsets = np.append(0, np.cumsum(moved.sum(axis=1)))

        def column(values: Any, kind: Any, empty: Any = False) -> pa.Array:
            empty = empty | np.isnan(values)
            return pa.array(np.where(empty, 0, values).astype(kind), mask=empty)

        def curve(name: str, kind: Any) -> pa.Array:
            return pa.ListArray.from_arrays(offsets, column(curves[name][moved], kind))

        columns: dict[str, Any] = {
            "seed": np.array(seeds, np.int64),
            "steps": column(last["steps"], np.int64),
            "episodes": column(last["episodes"], np.int64, not self.program.loop.task.spec.horizon),
            "total_reward": column(last["total_reward"], np.float64),
            "regret": column(last["regret"], np.float64),
            "eval_return": column(last["eval_return"], np.float32, failed),
            "solved_episode": column(last["solved"], np.int64, failed | (last["solved"] == 0)),
            "sustained_episode": column(
                last["sustained"], np.int64, failed | (last["sustained"] == 0)
            ),
            "status": status,
            "curve_steps": curve("steps", np.int64),
            "curve_episodes": curve("episodes", np.int64),
            "curve_total_reward": curve("total_reward", np.float32),
            "curve_regret": curve("regret", np.float32),
            "curve_episode_return": curve("episode_return", np.float32),
        }
        if self._trail:
            trail = Trail(*(part[lanes] for part in self._trail))
            first = np.asarray(trail.first_reward, np.int64) * self.program.actors
            columns["coverage"] = column(last["coverage"], np.int64)
            columns["first_reward_step"] = column(first, np.int64, failed | (first == 0))
            if "at_tv" in self.program.scores:
                columns["tv_share"] = last["at_tv"] / last["steps"]
                at_tv, steps = (np.diff(curves[name], prepend=0) for name in ("at_tv", "steps"))
                curves["tv_share"] = at_tv / np.maximum(steps, 1)
                columns["curve_tv_share"] = curve("tv_share", np.float32)
            columns["curve_coverage"] = curve("coverage", np.int64)
            columns["map_visits"] = list(trail.visits)
            columns["map_bonus_totals"] = list(trail.bonus_totals)
            columns["map_bonus_steps"] = list(trail.bonus_steps)
        if not self.program.loop.task.batchable:
            columns["resumes"] = column(last["resumes"], np.int64)
        for name in self._findings:
            kind = np.int64 if last[name].dtype.kind in "biu" else np.float64
            if last[name].ndim > 1:
                columns[f"map_{name}"] = list(last[name].reshape(len(seeds), -1))
            else:
                columns[name], columns[f"curve_{name}"] = (
                    column(last[name], kind),
                    curve(name, kind),
                )
        return pa.table(columns)


def _total(compensated: Sum) -> Any:
    return np.asarray(compensated.total, np.float64) - compensated.excess
