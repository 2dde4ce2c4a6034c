"""Tests of the README's recipes, and of its code on data frames."""

import dataclasses
import re
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from readme_tools import (
    BLOCKS,
    assert_readme_states_numbers,
    parse_expected_output,
    run_block,
)
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from pca import pca, reconstruct, transform
from test_pca import (
    IRIS,
    assert_models_equal,
    assert_raises_with_substrings,
    make_gaussian_matrix,
)

# ---- Data frames --------------------------------------------------------------------


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("four_steps", "X_reconstructed"),
        ("power_iteration", "second"),
        ("recipe_whitening", "Z_whitened"),
    ],
)
def test_readme_block_accepts_a_frame(name, variable, frame_constructor):
    # The first example's points in another order, so that ignoring the frame fails.
    X = np.array([[14, 17], [16, 28], [6, 23], [4, 12]])
    frame = frame_constructor({"a": X[:, 0], "b": X[:, 1]})
    actual = run_block(name, X=frame)
    expected = run_block(name, X=X)
    assert actual.output == parse_expected_output(BLOCKS[name])
    assert_allclose(getattr(actual, variable), getattr(expected, variable), atol=1e-9)


def test_fit_pca_eigh_reconstructs_a_frame(frame_constructor):
    frame = frame_constructor({"a": [16, 4, 14, 6], "b": [28, 12, 17, 23]})
    actual = run_block("four_steps", X=frame).X_reconstructed
    assert_allclose(actual, [[16, 28], [4, 12], [10, 20], [10, 20]])


def test_short_pca_rejects_a_pandas_frame_of_dates_and_numbers():
    frame = pd.DataFrame({"a": [1, 2, 4], "b": pd.date_range("2020", periods=3)})
    with assert_raises_with_substrings(TypeError, "Timestamp"):
        run_block("short_version").pca(frame, 1)


# ---- Loadings and scores ------------------------------------------------------------


def run_loadings_recipe(frame, monkeypatch):
    monkeypatch.setattr("sklearn.datasets.load_wine", lambda **_: Bunch(frame=frame))
    return run_block("recipe_loadings")


@pytest.mark.parametrize("row_count", [2, 89])
def test_loadings_recipe_aligns_scores_on_a_repeated_index(row_count, monkeypatch):
    wine = load_wine(as_frame=True).frame
    frame = pd.concat([wine[:row_count], wine[-row_count:].reset_index(drop=True)])
    result = run_loadings_recipe(frame, monkeypatch)
    features = frame[frame["ash"].notna()].drop(columns="target")
    assert len(features) == len(frame) - 1
    assert result.wine_scores.index.equals(features.index)
    assert_allclose(result.wine_scores, transform(result.wine_model, features))
    d = features.shape[1]
    correlations = np.corrcoef(features.T, result.wine_scores.T)[:d, d:]
    assert_allclose(result.loadings, correlations)
    assert result.loadings.index.equals(features.columns)


def test_loadings_recipe_gives_an_incomplete_row_no_old_score(monkeypatch):
    frame = load_wine(as_frame=True).frame.assign(PC1=99.0, PC2=99.0)
    scores = run_loadings_recipe(frame, monkeypatch).wine_scores
    assert list(scores) == ["PC1", "PC2", "PC3"]
    assert scores.index.equals(frame.index.drop(3))
    assert_allclose(scores.mean(), 0, atol=1e-12)


def test_loadings_recipe_prints_the_complete_row_count(monkeypatch):
    X = make_gaussian_matrix(100, 60)
    X[make_gaussian_matrix(100, 60, seed=1) > 1.645] = np.nan  # 5% of the elements
    result = run_loadings_recipe(pd.DataFrame(X).assign(target=0), monkeypatch)
    row_count = len(result.wine_scores)
    assert row_count < 10
    assert re.findall(r"\d+", result.output[0]) == [str(row_count), "100"]


# ---- Whitening ----------------------------------------------------------------------


def run_whitening_recipe(X_train, X, **overrides):
    """Run the recipe so that it fits on X_train, and whitens X."""

    def fit_training_rows(_, **options):
        return pca(X_train, **options | overrides)

    return run_block("recipe_whitening", X=X, pca=fit_training_rows)


