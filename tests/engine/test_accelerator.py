"""An accelerator's form of the loop and of its scheduling, with a CPU running them."""

import os
import subprocess
import sys
import threading

import jax
import numpy as np
import pandas as pd
import pytest

import explorax
from explorax import registry
from explorax.engine import batch_state, block, hardware, program, scheduler
from explorax.engine.executables import Executables
from explorax.experiment.cells import resolve, unmet_need
from explorax.experiment.definition import define
from helpers import run

SMALL_DEEP_SEA = {"deep_sea.size": 4}
FAMILIES = {
    "q_learning": ("riverswim", 1003, {}),
    "psrl": ("chain", 450, {}),
    "thompson": ("linear_bandit", 50, {}),
    "prior_dqn": ("deep_sea", 200, {"prior_dqn.members": 3, "prior_dqn.batch_size": 8}),
    "ppo+rnd": ("deep_sea", 2048, SMALL_DEEP_SEA),
    "r2d2": ("deep_sea", 1920, SMALL_DEEP_SEA),
    "go_explore": ("key_door", 2048, {}),
}
"""For one agent of each family: a task, a budget and settings."""


@pytest.fixture
def use_accelerator(monkeypatch):
    return lambda: monkeypatch.setenv("EXPLORAX_PLATFORM", "gpu")


def resolve_program(agent="prior_dqn", task="deep_sea", **design):
    return resolve(define(agents=agent, tasks=task, seeds=1, **design))[1][0].program


def list_widths(results):
    return sorted(record["block_width"] for record in results.cells[0].provenance)


def assert_forms_agree(use_accelerator, agent, task, steps, settings):
    """Rounding may flip a choice between near ties, after which that seed differs."""
    options = {"seeds": 4, "steps": steps, "settings": settings}
    expected = run(agent, task, **options).curves.select_dtypes("number")
    use_accelerator()
    actual = run(agent, task, **options).curves.select_dtypes("number")
    is_close = np.isclose(actual.astype(float), expected.astype(float), 1e-4, 1e-5, equal_nan=True)
    assert is_close.reshape(4, -1).all(axis=1).sum() >= 3


@pytest.mark.parametrize("agent", FAMILIES)
def test_each_family_gives_the_cpu_results(use_accelerator, agent):
    assert_forms_agree(use_accelerator, agent, *FAMILIES[agent])


def find_task(agent):
    agent = registry.make_agent(agent)
    names = ("deep_sea", "key_door", *registry.tasks())
    return next(name for name in names if not unmet_need(agent, registry.make_task(name)))


METHODS = [*registry.agents(), *(f"ppo+{name}" for name in registry.bonuses())]


@pytest.mark.slow
@pytest.mark.parametrize("agent", METHODS)
def test_each_method_gives_the_cpu_results(use_accelerator, agent):
    steps = 200 * registry.make_agent(agent).actors
    assert_forms_agree(use_accelerator, agent, find_task(agent), steps, {})


@pytest.mark.parametrize(
    "agent",
    [*registry.agents(), *(pytest.param(n, marks=pytest.mark.slow) for n in METHODS if "+" in n)],
)
def test_each_method_lowers_for_a_tpu(monkeypatch, agent):
    monkeypatch.setenv("EXPLORAX_PLATFORM", "tpu")
    functions = resolve_program(agent, find_task(agent), steps=64_000).get_functions("tpu")
    text = functions.lower_advance(jax.devices()[0], 8, True, lowering_platform="tpu").as_text()
    assert "stablehlo.while" in text
    assert "complex<f32>" not in text  # the CPU's cipher passes key bits through floats
    assert "lapack_" not in text


def test_seeds_are_shared_evenly_among_the_fewest_blocks_that_fit(use_accelerator, monkeypatch):
    use_accelerator()
    ensemble = resolve_program(episodes=10)
    monkeypatch.setattr(hardware, "memory", lambda: ensemble.estimate_memory(400))
    assert [hardware.block_width(ensemble, n) for n in (1, 400, 401, 1000)] == [1, 400, 201, 334]


BANDIT = {"agents": "ucb", "tasks": "bernoulli_bandit", "seeds": 4, "steps": 37}


def test_a_block_that_runs_out_of_memory_is_halved(use_accelerator, monkeypatch):
    expected = run(**BANDIT)
    use_accelerator()

    def run_block(batch, *args):
        if batch.width > 1:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return block.run_block(batch, *args)

    monkeypatch.setattr(scheduler, "run_block", run_block)
    actual = run(**BANDIT)
    assert list_widths(actual) == [1] * 4
    pd.testing.assert_frame_equal(actual.seeds, expected.seeds)


