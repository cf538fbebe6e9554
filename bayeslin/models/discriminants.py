"""Linear discriminants: a score ``wₖᵀφ(x)`` for each class, and no probabilities."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Unpack

import numpy as np

from bayeslin.design.data import Data, RowOptions
from bayeslin.design.response import CLASSES, Support, no_rows_in
from bayeslin.errors import BayeslinError, listed, muted, number, warn, whole_number
from bayeslin.models.glm.outcomes import LinearScores
from bayeslin.models.model import Model
from bayeslin.modes.perceptron import perceptron
from bayeslin.numerics.moments import EPS, Moments, dependent_columns
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.scales import Line
from bayeslin.results.interface import Outcomes, Values
from bayeslin.results.point import PointFit


def _with_indicators(classes: int, rows: Rows) -> Moments:
    return Moments.of(rows.X, (rows.y[:, None] == np.arange(classes)).astype(float), rows.frequency)


class Discriminant(Model):
    """A classifier that predicts the class with the highest score.

    With two classes there is one score, and it is positive for the event.
    """

    probabilistic = False
    statistics: Moments
    _rule: ClassVar[str]

    @property
    def _support(self) -> Support:
        return CLASSES

    def _summariser(self, data: Data) -> Callable[[Rows], Moments]:
        return partial(_with_indicators, len(data.design.labels or ()))

    def _merge(self, summaries: list[Moments]) -> Moments:
        return Moments.merge(summaries)

    def _check_options(self) -> None:
        if self.options.get("max_iter") is not None:
            whole_number("max_iter", self.options["max_iter"])

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"w": ("coef", "label") if self.event is None else ("coef",)}

    def outcomes(self, values: Values) -> Outcomes:
        return LinearScores(values["w"])

    def _story(self) -> list[Line]:
        rule = "argmax_k w[k]'phi(x)" if self.event is None else f"{self.event!r} if w'phi(x) > 0"
        response = self.data.design.formula.response.text
        return [(response, "=", rule, ""), ("w", ":", self._rule.format(**self.options), "")]

    def _whitening(self) -> Array:
        """Return B such that Φ B has orthonormal columns. Warn of columns that add nothing."""
        if self.statistics is None:
            self.data.require_rows()
        names = self.data.design.names
        root, indicators = np.hsplit(self.statistics.raw_root, [len(names)])
        if not (present := indicators.any(axis=0)).all():
            warn(no_rows_in(self.labels or [], present))
        tied = [name for name, bad in zip(names, dependent_columns(root), strict=True) if bad]
        if tied := [name for name in tied if name != "Intercept"]:
            warn(
                f"The columns {listed(tied)} are constant, duplicated or linearly dependent, so "
                "the data do not set their separate weights. Drop the redundant ones."
            )
        norms = np.linalg.norm(root, axis=0)
        norms[norms == 0] = 1
        _, singular, Vt = np.linalg.svd(root / norms, full_matrices=False)
        kept = singular > 200 * EPS * singular[0]
        return (Vt[kept] / norms).T / singular[kept]

    def _fit(self, method: str, w: Array, **extras: Any) -> PointFit:
        """Wrap weights (coef, classes); of two classes, the event's lead over the other."""
        w = w[:, 1] - w[:, 0] if self.event is not None else w
        return PointFit(self, method, {"w": w[None]}, "discriminant", **extras)


class LeastSquaresClassifier(Discriminant):
    """Least squares on each class's indicator; with two classes, on the targets -1 and +1.

    Examples
    --------
    >>> fit = bl.LeastSquaresClassifier("species ~ bill_length_mm + body_mass_g", penguins).fit()
    >>> fit.boundaries().sizes["pair"]
    3
    """

    _rule = "least squares on the classes' indicators"

    def fit(self) -> PointFit:
        """Solve for the weights."""
        basis = self._whitening()
        X, targets = np.hsplit(self.statistics.raw_root, [len(basis)])
        return self._fit("closed_form", basis @ ((X @ basis).T @ targets))


