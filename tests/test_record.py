"""Files of formats 1 and 2 open whole, and modes and evidences stay as they were recorded."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.storage import netcdf
from tests import format_2_cases
from tests.cases import CASES, FUNCTIONS, noted, recorded
from tests.helpers import ROOT, allowing

FILES = ROOT / "tests/data/format_1.zip"
RECORD = json.loads((ROOT / "tests/data/record.json").read_text())
SPELLED_OUT = {
    "argmaxₖ wₖ": "argmax_k w[k]",
    "½‖w‖²": "w'w / 2",
    "Σ hinge loss": "sum(hinge loss)",
    "V⁻¹": "inv(V)",
    "cov⁻¹": "inv(cov)",
    "cov[y]⁻¹": "inv(cov[y])",
    "ᵀφ": "'phi",
    "Σₖ W[·, k]": "sum_k W[:, k]",
    "λ": "lambda",
    "C⁺": "pinv(C)",
    "Φ": "invprobit",
}


def spell_out(lines):
    """Write a printed model of format 1 with the ASCII names that its symbols have today."""
    for symbol, name in SPELLED_OUT.items():
        lines = [line.replace(symbol, name) for line in lines]
    return sorted(lines)


@pytest.mark.parametrize("rows", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_format_1_opens_whole(name, rows, tmp_path):
    with zipfile.ZipFile(FILES) as archive:
        path = archive.extract(file := f"{name}, rows {rows}.nc", tmp_path)
        expected = json.loads(archive.read("expected.json"))[file]
    for _ in range(2):  # as it was, and saved again in today's format
        fit = bl.load(path, FUNCTIONS)
        with allowing():
            found = noted(fit, rows)
        for key, value in expected.items():
            if key in ("printed", "names"):
                assert found[key] == (spell_out(value) if key == "printed" else value)
            else:
                assert_allclose(found[key], value, rtol=1e-6, atol=1e-9, err_msg=key)
        fit.save(path)


@pytest.mark.parametrize("has_rows", [True, False])
@pytest.mark.parametrize("name", format_2_cases.CASES)
def test_format_2_keeps_its_priors(name, has_rows, tmp_path):
    with zipfile.ZipFile(ROOT / "tests/data/format_2.zip") as archive:
        path = archive.extract(file := f"{name}, rows {has_rows}.nc", tmp_path)
        expected = json.loads(archive.read("expected.json"))[file]
    for _ in range(2):  # as it was, and saved again in today's format
        fit = bl.load(path)
        with allowing():
            actual = format_2_cases.describe_fit(fit, has_rows)
        for key, value in expected.items():
            tolerance = 1e-3 if key == "refit" else 1e-8  # format 2's searches stopped at 1e-4 sds
            assert_allclose(actual[key], value, tolerance, tolerance / 10, err_msg=key)
        fit.save(path)


@pytest.mark.parametrize("name", RECORD)
def test_modes_and_evidences_equal_the_record(name):
    with allowing():
        found, expected = recorded(CASES[name]()), RECORD[name]
    ours, theirs = np.transpose(found["mode"]), np.transpose(expected["mode"])
    assert_allclose(ours[0], theirs[0], rtol=2e-3 if "svm" in name else 1e-6, atol=1e-8)
    assert_allclose(ours[1:], theirs[1:], rtol=1e-3)
    if "evidence" in expected:
        (value, se), (then, then_se) = found["evidence"], expected["evidence"]
        assert value == pytest.approx(then, abs=1e-7 + 5 * np.hypot(se, then_se))


def test_no_key_of_format_1_was_renamed_unnoticed(tmp_path):
    for name in CASES:
        with zipfile.ZipFile(FILES) as archive:
            old = archive.extract(f"{name}, rows True.nc", tmp_path)
        bl.load(old, FUNCTIONS).save(tmp_path / "new.nc")
        (then, then_arrays, _), (now, now_arrays, _) = map(netcdf.read, (old, tmp_path / "new.nc"))
        model = now["model"]  # less what format 2 adds, all of it empty here
        assert model["design"].pop("groups") == model["design"].pop("others") == []
        assert not any(
            model["options"].pop(k, None) for k in ("group_sd", "group_cor", "smooth_sd", "zeros")
        )
        assert model["counts"].pop() == model["counts"].pop() == 0
        assert not any(coding.pop(2) for _, coding in model["table"]["columns"] if coding)
        # Format 3 renamed the default priors' arrays, whose values the tests above check.
        then_keys, now_keys = (
            {key for key in arrays if not key.startswith(("scaling_", "prior_"))}
            for arrays in (then_arrays, now_arrays)
        )
        assert now["model"] == then["model"] and now_keys == then_keys, name
