"""What `save` leaves on disk: permissions, and temporary files after a kill."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import bayeslin as bl
from tests.helpers import ROOT, build


@pytest.fixture(scope="module")
def fit():
    return build("linear").find_MLE()


def test_a_later_save_deletes_what_a_killed_save_left(fit, tmp_path, monkeypatch):
    script = """
import os, sys, xarray
from bayeslin.storage import netcdf
os.fsync = lambda descriptor: os._exit(9)
netcdf.write(sys.argv[1], {}, {"a": 1.0}, {})
"""
    for name in ("fit.nc", "other.nc"):
        assert subprocess.call([sys.executable, "-c", script, tmp_path / name], cwd=ROOT) == 9
    fit.save(target := tmp_path / "fit.nc")
    assert len(list(tmp_path.iterdir())) == 2  # other.nc's might still be in use
    next_week = time.time() + 7 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: next_week)
    fit.save(target)
    assert list(tmp_path.iterdir()) == [target]


def test_the_file_is_created_in_the_directory_whose_access_it_inherits(fit, tmp_path, monkeypatch):
    """On Windows a file keeps the access list of the directory that it was created in."""
    sources, rename = [], os.replace

    def record_rename(source, target):
        sources.append(Path(source))
        rename(source, target)

    monkeypatch.setattr(os, "replace", record_rename)
    fit.save(tmp_path / "fit.nc")
    assert sources[-1].parent == tmp_path


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(fit, tmp_path):
    target, previous_umask = tmp_path / "fit.nc", os.umask(0o027)
    try:
        fit.save(target)
        assert target.stat().st_mode & 0o777 == 0o640
        target.chmod(0o404)
        fit.save(target)
        assert target.stat().st_mode & 0o777 == 0o404
    finally:
        os.umask(previous_umask)


def test_concurrent_saves_to_one_path_all_succeed(fit, tmp_path):
    target = tmp_path / "fit.nc"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fit.save, [target] * 12))
    assert list(tmp_path.iterdir()) == [target]
    assert bl.load(target).params.equals(fit.params)
