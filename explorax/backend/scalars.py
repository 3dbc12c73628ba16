"""Evaluates a jaxpr with each element of its small arrays as a separate scalar.

Under vmap every scalar is a vector over runs. XLA fuses arithmetic on such vectors into one kernel,
where arrays of several shapes would take a kernel each.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from explorax.backend import jaxprs
from explorax.backend.cost import ELEMENTWISE

MAX_ELEMENTS = 12
REDUCERS = {
    "reduce_sum": jax.lax.add,
    "reduce_max": jax.lax.max,
    "reduce_min": jax.lax.min,
    "reduce_and": jax.lax.bitwise_and,
    "reduce_or": jax.lax.bitwise_or,
}


def _broadcast(x: Any, shape: Any, broadcast_dimensions: Any) -> Any:
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, new_axes), shape)


def _slice(x: Any, start_indices: Any, limit_indices: Any, strides: Any = None) -> Any:
    return x[*map(slice, start_indices, limit_indices, strides or [1] * x.ndim, strict=True), ...]


REARRANGEMENTS: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "broadcast_in_dim": (("shape", "broadcast_dimensions"), _broadcast),
    "concatenate": (("dimension",), lambda *xs, dimension: np.concatenate(xs, dimension)),
    "reshape": (("new_sizes",), lambda x, new_sizes: x.reshape(new_sizes)),
    "slice": (("start_indices", "limit_indices", "strides"), _slice),
    "squeeze": (("dimensions",), lambda x, dimensions: x.squeeze(dimensions)),
    "stack": (("axis",), lambda *xs, axis: np.stack(xs, axis)),
    "transpose": (("permutation",), lambda x, permutation: x.transpose(permutation)),
    "unstack": (("axis",), lambda x, axis: list(np.unstack(x[..., None], axis=axis))),
}
"""The parameters that each NumPy equivalent handles. Any other parameter must be None."""


class _Scalars:
    """A small array, as a NumPy array of JAX scalars."""

    def __init__(self, elements: np.ndarray, array: Any = None) -> None:
        self.elements, self._array = elements, array

    def to_array(self) -> Any:
        if self._array is None:
            self._array = jnp.stack(list(self.elements.flat)).reshape(self.elements.shape)
        return self._array


def evaluate_as_scalars(jaxpr: core.Jaxpr, *args: Any) -> list[Any]:
    """Return the results of `jaxpr`, whose calls must be inlined already."""
    return list(map(_to_array, jaxprs.evaluate_jaxpr(jaxpr, _apply_equation, *args)))


def _apply_equation(equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
    name, shape = equation.primitive.name, jaxprs.get_type(equation.outvars[0]).shape
    params = {key: value for key, value in equation.params.items() if value is not None}
    if not all(is_small(var.aval) for var in (*equation.invars, *equation.outvars)):
        pass
    elif name == "iota":
        indices = np.indices(shape, params["dtype"])[params["dimension"]]
        return [_Scalars(_build_elements(indices.flat, shape))]
    elif name in ELEMENTWISE:
        columns = (np.broadcast_to(_to_elements(x), shape).flat for x in operands)
        results = (jaxprs.bind_equation(equation, [*xs])[0] for xs in zip(*columns, strict=True))
        return [_Scalars(_build_elements(results, shape))]
    elif name in REDUCERS and params.keys() == {"axes"}:
        axes = params["axes"]
        rows = np.moveaxis(_to_elements(operands[0]), axes, range(-len(axes), 0))
        rows = rows.reshape(jaxprs.get_type(equation.outvars[0]).size, -1)
        return [
            _Scalars(_build_elements((functools.reduce(REDUCERS[name], r) for r in rows), shape))
        ]
    elif name in REARRANGEMENTS and params.keys() <= {*REARRANGEMENTS[name][0]}:
        moved = REARRANGEMENTS[name][1](*map(_to_elements, operands), **params)
        return [_Scalars(x.reshape(shape)) for x in (moved if isinstance(moved, list) else [moved])]
    return jaxprs.bind_equation(equation, list(map(_to_array, operands)))


def is_small(aval: Any) -> bool:
    return 0 < aval.size <= MAX_ELEMENTS and not jnp.issubdtype(aval.dtype, jax.dtypes.extended)


def _build_elements(scalars: Any, shape: Sequence[int]) -> np.ndarray:
    return np.fromiter(scalars, object).reshape(shape)


def _to_elements(x: Any) -> np.ndarray:
    if isinstance(x, _Scalars):
        return x.elements
    if not jnp.ndim(x):
        return _build_elements([x], ())
    flat = jax.lax.reshape(x, (x.size,))
    return _build_elements(
        (jax.lax.index_in_dim(flat, i, 0, False) for i in range(x.size)), x.shape
    )


def _to_array(x: Any) -> Any:
    return x.to_array() if isinstance(x, _Scalars) else x
