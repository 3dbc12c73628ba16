"""Every rewrite of a jaxpr must compute what the original does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorax.backend import indexing, layout, packing, products
from explorax.backend.kernels import KernelRewriter
from explorax.backend.static_loop import StaticLoop
from explorax.backend.target import use_platform

RUN_COUNT = 16
OPERATIONS = {
    "ravel_fortran": lambda x: x.ravel(order="F").reshape(x.shape),
    "reshape": lambda x: x.reshape(3, 2).T,
    "product_gradient": jax.grad(lambda x: (x + 2).prod(axis=1).sum()),
    "concatenate_constant": lambda x: jnp.concatenate([x[:1], np.ones((1, 3), np.float32)]),
    "concatenate_columns": lambda x: jnp.concatenate([x[:, 2:], x[:, :2]], axis=1),
    "stack_rows": lambda x: jnp.stack(list(x)[::-1], axis=1).T,
    "strided_slice": lambda x: x.at[:, :2].set(x[:, ::2]),
    "reverse": lambda x: x[::-1, ::-1],
    "reduce": lambda x: x - x.max(axis=0) + x.sum(axis=1, keepdims=True) + x.min(),
    "boolean_reduce": lambda x: x * (x > 0).any(axis=0) + (x > -1).all(),
    "argmax": lambda x: x + x.argmax(axis=1)[:, None],
    "cumsum": lambda x: x.cumsum(axis=1),
    "iota": lambda x: x * jax.lax.broadcasted_iota(np.float32, (2, 3), 1),
    "power": lambda x: jnp.tanh(x) ** 3,
    "bitcast": lambda x: x.view(np.uint8).astype(np.float32).reshape(2, 3, 4)[..., 3] / 99,
    "dynamic_slice": lambda x: x + jax.lax.dynamic_slice(x, (1, 1), (1, 1)),
    "dynamic_update": lambda x: jax.lax.dynamic_update_slice(x, -x[:1, :2], (1, 1)),
    "per_run_branch": lambda x: jax.lax.cond(x[0, 0] > 0, jnp.sin, jnp.negative, x),
    "switch": lambda x: jax.lax.switch(x[0].argmax(), [jnp.sin, jnp.cos, jnp.abs], x),
    "reverse_scan": lambda x: jax.lax.scan(lambda c, r: (c + r, c * r), x[0], x, reverse=True)[1],
}


def assert_trees_close(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), actual, expected)


def rewrite_for_accelerator(function):
    def rewritten(*args):
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        evaluate = jax.extend.core.jaxpr_as_fun(KernelRewriter(0.0).rewrite_jaxpr(jaxpr))
        return jax.tree.unflatten(jax.tree.structure(shapes), evaluate(*args))

    return rewritten


def assert_rewrites_match(names, length=2, reverse=False):
    def step(carry, offset):
        for name in names:
            carry = OPERATIONS[name](carry)
        return jnp.clip(carry, -3, 3) + offset, (carry, carry[0, 0] > 0)

    def run(x):
        return jax.lax.scan(step, x, jnp.linspace(0, 1, length), reverse=reverse)

    plain = jax.vmap(run)
    forms = plain, layout.move_runs_last(plain, RUN_COUNT), jax.vmap(rewrite_for_accelerator(run))
    inputs = np.random.default_rng(0).normal(size=(RUN_COUNT, 2, 3)).astype(np.float32)
    expected, *results = jax.jit(lambda x: [form(x) for form in forms])(inputs)
    assert_trees_close(results, [expected] * 2)


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_is_unchanged(name):
    assert_rewrites_match([name])


@settings(max_examples=8)
@given(st.lists(st.sampled_from(list(OPERATIONS)), min_size=2, max_size=3), st.booleans())
def test_compositions_are_unchanged(names, reverse):
    assert_rewrites_match(names, reverse=reverse)


@pytest.mark.parametrize(("length", "reverse"), [(1, False), (37, True), (66, True), (66, False)])
def test_partly_unrolled_scans_keep_their_order(length, reverse):
    assert_rewrites_match(["reverse"], length, reverse)


def test_a_wide_product_of_a_fortran_ravel_is_rewritten_correctly():
    function = jax.vmap(lambda x: x.ravel(order="F") * np.arange(6))
    inputs = np.arange(6.0 * RUN_COUNT, dtype=np.float32).reshape(RUN_COUNT, 2, 3)
    assert layout.RunsLastLayout(RUN_COUNT).is_applicable(jax.make_jaxpr(function)(inputs))
    actual = layout.move_runs_last(function, RUN_COUNT)(inputs)
    assert actual[0].tolist() == [0, 3, 2, 12, 8, 25]


PREDICATES = {
    "every_4": (lambda n: n % 4 == 0, 0),
    "every_600": (lambda n: n % 600 == 0, 0),
    "offset": (lambda n: n % 4 == 1, 1),
    "after_warmup": (lambda n: n >= 7, 0),
    "periodic_then_not": (lambda n: (n % 4 == 0) | (n == 1001), None),
    "never": (lambda n: n < 0, 0),
}


@pytest.mark.parametrize("name", PREDICATES)
def test_a_static_loop_takes_the_same_branches(name):
    predicate, cond_count = PREDICATES[name]

    def iterate(key, carry, index):
        total, matrix = carry
        previous, total = total, total + jax.random.uniform(jax.random.fold_in(key, index))

        def update(matrix):
            return jnp.tanh(matrix @ matrix + (total - previous))

        return total, jax.lax.cond(predicate(index + 1), update, lambda x: x, matrix)

    key, carry = jax.random.key(0), (jnp.float32(0), jnp.eye(128))
    static_loop = StaticLoop(iterate, key, carry, 1200, min_length=6, alignment=1200)
    assert static_loop.length >= 6
    assert 1200 % static_loop.length == 0
    if cond_count is not None:
        assert str(static_loop.segment).count("cond[") == cond_count

    def run(body, count):
        return jax.lax.fori_loop(0, count, lambda i, x: body(key, x, i), carry)

    expected = run(iterate, 1200)
    assert_trees_close(run(static_loop.run_segment, 1200 // static_loop.length), expected)
    assert_trees_close(run(static_loop.run_iteration, 1200), expected)


def test_a_side_effect_runs_once_in_each_iteration():
    indices = []

    def iterate(constants, total, index):
        jax.debug.callback(lambda value: indices.append(int(value)), index)
        return total + index

    static_loop = StaticLoop(iterate, None, jnp.int32(0), 8, min_length=4, alignment=8)
    total = jnp.int32(0)
    for index in range(8 // static_loop.length):
        total = static_loop.run_segment(None, total, jnp.int32(index))
    assert (total, indices) == (28, list(range(8)))


def test_packing_keeps_every_bit():
    tree = {
        "floats": np.array([[np.nan, -0.0], [1e-42, np.inf]], np.float32),
        "integers": np.array([-1, 2**31 - 1], np.int32),
        "flags": np.array([[True], [False]]),
    }
    with use_platform("gpu"):
        packed = packing.pack_rows(tree)
    assert packed.words.shape == (2, 4)
    for key, rows in packing.gather_rows(packed, jnp.array([1, 0])).items():
        assert np.asarray(rows).tobytes() == tree[key][::-1].tobytes()


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_custom_gradients_equal_the_plain_ones(platform):
    table, kernel = np.random.default_rng(0).normal(size=(2, 5, 5)).astype(np.float32)
    indices = jnp.array([[4, 0, 4], [9, 1, 1]])

    def compute_gradients(take, multiply):
        def loss(table, kernel):
            return jnp.sin(multiply(take(table, indices), kernel)).sum()

        return jax.grad(loss, (0, 1))(table, kernel)

    with use_platform(platform):
        actual = compute_gradients(products.take_rows, products.apply_dense_kernel)
    expected = compute_gradients(lambda x, i: jnp.take(x, i, axis=0, mode="clip"), jnp.matmul)
    assert_trees_close(actual, expected)


@pytest.mark.parametrize(("axis", "start"), [(None, 1), (0, np.array([1, 1]))])
def test_rows_are_updated_at_shared_and_separate_indices(axis, start):
    rows = jnp.array([[1.0, 2], [3, 4]])
    actual = jax.vmap(indexing.update_rows, (0, 0, axis))(jnp.zeros((2, 4)), rows, start)
    assert actual.tolist() == [[0, 1, 2, 0], [0, 3, 4, 0]]
