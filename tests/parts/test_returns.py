"""Returns against plain loops."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorax.parts import returns

few = settings(max_examples=8)


@st.composite
def sequences(draw):
    """Rewards, values, next values, discounts and traces, as [time, actor], with endings."""
    shape = draw(st.sampled_from([(1, 1), (3, 2), (7, 3)]))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    factors = rng.random((2, *shape)) * (rng.random((2, *shape)) > 0.25)
    return np.float32([*rng.normal(0, 3, (3, *shape)), *factors])


@few
@given(sequences())
def test_advantages_are_decayed_sums_of_errors(sequence):
    rewards, values, following, discounts, traces = sequence
    errors, expected = rewards + discounts * following - values, np.zeros(rewards.shape)
    for t, actor in np.ndindex(rewards.shape):
        weight = 1.0
        for k in range(t, len(rewards)):
            expected[t, actor] += weight * errors[k, actor]
            weight *= discounts[k, actor] * traces[k, actor]
    np.testing.assert_allclose(returns.advantages(*jnp.asarray(sequence)), expected, atol=1e-4)


@few
@given(sequences(), st.integers(1, 9))
def test_n_step_returns_look_that_far_or_to_the_end(sequence, steps):
    rewards, _, following, discounts, _ = sequence
    expected = np.zeros(rewards.shape)
    for t in range(len(rewards)):
        end = min(t + steps, len(rewards))
        expected[t] = following[end - 1]
        for k in reversed(range(t, end)):
            expected[t] = rewards[k] + discounts[k] * expected[t]
    found = returns.n_step_returns(*jnp.array([rewards, discounts, following]), steps)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@few
@given(sequences())
def test_retrace_follows_its_recursion(sequence):
    rewards, q, following, discounts, traces = sequence
    expected = rewards + discounts * following
    for t in reversed(range(len(rewards) - 1)):
        expected[t] += discounts[t] * traces[t] * (expected[t + 1] - q[t + 1])
    found = returns.retrace_returns(*jnp.array([rewards, discounts, following, q, traces]))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(st.floats(-1e6, 1e6, width=32, allow_subnormal=False))
def test_rescaling_is_the_papers_and_can_be_undone(x):
    z = returns.rescaled(jnp.float32(x))
    assert float(z) == pytest.approx(np.sign(x) * (np.sqrt(abs(x) + 1) - 1) + x / 1000, rel=1e-5)
    assert float(returns.unscaled(z)) == pytest.approx(x, rel=1e-5)
