"""What a reader should know before trusting a cell."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from explorax.metrics import TIMES
from explorax.reports import scores
from explorax.reports.scores import CellResult
from explorax.store import ExperimentRecord

SPREAD = ("total_reward", "regret", "episodes", "eval_return", "coverage", "cells", *TIMES)
MOST_NAMED = 5


def warnings(experiment: ExperimentRecord, cells: Sequence[CellResult]) -> Iterator[str]:
    varied = scores.varying(cells, experiment.keys)
    checks: dict[str, Callable[[CellResult], bool]] = {
        "every seed has the same scores, so the interval says nothing": _identical,
        "the archive was full, or a path too long, and cells were turned away; raise capacity "
        "or longest_path": lambda cell: _any(cell, "turned_away"),
        "the run was resumed, and began new episodes there": lambda cell: _any(cell, "resumes"),
    }
    if (unfinished := len(experiment.cells) - len(cells)) > 0:
        title = experiment.title or "this run"
        yield f"Warning: {unfinished} cell(s) of {title} have no finished seed, and are left out."
    for text, applies in checks.items():
        named = [f"{c.label(varied)} on {c.problem(experiment.keys)}" for c in cells if applies(c)]
        if named:
            more = f" and {len(named) - MOST_NAMED} more" * (len(named) > MOST_NAMED)
            yield f"Warning: {text}: {'; '.join(named[:MOST_NAMED])}{more}."


def _identical(cell: CellResult) -> bool:
    columns = (cell.column(name) for name in SPREAD if name in cell.rows.column_names)
    return len(cell.rows) > 1 and all(len(np.unique(column)) == 1 for column in columns)


def _any(cell: CellResult, name: str) -> bool:
    return name in cell.rows.column_names and bool(cell.column(name).any())
