"""From ``group_sd=`` and ``group_cor=``, or the defaults, to a block for each grouping."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.design.design import Design
from bayeslin.errors import BayeslinError, listed, number, suggestion
from bayeslin.families.links import Link
from bayeslin.numerics.moments import EPS, Moments
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.defaults import WIDTH, Defaults
from bayeslin.priors.groups import Correlated, GroupBlock
from bayeslin.priors.scales import Line, Scale
from bayeslin.priors.values import LKJ, HalfStudentT

_NU = 4.0
_WIDTH, _LOG_WIDTH = 1.5, 1.0  # of the default sd, in units of the linear predictor


def _leeway(levels: int) -> float:
    """How much wider a default is, since a few levels can lie close together by chance."""
    return 1 + 18 / levels**2


def measure_varying(groupings: Sequence[Moments]) -> Array:
    """Return the mean and the sd (2, columns) of the columns whose weights vary by level."""
    mean = np.concatenate([[], *(moments.mean for moments in groupings)])
    variances = (np.sum(moments.root**2, axis=0) / moments.count for moments in groupings)
    sd = np.sqrt(np.concatenate([[], *variances]))
    return np.array([mean, sd * (sd > 8 * EPS * np.abs(mean))])


def reweigh_varying(varying: Array, rows: Rows, weights: Array, groupings: list[int]) -> Array:
    """Measure the columns of some groupings again, under other weights of the rows."""
    parts = np.hsplit(varying, np.cumsum([group.values.shape[1] for group in rows.groups]))
    for j in groupings:
        parts[j] = measure_varying(
            [Moments.of(rows.groups[j].values, rows.y[:, None], weights)[:-1]]
        )
    return np.hstack(parts)


def widen_intercept(defaults: Defaults, design: Design) -> Defaults:
    """Add the spread of the mean of a few groups to the default prior of the intercept."""
    if not (design.groups and design.formula.intercept):
        return defaults
    widths, levels = defaults.widths.copy(), min(map(len, design.groups.values()))
    widths[0] = np.hypot(widths[0], WIDTH * defaults.unit * _leeway(levels))
    return replace(defaults, widths=widths)


def lookup(option: str, given: Any, names: list[list[str]], what: str) -> list[Any]:
    """Give each item the option's value, which a dict holds under any of the item's names."""
    if given is not None and not names:
        raise BayeslinError(f"{option}= would have no effect: the formula has no {what}.")
    if not isinstance(given, Mapping):
        return [given] * len(names)
    valid = list(dict.fromkeys(name for own in names for name in own))
    written = {_plain(key): value for key, value in given.items()}
    for key in (key for key in given if _plain(key) not in map(_plain, valid)):
        raise BayeslinError(
            f"{option} has the key {key!r}, but the valid names are {listed(valid, 30)}."
            + suggestion(key, valid)
        )
    return [next((written[n] for n in map(_plain, own) if n in written), None) for own in names]


def _plain(name: Any) -> str:
    return str(name).replace(" ", "").replace("`", "")


def _correlation(given: Any, size: int) -> LKJ | float:
    if given is None or isinstance(given, LKJ):
        return given or LKJ(1)
    if not isinstance(given, int | float | np.number) or (size > 2 and given):
        raise BayeslinError(
            "group_cor must be bl.LKJ(eta), 0, or a known correlation of two coefficients; "
            f"got {given!r}."
        )
    return number("group_cor", given, -1, 1)


def group_blocks(
    design: Design, link: Link, defaults: Defaults, sd: Any, cor: Any
) -> tuple[GroupBlock, ...]:
    """Build the blocks. A correlated set with no prior written has its columns standardised."""
    sets = [(name, [c.name for c in own]) for name, all_ in design.varying.items() for own in all_]
    keys = [[f"{c}|{name}", name] for name, own in sets for c in own]
    sds = iter(lookup("group_sd", sd, keys, "group terms, as in (1 + x | g)"))
    keys = [[f"{','.join(own)}|{name}", name] for name, own in sets if len(own) > 1]
    cors = iter(lookup("group_cor", cor, keys, "correlated weights, as in (1 + x | g)"))
    columns = iter(defaults.varying.T)
    blocks = []
    for grouping, (name, own_sets) in zip(
        design.formula.groups, design.varying.items(), strict=True
    ):
        coefs, scales, correlated = design.group_names(name), list[Scale](), []
        basis, sizes = np.eye(len(coefs)), np.empty(len(coefs))
        default: list[bool] = []
        width = _LOG_WIDTH if link.unbounded else _WIDTH * _leeway(len(design.groups[name]))
        predictor = design.formula.parameters.index(grouping.parameter)
        unit = 1.0 if predictor else defaults.unit or 1.0
        width = _LOG_WIDTH if predictor else width * unit
        for own in own_sets:
            members = range(len(scales), len(scales) + len(own))
            given, given_cor = [next(sds) for _ in own], next(cors) if own[1:] else None
            standard = _standardising(np.array([next(columns) for _ in own]), not own[0].parts)
            here = slice(members.start, members.stop)
            if own[1:] and all(value is None for value in (*given, given_cor)):
                basis[here, here], standard = standard, np.eye(len(own))
            reach = width * np.linalg.norm(standard, axis=1)
            sizes[here] = reach / width * unit / 2
            for coefficient, value, size in zip(own, given, reach, strict=True):
                label = f"group_sd[{coefficient.name}|{name}]"
                scales.append(
                    Scale(label, HalfStudentT(_NU, size) if value is None else value, label)
                )
            default += [value is None for value in given]
            if own[1:]:
                correlated.append(Correlated(members, _correlation(given_cor, len(own))))
        blocks.append(
            GroupBlock(
                name,
                coefs,
                len(design.groups[name]),
                scales,
                correlated,
                basis,
                sizes,
                default,
                predictor,
            )
        )
    return tuple(blocks)


def _standardising(columns: Array, intercept: bool) -> Array:
    """Return the matrix from the weights of standardised columns to those of the columns given."""
    mean, sd = columns.T
    sd = np.where(sd > 0, sd, np.abs(mean)) if intercept else np.hypot(mean, sd)
    matrix = np.diag(1 / np.where(sd > 0, sd, 1))
    if intercept:
        matrix[0, 1:] = -mean[1:] * matrix.diagonal()[1:]
    return matrix


def labels(design: Design, blocks: tuple[GroupBlock, ...]) -> dict[str, list[Any]]:
    """Label the dimensions of ``group_sd``, of ``group_cor`` and of each grouping's weights."""
    found: dict[str, list[Any]] = {
        "group_coef": [f"{coef}|{block.name}" for block in blocks for coef in block.coefs],
        "group_pair": [f"{b.coefs[i]},{b.coefs[j]}|{b.name}" for b in blocks for i, j in b.couples],
    }
    for block in blocks:
        found |= zip(block.dims, (design.group_labels[block.name], block.coefs), strict=True)
    return found if blocks else {}


