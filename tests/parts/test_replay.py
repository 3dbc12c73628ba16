"""Frames stored once, priorities, and sequences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorax.backend.convolution import _direct, convolve
from explorax.core.agent import Transition
from explorax.parts.priorities import Priorities
from explorax.parts.replay import Ring
from explorax.parts.sequences import Sequences
from explorax_envs import Spec
from helpers import KEY

ACTORS = 2


def film(steps, stack, lengths):
    """Every frame is a new number. `action` is the step's own number."""
    columns, number = [], 0
    for actor in range(ACTORS):
        rows, left = [], 0
        for t in range(steps):
            if not left:
                number, left = number + 1, lengths[(t + actor) % len(lengths)]
                frames = [number] * stack
            number, left = number + 1, left - 1
            after = [*frames[1:], number]
            rows.append(
                (frames, t * ACTORS + actor, after, not left and t % 2, not left and not t % 2)
            )
            frames = after
        columns.append(rows)
    obs, action, next_obs, *flags = (
        np.array([[r[i] for r in c] for c in columns]).swapaxes(0, 1) for i in range(5)
    )
    obs, next_obs = obs[:, :, None, None], next_obs[:, :, None, None]
    return Transition(obs, action, 0.0 * action, next_obs, *(flag > 0 for flag in flags))


def stretch(steps, start, stop):
    return jax.tree.map(lambda x: x[start:stop], steps)


@settings(max_examples=10)
@given(
    st.lists(st.integers(32, 45), min_size=1, max_size=3),
    st.sampled_from([(1, 7), (4, 1), (4, 40)]),
)
def test_a_frame_ring_gives_back_exactly_what_was_written(lengths, shape):
    stack, length = shape
    ring = Ring.holding(100, Spec(2, (1, 1, stack), stack=stack, steps=999, actors=ACTORS), length)
    steps = film(280, stack, lengths)
    storage = ring.init(jax.tree.map(lambda x: jnp.asarray(x[0, 0]), steps))
    for t in range(length, 281, length):
        storage = write(ring, storage, stretch(steps, t - length, t), t)
        found = read_all(ring, storage, t)
        assert set(found.action.tolist()) == set(
            range(t * ACTORS - int(ring.filled(t)), t * ACTORS)
        )
        for got, expected in zip(found[:6], steps[:6], strict=True):
            np.testing.assert_array_equal(
                got, expected[np.divmod(np.asarray(found.action), ACTORS)]
            )


write = jax.jit(lambda ring, *arguments: ring.write(*arguments), static_argnums=0)
read_all = jax.jit(
    lambda ring, storage, t: ring.read(
        storage, ring.locate(jnp.arange(ring.size) % ring.filled(t), t)
    ),
    static_argnums=0,
)


def test_a_million_atari_steps_take_about_seven_gigabytes():
    spec = Spec(18, (84, 84, 4), jnp.uint8, stack=4, steps=10**6, actors=32)
    obs, flag = spec.blank_obs(), jnp.bool_(False)
    example = Transition(obs, jnp.int32(0), jnp.zeros(()), obs, flag, flag)
    storage = jax.eval_shape(Ring.holding(10**6, spec, 1).init, example)
    assert 7.05e9 < sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(storage)) < 7.35e9


def test_priorities_never_drift_onto_an_empty_slot():
    def change(priorities, key):
        slot_key, weight_key = jax.random.split(key)
        weights = 10 ** jax.random.uniform(weight_key, (1,), minval=-3, maxval=2)
        return priorities.set(jax.random.randint(slot_key, (1,), 0, 10), weights), None

    priorities = jax.lax.scan(change, Priorities.empty(10), jax.random.split(KEY, 5000))[0]
    priorities = priorities.set(jnp.arange(10), jnp.zeros(10).at[2].set(1e-6).at[9].set(3e-6))
    index, weights = priorities.sample(KEY, 4000)
    assert set(index.tolist()) == {2, 9}
    assert np.mean(index == 9) == pytest.approx(0.75, abs=0.03)
    np.testing.assert_allclose(weights, np.where(index == 9, 3e-6, 1e-6))


@pytest.mark.parametrize("stack", [0, 4])
def test_sequences_are_whole_and_never_cross_the_write_head(stack):
    spec = Spec(2, (1, 1, 4), stack=stack, steps=999, actors=ACTORS)
    sequences, steps = Sequences(spec, 80, length=13, stride=5), film(200, 4, [33, 40])
    held = sequences.init(jax.tree.map(lambda x: jnp.asarray(x[0, 0]), steps), jnp.zeros(()))
    sample = jax.jit(lambda held: sequences.sample(KEY, held, 300))
    for t in range(5, 201, 5):
        held = write(sequences, held, stretch(steps, t - 5, t), 1.0 * steps.action[t - 5], t)
        if t < 15:
            assert not held.priorities.totals.any()
            continue
        drawn = jax.device_get(sample(held))
        assert (np.diff(drawn.steps.action, axis=0) == ACTORS).all()
        np.testing.assert_array_equal(drawn.memories, drawn.steps.action[0])
        np.testing.assert_array_equal(
            drawn.steps.obs, steps.obs[np.divmod(drawn.steps.action, ACTORS)]
        )
        assert drawn.steps.action[0].max() // ACTORS == t - 15


@pytest.mark.parametrize(("side", "stride"), [(8, 4), (4, 2), (3, 1)])
def test_a_convolution_by_patches_has_the_same_value_and_gradients(side, stride):
    images, kernel = (
        jax.random.normal(KEY, (2, 21, 18, 3)),
        jax.random.normal(KEY, (side, side, 3, 5)),
    )
    ours, direct = (
        jax.value_and_grad(lambda *x, f=f: jnp.sin(f(*x, stride) / 9).sum(), (0, 1))(images, kernel)
        for f in (convolve, _direct)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, direct)
