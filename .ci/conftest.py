"""Fixtures for the tests in this directory. Their helpers come from test_pca.py."""

import pkgutil

import pytest

from test_pca import function, standardize

__all__ = ["function", "standardize"]  # fixtures that test_pca.py defines


@pytest.fixture(params=["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def frame_constructor(request):
    """Each frame library's constructor, imported only when its case is selected."""
    return pkgutil.resolve_name(request.param)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """A temporary directory for the files that the README's code writes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
