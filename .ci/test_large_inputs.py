"""Tests of pca.py on inputs that are too large for test_pca.py's running time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pca import PCA, pca, transform
from test_pca import (
    COLUMN_SCALES,
    LARGE_COLUMN_SCALES,
    assert_accuracy_in_any_column_order,
    assert_accuracy_on_few_distinct_values,
    assert_accuracy_on_repeated_rows,
    assert_accuracy_on_wide_data,
    assert_peak_memory_below,
    assert_raises_with_substrings,
    compute_exact_column_sums,
    fit_and_assert_accuracy,
    format_index,
    make_data_with_stds,
    make_gaussian_matrix,
)


@pytest.mark.parametrize("shape", [(2100, 2060), (2060, 2100)], ids=str)
def test_pca_error_bound_across_row_and_column_blocks(shape):
    X = make_data_with_stds(*shape, [3, 2, 1]) + make_gaussian_matrix(shape[1])
    assert_allclose(fit_and_assert_accuracy(X, 3).eigenvalues, [9, 4, 1])


@pytest.mark.parametrize("scales", COLUMN_SCALES)
def test_pca_badly_scaled_columns_in_any_order(scales):
    assert_accuracy_in_any_column_order(130, 100, 1e16, scales)


@pytest.mark.parametrize("scales", LARGE_COLUMN_SCALES)
@pytest.mark.parametrize("shape", [(60, 65), (12, 4500)], ids=str)
def test_pca_wide_data_with_badly_scaled_columns(shape, scales):
    assert_accuracy_on_wide_data(shape, scales)


@pytest.mark.parametrize("order", ["repeating", "sorted"])
@pytest.mark.parametrize("period", [3, 17, 100])
def test_pca_error_bound_on_few_distinct_values(period, order):
    assert_accuracy_on_few_distinct_values(60_000, period, order)


@pytest.mark.parametrize("factor", [30, 100, 200])
def test_pca_error_bound_when_d_barely_exceeds_n(factor):
    assert_accuracy_on_repeated_rows(400, 1, factor)


def test_pca_mean_of_millions_of_rows_after_an_outlier():
    X = make_gaussian_matrix(10_000_000, 1) + 0.3
    X[0] = 1e12
    assert_allclose(
        pca(X).mean, compute_exact_column_sums(X) / len(X), rtol=0, atol=1e-14 * 1e12
    )


@pytest.mark.parametrize("magnitude", [91.9, 97.3])
def test_pca_error_bound_on_millions_of_rows_of_few_distinct_values(magnitude):
    a, b = (np.arange(8) == 0) * magnitude, np.arange(8) % 2
    rows, n = np.c_[a, b, a + b], 8_000_000
    model = pca(np.tile(rows, (n // 8, 1)))
    exact = np.linalg.eigvalsh(np.cov(rows.T, ddof=0))[:0:-1] * n / (n - 1)
    assert_allclose(model.eigenvalues, [*exact, 0], rtol=1e-8)


@pytest.mark.parametrize("shape", [(1_000_000, 40), (200, 200_000)], ids=str)
def test_pca_transform_peak_memory_on_memmap(shape, standardize, tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", "f4", shape)
    np.random.default_rng(0).random(dtype="f4", out=X)
    with assert_peak_memory_below(12 * 8 * min(shape) ** 2 + 5 * 8 * shape[1] + 20e6):
        model = pca(X, 1, standardize=standardize)
        transform(model, X)
        X[150, 30] = np.nan
        with assert_raises_with_substrings(ValueError, "nan", *format_index(150, 30)):
            pca(X, 1, standardize=standardize)


@pytest.mark.parametrize("shape", [(100, 30_000), (700, 701), (701, 700)], ids=str)
def test_pca_peak_memory_when_refining_every_component(shape):
    n, d = shape
    X = make_gaussian_matrix(n, d)
    X[:, 0] *= 1e16
    k = min(n, d)
    with assert_peak_memory_below(12 * 8 * k * k + 5 * 8 * k * d + 20e6):
        model = pca(X)
    assert np.count_nonzero(model.eigenvalues) == min(n - 1, d)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(10_000_000, 3), (3000, 3000)], ids=str)
def test_pca_nan_error_peak_memory(shape, order, value):
    X = np.ones(shape, "f4", order)
    X[-1, -1] = value
    with (
        assert_peak_memory_below(20e6),
        assert_raises_with_substrings(
            ValueError, value, *format_index(len(X) - 1, shape[1] - 1)
        ),
    ):
        pca(X, 1)
    X[:] = value
    with (
        assert_peak_memory_below(20e6),
        assert_raises_with_substrings(ValueError, value, *format_index(0, 0)),
    ):
        pca(X, 1)


def test_pca_string_error_peak_memory():
    X = np.full((3_000_000, 1), "?")
    with (
        assert_peak_memory_below(20e6),
        assert_raises_with_substrings(TypeError, "?", *format_index(0, 0)),
    ):
        pca(X, 1)


@pytest.mark.parametrize(("n", "d", "k"), [(500_000, 20, 20), (6000, 6001, 1500)])
def test_transform_peak_memory(n, d, k):
    model = PCA(np.zeros(d), np.eye(k, d), np.ones(k), 1, np.ones(d))
    X = np.ones((n, d), "u1", order="F")
    with assert_peak_memory_below(1.5 * 8 * n * k):
        Z = transform(model, X)
    assert_array_equal(Z, 1)
