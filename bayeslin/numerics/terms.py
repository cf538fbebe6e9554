"""Help for wrapping a density in compiled code: one that ``numerics.jit`` inlines into loops."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from numba import types
from numba.extending import intrinsic

type Terms = tuple[float, ...]


@intrinsic
def mixed_slopes(_context: Any, a: Any, first: Any, b: Any, second: Any) -> Any:
    """``a * first[3:] + b * second[3:]``: the slopes in the log scales, of two densities."""
    kind = types.Tuple([types.float64] * (len(first) - 3))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def product(at: int, j: int) -> Any:
            weight = context.cast(builder, arguments[at], signature.args[at], types.float64)
            term = builder.extract_value(arguments[at + 1], j)
            return builder.fmul(
                weight, context.cast(builder, term, signature.args[at + 1][j], types.float64)
            )

        sums = [builder.fadd(product(0, j), product(2, j)) for j in range(3, len(first))]
        return context.make_tuple(builder, kind, sums)

    return kind(a, first, b, second), generate


def named[F: Callable[..., Any]](function: F, *parts: Any) -> F:
    """Make a closure importable, under a name that says what it closes over.

    Numba finds compiled code by the pickles of such functions, which are stable only by name.
    """
    words = (
        f"{part.__module__.rpartition('.')[2]}{part.__name__}" if callable(part) else str(part)
        for part in parts
    )
    function.__name__ = function.__qualname__ = "_".join([function.__name__, *words])
    return vars(import_module(function.__module__)).setdefault(function.__name__, function)
