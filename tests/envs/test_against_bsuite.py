import jax
import jax.numpy as jnp
import numpy as np
import pytest
from bsuite.environments.deep_sea import DeepSea as BsuiteDeepSea
from bsuite.experiments.cartpole_swingup.cartpole_swingup import CartpoleSwingup as BsuiteSwingup

from explorax_envs import CartpoleSwingup, DeepSea
from helpers import KEY


def twins(size, stochastic):
    theirs = BsuiteDeepSea(size, deterministic=not stochastic, seed=0, mapping_seed=size)
    ours = DeepSea(size, stochastic)
    mapping = theirs._action_mapping
    params = ours.default_params.replace(instance=jnp.asarray(mapping[np.tril_indices(size)], bool))
    return theirs, ours, params, mapping


@pytest.mark.parametrize("size", [4, 9])
def test_deep_sea_matches_step_by_step(size):
    theirs, ours, params, mapping = twins(size, stochastic=False)
    advance, features = jax.jit(ours.step_env), jax.jit(ours.features)
    rng, bad = np.random.default_rng(0), 0
    for episode in range(1, 61):
        expected, (obs, state) = theirs.reset(), ours.reset(KEY, params)
        while not expected.last():
            np.testing.assert_array_equal(features(obs), expected.observation.ravel())
            action = mapping[theirs._row, theirs._column] ^ (rng.random() < 0.15)
            expected = theirs.step(action)
            obs, state, reward, terminated, info = advance(KEY, state, action, params)
            assert reward == pytest.approx(expected.reward)
            assert terminated == expected.last()
        np.testing.assert_array_equal(features(obs), expected.observation.ravel())
        bad += not info["success"]
        assert bad == theirs.bsuite_info()["total_bad_episodes"]
        assert ours.solved(episode, episode - bad) == (bad / episode < 0.9)
    assert 0 < bad < 60


def test_stochastic_deep_sea_matches_given_the_same_draws(monkeypatch):
    theirs, ours, params, mapping = twins(5, stochastic=True)

    class Draws:
        """Stands in for both generators."""

        def rand(self, *_):
            return self.uniform

        def randn(self, *_):
            return self.normal

    theirs._rng = draws = Draws()
    monkeypatch.setattr(jax.random, "uniform", draws.rand)
    monkeypatch.setattr(jax.random, "normal", draws.randn)
    rng, bad, noisy = np.random.default_rng(1), 0, 0
    for _ in range(40):
        expected, (_, state) = theirs.reset(), ours.reset_env(KEY, params)
        while not expected.last():
            draws.uniform, draws.normal = rng.random(), rng.normal()
            action = mapping[theirs._row, theirs._column] ^ (rng.random() < 0.15)
            expected = theirs.step(action)
            obs, state, reward, _, info = ours.step_env(KEY, state, action, params)
            assert reward == pytest.approx(expected.reward, abs=1e-6)
            np.testing.assert_array_equal(ours.features(obs), expected.observation.ravel())
        bad += not info["success"]
        noisy += abs(reward) > 0.01 and abs(reward - 1) > 0.01
        assert bad == theirs.bsuite_info()["total_bad_episodes"]
    assert noisy > 5


def pump(obs):
    """Swings the pole up through the paying region while staying on the track."""
    x, velocity, _, cos, spin = obs[:5]
    energy = spin**2 / 29.4 + cos - 1
    return 1 + int(np.sign(energy * spin * cos - 2 * x - 3 * velocity))


@pytest.mark.parametrize(
    ("difficulty", "policy", "full_length", "pays"),
    [(0, pump, True, True), (10, pump, True, True), (0, lambda obs: 2, False, False)],
)
def test_swingup_matches_step_by_step(difficulty, policy, full_length, pays):
    """Each step starts from bsuite's state, since float32 and float64 drift apart in chaos."""
    theirs = BsuiteSwingup(difficulty / 20, x_reward_threshold=1 - difficulty / 20, seed=0)
    ours = CartpoleSwingup(difficulty)
    params, advance = ours.default_params, jax.jit(ours.step_env)
    expected, (_, state) = theirs.reset(), ours.reset(KEY, params)
    while not expected.last():
        x, velocity, angle, spin = np.float32(theirs._state[:4])
        state = state.replace(x=x, velocity=velocity, angle=angle, spin=spin)
        action = policy(expected.observation[0])
        expected = theirs.step(action)
        obs, state, reward, terminated, _ = advance(KEY, state, action, params)
        np.testing.assert_allclose(obs, expected.observation[0], atol=1e-5)
        assert reward == pytest.approx(expected.reward)
        assert terminated == expected.last()
    assert (state.time == 1001) == full_length
    assert (theirs.bsuite_info()["total_upright"] > 0) == pays
