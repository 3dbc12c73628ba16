"""An experiment: agents x tasks x settings x seeds, under one budget. A suite is a list of them."""

import time
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Self, TypedDict

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from explorax.errors import ExploraxError, unknown
from explorax.metrics import Plot, Ranked
from explorax.store import SINGLE_RUN, TUNING_SEEDS

MAX_SEEDS = 1_000_000


def _flatten(settings: Any) -> Any:
    """TOML reads an unquoted `deep_sea.size = 10` as a nested table."""
    if not isinstance(settings, Mapping):
        return settings
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in _flatten(value).items()}
        else:
            flat[key] = value
    return flat


def _listed(given: Any) -> Any:
    if isinstance(given, str):
        return given.split(",")
    return list(given) if isinstance(given, list | tuple) else [given]


def _number(given: Any) -> Any:
    """`1e6` is a fine way to write a budget."""
    try:
        return float(given) if isinstance(given, str) else given
    except ValueError:
        return given


Settings = Annotated[dict[str, Any], BeforeValidator(_flatten)]
Several = Annotated[list[Any], BeforeValidator(_listed)]
Budget = Annotated[int, BeforeValidator(_number), Field(ge=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Variant(Strict):
    """An agent under a label, with settings of its own."""

    agent: Any
    label: Annotated[str, Field(min_length=1)]
    set: Settings = {}


class Experiment(Strict):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,60}$")] = SINGLE_RUN
    title: str = ""
    agents: Several = []
    variants: list[Variant] = []
    tasks: Annotated[Several, Field(min_length=1)]
    set: Settings = {}
    preset: str = ""
    """A set of defaults for the agents that have it, such as "paper"."""
    tuned: Path | None = None
    """A sweep's winner.toml. In a suite, the path starts from the suite's own folder."""
    rank_by: Ranked | None = None
    seeds: Annotated[Budget, Field(le=MAX_SEEDS)]
    accelerator_seeds: Annotated[Budget, Field(le=MAX_SEEDS)] | None = None
    """Replaces `seeds` on a GPU or TPU."""
    first_seed: Annotated[int, Field(ge=0, le=2**31 - MAX_SEEDS)] = 0
    steps: Budget | None = None
    episodes: Budget | None = None
    per_actor: bool = False
    """Give each actor the whole budget, to compare teams of different sizes."""
    stop_when_solved: bool = False
    plots: list[Plot] = []
    _file: Path | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.agents or self.variants):
            raise ValueError("name at least one agent")
        if (self.steps is None) == (self.episodes is None):
            raise ValueError("give the budget as either steps or episodes")
        if self.first_seed < TUNING_SEEDS < self.seed_range.stop:
            raise ValueError(f"that would pool tuning seeds, from {TUNING_SEEDS}, with the others")
        return self

    @property
    def place(self) -> str:
        """For the start of an error's message."""
        return f"{self._file}: experiment {self.name}: " if self._file else ""

    def with_seeds(self, seeds: Any) -> Experiment:
        """Return a copy that runs `seeds` seeds on every platform."""
        experiment = define(**dict(self) | {"seeds": seeds, "accelerator_seeds": None})
        experiment._file = self._file
        return experiment

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)


class Suite(Strict):
    summary: str = ""
    include: list[str] = []
    """Built-in suites. Their experiments come first, each named SUITE-NAME."""
    experiment: list[Experiment] = []

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.experiment or self.include):
            raise ValueError("it needs an [[experiment]], or suites to include")
        return self


class Design(TypedDict, total=False):
    """The keywords that say what to run."""

    steps: int | None
    episodes: int | None
    """The budget of a seed, summed over its actors. Give one."""
    settings: Mapping[str, Any] | None
    """`{"NAME.KEY": value}`. A list of values makes a grid."""
    first_seed: int
    stop_when_solved: bool
    preset: str
    tuned: str | Path
    rank_by: str


class Options(TypedDict, total=False):
    """The keywords that say how to run it. None of them changes a result."""

    out: str | Path | None
    """Seeds that it holds are not run again, and the results cover all that it holds. With None,
    nothing is kept."""
    checkpoint_every: float
    time_limit: float | str | None
    shard: str | None
    progress: bool


def _seconds(given: Any) -> Any:
    number = _number(given)
    return pd.Timedelta(number).total_seconds() if isinstance(number, str) else number


class Launch(Strict):
    out: Path | None = None
    checkpoint_every: Annotated[float, Field(ge=0)] = 30.0
    time_limit: Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(_seconds)] = None
    shard: str | None = None
    progress: bool = True
    began: float = Field(default_factory=time.monotonic)

    @staticmethod
    def of(options: Mapping[str, Any]) -> Launch:
        if extra := options.keys() - Options.__annotations__:
            raise unknown("option", min(extra), Options.__annotations__)
        try:
            return Launch(**options)
        except ValidationError as error:
            raise ExploraxError(_explain(error)) from None

    @property
    def deadline(self) -> float:
        return self.began + (self.time_limit or float("inf"))


