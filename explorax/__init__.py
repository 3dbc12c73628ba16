"""explorax: a JAX benchmark suite for exploration in reinforcement learning.

Names are imported on first use, so `explorax --help` and `explorax.load` never wait for JAX.
Every built-in agent, bonus and task is here under its class name: `explorax.PriorDQN`.
"""

import importlib
from typing import Any

_HOMES = {
    "explorax.api": (
        *("run", "dry_run", "sweep", "benchmark", "render", "check"),
        *("load", "report", "pack", "verify", "cite", "catalogue"),
    ),
    "explorax.core.agent": ("Agent", "Transition"),
    "explorax.core.bonus": ("Bonus",),
    "explorax.errors": ("ExploraxError", "UnfinishedError"),
    "explorax.store": ("TUNING_SEEDS",),
    "explorax.reports.results": ("Results",),
    "explorax_envs": ("Atari", "Finite", "GymnaxTask", "Spec", "TabularTask", "Task"),
}

__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            if module == "explorax_envs":
                importlib.import_module("explorax.core")  # first, for the reason given there
            return getattr(importlib.import_module(module), name)
    if name[0].isupper():
        registry = importlib.import_module("explorax.registry")
        for known in (registry.tasks, registry.agents, registry.bonuses):
            for cls in known().values():
                if cls.__name__ == name:
                    return cls
    raise AttributeError(f"module 'explorax' has no attribute {name!r}")
