"""Tests of pca.py with pandas, polars and Arrow."""

import dataclasses
import datetime
import re
from collections import deque
from decimal import Decimal
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pca import PCA, pca, transform
from test_pca import (
    DATE,
    INTEGER_IRIS,
    IRIS,
    assert_models_close,
    assert_models_equal,
    assert_peak_memory_below,
    assert_raises_with_substrings,
    assert_rejects,
    assert_standardize_is_independent_of_dtype,
    format_index,
)


def convert_to_frame(X, constructor=pd.DataFrame):
    return constructor(dict(zip("abc", X.T, strict=True)))


def test_pca_standardize_is_independent_of_frame_dtype(frame_constructor):
    assert_standardize_is_independent_of_dtype(
        lambda X: convert_to_frame(X, frame_constructor)
    )


def test_pca_standardize_is_independent_of_nullable_dtype():
    assert_standardize_is_independent_of_dtype(
        lambda X: convert_to_frame(X).astype("Float32")
    )


def test_pca_transform_accept_frame_of_mixed_dtypes(frame_constructor):
    a, b, c = IRIS[:, 0], INTEGER_IRIS[:, 1].astype("i4"), IRIS[:, 2] > 3
    frame, X = frame_constructor({"a": a, "b": b, "c": c}), np.c_[a, b, c]
    model = pca(frame)
    assert (model.columns, pca(X).columns) == (("a", "b", "c"), ())
    assert_models_close(model, pca(X), tolerance=1e-12)
    # Column names match across libraries.
    for fitted in (model, pca(X), pca(convert_to_frame(X))):
        assert_allclose(transform(fitted, frame), transform(model, X), atol=1e-12)


@pytest.mark.parametrize(
    ("names", "substrings"),
    [
        ("ba", ["order", "expected 'a'", "index 0", "got 'b'"]),
        ("ac", ["missing ['b']", "extra ['c']"]),
        ("a", ["missing ['b']"]),
        ("b", ["missing ['a']"]),
        ("abc", ["extra ['c']"]),
        ("cab", ["extra ['c']"]),
        ("stuvwxyz", ["2 missing", "8 extra", list("stuvw")]),
    ],
)
def test_transform_rejects_different_column_names(
    frame_constructor, names, substrings, standardize
):
    model = pca(
        frame_constructor({"a": [1, 2, 4], "b": [3, 1, 1]}), standardize=standardize
    )
    assert model.columns == ("a", "b")
    with assert_raises_with_substrings(ValueError, *substrings):
        transform(model, frame_constructor({name: [1, 2, 3] for name in names}))


def test_transform_reports_index_of_first_reordered_column():
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    with assert_raises_with_substrings(
        ValueError, "index 2", "expected 'c'", "got 'd'"
    ):
        transform(pca(frame), frame[list("abdc")])


@pytest.mark.parametrize(
    ("path", "method"),
    [
        ("pandas.DataFrame", "tolist"),
        ("polars.DataFrame", "to_list"),
        ("pyarrow.table", "to_pylist"),
    ],
)
def test_pca_accepts_a_column_of_vectors_as_a_list(path, method):
    column = resolve_name(path)({"embedding": IRIS.tolist()})["embedding"]
    assert_models_equal(pca(getattr(column, method)()), pca(IRIS))


def test_transform_accepts_a_frame_reordered_by_the_training_frame(frame_constructor):
    X_train = frame_constructor({"a": [1, 2, 4], "b": [3, 1, 1]})
    X = frame_constructor({"b": [3, 1, 1], "a": [1, 2, 4]})
    is_arrow = hasattr(X, "column_names")
    X = X.select(X_train.column_names) if is_arrow else X[X_train.columns]
    model = pca(X_train)
    assert_allclose(transform(model, X), transform(model, X_train))


def test_transform_counts_duplicate_column_names():
    frame = pd.DataFrame(IRIS, columns=list("aabc")).astype("Float64")
    with assert_raises_with_substrings(ValueError, "missing ['a']"):
        transform(pca(frame), frame.iloc[:, 1:])


def assert_rejects_missing_value(function, frame):
    is_arrow = hasattr(frame, "column_names")
    error, expected_repr = (TypeError, "None") if is_arrow else (ValueError, "nan")
    assert_rejects(function, frame, error, expected_repr, *format_index(1, "b"))


@pytest.mark.parametrize("column", [[1.5, None, 2.5], [1, None, 2]])
def test_functions_reject_missing_value_in_frame(function, frame_constructor, column):
    assert_rejects_missing_value(
        function, frame_constructor({"a": [1, 2, 4], "b": column})
    )


