"""The manual's examples run, and its links and its reference are current."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import explorax
from explorax.experiment.cells import resolve
from explorax.experiment.definition import load_suite

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["running.md", "tasks.md"])
def test_python_examples_run(page):
    (example,) = examples(page, "python")
    exec(compile(example, page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("installed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_from_a_new_method_to_a_paper(installed, cli, tmp_path, monkeypatch):
    """The manual's commands, shrunk. The slow form installs a wheel, and runs every method."""
    shutil.copy(DOCS.parent / "examples" / "agent.py", tmp_path / "mine.py")
    monkeypatch.chdir(tmp_path)
    script = examples("sweeps.md", "sh")[0].replace("\\\n", "")
    script = re.sub(r"--episodes \d+", "--episodes 60", script)
    if installed:
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", DOCS.parent]
        subprocess.run(pip, check=True)
        site = {"PYTHONPATH": str(tmp_path / "site"), "PATH": f"site/bin:{os.environ['PATH']}"}
        subprocess.run(["sh", "-ec", script], check=True, env=os.environ | site)
    else:
        script = script.replace(",psrl,rlsvi,prior_dqn,hyperagent,dqn", ",random")
        for line in script.replace("prior_dqn", "random").replace(",30", "").splitlines()[1:]:
            assert cli(*line.split()[1:])[0] == 0
    figure, tables, citations = re.findall(r"`(sea/\S+)`", (DOCS / "sweeps.md").read_text())
    assert Path(figure).read_bytes().startswith(b"%PDF")
    assert re.search(r"\\toprule.*Optimist", Path(tables).read_text(), re.DOTALL)
    assert "@misc{explorax" in Path(citations).read_text()
    if installed:
        assert explorax.load("sea").manifest[0]["files"][0]["commit"] is None


def test_the_example_suite_resolves(tmp_path):
    (tmp_path / "suite.toml").write_text(examples("running.md", "toml")[0])
    assert len(resolve(load_suite(tmp_path / "suite.toml").experiment[0])[1]) == 9


@pytest.mark.slow
@pytest.mark.parametrize("page", ["../README.md", "running.md", "extending.md", "atari.md"])
def test_shell_examples_run(page, cli, tmp_path, monkeypatch):
    """With a fiftieth of each budget, and two seeds."""
    shutil.copytree(DOCS.parent / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    script = "".join(examples(page, "sh")).replace("\\\n", "")
    script = re.sub(r"(--steps|--episodes) (\d+)", lambda m: f"{m[1]} {int(m[2]) // 50}", script)
    commands = re.findall(r"^\S*explorax (.*)", re.sub(r"--seeds \d\d+", "--seeds 2", script), re.M)
    assert commands
    for command in commands:
        assert cli(*shlex.split(command, comments=True))[0] == 0, command


def test_the_reference_is_what_the_registry_gives():
    written = runpy.run_path(str(DOCS / "reference.py"))["page"]()
    assert (DOCS / "reference.md").read_text("utf-8") == written, "run `make docs`"


def test_every_link_leads_somewhere():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for path, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
