"""Writes reference.md from the registry and the bibliography: `make docs`."""

import ast
import dataclasses
import inspect
import itertools
import re
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import explorax
from explorax import registry
from explorax.experiment.cells import unmet_need
from explorax.experiment.grid import changed_keys, described, plain
from explorax.reports.citations import papers
from explorax.reports.scores import shown
from explorax_envs import Atari
from explorax_envs.settings import base_type, setting_types

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# Reference

`make docs` writes this page from the code. Each name links to its file, which opens with the
formula and the departures from the paper. Give a setting as `--set NAME.KEY=VALUE`.
"""


def table(header: list[str], rows: Iterator[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def summary(cls: type) -> str:
    return str(cls.__doc__).splitlines()[0]


def link(name: str, cls: type) -> str:
    path = cls.__module__.replace(".", "/").replace("explorax_envs", "envs/explorax_envs")
    return f"[`{name}`](../{path}.py)"


def cited(name: str) -> Iterator[str]:
    for paper in (paper for paper in papers().values() if name in paper["used_by"]):
        authors = re.sub(r"\\.|[{}]", "", paper["author"]).split(" and ")
        surnames = [author.partition(",")[0] for author in authors]
        who = " and ".join(surnames) if len(surnames) < 3 else f"{surnames[0]} et al."
        yield f"{who} {paper.get('year', '')}".strip()


def explained(cls: type) -> dict[str, str]:
    """The docstring under each setting that the class itself declares."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    body: Any = vars(definition)["body"]
    return {
        field.target.id: " ".join(text.value.value.split()) if isinstance(text, ast.Expr) else ""
        for field, text in itertools.pairwise([*body, None])
        if isinstance(field, ast.AnnAssign)
    }


def default(cls: type, key: str) -> str:
    return str(shown(plain(getattr(cls, key)))).lower()


def settings(cls: type) -> Iterator[list[str]]:
    """Those that it adds, or gives a default of its own."""
    for key, hint in setting_types(cls).items():
        inherited = [b for b in cls.__bases__ if key in getattr(b, "__dataclass_fields__", ())]
        if not inherited or getattr(inherited[0], key) != getattr(cls, key):
            text = explained(cls).get(key, "")
            if typing.get_origin(hint := base_type(hint)) is typing.Literal:
                text = f"One of {', '.join(map(str, typing.get_args(hint)))}. {text}"
            yield [f"`{key}`", default(cls, key), text.strip()]
    for field in dataclasses.fields(cls):
        if field.metadata.get("part") and (part := field.default):
            for key in changed_keys(part):
                yield [f"`{key}`", str(described(part)[key]), "Of its built-in bonus."]


def section(title: str, classes: dict[str, Any]) -> Iterator[str]:
    classes = dict(sorted(classes.items(), key=lambda item: item[1].__module__))  # by family
    yield f"## {title}\n"
    rows = ([link(n, cls), summary(cls), "; ".join(cited(n))] for n, cls in classes.items())
    yield table(["Name", "Idea", "Papers"], rows)
    every = dict.fromkeys(base for cls in classes.values() for base in reversed(cls.__mro__))
    for cls in (cls for cls in every if "__dataclass_fields__" in vars(cls)):
        users = [f"`{name}`" for name, own in classes.items() if issubclass(own, cls)]
        if rows := list(settings(cls)):
            names = ", ".join(users) if len(users) < len(classes) else f"all {title.lower()}"
            yield f"**Settings of {names}**\n"
            yield table(["Key", "Default", "Meaning"], iter(rows))


def fits() -> Iterator[list[str]]:
    groups: dict[str, list[str]] = {}
    for name, agent in registry.agents().items():
        tasks = [
            f"`{n}`" for n, task in registry.tasks().items() if not unmet_need(agent(), task())
        ]
        every = len(tasks) == len(registry.tasks())
        groups.setdefault("all" if every else ", ".join(tasks), []).append(f"`{name}`")
    return ([", ".join(agents), tasks] for tasks, agents in groups.items())


def page() -> str:
    suites = ([f"`{own['name']}`", own["summary"]] for own in explorax.catalogue("suites"))
    parts = [
        OPENING,
        *section("Agents", registry.agents()),
        *section("Bonuses", registry.bonuses()),
        *section("Tasks", registry.tasks() | {"atari": Atari}),
        "## What runs on what\n",
        table(["Agents", "Built-in tasks, at their defaults"], fits()),
        "## Suites\n",
        table(["Name", "Holds"], suites),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
