"""A model whose factor has many levels, restated with that factor as a grouping.

Given the other weights, the levels' prior is ``w = widths · b + loadings @ (those weights, g)``,
for independent b and a few standard Normal weights g. So the twin has the grouping b, and the
columns of g instead of the dummies. It has the same posterior, at a cost that grows with the levels
and not with their cube.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.core.statistics import Statistics, summarise
from bayeslin.core.target import Target, kept
from bayeslin.design.coding import Coefficient
from bayeslin.design.data import Data, Part
from bayeslin.errors import BayeslinError
from bayeslin.groups.laplace import marginal_of
from bayeslin.numerics.rows import Array, Indexed
from bayeslin.priors.blocks import Block, JointPrior
from bayeslin.priors.groups import GroupBlock
from bayeslin.priors.scales import Scale


@dataclass(frozen=True, eq=False)
class Twin:
    """The twin of the ``outer`` target, whose factor has the columns ``span``.

    ``sd`` is that of b: 1, or the scale of a block such as ``alpha``. ``loadings`` has a column for
    each of the twin's.
    """

    outer: Target[Data]
    span: slice
    widths: Array
    loadings: Array
    sd: Scale
    data: Data
    statistics: Statistics

    @classmethod
    def of(cls, outer: Target[Data], part: Part) -> Twin:
        """Restate it on these rows."""
        design, rows = outer.data.design, part.rows
        assert rows.dummies
        span, codes, values = rows.dummies
        block = next(block for block in outer.prior.blocks if span.start in block.columns)
        others, sd = rows.dummies.others(rows.width), Scale("level_sd", 1.0, "level_sd")
        if block.shown is None:
            widths, (on_others, on_g) = (
                outer.defaults.widths[span],
                _regress_levels(outer, block, span),
            )
            first = [Coefficient(design.main[span.start].term, "", ())] * on_g.shape[1]
        else:  # one level stays in its block, which may have no other column
            on_g, first = np.eye(rows.dummies.size, 1), [design.main[span.start]]
            on_others, widths = (
                np.zeros((len(on_g), len(others))),
                outer.prior.width[span] * (1 - on_g[:, 0]),
            )
            sd = block.scale if block.scale in outer.free else sd
        indexes = [span.start] * len(first)
        loadings = np.insert(on_others, indexes, on_g, axis=1)
        X = np.insert(rows.dense, indexes, 0.0, axis=1) + loadings[codes] * values[:, None]
        groups = (*rows.groups, Indexed(codes, (widths[codes] * values)[:, None]))
        rows = replace(rows.with_columns(np.asfortranarray(X)), groups=groups)
        design = design.with_main([*design.main[: span.start], *first, *design.main[span.stop :]])
        data = Data(design, (Part(part.table, rows),))
        statistics = summarise(outer.family, outer.link, 1, rows)
        return cls(outer, span, widths, loadings, sd, data, statistics)

    @property
    def own(self) -> slice:
        """The columns of g."""
        size = self.outer.prior.size
        return slice(self.span.start, self.span.stop - size + self.loadings.shape[1])

    @cached_property
    def _places(self) -> Array:
        """Where each outer column lies in the twin, or -1."""
        places = np.arange(self.outer.prior.size)
        written = not self.outer.prior.default[self.span.start]
        places[self.span.stop :] -= self.span.stop - self.own.stop
        places[self.span.start + written : self.span.stop] = -1
        return places

    def _restate_block(self, block: Block) -> Block:
        """Return the marginal prior of those weights of a block that the twin keeps."""
        is_kept = self._places[block.columns] >= 0
        kept, columns = block.columns[is_kept], self._places[block.columns[is_kept]]
        if block.center is not None:
            return self._restate_intercept(replace(block, columns=columns), block.center)
        if is_kept.all():
            return replace(block, columns=columns)
        if block.shown is not None:
            return replace(block, columns=columns, width=self.outer.prior.width[kept])
        return replace(self.outer.defaults.build_block(kept, block.predictor), columns=columns)

    def _restate_intercept(self, block: Block, center: Array) -> Block:
        """Move the prior from the centred intercept to the part of it that is independent of b.

        The centre weighs each level by its prior precision, so b's term in it, less a combination
        of g, is independent of the weights. A written prior has no such form, and its centre is at
        the baseline.
        """
        of_levels, own = center[self.span], self.own
        of_b = self.widths * of_levels
        of_g = np.linalg.lstsq(self.loadings[:, own], self.widths * of_b)[0]
        center = (
            np.r_[center[: own.start], of_g, center[self.span.stop :]] + of_levels @ self.loadings
        )
        width = np.sqrt(np.square(block.width) - of_b @ of_b - of_g @ of_g)
        return replace(block, center=center, width=width)

    @cached_property
    def target(self) -> Target[Data]:
        """The log posterior."""
        outer, one = self.outer, np.ones(1)
        blocks = [self._restate_block(block) for block in outer.prior.blocks]
        if outer.prior.default[self.span.start]:
            blocks.append(Block(np.r_[self.own], "Normal(0, 1)", penalised=True))
        # No grouping in a formula has an empty name, so these weights overwrite none of theirs.
        group = GroupBlock("", [""], len(self.widths), [self.sd], [], one[None], one, [False])
        return replace(
            outer,
            data=self.data,
            statistics=self.statistics,
            prior=JointPrior(blocks),
            groups=(*outer.groups, group),
        )

    def vectors(self, x: Array, b: Array) -> Array:
        """Turn the twin's parameter vectors, and b (levels · contrasts, draws), into the outer."""
        (w, t), layout, span = self.target.layout.split(x), self.outer.layout, self.span
        found = np.empty((len(x), layout.n_weights + t.shape[1]))
        outer, found[:, layout.n_weights :] = layout.split(found)[0], t
        outer[..., : span.start] = w[..., : span.start]
        outer[..., span.stop :] = w[..., self.own.stop :]
        outer[..., span] = w @ self.loadings.T
        b = b.reshape(len(self.widths), -1, len(x)).T * self.widths
        outer[..., span] += (
            layout.contrasts @ b * layout.reads[:, span] if len(layout.contrasts) > 1 else b
        )
        return found

    def lowered(self, x: Array) -> Array:
        """Turn outer parameter vectors into the twin's, with zeros for what they do not show."""
        (w, t), shown = self.outer.layout.split(x), self._places >= 0
        found = np.zeros((*w.shape[:-1], self.target.prior.size))
        found[..., self._places[shown]] = w[..., shown]
        return np.concatenate([found.reshape(*t.shape[:-1], -1), t], axis=-1)


