"""Time pca beside scikit-learn's default PCA, and print Markdown tables.

The two libraries are timed alternately, and a time is the median over the repeats.
Error is the maximum relative error of a nonzero eigenvalue, against an SVD of the
centered float64 data.
"""

import argparse
import math
import os
import platform
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import sklearn
from numpy.typing import NDArray
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_sample_image,
    load_wine,
)
from sklearn.decomposition import PCA as SklearnPCA
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.preprocessing import StandardScaler

from pca import pca, reconstruct, transform

Array = NDArray[Any]
Call = Callable[[], Any]

REPEAT_COUNT = 5
REPEAT_SECONDS = 0.2
RANK_RTOL = 1e-24  # below this ratio, the SVD's eigenvalue is mostly rounding error


class Case(NamedTuple):
    group: str  # a kind of fit, "transform" or "reconstruct"
    n: int
    d: int
    n_components: int | float | None  # k, a variance_share, or None for all
    data: str = ""  # a key of INPUT_FACTORIES
    standardize: bool = False

    @property
    def is_fit(self) -> bool:
        return self.group not in ("transform", "reconstruct")

    @property
    def name(self) -> str:
        parts = self.group, f"{self.n}x{self.d}", self.data
        return " ".join(filter(None, parts)) + ", standardized" * self.standardize


CASES = [
    Case("everyday", 1797, 64, None, "digits"),
    Case("everyday", 569, 30, None, "breast cancer"),
    Case("everyday", 178, 13, 2, "wine frame", standardize=True),
    Case("everyday", 100_000, 30, 5, "frame"),
    Case("everyday", 100_000, 30, 5, "frame", standardize=True),
    Case("everyday", 100_000, 30, 5, "frame with dummies"),
    Case("everyday", 5000, 20, 2, "list of lists"),
    Case("everyday", 100_000, 30, 5, "one column x 1e5"),
    Case("everyday", 3000, 768, 2, "float32"),
    Case("everyday", 100, 10_000, 10, "frame"),
    Case("small", 150, 4, 2),
    Case("small", 1000, 10, None),
    Case("small", 400, 64, 10),
    Case("wide", 400, 4096, 50),
    Case("wide", 200, 50_000, 10),
    Case("wide", 400, 4096, 0.95),
    Case("wide", 400, 4096, None),
    Case("large wide", 1000, 4096, 2, "patches"),
    Case("large wide", 2000, 10_000, 2, "patches"),
    Case("large wide", 2000, 10_000, 50, "patches"),
    Case("large wide", 2000, 10_000, 50, "float32 patches"),
    Case("large wide", 3000, 3136, 100, "float32 patches"),
    Case("squarish", 1288, 1850, 150),
    Case("squarish", 5000, 1000, 10),
    Case("squarish", 10_000, 2000, 10),
    Case("squarish", 30_000, 1536, 256, "float32"),
    Case("squarish", 4000, 4000, 10),
    Case("squarish", 6000, 1500, 10, "noise"),
    Case("tall", 2_000_000, 10, 3),
    Case("tall", 200_000, 200, 10),
    Case("tall", 60_000, 784, 50),
    Case("tall", 60_000, 784, 50, "uint8"),
    Case("tall", 200_000, 384, 50, "float32"),
    Case("tall", 60_000, 784, None, "10% zero columns"),
    Case("tall", 100_000, 200, None, "half rank"),
    Case("containers", 400, 5000, 10, "frame of dummies"),
    Case("containers", 200, 3000, 10, "nullable frame"),
    Case("containers", 100_000, 30, 5, "frame with a category"),
    Case("containers", 200, 3000, 10, "polars frame"),
    Case("containers", 30_000, 24, 5, "objects"),
    Case("containers", 20_000, 30, 5, "list of arrays"),
    Case("transform", 1, 5000, 10, "frame of dummies"),
    Case("transform", 200_000, 384, 50, "float32"),
    *(
        Case(group, n, d, k)
        for group in ("transform", "reconstruct")
        for n, d, k in [
            (1, 50, 10),
            (300, 50, 10),
            (300, 784, 50),
            (500_000, 50, 10),
            (60_000, 784, 50),
        ]
    ),
]

