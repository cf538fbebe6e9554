"""How Numba compiles this package: cached on disk, free of the GIL, IEEE at the edges."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event, sigutils
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.extending import register_jitable

from bayeslin.numerics.parallel import print_notice_once

# Reassociation lets a sum over rows vectorise. NaN and infinity keep their meaning.
_LOOP: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}


class _CompileListener(event.Listener):
    """Prints a notice when Numba first compiles a function of this package."""

    def on_start(self, started: Any) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("bayeslin."):
            print_notice_once("Compiling bayeslin's kernels; later runs load them from the cache.")

    def on_end(self, _ended: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())


class _FaultTolerantCache(FunctionCache):
    """Numba's disk cache, except that a failed read is a miss and a failed write is skipped.

    A corrupt pickle can raise any exception. Either failure resets the function's index, so that
    it lists no invalid file and the next write can succeed.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            self.flush()

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()


def compiled_sources() -> dict[Path, bytes]:
    """Read the files that hold compiled code: this one, and those that name it."""
    here = Path(__file__)
    sources = {path: path.read_bytes() for path in sorted(here.parents[1].rglob("*.py"))}
    return {path: text for path, text in sources.items() if b"numerics.jit" in text or path == here}


@cache
def _fingerprint() -> str:
    return hashlib.sha256(b"".join(compiled_sources().values())).hexdigest()[:12]


def _add_cache_key(function: Callable[..., Any], variant: str | None) -> None:
    """Set ``function.__qualname__``, from which Numba derives the cache's file names.

    Numba watches only the function's own file, and so would keep a callee's old code: the key
    covers all compiled sources. ``variant`` gives each closure its own files, so that processes
    never race for one index. A digest keeps the paths short, as Windows allows 260 characters.
    """
    key = f"{function.__qualname__} {variant} {_fingerprint()}"
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def _enable_cache(dispatcher: Any, function: Callable[..., Any]) -> Any:
    """Do what ``cache=True`` does, with a `_FaultTolerantCache`."""
    with suppress(RuntimeError):  # no writable cache directory, as in a read-only install
        dispatcher._cache = _FaultTolerantCache(function)
    return dispatcher


def compiled(function: Callable[..., Any], variant: str | None = None, **options: Any) -> Any:
    """Compile a loop that Python calls. ``variant`` names what it closes over."""
    _add_cache_key(function, variant)
    return _enable_cache(numba.njit(nogil=True, **_LOOP | options)(function), function)


def compiled_lean(function: Callable[..., Any], variant: str | None = None) -> Any:
    """Compile a loop that allocates nothing, so that its slices need no reference counts."""
    return compiled(function, variant, _nrt=False)


def compiled_exactly(function: Callable[..., Any]) -> Any:
    """Compile a loop whose rounding errors are part of the algorithm."""
    return compiled(function, fastmath=False)


def c_callback(signature: Any, function: Callable[..., Any], variant: str | None = None) -> Any:
    """Compile a function that is called through a pointer.

    Numba optimises a callee anew inside each of its callers, but never one behind a pointer.
    """
    _add_cache_key(function, variant)
    # numba.cfunc would compile at once, before its cache could be replaced.
    callback = CFunc(function, sigutils.normalize_signature(signature), {}, dict(_LOOP))
    _enable_cache(callback, function).compile()
    return callback


def loop[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code call a loop. From Python it stays the plain function."""
    return register_jitable(**_LOOP)(function)


def lean_loop[F: Callable[..., Any]](function: F) -> F:
    """Do the same for a loop that allocates nothing, and so need count no references."""
    return register_jitable(_nrt=False, **_LOOP)(function)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code inline a scalar formula, evaluated in the order written."""
    options = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
    return register_jitable(**options)(function)