class Perceptron(Discriminant):
    """The perceptron, run on whitened columns so that their units do not matter.

    If no weights separate the classes it warns, and returns those with the fewest mistakes.

    Parameters
    ----------
    max_iter : int
        The most passes over the rows.

    Examples
    --------
    >>> gentoo = penguins.assign(gentoo=penguins["species"] == "Gentoo")
    >>> bl.Perceptron("gentoo ~ bill_depth_mm + body_mass_g", gentoo).fit().converged
    True
    """

    _rule = "the perceptron, for at most {max_iter} passes"

    def __init__(
        self, formula: str, data: Any, *, max_iter: int = 50_000, **rows: Unpack[RowOptions]
    ) -> None:
        self._build(formula, data, rows, max_iter=whole_number("max_iter", max_iter))

    def fit(self) -> PointFit:
        """Correct the weights until no row is misclassified."""
        rows, basis, classes = self.data.whole().rows, self._whitening(), len(self.labels or ())
        with working():
            w, mistakes, inseparable = perceptron(
                rows.X @ basis,
                rows.y.astype(int),
                rows.frequency,
                classes,
                self.options["max_iter"],
            )
        notes = []
        if mistakes.min():
            cause = "the classes are not linearly separable"
            if not inseparable:
                cause = f"max_iter={len(mistakes)} passes were too few, or {cause}"
            notes = [
                f"The perceptron did not converge: {cause}. These weights misclassify "
                f"{mistakes.min():g} rows. Add basis functions, or use LogisticRegression."
            ]
            warn(notes[0])
        details = {"converged": np.array(not notes)}
        return self._fit(
            "perceptron", basis @ w, path={"mistakes": mistakes}, notes=notes, details=details
        )


class SupportVectorClassifier(Discriminant):
    """The maximum-margin hyperplane, minimising ``½‖w‖² + C Σ hinge loss``, by LIBSVM.

    The margin is in the data's own units, so use ``scale(x)`` where those differ. With more than
    two classes, each is set against the rest. The fit has ``margin`` and ``support_vectors``.

    Parameters
    ----------
    C : float
        The cost of violating the margin. A large value approaches the hard margin.
    max_iter : int
        The most iterations of the solver.

    Examples
    --------
    >>> formula = "sex ~ scale(body_mass_g) + scale(bill_depth_mm)"
    >>> bool(bl.SupportVectorClassifier(formula, penguins).fit().score()["accuracy"] > 0.85)
    True
    """

    _rule = "minimises w'w / 2 + {C:g} sum(hinge loss)"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        C: float = 1.0,
        max_iter: int = 20_000_000,
        **rows: Unpack[RowOptions],
    ) -> None:
        self._build(formula, data, rows, C=C, max_iter=whole_number("max_iter", max_iter))

    def _check_options(self) -> None:
        super()._check_options()
        number("C", self.options["C"])
        if not self.data.design.formula.intercept or len(self.data.design.names) < 2:
            raise BayeslinError("A support vector classifier needs an intercept and a feature.")

    def fit(self) -> PointFit:
        """Solve the quadratic programme."""
        from sklearn.exceptions import ConvergenceWarning  # slow to import
        from sklearn.svm import SVC

        rows, labels = self.data.whole().rows, self.labels or []
        self._whitening()
        mean = self.statistics.mean[1 : rows.X.shape[1]]
        w, support = np.zeros((rows.X.shape[1], len(labels))), []
        for k in range(self.event is not None, len(labels)):
            if np.ptp((rows.y == k).astype(int)) == 0:
                raise BayeslinError(
                    f"A margin needs rows both in and out of the class {labels[k]!r}."
                )
            # LIBSVM caches in single precision, so some data never meet the tighter tolerance.
            most = self.options["max_iter"]
            for tol, limit in ((1e-6, min(most, 50_000 + 20 * len(rows))), (1e-3, most)):
                solver = SVC(kernel="linear", C=self.options["C"], tol=tol, max_iter=limit)
                with muted(ConvergenceWarning):
                    solver.fit(rows.X[:, 1:] - mean, rows.y == k, rows.frequency)
                if not solver.fit_status_:
                    break
            else:
                raise BayeslinError(
                    f"The solver did not converge in {self.options['max_iter']:,} iterations. "
                    "Write scale(x) for columns in large units, lower C, or raise max_iter."
                )
            w[:, k] = [solver.intercept_[0] - solver.coef_[0] @ mean, *solver.coef_[0]]
            support.append(solver.support_)
        with np.errstate(divide="ignore"):
            margin = 1 / np.linalg.norm(w[1:, self.event is not None :], axis=0)
        details: dict[str, Array] = {
            "margin": margin,
            "support_vectors": np.unique(np.concatenate(support)),
        }
        return self._fit("libsvm", w, details=details)
