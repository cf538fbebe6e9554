"""Row blocks, the threads that work through them, and the progress bar."""

import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController
from tqdm.std import TqdmDefaultWriteLock, tqdm

_cores: ContextVar[int | None] = ContextVar("cores", default=None)
_show_progress: ContextVar[bool] = ContextVar("show_progress", default=True)
_blas_held: ContextVar[bool] = ContextVar("blas_held", default=False)
_blas, _waking = cache(ThreadpoolController), threading.Lock()
_printed_notices: set[str] = set()


def cores() -> int:
    """Return how many threads the current work may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return _cores.get() or min(len(affinity(0)) if affinity else os.cpu_count() or 1, 8)


@cache
def _keep_freed_memory() -> None:
    """Free one large block, after which glibc stops returning smaller ones to the system.

    Otherwise each fit faults its temporary arrays in anew, which is a sixth of a small fit.
    """
    np.empty(2**24, np.uint8)


def wake_jax(arviz: bool = False) -> None:
    """Finish importing JAX, if ArviZ has registered it lazily. ``arviz`` imports that first.

    SciPy and Matplotlib would else do so by asking whether an array is JAX's. That fails in two
    threads at once, and draws from NumPy's global generator. ArviZ's own import may do so too.
    """
    with _waking:
        arviz = arviz and "arviz_base" not in sys.modules
        if arviz or type(sys.modules.get("jax")).__name__ == "_LazyModule":
            state = np.random.get_state()  # noqa: NPY002
            if arviz:
                import arviz_base  # noqa: F401
            getattr(sys.modules.get("jax"), "Array", None)
            np.random.set_state(state)  # noqa: NPY002


@contextmanager
def working(cores: int | None = None, progressbar: bool | None = None) -> Iterator[None]:
    """Set the threads and the progress bar for some work.

    BLAS is held to one thread, since the threads here are over blocks. That limit is the whole
    process's, and only the thread that set it can lift it, so only the main thread sets it.
    """
    _keep_freed_memory()
    wake_jax()
    with ExitStack() as stack:
        if not _blas_held.get() and threading.current_thread() is threading.main_thread():
            stack.enter_context(_blas().limit(limits=1, user_api="blas"))
            stack.callback(_blas_held.reset, _blas_held.set(True))
        stack.callback(_cores.reset, _cores.set(cores or _cores.get()))
        if progressbar is not None:
            stack.callback(_show_progress.reset, _show_progress.set(progressbar))
        yield


def _is_progress_enabled() -> bool:
    """Return whether to report progress. ``sys.stderr`` is None under pythonw and in services."""
    return _show_progress.get() and sys.stderr is not None


class _ProgressBar(tqdm):
    """A tqdm bar that leaves no monitor thread and no multiprocessing lock in the process.

    Creating that lock fixes the start method, so a later ``set_start_method`` would raise.
    """

    monitor_interval = 0


_ProgressBar.set_lock(TqdmDefaultWriteLock.th_lock)


class Progress:
    """A progress bar that comes into being only if the work outlasts two seconds."""

    def __init__(self, total: int, description: str) -> None:
        self._options = {"total": total, "desc": description, "leave": False}
        self._due = time.monotonic() + (2 if _is_progress_enabled() else math.inf)
        self._bar: Any = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, done: int) -> None:
        """Report how much of the total is done."""
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() > self._due:
            self._bar = _ProgressBar(initial=done, **self._options)


def print_notice_once(text: str) -> None:
    """Print ``text`` to stderr at most once in a process, unless progress is hidden."""
    if _is_progress_enabled() and text not in _printed_notices:
        _printed_notices.add(text)
        print(text, file=sys.stderr, flush=True)


def slices(stop: int, size: int, start: int = 0) -> list[slice]:
    """Cut a range into slices of a given size."""
    size = max(size, 1)
    return [slice(i, min(i + size, stop)) for i in range(start, stop, size)]


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """Keep the threads, which take longer to start than a small pass. A fork gets its own."""
    return ThreadPoolExecutor(64, "bayeslin")


def thread_map[A, B](
    function: Callable[[A], B], tasks: Sequence[A], description: str = "Working"
) -> list[B]:
    """Apply a function to tasks that release the GIL. Results keep the order of the tasks."""
    if len(tasks) < 2:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting, threads = deque(enumerate(tasks)), min(cores(), len(tasks))

    def work(bar: Progress | None = None) -> None:
        try:
            while True:
                try:
                    place, task = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(task)
                if bar:
                    bar.show(place + 1)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others finish only what they hold

    with working(), Progress(len(tasks), description) as bar:
        helpers = []
        with suppress(RuntimeError):  # once the main script has ended, this thread works alone
            helpers = [
                _pool(os.getpid()).submit(copy_context().run, work) for _ in range(threads - 1)
            ]
        try:
            work(bar)
        finally:  # a helper that other work has kept waiting is no longer needed
            helpers = [helper for helper in helpers if not helper.cancel()]
            wait(helpers)
    for helper in helpers:
        helper.result()
    return results
