"""Tests of the code, the worked example and the exercises in the README's lesson."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from readme_tools import (
    BLOCKS,
    README,
    assert_readme_states_numbers,
    run_block,
    run_source,
)

from pca import pca, reconstruct, transform
from test_pca import INTEGER_IRIS, IRIS, LONGLEY, US_ARRESTS, make_data_with_stds


@pytest.fixture
def points():
    """The four points of the first example."""
    return np.array(run_source("").X)


def test_readme_worked_example_numbers(points):
    model = pca(points)
    A = points - model.mean
    (a, b), (_, c) = A.T @ A
    first, second = 3 * model.eigenvalues
    assert_readme_states_numbers(
        "worked_example",
        *model.mean,
        *A.flat,
        *(A.T @ A).flat,
        *(a, c, b, a + c, a * c - b * b),  # the characteristic polynomial
        *(first, second, first, 3, second, 3),
        *(first, a, b, first, *model.components[0]),
        *(second, *model.components[1]),
        *(first, first, second, 100 * model.axis_shares[0]),
    )


def test_readme_worked_example_reconstruction(points):
    lesson, model = run_block("four_steps"), pca(points, 1)
    Z = transform(model, points)
    assert_allclose(abs(lesson.scores), abs(Z), atol=1e-12)
    assert_allclose(lesson.X_reconstructed, [*points[:2], model.mean, model.mean])
    errors = np.linalg.norm(points - lesson.X_reconstructed, axis=1)
    assert_readme_states_numbers("worked_example_scores", *Z.flat, errors.max())
    assert_readme_states_numbers(
        "worked_example_error", *errors[2:], 3, np.sum(errors**2), 3
    )


def test_readme_exercise_on_a_new_point(points):
    model, point = pca(points, 1), np.array([21, 18])
    score, discarded_score = transform(pca(points), point)
    reconstructed = reconstruct(model, [score])
    assert np.linalg.norm(point - reconstructed) == pytest.approx(discarded_score)
    assert_readme_states_numbers("exercise_1", *point)
    assert_readme_states_numbers(
        "answer_1",
        *(point - model.mean),
        score,
        *(*model.mean, score, *model.components[0]),
        *reconstructed,
        discarded_score,
    )


def test_readme_exercise_on_a_covariance_matrix():
    C = np.array([[5, 2], [2, 2]])
    model = pca(make_data_with_stds(9, 2, [1, 1]) @ np.linalg.cholesky(C).T)
    assert_readme_states_numbers("exercise_2", *C.flat)
    assert_readme_states_numbers(
        "answer_2",
        *(C[0, 0], C[1, 1], C[0, 1]),  # the characteristic polynomial
        *model.eigenvalues,
        *(*C[0], model.eigenvalues[0]),  # the first row of C v = eigenvalue * v
        *(*model.components[0] * 5**0.5, 5),
        *(model.eigenvalues[0], model.total_variance),
    )


def test_readme_exercise_on_choosing_k():
    X = make_data_with_stds(101, 4, np.sqrt([6, 3, 0.8, 0.2]))
    full, model = pca(X), pca(X, variance_share=0.95)
    squared_error = np.sum((X - reconstruct(model, transform(model, X))) ** 2)
    assert_readme_states_numbers("exercise_3", len(X), *full.eigenvalues, 95)
    assert_readme_states_numbers(
        "answer_3",
        *100 * full.axis_shares.cumsum(),
        len(model.components),
        *(len(X) - 1, full.eigenvalues[-1], squared_error),
    )


def test_readme_exercise_on_units(points):
    model = pca(points * [100, 1], 1)
    percentage = round(100 * model.variance_share, 2)
    assert_readme_states_numbers("exercise_4", 100)
    assert_readme_states_numbers("answer_4", *model.components[0].round(3), percentage)


def test_readme_exercise_on_a_total():
    a, b = IRIS.T[:2]
    model = pca(np.c_[a, b, a + b])
    coefficients = model.components[-1] * 3**0.5
    assert_readme_states_numbers("answer_5", model.eigenvalues[-1], *coefficients, 3)


@pytest.mark.parametrize("X", [IRIS, IRIS.T, US_ARRESTS, LONGLEY], ids=np.shape)
def test_fit_pca_eigh_matches_pca(X):
    original, model = X.copy(), pca(X, 3)
    mean, components, variances = run_block("four_steps").fit_pca_eigh(X, 3)
    assert_allclose(mean, model.mean)
    assert_allclose(variances, model.eigenvalues)
    assert_allclose(abs(components @ model.components.T), np.eye(3), atol=1e-9)
    assert_array_equal(X, original)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "O"])
def test_fit_pca_eigh_computes_in_float64(dtype):
    *_, variances = run_block("four_steps").fit_pca_eigh(INTEGER_IRIS.astype(dtype), 4)
    assert_allclose(variances, pca(INTEGER_IRIS).eigenvalues, rtol=1e-12)


def test_fit_pca_eigh_common_bugs_have_the_stated_effects():
    source = BLOCKS["four_steps"]
    table_rows = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|", README, re.MULTILINE)
    (in_place, centering), (row_slice, column_slice) = table_rows[:2]

    buggy = run_source(source.replace(centering, f"{in_place}; A = X"))
    X = IRIS.copy()
    buggy.fit_pca_eigh(X, 2)
    assert_allclose(X, IRIS - IRIS.mean(axis=0))

    buggy = run_source(source.replace(column_slice, row_slice))
    mean, components, variances = buggy.fit_pca_eigh(IRIS, 4)
    scores = (IRIS - mean) @ components.T
    assert_allclose(variances, pca(IRIS).eigenvalues)
    assert_allclose(mean + scores @ components, IRIS)
    assert not np.allclose(scores.var(axis=0, ddof=1), variances, rtol=0.1)


def test_compute_leading_component_matches_pca():
    result = run_block("power_iteration", X=IRIS)
    cosines = [result.first, result.second] @ pca(IRIS, 2).components.T
    assert_allclose(abs(cosines), np.eye(2), atol=1e-9)


def test_compute_leading_component_finds_a_repeated_eigenvalue_twice():
    X = np.r_[np.diag([2, 2, 1.8]), -np.diag([2, 2, 1.8])]
    result = run_block("power_iteration", X=X)
    scores = X @ np.c_[result.first, result.second]
    assert_allclose(np.cov(scores.T), 1.6 * np.eye(2), atol=1e-9)
