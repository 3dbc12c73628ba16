"""The command line. Each command imports what it needs, so that `--help` is instant."""

import json
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from explorax.errors import ExploraxError, UnfinishedError

app = typer.Typer(
    help="A JAX benchmark suite for exploration in reinforcement learning.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Agents = Annotated[str, typer.Argument(help="Such as psrl,ppo+rnd,mine.py:Mine.")]
Tasks = Annotated[str, typer.Argument(help="Such as deep_sea,gymnax/CartPole-v1,atari/pong.")]
Steps = Annotated[str | None, option("N", "Budget of a seed, summed over its actors.")]
Episodes = Annotated[str | None, option("N", "The budget as episodes x horizon.")]
Settings = Annotated[
    list[str] | None, option("NAME.KEY=V[,V...]", "Several values make a grid.", "--set")
]
Preset = Annotated[str | None, option("NAME", "A set of defaults, such as paper.")]
Tuned = Annotated[Path | None, option("FILE.toml", "Take settings from a sweep's winner.toml.")]
RankBy = Annotated[str | None, option("METRIC", "Rank by this, not by the task's usual metric.")]
StopWhenSolved = Annotated[
    bool, flag("--stop-when-solved", "End each seed once it has solved the task.")
]
Out = Annotated[Path | None, option("DIR", "Folder for results. Reuse it to resume or extend.")]
DryRun = Annotated[bool, flag("--dry-run", "Print the plan and run nothing.")]
Every = Annotated[float | None, option("SECONDS", "Time between checkpoints; 30 by default.")]
Shard = Annotated[str | None, option("I/N", "Run only this share of the seeds.")]
TimeLimit = Annotated[str | None, option("TIME", "Checkpoint and stop after 90m, 2h or 01:30:00.")]
Distributed = Annotated[bool, flag("--distributed", "Share the seeds among a cluster's hosts.")]
Coordinator = Annotated[str | None, option("HOST:PORT", "Share them with no cluster detection.")]
Hosts = Annotated[int | None, option("N", "With --coordinator: how many hosts there are.")]
Host = Annotated[int | None, option("I", "With --coordinator: which this is, from 0.")]
Trust = Annotated[bool, flag("--trust", "Allow running the Python code that the files name.")]


@app.command("list")
def list_(
    kind: Literal["agents", "bonuses", "tasks", "suites"],
    as_json: Annotated[bool, flag("--json", "With every setting's default.")] = False,
) -> None:
    """List the agents, bonuses, tasks or suites."""
    from explorax.api import catalogue

    entries = catalogue(kind)
    if as_json:
        print(json.dumps(entries, indent=1))
        return
    width = max(len(entry["name"]) for entry in entries)
    for entry in entries:
        print(f"{entry['name']:{width}}  {entry['summary']}")


@app.command()
def run(
    agents: Agents,
    tasks: Tasks,
    seeds: Annotated[str, option("N", "Run seeds 0 to N-1.")] = "16",
    steps: Steps = None,
    episodes: Episodes = None,
    settings: Settings = None,
    out: Out = None,
    first_seed: Annotated[int, option("N", "Start at this seed. Tuning seeds start at 2^30.")] = 0,
    stop_when_solved: StopWhenSolved = False,
    preset: Preset = None,
    tuned: Tuned = None,
    rank_by: RankBy = None,
    dry_run: DryRun = False,
    checkpoint_every: Every = None,
    time_limit: TimeLimit = None,
    shard: Shard = None,
    distributed: Distributed = False,
    coordinator: Coordinator = None,
    hosts: Hosts = None,
    host: Host = None,
) -> None:
    """Run every agent on every task."""
    options = _keywords(locals(), "dry_run")
    from explorax import api

    if dry_run:
        print(api.dry_run(**options))
    else:
        _show(api.run(**options), saved=out is not None)


@app.command()
def sweep(
    agents: Agents,
    tasks: Tasks,
    seeds: Annotated[str, option("N", "Tuning seeds for each candidate.")] = "16",
    steps: Steps = None,
    episodes: Episodes = None,
    settings: Annotated[
        list[str] | None,
        option("NAME.KEY=VALUES", "V,V,... or LOW..HIGH or log:LOW..HIGH.", "--set"),
    ] = None,
    samples: Annotated[int | None, option("N", "Draw this many candidates at random.")] = None,
    report_seeds: Annotated[
        int | None, option("N", "Seeds for each winner; as --seeds by default.")
    ] = None,
    out: Out = None,
    stop_when_solved: StopWhenSolved = False,
    preset: Preset = None,
    rank_by: RankBy = None,
    checkpoint_every: Every = None,
    time_limit: TimeLimit = None,
    shard: Shard = None,
) -> None:
    """Tune on the tuning seeds, then run each winner on the reporting seeds."""
    options = _keywords(locals())
    from explorax import api

    results, winners, warnings = api.sweep(**options)
    _show(results, saved=out is not None)
    if out is not None:
        print(f"Winners:          {results.path / 'winner.toml'} (for --tuned)")
    for agent, won in winners.items():
        print(
            f"Best for {agent}: {', '.join(f'{k}={v}' for k, v in won.items()) or 'its defaults'}"
        )
    for warning in warnings:
        print(warning)


@app.command()
def benchmark(
    suite: Annotated[str, typer.Argument(help="A built-in suite, or a TOML file.")],
    out: Out = None,
    only: Annotated[
        list[str] | None, option("NAME", "Run just this experiment, or included suite.")
    ] = None,
    seeds: Annotated[str | None, option("N", "Use this many seeds in every experiment.")] = None,
    against: Annotated[Path | None, option("DIR", "Then say which cells agree with these.")] = None,
    trust: Trust = False,
    dry_run: DryRun = False,
    checkpoint_every: Every = None,
    time_limit: TimeLimit = None,
    shard: Shard = None,
    distributed: Distributed = False,
    coordinator: Coordinator = None,
    hosts: Hosts = None,
    host: Host = None,
) -> None:
    """Run a suite of experiments and draw its plots."""
    options = _keywords(locals(), "dry_run", "against")
    from explorax import api
    from explorax.experiment.definition import Launch, experiments_of
    from explorax.reports import agreement

    if dry_run:
        print(
            api.preview(
                experiments_of(suite, only or (), seeds, trust), Launch(out=out, shard=shard)
            )
        )
        return
    published = against and api.load(against)
    results = api.benchmark(**options)
    _show(results, saved=out is not None)
    if published:
        verdicts = agreement.between(results.cells, published.cells)
        print(f"Cells against {against}: {agreement.summary(verdicts)}")


@app.command()
def report(
    folders: list[Path], out: Annotated[Path | None, option("DIR", "Write the report here.")] = None
) -> None:
    """Write the plots and leaderboards of stored results, from one folder or several."""
    from explorax import api

    _show(api.report(*folders, out=out), saved=True)


@app.command()
def pack(folder: Path, out: Annotated[Path, option("DIR", "A new folder.")]) -> None:
    """Copy results into a folder that is small enough to share."""
    from explorax import api

    print(f"Packed into {api.pack(folder, out=out).path}")


@app.command()
def compare(folder: Path, a: str, b: str) -> None:
    """Show the paired difference between two agents, and the chance that A beats B."""
    from explorax import api
    from explorax.reports import markdown, tables

    print(markdown.document([tables.comparison(api.load(folder).compare(a, b), a, b)]))


@app.command()
def verify(
    folder: Path,
    seeds: Annotated[int | None, option("N", "Only the first N seeds of each cell.")] = None,
    trust: Trust = False,
) -> None:
    """Compute stored cells again and say which agree. Exits with 1 unless all do."""
    from explorax import api
    from explorax.reports import agreement, markdown, tables

    verdicts = api.verify(folder, seeds=seeds, trust=trust)
    print(markdown.document([tables.verification(verdicts)], [agreement.summary(verdicts)]), end="")
    raise typer.Exit(int(not verdicts["verdict"].isin(agreement.AGREEING).all()))


@app.command()
def check(subject: Annotated[str, typer.Argument(help="Such as mine.py:Mine.")]) -> None:
    """Test your own agent, bonus or task. Exits with 1 if anything fails."""
    from explorax import api

    findings = api.check(subject)
    for name, verdict, detail in findings.itertuples(index=False):
        print(f"{verdict:8}{name}{f': {detail}' if detail else ''}")
    raise typer.Exit(int(findings["verdict"].eq("FAILED").any()))


@app.command()
def cite(
    names: Annotated[
        list[str] | None, typer.Argument(help="Methods, tasks or results folders. All by default.")
    ] = None,
) -> None:
    """Print BibTeX for explorax, and for the papers behind methods and tasks."""
    from explorax import api

    print(api.cite(*names or ()), end="")


@app.command()
def render(
    agent: str,
    task: str,
    out: Annotated[Path, typer.Option(metavar="FILE.gif")],
    seed: Annotated[int, option("N", "The seed to train and film.")] = 0,
    steps: Steps = None,
    episodes: Episodes = None,
    settings: Settings = None,
    tuned: Tuned = None,
    exploring: Annotated[
        bool, flag("--exploring", "Film the exploring policy, not the greedy one.")
    ] = False,
) -> None:
    """Train one seed, and save a GIF of its next episode."""
    options = _keywords(locals())
    from explorax import api

    api.render(**options)
    print(f"Saved {out}")


def _keywords(given: dict[str, Any], *dropped: str) -> dict[str, Any]:
    """A command's options as the API's keywords. Hosts connect here, before JAX starts."""
    from explorax.experiment.definition import parse_assignments
    from explorax.hosts import connect

    options = {key: value for key, value in given.items() if key not in dropped}
    cluster = [options.pop(key, None) for key in ("coordinator", "host", "hosts")]
    if options.pop("distributed", False) or any(value is not None for value in cluster):
        connect(*cluster)
    if "settings" in options:
        options["settings"] = parse_assignments(options["settings"] or [])
    return {key: value for key, value in options.items() if value is not None}


def _show(results: Any, saved: bool) -> None:
    print(results.markdown())
    if not saved:
        print("Nothing was saved: pass --out DIR to keep results and draw plots.")
        return
    print(f"Per-seed results: {results.path / 'seeds.csv'}")
    print(f"Leaderboard:      {results.path / 'leaderboard.md'} (also .html, .tex, .csv)")
    print(f"Plots:            {results.path / 'plots'}")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's warning is a Ctrl-C
    try:
        code = app(args=sys.argv[1:] or ["--help"], prog_name="explorax", standalone_mode=False)
    except UnfinishedError as unfinished:
        print(unfinished)
        code = 0
    except typer.TyperException as error:
        _fail(error.format_message())
    except (ExploraxError, OSError) as error:
        _fail(str(error))
    if code == 130:  # how typer reports Ctrl-C
        print("Interrupted. With --out, the same command carries on.", file=sys.stderr)
    sys.exit(code)


def _fail(message: str) -> None:
    print(f"explorax: error: {' '.join(message.split())}", file=sys.stderr)
    sys.exit(2)
