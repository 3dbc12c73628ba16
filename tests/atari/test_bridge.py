"""The real emulators, behind the compiled loop."""

import threading

import envpool
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import explorax
from explorax import DQN, Agent, Atari, ExploraxError, GoExplore, registry
from explorax.engine import block, loop
from explorax.engine.program import program_for
from explorax.experiment.cells import resolve, unmet_need
from explorax.experiment.definition import define
from explorax.reports import atari, stats
from explorax_envs.atari import GAMES, emulators
from helpers import KEY, run, run_to_budget

pytestmark = pytest.mark.xdist_group("atari")


def played(agent, task, steps, seed=0):
    """The lane after `steps` steps of each actor."""
    runner = loop.Loop(task, steps)

    def go(host):
        return run_to_budget(runner, agent, runner.init(agent, seed, host))

    with task.hosted() as host:
        return jax.block_until_ready(jax.jit(go)(host))


class Recorder(Agent):
    """Plays a fixed tune, and keeps the one rollout."""

    rollout_length = 80

    def init(self, key):
        shape = (80, self.actors)
        real, flag = jnp.zeros(shape), jnp.zeros(shape, bool)
        obs = self.spec.blank_obs(*shape)
        return explorax.Transition(obs, real.astype(int), real, obs, flag, flag)

    def act(self, key, state, carry, obs, t):
        return carry, t // 3 % 18

    def learn(self, key, state, rollout, t):
        return rollout


def test_steps_are_envpools_own_less_its_reset_step():
    steps = played(Recorder(), Atari("boxing", "deterministic", horizon=35), 80).state
    options = {"noop_max": 1, "use_fire_reset": False, "full_action_space": True}
    pool = envpool.make("Boxing-v5", env_type="gymnasium", max_episode_steps=35, **options)
    obs = pool.reset()[0]
    for t in range(80):
        np.testing.assert_array_equal(steps.obs[t], np.moveaxis(obs, 1, -1))
        obs, reward, terminated, truncated, _ = pool.step(np.asarray(steps.action[t]))
        np.testing.assert_array_equal(steps.next_obs[t], np.moveaxis(obs, 1, -1))
        assert (steps.reward[t], steps.terminated[t], steps.truncated[t]) == (
            reward,
            terminated,
            truncated,
        )
        obs = pool.step(np.zeros(1, np.int32))[0] if truncated else obs
    assert steps.truncated.sum() == 2