def test_whitening_recipe_gives_identity_covariance():
    a = np.float32([1000.1, 1000.2, 1000.4, 1000.7])
    badly_scaled = [[1e7, 1], [1e7, -1], [-1e7, 1], [-1e7, -1]]
    collinear = np.c_[a, a * np.float32(3)]
    for X, k in [(badly_scaled, 2), (collinear, 1), (load_digits().data[:500], 17)]:
        Z = run_block("recipe_whitening", X=X).Z_whitened
        assert_allclose(np.cov(Z.T), np.eye(k), atol=1e-9)


def test_whitening_recipe_gives_mahalanobis_distances_of_new_rows():
    X_train, X_test = np.split(load_digits().data, [500])
    result = run_whitening_recipe(X_train, X_test)
    model = result.whitening_model
    A = (X_test - X_train.mean(axis=0)) / model.scale
    C = np.cov((X_train / model.scale).T)
    # The pseudoinverse within the components that the model keeps.
    inverse = np.linalg.pinv(C, 0.999 * model.eigenvalues[-1] / model.eigenvalues[0])
    expected = np.sum(A @ inverse * A, axis=1)
    assert_allclose(np.sum(result.Z_whitened**2, axis=1), expected)


def test_whitening_recipe_keeps_the_accuracy_that_small_components_would_lose():
    X, y = load_breast_cancer(return_X_y=True)
    accuracies = []
    for train, test in StratifiedKFold(5).split(X, y):
        inputs = (
            transform(pca(X[train], standardize=True), X),
            run_whitening_recipe(X[train], X).Z_whitened,
            run_whitening_recipe(X[train], X, variance_share=0.999).Z_whitened,
        )
        classifier = KNeighborsClassifier(5)
        accuracies.append(
            [classifier.fit(Z[train], y[train]).score(Z[test], y[test]) for Z in inputs]
        )
    assert_allclose(np.mean(accuracies, axis=0), [0.96, 0.95, 0.85], atol=0.005)


# ---- Anomaly scores -----------------------------------------------------------------


@pytest.fixture
def anomaly():
    """The recipe's namespace, with the first example's X and model."""
    return run_block("recipe_anomaly_scores")


def test_anomaly_recipe_separates_the_two_kinds_of_outlier(anomaly, frame_constructor):
    frame = frame_constructor({"a": [610, 14], "b": [820, 17]})
    for X in (frame, [[610, 820], [14, 17]]):
        errors = anomaly.compute_squared_prediction_error(anomaly.model, X)
        assert_allclose(errors, [0, 25], atol=1e-9)
        t_squared = anomaly.compute_t_squared(anomaly.model, X)
        assert_allclose(t_squared, [15_000, 0], atol=1e-9)


def test_anomaly_recipe_standardizes_all_but_constant_columns(anomaly):
    model = pca([[0, 0, 7], [1, 2000, 7], [2, 1000, 7]], 1, standardize=True)
    errors = anomaly.compute_squared_prediction_error(model, [[2, 0, 7], [1, 1000, 10]])
    assert_allclose(errors, [1**2 + 1**2, 3**2])


def test_compute_t_squared_accepts_all_components(anomaly):
    model = pca(anomaly.X)
    assert_allclose(anomaly.compute_t_squared(model, anomaly.X), [1.5] * 4)
    assert anomaly.compute_t_squared(model, anomaly.X[0]) == pytest.approx(1.5)


def test_compute_t_squared_rejects_a_zero_eigenvalue(anomaly):
    X = np.c_[IRIS, np.ones((150, 2))]
    with assert_raises_with_substrings(ValueError, "zero eigenvalue", "k=5"):
        anomaly.compute_t_squared(pca(X, 5), X)
    assert anomaly.compute_t_squared(pca(X, 4), X).sum() == pytest.approx(4 * 149)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]], ids=str)
