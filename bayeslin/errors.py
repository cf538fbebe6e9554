"""The error and the warning that users meet, and the checks of arguments that raise them."""

import difflib
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np

_filters = threading.RLock()


class BayeslinError(ValueError):
    """A problem with the data, the formula or an option. The message names the cause and fix."""


class BayeslinWarning(UserWarning):
    """The answer stands, but needs a second look. The message gives the next step."""


def warn(message: str) -> None:
    """Warn at the user's line of code."""
    package = os.path.dirname(__file__) + os.sep
    warnings.warn(message, BayeslinWarning, skip_file_prefixes=(package,))


def unused(why: str, **options: Any) -> None:
    """Refuse options that were given where they can have no effect."""
    if given := [f"{name}=" for name, value in options.items() if value is not None]:
        raise BayeslinError(f"{' and '.join(given)} would have no effect: {why}")


@contextmanager
def muted(category: type[Warning], pattern: str = "") -> Iterator[None]:
    """Ignore a library's warning. Threads take turns, since the filters are the process's."""
    with _filters, warnings.catch_warnings():
        warnings.filterwarnings("ignore", pattern, category)
        yield


def listed(values: Iterable[Any], most: int = 8) -> str:
    """Quote the first few values, and count the rest."""
    items = list(values)
    text = ", ".join(repr(item)[:80] for item in items[:most])
    return (text or "none") if len(items) <= most else f"{text} and {len(items) - most:,} more"


def suggestion(name: Any, valid: Iterable[Any], cutoff: float = 0.6) -> str:
    """Point to the closest valid name, if its similarity is at least ``cutoff``."""
    by_plain_form = {str(item).strip().casefold(): item for item in valid}
    close = difflib.get_close_matches(str(name).strip().casefold()[:200], by_plain_form, 1, cutoff)
    return f" Did you mean {by_plain_form[close[0]]!r}?" if close else ""


def choose[T](option: str, name: Any, table: Mapping[str, T]) -> T:
    """Look a name up in a table of choices."""
    if isinstance(name, str) and name in table:
        return table[name]
    raise BayeslinError(f"{option} must be one of {listed(table, 30)}; got {name!r}.")


def one_of(option: str, name: Any, valid: Iterable[str]) -> str:
    """Check a name against the valid ones."""
    return choose(option, name, {item: item for item in valid})


def whole_number(option: str, value: Any, least: int = 1) -> int:
    """Check a count."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise BayeslinError(f"{option} must be a whole number, at least {least}; got {value!r}.")
    return int(value)


def number(option: str, value: Any, low: float = 0.0, high: float = float("inf")) -> float:
    """Check a number that lies strictly between two bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        raise BayeslinError(f"{option} must be a number in ({low:g}, {high:g}); got {value!r}.")
    return float(value)


def generator(random_seed: Any) -> np.random.Generator:
    """Make a generator that can spawn others, from a seed, a generator or None."""
    try:
        return np.random.default_rng(np.random.default_rng(random_seed).integers(2**63, size=4))
    except TypeError, ValueError:
        raise BayeslinError(
            "random_seed must be a whole number that is not negative, a NumPy Generator or None; "
            f"got {random_seed!r}."
        ) from None
