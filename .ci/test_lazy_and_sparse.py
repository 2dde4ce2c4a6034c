"""Tests of pca.py with Dask, DuckDB, and other lazy or sparse containers."""

import re
from pkgutil import resolve_name

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from numpy.testing import assert_allclose
from test_frames import assert_reordering_advice_works_for_years, convert_to_frame
from test_pint_xarray import (
    assert_accepts_pint_quantity,
    assert_converts_to,
    assert_ignores_xarray_dimension_names,
    make_pint_quantity,
)

from pca import pca, reconstruct, transform
from test_pca import (
    IRIS,
    assert_models_close,
    assert_models_equal,
    assert_peak_memory_below,
    assert_raises_with_substrings,
    assert_rejects,
    assert_rejects_masked_element,
    format_index,
    make_gaussian_matrix,
)


def make_dask_array(X):
    return da.from_array(X, chunks=2)


@pytest.mark.parametrize("dtype", [bool, "boolean", "Float64", "category", float])
def test_pca_transform_reconstruct_compute_merged_dask_frame_once(dtype):
    # A merge has no fixed row order, so separately computed columns may not align.
    left = pd.DataFrame({"key": range(150), "a": IRIS[:, 2]})
    right = pd.DataFrame({"key": range(150), "b": IRIS[:, 2] > 3}).astype({"b": dtype})
    lazy_left, lazy_right = dd.from_pandas(left, 4), dd.from_pandas(right[::-1], 3)
    merged = lazy_left.merge(lazy_right, on="key")[["a", "b"]]
    frame = left.merge(right, on="key")[["a", "b"]]
    expected = pca(frame)
    computations = []  # the computations that Dask starts
    with Callback(start=computations.append):
        assert_models_equal(pca(merged), expected, tolerance=1e-12)
        for function in (transform, reconstruct):
            actual, rows = function(expected, merged), function(expected, frame)
            assert_allclose(np.sort(actual, axis=0), np.sort(rows, axis=0), atol=1e-12)
    assert len(computations) == 3
    with assert_raises_with_substrings(ValueError, "order"):
        transform(expected, merged[["b", "a"]])


@pytest.mark.parametrize("wrapper", ["sorted frame", "array", "quantity", "xarray"])
def test_pca_reads_each_dask_partition_once(wrapper):
    read_lengths, X = [], make_gaussian_matrix(60, 3)

    def record_read(partition):
        read_lengths.append(len(partition))
        return partition

    frame = dd.from_pandas(convert_to_frame(X), 3)
    array = make_dask_array(X).rechunk((20, 3)).map_blocks(record_read, meta=X[:0])
    lazy = {
        "sorted frame": frame.map_partitions(record_read, meta=frame).sort_values("a"),
        "array": array,
        "quantity": make_pint_quantity(array),
        "xarray": xr.DataArray(array),
    }[wrapper]
    assert_models_close(pca(lazy), pca(X), tolerance=1e-12)
    assert sum(read_lengths) == len(X)


def test_pca_transform_reconstruct_ignore_dask_xarray_dimension_names():
    assert_ignores_xarray_dimension_names(make_dask_array(IRIS))


def test_transform_reordering_advice_works_in_dask():
    assert_reordering_advice_works_for_years(lambda X: dd.from_pandas(X, 2), "Dask")


def test_functions_reject_masked_dask_array(function):
    assert_rejects_masked_element(function, make_dask_array)


def test_functions_reject_masked_element_in_dask_xarray(function):
    X = make_dask_array(np.ma.masked_equal([[1, 2], [3, 5], [-9999, 4]], -9999))
    assert_rejects(
        function,
        xr.DataArray(X),
        ValueError,
        "missing",
        *format_index(2, 0),
    )


def test_functions_reject_xarray_dataset_without_loading_it(function, tmp_path):
    dataset = xr.Dataset(
        {"a": (("sample", "feature"), make_gaussian_matrix(500_000, 4))}
    )
    dataset.to_netcdf(tmp_path / "X.nc", engine="scipy")
    for chunks in (None, 100_000):  # read on demand by xarray itself, then by Dask
        with (
            xr.open_dataset(tmp_path / "X.nc", chunks=chunks) as lazy,
            assert_peak_memory_below(dataset.nbytes / 4),
        ):
            assert_rejects(function, lazy, TypeError)


def test_pca_transform_reconstruct_accept_pint_quantity_of_dask_array():
    assert_accepts_pint_quantity(make_dask_array)


@pytest.mark.parametrize("b", ["a * a", "a % 2 = 0"])
def test_functions_reject_duckdb_relation_until_fetched(function, b):
    with duckdb.connect() as database:
        relation = database.sql(f"select a, {b} as b from range(5) as numbers(a)")
        assert_rejects(function, relation, TypeError)
        assert_converts_to(relation.df(), relation.fetchall())


@pytest.mark.parametrize(
    "path", ["scipy.sparse.csr_matrix", "scipy.sparse.coo_array", "polars.LazyFrame"]
)
def test_functions_conversion_advice_works(function, path):
    X = resolve_name(path)(IRIS)
    message = assert_rejects(function, X, TypeError, "dense", type(X).__name__)
    (expression,) = re.findall(r"[XZ]\.\w+\(\)", message)
    converted = eval(expression, {"X": X, "Z": X})
    assert_models_close(pca(converted), pca(IRIS), tolerance=1e-12)