def _regress_levels(outer: Target[Data], block: Block, span: slice) -> tuple[Array, Array]:
    """Return the default prior's loadings of the levels on the other weights, and on g."""
    defaults, on_others = (
        outer.defaults,
        np.zeros((span.stop - span.start, outer.prior.size - span.stop + span.start)),
    )
    dense = block.columns[(block.columns < span.start) | (block.columns >= span.stop)]
    root = np.hstack([np.diag(defaults.widths[dense]), defaults.loadings[dense]])
    of_levels = np.pad(defaults.loadings[span], ((0, 0), (len(dense), 0)))
    is_used = root.any(axis=0) | of_levels.any(axis=0)
    Q, R = np.linalg.qr(root[:, is_used].T, mode="complete")
    on_dense, on_g = np.hsplit(of_levels[:, is_used] @ Q, [len(dense)])
    indexes = np.where(dense < span.start, dense, dense - len(on_others))
    on_others[:, indexes] = solve_triangular(R[: len(dense)], on_dense.T).T
    return on_others, on_g if on_g.size else np.zeros((len(on_g), 1))


def indexed(target: Target[Data]) -> slice | None:
    """Return the columns of a factor with many levels, if its prior is one that a twin takes."""
    return target.data.design.indexed if target.defaults.indexed else None


@kept
def twin_of(target: Target[Data]) -> Twin | None:
    """Return the twin of a posterior that has an indexed factor, and its rows in memory."""
    if target.likelihood_only or target.data.lazy or not (indexed(target) and target.data.parts):
        return None
    twin = Twin.of(target, target.data.whole())
    if target.conjugate and not target.groups:
        try:
            _ = marginal_of(twin.target).centre
        except BayeslinError:  # a fit so close that only the closed form keeps its digits
            return None
    return twin
