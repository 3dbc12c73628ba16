"""Turns a loop whose branches follow its counter into nested loops with static trip counts.

On an accelerator, a branch makes the host wait for its predicate. A predicate that depends on the
counter alone is evaluated here in advance, for every iteration. If it is true only once in N
iterations, the branch moves behind an inner loop of N. Any other branch becomes a `select`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from explorax.backend import cost, jaxprs, kernels, scans
from explorax.core.component import Array, Tree

MAX_SEGMENT_ITERATIONS = 512
MIN_SAVED_FRACTION = 0.03
"""An inner loop must save this fraction of an iteration's time."""
MAX_EVALUATED_ITERATIONS = 2**20
"""Predicates are evaluated in arrays of this length."""


class Schedule(NamedTuple):
    """The iterations, counted from 1, at which a predicate is true."""

    period: int  # their greatest common divisor; 0 if there are none
    frequency: float
    is_final: bool  # whether little else in the iteration depends on the branch's results


class StaticLoop:
    """Runs a segment of `length` iterations of `iterate(constants, carry, index)`.

    The indices go from 0 to `iteration_count`. A segment has at least `min_length` iterations, and
    its length divides `alignment` if that costs little. `constants` and `carry` give the shapes.
    """

    def __init__(
        self,
        iterate: Callable[[Tree, Tree, Array], Tree],
        constants: Tree,
        carry: Tree,
        iteration_count: int,
        min_length: int,
        alignment: int,
    ) -> None:
        traced = jax.make_jaxpr(iterate)(constants, carry, jax.ShapeDtypeStruct((), np.int32))
        self.iteration, self.segment, self.length = traced, traced, 1
        if traced.effects:  # such as `jax.debug.print`, which must run once in each iteration
            return
        self._constant_count = len(jax.tree.leaves(constants))
        self._rewriter = kernels.KernelRewriter(cost.estimate_accelerator_seconds(traced.eqns))
        body = jaxprs.retrace_jaxpr(traced, self._rewrite_except_branches)
        schedules = _evaluate_schedules(body, iteration_count)
        self.iteration = self._resolve_branches(body, schedules)
        while (period := self._choose_period(schedules)) > 1:
            body = self._nest_loop(body, schedules, period)
            self.length *= period
            schedules = _evaluate_schedules(body, iteration_count // self.length)
        fewest = math.ceil(min_length / self.length)
        counts = range(4 * fewest, fewest - 1, -1)
        aligned = (count for count in counts if alignment % (count * self.length) == 0)
        repeat_count = next(aligned, fewest)
        self.length *= repeat_count
        if repeat_count > 1:
            body = self._nest_loop(body, schedules, repeat_count)
            schedules = _evaluate_schedules(body, iteration_count // self.length)
        self.segment = self._resolve_branches(body, schedules)

    def run_segment(self, constants: Tree, carry: Tree, index: Array) -> Tree:
        """Return the carry after the iterations from `index * length` to the next multiple."""
        return _call_jaxpr(self.segment, constants, carry, index)

    def run_iteration(self, constants: Tree, carry: Tree, index: Array) -> Tree:
        """Return the carry after the single iteration `index`."""
        return _call_jaxpr(self.iteration, constants, carry, index)

    def _rewrite_except_branches(self, equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
        if callee := jaxprs.get_callee(equation):
            return jaxprs.evaluate_jaxpr(callee, self._rewrite_except_branches, *operands)
        if equation.primitive.name == "cond":
            return jaxprs.bind_with_bodies(equation, operands, self._rewriter.rewrite_jaxpr)
        return self._rewriter.rewrite_equation(equation, operands)

    def _choose_period(self, schedules: dict[core.JaxprEqn, Schedule]) -> int:
        """Return the length of the inner loop that saves the most time, or 1."""

        def estimate_saving(length: int) -> float:
            branches = _list_deferrable_branches(schedules, length)
            return cost.estimate_accelerator_seconds(branches) * (1 - 1 / length)

        longest = MAX_SEGMENT_ITERATIONS // self.length
        periods = {schedule.period for schedule in schedules.values()} - {0}
        lengths = {max(n for n in range(1, longest + 1) if period % n == 0) for period in periods}
        best = max(sorted(lengths), key=estimate_saving, default=1)
        threshold = MIN_SAVED_FRACTION * self._rewriter.iteration_seconds * self.length
        return best if estimate_saving(best) > threshold else 1

    def _resolve_branch(
        self, schedules: dict[core.JaxprEqn, Schedule], equation: core.JaxprEqn, operands: list[Any]
    ) -> list[Any]:
        if equation.primitive.name == "cond":
            frequency = schedules[equation].frequency if equation in schedules else None
            if frequency is not None and frequency in (0, 1):
                return _take_branch(equation, operands, int(frequency))
            if self._rewriter.should_predicate(equation, frequency):
                return kernels.predicate_branches(equation, operands, jaxprs.bind_equation)
        return jaxprs.bind_equation(equation, operands)

    def _resolve_branches(
        self, body: core.Jaxpr, schedules: dict[core.JaxprEqn, Schedule]
    ) -> core.Jaxpr:
        return jaxprs.retrace_jaxpr(body, functools.partial(self._resolve_branch, schedules))

    def _nest_loop(
        self, body: core.Jaxpr, schedules: dict[core.JaxprEqn, Schedule], length: int
    ) -> core.Jaxpr:
        """Return a body that runs `length` iterations of `body`.

        A branch that only the last iteration can take is left out of the loop. It is applied
        afterwards, with all that depends on it, to the values that the last iteration computed.
        """
        carry_vars = body.invars[self._constant_count : -1]
        deferred = _list_deferrable_branches(schedules, length)
        epilogue = jaxprs.find_dependents(body, (var for eq in deferred for var in eq.outvars))
        updated_vars = scans.list_updated_variables(carry_vars, body)
        varying = jaxprs.find_dependents(body, updated_vars)
        residual_vars = [v for v in jaxprs.find_crossing_variables(body, epilogue) if v in varying]

        def skip_deferred(equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
            if equation in deferred:
                return _take_branch(equation, operands, 0)
            return self._resolve_branch(schedules, equation, operands)

        def run_iteration(*args: Any) -> list[Any]:
            known = dict(zip(body.invars, args, strict=True))
            return jaxprs.evaluate_atoms(
                body, known, [*body.outvars, *residual_vars], skip_deferred
            )

        inner = jax.make_jaxpr(run_iteration)(*body.in_avals)

        def run_loop(*args: Any) -> list[Any]:
            constants, carry = args[: self._constant_count], args[self._constant_count : -1]
            indices = args[-1] * length + jnp.arange(length, dtype=np.int32)
            residuals = _scan_to_last(inner, list(constants), list(carry), indices)
            known = dict(zip(body.invars, args, strict=True))
            known |= dict(zip(residual_vars, residuals, strict=True))
            known[body.invars[-1]] = args[-1] * length + (length - 1)
            return jaxprs.evaluate_atoms(body, known, body.outvars)

        return jax.make_jaxpr(run_loop)(*body.in_avals)


def _list_deferrable_branches(
    schedules: dict[core.JaxprEqn, Schedule], length: int
) -> list[core.JaxprEqn]:
    return [eq for eq, s in schedules.items() if s.is_final and s.period % length == 0]


def _take_branch(cond: core.JaxprEqn, operands: list[Any], index: int) -> list[Any]:
    branch = cond.params["branches"][index]
    return jaxprs.evaluate_jaxpr(branch, jaxprs.bind_equation, *operands[1:])


def _call_jaxpr(body: core.Jaxpr, constants: Tree, carry: Tree, index: Array) -> Tree:
    results = core.jaxpr_as_fun(body)(*jax.tree.leaves((constants, carry, index)))
    return jax.tree.unflatten(jax.tree.structure(carry), results)


def _scan_to_last(
    body: core.Jaxpr, constants: list[Any], carry: list[Any], indices: Array
) -> list[Any]:
    """Loop over `indices`, and return the last iteration's results that follow its carry."""
    outputs, residual_vars = body.outvars[: len(carry)], body.outvars[len(carry) :]
    extra_vars = [var for var in jaxprs.list_variables(residual_vars) if var not in outputs]
    extras = [jax.lax.full_like(jaxprs.get_type(var), 0) for var in extra_vars]

    def step(*args: Any) -> list[Any]:
        inputs = [*args[: len(constants) + len(carry)], args[-1]]
        known = dict(zip(body.invars, inputs, strict=True))
        return jaxprs.evaluate_atoms(body, known, [*outputs, *extra_vars])

    stepper = jax.make_jaxpr(step)(*constants, *carry, *extras, body.in_avals[-1])
    results, _ = scans.scan_jaxpr(stepper, constants, [*carry, *extras], [indices], len(indices))
    pairs = zip([*outputs, *extra_vars], results, strict=True)
    known = {var: result for var, result in pairs if isinstance(var, core.Var)}
    return jaxprs.evaluate_atoms(body, known, residual_vars)


def _evaluate_schedules(body: core.Jaxpr, iteration_count: int) -> dict[core.JaxprEqn, Schedule]:
    """Return the schedule of each two-way `cond` whose predicate depends on the index alone."""
    *other_vars, index_var = body.invars
    data_dependent = jaxprs.find_dependents(body, other_vars)
    conds = [
        eq
        for eq in body.eqns
        if eq.primitive.name == "cond"
        and len(eq.params["branches"]) == 2
        and data_dependent.isdisjoint(jaxprs.list_variables(eq.invars[:1]))
    ]
    if not conds:
        return {}

    @jax.jit
    @jax.vmap
    def evaluate_predicates(index: Array) -> Array:
        predicates = [eq.invars[0] for eq in conds]
        return jnp.stack(jaxprs.evaluate_atoms(body, {index_var: index}, predicates)) != 0

    periods, true_counts = np.zeros((2, len(conds)), np.int64)
    for start in range(0, iteration_count, MAX_EVALUATED_ITERATIONS):
        indices = start + np.arange(MAX_EVALUATED_ITERATIONS, dtype=np.int32)
        is_true = np.asarray(evaluate_predicates(indices))[: iteration_count - start]
        for position, column in enumerate(is_true.T):
            numbers = start + 1 + np.flatnonzero(column)
            periods[position] = np.gcd.reduce(numbers, initial=periods[position])
            true_counts[position] += len(numbers)
    return {
        eq: Schedule(int(period), true_count / max(1, iteration_count), _is_final(body, eq))
        for eq, period, true_count in zip(conds, periods, true_counts, strict=True)
    }


def _is_final(body: core.Jaxpr, cond: core.JaxprEqn) -> bool:
    dependents = jaxprs.find_dependents(body, cond.outvars)
    later = (
        eq
        for eq in body.eqns
        if eq.primitive.name != "cond" and not dependents.isdisjoint(eq.outvars)
    )
    return cost.estimate_accelerator_seconds(later) <= cost.estimate_accelerator_seconds([cond])