@pytest.mark.parametrize("path", ["pandas.DataFrame", "pyarrow.table"])
@pytest.mark.parametrize(
    "column", [[1, None, 3, 2], [1.5, None, 3, 2], [True, None, False, True]]
)
def test_functions_reject_missing_category(function, path, column):
    frame = pd.DataFrame({"a": [30, 41, 25, 37], "b": pd.Categorical(column)})
    assert_rejects_missing_value(function, resolve_name(path)(frame))


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean"])
def test_functions_reject_missing_value_in_nullable_column(function, dtype):
    assert_rejects_missing_value(
        function, pd.DataFrame({"a": [1, 0, 1], "b": [1, None, 0]}, dtype=dtype)
    )


@pytest.mark.parametrize(
    ("column", "row", "substrings"),
    [
        ([True, None], 1, ["None"]),
        (["2", "?"], 1, ["'?'"]),
        (["02134", "10001"], 0, ["'02134'"]),
        (list(np.eye(2)), 0, []),  # a vector in each element
        ([DATE] * 2, 0, []),
        ([datetime.datetime(2020, 1, 2)] * 2, 0, []),
        ([datetime.timedelta(2)] * 2, 0, []),
    ],
)
def test_functions_reject_nonreal_element_in_frame(
    function, frame_constructor, column, row, substrings
):
    assert_rejects(
        function,
        frame_constructor({"a": [1, 2], "b": column}),
        TypeError,
        *substrings,
        *format_index(row, "b"),
    )


def test_pca_error_shows_a_whole_date_of_a_frame(frame_constructor):
    dates = np.full(2, DATE, "M8[ns]")
    with assert_raises_with_substrings(TypeError, repr(dates[0])):
        pca(frame_constructor({"a": [1, 2], "b": dates}))


def test_pca_keeps_decimal_precision_beside_float32(frame_constructor):
    frame = frame_constructor(
        {"a": np.float32([1, 2]), "b": [Decimal("0.1"), Decimal("0.3")]}
    )
    assert_allclose(pca(frame).mean, [1.5, 0.2], rtol=1e-15)


@pytest.mark.parametrize(
    "dtypes", ["Int64", {0: "Float32", 1: "UInt8"}, {2: "int8"}, "category", "O"]
)
def test_pca_accepts_pandas_dtypes(dtypes):
    frame = pd.DataFrame(INTEGER_IRIS).astype(dtypes)
    assert_models_close(pca(frame), pca(INTEGER_IRIS), tolerance=1e-12)


COLUMN_NAMES = {
    "strings": ["columns", "column_names", "toarray"],  # also attributes of a row
    "more strings": ["itercolumns", "get_columns", "axes"],
    "default": range(3),
    "overlapping integers": [1, 2, 3],
    "other integers": [10, 20, 30],
    "wavelengths": [400.0, 400.5, 401.0],
    "dates": np.arange(3).astype("M8[D]"),
    "levels": [["a", "a", "b"], [1, 2, 1]],
    "missing": ["a", np.nan, ""],
}


@pytest.mark.parametrize("name_type", COLUMN_NAMES)
def test_transform_checks_pandas_column_names_of_every_type(name_type, tmp_path):
    X = np.array([[1, 2, 4], [3, 1, 0], [5, 7, 1]])
    frame = pd.DataFrame(X, columns=COLUMN_NAMES[name_type])
    np.savez(tmp_path / "model.npz", **dataclasses.asdict(pca(frame, 1)))
    with np.load(tmp_path / "model.npz") as saved:
        model = PCA(**saved)
    Z = transform(model, X)
    assert_allclose(Z[:, 0], [-2.67, -1.54, 4.21], atol=0.005)
    assert_allclose(transform(model, frame), Z)
    scaled = pca(frame, 2, standardize=True)
    assert_models_close(scaled, pca(X, 2, standardize=True), tolerance=1e-12)
    assert scaled.columns == model.columns
    assert_allclose(transform(model, frame.iloc[0]), Z[0])
    for reordered in (frame.iloc[:, ::-1], frame.iloc[0, ::-1]):
        with assert_raises_with_substrings(ValueError, "order"):
            transform(model, reordered)


def assert_reordering_advice_works(model, X, container, expected):
    """Evaluate the error's expression for this container, with only X and the model."""
    with assert_raises_with_substrings(ValueError, "order") as error:
        transform(model, X)
    (expression,) = re.findall(rf"{container}.*: (X.*)", str(error.value))
    reordered = eval(expression, {"X": X, "model": model})
    assert_allclose(transform(model, reordered), expected, atol=1e-12)


