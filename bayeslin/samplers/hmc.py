"""Hamiltonian Monte Carlo for a posterior that is nearly Normal.

Write the log density as -|y|²/2 + r(y). The motion under the first part is a rotation of y with
its momentum, which is exact, so a step errs only by the small rest r (Shahbaba, Lan, Johnson and
Neal 2014). A quarter turn gives an independent draw, and takes a few steps where NUTS takes ten.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin.numerics.foreign import address_table, call
from bayeslin.numerics.jit import compiled_lean, lean_loop
from bayeslin.numerics.parallel import Progress, slices, thread_map
from bayeslin.numerics.products import add_dots, add_product
from bayeslin.numerics.rows import Array

_TURN = 2.0  # the mean angle: a little past a quarter turn, for the widest directions' sake
_CAREFUL = 0.1  # the share of paths with steps a third as long, which reach into tight corners
_DIVERGENT = 50.0  # an error in the energy, which so few steps cannot drive much higher
_ROUNDS = (0.1, 0.15, 0.25, 0.5)  # shares of the tuning, after each of which it adapts
_SHORTEST, _LONGEST = 0.03, 1.0  # steps
_DENSE = 50  # dimensions, up to which tuning learns the correlations
_WORK = 2e8  # numbers read between two looks at Ctrl-C
_ENERGY, _ERROR = range(2)


@lean_loop
def _evaluate(address: int, table: Array, root: Array, work: Array, state: Array) -> None:
    """Complete a state, whose rows are y, its gradient, z, and the log density."""
    d, in_z = state.shape[1], work[1]
    for i in range(d):
        state[1, i], state[2, i] = 0.0, root[0, i] + root[1, i] * state[0, i]
    add_product(state[0, : len(root) - 2], root[2:], 0, state[2])
    call(address, (d, state[2], in_z, state[3], table))
    add_dots(root[2:], 0, in_z, state[1, : len(root) - 2])
    for i in range(d):
        state[1, i] += root[1, i] * in_z[i]


@compiled_lean
def _walk(
    address: int, table: Array, root: Array, plan: Array, work: Array, path: Array, out: Array
) -> None:
    """Go on from ``path[0]``. ``plan`` has rows: a momentum, the steps, their size, a threshold."""
    d, p = path.shape[2], work[0]
    _evaluate(address, table, root, work, path[0])
    for s in range(len(plan)):
        before, state, size = path[s], path[s + 1], plan[s, d + 1]
        cos, sin, start = math.cos(size), math.sin(size), -before[3, 0]
        for i in range(d):
            p[i], state[0, i], state[1, i] = plan[s, i], before[0, i], before[1, i]
            start += 0.5 * p[i] ** 2
        y, gradient = state[0], state[1]
        for _ in range(int(plan[s, d])):
            for i in range(d):
                kicked = p[i] + 0.5 * size * (gradient[i] + y[i])
                y[i], p[i] = cos * y[i] + sin * kicked, cos * kicked - sin * y[i]
            _evaluate(address, table, root, work, state)
            for i in range(d):
                p[i] += 0.5 * size * (gradient[i] + y[i])
        end = -state[3, 0]
        for i in range(d):
            end += 0.5 * p[i] ** 2
        out[s, _ENERGY], out[s, _ERROR] = end, end - start if math.isfinite(end) else np.inf
        if not out[s, _ERROR] < plan[s, d + 2]:
            out[s, _ENERGY] = start
            for row in range(4):
                for i in range(d):
                    state[row, i] = before[row, i]


@dataclass(frozen=True, eq=False)
class _Tuning:
    """The coordinates ``z = centre + y @ axes``, and the usual step.

    ``axes`` is a vector if it is diagonal.
    """

    centre: Array
    axes: Array
    step: float = 0.25

    @property
    def root(self) -> Array:
        """For compiled code: the centre, a diagonal, and any matrix that adds to it."""
        return np.vstack([self.centre, *[0 * self.centre] * (self.axes.ndim - 1), self.axes])

    def to_y(self, z: Array) -> Array:
        """Map points."""
        z = z - self.centre
        return z / self.axes if self.axes.ndim == 1 else np.linalg.solve(self.axes.T, z.T).T

    def plan(self, rng: np.random.Generator, size: int) -> Array:
        """Draw all that is random in so many transitions. Angles vary, lest paths resonate."""
        angle = _TURN * rng.uniform(0.6, 1.4, size)
        steps = np.maximum(np.round(angle / self.step), 1)
        steps[rng.random(size) < _CAREFUL] *= 3
        momenta = rng.standard_normal((size, len(self.centre)))
        return np.column_stack([momenta, steps, angle / steps, rng.standard_exponential(size)])

    def adapted(self, found: dict[str, Array], target_accept: float) -> _Tuning:
        """Fit the coordinates to some draws, and the step to their rejections, which go as step².

        A Normal posterior's gradient is -y, so draws and gradients together give its mean and
        scales with little noise. Ten made-up draws hold those to what they were.
        """
        d, accept = len(self.centre), found["acceptance_rate"].mean()
        y, g = self.to_y(found["z"].reshape(-1, d)), found["gradient"].reshape(-1, d)
        step = self.step * np.clip(np.sqrt((1 - target_accept) / (1.001 - accept)), 0.4, 1.6)
        tuning = replace(self, step=float(np.clip(step, _SHORTEST, _LONGEST)))
        if accept < 0.3:
            return tuning
        mean, pull, held = y.mean(axis=0), g.mean(axis=0), 10 / len(y)
        if self.axes.ndim == 1:
            scale = ((y.var(axis=0) + held) / (g.var(axis=0) + held)) ** 0.25
            shift, axes = (mean + scale**2 * pull) * self.axes, scale * self.axes
        else:  # the geometric mean of the draws' covariance and the inverse of the gradients'
            C, F = ((a.T @ a) / len(a) + held * np.eye(d) for a in (y - mean, g - pull))
            R = np.linalg.cholesky(F)
            values, vectors = np.linalg.eigh(R.T @ C @ R)
            scale = np.linalg.solve(R.T, vectors * values**0.25).T
            shift, axes = (mean + scale @ pull @ scale) @ self.axes, scale @ self.axes
        return replace(tuning, centre=self.centre + shift, axes=axes)


def _advance(
    walk: Any, tuning: _Tuning, size: int, chain: tuple[np.random.Generator, Array]
) -> dict[str, Array]:
    """Move a chain, given as its generator and its last draw, which is overwritten."""
    rng, z = chain
    plan, path, out = tuning.plan(rng, size), np.zeros((size + 1, 4, len(z))), np.empty((size, 2))
    path[0, 0] = tuning.to_y(z)
    walk(tuning.root, plan, np.empty((2, len(z))), path, out)
    z[:], error = path[-1, 2], np.nan_to_num(out[:, _ERROR], nan=np.inf)
    return {
        "z": path[1:, 2],
        "gradient": path[1:, 1],
        "diverging": np.abs(error) > _DIVERGENT,
        "energy": out[:, _ENERGY],
        "lp": path[1:, 3, 0],
        "n_steps": plan[:, -3].astype(int),
        "step_size": plan[:, -2],
        "acceptance_rate": np.exp(-np.maximum(error, 0)),
    }


def run(
    callback: Any,
    arrays: list[Array],
    d: int,
    seed: int,
    chains: int,
    draws: int,
    tune: int,
    target_accept: float,
) -> dict[str, Array]:
    """Sample a compiled density. Return ``z`` (chains, draws, d) and the statistics.

    The chains start apart, and tune together.
    """
    walk = partial(_walk, callback.address, address_table(arrays))
    each = [(rng, rng.uniform(-2, 2, d)) for rng in np.random.default_rng(seed).spawn(chains)]
    tuning, done = _Tuning(np.zeros(d), np.eye(d) if d <= _DENSE else np.ones(d)), 0
    numbers = sum(array.size for array in arrays) + 200 * d

    def advance(count: int, tuned: bool) -> dict[str, Array]:
        nonlocal done
        found: dict[str, Array] = {}
        for some in slices(count, int(_WORK * tuning.step / numbers)):
            size = some.stop - some.start
            for c, own in enumerate(thread_map(partial(_advance, walk, tuning, size), each)):
                for name in [name for name in own if not (tuned and name == "gradient")]:
                    if name not in found:
                        shape = chains, count, *own[name].shape[1:]
                        found[name] = np.empty(shape, own[name].dtype)
                    found[name][c, some] = own[name]
            bar.show(done := done + size)
        return found

    with Progress(tune + draws, "Sampling") as bar:
        for share in _ROUNDS:
            found = advance(max(round(share * tune), 2), tuned=False)
            tuning = tuning.adapted(found, target_accept)
            for (_, z), accepted in zip(each, found["acceptance_rate"], strict=True):
                z *= 1.0 if accepted.max() > 0.01 else 0.1  # it started far up a steep wall
        return advance(draws, tuned=True)
