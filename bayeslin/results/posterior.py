"""Draws from a posterior, or from a prior."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeslin import limits
from bayeslin.errors import BayeslinError, whole_number
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array, Rows
from bayeslin.numerics.seeds import derive_generator, hash_rows, hash_values
from bayeslin.results import kfold, loo, shares
from bayeslin.results.fit import Fit
from bayeslin.results.interface import Generative, Outcomes, Predictive, Values
from bayeslin.results.intervals import Interval
from bayeslin.results.passes import (
    decode,
    label_array,
    map_rows,
    new_rows,
    obs_coords,
    plain_index,
)
from bayeslin.results.point import PointFit
from bayeslin.results.prediction import given_for, marked, outcome_draws, roles_for
from bayeslin.samplers.diagnostics import convergence


class PosteriorFit(Fit):
    """Draws of a model's parameters.

    Attributes
    ----------
    diagnostics : dict
        The worst R-hat and bulk ESS, and the method's own checks. Independent draws need none.
    problems : list of str
        What the diagnostics found wrong; empty if they passed.
    """

    def __init__(
        self,
        model: Predictive,
        method: str,
        values: Values,
        shape: tuple[int, ...],
        stats: Mapping[str, Array] | None = None,
        diagnostics: Mapping[str, Any] | None = None,
        problems: Sequence[str] = (),
    ) -> None:
        super().__init__(model, method, values, shape)
        self._stats, self.diagnostics = dict(stats or {}), dict(diagnostics or {})
        self.problems = list(problems)

    @property
    def is_prior(self) -> bool:
        """Whether the draws are from the prior."""
        return self.method == "prior"

    def thinned(self, draws: int) -> PosteriorFit:
        """Return at most so many evenly spaced draws, as one chain."""
        count = min(whole_number("draws", draws), self.size)
        values = {k: v[np.arange(count) * self.size // count] for k, v in self.values.items()}
        return PosteriorFit(self.model, self.method, values, (1, count))

    def require_posterior(self, what: str) -> None:
        """Refuse draws from the prior."""
        if self.is_prior:
            raise BayeslinError(
                f"{what} needs a posterior, and these are prior draws. Use sample()."
            )

    @cached_property
    def map(self) -> PointFit:
        """The posterior mode, found at first use."""
        self.require_posterior("The MAP")
        return self.model.quiet_mode()

    @property
    def _exact(self) -> Outcomes | None:
        if isinstance(self.model, Generative) and not self.is_prior:
            return self.model.exact_predictive()
        return None

    def summary(
        self,
        var_names: str | Sequence[str] | None = None,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        *,
        exp: bool = False,
        reference: Any = None,
    ) -> pd.DataFrame:
        """Return ArviZ's summary, unrounded, of variables, terms or coefficients.

        ``exp=True`` gives the ratios that the table's corner names, and puts their ``median``
        first. Unlike their mean, it turns into its reciprocal when a predictor or the event is
        recoded. With several classes, ``reference`` is the one to measure the others against.

        Examples
        --------
        >>> post = bl.LogisticRegression("sex ~ body_mass_g + species", penguins).sample()
        >>> list(post.summary(ci_prob=0.9).columns[:4])
        ['mean', 'sd', 'eti90_lb', 'eti90_ub']
        """
        if reference is not None:
            return self.against(reference).summary(var_names, ci_prob, ci_kind, exp=exp)
        interval, ratio = Interval.of(ci_prob, ci_kind), self.ratio if exp else None
        flat = (
            self.exponentiate(self.flat(self.ratios(var_names))) if exp else self.shown(var_names)
        )
        draws, bound = flat.to_numpy(), f"{interval.kind}{int(100 * interval.prob)}"
        columns = {"median": np.median(draws, axis=0)} if exp else {}
        columns |= {"mean": draws.mean(axis=0), "sd": flat.std().to_numpy()}
        columns[f"{bound}_lb"], columns[f"{bound}_ub"] = interval.bounds(draws.T)
        columns |= convergence(draws.reshape(*self.shape, -1), interval.tails[0])
        return pd.DataFrame(columns, flat.columns).rename_axis(columns=ratio)

    def _groups(self) -> dict[str, xr.Dataset]:
        params = self.for_arviz(self.shape).assign_attrs(
            inference_library="bayeslin", method=self.method
        )
        groups = {"prior" if self.is_prior else "posterior": params}
        if self._stats:
            stats = {name: (("chain", "draw"), array) for name, array in self._stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, params[["chain", "draw"]].coords)
        return groups

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, the sampler's statistics and the response ``y``, in ArviZ's schema."""
        return self.to_idata()

    def to_idata(
        self,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        prior: bool = False,
        random_seed: Any = None,
        *,
        log_prior: bool = False,
        prior_predictive: bool = False,
    ) -> xr.DataTree:
        """Return `idata` with the large groups that are asked for.

        A class is stored as its position among the labels. With frequency weights, the log
        likelihood is that of one copy of each row, and ``constant_data`` has the weights.
        ``az.psense_summary`` needs ``log_prior`` and ``log_likelihood``.
        """
        groups, data, rng = self._groups(), self.model.data, self._make_generator(random_seed)
        if not self.is_prior:
            groups["posterior"].update(self.model.pymc_variables(groups["posterior"]))
        predicting = {}
        if prior or prior_predictive:
            before = self if self.is_prior else self.model.sample_prior(*self.shape[::-1], rng)
            groups["prior"] = before.for_arviz(self.shape)
            predicting = {"prior_predictive": before} if prior_predictive else {}
        if posterior_predictive:
            predicting["prior_predictive" if self.is_prior else "posterior_predictive"] = self
        if log_prior:
            groups["log_prior"] = self.model.log_prior(self)
        if log_likelihood or predicting or (data.parts and not data.lazy):
            table, rows, _ = data.whole()
            index = plain_index(table.index)
            y = rows.y.astype(int if self.model.labels or data.design.support.whole else float)
            groups["observed_data"] = xr.Dataset({"y": ("obs", y)}, obs_coords(index))
            if (rows.frequency != 1).any():
                weights = {"weights": ("obs", rows.frequency.copy())}
                groups["constant_data"] = xr.Dataset(weights, obs_coords(index))
            if log_likelihood:
                limits.ARRAY_CELLS.check(len(rows) * self.size, "The log likelihood")
                values = map_rows(self.outcomes.log_likelihood, rows, self.width)
                groups["log_likelihood"] = self._by_draw(values, index).to_dataset(name="y")
            for name, fit in predicting.items():
                limits.ARRAY_CELLS.check(len(rows) * self.size, "The predictive draws")
                values = self._simulate(fit.outcomes, rows, rng)
                values = values.astype(y.dtype) if values.max() < 2**62 else values
                groups[name] = self._by_draw(values, index).to_dataset(name="y")
        return xr.DataTree.from_dict(groups)

    def _by_draw(self, values: Array, index: pd.Index) -> xr.DataArray:
        dims = ("chain", "draw", "obs", "label")[: values.ndim + 1]
        values = np.moveaxis(values, -1, 0).reshape(*self.shape, *values.shape[:-1])
        coords = dict(zip(dims, map(np.arange, self.shape), strict=False))
        if "label" in dims:
            coords["label"] = label_array(self.model.labels)
        return xr.DataArray(values, coords, dims).assign_coords(obs_coords(index))

    def _make_generator(self, random_seed: Any) -> np.random.Generator:
        """Mix the draws into ``random_seed``. They identify a fit that has no rows too."""
        return derive_generator(random_seed, "predictive", hash_values(self.values))

    def _simulate(self, outcomes: Outcomes, rows: Rows, rng: np.random.Generator) -> Array:
        drawn, rng = np.empty((len(rows), self.size)), derive_generator(rng, hash_rows(rows))

        def fill(task: tuple[slice, np.random.Generator]) -> None:
            some, own = task
            u = np.maximum(own.random((some.stop - some.start, self.size)), 2**-54)
            with np.errstate(all="ignore"):
                drawn[some] = outcome_draws(outcomes, rows[some], u)

        parts = slices(len(rows), 200_000 // self.width)
        thread_map(fill, list(zip(parts, rng.spawn(len(parts)), strict=True)), "Drawing")
        return drawn

    def predict_draws(
        self,
        data: Any = None,
        kind: str = "mean",
        random_seed: Any = None,
        *,
        offset: Any = None,
        trials: Any = None,
        groups: str = "fitted",
    ) -> xr.DataArray:
        """Return every draw of what `predict` summarises, over ``chain``, ``draw`` and ``obs``.

        A binary outcome is 1 for the event; one of several classes is its label. In each draw, the
        rows of one new group share its weights.
        """
        name, (kind, view) = kind, self._kind(kind)
        given = given_for(kind, self.model.data.design, offset, trials)
        own = self.under(groups).model.data
        index, stretches = new_rows(own, data, roles_for(kind), given)
        by_label = self.model.by_label
        width = self.width if by_label and kind != "observation" else self.size
        limits.ARRAY_CELLS.check(len(index) * width, f"{self.size:,} draws of {len(index):,} rows")
        rng, parts, new = self._make_generator(random_seed), [], []
        outcomes = (view(self.outcomes) if view else self.outcomes).apart(rng)
        for rows in stretches:
            new.append(rows.unseen)
            if kind == "observation":
                parts.append(self._simulate(outcomes, rows, rng))
            else:
                parts.append(map_rows(getattr(outcomes, kind), rows, self.width))
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if kind == "observation" and by_label:
            values = decode(values, self.model.labels)
        return marked(self._by_draw(values, index).rename(name), own.design, np.concatenate(new))

    def loo(self, refit: bool = True, *, budget: float | None = None) -> Any:
        """Estimate leave-one-out predictive accuracy by Pareto-smoothed importance sampling.

        Returns ArviZ's ``ELPDDataLOO``, computed in row blocks. A row of weight 3 counts as three
        rows, of which one is left out at a time, and has three entries in ``elpd_i``. With group
        effects it is still rows that are left out, not groups.

        Parameters
        ----------
        refit : bool
            Refit the model without each row where importance sampling fails, or which has a part in
            the default prior that matters. Those rows get a
            ``pareto_k`` of 0, and ``n_refits`` counts them. False gives ArviZ's value.
        budget : float, default 30
            About how many seconds the refits may take. The model's size turns that into a number of
            refits, so the result is the same on any machine. Rows that are left get a warning.
        """
        self.require_posterior("loo()")
        return loo.estimate(self, loo.seconds_for(refit, budget))

    def kfold(self, k: int = 10, by: Any = None, random_seed: Any = 0) -> Any:
        """Cross-validate by refitting, with default priors set anew. Returns a record like `loo`'s.

        ``by``, a column of the model or a value for each row, leaves out whole groups. With fewer
        than ``k`` of them, each is a fold. One seed gives all models of a table the same folds.

        Examples
        --------
        >>> post = bl.LinearRegression("body_mass_g ~ sex + (1 | island)", penguins).sample()
        >>> post.kfold(by="island").n_folds
        3
        """
        self.require_posterior("kfold()")
        return kfold.estimate(self, k, by, random_seed)

    def r2(
        self, ci_prob: float | None = None, ci_kind: str | None = None, *, groups: str = "fitted"
    ) -> pd.DataFrame:
        """Summarise Bayesian R²: the variance of the fitted means over that plus the noise's.

        Each binomial trial counts as an outcome of its own. An offset explains nothing: all rows
        are taken at the mean exposure, or at the mean offset if the link is not a log. An ordered
        class counts as its index. ``groups="none"`` gives the share of the same total that ``w``
        explains alone.
        """
        return Interval.of(ci_prob, ci_kind).table(shares.r2(self, groups)[None], pd.Index(["R²"]))

    def icc(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """Summarise each grouping's intraclass correlation: its share of the variance ``w`` leaves.

        It is on the scale of the linear predictor. Varying slopes count by their mean over rows.

        Examples
        --------
        >>> post = bl.LinearRegression("body_mass_g ~ sex + (1 | island)", penguins).sample()
        >>> list(post.icc().index)
        ['island']
        """
        groups = pd.Index(list(self.model.group_variables), name="group")
        return Interval.of(ci_prob, ci_kind).table(shares.icc(self), groups)

    def record(self) -> tuple[dict[str, Any], dict[str, Array], dict[str, xr.Dataset]]:
        entry: dict[str, Any] = {}
        arrays: dict[str, Array] = {}
        with suppress(BayeslinError):  # draws are worth saving even where there is no mode
            entry, arrays, _ = self.map.record()
        own = {"method": self.method, "diagnostics": self.diagnostics, "problems": self.problems}
        return entry | {"draws": own}, arrays, self._groups()

    @classmethod
    def from_record(
        cls,
        model: Predictive,
        record: Mapping[str, Any],
        arrays: Mapping[str, Array],
        groups: Mapping[str, xr.Dataset],
    ) -> PosteriorFit:
        """Undo `record`."""
        own = record["draws"]
        params = groups["prior" if own["method"] == "prior" else "posterior"]
        values = {str(k): v.values.reshape(-1, *v.shape[2:]) for k, v in params.data_vars.items()}
        stats = {str(k): v.values for k, v in groups.get("sample_stats", {}).items()}
        shape = (params.sizes["chain"], params.sizes["draw"])
        diagnostics = {str(name): float(value) for name, value in own["diagnostics"].items()}
        fit = cls(
            model,
            str(own["method"]),
            values,
            shape,
            stats,
            diagnostics,
            [*map(str, own["problems"])],
        )
        if "point" in record:
            fit.map = PointFit.from_record(model, record, arrays)
        return fit

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "idata"}

    @property
    def _facts(self) -> dict[str, str]:
        figures = ", ".join(f"{name} {value:.4g}" for name, value in self.diagnostics.items())
        verdict = f"passed ({figures or 'independent draws'})"
        if self.method == "laplace":
            verdict = "none: this is a Gaussian approximation"
        return {
            "draws": f"{self.shape[0]} chains × {self.shape[1]:,}, by {self.method}",
            "diagnostics": "FAILED. " + " ".join(self.problems) if self.problems else verdict,
        }

    def _brief(self) -> pd.DataFrame:
        flat = self.shown()
        table = Interval.of(None, None).table(flat.to_numpy().T, flat.columns)
        return table.rename(columns={"estimate": "mean"})
