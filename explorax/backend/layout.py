"""Rewrites a batch's program so that its runs lie along the last axis of every array.

vmap puts runs first, which leaves a CPU's vector units working along axes of two actions or six
states. With runs last they are full. Each array is only transposed, so the program computes the
same thing. A rule applies only if it handles every parameter of the equation; any other equation
gets its operands back in their original order.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from explorax.backend import jaxprs
from explorax.backend.cost import ELEMENTWISE
from explorax.core.component import Array

MIN_RUN_COUNT = 16
"""Fewer runs than this do not fill a vector register."""
REDUCTIONS = {"argmax", "argmin", *(f"reduce_{op}" for op in ("sum", "max", "min", "and", "or"))}
HANDLED_PARAMETERS = {
    **dict.fromkeys(REDUCTIONS, ("axes", "index_dtype")),
    **dict.fromkeys(ELEMENTWISE, ("new_dtype", "weak_type", "y", "rounding_method")),
    "concatenate": ("dimension",),
    "dynamic_slice": ("slice_sizes",),
    "dynamic_update_slice": (),
    "broadcast_in_dim": ("shape", "broadcast_dimensions"),
    "reshape": ("new_sizes",),
    "squeeze": ("dimensions",),
}
"""The primitives that have a rule. Any parameter that is not listed must be None."""
RUNS_FIRST_PRIMITIVES = (
    "gather", "scatter", "dot_general", "cholesky", "triangular", "sort", "conv_", "top_k",
)  # fmt: skip
MAX_RESTORED_ELEMENTS = 8
"""How many elements of one run those primitives may read before the transposes cost too much."""


def move_runs_last(function: Callable[..., Any], run_count: int) -> Callable[..., Any]:
    """Return `function`, which maps over an axis of `run_count`, transposed if that is faster."""

    def transposed_function(*args: Any) -> Any:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        layout, leaves = RunsLastLayout(run_count), jax.tree.leaves(args)
        if layout.is_applicable(jaxpr):
            results = layout.evaluate(jaxpr, *map(layout.transpose, leaves))
            results = list(map(layout.restore, results, jaxpr.out_avals, strict=True))
        else:
            results = core.jaxpr_as_fun(jaxpr)(*leaves)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return transposed_function


class RunsLastLayout:
    """Stores every array with its axis of `run_count` elements, if it has one, last."""

    def __init__(self, run_count: int) -> None:
        self.run_count = run_count

    def is_applicable(self, jaxpr: core.Jaxpr) -> bool:
        """False if a time axis or a second axis could be mistaken for the axis of runs."""
        for equation in jaxpr.eqns:
            avals = (variable.aval for variable in (*equation.invars, *equation.outvars))
            shapes = [getattr(aval, "shape", ()) for aval in avals]
            if equation.params.get("length") == self.run_count or any(
                shape.count(self.run_count) > 1 for shape in shapes
            ):
                return False
            name = equation.primitive.name
            is_restored = name.startswith(RUNS_FIRST_PRIMITIVES) and self.run_count in shapes[0]
            if name.startswith(("gather", "scatter")):  # at an index that all share, it is a slice
                is_restored &= self.run_count in shapes[1]
            if is_restored and math.prod(shapes[0]) > MAX_RESTORED_ELEMENTS * self.run_count:
                return False
            if not all(map(self.is_applicable, core.jaxprs_in_params(equation.params))):
                return False
        return True

    def get_axis_order(self, shape: Sequence[int]) -> list[int]:
        return sorted(range(len(shape)), key=lambda axis: shape[axis] == self.run_count)

    def transpose(self, x: Any) -> Any:
        return jnp.transpose(x, self.get_axis_order(x.shape)) if jnp.ndim(x) > 1 else x

    def restore(self, x: Any, aval: Any) -> Any:
        order = self.get_axis_order(aval.shape)
        return jnp.transpose(x, [order.index(a) for a in range(len(order))]) if order[1:] else x

    def broadcast(self, x: Any, old: Sequence[int], new: Sequence[int], axes: Sequence[int]) -> Any:
        """Axes of one element are dropped first, because one may become the axis of runs."""
        kept_axes = [axis for axis in self.get_axis_order(old) if old[axis] != 1]
        order = self.get_axis_order(new)
        x = jnp.reshape(x, [old[axis] for axis in kept_axes])
        return jax.lax.broadcast_in_dim(
            x, [new[axis] for axis in order], [order.index(axes[axis]) for axis in kept_axes]
        )

    def preserves_run_axis(self, old: Sequence[int], new: Sequence[int]) -> bool:
        """Whether a reshape from `old` to `new` leaves the axis of runs as it is."""
        count = self.run_count
        leading_sizes = [math.prod(s[: s.index(count)]) for s in (old, new) if count in s]
        return len(leading_sizes) == 2 and leading_sizes[0] == leading_sizes[1]

    def evaluate(self, jaxpr: core.Jaxpr, *args: Array) -> list[Any]:
        inputs = [*map(self.transpose, jaxpr.consts), *args]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))
        results = jaxprs.evaluate_atoms(jaxpr, known, jaxpr.outvars, self.apply_equation)
        return self.transpose_literals(jaxpr.outvars, results)

    def transpose_literals(self, atoms: Sequence[Any], values: list[Any]) -> list[Any]:
        pairs = zip(atoms, values, strict=True)
        return [self.transpose(x) if isinstance(atom, core.Literal) else x for atom, x in pairs]

    def retrace(self, jaxpr: core.Jaxpr) -> core.Jaxpr:
        shapes = [jax.eval_shape(self.transpose, aval) for aval in jaxpr.in_avals]
        return jax.make_jaxpr(functools.partial(self.evaluate, jaxpr))(*shapes)

    def apply_batched_while(
        self,
        operands: list[Any],
        cond_jaxpr: Any,
        body_jaxpr: Any,
        cond_nconsts: int,
        body_nconsts: int,
    ) -> list[Any]:
        """Apply a `while` whose trip count differs between runs."""
        constant_count = cond_nconsts + body_nconsts

        def evaluate_predicate(carry: list[Any]) -> Any:
            return self.evaluate(cond_jaxpr, *operands[:cond_nconsts], *carry)[0]

        def step(carry: list[Any]) -> list[Any]:
            new_carry = self.evaluate(body_jaxpr, *operands[cond_nconsts:constant_count], *carry)
            is_active, shape = evaluate_predicate(carry), cond_jaxpr.out_avals[0].shape
            masks = (
                self.broadcast(is_active, shape, aval.shape, range(len(shape)))
                for aval in body_jaxpr.out_avals
            )
            return list(map(jax.lax.select, masks, new_carry, carry, strict=True))

        return jax.lax.while_loop(
            lambda carry: evaluate_predicate(carry).any(), step, operands[constant_count:]
        )

    def apply_equation(self, equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
        name, params = equation.primitive.name, equation.params
        operands = self.transpose_literals(equation.invars, operands)
        if callee := jaxprs.get_callee(equation):
            return self.evaluate(callee, *operands)
        if name == "custom_vmap_call":  # no vmap follows this rewrite
            return self.evaluate(params["call"], *operands)
        if name == "while" and params["cond_jaxpr"].out_avals[0].shape:
            return self.apply_batched_while(operands, **params)
        if name in jaxprs.CONTROL_FLOW_PRIMITIVES:
            return jaxprs.bind_with_bodies(equation, operands, self.retrace)
        if name == "optimization_barrier":
            return jaxprs.bind_equation(equation, operands)
        set_parameters = {key for key, value in params.items() if value is not None}
        is_handled = name in HANDLED_PARAMETERS and set_parameters <= {*HANDLED_PARAMETERS[name]}
        if is_handled and (results := self.apply_rule(equation, operands)):
            return results
        avals = [variable.aval for variable in equation.invars]
        restored = list(map(self.restore, operands, avals, strict=True))
        return list(map(self.transpose, jaxprs.bind_equation(equation, restored)))

    def apply_rule(self, equation: core.JaxprEqn, operands: list[Any]) -> list[Any] | None:
        """Apply the equation to transposed operands; return None if its shapes do not allow it."""
        name, params = equation.primitive.name, equation.params
        shapes = [jaxprs.get_type(variable).shape for variable in equation.invars]
        shape, order = jaxprs.get_type(equation.outvars[0]).shape, self.get_axis_order(shapes[0])
        bind = functools.partial(jaxprs.bind_equation, equation)
        if name in REDUCTIONS:
            return bind(operands, axes=tuple(sorted(map(order.index, params["axes"]))))
        if name == "broadcast_in_dim":
            return [self.broadcast(operands[0], shapes[0], shape, params["broadcast_dimensions"])]
        if name in ("reshape", "squeeze"):
            if not self.preserves_run_axis(shapes[0], shape):
                return None
            return [operands[0].reshape([shape[axis] for axis in self.get_axis_order(shape)])]
        if name in ELEMENTWISE:
            if any(len(operand_shape) not in (0, len(shape)) for operand_shape in shapes):
                return None
            pairs = zip(operands, shapes, strict=True)
            return bind([self.broadcast(x, s, shape, range(len(s))) if s else x for x, s in pairs])
        array_count = {"dynamic_slice": 1, "dynamic_update_slice": 2}.get(name, len(operands))
        if any(self.get_axis_order(other) != order for other in (shape, *shapes[:array_count])):
            return None
        if name == "concatenate":
            return bind(operands, dimension=order.index(params["dimension"]))
        operands = [*operands[:array_count], *(operands[array_count + axis] for axis in order)]
        if name == "dynamic_slice":
            return bind(operands, slice_sizes=tuple(shape[axis] for axis in order))
        return bind(operands)
