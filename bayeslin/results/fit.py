"""What every fit can do, whether it holds one point or many draws."""

import os
from abc import ABC, abstractmethod
from copy import copy
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtri

from bayeslin import limits
from bayeslin.design.data import Data
from bayeslin.design.design import vector_column
from bayeslin.design.groups import MODES
from bayeslin.errors import BayeslinError, number, one_of, unused
from bayeslin.numerics.parallel import slices
from bayeslin.numerics.rows import Array
from bayeslin.results import metrics, smooths
from bayeslin.results.containers import RowDataset
from bayeslin.results.display import as_html, as_text
from bayeslin.results.interface import Generative, Outcomes, Values
from bayeslin.results.intervals import Interval, Range
from bayeslin.results.parameters import Parameters
from bayeslin.results.passes import label_array, map_rows, new_rows, obs_coords
from bayeslin.results.prediction import KINDS, Summariser, given_for
from bayeslin.results.quantities import Parameter, Survival, checked_times
from bayeslin.storage import netcdf
from bayeslin.tables.table import is_lazy

_FEW_CASES = 20  # for each slope, at which shrinkage can gain 0.025 a row in log score
_TIMES_PER_PASS = 32  # which bounds a block of rows × times × draws


def _check_prediction_size(training: Data, data: Any, given: dict[str, Any], row_size: int) -> None:
    """Refuse an in-memory result with too many values; each row has ``row_size`` of them."""
    if not (training.lazy if data is None else is_lazy(data)):
        row_count = len(new_rows(training, data, (), given)[0])
        limits.RESULT_CELLS.check(row_count * row_size, f"The prediction of {row_count:,} rows")