def test_anomaly_recipe_accepts_a_dominant_column(anomaly, order):
    X = np.array([[1e12, 1], [2e12, 5], [3e12, 2], [4e12, 9]])[:, order]
    errors = anomaly.compute_squared_prediction_error(pca(X, 1), X)
    assert_allclose(errors, [0.01, 3.24, 10.89, 2.56], atol=1e-6)
    assert_allclose(anomaly.compute_t_squared(pca(X, 1), X), [1.35, 0.15, 0.15, 1.35])


def test_compute_squared_prediction_error_detects_a_wrong_total(anomaly):
    X = np.c_[IRIS, IRIS.sum(axis=1)]
    model = pca(X, 4)  # it discards only (1, 1, 1, 1, -1) / sqrt(5)
    X[0, 4] += 1
    errors = anomaly.compute_squared_prediction_error(model, X)
    assert_allclose(errors, np.r_[1 / 5, np.zeros(149)], atol=1e-20)


def test_compute_squared_prediction_error_rejects_all_components(anomaly):
    model = pca(IRIS, variance_share=0.999, standardize=True)
    with assert_raises_with_substrings(ValueError, "k=4", "d=4"):
        anomaly.compute_squared_prediction_error(model, IRIS)


def test_anomaly_recipe_on_wide_data_needs_a_small_k_and_held_out_rows(anomaly):
    signal = 3 * make_gaussian_matrix(230, 3) @ make_gaussian_matrix(3, 500, seed=1)
    rows = signal + make_gaussian_matrix(230, 500, seed=2)
    X_train, X_held_out, X_normal = np.split(rows, [30, 130])
    model = pca(X_train, 29)  # whitening makes every training row equally distant
    assert_allclose(anomaly.compute_t_squared(model, X_train), 29**2 / 30)
    assert anomaly.compute_squared_prediction_error(model, X_train).max() < 1e-20

    def compute_errors(X):
        return anomaly.compute_squared_prediction_error(pca(X_train, 3), X)

    threshold = np.quantile(compute_errors(X_held_out), 0.99)
    assert np.mean(compute_errors(X_normal) > threshold) < 0.1
    # A threshold from the training rows gives mostly false positives.
    assert np.mean(compute_errors(X_normal) > compute_errors(X_train).max()) > 0.5
    X_anomalous = X_normal + make_gaussian_matrix(100, 500, seed=3)
    assert np.mean(compute_errors(X_anomalous) > threshold) > 0.9


# ---- Saving -------------------------------------------------------------------------


@pytest.mark.parametrize("columns", [(), ("a", "b", "é", "4")])
def test_saving_recipe_round_trips_exactly(columns):
    model = dataclasses.replace(pca(IRIS, 2, standardize=True), columns=columns)
    result = run_block("recipe_saving", model=model)
    for restored in (result.loaded, result.parsed):
        assert_models_equal(restored, model)


def compute_scores_from_file(model, X):
    run_block("recipe_saving", model=model)
    with np.load("model.npz") as saved:
        return run_block("scoring_without_module").compute_scores(saved, X)


