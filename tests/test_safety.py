"""Limits, hostile formulas, threads, interrupts and read-only installs."""

import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslin as bl
from bayeslin.formulas.bases import BASES
from tests.helpers import PROBABILISTIC, ROOT, allowing, build, run, table

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs rlimits and signals")


@linux_only
def test_refusals_hold_under_a_memory_cap():
    script = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
from benchmarks.refusals import refusals
for name, message, seconds in refusals():
    print(name, message)
"""
    lines = run(script).splitlines()
    assert len(lines) >= 12 and all("the limit is" in line for line in lines)


@pytest.mark.parametrize(
    "term",
    [
        "open('{marker}', 'w')",
        "I(__import__('os').mkdir('{marker}'))",
        "np.save('{marker}', x)",
        "I(x.tofile('{marker}'))",
        "np.lib.npyio.save('{marker}', x)",
        "I([open('{marker}', 'w') for _ in [1]])",
        "I((lambda: open('{marker}', 'w'))())",
        "poly(x, degree=open('{marker}', 'w'))",
        "C(g, levels=open('{marker}', 'w'))",
        'I(f\'{{open("{marker}", "w")}}\')',
        "np.add(x, z, x)",
        "np.add(x, z, out=x)",
        "I(x[0])",
        "I(x.__class__)",
        "np.cumsum(x)",
        "np.matmul(x, x)",
    ],
)
def test_formulas_reach_only_the_allowed_functions(term, tmp_path):
    term = term.format(marker=tmp_path / "ran")
    for formula, options in (
        (f"real ~ {term}", {}),
        (f"{term} ~ x", {}),
        ("real ~ x", {"offset": term}),
    ):
        with pytest.raises(bl.BayeslinError):
            bl.LinearRegression(formula, table(), **options)
    assert not list(tmp_path.iterdir())


COLUMNS = ["x", "z", "g", "f", "`x`", "`a b`", ".", "nope"]
CONSTANTS = ["0", "1", "2", "-1", "0.5", "1e400", "99999999999", "'a'", "True", "None", "[1,2]"]
ATOMS = st.sampled_from([*COLUMNS, *CONSTANTS, "np.pi"])
NAMES = st.sampled_from([*BASES, "I", "C", "log", "np.exp", "where", "clip", "round", "eval"])
OPERATORS = st.sampled_from([*"+-*/:^|&%~,<", "**", "==", " in ", "//", "="])
TERMS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.tuples(inner, OPERATORS, inner).map("".join),
        st.tuples(NAMES, st.lists(inner, max_size=3)).map(lambda c: f"{c[0]}({', '.join(c[1])})"),
        inner.map("({})".format),
        inner.map("{{{}}}".format),
    ),
    max_leaves=6,
)
NOISE = st.text("xzg012 ()[]{}`'\"\\~+-*/:.,|_\n\0é", max_size=14)
FUZZ_DATA = table(30)[["real", "x", "z", "g", "f"]]
PROGRAMMING_ERRORS = (AssertionError, AttributeError, LookupError, NameError, RecursionError)


def names_the_cause(message, formula):
    """Whether a message repeats a token of the formula, or names the part that is at fault."""
    formula = formula.replace("1e400", "1e400 1e309")  # as ast.unparse writes infinity
    message_tokens, tokens = (
        set(re.findall(r"'a'|\w+|[][{}]", text)) for text in (message, formula)
    )
    return bool(message_tokens & (tokens - {"a", "in"} | {"formula", "response", "group"}))


@settings(max_examples=1500, deadline=None, derandomize=True, database=None)
@given(st.one_of(st.just("real"), st.just("real"), TERMS), st.one_of(TERMS, NOISE))
def test_any_formula_fits_or_is_refused(left, right):
    try:
        with allowing():
            fit = bl.LinearRegression(f"{left} ~ {right}", FUZZ_DATA).find_MAP()
    except bl.BayeslinError as error:
        assert not isinstance(error.__context__, PROGRAMMING_ERRORS), repr(error.__context__)
        assert names_the_cause(str(error), f"{left} ~ {right}"), str(error)
    else:
        assert np.isfinite(fit.predict(FUZZ_DATA)["estimate"]).all()


VALID_TERMS = {
    "x": FUZZ_DATA["x"],
    "log(z)": np.log(FUZZ_DATA["z"]),
    "I(x**2)": FUZZ_DATA["x"] ** 2,
    "{x / z}": FUZZ_DATA["x"] / FUZZ_DATA["z"],
    "x:`f`": FUZZ_DATA["x"] * FUZZ_DATA["f"],
    "I(g == 'a')": FUZZ_DATA["g"] == "a",
}


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(list(VALID_TERMS)), min_size=1, unique=True))
def test_a_valid_formula_is_never_refused(terms):
    fit = bl.LinearRegression(f"real ~ {' + '.join(terms)}", FUZZ_DATA).find_MLE()
    X = np.column_stack([np.ones(len(FUZZ_DATA)), *(VALID_TERMS[term] for term in terms)])
    expected = X @ np.linalg.lstsq(X, FUZZ_DATA["real"])[0]
    np.testing.assert_allclose(fit.predict()["estimate"], expected, atol=1e-10)


def test_fits_from_threads_equal_the_same_fits_in_turn():
    models = [build(name, table(2000)) for name in PROBABILISTIC] * 2

    def fit(model):
        return model.sample(300, random_seed=3).flat()

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(fit, models))
    for found, name in zip(together, PROBABILISTIC * 2, strict=True):
        assert found.equals(fit(build(name, table(2000))))


@linux_only
@pytest.mark.parametrize("method", ["nuts", "metropolis"])
def test_ctrl_c_stops_cleanly(method):
    script = f"""
import os, signal, threading
from tests.helpers import build, table
model = build("logistic", table(50_000))
before = model.sample(100, method={method!r}, random_seed=0).flat()
threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    model.sample(300_000, method={method!r})
except KeyboardInterrupt:
    print(model.sample(100, method={method!r}, random_seed=0).flat().equals(before))
"""
    assert run(script, timeout=120).strip() == "True"


@pytest.mark.long
def test_an_install_with_nowhere_to_cache(tmp_path):
    """A file in the place of each cache folder stops even root from writing there."""
    shutil.copytree(
        ROOT / "bayeslin", tmp_path / "bayeslin", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in tmp_path.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    blocked = str(tmp_path / "bayeslin" / "__pycache__")
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "PYTHONPATH")}
    script = """
import sys, bayeslin as bl
data = {"x": range(8), "y": [0, 1, 0, 0, 1, 0, 1, 1]}
post = bl.LogisticRegression("y ~ x", data).sample(random_seed=0)
print(bl.__file__, post.method, {"pymc", "nutpie", "matplotlib", "sklearn"} & sys.modules.keys())
"""
    out = run(script, cwd=tmp_path, env=env | {"HOME": blocked, "XDG_CACHE_HOME": blocked})
    assert out.startswith(str(tmp_path)) and out.endswith("metropolis set()\n")
