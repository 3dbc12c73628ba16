"""What holds for everything registered. A new method gets these tests by existing."""

import re
import threading

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import explorax
from explorax import registry
from explorax.engine import block, loop
from explorax.engine.checkpoint import Checkpoint
from explorax.engine.program import program_for
from explorax.experiment.cells import unmet_need
from helpers import run

TASKS = [*registry.tasks(), "gymnax/Breakout-MinAtar"]
LEARNERS = ("dqn", "ppo")
METHODS = [*registry.agents(), *(f"{a}+{b}" for b in registry.bonuses() for a in LEARNERS)]
QUICK = ("q_learning", "dqn+rnd")


def fitting(agent):
    tasks = [registry.make_task(name) for name in TASKS]
    return [task for task in tasks if not unmet_need(agent, task)]


def nudged(agent):
    return jax.tree.map(lambda value: value * 0.9, agent)


@pytest.mark.parametrize("everywhere", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", METHODS)
def test_traces_under_jit_and_vmap_on_the_tasks_it_accepts(name, everywhere):
    agent = registry.make_agent(name)
    tasks = fitting(agent)
    assert tasks
    if "+" in name:  # a bonus sees only the kind of observation
        tasks = list({(bool(t.spec.finite), len(t.spec.obs_shape)): t for t in tasks}.values())
    for task in tasks if everywhere or name == "random" else (tasks[0], tasks[-1]):
        runner = loop.Loop(task, 1000)

        def seed_run(seed, agent, runner=runner):
            lane = loop.init(runner, agent, seed)
            trained = runner.train(agent, lane, jnp.int32(0), runner.steps)
            if not runner.task.evaluation_episodes:
                return lane, trained
            return lane, runner.evaluate(agent, trained, jnp.int32(64))

        floats = jax.tree.map(lambda value: jnp.full(2, value), agent)
        first, last = jax.jit(jax.vmap(seed_run)).eval_shape(jnp.arange(2), floats)
        assert jax.tree.map(lambda x: (x.shape, x.dtype), first) == jax.tree.map(
            lambda x: (x.shape, x.dtype), last
        )
        assert program_for(agent, runner) is program_for(nudged(agent), runner)


@pytest.mark.parametrize("name", [*registry.agents(), "ppo+count", "dqn+cts"])
def test_a_task_that_does_not_fit_is_refused_with_the_reason(name):
    agent = registry.make_agent(name)
    needs = {task: unmet_need(agent, registry.make_task(task)) for task in TASKS}
    assert None in needs.values()
    for need, task in {need: task for task, need in needs.items() if need}.items():
        with pytest.raises(explorax.ExploraxError, match=re.escape(need)):
            explorax.run(name, task, seeds=1, steps=1000)


def marked(name):
    return name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)


def check_rows_are_reproducible(agent, task, folder, monkeypatch):
    steps = 403 * agent.actors

    def rows(agents=agent, **options):
        results = run(agents, task, steps=steps, **options)
        return [table.filter(regex=r"^[^.]*$") for table in (results.seeds, results.curves)]

    def assert_same(found, expected, seeds):
        for table, reference in zip(found, expected, strict=True):
            tables = (t[t.seed.isin(seeds)].reset_index(drop=True) for t in (table, reference))
            pd.testing.assert_frame_equal(*tables, check_exact=True)

    reference = rows(seeds=3)
    assert (reference[0].status == "ok").all()
    assert (reference[0].steps == steps).all()
    scores = reference[1].set_index("seed").filter(["total_reward", "regret", "coverage"])
    assert len({scores.loc[seed].to_numpy().tobytes() for seed in range(3)}) > 1

    # Other seeds and other floats, in other lanes, change nothing and compile nothing.
    traces = []
    monkeypatch.setattr(loop.Loop, "train", lambda *args: traces.append(args))
    assert_same(rows(seeds=1, first_seed=2), reference, [2])
    if jax.tree.leaves(agent):
        both = rows([nudged(agent), agent], seeds=3)
        assert_same([table.iloc[len(table) // 2 :] for table in both], reference, range(3))
    assert not traces

    # Neither do chunks of one rollout, nor stopping and resuming twice.
    monkeypatch.setattr(block, "CHUNK_SECONDS", 0)
    run_block, saves = block.run_block, []

    def interrupted(own, device, checkpoint, stop, report):
        for chunks in (2, 3):
            halt, seen = threading.Event(), []

            def count(*_, halt=halt, seen=seen, chunks=chunks):
                seen.append(1)
                if len(seen) > chunks:
                    halt.set()

            saves.append(run_block(own, device, checkpoint, halt, count) is None)
        return run_block(own, device, Checkpoint(checkpoint.path, 1e9), stop, report)

    monkeypatch.setattr("explorax.engine.scheduler.run_block", interrupted)
    monkeypatch.setattr(explorax.Results, "write_plots", lambda *args, **kwargs: [])
    assert_same(rows(seeds=1, first_seed=1, out=folder), reference, [1])
    assert saves == [True, True]


@pytest.mark.parametrize("name", [marked(name) for name in METHODS])
def test_a_methods_row_depends_on_its_seed_alone(name, tmp_path, monkeypatch):
    agent = registry.make_agent(name)
    check_rows_are_reproducible(agent, fitting(agent)[0], tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_a_tasks_row_depends_on_its_seed_alone(name, tmp_path, monkeypatch):
    agent = registry.make_agent("random")
    check_rows_are_reproducible(agent, registry.make_task(name), tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("name", list(registry.agents()))
def test_no_method_prefers_an_action_before_it_has_data(name):
    agent = registry.make_agent(name)
    task = fitting(agent)[0]

    def first_action(seed):
        lane = loop.Loop(task, 1000).init(agent, seed)
        own = loop.bind(agent, task, lane.params, 1000)
        each = lane.streams.act, lane.actors.carries, lane.actors.at.obs
        key, carry, obs = jax.tree.map(lambda x: x[0], each)
        return own.act(key, lane.state, carry, obs, jnp.int32(0))[1]

    actions = jax.lax.map(first_action, jnp.arange(300))
    assert np.bincount(actions).max() / 300 < 1 / task.spec.actions + 0.12


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [i for i in gymnax.registered_envs if "MNIST" not in i])
def test_every_gymnax_environment_traces_or_has_continuous_actions(env_id):
    """MNIST is left out because it downloads its data."""
    env, params = gymnax.make(env_id)
    options = {"seeds": 1, "steps": 100}
    if isinstance(env.action_space(params), gymnax.environments.spaces.Discrete):
        assert "cells: 1" in explorax.dry_run("dqn", f"gymnax/{env_id}", **options)
    else:
        with pytest.raises(explorax.ExploraxError, match="discrete actions"):
            explorax.dry_run("dqn", f"gymnax/{env_id}", **options)
