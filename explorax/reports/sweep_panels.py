"""Panels for a sweep, whose candidates may differ in any number of settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from explorax.metrics import TIMES, Plot
from explorax.reports import panels, scores
from explorax.reports.scores import CellResult

WIDE_RANGE = 30  # of a setting, past which its axis is logarithmic


def sensitivity(
    axes: Axes, plot: Plot, cells: Sequence[CellResult], keys: Sequence[str], looks: Any
) -> dict[str, Any]:
    """Every candidate against one setting, and a line through the best at each of its values."""
    x, ceiling = _positions(axes, "x", plot.x, cells), panels.limits(plot.y, cells)[1]
    estimates = np.array([scores.final(cell, plot.y, cells) for cell in cells], float)
    value, low, high = np.minimum(estimates, ceiling).T
    best = np.min if scores.lower_is_better(plot.y) else np.max
    handles = {}
    for label, look in looks.items():
        own = np.array([cell.label(keys) == label for cell in cells])
        marks = np.unique(x[own])
        (handles[label],) = axes.plot(marks, [best(value[own & (x == m)]) for m in marks], **look)
        axes.plot(x[own], value[own], alpha=0.4, **look | {"linestyle": ""})
        never = own & (value == ceiling)
        axes.plot(x[never], value[never], **look | {"linestyle": "", "markerfacecolor": "white"})
        bounded = own & (low > 0 if plot.y in TIMES else np.isfinite(low))
        axes.vlines(x[bounded], low[bounded], high[bounded], look["color"], alpha=0.4)
    axes.set_ylabel(scores.LABELS[plot.y])
    return handles


def plane(
    axes: Axes, plot: Plot, cells: Sequence[CellResult], keys: Sequence[str], looks: Any
) -> dict[str, Any]:
    """A heat map over two settings. Each place shows the best candidate that has those values."""
    x, y = _positions(axes, "x", plot.x, cells), _positions(axes, "y", plot.across or "", cells)
    lower = scores.lower_is_better(plot.y)
    values = np.array([scores.centre(cell, plot.y, cells) for cell in cells])
    values = np.minimum(values, panels.limits(plot.y, cells)[1])
    order = np.argsort(-values if lower else values)  # the best is drawn last, on top
    side = 190 / min(max(len(set(x)), len(set(y)), 3), 14)
    colours = "viridis_r" if lower else "viridis"
    shown = axes.scatter(x[order], y[order], side**2 / 2, values[order], marker="s", cmap=colours)
    axes.margins(0.2)
    axes.figure.colorbar(shown, ax=axes, label=scores.LABELS[plot.y], shrink=0.8)
    return {}


def _positions(axes: Axes, axis: str, key: str, cells: Sequence[CellResult]) -> Any:
    """A few values, or words, are evenly spaced. Many numbers stand where they fall."""
    values: list[Any] = [cell.record.settings[cell.key_for(key) or key] for cell in cells]
    numeric = all(type(value) in (int, float) for value in values)
    ticks = sorted(set(values)) if numeric else list(dict.fromkeys(values))
    own = axes.xaxis if axis == "x" else axes.yaxis
    own.set_label_text(key, parse_math=False)
    if numeric and len(ticks) > 7:
        axes.set(**{f"{axis}scale": "log" if ticks[-1] > WIDE_RANGE * ticks[0] > 0 else "linear"})
        return np.array(values, float)
    own.set_ticks(range(len(ticks)), [str(scores.shown(tick)) for tick in ticks], parse_math=False)
    return np.array([ticks.index(value) for value in values], float)
