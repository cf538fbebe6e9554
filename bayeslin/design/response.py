"""What a response may hold: numbers within a support, or the labels of classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.errors import BayeslinError, listed
from bayeslin.formulas.expression import Expression
from bayeslin.numerics.rows import Array
from bayeslin.tables.levels import Seen, as_read
from bayeslin.tables.table import Coded, Level, plain_level


@dataclass(frozen=True)
class Support:
    """The values that a response may take. ``classes`` is None for a number."""

    description: str
    lowest: float = -np.inf
    whole: bool = False
    up_to_trials: bool = False
    classes: str | None = None
    highest: float = np.inf
    advice: str = ""

    def with_zero(self) -> Support:
        """Allow zeros too."""
        return (
            self
            if self.whole
            else replace(self, description=f"0 or {self.description}", lowest=0, advice="")
        )

    def excludes(self, y: Array, trials: Array) -> Array:
        """Mark the values outside the support."""
        outside = (y < self.lowest) | (y > self.highest)
        if self.whole:
            outside |= np.floor(y) < y
        return outside | (y > trials) if self.up_to_trials else outside


REAL = Support("a number")
POSITIVE = Support("a positive number", lowest=5e-324)
NON_NEGATIVE = Support("zero or more", lowest=0)
COUNT = Support("a count: a whole number, never negative or fractional", lowest=0, whole=True)
SUCCESSES = Support("a whole count from 0 to trials", lowest=0, whole=True, up_to_trials=True)
TWO_CLASSES = Support("one of two labels", classes="two")
CLASSES = Support("a label", classes="many")
ORDERED = Support("a label", classes="ordered")
SHARE = Support(
    "a share strictly between 0 and 1",
    lowest=5e-324,
    highest=1 - 2**-53,
    advice=' For zeros, add zeros="hurdle"; for ones, model 1 - y so. For counts out of a total, '
    'use family="beta_binomial" with trials=. Divide percentages by 100.',
)
SIDE = Support(
    "1 or True (the outcome is above y), -1 (below) or 0 (observed)",
    lowest=-1,
    whole=True,
    highest=1,
    advice=' For a status coded 1 for censored and 2 for an event, write censored="status == 1".',
)


def build_text_advice(role: str, source: Expression, value: Any) -> str:
    """Say what to write when the response or a vector holds text where numbers are needed."""
    if role != "censored" or not isinstance(value, Coded):
        hint = "; to predict labels, use a classifier" if role == "response" else ""
        return f"Convert it with pd.to_numeric{hint}."
    is_array = source.text == f"{role}="
    column, quote = ("values", "") if is_array else (source.argument_text, '"')
    levels = {as_read(level): level for level in value.levels}
    if "interval" in levels:
        return "There is no interval censoring: a row is censored on the right, the left or not."
    signs = {"right": "", "left": "- "}  # brms's labels, of which "none" is observed
    terms = [f"{signs[key]}1 * ({column} == {levels[key]!r})" for key in signs if key in levels]
    if terms or levels.keys() == {"none"}:
        return f"For these labels, write censored={quote}{' '.join(terms) or 0}{quote}."
    return (
        "Compare it with the label that marks the censored rows, not the events, as in "
        f"censored={quote}{column} == {min(value.levels, key=str, default='')!r}{quote}."
    )


def class_labels(response: Expression, seen: Seen, support: Support, event: Any) -> list[Level]:
    """Order the classes. Of two, the event comes last."""
    name, labels = response.text, seen.present
    if support.classes == "ordered":
        return _in_order(response, seen)
    if len(labels) == 1:
        only = labels[0]
        if seen.declared and len(seen.declared) == 2:
            labels = seen.declared
        elif only in (0, 1, -1):
            labels = [False, True] if isinstance(only, bool) else [min(int(only), 0), 1]
        else:
            raise BayeslinError(
                f"The response {name!r} has the one label {only!r}. Declare the classes, as in "
                f"'C({response.argument_text}, levels=[...]) ~ ...'."
            )
    if len(labels) > 2 and support.classes == "two":
        raise BayeslinError(
            f"A binary model needs two labels, but {name!r} has {len(labels):,}: {listed(labels)}. "
            "For more classes use SoftmaxRegression; for counts of successes, "
            "GLM(family='binomial', trials=...)."
        )
    if any(isinstance(label, float) for label in labels) and len(labels) > 20:
        raise BayeslinError(
            f"The response {name!r} looks continuous, with {len(labels):,} distinct values. "
            "Use LinearRegression, or cut it into classes."
        )
    if event is None:
        return sorted(labels) if set(labels) in ({0, 1}, {-1, 1}) else labels
    if plain_level(event) not in labels:
        raise BayeslinError(f"event={event!r} is not a label of {name!r}: {listed(labels)}.")
    return sorted(labels, key=lambda label: label == plain_level(event))


def _in_order(response: Expression, seen: Seen) -> list[Level]:
    """Return the declared classes, also those without rows."""
    name = response.text
    if not seen.has_order:
        raise BayeslinError(
            f"An ordinal model needs the order of {listed(seen.present)}. List them from low to "
            f"high, as in 'C({response.argument_text}, levels=[...]) ~ ...', or make the column "
            "an ordered category."
        )
    labels = seen.declared or seen.present
    limits.ORDERED_CLASSES.check(len(labels), f"The response {name!r}")
    if len(labels) < 2:
        raise BayeslinError(f"The response {name!r} has the one label {labels[0]!r}.")
    return labels


def no_rows_in(labels: list[Level], counts: Array) -> str:
    """Name the declared classes that have no rows."""
    absent = [label for label, count in zip(labels, counts, strict=True) if not count]
    return (
        f"There are no rows in the class {listed(absent)}, so the data say nothing about it but "
        "that it is rare. Leave it out of the declared levels, or add rows."
    )