def test_a_block_that_the_compiler_finds_too_large_is_halved(use_accelerator, monkeypatch):
    use_accelerator()
    monkeypatch.setattr(hardware, "memory", lambda: 2**30)
    gibibyte_a_pair = property(lambda self: 2**29 * self.lane_shapes.meter.clock.shape[0])
    monkeypatch.setattr(Executables, "memory_bytes", gibibyte_a_pair)
    assert list_widths(run(**BANDIT)) == [2, 2]


def test_the_next_program_compiles_while_one_runs(use_accelerator, monkeypatch):
    use_accelerator()
    compiled, compile_program, programs = threading.Event(), program.Program.compiled, set()

    def record_compilation(self, *args):
        executables = compile_program(self, *args)
        programs.add(self)
        if len(programs) == 2:
            compiled.set()
        return executables

    def run_block(*args):
        assert compiled.wait(timeout=120)
        return block.run_block(*args)

    monkeypatch.setattr(program.Program, "compiled", record_compilation)
    monkeypatch.setattr(scheduler, "run_block", run_block)
    assert len(run(**BANDIT | {"agents": "ucb,random"}).seeds) == 8


def test_narrowing_and_resuming_change_no_result(use_accelerator, monkeypatch, tmp_path):
    """The optimistic greedy seeds solve the task, and the random ones never do."""
    settings = SMALL_DEEP_SEA | {"q_learning.epsilon": [0, 1], "q_learning.initial_value": 1}
    options = {"seeds": 4, "episodes": 1600, "settings": settings, "stop_when_solved": True}
    expected = run("q_learning", "deep_sea", **options)
    use_accelerator()
    monkeypatch.setattr(program.Program, "list_run_counts", lambda _, __, count: [count, 4])
    monkeypatch.setattr(block, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(explorax.Results, "write", lambda *_: None)
    gather_runs, halt, widths = batch_state._gather_runs, threading.Event(), []

    def record_narrowing(batch, indices):
        widths.append(len(indices))
        halt.set()
        return gather_runs(batch, indices)

    def run_interrupted(batch, device, checkpoint, stop, report):
        assert block.run_block(batch, device, checkpoint, halt, report) is None
        return block.run_block(batch, device, checkpoint, stop, report)

    monkeypatch.setattr(batch_state, "_gather_runs", record_narrowing)
    monkeypatch.setattr(scheduler, "run_block", run_interrupted)
    actual = run("q_learning", "deep_sea", out=tmp_path, **options)
    assert widths == [4, 4]
    pd.testing.assert_frame_equal(actual.curves, expected.curves)


def test_only_costly_blocks_that_stop_when_solved_are_narrowed(use_accelerator):
    use_accelerator()
    device = jax.devices()[0]
    for agent, stops, is_narrowed in [("prior_dqn", 1, 1), ("prior_dqn", 0, 0), ("ucbvi", 1, 0)]:
        resolved = resolve_program(agent, episodes=2000, stop_when_solved=stops)
        assert (len(resolved.list_run_counts(device, 1024)) > 1) == is_narrowed


def test_several_devices_share_the_seeds(tmp_path):
    environment = os.environ | {"EXPLORAX_PLATFORM": "gpu", "JAX_NUM_CPU_DEVICES": "2"}
    arguments = ["run", "ucb", "bernoulli_bandit", "--seeds=4", "--steps=37", f"--out={tmp_path}"]
    subprocess.run([sys.executable, "-m", "explorax", *arguments], env=environment, check=True)
    actual = explorax.load(tmp_path)
    assert list_widths(actual) == [2, 2]
    pd.testing.assert_frame_equal(actual.seeds, run(**BANDIT).seeds)


def test_a_suite_may_give_an_accelerator_more_seeds(use_accelerator, tmp_path, capsys):
    suite = tmp_path / "suite.toml"
    suite.write_text(
        '[[experiment]]\nagents = ["ucb"]\ntasks = ["bernoulli_bandit"]\nsteps = 37\n'
        "seeds = 3\naccelerator_seeds = 4\n"
    )
    assert len(explorax.benchmark(suite).seeds) == 3
    assert capsys.readouterr().err.startswith("Running on ")
    use_accelerator()
    assert [len(explorax.benchmark(suite, seeds=n).seeds) for n in (None, 2)] == [4, 2]


def test_an_unknown_platform_is_named(monkeypatch):
    monkeypatch.setenv("EXPLORAX_PLATFORM", "cuda")
    with pytest.raises(explorax.ExploraxError, match="EXPLORAX_PLATFORM must be cpu, gpu or tpu"):
        run(**BANDIT)


def test_platforms_keep_separate_checkpoints(use_accelerator):
    cpu_name = block.Block(resolve_program(episodes=10), 1, ()).name
    use_accelerator()
    assert block.Block(resolve_program(episodes=10), 1, ()).name == f"{cpu_name}-gpu"