@pytest.mark.parametrize(
    "names",
    [
        list("abcd"),
        [1990, 2000, 2010, 2020],
        pd.date_range("2020", periods=4),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
    ids=["strings", "integers", "dates", "levels"],
)
def test_compute_scores_selects_pandas_columns_by_name(names):
    frame = pd.DataFrame(IRIS, columns=names)
    model = pca(frame, 2, standardize=True)
    X = frame.iloc[:, [2, 0, 3, 1]].copy()
    X.insert(0, ("species", "name"), "setosa")
    original = X.copy()
    assert_allclose(compute_scores_from_file(model, X), transform(model, IRIS))
    assert X.equals(original)


def test_compute_scores_rejects_a_missing_or_repeated_name():
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    with assert_raises_with_substrings(KeyError, "'d'"):
        compute_scores_from_file(pca(frame), frame.rename(columns={"d": "e"}))
    frame = frame.rename(columns={"d": "a"})
    with assert_raises_with_substrings(ValueError, 4, "columns"):
        compute_scores_from_file(pca(frame), frame)


def test_compute_scores_matches_by_position_without_names():
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    for X_train, X in [(IRIS, IRIS), (IRIS, frame), (frame, IRIS.tolist())]:
        model = pca(X_train, 2, standardize=True)
        Z = transform(model, IRIS)
        assert_allclose(compute_scores_from_file(model, X), Z)
        assert_allclose(compute_scores_from_file(model, IRIS[7]), Z[7])


@pytest.mark.parametrize("X", [[[16], [28]], [16], np.ones((2, 3))], ids=np.shape)
def test_compute_scores_rejects_wrong_column_count(X):
    with assert_raises_with_substrings(ValueError, "X", 2, np.shape(X)):
        compute_scores_from_file(pca(IRIS[:, :2]), X)


@pytest.mark.parametrize("path", ["pandas.Series", "polars.DataFrame", "pyarrow.table"])
def test_compute_scores_rejects_other_containers_with_names(path):
    model = pca(pd.DataFrame(IRIS[:, :2], columns=["a", "b"]))
    X = resolve_name(path)({"b": [3], "a": [5]})
    with assert_raises_with_substrings(TypeError, "pandas", type(X).__name__):
        compute_scores_from_file(model, X)


# ---- scikit-learn -------------------------------------------------------------------


def test_sklearn_recipe_matches_on_iris_and_up_to_sign_on_a_tie():
    result = run_block("recipe_sklearn", X=IRIS)
    assert result.Z.shape == (150, 2)
    assert_allclose(result.Z, result.Z_sklearn, atol=1e-9)
    X = IRIS[:, :2] / IRIS[:, :2].std(axis=0)
    result = run_block("recipe_sklearn", X=X)
    assert_allclose(abs(result.Z), abs(result.Z_sklearn), atol=1e-9)


def test_sklearn_recipe_matches_where_the_default_solver_is_approximate():
    X = load_digits().data[:600]
    result = run_block("recipe_sklearn", X=X)
    assert result.output == ["True"]
    default = decomposition.PCA(2, random_state=0).fit_transform(X)
    assert not np.allclose(default, result.Z)


def test_sklearn_recipe_states_the_factor_of_standard_scaler():
    X = run_block("recipe_sklearn").X
    Z_sklearn = run_block(
        "recipe_sklearn", X=StandardScaler().fit_transform(X)
    ).Z_sklearn
    Z = transform(pca(X, standardize=True), X)
    assert_allclose(abs(Z_sklearn), abs(Z) * (4 / 3) ** 0.5)
    scores = abs(Z_sklearn[0, 0]), Z[0, 0]
    assert_readme_states_numbers("sklearn_scores", *np.round(scores, 3))


def test_pca_transformer_accepts_and_returns_a_frame():
    frame = pd.DataFrame(IRIS)[::-1]
    transformer = run_block("recipe_pipeline").PCATransformer(2)
    Z = transformer.set_output(transform="pandas").fit_transform(frame)
    assert (list(Z), list(Z.index)) == (["PC1", "PC2"], list(frame.index))
    assert_allclose(Z, transform(pca(frame, 2), frame))


def test_pca_transformer_takes_the_variance_share_that_its_error_advises():
    transformer_class = run_block("recipe_pipeline").PCATransformer
    with assert_raises_with_substrings(TypeError, "variance_share"):
        transformer_class(0.95).fit(IRIS)
    transformer = clone(transformer_class(variance_share=0.95)).fit(IRIS)
    assert_models_equal(transformer.model_, pca(IRIS, 2))


def test_pca_transformer_pipeline_needs_its_scaler_and_has_an_inverse():
    X, y = load_wine(return_X_y=True)
    pipeline = run_block("recipe_pipeline").pipeline
    pipeline[1].set_params(k=2)
    scaled = cross_val_score(pipeline, X, y).mean()
    unscaled = cross_val_score(pipeline[1:], X, y).mean()
    assert_allclose([scaled, unscaled], [0.96, 0.70], atol=0.005)
    reducer, model = pipeline[:-1].fit(X), pca(X, 2, standardize=True)
    actual = reducer.inverse_transform(reducer.transform(X))
    assert_allclose(actual, reconstruct(model, transform(model, X)))
