"""A 4 × 4 tile of sums of products over eight lanes, held in vector registers.

Numba vectorises only an innermost loop, so sums that run over an outer one would go through memory.
It is part of the loops that `bayeslin.numerics.jit` compiles.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once_value, for_range
from numba.extending import intrinsic

TILE, LANES = 4, 8


@intrinsic
def subtract_tile(
    _context: Any, V: Any, out: Any, left: Any, right: Any, k: Any, steps: Any
) -> Any:
    """``V[out + a·far + b·near] -= Σᵢ V[left + i·far + a·near] · V[right + i·far + b·near]``.

    The sum is over i < k, for a and b below `TILE`, and ``steps`` is (far, near). Each place in
    the flat ``V`` stands for `LANES` values from there on.
    """

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        data, vector = (
            context.make_array(V)(context, builder, given[0]).data,
            ir.VectorType(ir.DoubleType(), LANES),
        )
        far, near = (builder.extract_value(given[5], j) for j in range(2))

        def at(start: Any, i: Any, b: int) -> Any:
            place = builder.add(
                builder.add(start, builder.mul(i, far)), builder.mul(near.type(b), near)
            )
            return builder.bitcast(builder.gep(data, [place]), vector.as_pointer())

        tile = {(a, b): at(given[1], far.type(a), b) for a, b in product(range(TILE), repeat=2)}
        sums = {
            key: alloca_once_value(builder, builder.load(own, align=8)) for key, own in tile.items()
        }
        with for_range(builder, given[4]) as loop:
            x, y = (
                [builder.load(at(start, loop.index, j), align=8) for j in range(TILE)]
                for start in given[2:4]
            )
            for (a, b), own in sums.items():
                term = builder.fmul(x[a], y[b], flags=["contract"])
                builder.store(builder.fsub(builder.load(own), term, flags=["contract"]), own)
        for key, own in sums.items():
            builder.store(builder.load(own), tile[key], align=8)
        return context.get_dummy_value()

    return types.void(V, out, left, right, k, steps), generate
