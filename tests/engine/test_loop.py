"""The loop's protocols, through small agents and tasks whose every step is known."""

import gc
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest

from explorax import Agent, QLearning, registry
from explorax.engine import loop
from explorax.engine.block import Block
from explorax.engine.executables import Reading
from explorax.engine.history import History
from explorax.engine.meter import Meter, Sum
from explorax.engine.program import program_for
from explorax.engine.progress import Display, Tally
from explorax_envs import Chain, DeepSea, Finite, RiverSwim, Spec, Task
from explorax_envs.pool import Snapshot, select
from helpers import Clock, Corridor, run, trained


class Recorder(Agent):
    """Keeps its last rollout. Its carry counts the steps of the episode."""

    @property
    def rollout_length(self):
        return 4

    def init(self, key):
        return jnp.zeros((5, 4, self.actors), jnp.int32)

    def start(self, key, state, carry, t):
        return jnp.int32(0)

    def act(self, key, state, carry, obs, t):
        return carry + 1, jnp.int32(1)

    def observe(self, key, state, carry, step):
        return carry, step._replace(extras=carry)

    def learn(self, key, state, steps, t):
        return jnp.stack(
            [steps.obs, steps.next_obs, steps.terminated, steps.truncated, steps.extras]
        )


@pytest.mark.parametrize("terminates", [True, False])
def test_a_rollout_holds_true_successors_and_one_kind_of_ending(terminates):
    seen = trained(Recorder(actors=3), Corridor(terminates), 8)[2].state[..., 2].tolist()
    ends, never = [0, 1, 0, 1], [0] * 4
    endings = [ends, never] if terminates else [never, ends]
    assert seen == [[0, 1, 0, 1], [1] * 4, *endings, [1, 2, 1, 2]]


