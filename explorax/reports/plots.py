"""Which figures an experiment gets, and their layout."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explorax.metrics import MAPS, NEEDS, TIMES, Plot
from explorax.reports import overall, panels, scores, style, sweep_panels
from explorax.reports.scores import CellResult
from explorax.store import EVERY_AGENT, SINGLE_RUN, ExperimentRecord, slug

COLUMNS, MAX_PANELS, MAX_LEGEND, MAX_PROFILES = 3, 18, 30, 12


def figures(
    name: str, record: ExperimentRecord, cells: Sequence[CellResult]
) -> Iterator[tuple[str, Figure]]:
    """Each figure of an experiment, with a name for its file."""
    varied = scores.varying(cells, record.keys)
    families: dict[str, list[CellResult]] = {}
    for cell in cells:  # Atari games share figures
        families.setdefault(
            "atari" if cell.record.frames_per_step else cell.record.task, []
        ).append(cell)
    for task, family in families.items():
        for plot in record.plots or _default_plots(family, varied):
            draw, own = _kind(plot), _drawable(plot, family)
            parts = [name] * (name != SINGLE_RUN) + [task] * (
                name == SINGLE_RUN or len(families) > 1
            )
            parts += [plot.y] + [f"by_{plot.x}"] * (
                plot.x not in ("steps", "episodes") and plot.y not in MAPS
            )
            parts += [f"and_{plot.across}"] * bool(plot.across)
            alone = draw is panels.heat_map
            groups = [[cell] for cell in own] if alone else scores.by_problem(own, plot.x)
            if draw is panels.against_setting:
                groups = [own for own in groups if any(cell.key_for(plot.x) for cell in own)]
            if draw is sweep_panels.plane:
                groups = [
                    [c for c in g if c.record.agent == a]
                    for g in groups
                    for a in dict.fromkeys(c.record.agent for c in g)
                ]
            for page in range(0, len(groups), MAX_PANELS):
                figure = _figure(plot, record, groups[page : page + MAX_PANELS], varied)
                suffix = [str(page // MAX_PANELS + 1)] * (page > 0)
                yield "-".join(map(slug, parts + suffix)), figure
    fields = (field for field in overall.fields(record, cells) if len(field.cells) <= MAX_PROFILES)
    for number, field in enumerate(fields):
        parts = [name] * (name != SINGLE_RUN) + ["profile"] + [str(number + 1)] * (number > 0)
        yield "-".join(map(slug, parts)), _profile(field, record, varied)


def _kind(plot: Plot) -> Any:
    if plot.y in MAPS:
        return panels.bonus_by_visits if plot.y == "bonus" else panels.heat_map
    if plot.across or plot.pooled:
        return sweep_panels.plane if plot.across else sweep_panels.sensitivity
    if plot.x in ("steps", "episodes"):
        return panels.curves
    return panels.by_agent if plot.x == EVERY_AGENT else panels.against_setting


def _drawable(plot: Plot, cells: Sequence[CellResult]) -> list[CellResult]:
    cells = [c for c in cells if plot.y not in NEEDS or NEEDS[plot.y] in c.record.scores]
    if plot.y == "bonus":
        return cells if any(cell.matrix("map_bonus_steps").any() for cell in cells) else []
    if _kind(plot) is panels.curves:
        cells = [cell for cell in cells if f"curve_{plot.y}" in cell.rows.column_names]
        return [cell for cell in cells if np.isfinite(cell.curve(plot.y)).any()]
    if plot.across or plot.pooled:
        return [c for c in cells if c.key_for(plot.x) and c.key_for(plot.across or plot.x)]
    return [cell for cell in cells if cell.has(plot.y)]


def _default_plots(cells: Sequence[CellResult], varied: Sequence[str]) -> list[Plot]:
    record = cells[0].record
    over_time: Any = "regret" if "regret" in record.scores else "total_reward"
    final: Any = "sustained_episode" if "success" in record.scores else over_time
    episodic = all(cell.record.fixed_length for cell in cells)
    x = "episodes" if episodic and record.horizon != 1 else "steps"
    plots = [] if record.frames_per_step else [Plot(x=x, y=over_time)]
    plots += [
        Plot(y=y) for y in ("coverage", "visits", "bonus", "cells", "archive_score", "archive")
    ]
    if all((cell.record.horizon or 0) > 1 for cell in cells) and not record.stop_when_solved:
        plots.append(Plot(x=x, y="episode_return"))
    return plots + [Plot(x=key, y=final, log_y=final in TIMES) for key in varied]


def _figure(
    plot: Plot, record: ExperimentRecord, groups: list[list[CellResult]], varied: Sequence[str]
) -> Figure:
    draw, cells = _kind(plot), [cell for group in groups for cell in group]
    columns = min(COLUMNS, len(groups))
    rows = -(-len(groups) // columns)
    width, height = 5.6 if len(groups) == 1 else 4.2, 2.2 if draw is panels.heat_map else 3.8
    if draw is panels.by_agent:
        height = max(2.2, 0.26 * max(map(len, groups)) + 1)
    legend = 0.8 if draw in (panels.heat_map, sweep_panels.plane) else 2.8
    figure = Figure(figsize=(width * columns + legend, height * rows + 0.6), layout="constrained")
    keys = [key for key in varied if key not in {cell.key_for(plot.x) for cell in cells}]
    keys = [] if plot.across or plot.pooled else keys
    looks = _looks(cells, keys)
    handles: dict[str, Any] = {}
    for number, group in enumerate(groups):
        axes = figure.add_subplot(rows, columns, number + 1)
        axes.set_xscale("log" if plot.log_x else "linear")
        axes.set_yscale("log" if plot.log_y else "linear")
        handles |= draw(axes, plot, group, keys, looks)
        _label_short_log_axes(axes)
        if draw in (panels.heat_map, sweep_panels.plane):
            title = f"{group[0].label(keys)} on {group[0].problem(varied)}"
        else:
            title = group[0].problem([key for key in record.keys if key != plot.x])
            title = "" if record.title and title == group[0].record.task else title
            axes.grid(alpha=0.25)
        wrapped = textwrap.fill(title, int(11 * width))
        axes.set_title(wrapped, fontsize=10, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    return _finished(figure, handles, record.title, _caption(plot, cells))


def _label_short_log_axes(axes: Axes) -> None:
    """Powers of ten alone would leave them one label or two."""
    for axis in (axes.xaxis, axes.yaxis):
        low, high = sorted(axis.get_view_interval())
        if isinstance(axis.get_major_locator(), ticker.LogLocator) and high < 1000 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
            axis.set_minor_formatter(ticker.NullFormatter())


def _profile(field: overall.Field, record: ExperimentRecord, varied: Sequence[str]) -> Figure:
    """For each score, the share of runs above it (Agarwal et al. 2021). Tasks weigh the same."""
    figure = Figure(figsize=(8.4, 4.4), layout="constrained")
    axes, looks = figure.add_subplot(), _looks([own[0] for own in field.cells.values()], varied)
    every = np.concatenate([own for strata in field.scores.values() for own in strata])
    low, high = np.nan_to_num(np.percentile(every, [0, 98])) if field.games else (0, 1)
    marks = np.linspace(low, high, 200)
    handles = {}
    for label, strata in field.scores.items():
        shares = np.mean(
            [1 - np.searchsorted(np.sort(s), marks, "right") / len(s) for s in strata], axis=0
        )
        (handles[label],) = axes.plot(marks, shares, markevery=0.2, markersize=5, **looks[label])
    unit = (
        "Human-normalised score"
        if field.games
        else "Score, from the worst seed on a task to the best"
    )
    axes.set(xlabel=unit, ylabel="Share of runs above it", ylim=(-0.02, 1.02))
    axes.set_title(
        textwrap.fill(textwrap.shorten(field.title, 160), 70), fontsize=10, parse_math=False
    )
    axes.spines[["top", "right"]].set_visible(False)
    return _finished(
        figure, handles, record.title, "A performance profile, over all seeds and tasks."
    )


def _finished(figure: Figure, handles: dict[str, Any], title: str, caption: str) -> Figure:
    if labels := list(handles)[:MAX_LEGEND]:
        options: Any = {"loc": "outside right center", "frameon": False, "fontsize": 9}
        legend = figure.legend(
            [handles[label] for label in labels], labels, handlelength=3, **options
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    if title:
        figure.suptitle(title, parse_math=False)
    figure.supxlabel(caption, fontsize=8, color="#555555", parse_math=False, wrap=True)
    return figure


def _looks(cells: Sequence[CellResult], keys: Sequence[str]) -> dict[str, dict[str, Any]]:
    looks: dict[str, dict[str, Any]] = {}
    seen: Counter[str] = Counter()
    for cell in cells:
        if cell.label(keys) not in looks:
            colour, marker = style.look(cell.record.method)
            dash = style.DASHES[seen[cell.record.method] % len(style.DASHES)]
            looks[cell.label(keys)] = {"color": colour, "marker": marker, "linestyle": dash}
            seen[cell.record.method] += 1
    return looks


def _caption(plot: Plot, cells: Sequence[CellResult]) -> str:
    if _kind(plot) is panels.heat_map:
        return "The first seed of each. Grey: never visited."
    counts = sorted({len(cell.rows) for cell in cells})
    seeds = f"{counts[0]:,}" if len(counts) == 1 else f"{counts[0]:,} to {counts[-1]:,}"
    average = "Median" if plot.y in TIMES else "Mean"
    text = f"{average} of {seeds} seeds, with 95% intervals." if counts != [1] else "One seed."
    if plot.y in TIMES:
        text += " Hollow markers: not within the budget."
    if apart := list(dict.fromkeys(c.record.method for c in cells if c.record.ranked_apart)):
        text += f" With restores or determinism: {', '.join(apart)}."
    if failed := sum(int(cell.failed.sum()) for cell in cells):
        text += f" {failed} failed seed(s) count as the worst."
    return text
