"""`lax.scan` in the form that an accelerator executes in the fewest kernels."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from explorax.backend import cost, jaxprs, scalars
from explorax.backend.packing import is_packable, pack_tree, unpack_tree

MAX_HOISTED_ELEMENTS = 2**15
"""The size limit of one array that is computed for all iterations before the loop."""
MAX_PACKED_ELEMENTS = 256
"""Carries and outputs of up to this size share one buffer, and so one kernel."""
MAX_UNROLL, MAX_UNROLLED_EQUATIONS, EQUATIONS_PER_PRODUCT = 32, 1200, 80
"""A loop is unrolled up to this size. A matrix product takes longer to compile than arithmetic."""

Step = Callable[[list[Any], list[Any]], tuple[list[Any], list[Any]]]


def scan_jaxpr(
    body: core.Jaxpr,
    constants: list[Any],
    carry: list[Any],
    xs: list[Any],
    length: int,
    reverse: bool = False,
) -> tuple[list[Any], list[Any]]:
    """Return the final carry and the stacked outputs of `body`, whose calls must be inlined."""
    carry_count = len(carry)
    carry_vars = body.invars[len(constants) : len(constants) + carry_count]
    x_vars = body.invars[len(constants) + carry_count :]
    known = dict(zip(body.invars, [*constants, *carry], strict=False))
    updated_vars = list_updated_variables(carry_vars, body)
    invariant_vars = _find_invariant_variables(body, [*updated_vars, *x_vars])
    known |= zip(invariant_vars, jaxprs.evaluate_atoms(body, known, invariant_vars), strict=True)
    hoisted_vars = _find_hoistable_variables(body, updated_vars, x_vars, length)
    is_updated = [var in updated_vars for var in carry_vars]
    outputs = [atom for atom, flag in zip(body.outvars, is_updated, strict=False) if flag]

    # Values that are not random may be the same for all runs, and must stay unbatched.
    draws = (eq for eq in body.eqns if eq.primitive.name.startswith("random_"))
    random_vars = jaxprs.find_dependents(body, (var for eq in draws for var in eq.outvars))
    are_hoisted_packed = [var in random_vars and _is_small(var.aval) for var in hoisted_vars]

    def compute_hoisted(x_values: list[Any]) -> Any:
        inputs = dict(zip(x_vars, x_values, strict=True))
        values = jaxprs.evaluate_atoms(body, known | inputs, hoisted_vars)
        return _pack_flagged(values, are_hoisted_packed)

    def step(state: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
        *x_values, hoisted = jax.tree.unflatten(structure, slices)
        values = [*state, *x_values, *_unpack_flagged(hoisted, are_hoisted_packed)]
        inputs = dict(zip([*updated_vars, *x_vars, *hoisted_vars], values, strict=True))
        results = jaxprs.evaluate_atoms(body, known | inputs, outputs + body.outvars[carry_count:])
        return results[: len(state)], results[len(state) :]

    hoisted: Any = jax.vmap(compute_hoisted)(xs) if hoisted_vars else ([], [])
    xs, structure = jax.tree.flatten([*xs, hoisted])
    state = [known[var] for var in updated_vars]
    # A counter that starts from a literal is the same for all runs, and must stay unbatched. A
    # weight is read by a matrix product, which cannot take a slice as its operand.
    weights = _find_product_results(body)
    is_packed = [
        isinstance(x, jax.core.Tracer) and _is_small(x) and atom not in weights
        for x, atom in zip(state, outputs, strict=True)
    ]
    state, ys = _scan_unrolled(step, state, is_packed, xs, length, reverse)
    known |= zip(updated_vars, state, strict=True)
    return [known[var] for var in carry_vars], ys


def list_updated_variables(carry_vars: list[core.Var], body: core.Jaxpr) -> list[core.Var]:
    """Return the inputs among `carry_vars` that `body` does not return unchanged."""
    return [var for var, result in zip(carry_vars, body.outvars, strict=False) if var is not result]


def _find_invariant_variables(body: core.Jaxpr, varying_vars: list[core.Var]) -> list[core.Var]:
    """Return the values that `body` computes from its inputs alike in every iteration."""
    candidates = jaxprs.find_dependents(body, body.invars) - {*body.invars}
    in_loop = jaxprs.find_dependents(body, [*varying_vars, *_list_broadcasts(body, candidates)])
    return [var for var in jaxprs.find_crossing_variables(body, in_loop) if var in candidates]


def _list_broadcasts(body: core.Jaxpr, candidates: set[core.Var]) -> list[core.Var]:
    """A broadcast costs nothing inside a kernel, so it is never moved out of a loop."""
    return [
        eq.outvars[0]
        for eq in body.eqns
        if eq.primitive.name == "broadcast_in_dim"
        and eq.outvars[0] in candidates
        and jaxprs.get_type(eq.outvars[0]).size > jaxprs.get_type(eq.invars[0]).size
    ]


def _is_heavy(equation: core.JaxprEqn) -> bool:
    return equation.primitive.name in jaxprs.CONTROL_FLOW_PRIMITIVES | cost.LIBRARY_PRIMITIVES


def _find_hoistable_variables(
    body: core.Jaxpr, carry_vars: list[core.Var], x_vars: list[core.Var], length: int
) -> list[core.Var]:
    """Return the values, such as random numbers, that depend on `x_vars` but not on the carry."""
    candidates = jaxprs.find_dependents(body, x_vars) - {*x_vars}
    large_vars = (
        var for var in candidates if jaxprs.get_type(var).size * length > MAX_HOISTED_ELEMENTS
    )
    broadcasts = _list_broadcasts(body, candidates)
    # vmap would turn a branch into a select.
    branches = (var for eq in body.eqns if eq.primitive.name == "cond" for var in eq.outvars)
    in_loop = jaxprs.find_dependents(body, [*carry_vars, *large_vars, *broadcasts, *branches])
    return [var for var in jaxprs.find_crossing_variables(body, in_loop) if var in candidates]


def _find_product_results(body: core.Jaxpr) -> list[core.Var]:
    """Return the floats that are computed from a product or a loop through floats alone."""
    results: set[core.Var] = set()
    for equation in body.eqns:
        if _is_heavy(equation) or not results.isdisjoint(jaxprs.list_variables(equation.invars)):
            results.update(
                v
                for v in equation.outvars
                if jnp.issubdtype(jaxprs.get_type(v).dtype, jnp.floating)
            )
    return list(results)


def _choose_unroll(equations: list[core.JaxprEqn], length: int) -> int:
    """Return the largest divisor of `length` that keeps the unrolled body quick to compile."""
    names = [equation.primitive.name for equation in equations]
    if not jaxprs.CONTROL_FLOW_PRIMITIVES.isdisjoint(names):
        return 1
    size = sum(EQUATIONS_PER_PRODUCT if name in cost.LIBRARY_PRIMITIVES else 1 for name in names)
    limit = min(MAX_UNROLL, MAX_UNROLLED_EQUATIONS // max(1, size))
    return max((count for count in range(1, limit + 1) if length % count == 0), default=1)


def _scan_unrolled(
    step: Step, state: list[Any], is_packed: list[bool], xs: list[Any], length: int, reverse: bool
) -> tuple[list[Any], list[Any]]:
    """Scan `step`, with the carries that `is_packed` marks in one buffer."""
    slice_shapes = [jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in xs]
    body = jax.make_jaxpr(step)(state, slice_shapes)
    unroll = _choose_unroll(body.eqns, length)
    are_outputs_packed = [_is_small(aval) for aval in body.out_avals[len(state) :]]

    def run_steps(state: list[Any], chunks: list[Any]) -> list[Any]:
        outputs: list[Any] = [None] * unroll
        for index in range(unroll)[:: -1 if reverse else 1]:
            slices = [jax.lax.index_in_dim(x, index, keepdims=False) for x in chunks]
            results = core.jaxpr_as_fun(body)(*state, *slices)
            state, outputs[index] = results[: len(state)], results[len(state) :]
        return [*state, *map(jnp.stack, zip(*outputs, strict=True))]

    def run_chunk(state: list[Any], chunks: list[Any]) -> tuple[list[Any], list[Any]]:
        if all(scalars.is_small(var.aval) for eq in body.eqns for var in eq.outvars):
            unrolled = jax.make_jaxpr(run_steps)(state, chunks)
            results = scalars.evaluate_as_scalars(unrolled, *state, *chunks)
        else:
            results = run_steps(state, chunks)
        return results[: len(state)], results[len(state) :]

    def run_packed(packed_state: Any, chunks: list[Any]) -> Any:
        state, ys = run_chunk(_unpack_flagged(packed_state, is_packed), chunks)
        return _pack_flagged(state, is_packed), _pack_flagged(ys, are_outputs_packed)

    if unroll == length:
        return run_chunk(state, xs)
    chunks = [x.reshape(length // unroll, unroll, *x.shape[1:]) for x in xs]
    packed_state, packed_ys = jax.lax.scan(
        run_packed, _pack_flagged(state, is_packed), chunks, length // unroll, reverse
    )
    ys = [jax.lax.collapse(y, 0, 2) for y in _unpack_flagged(packed_ys, are_outputs_packed)]
    return _unpack_flagged(packed_state, is_packed), ys


def _is_small(x: Any) -> bool:
    return is_packable(x) and x.size <= MAX_PACKED_ELEMENTS


def _pack_flagged(values: list[Any], flags: list[bool]) -> tuple[Any, list[Any]]:
    flagged = [x for x, flag in zip(values, flags, strict=True) if flag]
    others = [x for x, flag in zip(values, flags, strict=True) if not flag]
    return pack_tree(flagged) if len(flagged) > 1 else flagged, others


def _unpack_flagged(packed: tuple[Any, list[Any]], flags: list[bool]) -> list[Any]:
    flagged, others = iter(unpack_tree(packed[0])), iter(packed[1])
    return [next(flagged if flag else others) for flag in flags]