@pytest.mark.parametrize(("steps", "used"), [(3, 3), (40, 39), (100, 99)])
def test_the_budget_is_shared_by_actors_and_need_not_fit_the_rollout(steps, used):
    row = run(Recorder(actors=3), Corridor(), seeds=1, steps=steps).seeds.iloc[0]
    assert (row.steps, row.total_reward, row.episodes) == (used, used, used // 6 * 3)
    assert row.eval_return == 2


@dataclass(frozen=True)
class Recall(Task):
    """Shows a random cue, then a blank, and pays for repeating the cue."""

    @property
    def spec(self):
        return Spec(actions=2, finite=Finite(3), horizon=2, fixed_length=True)

    def reset_env(self, key, params):
        cue = jax.random.randint(key, (), 0, 2)
        return cue, Clock(time=jnp.int32(0), cue=cue)

    def step_env(self, key, state, action, params):
        last = state.time == 1
        return (
            jnp.int32(2),
            state.replace(time=state.time + 1),
            last & (action == state.cue),
            last,
            {},
        )


class Recurrent(Agent):
    def start(self, key, state, carry, t):
        return jnp.int32(-1)

    def act(self, key, state, carry, obs, t):
        remembered = jnp.where(carry < 0, obs, carry)
        return remembered, remembered


def test_each_actor_has_its_own_memory_in_training_and_evaluation():
    seeds = run(Recurrent(actors=5), Recall(), seeds=3, episodes=100).seeds
    assert seeds.total_reward.tolist() == [100] * 3
    assert seeds.eval_return.tolist() == [1] * 3


class Returner(Recorder):
    """Saves the simulator after its second step, and goes back to it after every later one."""

    privileges = frozenset({"resets", "restores"})

    def init_carry(self, key, state, actor):
        return Snapshot(*Chain().reset_env(key, None))

    def start(self, key, state, carry, t):
        return carry

    def act(self, key, state, carry, obs, t):
        return carry, jnp.int32(1)

    def quits(self, carry, sighting):
        return sighting.snapshot.state.time > 2

    def observe(self, key, state, carry, step):
        reached = step.extras.snapshot
        return select(reached.state.time == 2, reached, carry), step._replace(extras=0)

    def restore(self, state, carry, fresh):
        return carry


def test_an_agent_can_restore_the_simulator():
    seen = trained(Returner(), Chain(), 4)[2].state[..., 0].tolist()
    assert seen[:4] == [[1, 2, 3, 3], [2, 3, 4, 4], [0] * 4, [0, 0, 1, 1]]


def test_agents_meet_the_same_instance_and_streams_never_repeat():
    runner = loop.Loop(DeepSea(), 10)
    lanes = [
        runner.init(agent, seed) for agent in (Recorder(actors=3), QLearning()) for seed in (3, 4)
    ]
    np.testing.assert_array_equal(lanes[0].params.instance, lanes[2].params.instance)
    assert (lanes[0].params.instance != lanes[1].params.instance).any()
    keys = [
        jax.random.key_data(k) for lane in lanes[:2] for t in (0, 1) for k in lane.streams.at(t)
    ]
    assert len(np.unique(np.concatenate(keys), axis=0)) == 2 * 2 * 5 * 3


def judged(task, successes, actors=1):
    def step(meter, success):
        ended = jnp.ones(actors, bool)
        return meter.step(task, jnp.zeros(actors), ended, {"success": success}, ended), None

    meter = jax.lax.scan(step, Meter.empty(actors), jnp.array(successes, bool).reshape(-1, actors))[
        0
    ]
    return int(meter.solved), int(meter.sustained)


@pytest.mark.parametrize("actors", [1, 4, 50])
def test_solved_and_sustained_rules(actors):
    assert judged(DeepSea(), [0] * 8 + [1] + [0] * 91, actors) == (9, 0)  # luck
    assert judged(DeepSea(), [0] * 9 + [1] + [0] * 90, actors) == (0, 0)
    assert judged(DeepSea(), [0] * 45 + [1] * 55, actors) == (51, 61)
    assert judged(DeepSea(), [0, 0, 1] * 100, actors) == (3, 0)
    assert judged(DeepSea(), [0, 1] * 50, actors) == (2, 32)


class Late(Agent):
    """Always explores left. Its greedy policy is right from episode 5 on, except after the 20th."""

    def init(self, key):
        return jnp.int32(0)

    def act(self, key, state, carry, obs, t):
        return carry, jnp.int32(0)

    def update(self, key, state, step):
        return state + step.ended

    def evaluate(self, key, state, carry, obs, stage):
        return carry, jnp.int32((state >= 5) & (state != 20))


def test_the_chain_is_solved_by_100_optimal_evaluations_outside_the_budget():
    short, enough = (run(Late(), Chain(), seeds=1, episodes=n).seeds for n in (119, 120))
    assert short.solved_episode.isna().all()
    assert enough.solved_episode.tolist() == [21]
    assert enough.sustained_episode.isna().all()
    assert enough.total_reward[0] == pytest.approx(120 * 0.017)


def test_stopping_when_solved_changes_no_solve_time():
    full, stopped = (
        run("psrl", DeepSea(6), seeds=40, episodes=400, stop_when_solved=stop).seeds
        for stop in (False, True)
    )
    times = ["solved_episode", "sustained_episode"]
    assert full[times].equals(stopped[times])
    assert (stopped.episodes == stopped[times].max(axis=1)).all()


def test_totals_are_right_past_float32_and_int32():
    start = Sum(jnp.float32(2**24), jnp.float32(0))
    total = jax.lax.fori_loop(0, 1001, lambda _, total: total.add(jnp.float32(1)), start)
    program = program_for(QLearning(actors=4), loop.Loop(RiverSwim(), 2_000_000_000))
    meter = Meter.empty(4)._replace(
        clock=jnp.int32(2_000_000_000), reward=total, episodes=jnp.full(4, 2**30)
    )
    readings = jax.tree.map(lambda x: np.asarray(x)[None, None], Reading(meter, False))
    history = History(program, readings, 0, None)
    row = history.rows(slice(0, 1), range(1)).to_pylist()[0]
    assert (row["steps"], row["episodes"], row["total_reward"]) == (8 * 10**9, 2**32, 2**24 + 1001)


def test_memory_does_not_grow_with_steps():
    short, long = (program_for(QLearning(), loop.Loop(RiverSwim(), n)) for n in (100, 10**9))
    assert short.peak_bytes == long.peak_bytes
    assert len(long.points) == 50


class Fragile(QLearning):
    """Its table goes NaN in the seeds whose first draw is under `risk`."""

    risk: float = 0.0

    def init(self, key):
        table = super().init(key)
        return table._replace(
            q=table.q + jnp.where(jax.random.uniform(key) < self.risk, jnp.nan, 0)
        )


def test_a_nan_seed_is_a_failure_that_spares_its_neighbours():
    results = run([Fragile(), Fragile(risk=0.3)], Chain(4), seeds=40, episodes=150)
    sound, risky = (table.set_index("seed") for _, table in results.seeds.groupby("Fragile.risk"))
    failed = risky.status == "nan"
    assert 0 < failed.sum() < 40
    assert (risky.status[~failed] == "ok").all()
    assert risky[~failed].iloc[:, :10].equals(sound[~failed].iloc[:, :10])
    assert (
        risky[failed][["solved_episode", "sustained_episode", "eval_return"]].isna().all(axis=None)
    )
    board = results.leaderboard().set_index("agent").loc["Fragile (risk=0.3)"]
    assert (board.seeds, board.failed) == (40, failed.sum())
    worst = results.seeds.total_reward.min()
    assert board.total_reward == pytest.approx(risky.total_reward.mask(failed, worst).mean())


class OutOfRange(Agent):
    def act(self, key, state, carry, obs, t):
        return carry, jnp.where(t == 30, 2, 1)


def test_an_action_out_of_range_is_a_failure():
    assert run(OutOfRange(), "riverswim", seeds=1, steps=50).seeds.status[0] == "invalid_action"


def test_a_subclass_may_change_a_default_without_repeating_its_type():
    class Eager(QLearning):
        epsilon = 0.7

    assert (Eager().epsilon, Eager.name) == (0.7, "Eager")
    assert 0.7 in jax.tree.leaves(Eager())


@pytest.mark.slow
def test_the_compiled_loop_needs_no_more_memory_for_more_steps():
    def used(steps):
        program = program_for(QLearning(), loop.Loop(RiverSwim(), steps))
        memory = program.compiled(jax.devices()[0], 1).advance_segments.compiled.memory_analysis()
        return memory.temp_size_in_bytes + memory.output_size_in_bytes

    assert 0 < used(10**7) < used(1000) + 10_000


def test_the_meter_keeps_adding_past_float32():
    one, no = jnp.ones(1), jnp.zeros(1, bool)
    start = Sum(jnp.float32(2**24), jnp.float32(0))
    meter = jax.lax.fori_loop(
        0,
        101,
        lambda _, meter: meter.step(RiverSwim(), one, no, {"regret": one}, ~no),
        Meter.empty(1)._replace(reward=start, regret=start),
    )
    for own in (meter.reward, meter.regret):
        assert float(own.total) - float(own.excess) == 2**24 + 101


@pytest.mark.slow
def test_old_executables_are_unloaded(monkeypatch):
    def maps_after(steps):
        run("random", RiverSwim(), seeds=1, steps=steps)
        gc.collect()
        return len(psutil.Process().memory_maps(grouped=False))

    monkeypatch.setattr("explorax.engine.program.MOST_KEPT", 1)
    maps_after(101)
    one = maps_after(102)
    monkeypatch.setattr("explorax.engine.program.MOST_KEPT", 2)
    two, *later = map(maps_after, range(103, 108))
    assert max(later) - two < two - one


@pytest.mark.parametrize("agent", ["q_learning", "ppo"])
def test_a_new_budget_lowers_to_the_same_program(agent):
    """JAX's compilation cache is keyed by the lowered program."""

    def lower(steps):
        program = program_for(registry.make_agent(agent), loop.Loop(RiverSwim(), steps))
        return program.get_functions("cpu").lower_advance(jax.devices()[0], 1, True).as_text()

    assert lower(640) == lower(100_003)


def test_progress_counts_work_and_reports_compilation(capsys):
    agent = QLearning()
    short, long = (
        Block(program_for(agent, loop.Loop(RiverSwim(), steps)), 1, ()) for steps in (100, 300)
    )
    tally = Tally([short, long], workers=1)
    tally.add(short, 100, 0.1)
    with tally.track_compilation():
        Display(tally, shown=True).refresh(last=True)
    tally.add(long, 100, 0.1)
    Display(tally, shown=True).refresh(last=True)
    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("compiling; 25% of the work")
    assert second.startswith("50% of the work")
