"""Tests of pca.py that need only NumPy and pytest.

To test a renamed or moved copy of pca.py, change the line `import pca as module`.
"""

import contextlib
import copy
import dataclasses
import datetime
import doctest
import importlib.util
import itertools
import math
import pickle
import re
import runpy
import tracemalloc
from collections import deque
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less

import pca as module

PCA, pca = module.PCA, module.pca
transform, reconstruct = module.transform, module.reconstruct
pytestmark = pytest.mark.filterwarnings("error")

ARRAY_FIELDS = ("mean", "components", "eigenvalues", "scale")


# ---- Worked example -----------------------------------------------------------------


def test_pca_transform_reconstruct_match_worked_example():
    # About (10, 20): two points at 10 along (0.6, 0.8), two at 5 along (0.8, -0.6).
    X = [[16, 28], [4, 12], [14, 17], [6, 23]]
    model = pca(X)
    assert_allclose(model.mean, [10, 20])
    assert_allclose(model.components, [[0.6, 0.8], [0.8, -0.6]])
    assert_allclose(model.eigenvalues, [200 / 3, 50 / 3])
    scores = [[10, 0], [-10, 0], [0, 5], [0, -5]]
    assert_allclose(transform(model, X), scores, atol=1e-13)
    line = pca(X, 1)
    assert line.variance_share == pytest.approx(0.8)
    assert line.total_variance == pytest.approx(250 / 3)
    assert_allclose(reconstruct(line, [[10], [0]]), [[16, 28], [10, 20]])
    assert_allclose(pca([[1], [2], [6]]).eigenvalues, [7])  # one column


# ---- Data and shared assertions -----------------------------------------------------


def parse_table(text):
    return np.array([row.split(",") for row in text.split()], dtype=float)


# R's built-in data sets. Iris: Fisher (1936), measured by Anderson (1935).
IRIS = parse_table("""
    5.1,3.5,1.4,0.2 4.9,3,1.4,0.2 4.7,3.2,1.3,0.2 4.6,3.1,1.5,0.2 5,3.6,1.4,0.2
    5.4,3.9,1.7,0.4 4.6,3.4,1.4,0.3 5,3.4,1.5,0.2 4.4,2.9,1.4,0.2 4.9,3.1,1.5,0.1
    5.4,3.7,1.5,0.2 4.8,3.4,1.6,0.2 4.8,3,1.4,0.1 4.3,3,1.1,0.1 5.8,4,1.2,0.2
    5.7,4.4,1.5,0.4 5.4,3.9,1.3,0.4 5.1,3.5,1.4,0.3 5.7,3.8,1.7,0.3 5.1,3.8,1.5,0.3
    5.4,3.4,1.7,0.2 5.1,3.7,1.5,0.4 4.6,3.6,1,0.2 5.1,3.3,1.7,0.5 4.8,3.4,1.9,0.2
    5,3,1.6,0.2 5,3.4,1.6,0.4 5.2,3.5,1.5,0.2 5.2,3.4,1.4,0.2 4.7,3.2,1.6,0.2
    4.8,3.1,1.6,0.2 5.4,3.4,1.5,0.4 5.2,4.1,1.5,0.1 5.5,4.2,1.4,0.2 4.9,3.1,1.5,0.2
    5,3.2,1.2,0.2 5.5,3.5,1.3,0.2 4.9,3.6,1.4,0.1 4.4,3,1.3,0.2 5.1,3.4,1.5,0.2
    5,3.5,1.3,0.3 4.5,2.3,1.3,0.3 4.4,3.2,1.3,0.2 5,3.5,1.6,0.6 5.1,3.8,1.9,0.4
    4.8,3,1.4,0.3 5.1,3.8,1.6,0.2 4.6,3.2,1.4,0.2 5.3,3.7,1.5,0.2 5,3.3,1.4,0.2
    7,3.2,4.7,1.4 6.4,3.2,4.5,1.5 6.9,3.1,4.9,1.5 5.5,2.3,4,1.3 6.5,2.8,4.6,1.5
    5.7,2.8,4.5,1.3 6.3,3.3,4.7,1.6 4.9,2.4,3.3,1 6.6,2.9,4.6,1.3 5.2,2.7,3.9,1.4
    5,2,3.5,1 5.9,3,4.2,1.5 6,2.2,4,1 6.1,2.9,4.7,1.4 5.6,2.9,3.6,1.3 6.7,3.1,4.4,1.4
    5.6,3,4.5,1.5 5.8,2.7,4.1,1 6.2,2.2,4.5,1.5 5.6,2.5,3.9,1.1 5.9,3.2,4.8,1.8
    6.1,2.8,4,1.3 6.3,2.5,4.9,1.5 6.1,2.8,4.7,1.2 6.4,2.9,4.3,1.3 6.6,3,4.4,1.4
    6.8,2.8,4.8,1.4 6.7,3,5,1.7 6,2.9,4.5,1.5 5.7,2.6,3.5,1 5.5,2.4,3.8,1.1
    5.5,2.4,3.7,1 5.8,2.7,3.9,1.2 6,2.7,5.1,1.6 5.4,3,4.5,1.5 6,3.4,4.5,1.6
    6.7,3.1,4.7,1.5 6.3,2.3,4.4,1.3 5.6,3,4.1,1.3 5.5,2.5,4,1.3 5.5,2.6,4.4,1.2
    6.1,3,4.6,1.4 5.8,2.6,4,1.2 5,2.3,3.3,1 5.6,2.7,4.2,1.3 5.7,3,4.2,1.2
    5.7,2.9,4.2,1.3 6.2,2.9,4.3,1.3 5.1,2.5,3,1.1 5.7,2.8,4.1,1.3 6.3,3.3,6,2.5
    5.8,2.7,5.1,1.9 7.1,3,5.9,2.1 6.3,2.9,5.6,1.8 6.5,3,5.8,2.2 7.6,3,6.6,2.1
    4.9,2.5,4.5,1.7 7.3,2.9,6.3,1.8 6.7,2.5,5.8,1.8 7.2,3.6,6.1,2.5 6.5,3.2,5.1,2
    6.4,2.7,5.3,1.9 6.8,3,5.5,2.1 5.7,2.5,5,2 5.8,2.8,5.1,2.4 6.4,3.2,5.3,2.3
    6.5,3,5.5,1.8 7.7,3.8,6.7,2.2 7.7,2.6,6.9,2.3 6,2.2,5,1.5 6.9,3.2,5.7,2.3
    5.6,2.8,4.9,2 7.7,2.8,6.7,2 6.3,2.7,4.9,1.8 6.7,3.3,5.7,2.1 7.2,3.2,6,1.8
    6.2,2.8,4.8,1.8 6.1,3,4.9,1.8 6.4,2.8,5.6,2.1 7.2,3,5.8,1.6 7.4,2.8,6.1,1.9
    7.9,3.8,6.4,2 6.4,2.8,5.6,2.2 6.3,2.8,5.1,1.5 6.1,2.6,5.6,1.4 7.7,3,6.1,2.3
    6.3,3.4,5.6,2.4 6.4,3.1,5.5,1.8 6,3,4.8,1.8 6.9,3.1,5.4,2.1 6.7,3.1,5.6,2.4
    6.9,3.1,5.1,2.3 5.8,2.7,5.1,1.9 6.8,3.2,5.9,2.3 6.7,3.3,5.7,2.5 6.7,3,5.2,2.3
    6.3,2.5,5,1.9 6.5,3,5.2,2 6.2,3.4,5.4,2.3 5.9,3,5.1,1.8
""")
# McNeil (1977), from the World Almanac and the US Statistical Abstracts, 1975.
US_ARRESTS = parse_table("""
    13.2,236,58,21.2 10,263,48,44.5 8.1,294,80,31 8.8,190,50,19.5 9,276,91,40.6
    7.9,204,78,38.7 3.3,110,77,11.1 5.9,238,72,15.8 15.4,335,80,31.9 17.4,211,60,25.8
    5.3,46,83,20.2 2.6,120,54,14.2 10.4,249,83,24 7.2,113,65,21 2.2,56,57,11.3
    6,115,66,18 9.7,109,52,16.3 15.4,249,66,22.2 2.1,83,51,7.8 11.3,300,67,27.8
    4.4,149,85,16.3 12.1,255,74,35.1 2.7,72,66,14.9 16.1,259,44,17.1 9,178,70,28.2
    6,109,53,16.4 4.3,102,62,16.5 12.2,252,81,46 2.1,57,56,9.5 7.4,159,89,18.8
    11.4,285,70,32.1 11.1,254,86,26.1 13,337,45,16.1 0.8,45,44,7.3 7.3,120,75,21.4
    6.6,151,68,20 4.9,159,67,29.3 6.3,106,72,14.9 3.4,174,87,8.3 14.4,279,48,22.5
    3.8,86,45,12.8 13.2,188,59,26.9 12.7,201,80,25.5 3.2,120,80,22.9 2.2,48,32,11.2
    8.5,156,63,20.7 4,145,73,26.2 5.7,81,39,9.3 2.6,53,66,10.8 6.8,161,60,15.6
""")
# Longley (1967).
LONGLEY = parse_table("""
    83,234.289,235.6,159,107.608,1947,60.323
    88.5,259.426,232.5,145.6,108.632,1948,61.122
    88.2,258.054,368.2,161.6,109.773,1949,60.171
    89.5,284.599,335.1,165,110.929,1950,61.187
    96.2,328.975,209.9,309.9,112.075,1951,63.221
    98.1,346.999,193.2,359.4,113.27,1952,63.639 99,365.385,187,354.7,115.094,1953,64.989
    100,363.112,357.8,335,116.219,1954,63.761
    101.2,397.469,290.4,304.8,117.388,1955,66.019
    104.6,419.18,282.2,285.7,118.734,1956,67.857
    108.4,442.769,293.6,279.8,120.445,1957,68.169
    110.8,444.546,468.1,263.7,121.95,1958,66.513
    112.6,482.704,381.3,255.2,123.366,1959,68.655
    114.2,502.601,393.1,251.4,125.368,1960,69.564
    115.7,518.173,480.6,257.2,127.852,1961,69.331
    116.9,554.894,400.7,282.7,130.081,1962,70.551
""")
# From prcomp in R 4.2.2: `sdev`, the first column of `rotation`, the first row of `x`.
R_RESULTS = {
    ("iris", False): """
        2.0562688798 0.49261622784 0.27965961461 0.15438618129
        0.36138659179 -0.084522514065 0.85667060595 0.35828919715
        -2.684125626 -0.31939724659 0.027914827589 0.0022624370713
    """,
    ("iris", True): """
        1.7083611493 0.95604940849 0.38308860016 0.14392649662
        0.52106591467 -0.26934744251 0.5804130958 0.56485653578
        -2.2571411756 -0.47842383212 0.12727962371 0.024087508459
    """,
    ("USArrests", False): """
        83.732400246 14.212401849 6.4894260729 2.48279
        0.041704320628 0.99522128143 0.04633574612 0.075155500586
        64.802163682 -11.448007398 -2.4949328404 -2.4079009338
    """,
    ("USArrests", True): """
        1.5748782744 0.99486941482 0.5971291155 0.41644938195
        -0.53589947494 -0.58318363491 -0.27819087462 -0.54343209145
        -0.97566044833 -1.1220012104 0.43980366129 0.15469658099
    """,
    ("longley", False): """
        123.96852324 84.135601688 34.72018992 1.2828794676 0.48505401132 0.31332248118
            0.097102903782
        0.08246505454 0.75612879676 0.62581870864 0.15764281589 0.054380613983
            0.037168354133 0.025093948989
        -186.90365642 -77.277995142 22.377699026 1.656071681 0.094845369634
            -0.24270807141 0.09085550192
    """,
    ("longley", True): """
        2.3522473676 1.0897498081 0.50221142088 0.12344440855 0.1031322673
            0.032061524267 0.016082227201
        0.42255592465 0.42327630072 0.27915213601 0.18873051752 0.42185005079
            0.42478354424 0.41272268619
        -3.7619812012 -0.68213783999 0.40577752025 0.15107360147 0.069847751846
            -0.028175313172 0.0099283752471
    """,
}

