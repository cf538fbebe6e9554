"""Opening a saved fit."""

import os
from pathlib import Path

import numpy as np

from bayeslin.errors import BayeslinError, choose
from bayeslin.formulas.evaluate import Functions
from bayeslin.models.discriminants import (
    LeastSquaresClassifier,
    Perceptron,
    SupportVectorClassifier,
)
from bayeslin.models.generative.classifier import GaussianClassifier
from bayeslin.models.glm.glm import GLM
from bayeslin.models.glm.regressions import LinearRegression, LogisticRegression, SoftmaxRegression
from bayeslin.models.model import Model
from bayeslin.numerics.rows import Rows
from bayeslin.results.point import PointFit
from bayeslin.results.posterior import PosteriorFit
from bayeslin.storage import netcdf

_CLASSES: list[type[Model]] = [
    GLM,
    LinearRegression,
    LogisticRegression,
    SoftmaxRegression,
    GaussianClassifier,
    LeastSquaresClassifier,
    Perceptron,
    SupportVectorClassifier,
]
MODELS = {cls.__name__: cls for cls in _CLASSES}


def load(
    path: str | os.PathLike[str], functions: Functions | None = None
) -> PointFit | PosteriorFit:
    """Open a fit that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : path
    functions : dict, optional
        The functions that the formula was given, which a file does not hold.

    Examples
    --------
    >>> bl.LinearRegression("body_mass_g ~ species", penguins).sample().save(folder / "fit.nc")
    >>> bl.load(folder / "fit.nc").method
    'exact'
    """
    start = f"Cannot load {os.fspath(path)!r}."
    if not Path(path).expanduser().is_file():
        raise _NoSuchFileError(f"{start} There is no such file.")
    try:
        record, arrays, groups = netcdf.read(path)
        model = choose("Its model", record["model"]["class"], MODELS).from_record(
            record["model"], arrays, functions or {}
        )
        fit: PointFit | PosteriorFit
        if "draws" in record["fit"]:
            fit = PosteriorFit.from_record(model, record["fit"], arrays, groups)
        else:
            fit = PointFit.from_record(model, record["fit"], arrays)
        # Parts that do not fit together must fail here, and not in a later prediction.
        repr(model), repr(fit), fit.params
        fit.outcomes.linear(Rows.plain(np.zeros((1, len(model.data.design.names))), np.zeros(1)))
    except BayeslinError as error:
        raise BayeslinError(f"{start} {error}") from None
    except Exception as error:  # HDF5, JSON and NumPy each have their own ways to fail
        raise BayeslinError(
            f"{start} It is truncated, damaged or not a bayeslin file ({type(error).__name__}: "
            f"{str(error)[:200]}). Save the fit again."
        ) from error
    return fit


class _NoSuchFileError(BayeslinError, FileNotFoundError):
    """Can be caught as either."""
