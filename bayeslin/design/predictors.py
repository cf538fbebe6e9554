"""Where the unpenalised columns of each linear predictor lie."""

from bayeslin.design.design import Design
from bayeslin.numerics.level_moments import Columns


def list_columns(design: Design) -> list[Columns]:
    """Return the columns of the mean's predictor, and then of each parameter's formula."""
    intercepts = [design.formula.intercept, *(() in terms for _, terms in design.formula.others)]
    return [
        Columns.from_span(span, intercept, design.indexed)
        for span, intercept in zip(design.plain_spans, intercepts, strict=True)
    ]
