"""The response distributions of generalised linear models, a file each, and what wraps them."""

from dataclasses import replace
from functools import cache

from bayeslin.families.beta import BETA
from bayeslin.families.beta_binomial import BETA_BINOMIAL
from bayeslin.families.binomial import BERNOULLI, BINOMIAL
from bayeslin.families.categorical import CATEGORICAL
from bayeslin.families.censoring import censored
from bayeslin.families.family import Family, Recipe
from bayeslin.families.gamma import GAMMA
from bayeslin.families.gaussian import GAUSSIAN
from bayeslin.families.lognormal import LOGNORMAL
from bayeslin.families.negative_binomial import NEGATIVE_BINOMIAL
from bayeslin.families.ordinal import ORDINAL
from bayeslin.families.poisson import POISSON
from bayeslin.families.student_t import STUDENT_T
from bayeslin.families.varying import with_formulas
from bayeslin.families.weibull import WEIBULL
from bayeslin.families.zeros import with_zeros

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        GAUSSIAN,
        BERNOULLI,
        BINOMIAL,
        CATEGORICAL,
        POISSON,
        NEGATIVE_BINOMIAL,
        GAMMA,
        STUDENT_T,
        ORDINAL,
        BETA,
        BETA_BINOMIAL,
        LOGNORMAL,
        WEIBULL,
    )
}


@cache
def made(recipe: Recipe) -> Family:
    """Wrap a family as a model asks."""
    family = FAMILIES[recipe.name]
    if family.for_classes and recipe.classes:
        family = family.for_classes(recipe.classes)
    if recipe.zeros:
        family = with_zeros(family, recipe.zeros)
    if recipe.censored:
        family = censored(family)
    if recipe.varying:
        family = with_formulas(family, recipe.varying)
    return replace(family, recipe=recipe)
