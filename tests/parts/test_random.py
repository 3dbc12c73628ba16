import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from explorax.backend.rng import make_key
from explorax.parts import policies, sampling
from helpers import KEY, frequencies


@pytest.mark.parametrize("seed", [0, 7, 2**30 + 5])
def test_our_keys_equal_jax_random_bit_for_bit(seed):
    def draws(key):
        children = jax.random.split(jax.random.fold_in(key, 2**31 - 1), (2, 3))
        return (
            jax.random.key_data(children),
            jax.random.bits(children[1, 2], (3, 5)),
            jax.random.bits(key, (9,), jnp.uint8),
            jax.random.uniform(key),
            jax.random.normal(key, (4,)),
            jax.random.randint(key, (4,), 0, 1000),
            jax.random.permutation(key, 20),
        )

    for ours, theirs in zip(draws(make_key(seed)), draws(jax.random.key(seed)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("shape", [0.001, 1 / 6, 1.0, 2.5, 40.0, 1e7])
def test_gamma_draws_follow_the_distribution(shape):
    draws = np.float64(jax.jit(sampling.log_gamma)(KEY, jnp.full(50_000, shape)))
    assert np.isfinite(draws).all()
    assert stats.kstest(draws, stats.loggamma(shape).cdf).pvalue > 0.001


def test_gamma_of_nan_is_nan_and_does_not_hang():
    assert np.isnan(sampling.log_gamma(KEY, jnp.array([jnp.nan, -1, 0, jnp.inf]))).all()


def test_dirichlet_and_beta_moments():
    concentration = jnp.broadcast_to(jnp.array([0.01, 2, 5, 3]), (20_000, 4))
    draws = sampling.dirichlet(KEY, concentration, jnp.array([True, True, True, False]))
    np.testing.assert_allclose(draws.mean(axis=0), np.array([0.01, 2, 5, 0]) / 7.01, atol=0.004)
    draws = sampling.beta(KEY, jnp.full(20_000, 2.0), jnp.full(20_000, 7.0))
    assert stats.kstest(np.float64(draws), stats.beta(2, 7).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (policies.greedy, [0.5, 0, 0.5]),
        (lambda key, q: policies.epsilon_greedy(key, q, 0.3), [0.45, 0.1, 0.45]),
        (lambda key, q: policies.boltzmann(key, 1000 + q, 1 / np.log(2)), [0.4, 0.2, 0.4]),
    ],
)
def test_policies_and_their_ties(policy, expected):
    values = jnp.array([-1.0, -2.0, -1.0])
    np.testing.assert_allclose(frequencies(lambda key: policy(key, values)), expected, atol=0.025)
    assert policy(KEY, values.at[1].set(jnp.nan)) == policies.INVALID


def test_greedy_handles_infinite_values():
    assert policies.greedy(KEY, jnp.array([0, jnp.inf, -jnp.inf])) == 1
