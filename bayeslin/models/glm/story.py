"""A generalised linear model's generative story, with every prior in force."""

import numpy as np

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.models.glm import group_priors
from bayeslin.models.glm.ridge import penalty
from bayeslin.models.glm.twin import indexed
from bayeslin.priors.scales import Line
from bayeslin.priors.values import Normal

_MOST_LINES = 25


def story(target: Target[Data], left_open: set[str]) -> list[Line]:
    """Return the lines. ``left_open`` names the scales whose priors the user left open."""
    design, prior = target.data.design, target.prior
    fixed = ["W'phi(x)" if target.family.contrasts else "w'phi(x)"] * bool(design.main)
    eta = " + ".join(
        [*fixed, *["offset"] * ("offset" in design.vectors), *_format_group_terms(target, 0)]
    )
    lines = [
        (design.formula.response.text, "~", target.family.story, ""),
        ("mu", "=", target.link.text.replace("eta", eta), ""),
    ]
    if target.layout.has_cutpoints:
        lines[1] = ("eta", "=", eta, f"F is the inverse {target.link.name}")
    lines += _weights(target)
    if target.family.contrasts and design.main:
        lines.append(("sum_k W[:, k]", "=", "0", "the priors above are on orthonormal contrasts"))
    lines += [line for k in range(1, len(design.spans)) for line in _varying(target, k)]
    curves = (block.shown for block in prior.blocks if block.penalised)
    lines += [
        (f"w[{smooth.label}]", "~", str(shown), f"{len(smooth.columns)} weights that bend it")
        for smooth, shown in zip(design.smooths, curves, strict=True)
    ]
    lines += [line for block in target.groups for line in group_priors.lines(block)]
    if "sigma" in design.vectors:
        lines.append(("sigma", "=", design.vectors["sigma"].text, "known for each row"))
    plain = "sigma" not in design.vectors and not target.layout.has_cutpoints
    scales = [
        s for s in (*target.scales * plain, *prior.scales) if s.name not in target.family.predictors
    ]
    if prior.slab.any():
        standard = any(b.slab and np.ndim(b.width * b.slab_width) for b in prior.blocks)
        note = "what was left open applies to standardised slopes" * standard
        lines.append(("local_scale", "~", "HalfCauchy(beta=1)", note))
    lines += [scale.line(scale.name in left_open) for scale in scales]
    if not target.free and (value := penalty(target, {})):
        lines.append(("lambda", "=", f"{value:.4g}", "the ridge penalty, alpha / beta"))
    return lines


def _format_group_terms(target: Target[Data], k: int) -> list[str]:
    return [f"z'({block.variable})" for block in target.groups if block.predictor == k]


def _weights(target: Target[Data]) -> list[Line]:
    """Return the lines of the intercept or cutpoints, and of the mean's plain slopes."""
    design, prior, defaults = target.data.design, target.prior, target.defaults
    lines: list[Line] = []
    by_column = {j: block.shown for block in prior.blocks for j in block.columns.tolist()}
    assigned = [by_column[j] or "default" for j in range(design.plain_spans[0].stop)]
    slopes = list(zip(design.names, assigned, prior.marginal_width, strict=False))
    if target.layout.has_cutpoints:
        lines, slopes = _cutpoints(target, assigned[0] == "default"), slopes[1:]
    elif design.formula.intercept and assigned[0] == "default":
        shown = repr(Normal(prior.location[0], prior.width[0]))
        moved = indexed(target) and not any(c[indexed(target)].any() for _, c in prior.centers)
        where = " and the baseline of the many levels" * bool(moved)
        lines.append(("Intercept", "~", shown, f"default, at the mean of the predictors{where}"))
        slopes = slopes[1:]
    elif design.formula.intercept and len(set(assigned)) > 1:
        lines.append(("w[Intercept]", "~", assigned[0], ""))
        slopes = slopes[1:]
    kinds = {kind for _, kind, _ in slopes}
    if "default" in kinds:
        shown, _, note = str(defaults.description).partition("; ")
        lines.append(("slopes", "~", shown, note))
    if len(kinds) == 1 and "default" not in kinds:
        lines.append(("w" if len(slopes) == len(assigned) else "slopes", "~", kinds.pop(), ""))
    else:
        own = [(f"w[{n}]", "~", k, "") for n, k, _ in slopes if k != "default"]
        rest = [
            (f"w[{name}]", "~", repr(Normal(0, sd)), "its marginal, in the data's units")
            for name, kind, sd in slopes
            if kind == "default"
        ]
        lines += own[:_MOST_LINES]
        if len(own) > _MOST_LINES:
            lines.append(("…", " ", f"{len(own) - _MOST_LINES:,} more", ""))
        lines += rest[:_MOST_LINES]
        if len(rest) > _MOST_LINES:
            lines.append(("…", " ", f"{len(rest) - _MOST_LINES:,} more defaults", ""))
    return lines


def _cutpoints(target: Target[Data], default: bool) -> list[Line]:
    location, width = 0.0 - target.prior.location[0], target.prior.width[0]
    if not default:
        return [
            (
                "cutpoints",
                "~",
                repr(Normal(location, width * (len(target.scales) + 1) ** 0.5)),
                "each, in order",
            )
        ]
    gaps = [
        ("gaps", "~", repr(scale.prior), "default, between cutpoints")
        for scale in target.scales[:1]
    ]
    return [
        (
            "mean cutpoint",
            "~",
            repr(Normal(location, width)),
            "default, at the mean of the predictors",
        ),
        *gaps,
    ]


def _varying(target: Target[Data], k: int) -> list[Line]:
    """Return the lines of a parameter that has a formula."""
    design, prior, name = target.data.design, target.prior, target.family.predictors[k]
    has_columns = bool(target.layout.reads[k].any())
    eta = " + ".join([f"w_{name}'phi(x)"] * has_columns + _format_group_terms(target, k))
    is_share = next(item.is_share for item in target.family.parameters if item.name == name)
    lines = [(name, "=", f"{'sigmoid' if is_share else 'exp'}({eta})", "")]
    if not has_columns:
        return lines
    block = next(block for block in prior.blocks if design.spans[k].start in block.columns)
    if block.shown:
        return [*lines, (f"w_{name}", "~", block.shown, "")]
    widths = prior.marginal_width
    for j in range(design.plain_spans[k].start, design.plain_spans[k].stop)[:_MOST_LINES]:
        column, shown = design.coefficients[j], repr(Normal(prior.location[j], widths[j]))
        note = "default" + ", at the mean of the predictors" * (not column.parts)
        lines.append((f"w_{name}[{column.name}]", "~", shown, note))
    return lines
