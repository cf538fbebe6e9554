"""Numba's disk cache, the notice of compiling, and the progress bar's side effects."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

import bayeslin
from bayeslin.numerics.jit import compiled
from tests.helpers import run

KERNELS = """
from bayeslin.numerics.jit import c_callback, compiled

@compiled
def double(x):
    return 2 * x

def triple(x):
    return 3 * x

callback = c_callback("float64(float64)", triple)
"""


@pytest.fixture
def run_kernels(tmp_path, monkeypatch):
    """Import KERNELS anew under a module name, check its results and count its cache hits."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")

    def import_and_run(module_name):
        (tmp_path / f"{module_name}.py").write_text(KERNELS)
        importlib.invalidate_caches()
        module = importlib.import_module(module_name)
        try:
            assert (module.double(2.0), module.callback.ctypes(2.0)) == (4, 6)
        finally:
            del sys.modules[module_name]
        return module.double.stats.cache_hits.total() + module.callback.cache_hits

    return import_and_run


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_truncated_cache_files_are_replaced(suffix, fraction, run_kernels, tmp_path):
    assert run_kernels("kernels") == 0
    paths = list(tmp_path.rglob(f"*.{suffix}"))
    assert len(paths) == 2
    for path in paths:
        path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert run_kernels("kernels") == 0
    assert run_kernels("kernels") == 2


@pytest.mark.skipif(sys.platform == "win32", reason="the source path would be too long as well")
@pytest.mark.parametrize("length", [210, 245], ids=["write fails", "read fails"])
def test_a_cache_path_that_is_too_long_disables_the_cache(length, run_kernels):
    """A file name may have 255 bytes, and the cache's names start with the module's."""
    assert run_kernels("k" * length) == 0


def test_cache_names_are_short_and_differ_between_variants():
    def compile_variant(variant):
        def kernel(x):
            return x

        return compiled(kernel, variant).py_func.__qualname__

    names = {compile_variant("negative_binomial_" * 5 + suffix) for suffix in "ab"}
    assert len(names) == 2 and max(map(len, names)) < 25


def test_editing_a_callee_in_another_file_invalidates_the_cache(tmp_path):
    package = tmp_path / "bayeslin"
    source = Path(bayeslin.__file__).parent / "numerics"
    shutil.copytree(source, package / "numerics", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(
        "from bayeslin.callee import scale\nfrom bayeslin.numerics.jit import compiled\n"
        "@compiled\ndef call(x): return scale(x)"
    )
    for factor in (2, 30):
        (package / "callee.py").write_text(
            f"from bayeslin.numerics.jit import inline\n@inline\ndef scale(x): return {factor} * x"
        )
        assert int(run("from bayeslin.caller import call; print(call(1))", cwd=tmp_path)) == factor
        assert list(package.rglob("caller.*.nbc"))


def test_the_notice_and_the_progress_bar_in_a_new_process():
    script = """
import io, itertools, multiprocessing, sys, time
import numba
import bayeslin.numerics.jit
from bayeslin.numerics.parallel import Progress, working

time.monotonic = itertools.count(step=10).__next__  # so that a bar is due at once

def compile_and_report(stream, progressbar):
    def double(x):
        return 2 * x
    double.__module__ = "bayeslin.example"
    sys.stderr = stream
    try:
        with working(progressbar=progressbar), Progress(2, "Sampling") as bar:
            numba.njit(double)(2)
            bar.show(1)
    finally:
        sys.stderr = sys.__stderr__

hidden, log = io.StringIO(), io.StringIO()
for stream, progressbar in [(None, True), (hidden, False), (log, True), (log, True)]:
    compile_and_report(stream, progressbar)
multiprocessing.set_start_method("spawn")
print(repr(hidden.getvalue()), log.getvalue().count("Compiling"), "Sampling" in log.getvalue())
"""
    assert run(script).split() == ["''", "1", "True"]
