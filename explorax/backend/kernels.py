"""Rewrites one run's jaxpr into a form that an accelerator executes in fewer kernels.

The jaxpr must have no side effects.
Each rule computes what the equation that it replaces does, apart from the order of rounding.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from explorax.backend import cost, jaxprs
from explorax.backend.scalars import MAX_ELEMENTS, REDUCERS
from explorax.backend.scans import scan_jaxpr

MAX_WASTED_FRACTION = 0.5
"""A branch becomes a `select` unless that wastes more than this fraction of an iteration."""


class KernelRewriter:
    """Inlines calls and simplifies equations, in an iteration of `iteration_seconds`."""

    def __init__(self, iteration_seconds: float) -> None:
        self.iteration_seconds = iteration_seconds

    def rewrite_equation(self, equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
        """The rule for equations at any depth."""
        name, params = equation.primitive.name, equation.params
        if callee := jaxprs.get_callee(equation):
            return jaxprs.evaluate_jaxpr(callee, self.rewrite_equation, *operands)
        if name == "cond" and self.should_predicate(equation):
            return predicate_branches(equation, operands, self.rewrite_equation)
        if name == "scan" and params["length"]:
            return self._rewrite_scan(equation, operands)
        if name in jaxprs.CONTROL_FLOW_PRIMITIVES:
            return jaxprs.bind_with_bodies(equation, operands, self.rewrite_jaxpr)
        if name in REDUCERS and _is_short(operands[0], params["axes"]):
            return [functools.reduce(REDUCERS[name], _unstack(operands[0], params["axes"]))]
        return jaxprs.bind_equation(equation, operands)

    def rewrite_jaxpr(self, jaxpr: core.Jaxpr) -> core.Jaxpr:
        return jaxprs.retrace_jaxpr(jaxpr, self.rewrite_equation)

    def should_predicate(self, cond: core.JaxprEqn, true_frequency: float | None = None) -> bool:
        """Whether to evaluate every branch of `cond`, which avoids a host sync."""
        seconds = [cost.estimate_accelerator_seconds(b.eqns) for b in cond.params["branches"]]
        wasted_seconds = sum(seconds)
        if true_frequency is not None:
            wasted_seconds = true_frequency * seconds[0] + (1 - true_frequency) * seconds[1]
        limit = max(MAX_WASTED_FRACTION * self.iteration_seconds, cost.HOST_SYNC_SECONDS)
        return wasted_seconds <= limit and not _has_while(cond)

    def _rewrite_scan(self, equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
        params = equation.params
        constants, carry, xs = map(list, params["ft_in"].update(operands).unpack())
        body = self.rewrite_jaxpr(params["jaxpr"])
        carry, ys = scan_jaxpr(body, constants, carry, xs, params["length"], params["reverse"])
        return [*carry, *ys]


def predicate_branches(
    equation: core.JaxprEqn, operands: list[Any], rule: jaxprs.Rule
) -> list[Any]:
    """Evaluate every branch of a `cond` with `rule`, and select the results."""
    index, *args = operands
    results = [jaxprs.evaluate_jaxpr(body, rule, *args) for body in equation.params["branches"]]
    selector = index != 0 if len(results) == 2 else index
    return [jax.lax.select_n(selector, *cases) for cases in zip(*results, strict=True)]


def _has_while(equation: core.JaxprEqn) -> bool:
    """A loop on the values of an untaken branch might never end."""
    bodies = core.jaxprs_in_params(equation.params)
    nested = (inner for body in bodies for inner in body.eqns)
    return equation.primitive.name == "while" or any(map(_has_while, nested))


def _is_short(operand: Any, axes: tuple[int, ...]) -> bool:
    return 0 < math.prod(jnp.shape(operand)[axis] for axis in axes) <= MAX_ELEMENTS


def _unstack(operand: Any, axes: tuple[int, ...]) -> list[Any]:
    """Return the slices of `operand` at every index of `axes`."""
    slices = [operand]
    for axis in sorted(axes, reverse=True):
        indices = range(jnp.shape(operand)[axis])
        slices = [jax.lax.index_in_dim(x, i, axis, keepdims=False) for x in slices for i in indices]
    return slices