class Player(Recorder):
    """Each actor plays the tune from its own place, for longer than a game lasts."""

    rollout_length = 1500

    def init(self, key):
        return jax.tree.map(lambda x: x[:1].repeat(1500, axis=0), super().init(key))

    def init_carry(self, key, state, actor):
        return actor

    def act(self, key, state, carry, obs, t):
        return carry, (t // 3 + 5 * carry) % 18


@pytest.mark.slow
def test_a_game_over_restarts_that_actor_alone_and_costs_no_step():
    task = Atari("space_invaders", "deterministic", "ram")
    steps = jax.device_get(played(Player(actors=2), task, 1500).state)
    options = {"noop_max": 1, "use_fire_reset": False, "full_action_space": True}
    for actor in range(2):
        pool = envpool.make("SpaceInvaders-v5", env_type="gymnasium", **options)
        info = pool.reset()[1]
        for t in range(1500):
            np.testing.assert_array_equal(steps.obs[t, actor], info["ram"][0])
            _, reward, over, _, info = pool.step(np.array([steps.action[t, actor]]))
            np.testing.assert_array_equal(steps.next_obs[t, actor], info["ram"][0])
            assert (steps.reward[t, actor], steps.terminated[t, actor]) == (reward[0], over[0])
            info = pool.step(np.zeros(1, np.int32))[-1] if over[0] else info
    assert steps.terminated.any(axis=0).all()
    assert (steps.terminated[:, 0] != steps.terminated[:, 1]).any()
    assert steps.reward.max() >= 5


@pytest.mark.parametrize(("protocol", "streams"), [("sticky", 6), ("deterministic", 1)])
def test_no_two_actors_or_seeds_share_a_stream(protocol, streams):
    task = Atari("boxing", protocol, "ram")
    runs = [played(Recorder(actors=3), task, 80, seed).state.obs for seed in (3, 4, 3)]
    np.testing.assert_array_equal(runs[0], runs[2])
    assert len(np.unique(np.concatenate(runs, axis=1), axis=1)[0]) == streams
    assert not emulators.HOSTS


def test_scores_are_raw_and_of_whole_games():
    """Space Invaders pays at least 5 a hit, and three lives last over 250 steps."""
    task = Atari("space_invaders", observation="ram", evaluations=2)
    results = run("random", task, seeds=1, steps=1500)
    row = results.seeds.iloc[0]
    assert results.leaderboard().frames.tolist() == [6000]
    assert results.plot()["atari-episode_return"].axes[0].get_xlabel() == "Frames"
    assert 1 <= row.episodes <= 6
    assert row.total_reward % 5 == 0 < row.eval_return
    assert (row.steps, row.frames, row.resumes, row["atari.protocol"]) == (1500, 6000, 0, "sticky")
    assert row.human_normalised == pytest.approx((row.eval_return - 148) / (1668.7 - 148))


def test_protocols_are_never_mixed_and_published_scores_are_marked():
    settings = {
        "atari.protocol": ["noop", "sticky"],
        "atari.evaluations": 1,
        "atari.observation": "ram",
    }
    results = run("random", "atari/breakout,atari/qbert", seeds=1, steps=10, settings=settings)
    noop, sticky = (rows for _, rows in results.overall().groupby("tasks"))
    assert sticky.agent.tolist() == ["random"]
    assert noop.published_frames.tolist()[1:] == ["at least 78 billion", "35 billion", "35 billion"]
    assert results.markdown().count("## Atari (protocol=") == 2
    assert results.markdown().count("| published |") == 3


def test_the_published_agent57_column_gives_its_papers_aggregates():
    ((_, _, games), *_) = atari.published(GAMES, "noop")
    assert 100 * stats.pooled_mean(games) == pytest.approx(4766.25, abs=0.005)
    assert 100 * atari.AGGREGATES["median"](games) == pytest.approx(1933.49, abs=0.005)
    assert atari.AGGREGATES["capped_mean"](games) == 1
    assert atari.five_game_estimate(GAMES, [np.ones(1)] * 57) == pytest.approx(
        (101**0.9653 - 1) / 100
    )


def test_a_resumed_run_keeps_what_it_learned_and_starts_new_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr(block, "CHUNK_SECONDS", 0)
    run_block, states = block.run_block, []

    def interrupted(own, device, checkpoint, stop, report):
        halt, seen = threading.Event(), []
        assert not run_block(
            own,
            device,
            checkpoint,
            halt,
            lambda *_: seen.append(1) or (len(seen) > 50 and halt.set()),
        )
        compiled = own.program.compiled(device, 1)

        def resume(agents, state, *rest):
            states.append(jax.tree.map(np.copy, state.state))
            state = compiled.resume(agents, state, *rest)
            states.append(jax.tree.map(np.copy, state.state))
            return state

        monkeypatch.setattr(own.program, "compiled", lambda *_: compiled._replace(resume=resume))
        return run_block(own, device, checkpoint, stop, report)

    monkeypatch.setattr("explorax.engine.scheduler.run_block", interrupted)
    agent = DQN(
        actors=1, hidden=(8,), warmup=10, batch_size=4, bonus=explorax.RND(hidden=(8,), features=4)
    )
    results = run(
        agent,
        Atari("skiing", observation="ram", horizon=40, evaluations=0),
        seeds=1,
        steps=100,
        out=tmp_path,
    )
    before, after = states
    assert np.flatnonzero(before.replay.truncated).tolist() == [39]
    assert np.flatnonzero(after.replay.truncated).tolist() == [39, 49]
    assert before.online.optimiser[0][0].count == 41
    assert before.intrinsic.moments.samples == 50
    assert (results.seeds.resumes[0], results.seeds.episodes[0]) == (1, 2)
    first, second = results.curves.episode_return.dropna()  # each step costs about 6.7
    assert second == pytest.approx(first, abs=3)
    assert "was resumed" in results.markdown()


def test_an_archived_path_on_montezuma_replays_to_its_score_in_a_plain_emulator():
    import ale_py

    task = Atari("montezuma_revenge", observation="ram")
    agent = GoExplore(actors=8, capacity=500, exploration=15).preset("atari")
    archive = played(agent, task, 600).state.archive
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(str(ale_py.roms.get_rom_path("montezuma_revenge")))
    for slot in (archive.best, archive.entries.length.argmax()):
        entry = archive.entry(slot)
        ale.reset_game()
        actions = [0, *np.repeat(entry.route.actions[: entry.length], 4).tolist()]
        assert sum(map(ale.act, actions)) == entry.score
        np.testing.assert_array_equal(ale.getRAM(), entry.route.snapshot.obs)
    assert entry.length > agent.exploration  # so the path spans a restore
    assert archive.size > 20


def test_presets_give_way_to_anything_set_by_hand():
    def settings(agent, task="atari/pong", **fields):
        return resolve(define(agents=agent, tasks=task, seeds=1, steps=999, **fields))[1][
            0
        ].identity.settings

    assert settings("ppo")["ppo.actors"] == 32
    assert settings("ppo", "chain")["ppo.actors"] == 16
    assert settings(explorax.PPO(actors=16))["ppo.actors"] == 16
    assert settings("ppo+rnd", set={"ppo.actors": 4})["rnd.features"] == 512
    assert settings("ngu", preset="paper", set={"ngu_bonus.scale": 0.1})["ngu.actors"] == 256


def test_games_share_a_program_and_a_missing_extra_is_named(monkeypatch):
    cells = resolve(define(agents="random", tasks="atari/all", seeds=1, steps=9))[1]
    assert (len(cells), len({cell.program for cell in cells})) == (57, 3)
    monkeypatch.setattr("explorax_envs.atari.task.find_spec", lambda name: None)
    with pytest.raises(ExploraxError, match=r'pip install "\.\[atari\]"'):
        run("random", "atari/pong", seeds=1, steps=9)


@pytest.mark.slow
@pytest.mark.parametrize("observation", ["pixels", "ram"])
@pytest.mark.parametrize(
    "name", [*registry.agents(), *(f"ppo+{bonus}" for bonus in registry.bonuses())]
)
def test_every_deep_agent_and_bonus_traces_on_atari(name, observation):
    task = Atari("montezuma_revenge", observation=observation)
    agent = registry.make_agent(name).preset(*task.presets)
    shallow = any(family in type(agent).__module__ for family in (".bandit.", ".tabular."))
    assert bool(unmet_need(agent, task)) == shallow
    assert shallow or program_for(agent, loop.Loop(task, 10**6)).peak_bytes < 40e9


@pytest.mark.slow
def test_every_game_takes_every_action_and_its_state_fits():
    for game in GAMES:
        for restorable in (False, True):
            task = Atari(game, observation="ram")
            with task.hosted() as host:
                pool = task.pool(task.default_params.replace(host=host, restorable=restorable))
                keys = jax.random.split(KEY, 2)
                at = pool.reset(keys)
                assert (pool.step(keys, at, jnp.array([9, 17])).reached.obs != at.obs).any()
