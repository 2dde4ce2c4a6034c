"""Tests of the README's visualization recipe."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from readme_tools import assert_readme_states_numbers, run_block

from pca import pca, transform
from test_pca import IRIS, assert_raises_with_substrings, make_spectrum_data


@pytest.fixture
def recipe():
    """The recipe's namespace."""
    yield run_block("recipe_plot")
    plt.close("all")


def draw_panels(recipe, model, X, names, classes=None):
    """Return the panels of the scores, the loadings and the ratios."""
    Z = transform(model, X)
    figure = recipe.plot_pca_summary(replace(model, columns=names), Z, classes)
    figure.canvas.draw()
    return figure.axes


def assert_legible(texts):
    """Assert that each text lies inside the figure, and does not overlap the next."""
    bounds, boxes = texts[0].figure.bbox, [text.get_window_extent() for text in texts]
    assert all(bounds.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


@pytest.mark.parametrize(
    "class_names",  # in the legend's order
    [
        ["cat", "dog"],
        ["cat", "dog", np.nan],
        ["0", "1"],
        [False, True],
        [2, 5, 10, 100],
        [-1.5, 0.25, 2.0, 10.0, np.nan],
        range(24),
        range(40),
    ],
    ids=str,
)
def test_plot_pca_summary_shows_every_class_and_column(recipe, class_names):
    X, names = make_spectrum_data(60, 12), [f"column {i}" for i in range(12)]
    model = pca(X, 5, standardize=True)
    classes = np.resize(np.array(class_names, object)[::-1], 60)
    scores, loadings, ratios = draw_panels(recipe, model, X, names, classes.tolist())
    assert Path("iris.png").read_bytes().startswith(b"\x89PNG")

    Z, styles = transform(model, X), set()
    texts = scores.figure.legends[0].get_texts()
    assert_legible(texts)
    legend = [text.get_text() for text in texts]
    assert legend == list(map(str, class_names))
    for label, points in zip(legend, scores.collections, strict=True):
        assert_array_equal(points.get_offsets(), Z[classes.astype(str) == label, :2])
        color, marker = points.get_facecolor()[0], points.get_paths()[0].vertices
        assert color[:3].min() < 0.9  # not white
        styles.add((color.tobytes(), marker.tobytes()))
    assert len(styles) == len(class_names)

    assert [text.get_text() for text in loadings.get_yticklabels()] == names
    correlations = np.corrcoef(Z[:, :2].T, X.T)[:2, 2:]
    for line, expected in zip(loadings.lines[:2], correlations, strict=True):
        assert_allclose(line.get_xydata(), np.c_[expected, loadings.get_yticks()])
    assert_allclose([bar.get_height() for bar in ratios.patches], model.axis_shares)


@pytest.mark.parametrize(
    ("d", "name_count"), [(4, 4), (37, 37), (49, 49), (700, 47), (1800, 49)]
)
def test_plot_pca_summary_is_legible_with_many_columns(recipe, d, name_count):
    X, names = make_spectrum_data(400, d), [f"column {i}" for i in range(d)]
    scores, loadings, ratios = draw_panels(recipe, pca(X), X, names)
    assert (scores.dataLim.size > 0.9 * scores.viewLim.size).all()
    assert scores.bbox.width > scores.bbox.height > 300  # pixels
    assert loadings.figure.bbox.height <= 1000  # pixels
    assert len(loadings.lines[0].get_xdata()) == d
    texts = loadings.get_yticklabels()
    assert_legible(texts)
    assert len(texts) >= name_count
    assert [t.get_text() for t in texts] == [names[i] for i in loadings.get_yticks()]
    assert ratios.patches[0].get_window_extent().width > 5


def test_plot_pca_summary_shows_names_verbatim(recipe):
    names = ["Cost ($) as % of pay ($)", "$1 to $4", r"_a\$", ("level", 1)]
    class_names = ["$5-$9", "$^$", "_nolegend_", "_rest"]
    scores, loadings, _ = draw_panels(
        recipe, pca(IRIS), IRIS, names, np.resize(class_names, 150)
    )
    texts = [*loadings.get_yticklabels(), *scores.figure.legends[0].get_texts()]
    assert [text.get_text() for text in texts] == [*map(str, names), *class_names]
    assert not any(text.get_parse_math() for text in texts)


def test_plot_pca_summary_shortens_long_names(recipe):
    names = [f"{'long name ' * 15}{i}" for i in range(4)]
    panels = draw_panels(recipe, pca(IRIS), IRIS, names, np.resize(names, 150))
    assert all(panel.bbox.width > 200 for panel in panels)  # pixels
    assert_legible([panel.title for panel in panels])
    for texts in (panels[1].get_yticklabels(), panels[0].figure.legends[0].get_texts()):
        assert_legible(texts)
        for i, text in enumerate(texts):
            assert re.fullmatch(f"long name.*….*name {i}", text.get_text())


def test_plot_pca_summary_needs_no_classes_or_names(recipe):
    scores, loadings, _ = draw_panels(recipe, pca(IRIS), IRIS, ())
    (points,) = scores.collections
    assert_array_equal(points.get_offsets(), transform(pca(IRIS), IRIS)[:, :2])
    assert not scores.figure.legends
    assert [text.get_text() for text in loadings.get_yticklabels()] == list("0123")


def test_plot_pca_summary_accepts_a_frame_of_scores(recipe):
    index = range(1000, 1150)
    Z = pd.DataFrame(recipe.Z, index).add_prefix("PC")
    figure = recipe.plot_pca_summary(recipe.iris_model, Z, pd.Series("a", index))
    assert_array_equal(figure.axes[0].collections[0].get_offsets(), recipe.Z[:, :2])


def test_plot_pca_summary_rejects_scores_of_another_shape(recipe):
    for Z in (recipe.Z[:, 1:3], recipe.Z[0]):
        with assert_raises_with_substrings(ValueError, "Z", "k=4", Z.shape):
            recipe.plot_pca_summary(recipe.iris_model, Z)


def test_plot_pca_summary_labels_show_explained_variance(recipe):
    scores, *_ = draw_panels(recipe, pca(IRIS), IRIS, list("abcd"))
    assert "92.5%" in scores.get_xlabel()
    assert "5.3%" in scores.get_ylabel()


def test_plot_pca_summary_of_iris_matches_its_description(recipe):
    model = recipe.iris_model
    assert_readme_states_numbers(
        "iris_description", round(100 * model.axis_shares[0], 1)
    )
    assert model.columns[model.components[0].argmax()] == "petal length (cm)"
    setosa, versicolor, virginica = np.split(recipe.Z[:, 0], 3)
    assert setosa.max() + 1 < versicolor.min() < virginica.min() < versicolor.max()


def test_plot_pca_summary_rejects_a_single_component(recipe):
    with assert_raises_with_substrings(ValueError, "k", 2, 1):
        draw_panels(recipe, pca(IRIS, 1), IRIS, list("abcd"))


def test_plot_pca_summary_shows_collinear_points(recipe):
    X = np.outer([0, 1, 3], [3, 4])
    scores, *_ = draw_panels(recipe, pca(X), X, ["x", "y"])
    points = scores.collections[0].get_offsets()
    assert_allclose(points, [[-20 / 3, 0], [-5 / 3, 0], [25 / 3, 0]], atol=1e-12)
    assert all(scores.viewLim.contains(*point) for point in points)
    assert scores.bbox.height > 100  # pixels