@pytest.mark.parametrize("name_type", COLUMN_NAMES)
def test_transform_reordering_advice_works_in_pandas(name_type):
    frame = pd.DataFrame(IRIS[::30, :3], columns=COLUMN_NAMES[name_type])
    model = pca(frame)
    Z, X = transform(model, frame), frame.iloc[:, [2, 0, 1]]
    container = "MultiIndex" if name_type == "levels" else "pandas or"
    assert_reordering_advice_works(model, X, container, Z)
    assert_reordering_advice_works(model, X.iloc[0], "Series", Z[0])


def assert_reordering_advice_works_for_years(convert, container):
    frame = pd.DataFrame(IRIS[:, :3], columns=[1990, 2000, 2010])
    model, X = pca(frame), convert(frame.iloc[:, ::-1])
    assert_reordering_advice_works(model, X, container, transform(model, frame))


@pytest.mark.parametrize(
    ("path", "container"), [("polars.DataFrame", "polars"), ("pyarrow.table", "Arrow")]
)
def test_transform_reordering_advice_works_in_other_libraries(path, container):
    def convert_frame(frame):
        return resolve_name(path)(frame.rename(columns=str).to_dict("list"))

    assert_reordering_advice_works_for_years(convert_frame, container)


@pytest.mark.parametrize("sequence", [list, tuple, deque])
def test_transform_checks_names_of_every_listed_row(sequence):
    frame = pd.DataFrame({"a": [1, 4, 2, 9], "b": [2, 7, 3, 1]})
    model, rows = pca(frame), [frame.iloc[0], [4, 7], np.array([2, 3]), frame.iloc[3]]
    assert_allclose(transform(model, sequence(rows)), transform(model, frame))
    for index in range(4):
        with assert_raises_with_substrings(ValueError, "order"):
            transform(
                model, sequence([*rows[:index], frame.iloc[0, ::-1], *rows[index:]])
            )
    # Each sliding window has its own index.
    windows = sequence(frame["a"][i : i + 2] for i in range(3))
    assert_allclose(transform(pca(windows), windows).mean(axis=0), 0, atol=1e-12)


def test_transform_matches_itertuples_rows_by_position():
    frame = pd.DataFrame({"a": [1, 4, 2, 9], "b": [2, 7, 3, 1]})
    model, rows = pca(frame), list(frame[["b", "a"]].itertuples(index=False))
    assert_allclose(transform(model, rows), transform(model, frame.to_numpy()[:, ::-1]))
    assert_allclose(transform(model, rows[0]), transform(model, [2, 1]))


def test_transform_checks_default_index_of_a_series():
    frame = pd.DataFrame([[1, 20, 300], [2, 10, 100], [4, 50, 900]])
    model = pca(frame[[2, 0, 1]], 1)
    with assert_raises_with_substrings(ValueError, "order"):
        transform(model, frame.iloc[0])
    assert_allclose(transform(model, frame.iloc[0][[2, 0, 1]]), [-133.5], atol=0.05)


@pytest.mark.parametrize("dtype", ["M8[ms]", "m8[ms]"])
def test_pca_datetime_error_peak_memory(frame_constructor, dtype):
    counts = np.arange(600_000)
    frame = frame_constructor({"a": counts, "b": counts.astype(dtype)})
    with (
        assert_peak_memory_below(20e6),
        assert_raises_with_substrings(TypeError, *format_index(0, "b")),
    ):
        pca(frame, 1)


def test_pca_timezone_aware_datetime_error_peak_memory():
    times = pd.date_range("2020", periods=2_000_000, freq="min", tz="UTC")
    frame = pd.DataFrame({"a": 1.0, "b": times})
    with (
        assert_peak_memory_below(20e6),
        assert_raises_with_substrings(TypeError, "2020", *format_index(0, "b")),
    ):
        pca(frame, 1)


@pytest.mark.parametrize(
    ("dtype", "last_dtype", "bytes_per_element"),
    [("f4", "f4", 1), ("u1", "u1", 1), ("f8", "?", 12)],
)
def test_pca_peak_memory_on_pandas_frame(dtype, last_dtype, bytes_per_element):
    frame = pd.DataFrame(np.eye(100_000, 40, dtype=dtype)).astype({39: last_dtype})
    frame = frame.copy()  # consolidates the columns of each dtype
    # A copy as Python objects would take 32 bytes per element.
    with assert_peak_memory_below(bytes_per_element * frame.size):
        pca(frame, 1)