SPECTRA = {  # standard deviations along r components
    "decaying": lambda r: np.arange(1, r + 1) ** -0.5,
    "flat": lambda r: np.ones(r),
    "repeated": lambda r: 1 / (1 + np.arange(r) // 7),
    "steep": lambda r: np.logspace(0, -10, r),
    "geometric": lambda r: 0.03 ** np.arange(r),
    "rank 3": lambda r: np.array([3.0, 2, 1] + [0] * r)[:r],
    "one dominant": lambda r: np.r_[1e7, 1 / np.arange(1, r)],
    "near threshold": lambda r: np.r_[1, np.full(4, 0.0101), np.zeros(r)][:r],
}


def make_gaussian_matrix(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def make_data_with_stds(n, d, stds):
    """Return data with exactly these standard deviations along random components."""
    scores = make_gaussian_matrix(n, len(stds), seed=1)
    U = np.linalg.qr(scores - scores.mean(axis=0))[0]
    V = np.linalg.qr(make_gaussian_matrix(d, len(stds), seed=2))[0]
    return U * stds * np.sqrt(n - 1) @ V.T


def make_spectrum_data(n, d, spectrum="decaying"):
    return make_data_with_stds(n, d, SPECTRA[spectrum](min(n - 1, d)))


def compute_exact_column_sums(X):
    return np.array([math.fsum(column) for column in X.T.tolist()])


def assert_mean_and_scale(model, X, standardize):
    """Assert the mean and the scale against exactly rounded sums."""
    mean, A = compute_exact_column_sums(X) / len(X), X - model.mean
    tolerance = 2 * np.spacing(abs(mean)) + 1e-13 * abs(A).max(axis=0)
    assert (abs(model.mean - mean) <= tolerance).all()
    std = np.sqrt(compute_exact_column_sums(A**2) / (len(X) - 1)) if standardize else 1
    assert_allclose(model.scale, np.where(std > 0, std, 1), rtol=1e-12)


def compute_expected_k(stds, variance_share):
    """Return the fewest components that explain `variance_share` of the variance."""
    if variance_share == 1:  # the numerical rank, for similarly scaled columns
        return np.sum(stds > 3e-13 * stds[0])
    ratios = np.cumsum(stds**2) / np.sum(stds**2)
    return 1 + np.argmax(ratios >= variance_share - 1e-12)  # an exact tie is enough


def fit_and_assert_accuracy(X, k=None, **options):
    """Fit X, assert the error bound against an SVD, and return the model."""
    model = pca(X, k, **options)
    Z, X = transform(model, X), np.asarray(X, dtype=float)
    assert_mean_and_scale(model, X, options.get("standardize"))
    A = (X - model.mean) / model.scale
    (n, d), V, values = A.shape, model.components, model.eigenvalues
    stds = np.linalg.svd(A, compute_uv=False) / np.sqrt(n - 1)
    max_std = stds[0]
    if "variance_share" in options:
        k = compute_expected_k(stds[: n - 1], options["variance_share"])
    k = k or min(n, d)

    assert (V.shape, values.shape, Z.shape) == ((k, d), (k,), (n, k))
    assert {V.dtype, values.dtype, Z.dtype, model.mean.dtype} == {np.dtype(float)}
    assert V.flags.c_contiguous
    assert (np.diff(values) <= 0).all()
    for actual in (values, (Z**2).sum(axis=0) / (n - 1)):
        assert_allclose(np.sqrt(actual), stds[:k], rtol=1e-8, atol=1e-12 * max_std)
    assert_allclose(V @ V.T, np.eye(k), rtol=0, atol=1e-9)
    residuals = (A.T @ (A @ V.T) / (n - 1) - V.T * values) / max_std**2
    assert np.linalg.norm(residuals, axis=0).max() <= 1e-9
    assert (V.max(axis=1) >= (1 - 1e-4) * np.abs(V).max(axis=1)).all()  # sign rule
    assert model.total_variance == pytest.approx(np.sum(stds**2), rel=1e-10, abs=0)

    projected = A @ V.T @ V * model.scale + model.mean
    assert_allclose(reconstruct(model, Z), projected, rtol=0, atol=1e-11 * abs(X).max())
    return model


def assert_models_close(a, b, tolerance=0.0):
    """Assert that two models agree, to a tolerance both relative and absolute."""
    for name in (*ARRAY_FIELDS, "variance_share"):
        actual, expected = getattr(a, name), getattr(b, name)
        assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def assert_models_equal(a, b, tolerance=0.0):
    """Assert that two models agree in their column names too."""
    assert_models_close(a, b, tolerance)
    assert a.columns == b.columns


@contextlib.contextmanager
def assert_raises_with_substrings(error, *substrings):
    """Assert this exception type, with each substring as whole words in its message."""
    with pytest.raises(error) as exception_info:
        yield exception_info
    for substring in substrings:
        assert re.search(
            rf"(?<!\w){re.escape(str(substring))}(?!\w)", str(exception_info.value)
        )


@pytest.fixture(params=[False, True], ids=["unscaled", "standardized"])
def standardize(request):
    return request.param


def iter_row_permutations(X, count=40):
    rng = np.random.default_rng(3)
    return (rng.permutation(X) for _ in range(count))


# ---- Reference values ---------------------------------------------------------------


def test_pca_matches_published_iris_values():
    published = [4.20005343, 0.24105294, 0.0776881, 0.02367619]  # divisor n
    assert_allclose(pca(IRIS).eigenvalues * 149 / 150, published, atol=5e-9, rtol=0)
    model = pca(IRIS, 2)
    assert str(model) == "PCA(k=2, d=4, variance_share=0.977685)"
    assert_allclose(model.axis_shares, [0.92461872, 0.05306648], atol=5e-9, rtol=0)
    Z = transform(model, IRIS)
    assert_allclose(Z[0], [-2.68412563, 0.31939725], atol=5e-9, rtol=0)
    error = np.sum((IRIS - reconstruct(model, Z)) ** 2) / 150
    assert error == pytest.approx(0.10136429572959, rel=1e-12)


@pytest.mark.parametrize(("name", "standardize"), R_RESULTS)
def test_pca_matches_r_prcomp(name, standardize):
    X = {"iris": IRIS, "USArrests": US_ARRESTS, "longley": LONGLEY}[name]
    sdev, rotation, scores = parse_table(R_RESULTS[name, standardize]).reshape(3, -1)
    model = fit_and_assert_accuracy(X, standardize=standardize)
    assert_allclose(np.sqrt(model.eigenvalues), sdev, rtol=1e-9)
    assert_allclose(
        model.components[0], rotation * np.sign(rotation[abs(rotation).argmax()]), 1e-9
    )
    assert_allclose(abs(transform(model, X[0])), abs(scores), rtol=1e-8)


def test_transform_score_variances_equal_eigenvalues():
    # Slicing the eigenvectors' rows for their columns fails this.
    model = pca(IRIS, 2)
    assert_allclose(transform(model, IRIS).var(axis=0, ddof=1), model.eigenvalues)


def test_reconstruct_error_equals_discarded_variance(standardize):
    model = pca(US_ARRESTS, 2, standardize=standardize)
    errors = US_ARRESTS - reconstruct(model, transform(model, US_ARRESTS))
    dropped = pca(US_ARRESTS, standardize=standardize).eigenvalues[2:]
    assert_allclose(np.sum((errors / model.scale) ** 2) / 49, dropped.sum())


@pytest.mark.parametrize(
    ("n", "stds", "offset", "dtype", "rtol"),
    [
        (20, [7, 3], 1e9, "f8", 1e-6),  # fails if squared before centering
        (2000, [3, 2, 1], 3000, "f4", 1e-4),  # fails in float32 arithmetic
        (1_000_000, [3, 2, 1], 290, "f4", 1e-6),  # a float32 mean drifts
        (100, [1, 1e-5, 1e-10], 0, "f8", 1e-5),  # C alone loses the last
    ],
)
def test_pca_recovers_known_eigenvalues(n, stds, offset, dtype, rtol):
    X = (make_data_with_stds(n, len(stds), stds) + offset).astype(dtype)
    assert_allclose(pca(X).eigenvalues, np.square(stds), rtol=rtol)


# ---- Error bound --------------------------------------------------------------------

SHAPES = [(2, 1), (2, 2), (2, 9), (40, 1), (60, 12), (25, 25), (24, 25), (12, 60)]
SHAPES += [(2, 65), (12, 70), (65, 66)]  # the Gram matrix needs over 64 columns


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_pca_error_bound(shape, spectrum, dtype):
    X = make_spectrum_data(*shape, spectrum).astype(dtype)
    fit_and_assert_accuracy(X)
    fit_and_assert_accuracy(X, (min(shape) + 1) // 2)
    fit_and_assert_accuracy(X, standardize=True)
    fit_and_assert_accuracy(X, variance_share=0.9)


def add_outlier(X, row):
    X[row] *= 1e9
    return X


ILL_CONDITIONED_TRANSFORMS = {
    "offset 1e9": lambda X: X + 1e9,
    "offset 1e13": lambda X: X + 1e13,
    "tiny": lambda X: X * 1e-100,
    "large": lambda X: X * 1e100,
    "columns 200 decades apart": lambda X: X * np.logspace(-100, 100, X.shape[1]),
    "outlier first": lambda X: add_outlier(X, 0),
    "outlier last": lambda X: add_outlier(X, -1),
    "many outliers": lambda X: add_outlier(X, slice(0, None, 17)),
    "sorted drift": lambda X: X + 1e4 * np.arange(len(X))[:, None],
    "duplicates": lambda X: np.tile(X + 1e9, (2, 2)),
    "constant columns": lambda X: np.where(np.arange(X.shape[1]) < 3, X, 0.1),
}


@pytest.mark.parametrize("transform_name", ILL_CONDITIONED_TRANSFORMS)
@pytest.mark.parametrize(
    "shape", [(3, 4), (300, 6), (30_000, 5), (9, 40), (9, 70)], ids=str
)
def test_pca_error_bound_on_ill_conditioned_data(shape, transform_name, standardize):
    fit_and_assert_accuracy(
        ILL_CONDITIONED_TRANSFORMS[transform_name](make_spectrum_data(*shape)),
        standardize=standardize,
    )


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(6000, 50), (50, 6000)], ids=str)
def test_pca_error_bound_across_blocks(shape, spectrum):
    X = make_spectrum_data(*shape, spectrum)
    fit_and_assert_accuracy(X)
    fit_and_assert_accuracy(np.asfortranarray(X + 5), 8, standardize=True)


@pytest.mark.parametrize("shape", [(300, 6), (9, 40), (9, 70)], ids=str)
def test_pca_error_bound_on_values_a_few_ulps_apart(shape):
    fit_and_assert_accuracy(make_spectrum_data(*shape) + 1e15)


def test_pca_error_bound_when_first_row_is_an_outlier():
    X = make_gaussian_matrix(100_000, 3)
    X[0] = 1e12
    assert_allclose(fit_and_assert_accuracy(X).eigenvalues[1:], 1, rtol=0.02)


def assert_accuracy_on_few_distinct_values(n, period, order):
    # Rounding errors accumulate. Eigenvalue 2 crosses the refinement threshold.
    i = np.arange(n)
    for magnitude in [530, *np.geomspace(20, 900, 12)]:
        a, b = (i % period == 0) * magnitude, i % 2
        X = np.c_[a, b, a + b]
        X = X[np.lexsort(X.T)] if order == "sorted" else X
        assert fit_and_assert_accuracy(X).eigenvalues[2] == 0


@pytest.mark.parametrize("order", ["repeating", "sorted"])
@pytest.mark.parametrize("period", [3, 17, 100])
def test_pca_error_bound_on_few_distinct_values(period, order):
    assert_accuracy_on_few_distinct_values(5000, period, order)


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_pca_null_space_component_is_orthogonal_for_common_seeds(seed):
    row = make_gaussian_matrix(70, seed=seed)
    V = pca([row, -row]).components
    assert_allclose(V @ V.T, np.eye(2), atol=1e-9)


def test_pca_null_space_components_are_orthogonal_on_sparse_boolean_data():
    for seed in range(10):
        X = np.random.default_rng(seed).random((30, 70)) < 0.005
        fit_and_assert_accuracy(X)


@pytest.mark.parametrize("shape", [(520, 490), (490, 520)], ids=str)
def test_pca_error_bound_with_subspace_iteration(shape):
    for spectrum in SPECTRA:
        fit_and_assert_accuracy(make_spectrum_data(*shape, spectrum), 5)
    for factor in (1e3, 1e5, 1e9):  # one column in large units
        fit_and_assert_accuracy(
            make_spectrum_data(*shape, "steep") * np.r_[factor, np.ones(shape[1] - 1)],
            3,
        )


def test_pca_small_k_on_noise_and_extreme_magnitudes():
    fit_and_assert_accuracy(make_gaussian_matrix(500, 400), 3)
    for factor in (1e-100, 1e100):
        fit_and_assert_accuracy(make_spectrum_data(420, 400) * factor, 2)


def test_pca_small_k_finds_repeated_eigenvalues():
    stds = np.r_[1, 1, 1, 0.99, np.geomspace(0.7, 1e-3, 396) ** 4]
    assert_allclose(
        fit_and_assert_accuracy(make_data_with_stds(420, 400, stds), 3).eigenvalues, 1
    )


@pytest.mark.parametrize("shape", [(30, 8), (8, 30), (8, 70)], ids=str)
@pytest.mark.parametrize("small_std", [1e-3, 1e-4, 1e-6, 1e-8, 1e-11])
def test_pca_small_eigenvalues_beside_zero_eigenvalues(shape, small_std):
    fit_and_assert_accuracy(
        make_data_with_stds(*shape, [1, 1, small_std, small_std, 0, 0])
    )


def assert_accuracy_on_repeated_rows(n, extra_columns, factor):
    # Repeated rows give n null-space components, which nearly fill the d dimensions.
    X = make_gaussian_matrix(n, 2 * n + extra_columns)
    X[:, 0] *= factor
    fit_and_assert_accuracy(np.vstack([X, X]))


@pytest.mark.parametrize("factor", [30, 100, 200])
@pytest.mark.parametrize(("n", "extra_columns"), [(100, 1), (200, 2)])
def test_pca_error_bound_when_d_barely_exceeds_n(n, extra_columns, factor):
    assert_accuracy_on_repeated_rows(n, extra_columns, factor)


@pytest.mark.parametrize("std", [1e-1, 1e-2, 1e-3])
def test_pca_sorts_tied_eigenvalues(std):
    for d in range(6, 30):
        fit_and_assert_accuracy(
            make_data_with_stds(40, d, np.r_[1, np.full(d - 1, std)])
        )


def test_pca_null_space_eigenvalues_are_exactly_zero():
    one_hot = np.eye(5)[np.arange(40) % 5]
    assert fit_and_assert_accuracy(one_hot).eigenvalues[4] == 0
    assert fit_and_assert_accuracy(np.eye(6, 7)).eigenvalues[5] == 0
    assert_array_equal(
        fit_and_assert_accuracy(make_data_with_stds(30, 4, [1, 1e-4])).eigenvalues[2:],
        0,
    )
    zero_columns = np.pad(make_gaussian_matrix(520, 3), [(0, 0), (0, 497)])
    assert_array_equal(fit_and_assert_accuracy(zero_columns, 5).eigenvalues[3:], 0)


@pytest.mark.parametrize("shape", [(20, 100), (100, 20), (420, 400)], ids=str)
def test_pca_does_not_overflow_at_maximum_magnitude(shape, standardize):
    X = np.outer(np.linspace(-1, 1, shape[0]), np.ones(shape[1]))
    X *= 0.9999e150 / np.linalg.norm(X)
    model = pca(X, 1, standardize=standardize)
    assert_allclose(model.components, shape[1] ** -0.5)
    std = 1 if standardize else X[:, 0].std(ddof=1)
    assert_allclose(model.eigenvalues, shape[1] * std**2)
    assert_allclose(transform(model, X).var(ddof=1), model.eigenvalues[0])


# ---- Badly scaled columns -----------------------------------------------------------


def tridiagonalize_matrix(C):
    """Reduce C to tridiagonal form by Householder reflections.

    Return each diagonal element, with the square of the element to its left.
    """
    rows = [(C[0, 0], Decimal(0))]
    while len(C) > 1:
        v, C = C[1:, 0].copy(), C[1:, 1:]
        square = v @ v
        if square:
            v[0] += square.sqrt().copy_sign(v[0])
            v /= (v @ v / 2).sqrt()
            w = C @ v
            w -= v * (v @ w / 2)
            C = C - np.outer(v, w) - np.outer(w, v)
        rows.append((C[0, 0], square))
    return rows


def count_eigenvalues_above(x, rows):
    """Count the positive pivots of the tridiagonal matrix minus x * I (Sturm)."""
    count, pivot = 0, 1
    for entry, square in rows:
        pivot = entry - x - square / pivot
        count += pivot > 0
    return count


def compute_exact_stds(X):
    """Return sqrt(eigenvalues) to 1e-9, in 80 digits, since an SVD is inaccurate."""
    with localcontext() as context:
        context.prec = 80
        A = np.frompyfunc(Decimal, 1, 1)(np.asarray(X, float))
        A -= A.sum(axis=0) / len(A)
        product = A @ A.T if len(A) < A.shape[1] else A.T @ A
        rows = tridiagonalize_matrix(product / (len(A) - 1))
        stds = []
        for i in range(min(len(A) - 1, len(rows))):
            low, high = 1e-15, 1e25
            while high > low * (1 + 1e-9):
                middle = math.sqrt(low * high)
                above = count_eigenvalues_above(Decimal(middle**2), rows) > i
                low, high = (middle, high) if above else (low, middle)
            stds.append(low)
    return np.array(stds)


def assert_relative_accuracy(X, exact, k=None):
    """Assert the error bound, and each standard deviation to 1e-6 relative."""
    model = fit_and_assert_accuracy(X, k)
    scores = transform(model, X)
    for actual in (model.eigenvalues**0.5, scores.std(axis=0, ddof=1)):
        assert_allclose(actual[: len(exact)], exact[:k], rtol=1e-6)
    assert_array_equal(model.eigenvalues[len(exact) :], 0)


def assert_numerical_rank(X, rank):
    assert np.count_nonzero(fit_and_assert_accuracy(X).eigenvalues) == rank
    assert len(pca(X, variance_share=1.0).eigenvalues) == rank


COUNTRIES = np.c_[
    [82, 54, 70, 77, 64],  # life expectancy
    [1.4, 5.3, 2.1, 1.7, 4.1],  # children
    [4.2e12, 4.4e11, 3.2e12, 2.3e13, 1.1e11],  # GDP in dollars
]
TIMESTAMPED_ROWS = [[1.70e18, 1, 4], [1.71e18, 3, 1], [1.73e18, 2, 2], [1.76e18, 5, 3]]


@pytest.mark.parametrize(
    ("X", "small"),
    [
        ([[1e12, 0.1], [2e12, 0.4], [4e12, 0.2]], [0.0228571]),
        (COUNTRIES, [88.81646, 0.192901]),
        (
            [[1e12, 0.1, 0.3, 0.5], [2e12, 0.4, 0.1, 0.2], [4e12, 0.2, 0.2, 0.6]],
            [0.0675],
        ),
        (TIMESTAMPED_ROWS, [1.898027, 0.586100]),
    ],
)
def test_pca_small_eigenvalues_beside_a_large_column(X, small):
    exact = compute_exact_stds(X)
    assert_allclose(exact[1:] ** 2, small, rtol=3e-6)  # to the digits given
    for columns in itertools.permutations(np.transpose(X)):
        assert_relative_accuracy(np.transpose(columns), exact)


def test_transform_small_scores_beside_a_timestamp():
    scores = transform(pca(TIMESTAMPED_ROWS), TIMESTAMPED_ROWS)[:, 1]
    assert_allclose(scores, [1.5213, -1.8113, -0.0238, 0.3138], rtol=0, atol=5e-5)


COLUMN_SCALES = {  # of d columns
    "one large": lambda d, large: np.r_[large, np.full(d - 1, 0.01)],
    "half large": lambda d, large: np.where(np.arange(d) < d // 2, large, 0.01),
    "graded": lambda d, large: np.geomspace(large, 0.01, d),
}


def iter_column_orders(d):
    """Yield column indices in order, reversed and shuffled."""
    indices = np.arange(d)
    yield from (indices, indices[::-1], *iter_row_permutations(indices, 4))


def assert_accuracy_in_any_column_order(n, d, large, scales):
    correlated = (
        make_gaussian_matrix(n, d)
        + make_gaussian_matrix(n, 2, seed=1) @ make_gaussian_matrix(2, d, seed=2) / 2
    )
    X = (correlated + 3) * COLUMN_SCALES[scales](d, large)
    exact = compute_exact_stds(X)
    for order in iter_column_orders(d):
        assert_relative_accuracy(X[:, order], exact)
        assert_relative_accuracy(X[:, order], exact, k=2)


@pytest.mark.parametrize("scales", COLUMN_SCALES)
@pytest.mark.parametrize(
    ("n", "d", "large"),
    [
        *((n, d, large) for n, d in [(12, 4), (60, 26)] for large in (1e8, 1e12, 1e16)),
        *((n, d, 1e16) for n, d in [(70, 30), (3, 4), (9, 12), (20, 64)]),
    ],
)
def test_pca_badly_scaled_columns_in_any_order(n, d, large, scales):
    assert_accuracy_in_any_column_order(n, d, large, scales)


def compute_round_trip(X, k=None, **options):
    model = pca(X, k, **options)
    return reconstruct(model, transform(model, X))


def assert_round_trip_in_any_column_order(X, expected, atol, **options):
    """Assert each column to `atol`, which is a number, or an array of one for each."""
    for order in iter_column_orders(X.shape[1]):
        actual = compute_round_trip(X[:, order], **options)[:, np.argsort(order)]
        assert_array_less(abs(actual - expected).max(axis=0), atol)


def make_gdp_table():
    """Return life expectancy, growth rate and GDP in dollars, for 190 countries."""
    rng = np.random.default_rng(2)
    return np.c_[
        rng.normal(72, 8, 190), rng.normal(0.03, 0.03, 190), rng.lognormal(26, 2, 190)
    ]


def test_reconstruct_growth_rate_beside_gdp():
    X = make_gdp_table()
    assert_round_trip_in_any_column_order(X, X, [1e-12, 1e-12, 1])


def test_reconstruct_binary_column_beside_a_large_column():
    X = np.c_[COUNTRIES[:, 2], [1, 0, 0, 1, 1]]
    assert len(pca(X, variance_share=1.0).eigenvalues) == 2
    assert_round_trip_in_any_column_order(X, X, [1, 1e-9], variance_share=1.0)


def test_reconstruct_small_columns_of_three_rows_by_four():
    X = np.array(
        [[0.01, 4e12, 0.03, 3e12], [0.01, 9e12, 0.02, 6e12], [0.08, 2e12, 0.04, 2e12]]
    )
    assert_round_trip_in_any_column_order(X, X, [1e-9, 1, 1e-9, 1])


def make_badly_scaled_table(n, d, large):
    """Return correlated columns, the first with these scales and the rest with 0.01."""
    shared = make_gaussian_matrix(n, 2, seed=1) @ make_gaussian_matrix(2, d, seed=2)
    scales = np.r_[large, np.full(d - len(large), 0.01)]
    return (make_gaussian_matrix(n, d) + shared + 3) * scales


LARGE_SCALES = [[1e12], [1e16], [1e14, 1e14, 1e14], [1e16, 5e13], [1e16, 1e13, 1e10]]


@pytest.mark.parametrize("large", LARGE_SCALES, ids=str)
@pytest.mark.parametrize("shape", [(190, 5), (100, 40), (12, 30), (12, 70)], ids=str)
def test_reconstruct_all_components_in_any_column_order(shape, large):
    X = make_badly_scaled_table(*shape, large)
    assert_round_trip_in_any_column_order(X, X, 1e-6 * X.std(axis=0))


def test_reconstruct_wide_data_with_more_large_columns_than_rows():
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(28, 1, (40, 60)), rng.normal(0.05, 0.01, (40, 20))]
    assert_round_trip_in_any_column_order(X, X, np.repeat([1, 1e-8], [60, 20]))


def compute_projection(X, large_columns, k):
    """Return the reconstruction from k components that only these columns determine.

    Each column is projected on their scores, so its error is relative to its own std.
    """
    mean = X.mean(axis=0)
    U = np.linalg.svd((X - mean)[:, large_columns], full_matrices=False).U[:, :k]
    return mean + U @ (U.T @ (X - mean))


@pytest.mark.parametrize("options", [{"k": 1}, {"variance_share": 0.95}], ids=str)
def test_reconstruct_growth_rate_from_the_gdp_component(options):
    X = make_gdp_table()
    expected = compute_projection(X, [2], 1)
    assert_round_trip_in_any_column_order(X, expected, [1e-12, 1e-12, 1], **options)


@pytest.mark.parametrize("large", LARGE_SCALES, ids=str)
@pytest.mark.parametrize(
    "shape",  # the last is large enough for subspace iteration
    [(190, 5), (100, 40), (12, 30), (12, 70), (400, 380)],
    ids=str,
)
def test_reconstruct_few_components_in_any_column_order(shape, large):
    X = make_badly_scaled_table(*shape, large)
    for k in range(1, len(large) + 1):
        expected = compute_projection(X, range(len(large)), k)
        assert_round_trip_in_any_column_order(X, expected, 1e-6 * X.std(axis=0), k=k)


DEPENDENT_COLUMNS = {  # each returns new columns for X, and the rank that they add
    "zero": lambda X: (np.zeros((len(X), 3)), 0),
    "constant": lambda X: (np.full((len(X), 2), [0.1, 1.7e18]), 0),
    "one-hot": lambda X: (np.eye(4)[np.arange(len(X)) % 4], 3),
    "total": lambda X: (X.sum(axis=1), 0),
    "Kelvin": lambda X: (X[:, 0] + 273.15, 0),
}


@pytest.mark.parametrize("dependency", DEPENDENT_COLUMNS)
@pytest.mark.parametrize(
    "large", [[], [1e6], [1e12], [1e16], [1e16, 1e14, 1e9]], ids=str
)
@pytest.mark.parametrize("shape", [(200, 3), (200, 40), (8, 30)], ids=str)
def test_pca_numerical_rank_beside_large_columns(shape, large, dependency):
    n, d = shape
    X = make_gaussian_matrix(n, d) + 15
    extra, added_rank = DEPENDENT_COLUMNS[dependency](X)
    X = np.c_[X, extra, (make_gaussian_matrix(n, len(large), seed=1) + 3) * large]
    rank = min(n - 1, d + added_rank + len(large))
    for columns in iter_row_permutations(X.T, 4):
        assert_numerical_rank(columns.T, rank)


@pytest.mark.parametrize("seed", range(8))
def test_reconstruct_small_column_beside_collinear_timestamps(seed):
    rng = np.random.default_rng(seed)
    start = 1.7e15 + rng.integers(0, 3 * 10**13, 500)
    duration = rng.integers(0, 10**9, 500)
    X = np.c_[start, start + duration, duration, rng.uniform(0, 1, 500)]
    model = fit_and_assert_accuracy(X)
    errors = reconstruct(model, transform(model, X)) - X
    assert abs(errors[:, -1]).max() < 1e-6


def test_pca_small_eigenvalues_beside_a_rounded_total():
    rng = np.random.default_rng(0)
    sectors = rng.lognormal(24.5, 2, (190, 1)) * rng.uniform(0.1, 0.5, (190, 3))
    sectors[0] = [1e12, 5e12, 19e12]
    rates = rng.normal(0, [8, 1.2, 0.15, 0.08, 0.03], (190, 5))
    X = np.c_[sectors.round(), sectors.sum(axis=1).round(), rates]
    stds = fit_and_assert_accuracy(X).eigenvalues ** 0.5
    # The total's own discrepancy, 0.2454, lies along the large columns, and is 0.
    assert_allclose(stds[3:], [7.912, 1.209, 0.1423, 0.0783, 0.0288, 0], rtol=2e-3)


def test_pca_small_eigenvalues_beside_duplicate_timestamps():
    rng = np.random.default_rng(0)
    timestamps = 1.7e18 + rng.uniform(0, 3e16, 500)
    X = np.c_[timestamps, timestamps, rng.normal(0, [15, 5, 0.3], (500, 3))]
    stds = fit_and_assert_accuracy(X).eigenvalues ** 0.5
    assert_allclose(stds[1:], [15.69, 4.895, 0.283, 0], rtol=0.01)
    assert len(pca(X, variance_share=1.0).eigenvalues) == 4


@pytest.mark.parametrize("baseline", [0, 0.1])
@pytest.mark.parametrize("shape", [(30, 200), (30, 60), (200, 100)], ids=str)
def test_pca_numerical_rank_of_noiseless_spectra(shape, baseline):
    n, d = shape
    for seed in range(20):
        rng = np.random.default_rng(seed)
        centers = rng.uniform(0.1 * d, 0.9 * d, (3, 1))
        peaks = np.exp(-((np.arange(d) - centers) ** 2) / rng.uniform(8, 200, (3, 1)))
        assert_numerical_rank(rng.random((n, 3)) @ peaks + baseline, 3)


@pytest.mark.parametrize("shape", [(40, 42), (60, 100), (80, 82)], ids=str)
def test_pca_numerical_rank_of_a_pivot_table(shape):
    n, d = shape
    for seed in range(80, 90):
        rng = np.random.default_rng(seed)
        columns = rng.integers(0, d, n)
        X = np.eye(d)[columns] * rng.lognormal(5, 1, (n, 1)).round(2)
        assert_numerical_rank(X, len(set(columns)))  # 24 for seed 84 at 40 x 42


def test_pca_wide_data_with_one_large_column():
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(27, 1.5, 38), rng.normal(size=(38, 64)) * 0.1]
    expected = compute_exact_stds(X)
    assert_allclose(expected[:4], [9.587e11, 0.2216, 0.2188, 0.2110], rtol=3e-4)
    assert_relative_accuracy(X, expected)
    assert_numerical_rank(X, 37)


