"""From a generalised linear model's options and rows to its log posterior."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from bayeslin import limits
from bayeslin.core.statistics import Statistics, summarise
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.design.design import Design
from bayeslin.design.predictors import list_columns
from bayeslin.design.response import Support
from bayeslin.errors import BayeslinError, choose, one_of, unused
from bayeslin.families import FAMILIES, Family, made
from bayeslin.families.family import Recipe
from bayeslin.families.links import Link
from bayeslin.models.glm import (
    family_priors,
    group_priors,
)
from bayeslin.models.glm.fitted_defaults import fit_defaults
from bayeslin.models.glm.initial_defaults import initialize_defaults
from bayeslin.models.glm.smooth_priors import smooth_blocks, with_priors
from bayeslin.models.glm.story import story
from bayeslin.models.model import Model
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array
from bayeslin.priors.assignment import Assigned, SlopePrior, assign_priors, written_blocks
from bayeslin.priors.blocks import Block
from bayeslin.priors.defaults import Defaults, joint_prior
from bayeslin.priors.groups import GroupBlock
from bayeslin.priors.horseshoe import horseshoe_blocks
from bayeslin.priors.ridge import build_ridge_blocks
from bayeslin.priors.scales import Line, Scale
from bayeslin.priors.values import (
    LKJ,
    Horseshoe,
    Laplace,
    Normal,
    PositivePrior,
    Prior,
    Ridge,
)
from bayeslin.results.point import PointFit
from bayeslin.storage.migrations import migrate_defaults
from bayeslin.storage.schema import DEFAULTS, pack, unpack

type WeightPriors = SlopePrior | Mapping[str, SlopePrior] | None
type Positive = float | PositivePrior | None
type GroupSd = Positive | Mapping[str, Positive]
type GroupCor = float | LKJ | Mapping[str, float | LKJ] | None


class Statement(Model):
    """The part of `GLM` that states the model: its family, its priors and their `target`."""

    _exclusive: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "prior": ("alpha",),
        "alpha": ("prior",),
        "sigma": ("beta",),
        "beta": ("sigma",),
    }
    _family_name: ClassVar[str | None] = None
    _takes_groups = True
    _newer_options = ("group_sd", "group_cor", "smooth_sd", "zeros")
    statistics: Statistics
    defaults: Defaults

    @property
    def family(self) -> str:
        """The name of the response distribution."""
        return self._family_name or self.options["family"]

    @property
    def link(self) -> str:
        """The name of the link."""
        return self._link.name

    @property
    def _link(self) -> Link:
        return self._family.link(self.options.get("link"))

    @property
    def _family(self) -> Family:
        """The family as the options wrap it."""
        zeros = self.options.get("zeros")
        zeros = None if zeros is None else one_of("zeros", zeros, ["inflated", "hurdle"])
        return made(Recipe(choose("family", self.family, FAMILIES).name, zeros))

    def _wrapped(self, design: Design) -> Family:
        """Return the family as the rows and the formula need it."""
        family, varying = self._family, tuple(design.formula.parameters[1:])
        classes = len(design.labels or ()) if family.for_classes else 0
        return made(
            Recipe(family.name, family.zeros, "censored" in design.vectors, classes, varying)
        )

    @property
    def _support(self) -> Support:
        support = self._family.support
        if self.options.get("event") is not None and support.classes != "two":
            raise BayeslinError("event= is for a response with two labels.")
        return support

    @property
    def _roles(self) -> tuple[str, ...]:
        if self._family.contrasts:  # an offset common to all classes would cancel
            return ("weights",)
        return ("weights", "offset", "censored", *["trials"] * self._family.support.up_to_trials)

    @property
    def _known_noise(self) -> str | None:
        given = self._given_scales.get("sigma")
        if isinstance(given, str) and not (self._family.conjugate and not self._family.mean):
            raise BayeslinError("Only the Gaussian family takes a known sigma for each row.")
        return given if isinstance(given, str) else None

    def _check_design(self, design: Design) -> None:
        super()._check_design(design)
        copies = len(design.labels or ()) - 1 if self._family.contrasts else 1
        if copies * len(design.names) <= limits.DENSE_WEIGHTS.most:
            return
        vars(model := object.__new__(type(self))).update(options=self.options, data=Data(design))
        has_closed_form = self._wrapped(design).conjugate and not (design.groups or design.smooths)
        if not (has_closed_form or model._has_sparse_prior):
            columns = design.dense if model._indexed else design.names
            limits.DENSE_WEIGHTS.check(copies * len(columns), "The model")

    def _summariser(self, data: Data) -> Callable[[Any], Statistics]:
        family, design = self._wrapped(data.design), data.design
        if "sigma" in design.vectors and not family.conjugate:
            raise BayeslinError(
                "A known sigma for each row goes with no censored= or formula for it."
            )
        return partial(summarise, family, self._link, len(data.parts) + len(data.pieces))

    def _merge(self, summaries: list[Statistics]) -> Statistics:
        return Statistics.merge(summaries)

    def _measure(self) -> Defaults:
        family, indexed = self._wrapped(self.data.design), bool(self._indexed)
        return initialize_defaults(self.statistics, family, self._link, self.data, indexed)

    @property
    def _indexed(self) -> slice | None:
        """The columns of a factor with many levels, if the priors let it be fitted by index."""
        if not (span := self.data.design.indexed):
            return None
        first, *others = dict.fromkeys(self._assigned[span])
        normal = isinstance(first, str | Ridge) or (isinstance(first, Normal) and not first.mu)
        return span if normal and not (others or self._has_sparse_prior) else None

    @property
    def _has_sparse_prior(self) -> bool:
        return any(isinstance(prior, Horseshoe | Laplace) for prior in self._assigned)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"defaults": vars(self).get("target", self._first).defaults}

    def _check_options(self) -> None:
        family_priors.check_names(self._family, self._given_scales)
        target = self._first
        group_priors.check_groups(target)
        for scale in target.free:
            if not scale.prior.proper and (scale in target.prior.free or not scale.exponent):
                raise BayeslinError(
                    f"A flat prior on {scale.name} leaves the posterior improper, since the "
                    "likelihood levels off as it grows. Give it a proper prior, such as bl.Gamma."
                )
        for block in target.prior.blocks:
            if block.scale and block.scale.free and not len(block.columns):
                raise BayeslinError(
                    f"{block.scale.name} cannot be learned, because the model has no slopes."
                )
        prior = target.prior
        if prior.sparse and target.groups:
            raise BayeslinError(
                "bl.Laplace and bl.Horseshoe do not go with group effects such as (1 | g). Shrink "
                "the slopes by a learned alpha= or by bl.StudentT, or write the group as C(g)."
            )
        if self._family.contrasts and (prior.heavy.any() or prior.sparse or prior.location.any()):
            raise BayeslinError(
                "Weights that sum to zero over the classes take only Normal priors with mean 0, or "
                "flat ones: any other would depend on the order of the labels."
            )

    def _check_used(self) -> None:
        slopes = self.data.design.plain_spans[0].stop - self.data.design.formula.intercept
        if not slopes and self.options["intercept_prior"] is None:
            why = "the model has no slopes. For the intercept, give intercept_prior=."
            unused(why, prior=self.options["prior"], alpha=self.options["alpha"])

    @property
    def _given_scales(self) -> dict[str, Any]:
        given = self.options.get("family_priors") or {}
        if not isinstance(given, Mapping):
            raise BayeslinError(
                "family_priors must be a dict, as in {'dispersion': bl.Gamma(2, 1)}."
            )
        given = {
            **given,
            **{name: self.options.get(name, given.get(name)) for name in ("sigma", "beta")},
        }
        return {name: value for name, value in given.items() if value is not None}

    @cached_property
    def _alpha(self) -> Scale | None:
        alpha = self.options["alpha"]
        return None if alpha is None else Scale("alpha", alpha, "alpha", exponent=1.0)

    @cached_property
    def _assigned(self) -> list[Assigned]:
        """The prior of each of the first predictor's weights, but for the smooths'."""
        design, options = self.data.design, self.options
        family, plain = self._wrapped(design), design.main[design.plain_spans[0]]
        first = family_priors.intercept_prior(
            family, design, self._given_scales, options["intercept_prior"]
        )
        names, terms = [c.name for c in plain], [c.term for c in plain]
        return assign_priors(
            names, terms, design.formula.intercept, options["prior"], self._alpha, first
        )

    def _blocks(self, defaults: Defaults) -> list[Block]:
        """Return the blocks that the user asked for. The other weights get the defaults."""
        design = self.data.design
        return [
            *written_blocks(self._assigned, self._alpha),
            *family_priors.blocks(design, self._given_scales),
            *smooth_blocks(design, defaults, self.options.get("smooth_sd")),
            *build_ridge_blocks(self._assigned, defaults),
            *horseshoe_blocks(self._assigned, defaults, self._link.noise),
        ]

    def _under(self, defaults: Defaults, sparse: bool = True) -> Target[Data]:
        """Build the target. Unless ``sparse``, the default prior replaces any sparse one."""
        family = self._wrapped(design := self.data.design)
        blocks = [b for b in self._blocks(defaults) if sparse or not (b.slab or b.kinked)]
        return Target(
            family=family,
            link=self._link,
            classes=len(design.labels or ()),
            data=self.data,
            statistics=self.statistics,
            prior=joint_prior(blocks, defaults, list_columns(design)),
            scales=family_priors.scales(family, self._given_scales, defaults),
            defaults=defaults,
            groups=self._groups(
                defaults, self.options.get("group_sd"), self.options.get("group_cor")
            ),
        )

    def _groups(self, defaults: Defaults, sd: GroupSd, cor: GroupCor) -> tuple[GroupBlock, ...]:
        return group_priors.group_blocks(self.data.design, self._link, defaults, sd, cor)

    @cached_property
    def _likelihood(self) -> Target[Data]:
        """The target with no priors. Of ``group_sd`` and ``group_cor``, only known values stay."""
        for smooth in self.data.design.smooths:
            raise BayeslinError(
                f"{smooth.term} has no maximum-likelihood estimate, since its penalty is a prior. "
                "Use find_MAP(), or a fixed basis such as ns(x, df=5)."
            )

        def known(given: Any) -> Any:
            if isinstance(given, Mapping):
                return {key: known(value) for key, value in given.items()}
            return None if isinstance(given, Prior) else given

        given = (known(self.options.get(name)) for name in ("group_sd", "group_cor"))
        return replace(self._first.without_priors(), groups=self._groups(self.defaults, *given))

    @cached_property
    def _first(self) -> Target[Data]:
        """The target before the default priors are fitted."""
        return self._under(self.defaults)

    @cached_property
    def target(self) -> Target[Data]:
        """The log posterior that the fitting methods work on."""
        if (first := self._first).defaults.modes is not None:
            return first
        with working():
            if not first.prior.sparse:
                return fit_defaults(first, self._under)
            # With a column for each row all leverages are 1, as the initial defaults assume.
            defaults, build = self.defaults, partial(self._under, sparse=False)
            if first.prior.size < self.statistics.rows and not first.family.conjugate:
                defaults = fit_defaults(build(defaults), build).defaults
            repeats = first.repeats if first.noise and first.noise.free else 0.0
            return self._under(replace(defaults, repeats=repeats, modes=np.zeros((0, 0))))

    @property
    def default_slopes_per_case(self) -> float:
        prior, design = self._first.prior, self.data.design
        count = prior.default[design.formula.intercept : design.plain_spans[0].stop].sum()
        cases = max(self.defaults.cases, self.n_copies)
        return float(count * self._first.layout.contrasts.shape[1] / cases)

    def _story(self) -> list[Line]:
        defaults = {s.name for s in self._first.scales if s.declared not in self._given_scales}
        defaults |= {
            f"smooth_sd[{smooth.label}]"
            for smooth, given in with_priors(self.data.design, self.options.get("smooth_sd"))
            if given is None
        }
        return story(self.target, defaults)

    def _target_of(self, fit: PointFit) -> Target[Data]:
        return self._likelihood if fit.estimator == "MLE" else self.target

    def _arrays(self) -> dict[str, Array]:
        return pack(DEFAULTS, self.target.defaults)

    def _restore(self, arrays: Mapping[str, Array]) -> None:
        arrays = migrate_defaults(arrays, list_columns(self.data.design))
        self._set(defaults=Defaults(**unpack(DEFAULTS, arrays)))
