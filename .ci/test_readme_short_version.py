"""Tests of the README's short version, against pca.py."""

import dataclasses
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from readme_tools import run_block

from pca import pca, reconstruct, transform
from test_pca import (
    COUNTRIES,
    DEPENDENT_COLUMNS,
    INTEGER_IRIS,
    IRIS,
    LONGLEY,
    US_ARRESTS,
    assert_peak_memory_below,
    assert_raises_with_substrings,
    compute_exact_stds,
    iter_row_permutations,
    make_gaussian_matrix,
    make_row_totals,
    make_spectrum_data,
)

ARRAY_FIELDS = ("mean", "components", "eigenvalues")


@pytest.fixture
def short():
    """The short version's namespace."""
    return run_block("short_version")


@pytest.mark.parametrize(
    "X", [IRIS, IRIS.T, US_ARRESTS, US_ARRESTS.T, LONGLEY, LONGLEY.T], ids=np.shape
)
def test_short_pca_transform_reconstruct_match_the_module(short, X):
    original = X.copy()
    for rows, k in [
        (X, 1),
        (X.tolist(), np.int64(3)),
        (np.r_[X[:1], X], 2),  # the first row twice
        (np.outer(X[:, 0], [1, -1.00001]), 1),  # a near tie, for the sign rule
    ]:
        actual, expected = short.pca(rows, k), pca(rows, k)
        for name in (*ARRAY_FIELDS, "variance_share"):
            assert_allclose(
                getattr(actual, name), getattr(expected, name), rtol=1e-9, atol=1e-9
            )
        for samples in (rows, rows[0]):
            Z = transform(expected, samples)
            assert_allclose(short.transform(actual, samples), Z, atol=1e-8)
            assert_allclose(
                short.reconstruct(actual, Z), reconstruct(expected, Z), atol=1e-8
            )
    assert_array_equal(X, original)
    assert short.pca(np.outer(X[:, 0], X[0]), min(X.shape)).eigenvalues.min() >= 0


def test_short_pca_badly_scaled_columns_in_any_order(short):
    for columns in itertools.permutations(COUNTRIES.T):
        X = np.transpose(columns)
        model = short.pca(X, 2)
        # The exact values, from 80-digit arithmetic.
        assert_allclose(model.eigenvalues, [9.13763e25, 88.8164613], rtol=1e-8)
        assert_allclose(model.components, pca(X, 2).components, atol=1e-6)


@pytest.mark.parametrize("d", [3, 64])
def test_short_pca_rejects_components_below_a_timestamps_rounding_error(short, d):
    nanoseconds = 1.7e18 + 3e16 * np.linspace(0, 1, 200)
    X = np.c_[make_spectrum_data(200, d), nanoseconds]
    for columns in iter_row_permutations(X.T, 4):
        with assert_raises_with_substrings(ValueError, "standardize", "pca.py"):
            short.pca(columns.T, 2)
    assert_allclose(short.pca(X, 1).eigenvalues, nanoseconds.var(ddof=1))
    model = short.pca(X / X.std(axis=0, ddof=1), 3)
    assert_allclose(model.eigenvalues, pca(X, 3, standardize=True).eigenvalues)


def test_short_pca_small_eigenvalue_beside_a_large_column(short):
    for X in (
        np.c_[COUNTRIES[:, ::2], [0.11, 0.12, 0.15, 0.13, 0.11]],
        [[1e12, 0.1], [2e12, 0.4], [4e12, 0.2]],
    ):
        assert_allclose(short.pca(X, 2).eigenvalues, compute_exact_stds(X)[:2] ** 2)


@pytest.mark.parametrize("dependency", DEPENDENT_COLUMNS)
def test_short_pca_accepts_k_above_the_rank(short, dependency):
    X = np.c_[IRIS, DEPENDENT_COLUMNS[dependency](IRIS)[0]]
    model = short.pca(X, X.shape[1])
    assert_allclose(model.eigenvalues, pca(X).eigenvalues, atol=1e-20)


def test_short_pca_accepts_a_near_constant_total(short):
    rows = [[0.1, 0.2, 0.7], [0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.6, 0.3, 0.1]]
    X = np.array([[a, b, c, a + b + c] for a, b, c in rows])
    assert np.ptp(X[:, 3]) > 0
    assert_allclose(short.pca(X, 3).eigenvalues, [0.1569, 0.0297, 0], atol=1e-4)


@pytest.mark.parametrize("baseline", [0, 0.1, 100])
@pytest.mark.parametrize("shape", [(30, 400), (500, 200)], ids=str)
def test_short_pca_accepts_noiseless_spectra(short, shape, baseline):
    n, d = shape
    # Their tails pass through the subnormal numbers to 0.
    peaks = np.exp(-((np.arange(d) - np.c_[[20, 30, 45]]) ** 2) / 12)
    X = abs(make_gaussian_matrix(n, 3)) @ peaks + baseline
    assert_allclose(short.pca(X, 10).eigenvalues, pca(X, 10).eigenvalues, atol=1e-20)


