"""Tests of pca.py with Pint and xarray, which must work with or without Dask."""

import warnings

import numpy as np
import pint
import xarray as xr
from numpy.testing import assert_allclose

from pca import pca, reconstruct, transform
from test_pca import (
    IRIS,
    assert_models_close,
    assert_rejects_masked_element,
)


def assert_converts_to(X, array):
    """Assert that each public function gives the same result for X and for array."""
    model = pca(array)
    assert_models_close(pca(X), model, tolerance=1e-12)
    for function in (transform, reconstruct):
        assert_allclose(function(model, X), function(model, array), atol=1e-12)


def make_pint_quantity(X):
    warnings.filterwarnings("ignore", "The unit of the quantity")  # for this test only
    return pint.Quantity(X, "V")


def assert_accepts_pint_quantity(wrapper):
    X = np.array([[16, 28], [4, 12], [14, 17], [6, 23]])
    assert_allclose(pca(make_pint_quantity(wrapper(X)), 1).eigenvalues, [200 / 3])
    assert_converts_to(make_pint_quantity(wrapper(X)), X)
    assert_converts_to([make_pint_quantity(wrapper(row)) for row in X], X)


def test_pca_transform_reconstruct_accept_pint_quantity():
    assert_accepts_pint_quantity(np.asarray)


def test_functions_reject_masked_pint_quantity(function):
    assert_rejects_masked_element(function, make_pint_quantity)


def assert_ignores_xarray_dimension_names(array):
    for name in ("columns", "column_names", "axes", "compute", "select_dtypes"):
        X = xr.DataArray(array, dims=["sample", name])
        assert pca(X).columns == ()
        assert_converts_to(X, np.asarray(array))


def test_pca_transform_reconstruct_ignore_xarray_dimension_names():
    assert_ignores_xarray_dimension_names(IRIS)