def define(**fields: Any) -> Experiment:
    try:
        return Experiment(**fields)
    except ValidationError as error:
        raise ExploraxError(_explain(error)) from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, list[str]]:
    """The arguments of `--set`."""
    grid: dict[str, list[str]] = {}
    for assignment in assignments:
        key, equals, values = (text.strip() for text in assignment.partition("="))
        if not equals or not all(value.strip() for value in values.split(",")):
            raise ExploraxError(f"--set takes NAME.KEY=VALUE[,VALUE...], not {assignment!r}")
        if key in grid:
            raise ExploraxError(f"{key} is set twice; write its values as one list: {key}=A,B")
        grid[key] = values.split(",")
    return grid


def suite_files() -> dict[str, Path]:
    folder = Path(str(resources.files("explorax_suites")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_suite(name: str | Path) -> Suite:
    """A built-in suite by name, or a TOML file."""
    path = suite_files().get(str(name), Path(name))
    if not path.is_file():
        if path.suffix:
            raise ExploraxError(f"no such file: {path}")
        raise unknown("suite", str(name), suite_files())
    try:
        suite = Suite.model_validate(_read_toml(path))
    except ValidationError as error:
        raise ExploraxError(f"{path}: {_explain(error)}") from None
    for experiment in suite.experiment:
        experiment._file = path
        experiment.tuned = experiment.tuned and path.parent / experiment.tuned
    for own in reversed(dict.fromkeys(suite.include)):
        if own not in suite_files():
            raise ExploraxError(f"{path}: {unknown('built-in suite', own, suite_files())}")
        suite.experiment[:0] = [
            e.model_copy(update={"name": f"{own}-{e.name}"}) for e in load_suite(own).experiment
        ]
    if len({experiment.name for experiment in suite.experiment}) < len(suite.experiment):
        raise ExploraxError(f"{path}: each experiment needs a name of its own")
    return suite


def experiments_of(
    suite: str | Path, only: str | Sequence[str], seeds: Any, trust: bool
) -> list[Experiment]:
    loaded = load_suite(suite)
    experiments = {experiment.name: experiment for experiment in loaded.experiment}
    names = [
        name.strip()
        for own in ([only] if isinstance(only, str) else only)
        for name in own.split(",")
    ]
    groups = {name: [name, *{name.partition("-")[0]} & {*loaded.include}] for name in experiments}
    known = dict.fromkeys(name for own in groups.values() for name in own)
    if strange := [name for name in names if name not in known]:
        raise unknown("experiment", strange[0], known)
    chosen = [e for name, e in experiments.items() if {*groups[name]} & {*names} or not names]
    for experiment in chosen:
        if (code := runs_code(experiment)) and not trust:
            raise ExploraxError(
                f"{suite} would run the code in {code[0]}; pass --trust to allow that"
            )
    return chosen if seeds is None else [experiment.with_seeds(seeds) for experiment in chosen]


def runs_code(experiment: Experiment) -> list[str]:
    """The names in it that stand for a user's Python."""
    names = [*experiment.agents, *(own.agent for own in experiment.variants), *experiment.tasks]
    return [name for name in names if isinstance(name, str) and ":" in name]


def load_tuned(path: Path) -> dict[str, dict[str, Any]]:
    """For each agent, its settings."""
    tuned = _read_toml(path)
    if loose := [key for key, own in tuned.items() if not isinstance(own, dict)]:
        raise ExploraxError(
            f"{path}: {loose[0]} should stand under its agent's name, such as [dqn]"
        )
    return {agent: _flatten(own) for agent, own in tuned.items()}


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise ExploraxError(f"no such file: {path}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ExploraxError(f"{path} is not TOML in UTF-8: {error}") from None


def _explain(error: ValidationError) -> str:
    # A misspelt key also shows up as a missing one; the misspelling is the cause.
    first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
    place = [f"#{part + 1}" if isinstance(part, int) else part for part in first["loc"]]
    if first["type"] == "extra_forbidden":
        models: dict[Any, Any] = {"experiment": Experiment, "variants": Variant, "plots": Plot}
        model = models.get(first["loc"][-3], Suite) if len(place) > 2 else Suite
        reason = str(unknown("key", place.pop(), model.model_fields))
    else:
        reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if isinstance(first["input"], str | int | float):
            reason += f", not {first['input']!r}"
    return f"{' '.join(place)}: {reason}" if place else reason