def test_short_pca_rejects_a_timestamp_beside_near_constant_and_zero_columns(short):
    nanoseconds = 1.7e18 + 3e16 * np.linspace(0, 1, len(IRIS))
    X = np.c_[nanoseconds, IRIS[:, 0], make_row_totals("f8"), np.zeros(len(IRIS))]
    with assert_raises_with_substrings(ValueError, "k=2", 1, "standardize"):
        short.pca(X, 2)


def test_short_pca_ignores_a_large_constant_column(short):
    X = np.c_[make_gaussian_matrix(1000, 2), np.full(1000, 1700000000123456)]
    model = short.pca(X, 2)
    assert_allclose(model.eigenvalues, pca(X[:, :2]).eigenvalues, rtol=1e-12)
    assert_allclose(model.components[:, 2], 0, atol=1e-12)


def test_short_transform_centers_before_projecting(short):
    A = np.r_[INTEGER_IRIS, -INTEGER_IRIS]  # integers of mean 0, so A + 1e15 is exact
    scores = short.transform(short.pca(A + 1e15, 2), A + 1e15)
    assert_allclose(scores, transform(pca(A, 2), A), atol=1e-9)


def test_short_model_compares_and_hashes_by_identity(short):
    model, other = short.pca(IRIS, 2), short.pca(IRIS, 2)
    assert [other, model].index(model) == 1
    assert len({model, other, model}) == 2


def test_short_pca_peak_memory_on_wide_data(short):
    X = make_gaussian_matrix(100, 4096)
    with assert_peak_memory_below(6 * X.nbytes):  # a covariance matrix is 41 times X
        model = short.pca(X, 10)
    assert_allclose(model.components, pca(X, 10).components, atol=1e-9)


@pytest.mark.parametrize("name", ARRAY_FIELDS)
def test_short_model_is_immutable(short, name):
    model = short.pca(IRIS, 2)
    with pytest.raises(ValueError, match="read-only"):
        getattr(model, name)[0] = 99
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(model, name, None)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "O"])
def test_short_pca_transform_reconstruct_compute_in_float64(short, dtype):
    X = INTEGER_IRIS.astype(dtype)
    model, expected = short.pca(X, 4), short.pca(INTEGER_IRIS, 4)
    for name in ARRAY_FIELDS:
        assert_array_equal(getattr(model, name), getattr(expected, name), strict=True)
    for function in (short.transform, short.reconstruct):
        actual = function(model, X)
        assert_array_equal(actual, function(model, INTEGER_IRIS), strict=True)


def test_short_pca_variance_share_is_at_most_one(short):
    for X in iter_row_permutations(make_spectrum_data(40, 30, "geometric")):
        assert all(short.pca(X, k).variance_share <= 1 for k in (7, 15, 23))


# Each test below asserts a substring, so that an incidental ValueError does not pass.


@pytest.mark.parametrize("k", [0, -1, 5, 0.95, 2.0])
def test_short_pca_rejects_invalid_k(short, k):
    for X in (IRIS, IRIS.T):
        with assert_raises_with_substrings(ValueError, "k", 4, k):
            short.pca(X, k)


@pytest.mark.parametrize("X", [IRIS[:1], IRIS[0], np.full((9, 2), 0.1)], ids=np.shape)
def test_short_pca_rejects_fewer_than_two_distinct_rows(short, X):
    with assert_raises_with_substrings(ValueError, "X", "rows"):
        short.pca(X, 1)


def test_short_pca_rejects_a_list_of_complex_numbers(short):
    with assert_raises_with_substrings(TypeError, "complex"):
        short.pca([[1, 2j], [3, 4]], 1)


def test_short_pca_transform_reconstruct_reject_nan(short):
    model = short.pca(IRIS, 2)
    for function, *arguments in [
        (short.pca, [[1, 2], [3, np.nan]], 1),
        (short.transform, model, [1, 2, 3, np.nan]),
        (short.reconstruct, model, [1, np.nan]),
    ]:
        with assert_raises_with_substrings(ValueError, "NaNs"):
            function(*arguments)


def test_short_transform_reconstruct_reject_wrong_column_count(short):
    model = short.pca(IRIS, 2)
    for X in (IRIS[:, :1], 5):
        with assert_raises_with_substrings(ValueError, "X", 4, np.shape(X)):
            short.transform(model, X)
    with assert_raises_with_substrings(ValueError, 2, 1):
        short.reconstruct(model, IRIS[:, :1])
