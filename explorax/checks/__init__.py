"""`explorax check`: the contract, and small problems whose failure names the bug."""

import inspect
from collections.abc import Iterator
from typing import Any

from explorax import loading, registry
from explorax.checks import agents, bonuses, tasks
from explorax.checks.findings import Check, Failure, NotApplicable
from explorax.core.agent import Agent
from explorax.core.bonus import Bonus
from explorax.engine import hardware
from explorax_envs import Task


def examine(subject: Any) -> Iterator[tuple[str, str, str]]:
    """The name, verdict and detail of each check. Once the code cannot be traced, none follow."""
    made = _made(subject)
    family: Any = (
        agents if isinstance(made, Agent) else bonuses if isinstance(made, Bonus) else tasks
    )
    hardware.use_compilation_cache()
    for check in family.CHECKS:
        finding = _finding(check, made)
        yield finding
        if finding[1] != "ok" and check is family.CHECKS[0]:
            return


def _finding(check: Check, subject: Any) -> tuple[str, str, str]:
    name = str(check.__doc__)
    try:
        check(subject)
    except NotApplicable as reason:
        return name, "skipped", str(reason)
    except Failure as failure:
        return name, "FAILED", str(failure)
    except Exception as error:  # whatever the user's code raises is a finding
        return name, "FAILED", loading.described(error)
    return name, "ok", ""


def _made(subject: Any) -> Any:
    if not isinstance(subject, str):
        return subject() if inspect.isclass(subject) else subject
    one_class = ":" in subject and not registry.split_method(subject)[1]
    cls = loading.load_class(subject) if one_class else None
    if subject in registry.bonuses() or (cls and issubclass(cls, Bonus)):
        return registry.make_agent(f"ppo+{subject}").parts["bonus"]
    if subject in registry.tasks() or (
        issubclass(cls, Task) if cls else subject.startswith(registry.GYMNAX)
    ):
        return registry.make_task(subject)
    return registry.make_agent(subject)
