"""Lanes last must compute what lanes first does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorax import registry
from explorax.backend import indexing, layout
from explorax.backend.rng import make_key
from explorax.engine import loop
from explorax.parts.sampling import log_gamma, permutation
from explorax_envs import RiverSwim
from helpers import frequencies, run_to_budget

WIDTH = 16


def assert_same(function, *args, turned=True):
    mapped = jax.vmap(function)
    assert layout.RunsLastLayout(WIDTH).is_applicable(jax.make_jaxpr(mapped)(*args).jaxpr) == turned
    results = (jax.jit(own)(*args) for own in (layout.move_runs_last(mapped, WIDTH), mapped))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), *results)


@pytest.mark.parametrize(
    "name", ["q_learning", "ucbvi", pytest.param("psrl", marks=pytest.mark.slow)]
)
def test_a_whole_run(name):
    def run(seed):
        runner, agent = loop.Loop(RiverSwim(), 200), registry.make_agent(name)
        lane = run_to_budget(runner, agent, runner.init(agent, seed))
        return lane.meter, lane.state

    assert_same(run, jnp.arange(WIDTH))


def test_loops_that_each_actor_of_each_lane_leaves_in_its_own_time():
    def draws(seed):
        return jax.vmap(log_gamma, (0, None))(jax.random.split(make_key(seed), 4), jnp.full(4, 0.7))

    assert_same(draws, jnp.arange(WIDTH))


def test_an_axis_that_could_be_taken_for_the_lanes_is_left_alone():
    x = jnp.arange(3.0 * WIDTH).reshape(WIDTH, 3)
    assert_same(lambda x: jax.lax.scan(lambda c, _: (c + 1, c), x, length=WIDTH), x, turned=False)


@given(
    st.sampled_from([6, 100]),
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 1)), min_size=4, max_size=4),
)
def test_masks_do_what_indexing_does(rows, pairs):
    table, index = jnp.arange(2.0 * rows).reshape(rows, 2), tuple(jnp.array(pairs).T)
    np.testing.assert_array_equal(indexing.get_row(table, index[0][0]), table[index[0][0]])
    np.testing.assert_array_equal(indexing.get_entries(table, index), table[index])
    np.testing.assert_array_equal(
        indexing.add_at_index(table, index, jnp.arange(4.0)), table.at[index].add(jnp.arange(4.0))
    )


def test_a_permutation_is_one_and_uniform():
    assert sorted(permutation(make_key(0), 1000).tolist()) == list(range(1000))
    shares = frequencies(lambda key: permutation(key, 3) @ jnp.array([0, 1, 3]), 12_000)
    np.testing.assert_allclose(shares[shares > 0], [1 / 6] * 6, atol=0.015)