class Fit(Parameters, ABC):
    """The base of `PointFit` and `PosteriorFit`.

    Attributes
    ----------
    model
        What was fitted.
    method : str
        How.
    """

    def under(self, groups: str) -> Self:
        """Return the fit as it predicts under ``groups=``."""
        if one_of("groups", groups, MODES) == self.model.data.design.mode:
            return self
        if not self.model.group_variables:
            unused("the model has no group effects.", groups=groups)
        fit = copy(self)
        fit.model = self.model.under(groups)
        return fit

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Summarise the parameters."""

    @property
    def outcomes(self) -> Outcomes:
        """The model's outcomes under these parameter values."""
        return self.model.outcomes(self.values)

    @property
    def axes(self) -> Values:
        """For a point, one sd along each Laplace axis. Draws need none."""
        return {}

    @property
    def _exact(self) -> Outcomes | None:
        return None

    def spread_out(self, **asked: Any) -> Outcomes:
        """Return outcomes from whose draws `tabulate` can give intervals, if any are ``asked``."""
        return self.outcomes

    def adapt_interval(self, interval: Interval, kind: str = "mean") -> Interval:
        """Return the interval that this fit gives for a ``kind`` of prediction, or a parameter."""
        return interval

    def tabulate(
        self, values: Array, index: pd.Index, interval: Interval, within: Range
    ) -> pd.DataFrame:
        """Summarise quantities (rows, draws) that were computed from `spread_out`."""
        table = interval.table(values, index, within.is_ratio)
        table["p_positive"] = np.mean(values > within.is_ratio, axis=1)
        return table

    def summariser(self, kind: str, interval: Interval | None) -> Summariser:
        """Return the function from rows to estimates and bounds."""
        return Summariser(self.outcomes, self._exact, self.size, kind, interval, self.model.labels)

    def predict(
        self,
        data: Any = None,
        kind: str | None = None,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        *,
        offset: Any = None,
        trials: Any = None,
        groups: str = "fitted",
    ) -> xr.Dataset:
        """Predict, with intervals.

        Parameters
        ----------
        data : table or array, optional
            New rows; by default the training rows. A Dask table gives a lazy result.
        kind : {"mean", "observation", "linear"}, or a parameter such as "sigma"
            The mean (the default), which for a classifier or a binomial model is a probability;
            a new outcome; or the linear predictor, which is a discriminant's default.
        ci_prob, ci_kind
            The interval; by default ArviZ's ``rcParams``.
        offset, trials : array, optional
            Needed where the model was built with arrays. ``offset`` also replaces an expression.
        groups : {"fitted", "population", "new", "none"}
            Use each level's weights, and draw them for a level not seen, which the coordinate
            ``new_group`` marks; integrate the mean over the distribution of the groups; treat
            every level as not seen; or set the weights to zero.

        Returns
        -------
        xarray.Dataset
            ``estimate`` (the posterior mean), ``lower`` and ``upper`` over ``obs``, the input's
            index, and ``label`` if each class has a value. A point fit has plug-in bounds for
            ``"observation"``, and else Laplace bounds if ``ci_prob`` or ``ci_kind`` is given. An
            MLE's are confidence bounds, and for least squares those of ``"observation"`` are the
            Student-t prediction interval. An incomplete row gives NaN.

        Examples
        --------
        >>> post = bl.LinearRegression("body_mass_g ~ flipper_length_mm", penguins).sample()
        >>> round(post.predict({"flipper_length_mm": [200]})["estimate"].item(), -2)
        4200.0
        """
        kind, view = self._kind(self._default_kind if kind is None else kind)
        interval = Interval.of(ci_prob, ci_kind)
        bounded = bool(self.shape or ci_prob or ci_kind) or kind == "observation"
        given = given_for(kind, self.model.data.design, offset, trials)
        summariser = self.summariser(kind, interval if bounded else None)
        own = self.under(groups).model.data
        if self.model.by_label:
            _check_prediction_size(own, data, given, len(self.model.labels) * len(summariser.names))
        found = (summariser.through(view, None) if view else summariser).predict(own, data, given)
        if view and summariser.interval and np.isfinite(summariser.interval.dof):  # of sigma
            lower, upper = self._compute_sigma_factors(summariser.interval)
            found = found.assign(lower=lower * found["estimate"], upper=upper * found["estimate"])
        attrs = found.attrs | ({"kind": view.keywords["name"]} if view else {})
        return RowDataset(found.data_vars, found.coords, attrs)

    def _compute_sigma_factors(self, interval: Interval) -> Array:
        """Return sigma's bounds over its least-squares MLE, from N MLE² / sigma² ~ χ²(dof)."""
        return np.sqrt(self.model.n_copies / chdtri(interval.dof, interval.tails))

    def _kind(self, kind: str) -> tuple[str, partial[Parameter] | None]:
        """Check a ``kind``. A parameter is the mean of a view of the outcomes."""
        if one_of("kind", kind, [*KINDS, *self.model.parameters]) in KINDS:
            return kind, None
        return "mean", partial(Parameter, name=kind, range=self.model.parameters[kind])

    def predict_survival(
        self,
        data: Any,
        times: Any,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        *,
        offset: Any = None,
        groups: str = "fitted",
    ) -> xr.Dataset:
        """Predict P(y > t) over ``obs`` and ``time``, as `predict` does the mean.

        Examples
        --------
        >>> post = bl.GLM("body_mass_g ~ sex", penguins, "lognormal").sample()
        >>> post.predict_survival({"sex": ["male"]}, [4000, 5000])["estimate"].values.round(1)
        array([[0.7, 0.3]])
        """
        if self.model.data.design.formula.response.is_log:
            raise BayeslinError('The response is a log, not a time. Use family="lognormal".')
        times, interval = checked_times(self.model, times), Interval.of(ci_prob, ci_kind)
        summariser = self.summariser("mean", interval if self.shape or ci_prob or ci_kind else None)
        given, own = self.model.data.design.given(offset=offset), self.under(groups).model.data
        _check_prediction_size(own, data, given, len(times) * len(summariser.names))
        parts = [
            summariser.through(partial(Survival, times=batch), batch).predict(own, data, given)
            for batch in (times[span] for span in slices(len(times), _TIMES_PER_PASS))
        ]
        found = xr.concat(parts, "label", "all", "minimal", "override", join="override")
        found = found.rename(label="time")
        return RowDataset(found.data_vars, found.coords, found.attrs | {"kind": "survival"})

    @property
    def _default_kind(self) -> str:
        return "mean" if self.model.probabilistic else "linear"

    def predict_label(
        self,
        data: Any = None,
        threshold: float | None = None,
        *,
        offset: Any = None,
        groups: str = "fitted",
    ) -> xr.DataArray:
        """Predict the most probable class, in the user's own labels.

        With two classes, ``threshold`` is the probability past which the event is predicted (for a
        discriminant, the score). An incomplete row gives None, or NaN among numeric labels.
        """
        labels = self.model.labels
        if labels is None:
            raise BayeslinError("predict_label is for classifiers. Use predict().")
        if threshold is not None:
            if len(labels) > 2:
                raise BayeslinError(f"threshold= needs two classes, and there are {len(labels)}.")
            if not 0 <= number("threshold", threshold, -np.inf) <= 1 and self.model.probabilistic:
                raise BayeslinError(f"threshold must be a probability; got {threshold!r}.")
        given = self.model.data.design.given(offset=offset)
        found = self.summariser(self._default_kind, None).predict(
            self.under(groups).model.data, data, given
        )
        scores = found["estimate"]
        return xr.apply_ufunc(
            partial(metrics.labels_of, labels, self._threshold(threshold), "label" in scores.dims),
            scores,
            input_core_dims=[[dim for dim in scores.dims if dim == "label"]],
            dask="parallelized",
            output_dtypes=[object],
        ).rename("label")

    def _threshold(self, threshold: float | None) -> float | None:
        if threshold is None and self.model.event is not None:
            return 0.5 if self.model.probabilistic else None
        return threshold

    def score(
        self,
        data: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        trials: Any = None,
        censored: Any = None,
        groups: str = "fitted",
    ) -> pd.Series:
        """Score rows whose response is known; by default the training rows.

        Returns
        -------
        pandas.Series
            ``log_score``, the mean log predictive density of a row (higher is better), and
            ``rmse`` or ``accuracy``, unless rows are censored.
            A model from arrays takes ``score(X, y)``.
        """
        own: Data = self.under(groups).model.data
        given = own.design.given(
            y, weights=weights, offset=offset, trials=trials, censored=censored
        )
        if data is not None or given:
            if data is not None and (column := vector_column("weights")) in own.design.columns():
                given.setdefault(column, 1.0)
            own = Data.read(own.design, own.whole().table if data is None else data, given)
        summariser = self.summariser(self._default_kind, None)
        return metrics.score(summariser, self._threshold(None), own)

    def residuals(self, kind: str = "response", *, groups: str = "fitted") -> xr.DataArray:
        """Return each training row's outcome less its fitted mean.

        A class counts as 1 or 0. ``kind="pearson"`` divides by the outcome's standard deviation.
        """
        pearson = one_of("kind", kind, ["response", "pearson"]) == "pearson"
        estimates = self.summariser("observation" if self.model.probabilistic else "linear", None)
        part = self.under(groups).model.data.whole()
        values = map_rows(partial(metrics.residuals, estimates, pearson), part.rows, self.width)
        dims = ("obs", "label")[: values.ndim]
        result = xr.DataArray(values, obs_coords(part.table.index), dims, name="residual")
        return result.assign_coords(label=self.model.labels) if values.ndim == 2 else result

    def smooths(self) -> pd.DataFrame:
        """Tabulate each smooth's effective degrees of freedom, their limit, and its ``smooth_sd``.

        A straight line has an ``edf`` of 1. One near ``max_edf`` needs a greater ``k``.

        Examples
        --------
        >>> mode = bl.LinearRegression("body_mass_g ~ s(flipper_length_mm)", penguins).find_MAP()
        >>> mode.smooths()["edf"].between(3, 6).tolist()
        [True]
        """
        return smooths.table(self)

    def boundaries(self) -> xr.DataArray:
        """Return ``wⱼ - wᵢ`` for each pair of classes: they tie where ``(wⱼ - wᵢ)ᵀφ(x) = 0``.

        The dims are ``pair`` and ``coef``, and the class ``positive`` wins on the positive side.
        """
        labels = self.model.labels
        if labels is None or "w" not in self.values or "cutpoints" in self.values:
            raise BayeslinError(
                "Only a linear classifier has hyperplanes for boundaries. To see curved ones, use "
                "bl.plot_decision_boundary."
            )
        limits.ARRAY_CELLS.check(self.values["w"].size * (len(labels) - 1) / 2, "boundaries()")
        w, pairs = self.params["w"], list(combinations(range(len(labels)), 2))
        planes = [w]
        if "label" in w.dims:
            planes = [w.isel(label=j, drop=True) - w.isel(label=i, drop=True) for i, j in pairs]
        negative, positive = label_array(labels)[np.array(pairs).T]
        names = [f"{b} vs {a}" for a, b in zip(negative, positive, strict=True)]
        return xr.concat(planes, "pair").assign_coords(
            pair=names, negative=("pair", negative), positive=("pair", positive)
        )

    def simulate(self, label: Any = None, size: int = 100, random_seed: Any = None) -> pd.DataFrame:
        """Draw new rows from a generative classifier: of one class, or of all in their shares.

        Examples
        --------
        >>> post = bl.GaussianClassifier("species ~ body_mass_g + sex", penguins).sample()
        >>> list(post.simulate("Gentoo", size=5))
        ['species', 'body_mass_g', 'sex']
        """
        if not isinstance(self.model, Generative):
            raise BayeslinError(
                "Only GaussianClassifier models the features. For new outcomes of given rows, use "
                'predict_draws(kind="observation").'
            )
        return self.model.simulate(self.values, label, size, random_seed)

    @abstractmethod
    def record(self) -> tuple[dict[str, Any], dict[str, Array], dict[str, xr.Dataset]]:
        """Describe the fit as JSON, arrays and ArviZ groups."""

    def save(self, path: str | os.PathLike[str], data: bool = True) -> None:
        """Write one netCDF file that `bayeslin.load` and ArviZ open.

        ``data=False`` leaves the rows out, and the loaded fit still predicts. The rows of a Dask
        table are never stored. An interrupted save leaves any earlier file whole.
        """
        own: Data = self.model.data
        rows = data and bool(own.parts) and not own.lazy
        (model, model_arrays), (fit, fit_arrays, groups) = self.model.record(rows), self.record()
        if rows:
            groups["observed_data"] = xr.Dataset({"y": ("obs", own.whole().rows.y)})
        netcdf.write(path, {"model": model, "fit": fit}, model_arrays | fit_arrays, groups)

    @property
    @abstractmethod
    def _facts(self) -> dict[str, str]: ...

    @abstractmethod
    def _brief(self) -> pd.DataFrame: ...

    @property
    def _title(self) -> str:
        return f"{type(self).__name__} of {type(self.model).__name__}"

    @property
    def _all_facts(self) -> dict[str, str]:
        facts = self.model.facts | self._facts
        if self.model.data.design.smooths and self.method != "prior":
            facts["edf"] = ", ".join(f"{k} {v:.1f}" for k, v in self.smooths()["edf"].items())
        share = self.model.default_slopes_per_case
        is_posterior = self.method != "prior" and getattr(self, "estimator", "") != "MLE"
        if is_posterior and _FEW_CASES * share >= 1 and len(self.model.coords["coef"]) > 3:
            facts["hint"] = f"{1 / share:.2g} rows for each slope. To predict, use prior=bl.Ridge()"
        return facts

    def __repr__(self) -> str:
        table = self._brief().to_string(max_rows=30, float_format="{:.4g}".format)
        return f"{as_text(self._title, self._all_facts)}\n\n{table}"

    def _repr_html_(self) -> str:
        return as_html(self._title, self._all_facts, table=self._brief())
