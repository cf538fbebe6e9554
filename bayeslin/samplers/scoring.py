"""The posterior density of many proposals at once: roughly, where exact values bear that out."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslin.core.geometry import Geometry
from bayeslin.numerics.parallel import thread_map
from bayeslin.numerics.rows import Array
from bayeslin.samplers.subsample import from_subsample


class Scored(NamedTuple):
    """Proposals, as batches of ``z`` and as ``theta``, with their log posterior and log ratios."""

    z: Sequence[Array]
    theta: Array
    log_density: Array
    log_ratio: Array

    @property
    def shares(self) -> Array:
        """The ratios, normalised."""
        ratio = np.exp(self.log_ratio - self.log_ratio.max())
        return ratio / ratio.sum()

    @property
    def efficiency(self) -> float:
        """The importance-sampling effective size of one proposal."""
        return float(np.nan_to_num(1 / (len(self.theta) * np.sum(self.shares**2))))


class Scorer:
    """Scores the proposals for a result of so many ``draws``.

    It takes the fastest of its ``shortcuts`` for as long as exact values bear that one out.

    An error ε in the log density moves a mean by at most about ε posterior sds, and Monte Carlo
    error moves it by 1 / √draws. A shortcut is allowed a tenth of that.
    """

    def __init__(self, geometry: Geometry, draws: int) -> None:
        self.geometry, self.target = geometry, geometry.target
        self.tolerance = 0.1 / np.sqrt(max(draws, 1000))
        self.shortcuts = list(filter(None, [from_subsample(geometry)]))
        if not self.target.source.lazy:  # where a check would cost a second scan
            self.shortcuts.append(partial(self.target.log_likelihood, precision=np.float32))

    def __call__(self, *batches: Callable[[], tuple[Array, Array]]) -> Scored:
        """Score batches, each a function that gives points ``z`` and their log proposal density."""

        def locate(batch: Callable[[], tuple[Array, Array]]) -> tuple[Array, ...]:
            with np.errstate(all="ignore"):
                z, log_proposal = batch()
                return z, *self.geometry.locate(z), log_proposal

        z, *parts = zip(*thread_map(locate, batches), strict=True)
        theta, log_prior, log_proposal = map(np.concatenate, parts)
        with np.errstate(all="ignore"):
            log_density = _defined(self._likelihood(theta, log_prior - log_proposal) + log_prior)
        return Scored(z, theta, log_density, log_density - log_proposal)

    def _likelihood(self, theta: Array, rest: Array) -> Array:
        while self.shortcuts:
            if (found := self._checked(theta, self.shortcuts[0](theta), rest)) is not None:
                return found
            del self.shortcuts[0]
        return self.target.log_likelihood(theta, np.float64)

    def _checked(self, theta: Array, rough: Array, rest: Array) -> Array | None:
        """Return the log likelihood, unless it is wrong at ten proposals or at the extremes."""
        log_ratio = _defined(rough + rest)
        low, middle, high = np.sort(log_ratio)[[1, len(log_ratio) // 2, -4]]
        extremes = np.flatnonzero(log_ratio <= low)[:2], np.flatnonzero(log_ratio >= high)[:4]
        probes = np.concatenate([np.arange(10), *extremes])
        exact = self.target.log_likelihood_of_few(theta[probes])
        error = exact - rough[probes]
        common = np.sort(error)[len(error) // 2]  # which cancels from every ratio
        # A proposal counts as far as it could be accepted, by either value.
        highest = np.fmax(log_ratio[probes], exact - common + rest[probes])
        share = np.exp(np.minimum(highest - middle, 0))
        borne_out = (share == 0) | (share * np.abs(error - common) < self.tolerance)
        return rough + common if borne_out.all() else None


def _defined(log_density: Array) -> Array:
    return np.where(np.isfinite(log_density), log_density, -np.inf)
