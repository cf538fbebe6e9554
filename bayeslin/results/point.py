"""A point estimate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit, stdtr

from bayeslin.errors import BayeslinError, unused
from bayeslin.numerics.rows import Array
from bayeslin.results.containers import RowDataset
from bayeslin.results.fit import Fit
from bayeslin.results.groups import GroupedOutcomes
from bayeslin.results.interface import Generative, Outcomes, Predictive, Projecting, Values
from bayeslin.results.intervals import PROBABILITY, Interval, Range
from bayeslin.results.prediction import STEP, Summariser
from bayeslin.results.student_predictive import StudentPredictive
from bayeslin.storage.schema import SPREAD, pack, unpack

MOST_AXES = 2500  # parameters whose covariance is kept
_DEVIATIONS = 1000  # draws that stand for Laplace's axes, with groups or a generative model
_NEW_GROUPS = 4000  # values of a new group's weights to average over


class Spread(NamedTuple):
    """Laplace sds of the flattened parameters and, if they are few, a root of their covariance."""

    sd: Array
    root: Array | None = None

    @classmethod
    def of(cls, root: Array) -> Spread:
        """Summarise the covariance ``rootᵀ root``."""
        return cls(
            np.sqrt(np.einsum("ij,ij->j", root, root)), root if len(root.T) <= MOST_AXES else None
        )


class PointFit(Fit):
    """A MAP, maximum-likelihood or discriminant estimate.

    Attributes
    ----------
    estimator : str
        ``"MAP"``, ``"MLE"`` or ``"discriminant"``.
    notes : list of str
        Anything unusual that was done, such as holding ``alpha`` at its marginal mode.
    """

    def __init__(
        self,
        model: Predictive,
        method: str,
        values: Values,
        estimator: str,
        spread: Spread | Callable[[], Spread] | None = None,
        path: Mapping[str, Any] | None = None,
        notes: Sequence[str] = (),
        details: Mapping[str, Array] | None = None,
    ) -> None:
        super().__init__(model, method, values, ())
        self.estimator, self.notes = estimator, list(notes)
        self._spread, self._path, self._details = spread, dict(path or {}), dict(details or {})

    @property
    def spread(self) -> Spread:
        """The Laplace approximation, computed at first use."""
        if self._spread is None:
            return Spread(np.full(self.flat().shape[1], np.nan))
        if callable(self._spread):
            self._spread = self._spread()
        return self._spread

    @property
    def history(self) -> pd.DataFrame:
        """The optimiser's path, a row for each iteration.

        It has the ``log_posterior`` up to a constant, the ``distance`` that remains in posterior
        standard deviations, and the parameters. A perceptron's has its ``mistakes``.
        """
        table = pd.DataFrame({k: v for k, v in self._path.items() if k != "parameters"})
        if "parameters" in self._path:
            table = table.join(pd.DataFrame(self._path["parameters"], columns=self.flat().columns))
        return table.rename_axis("iteration")

    def summary(
        self,
        var_names: str | Sequence[str] | None = None,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        *,
        exp: bool = False,
        reference: Any = None,
    ) -> pd.DataFrame:
        """Tabulate each parameter's ``estimate`` and its ``sd`` from the curvature at the mode.

        For the MLE, ``sd`` is the usual standard error. ``ci_prob`` or ``ci_kind`` adds the
        Laplace interval, ``lower`` and ``upper``; for a positive parameter, that of its log.
        An MLE's is a confidence interval, and for least squares it is exact: Student's t for the
        weights and χ² for ``sigma``. ``exp=True`` gives the ratios that the table's corner names.
        With several classes, ``reference`` is the one to measure the others' weights against.
        """
        if reference is not None:
            return self.against(reference).summary(var_names, ci_prob, ci_kind, exp=exp)
        ratio, names = self.ratio if exp else None, self._names(var_names)
        estimates = np.concatenate([self.values[name].ravel() for name in names])
        table, shown = pd.DataFrame({"estimate": estimates}, list(chain(*names.values()))), [*names]
        if self._spread is None:
            unused("a discriminant has no intervals.", ci_prob=ci_prob, ci_kind=ci_kind)
        else:
            levels = [
                self.deviations[name].std(axis=0).ravel() for name in shown[len(self.variables()) :]
            ]
            table["sd"] = np.concatenate([self.spread.sd, *levels])
        if ci_prob is not None or ci_kind is not None:
            interval = self.adapt_interval(Interval.of(ci_prob, ci_kind))
            table["lower"], table["upper"] = self._bounds(table, interval)
            table = interval.stated(table)
        table = table.loc[self.ratios(var_names) if exp else self.chosen(var_names)]
        if exp:
            sd, table = table["sd"], self.exponentiate(table.assign(sd=0.0))
            table["sd"] = sd * table["estimate"]
            if "lower" in table:
                table[["lower", "upper"]] = np.sort(table[["lower", "upper"]])
            table.columns.name = ", ".join(filter(None, [ratio, table.columns.name]))
        return table

    def against(self, reference: Any) -> Self:
        fit = super().against(reference)
        if fit is self or self._spread is None:
            return fit
        if (moves := self._moves) is None:
            raise BayeslinError("This point fit has too many weights for reference=. Use sample().")
        k, sd = self.model.labels.index(fit.reference), self.spread.sd.copy()
        weights = {name: moves[name] for name in self.model.weight_variables}
        weights = {name: own - own[..., [k]] for name, own in weights.items()}
        if "w" in weights:
            steps = (self.axes or moves)["w"]
            indexes = self.flat().columns.get_indexer(self.chosen("w"))
            sd[indexes] = np.linalg.norm(steps - steps[..., [k]], axis=0).ravel()
        fit._spread, fit.deviations = (
            Spread(sd),
            {n: v * np.sqrt(len(v)) for n, v in weights.items()},
        )
        return fit

    def _bounds(self, table: pd.DataFrame, interval: Interval) -> Array:
        """Take the bounds on the log of a positive parameter, and on the atanh of a correlation."""
        (estimate, sd), variables = (
            table.to_numpy().T,
            [name.partition("[")[0] for name in table.index],
        )
        steps = np.outer(interval.critical_values, sd)
        positive = np.isin(variables, [*self.values.keys() - self.model.dims.keys(), "group_sd"])
        with np.errstate(all="ignore"):
            bounds = np.where(positive, estimate * np.exp(steps / estimate), estimate + steps)
            within = np.tanh(np.arctanh(estimate) + steps / (1 - estimate**2))
            share = expit(logit(estimate) + steps / (estimate * (1 - estimate)))
        shares = [name for name, own in self.model.parameters.items() if own is PROBABILITY]
        bounds = np.where(np.isin(variables, shares), share, bounds)
        if np.isfinite(interval.dof):
            factors = self._compute_sigma_factors(interval)[:, None]
            bounds = np.where(np.isin(variables, "sigma"), estimate * factors, bounds)
            bounds = np.where(np.isin(variables, "beta"), estimate / factors[::-1] ** 2, bounds)
        return np.where(np.isin(variables, "group_cor"), within, bounds)

    def adapt_interval(self, interval: Interval, kind: str = "mean") -> Interval:
        """Make an MLE's a confidence interval, or for least squares a prediction interval."""
        if self.estimator != "MLE":
            return interval
        dof = self.model.residual_dof
        if kind != "observation":
            return Interval(interval.prob, "eti", "confidence interval", dof)
        if np.isfinite(dof) and self.axes:
            return Interval(interval.prob, "eti", "prediction interval", dof)
        return interval

    @cached_property
    def deviations(self) -> Values:
        """Draws about the point, less their mean; with groups, of the weights given the scales."""
        return self.model.deviations(self, _DEVIATIONS)

    def _repeated(self, count: int) -> Values:
        return {
            name: np.broadcast_to(own, (count, *own.shape[1:])) for name, own in self.values.items()
        }

    @property
    def axes(self) -> Values:
        """One sd along each Laplace axis, in all variables but the levels' weights; if known."""
        if (root := self.spread.root) is None:
            return {}
        values = {name: self.values[name] for name in self.variables()}
        parts = np.hsplit(root, np.cumsum([own.size for own in values.values()])[:-1])
        return {
            n: own.reshape(-1, *values[n].shape[1:]) for n, own in zip(values, parts, strict=True)
        }

    @property
    def _moves(self) -> Values | None:
        """Steps whose squares add up to the covariance: the axes, or draws that stand for them."""
        data = self.model.data
        if isinstance(self.model, Generative) or (data.design.groups and (data.parts or data.lazy)):
            return {name: own / np.sqrt(_DEVIATIONS) for name, own in self.deviations.items()}
        return None if data.design.groups else self.axes or None

    def nudged(self, step: float = STEP, **asked: Any) -> Outcomes | None:
        """Bind the mode, and then the mode moved by ``step`` sds along each Laplace axis.

        Where those are not known, refuse the options that are ``asked`` for and need them.
        """
        if (moves := self._moves) is None:
            unused("this point fit has no Laplace intervals for predictions.", **asked)
            return None
        values = self._repeated(count := 1 + len(next(iter(moves.values()))))
        # Only finite differences need the groups' scales, which a larger step could invalidate.
        moves = moves | (self._draw_group_scale_moves() if step <= STEP else {})
        for name, move in moves.items():
            values[name] = np.concatenate([self.values[name], self.values[name] + step * move])
        outcomes = self.model.outcomes(values)
        if isinstance(outcomes, GroupedOutcomes):  # a new group's weights are zero, and then nudged
            return outcomes.scale_new_levels(step / np.sqrt(_DEVIATIONS) * (np.arange(count) > 0))
        return outcomes

    def _draw_group_scale_moves(self) -> Values:
        """Return `_moves` for ``group_sd`` and ``group_cor``, on which a population mean depends.

        A scale on the boundary of a singular fit has no standard error, and stays fixed.
        """
        if "group_sd" not in self.values or not (axes := self.axes):
            return {}
        sizes = np.cumsum([own[0].size for own in axes.values()])[:-1]
        has_sd = dict(zip(axes, np.split(np.isfinite(self.spread.sd), sizes), strict=True))
        z = np.random.default_rng(1).standard_normal((_DEVIATIONS, len(axes["group_sd"])))
        return {
            name: z @ np.where(has_sd[name], axes[name], 0) / np.sqrt(_DEVIATIONS)
            for name in ("group_sd", "group_cor")
            if name in axes
        }

    def spread_out(self, **asked: Any) -> Outcomes:
        return self.nudged(**asked) or self.outcomes

    def tabulate(
        self, values: Array, index: pd.Index, interval: Interval, within: Range
    ) -> pd.DataFrame:
        """Apply the delta method."""

        def sd(values: Array) -> Array:
            found = np.linalg.norm(values[:, 1:] - values[:, :1], axis=1) / STEP
            return found if values.shape[1] > 1 else np.nan * found

        interval = self.adapt_interval(interval)
        table = interval.table(values[:, :1], index)
        with np.errstate(all="ignore"):  # as for a probability of exactly 0, or no uncertainty
            centre, spread = (turned := within.forward(values))[:, 0], sd(turned)
            bounds = within.back(centre + np.outer(interval.critical_values, spread))
            table["sd"], table["p_positive"] = sd(values), stdtr(interval.dof, centre / spread)
        table["lower"], table["upper"] = np.where(table["sd"] == 0, values[:, 0], bounds)
        return table

    def summariser(self, kind: str, interval: Interval | None) -> Summariser:
        interval = interval and self.adapt_interval(interval, kind)
        plain = super().summariser(kind, interval)
        if interval is not None and kind == "observation" and np.isfinite(interval.dof):
            return replace(plain, outcomes=self._build_student_predictive(interval.dof))
        if interval is not None and kind != "observation":
            whole = None if isinstance(self.model, Generative) else self.nudged(1.0)
            plain = replace(plain, nudged=self.nudged(ci_prob=interval.prob), whole=whole)
        if not self.model.group_variables:
            return plain
        return replace(
            plain, unseen=replace(plain, outcomes=self.repeated(_NEW_GROUPS), draws=_NEW_GROUPS)
        )

    def _build_student_predictive(self, dof: float) -> StudentPredictive:
        shifted = self.nudged(1.0)
        assert shifted is not None
        variance_ratio = self.model.n_copies / dof if dof > 0 else np.nan  # unbiased over MLE
        residual_sd = self.values["sigma"].item() * np.sqrt(variance_ratio)
        return StudentPredictive(self.outcomes, shifted, len(self.axes["w"]), residual_sd, dof)

    def repeated(self, count: int) -> Outcomes:
        """Bind the point so many times over, so that new groups can differ between the copies."""
        return self.model.outcomes(self._repeated(count))

    @property
    def log_likelihood(self) -> float:
        """The log likelihood at the estimate. An MLE's has any group effects integrated out."""
        if "log_likelihood" in self._details:
            return float(self._details["log_likelihood"])
        outcomes = self.outcomes
        return float(
            sum(
                self.model.data.scan(
                    lambda rows: rows.frequency @ outcomes.log_likelihood(rows)[:, 0]
                )
            )
        )

    def geometry(self) -> xr.Dataset:
        """Show least squares as a projection, with no N × N matrix.

        Returns
        -------
        xarray.Dataset
            ``fitted``, ``residual`` and ``leverage`` (the hat matrix's diagonal) over ``obs``,
            the residual sum of squares ``rss``, and ``effective_dof``, the hat matrix's trace.
        """
        if not isinstance(self.model, Projecting):
            raise BayeslinError("geometry() is for LinearRegression.")
        leverage, residual = self.model.leverage(self), self.residuals()
        weights = self.model.data.whole().rows.frequency
        return RowDataset(
            {
                "fitted": self.predict()["estimate"],
                "residual": residual,
                "leverage": ("obs", leverage),
                "rss": weights @ residual.values**2,
                "effective_dof": weights @ leverage,
            }
        )

    def detail(self, name: str) -> Array:
        """Return something that only some kinds of fit have."""
        if name not in self._details:
            raise AttributeError(f"A fit of {type(self.model).__name__} has no {name}.")
        return self._details[name]

    @property
    def converged(self) -> bool:
        """False only for a perceptron that did not separate the classes. Other fits raise."""
        return bool(self._details.get("converged", True))

    @property
    def margin(self) -> float | xr.DataArray:
        """A support vector classifier's distance from boundary to margin, ``1 / ‖w‖``."""
        margin = self.detail("margin")
        return (
            margin.item()
            if margin.size == 1
            else xr.DataArray(margin, {"label": self.model.labels})
        )

    @property
    def support_vectors(self) -> xr.DataArray:
        """The rows of the design matrix that hold a support vector classifier's margin."""
        return self.model.design_matrix.isel(obs=self.detail("support_vectors"))

    def record(self) -> tuple[dict[str, Any], dict[str, Array], dict[str, xr.Dataset]]:
        parts = {"value": self.values, "path": self._path, "detail": self._details}
        arrays = {f"point_{kind}_{k}": v for kind, part in parts.items() for k, v in part.items()}
        if self._spread is not None:
            arrays |= pack(SPREAD, self.spread)
        entry = {"method": self.method, "estimator": self.estimator, "notes": self.notes}
        return {"point": entry}, arrays, {"posterior": self.for_arviz((1, 1))}

    @classmethod
    def from_record(
        cls, model: Predictive, record: Mapping[str, Any], arrays: Mapping[str, Array]
    ) -> PointFit:
        """Undo `record`."""

        def part(kind: str) -> dict[str, Array]:
            prefix = f"point_{kind}_"
            return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

        spread = Spread(**unpack(SPREAD, arrays)) if part("spread") else None
        entry = record["point"]
        method = str(entry["method"])
        estimator = str(entry["estimator"])
        notes = map(str, entry["notes"])
        return cls(
            model, method, part("value"), estimator, spread, part("path"), [*notes], part("detail")
        )

    @property
    def _facts(self) -> dict[str, str]:
        facts = {"fit": f"{self.estimator} by {self.method}"}
        if isinstance(self.model, Projecting) and (penalty := self.model.ridge_penalty(self)):
            facts["ridge"] = f"lambda = alpha / beta = {penalty:.4g}"
        if "margin" in self._details:
            margins = ", ".join(f"{value:.4g}" for value in self._details["margin"])
            facts["margin"] = (
                f"{margins}, on {len(self._details['support_vectors'])} support vectors"
            )
        return facts | ({"note": " ".join(self.notes)} if self.notes else {})

    def _brief(self) -> pd.DataFrame:
        return self.shown().T.set_axis(["estimate"], axis=1)
