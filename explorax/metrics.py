"""The names of what is measured, and how a suite asks for it to be plotted."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Metric = Literal[
    "regret",
    "total_reward",
    "reward_per_actor",
    "regret_per_actor",
    "episode_return",
    "eval_return",
    "solved_episode",
    "sustained_episode",
    "coverage",
    "first_reward_step",
    "tv_share",
    "visits",
    "bonus",
    "cells",
    "archive_score",
    "archive",
]
Ranked = Literal[
    "regret",
    "total_reward",
    "eval_return",
    "solved_episode",
    "sustained_episode",
    "coverage",
    "first_reward_step",
]
TIMES = ("solved_episode", "sustained_episode", "first_reward_step")
CURVE_METRICS = (
    "regret",
    "total_reward",
    "episode_return",
    "coverage",
    "tv_share",
    "cells",
    "archive_score",
)
MAPS = ("visits", "archive", "bonus")  # plotted against places or visit counts, whatever x says
NEEDS = {"solved_episode": "success", "sustained_episode": "success", "tv_share": "at_tv"}
NEEDS |= dict.fromkeys(("regret", "regret_per_actor"), "regret")
NEEDS |= dict.fromkeys(("coverage", "first_reward_step", *MAPS), "place")
"""The entry of a task's info that a metric comes from."""


class Plot(BaseModel):
    """`y` against the steps or episodes of a run, or its final value by agent or by a setting."""

    model_config = ConfigDict(extra="forbid")

    x: str = "steps"
    y: Metric
    log_x: bool = False
    log_y: bool = False
    fit: bool = False
    """Put the exponent of a fitted power law in the legend."""
    bound: bool = False
    """Also draw the task's published bound on regret."""
    pooled: bool = False
    """Draw all of an agent's cells as one series, whatever other settings they differ in."""
    across: str | None = None
    """A second setting, which makes a heat map."""