LARGE_COLUMN_SCALES = {  # for data of n rows, so that small eigenvalues remain
    "one": lambda n: [1e16],
    "half": lambda n: np.full(n // 2, 1e16),
    "all but one": lambda n: np.full(n - 2, 1e16),
    "three levels": lambda n: np.resize([1e16, 1e10, 1e4], n // 2),
    "graded": lambda n: np.geomspace(1e16, 0.1, n - 2),
}


def assert_accuracy_on_wide_data(shape, scales):
    n, d = shape  # over 2048 columns span several blocks
    X = make_badly_scaled_table(n, d, LARGE_COLUMN_SCALES[scales](n))
    expected = compute_exact_stds(X)
    for columns in (X.T, X.T[::-1], *iter_row_permutations(X.T, 2)):
        assert_relative_accuracy(columns.T, expected)
        assert_relative_accuracy(columns.T, expected, k=n // 2 + 1)


@pytest.mark.parametrize("scales", LARGE_COLUMN_SCALES)
@pytest.mark.parametrize("shape", [(12, 65), (25, 300), (5, 2100)], ids=str)
def test_pca_wide_data_with_badly_scaled_columns(shape, scales):
    assert_accuracy_on_wide_data(shape, scales)


@pytest.mark.parametrize("scales", LARGE_COLUMN_SCALES)
@pytest.mark.parametrize("d", [40, 70, 300])
def test_pca_numerical_rank_of_repeated_rows_in_badly_scaled_columns(d, scales):
    large = LARGE_COLUMN_SCALES[scales](12)
    rows = make_gaussian_matrix(12, d) + 3
    rows *= np.r_[large, np.full(d - len(large), 0.01)]
    X = rows[np.arange(30) % 12]
    for columns in iter_row_permutations(X.T, 3):
        assert_numerical_rank(columns.T, 11)


def test_pca_small_difference_of_two_columns_beside_a_large_column():
    # The last component explains only 1e-6 of either column that it lies along.
    large, shared, difference = make_gaussian_matrix(3, 50)
    X = np.c_[1e16 * large, 1e4 * shared, 1e4 * shared + 0.01 * difference]
    assert_relative_accuracy(X, compute_exact_stds(X))


def test_pca_wide_data_with_small_columns_in_only_the_middle_block():
    X = make_gaussian_matrix(6, 10) * np.r_[1e16, np.full(9, 0.01)]
    padded = np.pad(X, [(0, 0), (2100, 2100)])
    assert_relative_accuracy(padded, compute_exact_stds(X))


@pytest.mark.parametrize("seed", range(5))
def test_pca_wide_data_with_an_exact_total_of_large_columns(seed):
    parts = np.random.default_rng(seed).integers(0, 10**15, (12, 3))
    X = np.c_[parts, parts.sum(axis=1), make_gaussian_matrix(12, 70) * 0.01]
    model = fit_and_assert_accuracy(X)
    assert_allclose(model.eigenvalues[:-1] ** 0.5, compute_exact_stds(X), rtol=1e-6)
    # The large columns' rounding error must not enter the small components.
    assert abs(model.components[3:-1, :4]).max() < 1e-12


@pytest.mark.parametrize("seed", range(5))
def test_pca_numerical_rank_of_wide_data_with_a_rounded_total(seed):
    rng = np.random.default_rng(seed)
    parts = rng.lognormal(25, 1.5, (12, 1)) * rng.uniform(0.1, 0.5, (12, 3))
    X = np.c_[parts.round(), parts.sum(axis=1).round(), rng.normal(size=(12, 70))]
    assert_numerical_rank(X, 11)


def compute_svd_component(X, index):
    """Return an SVD's component, with its largest coefficient positive."""
    v = np.linalg.svd(X - X.mean(axis=0), full_matrices=False).Vh[index]
    return v * np.sign(v[abs(v).argmax()])


@pytest.mark.parametrize("constant", [0, 1.7e18])
def test_pca_wide_data_keeps_coefficients_of_nearly_equal_timestamps(constant):
    rng = np.random.default_rng(0)
    start = rng.integers(17e14, 173e13, 30)
    X = np.c_[start, start + rng.integers(0, 100, 30), 20 * rng.normal(size=(30, 70))]
    expected = np.r_[compute_svd_component(X, 1), 0]
    X = np.c_[X, np.full(30, constant)]  # its mean is exact, so it adds no error
    assert_allclose(expected[:2], [0.0548, -0.0548], atol=1e-4)
    for order in iter_column_orders(73):
        for k in (2, None):
            model = fit_and_assert_accuracy(X[:, order], k)
            assert_allclose(model.components[1], expected[order], atol=1e-4)


def test_pca_wide_data_keeps_coefficients_beside_a_large_row():
    X = np.random.default_rng(0).lognormal(0, 1, (3, 100)) * [[1e12], [2], [1]]
    for k in (2, None):
        component = fit_and_assert_accuracy(X, k).components[1]
        assert np.linalg.norm(component - compute_svd_component(X, 1)) < 1e-3


def test_pca_wide_data_with_start_end_and_duration_in_nanoseconds():
    rng = np.random.default_rng(0)
    start, duration = rng.integers(1.70e9, 1.73e9, 6), rng.integers(60, 36000, 6)
    times = np.c_[start, start + duration, duration] * 1e9
    model = fit_and_assert_accuracy(np.c_[times, rng.normal(size=(6, 62))])
    assert model.eigenvalues[2] == pytest.approx(19.247, abs=5e-4)


def test_pca_numerical_rank_of_wide_collinear_columns_with_an_offset():
    rng = np.random.default_rng(0)
    collinear = 1e8 * (100 + np.outer(rng.normal(size=20), rng.normal(size=64)))
    assert_numerical_rank(np.c_[collinear, 0.01 * rng.normal(size=20)], 2)


@pytest.mark.parametrize("seed", [24, 72, 76])
def test_pca_numerical_rank_of_exponential_decays(seed):
    # The tails are so small that their null-space components pass as signal, unless
    # the rounding error of a larger candidate rules them out.
    rng = np.random.default_rng(seed)
    amplitudes = rng.random((60, 5))
    rates = np.c_[1:6] ** 2 / rng.uniform(0.3, 5, (5, 1))
    assert_numerical_rank(amplitudes @ np.exp(-rates * np.arange(50)), 5)


def test_pca_orthonormal_components_near_the_rank_tolerance():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        sparse = rng.normal(size=(71, 30)) * (rng.random((71, 30)) < 0.04)
        V = np.linalg.qr(sparse + np.eye(71, 30)).Q
        stds = np.r_[1, 10 ** rng.uniform(-13.3, -11.5, 29)]
        fit_and_assert_accuracy(np.linalg.qr(rng.normal(size=(70, 30))).Q * stds @ V.T)


def test_pca_orthonormal_components_of_duplicated_graded_columns_and_zero_columns():
    # A spurious eigenvalue's component can lie along the zero columns.
    for seed in range(5):
        graded = make_gaussian_matrix(40, 8, seed=seed) * np.geomspace(1e16, 1, 8)
        X = np.c_[np.zeros((40, 2)), graded, graded]
        for order in iter_column_orders(18):
            fit_and_assert_accuracy(X[:, order])


def test_pca_numerical_rank_of_duplicated_smooth_columns():
    w = np.random.default_rng(0).integers(-5, 6, (300, 70)).cumsum(1).cumsum(1)
    assert len(pca(np.c_[w, w], variance_share=1.0).eigenvalues) == 70


def test_pca_numerical_rank_of_graded_columns(eigh_sizes):
    # Their tails give columns of every magnitude, down to 1e-200.
    peaks = np.exp(-((np.arange(100) - np.c_[[20, 30, 45]]) ** 2) / 12)
    X = abs(make_gaussian_matrix(200, 3)) @ peaks
    assert np.count_nonzero(fit_and_assert_accuracy(X).eigenvalues) == 3
    assert len(eigh_sizes) < 5


def test_pca_eigenvalues_below_minimum_rank_tolerance_are_zero():
    # 1e30 is the mass of a star in kilograms.
    X = make_gaussian_matrix(100, 30) * np.repeat([1e30, 1], 15)
    for columns in iter_row_permutations(X.T, 4):
        assert np.count_nonzero(fit_and_assert_accuracy(columns.T).eigenvalues) == 15


def test_pca_variance_share_decides_on_a_column_of_rounding_error():
    X = np.c_[IRIS, make_row_totals("f8") - 1]
    assert len(pca(X, variance_share=1.0).eigenvalues) == 5
    assert len(pca(X, variance_share=1 - 1e-12).eigenvalues) == 4


# ---- Standardization ----------------------------------------------------------------


@pytest.mark.parametrize("value", [0, 0.1, 1e9 + 0.1, -1e100 / 3])
def test_pca_standardize_gives_constant_column_unit_scale(value):
    model = pca(
        np.c_[make_gaussian_matrix(999, 2), np.full(999, value)], standardize=True
    )
    assert (model.mean[2], model.scale[2], model.eigenvalues[2]) == (value, 1, 0)
    assert model.total_variance == pytest.approx(2, rel=1e-14)


@pytest.mark.parametrize("factor", [1, -1, 1e-20, 1e20, 1e100])
def test_pca_standardize_ignores_near_constant_column(factor):
    X = np.array([[1, 2, 0.3], [2, 1, 0.1 + 0.2], [3, 5, 0.3], [4, 4, 0.1 + 0.2]])
    X[:, 2] = X[:, 2] * factor
    X[1, 2] = np.nextafter(X[0, 2], 0)  # the product may have rounded to X[0, 2]
    model = pca(X, standardize=True)
    assert_allclose(model.eigenvalues, [1 + 0.5**0.5, 1 - 0.5**0.5, 0])
    assert model.scale[2] == pytest.approx(0.3 * abs(factor), rel=1e-12, abs=0)
    assert abs(transform(model, [1, 2, 0.3001 * factor])).max() < 2


def make_row_totals(dtype, terms=7):
    """Return sums of proportions, which differ from 1 only by rounding error."""
    proportions = np.random.default_rng(0).random((150, terms)).astype(dtype)
    proportions /= proportions.sum(axis=1, keepdims=True)
    totals = proportions.cumsum(axis=1)[:, -1]
    assert np.ptp(totals) > 0
    return totals


def test_pca_standardize_ignores_row_totals_only_in_float64():
    expected = pca(IRIS, standardize=True).eigenvalues
    for terms in (7, 500):
        model = pca(np.c_[IRIS, make_row_totals("f8", terms)], standardize=True)
        assert_allclose(model.eigenvalues, [*expected, 0])
    for dtype in ("f4", "f2"):
        X = np.c_[IRIS, make_row_totals(dtype)].astype(dtype)
        model = fit_and_assert_accuracy(X, standardize=True)
        assert model.total_variance == pytest.approx(5)


def test_pca_standardize_float32_timestamps():
    t = np.arange(2700)
    model = fit_and_assert_accuracy(np.c_[1.7e9 + t, t].astype("f4"), standardize=True)
    assert_allclose(model.components[0], 0.5**0.5)


@pytest.mark.parametrize(
    ("offset", "std", "dtype"),
    [
        (0, 1e-15, "f8"),  # tiny units
        (1e-15, 1e-17, "f4"),
        (1.7e9, 1e-5, "f8"),  # timestamps in seconds
        (1.7e18, 1e4, "i8"),  # and in nanoseconds
        (1e7, 2, "i4"),
        (48.85, 5e-5, "f4"),  # latitudes five meters apart
        (48.85, 5e-6, "f4"),  # and half a meter
        (2020, 3, "f2"),  # years
        (1013, 2, "f2"),  # pressures in hPa
    ],
)
def test_pca_standardize_keeps_small_relative_variation(offset, std, dtype):
    X = (offset + std * make_gaussian_matrix(200, 3)).astype(dtype)
    model = fit_and_assert_accuracy(X, standardize=True)
    assert model.total_variance == pytest.approx(3)


@pytest.mark.parametrize("dtype", ["i8", "u8", "O"])
def test_pca_standardize_integers_that_are_equal_in_float64(dtype):
    X = np.c_[1_700_000_000_000_000_000 + np.arange(4), [1, 5, 2, 9], [3, 1, 4, 1]]
    expected = pca(X.astype(float), standardize=True)
    assert_models_equal(pca(X.astype(dtype), standardize=True), expected)


def assert_standardize_is_independent_of_dtype(convert):
    # Years, pressures and a count. All are exactly representable in float16.
    X = np.round(make_gaussian_matrix(50, 3) * [2, 1, 9]) + np.array([2020, 1013, 40])
    expected = fit_and_assert_accuracy(X, standardize=True)
    for dtype in ["f2", "f4", "f8", "i2", "u4", "i8", "O"]:
        model = pca(convert(X.astype(dtype)), standardize=True)
        assert_models_close(model, expected, tolerance=1e-12)


@pytest.mark.parametrize(
    "convert", [np.asarray, np.asfortranarray, np.ndarray.tolist, list, np.ma.array]
)
def test_pca_standardize_is_independent_of_dtype_and_container(convert):
    assert_standardize_is_independent_of_dtype(convert)


# ---- Choosing k ---------------------------------------------------------------------


@pytest.mark.parametrize(
    ("variance_share", "k"), [(1e-20, 1), (0.9, 1), (0.95, 2), (0.99, 3), (1, 4)]
)
def test_pca_variance_share_keeps_fewest_components(variance_share, k):
    model = pca(IRIS, variance_share=variance_share)
    assert model.variance_share >= variance_share
    assert_models_equal(model, pca(IRIS, k))


@pytest.mark.parametrize("small_std", [1e-3, 1e-7, 1e-11])
@pytest.mark.parametrize("shape", [(30, 8), (8, 30), (8, 70)], ids=str)
def test_pca_variance_share_of_one_keeps_small_eigenvalues(shape, small_std):
    model = fit_and_assert_accuracy(
        make_data_with_stds(*shape, [1, small_std, small_std]), variance_share=1.0
    )
    assert (len(model.eigenvalues), model.variance_share) == (3, 1)


@pytest.mark.parametrize("offset", [0, 10**5, 10**9, 10**14])
@pytest.mark.parametrize("shape", [(10, 70), (10, 50), (10, 10), (3, 7)], ids=str)
def test_pca_variance_share_keeps_fewer_than_n_components(shape, offset, standardize):
    X = np.random.default_rng(0).integers(0, 10, shape) + offset
    for variance_share in (1 - 1e-11, 1.0):
        model = pca(X, variance_share=variance_share, standardize=standardize)
        assert len(model.eigenvalues) == len(X) - 1
    assert model.variance_share == 1


def test_reconstruct_small_column_at_variance_share_of_one():
    X = [[0, 0], [1e7, 0], [0, 1], [1e7, 1]]
    model = pca(X, variance_share=1.0)
    assert_allclose(reconstruct(model, transform(model, X)), X, atol=1e-8)
    assert pca(X, 1).variance_share < model.variance_share == 1


def test_pca_variance_share_is_at_most_one():
    for X in iter_row_permutations(make_spectrum_data(30, 8, "rank 3")):
        model = pca(X, variance_share=1.0)
        assert (len(model.eigenvalues), model.variance_share) == (3, 1)
        assert pca(X).variance_share == 1
        assert 1 - 1e-14 < pca(X, 3).variance_share <= 1


def test_pca_component_count_is_independent_of_row_order():
    for k in (1, 2, 3):
        variance_share = pca(IRIS, k).variance_share
        for X in iter_row_permutations(IRIS):
            assert len(pca(X, variance_share=variance_share).eigenvalues) == k
        assert (
            len(pca(IRIS, variance_share=variance_share + 1e-10).eigenvalues) == k + 1
        )


def test_pca_accepts_numpy_scalar_parameters():
    assert_models_equal(
        pca(make_spectrum_data(420, 400), np.int8(127)),
        pca(make_spectrum_data(420, 400), 127),
    )
    assert_models_equal(pca(IRIS, variance_share=np.float32(0.95)), pca(IRIS, 2))
    # The first component explains exactly 0.75 of the variance.
    for X in iter_row_permutations(make_data_with_stds(30, 2, [3**0.5, 1])):
        assert_models_equal(pca(X, variance_share=np.float32(0.75)), pca(X, 1))


@pytest.mark.parametrize(
    ("options", "error", "substrings"),
    [
        *(({"k": k}, ValueError, ["k", "1 to 4", k]) for k in (0, -1, 5)),
        *(
            ({"k": k}, TypeError, ["integer", repr(k), "variance_share"])
            for k in (0.95, 2.0, True, np.True_, [2], "2")
        ),
        *(
            ({"variance_share": s}, ValueError, ["(0, 1]", s])
            for s in (0.0, 95, np.nan)
        ),
        *(
            ({"variance_share": s}, TypeError, ["variance_share", "real", repr(s)])
            for s in (True, "1", 0.5 + 0j, np.complex64(0.5), [0.5])
        ),
        ({"k": 2, "variance_share": 0.9}, ValueError, ["both", 2, 0.9]),
    ],
)
def test_pca_rejects_invalid_parameters(options, error, substrings):
    for X in (IRIS, IRIS.T):
        with assert_raises_with_substrings(error, *substrings):
            pca(X, **options)


@pytest.mark.parametrize(
    "value", ["False", "pareto", "", None, 2, 0.5, [True], np.ones(4)], ids=repr
)
def test_pca_rejects_nonboolean_standardize(value):
    with assert_raises_with_substrings(
        TypeError, "standardize", True, False, repr(value)
    ):
        pca(IRIS, standardize=value)


@pytest.mark.parametrize("convert", [bool, np.bool_, int, np.int64, np.array])
def test_pca_accepts_boolean_and_integer_standardize(convert, standardize):
    model = pca(IRIS, standardize=convert(standardize))
    assert_allclose(model.scale, IRIS.std(axis=0, ddof=1) if standardize else 1)


def test_pca_options_are_keyword_only():
    for arguments in [(None, 0.9), (2, None), (2, None, True), (2, True)]:
        with assert_raises_with_substrings(TypeError, "positional"):
            pca(IRIS, *arguments)


# ---- Signs --------------------------------------------------------------------------


def test_pca_tied_sign_is_independent_of_row_order():
    for X in iter_row_permutations(make_spectrum_data(50, 2)):
        assert_allclose(pca(X, standardize=True).components[:, 0], np.sqrt(0.5))


@pytest.mark.parametrize("shape", [(30, 6), (6, 30), (6, 70)], ids=str)
def test_pca_components_are_independent_of_row_order(shape):
    X = make_spectrum_data(*shape, "rank 3")
    for shuffled in iter_row_permutations(X, 10):
        assert_models_equal(pca(shuffled, 3), pca(X, 3), tolerance=1e-9)


def test_pca_tied_sign_is_independent_of_dtype():
    for p in [
        np.array([30.1, 45.7, 62.3, 51.9]),
        *(80 + 0.1 * make_gaussian_matrix(50, 4)),
    ]:
        for dtype in ("f8", "f4"):
            V = pca(np.c_[p, 100 - p].astype(dtype), 1).components
            assert_allclose(V, [[0.5**0.5, -(0.5**0.5)]], rtol=1e-4)


def test_pca_largest_coefficient_is_positive_just_outside_a_tie():
    V = pca(np.outer([-1, 0, 1], [1, -1.0002]), 1).components
    assert V[0, 0] < 0 < V[0, 1]


# ---- The model ----------------------------------------------------------------------


@pytest.mark.parametrize(
    "clone",
    [
        lambda model: model,
        copy.copy,
        copy.deepcopy,
        dataclasses.replace,
        *(lambda m, p=p: pickle.loads(pickle.dumps(m, p)) for p in (2, 4, 5)),
    ],
)
def test_model_copy_is_equal_and_immutable(clone, standardize):
    fitted = pca(IRIS, 2, standardize=standardize)
    original = dataclasses.replace(fitted, columns=tuple("abcd"))
    model = clone(original)
    assert_models_equal(model, original)
    for name in ARRAY_FIELDS:
        with pytest.raises(ValueError, match="read-only"):
            getattr(model, name)[0] = 0
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(model, name, None)


def test_model_stores_float64_copies():
    mixed = PCA([0, 0], np.float32([[1, 0]]), [2], 1, [1, 1])
    fields = dataclasses.asdict(pca(IRIS, 2))
    model = PCA(**fields)
    for name in ARRAY_FIELDS:
        assert not np.shares_memory(getattr(model, name), fields[name])
        assert not np.shares_memory(getattr(pca(IRIS), name), IRIS)
        assert fields[name].flags.writeable
        assert getattr(mixed, name).dtype == float


def test_model_compares_and_hashes_by_identity():
    a, b = pca(IRIS), pca(IRIS)
    assert a == a != b  # noqa: PLR0124
    assert len({a, a, b}) == 2


@pytest.mark.parametrize("columns", [(), ("a", "b", "é", "4")])
def test_model_round_trips_through_npz(columns, tmp_path):
    model = dataclasses.replace(pca(IRIS, 2, standardize=True), columns=columns)
    np.savez(tmp_path / "model.npz", **dataclasses.asdict(model))
    with np.load(tmp_path / "model.npz", allow_pickle=False) as saved:
        # These names are the saved format: old files must keep opening.
        assert set(saved) == {*ARRAY_FIELDS, "variance_share", "columns"}
        loaded = PCA(**saved)
    assert_models_equal(loaded, model)
    assert type(loaded.variance_share) is float
    assert repr(loaded.columns) == repr(columns)
    assert_array_equal(transform(loaded, IRIS), transform(model, IRIS))


def test_model_loads_format_version_1(tmp_path):
    saved = {  # as version 0.1.0 wrote them
        "mean": np.array([10.0, 20.0]),
        "components": np.array([[0.6, 0.8]]),
        "eigenvalues": np.array([200 / 3]),
        "variance_share": np.array(0.8),
        "scale": np.array([1.0, 1.0]),
        "columns": np.array(["a", "b"]),
    }
    np.savez(tmp_path / "old.npz", **saved)
    with np.load(tmp_path / "old.npz") as file:
        model = PCA(**file)
    for name, value in saved.items():
        assert_array_equal(getattr(model, name), value)
    assert_allclose(transform(model, [16, 28]), [10])


INVALID_FIELD_VALUES = {
    "mean": [[5.0], np.ones((1, 4)), [1, 2, np.inf, 4]],
    "components": [np.full((2, 4), np.nan), np.ones(4), np.ones((1, 2, 4))],
    "eigenvalues": [[3, 2, 1], [np.nan, 1]],
    "scale": [1.0, [1, 1, 1, 0], [1, 1, 1, np.inf]],
    "variance_share": [0, 1.001, np.nan],
    "columns": [("a", "b")],
}


@pytest.mark.parametrize("field", INVALID_FIELD_VALUES)
def test_model_rejects_invalid_fields(field):
    for value in INVALID_FIELD_VALUES[field]:
        with assert_raises_with_substrings(ValueError, field):
            dataclasses.replace(pca(IRIS, 2), **{field: value})


# ---- Input --------------------------------------------------------------------------


def test_pca_transform_reconstruct_do_not_mutate_arguments():
    X, Z = IRIS.copy(), np.ones((3, 2))
    model = pca(X, 2, standardize=True)
    assert_array_equal(transform(model, X), transform(model, X))
    reconstruct(model, Z)
    assert_array_equal(X, IRIS)
    assert_array_equal(Z, 1)


def test_transform_reconstruct_accept_one_row_or_no_rows(standardize):
    model = pca(IRIS, 2, standardize=standardize)
    Z = transform(model, IRIS)
    for function, rows, width in [(transform, IRIS, 2), (reconstruct, Z, 4)]:
        assert function(model, rows[7]).shape == (width,)
        assert function(model, rows[7:8]).shape == (1, width)
        assert function(model, rows[:0]).shape == (0, width)
        assert_allclose(function(model, rows[7]), function(model, rows)[7])


INTEGER_IRIS = np.round(IRIS * 10)
INPUT_CONVERTERS = {
    "list": lambda X: X.tolist(),
    "tuples": lambda X: tuple(map(tuple, X)),
    "Fortran order": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "nothing masked": np.ma.array,
    "Decimal": np.frompyfunc(Decimal, 1, 1),
    "Fraction": np.frompyfunc(Fraction, 1, 1),
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["u1", "i1", "i8", "u8", "f2", "f4", ">f8", ">i2", "g", "O"]
    },
}


@pytest.mark.parametrize("converter", INPUT_CONVERTERS)
def test_pca_transform_reconstruct_are_independent_of_input_type(converter):
    X, model = INPUT_CONVERTERS[converter](INTEGER_IRIS), pca(INTEGER_IRIS)
    # Only another memory layout may change the last bits.
    tolerance = 1e-12 if converter in ("Fortran order", "strided") else 0
    assert_models_equal(pca(X), model, tolerance)
    for function in (transform, reconstruct):
        result = function(model, X)
        assert (type(result), result.dtype) == (np.ndarray, np.float64)
        assert_allclose(result, function(model, INTEGER_IRIS), rtol=0, atol=tolerance)


def test_pca_accepts_boolean_input():
    X = np.greater(IRIS, IRIS.mean(axis=0))
    assert_models_equal(fit_and_assert_accuracy(X), pca(X * 1.0))
    assert_models_equal(pca(np.array([list(row) for row in X], dtype=object)), pca(X))


@pytest.fixture(params=[pca, transform, reconstruct], ids=lambda f: f.__name__)
def function(request):
    """Each public function, for the tests named test_functions_*."""
    return request.param


def assert_rejects(function, invalid, error, *substrings):
    """Assert that the function rejects this two-column input; return the message."""
    model = dataclasses.replace(pca(IRIS[:, :2]), columns=("a", "b"))
    arguments = [invalid] if function is pca else [model, invalid]
    with assert_raises_with_substrings(error, *substrings) as exception_info:
        function(*arguments)
    if substrings:  # NumPy's own errors do not name the parameter
        parameter = "Z" if function is reconstruct else "X"
        assert str(exception_info.value).startswith(parameter)
    return str(exception_info.value)


def format_index(row, column):
    return f"row {row}", f"column {column!r}"


@pytest.mark.parametrize(
    "value", [np.nan, np.inf, -np.inf, 1.0001e150, -1e200, 1.7e308]
)
@pytest.mark.parametrize(("row", "column"), [(0, 0), (3, 1), (259_999, 1)])
def test_functions_reject_out_of_range_element(function, value, row, column):
    X = make_gaussian_matrix(260_000, 2)  # both X and X.T span several search blocks
    X[row, column] = value
    large = np.isfinite(value)
    rules, other = ([1e300], "missing") if large else (["finite", "missing"], "1e+300")
    assert_rejects(function, X, ValueError, *rules, value, *format_index(row, column))
    with assert_raises_with_substrings(
        ValueError, "X", value, *format_index(column, row)
    ) as error:
        pca(X.T, standardize=True)
    assert other not in str(error.value)


def test_functions_reject_large_sum_of_squares(function):
    X = np.array([[1, -1], [-1, 1]]) * 0.5001e150
    assert_rejects(function, X, ValueError, 1e300, "1.0004e+300", "rescale")


def test_functions_report_index_in_float16_without_overflow(function):
    assert_rejects(
        function,
        np.float16([[300, 1], [2, np.inf]]),
        ValueError,
        "inf",
        *format_index(1, 1),
    )


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("rows", [(), (1,), (50,)], ids=str)
def test_transform_rejects_nan_in_a_column_with_zero_coefficients(k, rows):
    model = pca(np.c_[make_gaussian_matrix(9, 2), np.zeros(9)], k)
    with assert_raises_with_substrings(ValueError, "nan", *format_index(0, 2)):
        transform(model, np.ones((*rows, 3)) * [1, 1, np.nan])


class MaskedVariable:
    """Converts to a masked array, as a netCDF variable does."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def assert_rejects_masked_element(function, wrapper):
    X = np.ma.masked_equal([[1, 2], [3, 5], [-9999, 4]], -9999)
    rows = [wrapper(row) for row in X]
    for invalid in (wrapper(X), rows, tuple(rows), deque(rows)):
        assert_rejects(function, invalid, ValueError, "masked", *format_index(2, 0))
    assert_models_equal(pca(wrapper(X[:2])), pca(X.data[:2]))


@pytest.mark.parametrize("wrapper", [np.ma.array, MaskedVariable])
def test_functions_reject_masked_element(function, wrapper):
    assert_rejects_masked_element(function, wrapper)


def test_transform_reports_index_of_masked_element():
    X = np.ma.array(IRIS[:3])
    X[1, 3] = np.ma.masked
    for invalid, row in [(X, 1), (list(X), 1), (X[1], 0)]:
        with assert_raises_with_substrings(ValueError, *format_index(row, 3)):
            transform(pca(IRIS), invalid)


DATE = datetime.date(2020, 1, 2)
TIME_VALUES = [DATE, np.datetime64(DATE, "ns"), np.timedelta64(3, "ns")]


@pytest.mark.parametrize(
    "element", [None, "?", "3", b"?", "", 2j, np.complex64(2j), *TIME_VALUES], ids=repr
)
def test_functions_reject_nonreal_element(function, element):
    expected_repr = "2j" if np.iscomplexobj(element) else repr(element).split("(")[0]
    for neighbor in (2, "2"):
        invalid = np.array([[1, neighbor], [element, 4], [5, 7]], dtype=object)
        assert_rejects(function, invalid, TypeError, expected_repr, *format_index(1, 0))
    with assert_raises_with_substrings(TypeError, expected_repr, *format_index(0, 2)):
        transform(pca(IRIS), np.array([1, 2, element, 4], dtype=object))


@pytest.mark.parametrize(
    ("invalid", "row", "column"),
    [
        ([[1.5, "02134"], [2.5, "10001"]], 0, 1),
        ([[1, 2], [3, "2024_01"]], 1, 1),
        ([["2020", "2021"], [1, 2], [3, 5]], 0, 0),
        (np.array([["1", "2"], ["3", "5"]]), 0, 0),
        ([[1, 2], [3, 2j]], 1, 1),
    ],
)
def test_functions_report_string_or_complex_among_numbers(
    function, invalid, row, column
):
    assert_rejects(
        function, invalid, TypeError, invalid[row][column], *format_index(row, column)
    )


@pytest.mark.parametrize("dtype", ["U", "S", "O"])
@pytest.mark.parametrize("string", ["?", "", "-", "<0.5", "1,5"])
def test_functions_report_nonnumeric_string_first(function, string, dtype):
    invalid = np.array([["1", "2.5"], ["-3e2", "4."], ["5", string]], dtype)
    assert_rejects(function, invalid, TypeError, *format_index(2, 1))


@pytest.mark.parametrize("element", ["?", b"?", 2j, np.nan, 1e200], ids=repr)
def test_pca_error_shows_element_as_python_scalar(element):
    with assert_raises_with_substrings((TypeError, ValueError), repr(element)) as error:
        pca(np.full((2, 2), element))
    assert "np." not in str(error.value)


@pytest.mark.parametrize("element", ["x" * 5000, b"x" * 5000, {*range(999)}], ids=type)
def test_pca_error_truncates_long_element_with_an_ellipsis(element):
    with assert_raises_with_substrings(TypeError, *format_index(1, 1)) as error:
        pca([[1, 2], [3, element]])
    assert repr(element)[:40] in str(error.value)
    assert "..." in str(error.value)
    assert len(str(error.value)) < 100


def test_pca_error_shows_a_whole_date():
    dates = np.full((2, 2), DATE, "M8[ns]")
    with assert_raises_with_substrings(TypeError, repr(dates[0, 0])) as error:
        pca(dates)
    assert "..." not in str(error.value)


@pytest.mark.parametrize("dtype", ["c16", "M8[ns]", "m8[ns]"])
def test_functions_reject_nonreal_dtype(function, dtype):
    invalid = np.arange(6).reshape(3, 2).astype(dtype)
    for converter in (invalid, list(invalid)):
        assert_rejects(function, converter, TypeError, "real", *format_index(0, 0))


def test_functions_propagate_numpy_conversion_errors(function):
    assert_rejects(function, [[1, 2], [3, 10**400]], OverflowError)
    assert_rejects(function, [[1, 2], [3]], ValueError)


@pytest.mark.parametrize(
    "invalid", [{"a": [1, 2]}, "data.csv", None, 5.0, iter([[1, 2]])], ids=type
)
def test_functions_reject_non_array_input(function, invalid):
    type_name = type(invalid).__name__
    message = assert_rejects(function, invalid, TypeError, "table", type_name)
    assert not re.search("toarray|collect", message)


@pytest.mark.parametrize("dtype", [float, object])
def test_pca_rejects_invalid_shape(dtype):
    for shape in [(5,), (1, 4), (0, 4), (4, 0)]:
        with assert_raises_with_substrings(ValueError, "2 rows", shape):
            pca(np.ones(shape, dtype))


@pytest.mark.parametrize("dtype", [float, object])
def test_functions_reject_three_dimensions(function, dtype):
    assert_rejects(function, np.ones((4, 2, 2), dtype), ValueError, "2-D", (4, 2, 2))


@pytest.mark.parametrize("shape", [(1,), (3,), (5, 1), (5, 3), (0, 3)], ids=str)
@pytest.mark.parametrize(
    ("function", "name", "width"), [(transform, "X", 4), (reconstruct, "Z", 2)]
)
def test_transform_reconstruct_reject_wrong_column_count(shape, function, name, width):
    with assert_raises_with_substrings(ValueError, name, width, shape):
        function(pca(IRIS, 2), np.ones(shape))


@pytest.mark.parametrize("shape", [(1000, 2), (3, 50), (3, 70)], ids=str)
def test_pca_rejects_constant_data(shape, standardize):
    with assert_raises_with_substrings(ValueError, "no variance", 1e-280, "got 0"):
        pca(np.full(shape, 0.1), standardize=standardize)


@pytest.mark.parametrize("factor", [1e-150, 1e-200])
def test_pca_rejects_variance_underflow(factor, standardize):
    for X in (IRIS, IRIS.T):
        with assert_raises_with_substrings(ValueError, "underflows", "X", 1e-280):
            pca(X * factor, standardize=standardize)
    for X in (IRIS[:, :3], np.array([[1, 2, 0], [3, 5, -1], [4, 4, 1]])):
        variance = f"{np.var(X[:, 2] * factor, ddof=1):.3g}"
        with assert_raises_with_substrings(
            ValueError, "underflows", "rescale", "column 2", variance
        ):
            pca(X * [0, 1, factor], standardize=True)  # column 0 is constant, and valid


# ---- Work and memory ----------------------------------------------------------------


@pytest.fixture
def eigh_sizes(monkeypatch):
    """The size of each matrix that is passed to eigh."""
    sizes, eigh = [], np.linalg.eigh

    def record_size(matrix, *args, **kwargs):
        sizes.append(len(matrix))
        return eigh(matrix, *args, **kwargs)

    monkeypatch.setattr(np.linalg, "eigh", record_size)
    return sizes


@pytest.mark.parametrize("shape", [(820, 800), (800, 820)], ids=str)
def test_pca_small_k_solves_only_small_eigenproblems(shape, eigh_sizes):
    fit_and_assert_accuracy(make_spectrum_data(*shape), 5)
    assert max(eigh_sizes) < 100
    assert len(eigh_sizes) < 25


@pytest.mark.parametrize(("k", "spectrum"), [(30, "decaying"), (5, "rank 3")])
def test_pca_abandons_unproductive_subspace_iteration(k, spectrum, eigh_sizes):
    fit_and_assert_accuracy(make_spectrum_data(820, 800, spectrum), k)
    assert 800 in eigh_sizes[:2]


# The refinement adds one pass, and only if a small eigenvalue is kept.
@pytest.mark.parametrize(("k", "passes"), [(3, 1), (12, 2)])
@pytest.mark.parametrize("shape", [(12, 300), (300, 12)], ids=str)
def test_pca_decomposes_the_smaller_matrix(shape, k, passes, eigh_sizes):
    fit_and_assert_accuracy(
        np.pad(make_spectrum_data(shape[0], shape[1] - 2, "rank 3"), [(0, 0), (0, 2)]),
        k,
    )
    assert (max(eigh_sizes), len(eigh_sizes)) == (12, passes)


@contextlib.contextmanager
def assert_peak_memory_below(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


# ---- Global state -------------------------------------------------------------------


@pytest.mark.parametrize("shape", [(60, 8), (8, 70), (520, 500)], ids=str)
def test_pca_is_deterministic_and_preserves_global_state(shape, capsys):
    X = make_spectrum_data(*shape, "rank 3")
    before = pickle.dumps(np.random.get_state()), np.geterr()  # noqa: NPY002
    for k in (2, 5):  # both subspace iteration and the null space use random numbers
        assert_models_equal(pca(X, k), pca(X, k))
    assert (pickle.dumps(np.random.get_state()), np.geterr()) == before  # noqa: NPY002
    assert capsys.readouterr() == ("", "")


# ---- Vendoring ----------------------------------------------------------------------

SOURCE_PATH = Path(module.__file__)


def test_module_exports_only_public_names():
    names = {}
    exec(f"from {module.__name__} import *", names)  # noqa: S102
    assert set(names) == {"__builtins__", "PCA", "pca", "reconstruct", "transform"}


def test_module_doctest_and_demo_run(capsys):
    failed, attempted = doctest.testmod(module)
    assert failed == 0 < attempted
    runpy.run_path(str(SOURCE_PATH), run_name="__main__")
    assert "explained variance:  99.8%" in capsys.readouterr().out


def test_module_loads_by_path_under_another_name(capsys):
    spec = importlib.util.spec_from_file_location("renamed", SOURCE_PATH)
    renamed = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(renamed)
    assert_models_equal(renamed.pca(IRIS), pca(IRIS))
    assert capsys.readouterr().out == ""


def test_module_preserves_globals_when_pasted():
    user_globals = dict.fromkeys(
        [*"XZkn", "model", "rng", "cache", "numbers"], "user value"
    )
    script = {"__name__": "__main__", **user_globals}
    exec(SOURCE_PATH.read_text(encoding="utf-8"), script)  # noqa: S102
    assert {name: script[name] for name in user_globals} == user_globals
    assert_models_equal(script["pca"](IRIS), pca(IRIS))
