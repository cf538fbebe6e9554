"""Calls to a C function by its address, and arrays passed by theirs.

A loop that `bayeslin.numerics.jit` caches can take the address as data.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import intrinsic

from bayeslin.numerics.jit import inline
from bayeslin.numerics.rows import Array

DOUBLES = types.CPointer(types.float64)


@intrinsic
def call(_context: Any, address: Any, values: Any) -> Any:
    """Call a function with integers and pointers to arrays' data, and drop what it returns."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        passed = [builder.extract_value(arguments[1], j) for j in range(len(values))]
        for j, own in enumerate(values):
            if isinstance(own, types.Array):
                passed[j] = context.make_array(own)(context, builder, passed[j]).data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), passed)
        return context.get_dummy_value()

    return types.void(address, values), generate


def address_table(arrays: list[Array]) -> Array:
    """Give a row (address, height, width) for each array, which the caller must keep alive."""
    return np.array([(array.ctypes.data, *array.shape) for array in arrays], np.int64)


@intrinsic
def _pointer(_context: Any, _address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate


@inline
def array_at(table: Array, which: int) -> Array:
    """View one of the table's arrays of numbers."""
    return carray(_pointer(table[which, 0]), (table[which, 1], table[which, 2]), np.float64)


@inline
def integers_at(table: Array, which: int) -> Array:
    """View one of its arrays of integers."""
    return carray(_pointer(table[which, 0]), (table[which, 1], table[which, 2]), np.int64)


@inline
def view(buffer: Array, start: int, height: int, width: int) -> Array:
    """View part of a buffer, without the reference counting of a slice."""
    return carray(_pointer(buffer.ctypes.data + 8 * start), (height, width), np.float64)