# Each makes a case's input from decaying data of its shape, or loads a real table.
INPUT_FACTORIES: dict[str, Callable[[Array], Any]] = {
    "": lambda X: X,
    "digits": lambda _: load_digits().data,
    "breast cancer": lambda _: load_breast_cancer().data,
    "wine frame": lambda _: load_wine(as_frame=True).data,
    "patches": lambda X: extract_patches(*X.shape),
    "float32 patches": lambda X: extract_patches(*X.shape).astype(np.float32),
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "frame with dummies": lambda X: make_frame_with_dummies(X),
    "frame of dummies": lambda X: make_dummy_frame(X),
    "nullable frame": lambda X: INPUT_FACTORIES["frame"](X).astype("Float64"),
    "frame with a category": lambda X: INPUT_FACTORIES["frame"](X).assign(
        x0=pd.Categorical(X.argmax(axis=1))
    ),
    "polars frame": pl.DataFrame,
    "objects": lambda X: X.astype(object),
    "list of lists": lambda X: X.tolist(),
    "list of arrays": list,
    "one column x 1e5": lambda X: X * np.r_[1e5, np.ones(X.shape[1] - 1)],
    "float32": lambda X: X.astype(np.float32),
    "uint8": lambda X: (128 + 30 * (X - X.mean()) / X.std()).clip(0, 255).astype("u1"),
    "noise": lambda X: np.random.default_rng(1).standard_normal(X.shape),
    "10% zero columns": lambda X: X * (np.arange(X.shape[1]) % 10 != 0),
    "half rank": lambda X: make_decaying_data(len(X), X.shape[1], rank=X.shape[1] // 2),
}


def make_data_with_stds(n: int, d: int, stds: Array) -> Array:
    """Return normal data with these standard deviations along random components."""
    rng = np.random.default_rng(0)
    components = np.linalg.qr(rng.standard_normal((d, len(stds))))[0]
    return np.asarray(rng.standard_normal((n, len(stds))) * stds @ components.T)


def make_decaying_data(n: int, d: int, rank: int | None = None) -> Array:
    """Return uncentered data whose j-th eigenvalue is about 1 / j."""
    return make_data_with_stds(n, d, np.arange(1, (rank or min(n, d)) + 1) ** -0.5) + 1


def extract_patches(n: int, d: int) -> Array:
    """Return n grayscale patches of about d pixels, from a scikit-learn image."""
    image = load_sample_image("china.jpg").mean(axis=2)
    side = math.isqrt(d)
    patches = extract_patches_2d(image, (side, side), max_patches=n, random_state=0)
    return np.asarray(patches.reshape(n, -1))


def make_frame_with_dummies(X: Array) -> pd.DataFrame:
    """Return X as a frame whose last ten columns are one category's dummies."""
    frame = pd.DataFrame(X[:, :-10]).add_prefix("x")
    return pd.get_dummies(frame.assign(c=X[:, -10:].argmax(axis=1)), columns=["c"])


def make_dummy_frame(X: Array) -> pd.DataFrame:
    """Return a frame of X's shape, of the dummies of categories with ten values."""
    codes = X.reshape(len(X), -1, 10).argmax(axis=2)
    dtype = pd.CategoricalDtype(range(10))
    return pd.get_dummies(pd.DataFrame(codes).astype(dtype))


def make_input(case: Case) -> Any:
    rows = case.n if case.is_fit else max(case.n, 1000)  # enough to fit a model on
    return INPUT_FACTORIES[case.data](make_decaying_data(rows, case.d))


def compute_exact_eigenvalues(X: Any, ddof: int | None = None) -> Array:
    """Return an SVD's eigenvalues, after standardizing with `ddof` if it is given."""
    A = np.array(X, dtype=np.float64)
    for _ in range(2):  # the second pass removes the rounding error of the first
        A -= A.mean(axis=0)
    if ddof is not None:
        A /= A.std(axis=0, ddof=ddof)
    return np.asarray(np.linalg.svd(A, compute_uv=False) ** 2 / (len(A) - 1))


def compute_max_relative_error(actual: Array, exact: Array) -> float:
    count = min(len(actual), np.sum(exact > RANK_RTOL * exact[0]))
    return float(np.abs(actual[:count] / exact[:count] - 1).max())


def time_call(call: Call, duration: float) -> float:
    """Return the median time of calls made for `duration` seconds, two at least."""
    time.sleep(duration)  # the other library's BLAS threads spin after use
    times: list[float] = []
    end = time.perf_counter() + duration
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_calls(calls: list[Call], duration: float) -> list[float]:
    """Return each call's median time over REPEAT_COUNT alternating repeats."""
    repeats = [
        [time_call(call, duration) for call in calls] for _ in range(REPEAT_COUNT)
    ]
    return [statistics.median(times) for times in zip(*repeats, strict=True)]


def make_benchmark_calls(case: Case, X: Any) -> list[Call]:
    """Return our call and scikit-learn's, on the same input."""
    n_components = case.n_components
    options: dict[str, Any] = {
        "variance_share" if isinstance(n_components, float) else "k": n_components,
        "standardize": case.standardize,
    }
    if case.is_fit:
        prepare = StandardScaler().fit_transform if case.standardize else lambda X: X
        return [
            lambda: pca(X, **options),
            lambda: SklearnPCA(n_components).fit(prepare(X)),
        ]
    model, baseline, rows = (
        pca(X, **options),
        SklearnPCA(n_components).fit(X),
        X[: case.n],
    )
    if case.group == "transform":
        return [lambda: transform(model, rows), lambda: baseline.transform(rows)]
    Z = transform(model, rows)
    return [lambda: reconstruct(model, Z), lambda: baseline.inverse_transform(Z)]


def format_errors(case: Case, X: Any, candidate: Call, baseline: Call) -> str:
    exact = compute_exact_eigenvalues(X, ddof=1 if case.standardize else None)
    # StandardScaler divides by n, which is a convention and not an error.
    baseline_exact = compute_exact_eigenvalues(X, ddof=0) if case.standardize else exact
    candidate_error = compute_max_relative_error(candidate().eigenvalues, exact)
    baseline_error = compute_max_relative_error(
        baseline().explained_variance_, baseline_exact
    )
    return f"{candidate_error:.0e} / {baseline_error:.0e}"


def format_milliseconds(times: list[float]) -> str:
    return " / ".join(f"{1e3 * t:.{'0f' if t >= 0.01 else '2g'}}" for t in times)


def measure_case(case: Case, duration: float) -> tuple[float, list[str]]:
    """Return scikit-learn's time over ours, and the cells of the case's row."""
    X = make_input(case)
    calls = make_benchmark_calls(case, X)
    if case.group in ("tall", "large wide"):  # where the bare product is the limit
        X_float64 = X.astype(np.float64, copy=False)
        tall = X_float64 if case.n >= case.d else X_float64.T
        calls.append(lambda: tall.T @ tall)
    times = time_calls(calls, duration)
    ratio = times[1] / times[0]
    return ratio, [
        case.name,
        str(case.n_components or "all"),
        format_milliseconds(times[:2]),
        f"{ratio:.2f}",
        format_milliseconds(times[2:]),
        format_errors(case, X, *calls[:2]) if case.is_fit else "",
    ]


def shrink_case(case: Case) -> Case:
    n_components = min(case.n_components, 3) if case.n_components else None
    return case._replace(
        n=min(case.n, 60), d=min(case.d, 20), n_components=n_components
    )


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_speed(cases: list[Case], duration: float) -> None:
    print("\nPairs are ours / scikit-learn's.")
    print_header("case", "components", "ms", "speedup", "bare product ms", "error")
    groups = defaultdict(list)
    for case in cases:
        ratio, cells = measure_case(case, duration)
        groups[case.group].append(ratio)
        print_row(*cells)
    groups["all"] = [ratio for ratios in groups.values() for ratio in ratios]
    print_header("group", "calls", "median speedup", "range")
    for group, ratios in groups.items():
        median = statistics.median(ratios)
        span = f"{min(ratios):.1f} to {max(ratios):.1f}"
        print_row(group, str(len(ratios)), f"{median:.1f}", span)


def iter_accuracy_cases() -> Iterator[tuple[str, Array]]:
    """Yield inputs on which scikit-learn's default is wrong without a warning."""
    stds = np.array([3.0, 2.0, 1.0])
    yield "100x3 near 1e9", make_data_with_stds(100, 3, stds) + 1e9
    X = make_data_with_stds(2000, 3, stds) + 3000
    yield "2000x3 float32 near 3000", X.astype(np.float32)
    X = make_data_with_stds(1000, 3, np.array([1, 1e-5, 1e-10]))
    yield "1000x3, stds 1, 1e-5, 1e-10", X


def print_accuracy() -> None:
    solvers = "scikit-learn's default", 'its `svd_solver="full"`'
    print_header("eigenvalues of", "exact", "ours", *solvers)
    for name, X in iter_accuracy_cases():
        default = SklearnPCA().fit(X).explained_variance_
        full = SklearnPCA(svd_solver="full").fit(X).explained_variance_
        results = compute_exact_eigenvalues(X), pca(X).eigenvalues, default, full
        print_row(name, *(", ".join(f"{v:.3g}" for v in row) for row in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="run a smoke test")
    tiny = parser.parse_args().tiny
    print(
        f"{os.cpu_count()} {platform.machine()} cores, "
        f"Python {platform.python_version()}, NumPy {np.__version__}, "
        f"scikit-learn {sklearn.__version__}"
    )
    print_accuracy()
    print_speed(
        list(map(shrink_case, CASES)) if tiny else CASES,
        duration=0 if tiny else REPEAT_SECONDS,
    )


if __name__ == "__main__":
    main()