def check_groups(target: Target[Data]) -> None:
    """Refuse groups whose variance the rows cannot tell from another."""
    for block in target.groups:
        for sd in (sd for sd in block.sds if sd.free and not sd.prior.proper):
            raise BayeslinError(
                f"A flat prior on {sd.name} can leave the posterior improper. Give it a proper "
                "prior, such as a wide bl.HalfCauchy."
            )
        rows = target.statistics.rows if target.statistics else np.inf
        if (
            block.levels >= rows
            and target.noise
            and target.noise.free
            and any(sd.free for sd in block.sds)
        ):
            raise BayeslinError(
                f"The group {block.name!r} has one row for each level, so its variance cannot be "
                "told from the noise. Leave its term out; or if each row's sd is known, "
                'give it, as in sigma="se".'
            )


def lines(block: GroupBlock) -> list[Line]:
    """Return a block's lines in the model's story."""
    spread = "group_sd" if len(block.coefs) == 1 else "diag(group_sd) group_cor diag(group_sd)"
    spread = spread if block.sets or len(block.coefs) == 1 else "group_sd"
    found = [(block.variable, "~", f"Normal(0, {spread})", f"for each of {block.levels:,} levels")]
    turned = [own for own in block.sets if not block.is_plain(own.members)]
    for a, scale in enumerate(block.sds):
        standardised = any(a in own.members for own in turned)
        found.append(
            (
                *scale.line()[:3],
                "default" * block.default[a] + ", on standardised columns" * standardised,
            )
        )
    for own in block.sets:
        names = ",".join(block.coefs[a] for a in own.members)
        free = isinstance(own.given, LKJ)
        note = "default, on standardised columns" * (own in turned)
        found.append(
            (f"group_cor[{names}|{block.name}]", "~" if free else "=", repr(own.given), note)
        )
    return found
