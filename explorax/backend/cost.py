"""A rough running time read off a traced program, for dry runs and for weighing progress."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from jax.extend import core

from explorax.backend.jaxprs import CALL_PRIMITIVES, list_variables


class Rates(NamedTuple):
    """Seconds for each. The defaults are what XLA reaches on one core of a recent x86 server."""

    multiply_add: float = 1.5e-11
    element: float = 4e-11
    indexed_element: float = 3e-10
    sorted_element: float = 5e-8
    kernel: float = 6e-8


USUAL = Rates()
ACCELERATOR = Rates(2e-14, 2e-12, 1e-11, 2e-10, 2e-6)
ACCELERATOR_RUN_COUNT, HOST_SYNC_SECONDS = 1024, 3e-5
"""Orders of magnitude for a data-centre GPU. They only choose between forms of one loop."""
ELEMENTS_PER_RANDOM_WORD = 20
ELEMENTWISE = frozenset(
    """abs add add_any and bitcast_convert_type ceil clamp clz convert_element_type copy cos div eq
    erf_inv exp expm1 floor ge gt integer_pow is_finite le log log1p logistic lt max min mul ne neg
    not or population_count pow rem round rsqrt select_n shift_left shift_right_logical sign sin
    sqrt square stop_gradient sub tanh xor""".split()  # noqa: SIM905
)
LIBRARY_PRIMITIVES = {"dot_general", "conv_general_dilated", "sort", "cholesky", "triangular_solve"}
UPDATES = {"dynamic_update_slice", "scatter", "optimization_barrier", "custom_vmap_call"}
VIEWS = {"broadcast_in_dim", "reshape", "squeeze", "stop_gradient", "copy", "convert_element_type"}


def seconds(jaxpr: Any, width: int, rates: Rates) -> float:
    """Core-seconds for `width` lanes. A loop of unknown length counts once."""
    return sum(_equation(equation, width, rates) for equation in jaxpr.eqns)


def estimate_accelerator_seconds(equations: Iterable[Any]) -> float:
    """Return the time that an accelerator takes for `equations`, over a typical batch of runs."""
    return sum(_equation(equation, ACCELERATOR_RUN_COUNT, ACCELERATOR) for equation in equations)


def _equation(equation: Any, width: int, rates: Rates) -> float:
    name, params = equation.primitive.name, equation.params
    inner = [seconds(jaxpr, width, rates) for jaxpr in core.jaxprs_in_params(params)]
    if inner and not name.startswith("scatter"):
        return max(inner) * int(params.get("length", 1))
    if name in VIEWS:
        return 0.0
    inputs = [variable.aval for variable in equation.invars]
    written = sum(variable.aval.size for variable in equation.outvars)
    if name == "dot_general":
        depth = math.prod(inputs[0].shape[axis] for axis in params["dimension_numbers"][0][0])
        work = written * depth * rates.multiply_add
    elif name == "conv_general_dilated":
        channels = inputs[1].shape[params["dimension_numbers"].rhs_spec[0]]
        work = written * inputs[1].size / channels * rates.multiply_add
    elif name.startswith("scatter"):
        work = inputs[2].size * rates.indexed_element
    elif name == "dynamic_update_slice":
        work = inputs[1].size * rates.element
    elif name == "gather" or name.startswith(("reduce", "arg", "cum")):
        work = max(written, 0 if name == "gather" else inputs[0].size) * rates.indexed_element
    elif name in ("sort", "cholesky", "triangular_solve"):
        work = inputs[0].size * rates.sorted_element
    else:
        fused = written * (ELEMENTS_PER_RANDOM_WORD if name.startswith("random") else 1)
        return float(width * fused * rates.element)
    return float(width * work + rates.kernel)


def largest_bytes(jaxpr: Any) -> int:
    """The size of the largest new array, leaving out what is fused away or updated in place."""
    sizes = [0]
    for equation in jaxpr.eqns:
        name, made = equation.primitive.name, equation.outvars
        inner = [largest_bytes(own) for own in core.jaxprs_in_params(equation.params)]
        if name == "scan":  # what it stacks is new, and what it carries is not
            made = [out for out in made if out.aval.shape[:1] == (equation.params["length"],)]
        elif inner or name in ELEMENTWISE | VIEWS | UPDATES:
            made = []
        sizes += inner + [out.aval.size * out.aval.dtype.itemsize for out in made]
    return max(sizes)


def estimate_live_bytes(jaxpr: Any) -> int:
    """Return the most bytes of intermediate arrays that are alive at once if nothing is fused."""
    live_sizes: dict[Any, int] = dict.fromkeys(list_variables(jaxpr.outvars), 0)
    producers = {var: equation for equation in jaxpr.eqns for var in equation.outvars}

    def get_size(variable: Any) -> int:
        equation = producers.get(variable)
        if equation is None or equation.primitive.name in UPDATES:
            return 0
        is_call = equation.primitive.name in CALL_PRIMITIVES | {"cond", "while"}
        if is_call and any(variable.aval == operand.aval for operand in equation.invars):
            return 0  # taken for an update in place
        return int(variable.aval.size * variable.aval.dtype.itemsize)

    peak = 0
    for equation in reversed(jaxpr.eqns):
        live_sizes |= {var: get_size(var) for var in list_variables(equation.invars)}
        nested = map(estimate_live_bytes, core.jaxprs_in_params(equation.params))
        peak = max(peak, sum(live_sizes.values()) + max(nested, default=0))
        for variable in equation.outvars:
            live_sizes.pop(variable, None)
    return peak
