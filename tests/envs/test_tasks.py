import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from explorax_envs import TASKS, CartpoleSwingup, Chain, DeepSea, GymnaxTask, RiverSwim
from helpers import KEY


def play(task, policy, episodes=1):
    """The reward and regret of each step, as [episode, step], through gymnax's own interface."""
    params = task.default_params

    def episode(key):
        def step(at, key):
            act_key, step_key = jax.random.split(key)
            action = policy(act_key, at[0], params)
            obs, state, reward, _, _, info = task.step(step_key, at[1], action, params)
            return (obs, state), (reward, info["regret"])

        keys = jax.random.split(key, task.spec.horizon + 1)
        return jax.lax.scan(step, task.reset(keys[0], params), keys[1:])[1]

    return jax.jit(jax.vmap(episode))(jax.random.split(KEY, episodes))


@pytest.mark.parametrize(
    ("task", "value"),
    [
        (RiverSwim(), 3.397264),
        (RiverSwim(horizon=None), 0.428622),
        (Chain(25), 10),
        (DeepSea(30), 0.99),
    ],
)
def test_optimal_values(task, value):
    assert task.optimal_value == pytest.approx(value, abs=5e-7)


def test_strehl_and_littman_gain():
    task = RiverSwim(horizon=None, variant="strehl_littman")
    assert task.optimal_value == pytest.approx(668.81, abs=0.005)
    starts = jax.vmap(task.reset)(jax.random.split(KEY, 400))[0]
    assert set(starts.tolist()) == {1, 2}


@pytest.mark.parametrize("task", [RiverSwim(), RiverSwim(9, 30), Chain(6), DeepSea(5, True)])
def test_action_gaps_sum_to_the_expected_regret(task):
    def mostly_right(key, obs, params):
        right = params.instance[obs] if isinstance(task, DeepSea) else True
        return (right ^ jax.random.bernoulli(key, 0.1)).astype(int)

    rewards, gaps = play(task, mostly_right, episodes=20_000)
    totals = np.float64(rewards + gaps).sum(axis=1)
    assert gaps.sum() > 0
    assert totals.mean() == pytest.approx(task.optimal_value, abs=4 * totals.std() / 141 + 1e-5)


def test_chain_returns_and_features():
    task = Chain(12)
    assert play(task, lambda *_: 1)[0].sum() == 10
    assert play(task, lambda *_: 0)[0].sum() == pytest.approx(0.001 * 19)
    assert task.features(task.reset(KEY)[0]).tolist() == [1, 1] + [0] * 10
    shuffled = Chain(12, shuffled=True)
    assert play(shuffled, lambda *_: 1)[0].sum() < 1
    assert play(shuffled, lambda key, obs, params: 1 - params.instance[obs])[0].sum() == 10


def test_deep_sea_map_differs_by_seed_and_lasts_across_episodes():
    task = DeepSea(12)
    maps = jax.vmap(lambda key: task.draw(key).instance)(jax.random.split(KEY, 50))
    assert len(np.unique(maps, axis=0)) == 50
    assert maps.mean() == pytest.approx(0.5, abs=0.03)
    informed = play(task, lambda key, obs, params: params.instance[obs].astype(int), episodes=3)
    np.testing.assert_allclose(informed[0].sum(axis=1), 0.99, rtol=1e-6)
    for action in (0, 1):
        assert play(task, lambda *_, action=action: action)[0].sum() <= 0


def test_stochastic_deep_sea_rule_starts_at_episode_100():
    solved = DeepSea(stochastic=True).solved
    assert [solved(99, 99), solved(100, 20), solved(100, 21)] == [False, False, True]


def test_action_repeat_sums_single_ticks():
    single, held = CartpoleSwingup(), CartpoleSwingup(action_repeat=7)
    _, state = single.reset(KEY)
    obs, _, reward, *_ = held.step(KEY, state, 2)
    total = 0
    for _ in range(7):
        expected, state, paid, *_ = single.step(KEY, state, 2)
        total += paid
    np.testing.assert_allclose(obs, expected, atol=1e-6)
    assert reward == pytest.approx(total)
    assert held.spec.horizon == 143


@pytest.mark.parametrize("name", TASKS)
def test_every_task_is_a_gymnax_environment(name):
    task = TASKS[name]()
    params, spec = task.default_params, task.spec

    def step(at, key):
        act_key, step_key = jax.random.split(key)
        action = task.action_space(params).sample(act_key)
        obs, state, reward, terminated, truncated, info = task.step(step_key, at[1], action, params)
        return (obs, state), (obs, reward, terminated | truncated, info.get("regret", 0.0))

    keys = jax.random.split(KEY, 3 * (spec.horizon or 50))
    obs, reward, ended, regret = jax.lax.scan(step, task.reset(KEY, params), keys)[1]
    assert obs.shape[1:] == spec.obs_shape
    assert obs.dtype == spec.obs_dtype
    assert jnp.all(jax.vmap(task.observation_space(params).contains)(obs))
    assert "time" in task.state_space(params).spaces
    assert regret.min() >= 0
    if spec.reward_range and not spec.reward_noise:
        assert spec.reward_range[0] - 1e-6 <= reward.min() <= reward.max() <= spec.reward_range[1]
    lengths = np.diff(np.flatnonzero(ended), prepend=-1)
    if spec.fixed_length:
        assert lengths.tolist() == [spec.horizon] * 3
    else:
        assert len(lengths) >= 3 * bool(spec.horizon)


def test_a_task_checks_its_own_settings():
    with pytest.raises(ValueError, match=r"deep_sea.size=-1: should be greater than or equal"):
        DeepSea(size=-1)
    with pytest.raises(ValueError, match="horizon x states x actions"):
        RiverSwim(5000, 10**5)


def test_gymnax_params_are_part_of_a_tasks_identity():
    env, params = gymnax.make("CartPole-v1")
    usual = GymnaxTask(env, params).fingerprint
    assert usual == GymnaxTask(*gymnax.make("CartPole-v1")).fingerprint
    assert usual != GymnaxTask(env, params.replace(gravity=1.0)).fingerprint
