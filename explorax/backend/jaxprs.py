"""Evaluating and slicing jaxprs, for the rewrites in this package."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax.extend import core

CALL_PRIMITIVES = {"jit", "closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call"}
CONTROL_FLOW_PRIMITIVES = {"scan", "while", "cond"}
BODY_PARAMETERS = ("jaxpr", "cond_jaxpr", "body_jaxpr", "branches")

Rule = Callable[[core.JaxprEqn, list[Any]], list[Any]]
"""Computes the results of an equation from its operands."""
Values = dict[core.Var, Any]


def bind_equation(equation: core.JaxprEqn, operands: list[Any], **changes: Any) -> list[Any]:
    """Apply the equation's primitive to `operands`, with `changes` to its parameters."""
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params | changes))
    return list(results) if primitive.multiple_results else [results]


def get_type(atom: Any) -> Any:
    """Return the shape and dtype of a variable or a literal."""
    return atom.aval


def list_variables(atoms: Iterable[Any]) -> list[core.Var]:
    """Return the distinct variables among `atoms`, in order, without the literals."""
    return list(dict.fromkeys(atom for atom in atoms if isinstance(atom, core.Var)))


def evaluate_atoms(
    jaxpr: core.Jaxpr, known: Values, outputs: Sequence[Any], rule: Rule = bind_equation
) -> list[Any]:
    """Return the values of `outputs`. Only equations that `known` leaves necessary are applied."""
    values = dict(zip(jaxpr.constvars, jaxpr.consts, strict=True)) | known
    needed, equations = set(list_variables(outputs)) - values.keys(), []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(equation.outvars):
            equations.append(equation)
            needed.update(var for var in list_variables(equation.invars) if var not in values)

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

    for equation in reversed(equations):
        results = rule(equation, read(equation.invars))
        for variable, result in zip(equation.outvars, results, strict=True):
            values.setdefault(variable, result)
    return read(outputs)


def evaluate_jaxpr(jaxpr: core.Jaxpr, rule: Rule, *args: Any) -> list[Any]:
    return evaluate_atoms(jaxpr, dict(zip(jaxpr.invars, args, strict=True)), jaxpr.outvars, rule)


def retrace_jaxpr(jaxpr: core.Jaxpr, rule: Rule) -> core.Jaxpr:
    """Return a jaxpr with the same signature, in which `rule` has replaced each equation."""
    return jax.make_jaxpr(functools.partial(evaluate_jaxpr, jaxpr, rule))(*jaxpr.in_avals)


def get_callee(equation: core.JaxprEqn) -> core.Jaxpr | None:
    """Return the jaxpr that the equation calls once, or None if it is not such a call."""
    if equation.primitive.name not in CALL_PRIMITIVES:
        return None
    callee: core.Jaxpr = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
    return callee


def bind_with_bodies(
    equation: core.JaxprEqn, operands: list[Any], transform: Callable[[core.Jaxpr], core.Jaxpr]
) -> list[Any]:
    """Apply a control-flow equation whose bodies have been passed through `transform`."""
    bodies = {key: value for key, value in equation.params.items() if key in BODY_PARAMETERS}
    return bind_equation(equation, operands, **jax.tree.map(transform, bodies))


def find_dependents(jaxpr: core.Jaxpr, sources: Iterable[core.Var]) -> set[core.Var]:
    """Return `sources` and every variable that is computed from any of them."""
    dependents = set(sources)
    for equation in jaxpr.eqns:
        if not dependents.isdisjoint(list_variables(equation.invars)):
            dependents.update(equation.outvars)
    return dependents


def find_crossing_variables(jaxpr: core.Jaxpr, region: set[core.Var]) -> list[core.Var]:
    """Return the variables outside `region` that its equations read or that the jaxpr returns."""
    consumers = (equation for equation in jaxpr.eqns if not region.isdisjoint(equation.outvars))
    atoms = [*(atom for equation in consumers for atom in equation.invars), *jaxpr.outvars]
    return [variable for variable in list_variables(atoms) if variable not in region]
