"""Exact principal component analysis, in one file, on NumPy alone.

For X of n samples (rows) by d features, find the k components of greatest variance:

    A = (X - mean) / scale          (n, d)  centered data; scale is 1 by default
    C = A.T @ A / (n - 1)           (d, d)  covariance matrix
    C @ v = eigenvalue * v          (d,)    a component v, and the variance along it
    V = the k leading v as columns  (d, k)  the model's `components` are V.T
    Z = A @ V                       (n, k)  scores: the samples' new coordinates

The variance along a unit vector v is v @ C @ v, which the leading eigenvector
maximizes. For wide data, the Gram matrix A @ A.T / (n - 1) is smaller than C and has
the same nonzero eigenvalues. M is whichever of the two matrices is decomposed.

The method ends with `reconstruct`. The rest handles large data, rounding error and
invalid input. In its comments, eps is float64's machine epsilon, 2.2e-16.

Error bound: against an SVD of A in float64, each sqrt(eigenvalue) is within 1e-8
relative plus 1e-12 of the largest. V is orthonormal, and solves the eigenvalue
equation, to 1e-9.

>>> model = pca([[1, 2], [4, 6], [7, 10]], 1)  # three points on a line, 5 apart
>>> print(model.components, model.eigenvalues, transform(model, [7, 10]))
[[0.6 0.8]] [25.] [5.]
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["PCA", "pca", "reconstruct", "transform"]
__version__ = "0.5.1"

_Array = NDArray[Any]  # of any dtype
_Floats = NDArray[np.float64]
_Eigenpairs = tuple[_Floats, _Floats]  # eigenvalues, and eigenvectors as columns


@dataclass(frozen=True, eq=False)
class PCA:
    """A fitted model. Its arrays are read-only copies.

    mean            (d,)    column means
    components      (k, d)  one principal component per row, orthonormal
    eigenvalues     (k,)    variance explained by each component, descending
    variance_share          explained variance ratio of the k components together
    scale           (d,)    column divisors: all ones unless standardized
    columns         (d,)    a data frame's column names as strings, or else empty
    """

    mean: _Floats
    components: _Floats
    eigenvalues: _Floats
    variance_share: float
    scale: _Floats
    columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A frozen dataclass sets its own fields through object.__setattr__.
        for name in ("mean", "components", "eigenvalues", "scale"):
            array = np.array(getattr(self, name), float, order="C")
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        object.__setattr__(self, "variance_share", float(self.variance_share))
        object.__setattr__(self, "columns", tuple(map(str, self.columns)))
        _check_model(self)

    def __reduce__(self) -> Any:
        """Make pickles and copies through __init__, so that they are read-only too."""
        return type(self), astuple(self)

    def __repr__(self) -> str:
        k, d = self.components.shape
        return f"PCA(k={k}, d={d}, variance_share={self.variance_share:.6g})"

    @property
    def total_variance(self) -> float:
        """The trace of C: the sum of all eigenvalues, kept or discarded."""
        return float(self.eigenvalues.sum()) / self.variance_share

    @property
    def axis_shares(self) -> _Floats:
        """The explained variance ratio of each component, (k,)."""
        return self.eigenvalues / self.total_variance


def pca(
    X: ArrayLike,
    k: int | np.integer[Any] | None = None,
    *,
    variance_share: float | np.floating[Any] | None = None,
    standardize: bool = False,
) -> PCA:
    """Fit the leading principal components of X, whose rows are samples.

    Keep k components, or the fewest that explain `variance_share` of the variance, or
    all min(n, d). `standardize` divides each column by its standard deviation.
    """
    X = _materialize_dask_input(X)
    data = _validate_array("X", X)
    _check_arguments(data.shape, k, variance_share, standardize)
    n, d = data.shape
    k = int(k or min(n, d))

    # 1. Center.
    mean = _compute_column_means(data)
    scale = _compute_column_scales(data, mean) if standardize else np.ones(d)
    A = _CenteredMatrix(data, mean, scale)  # (X - mean) / scale, computed in blocks B

    # 2. Form M: the covariance matrix, or for wide data the smaller Gram matrix.
    terms = (B @ B.T if A.uses_gram_matrix else B.T @ B for B in A.iter_blocks())
    M = _sum_blockwise(terms) / (n - 1)
    total_variance = np.trace(M)
    if total_variance < _MIN_VARIANCE:
        raise ValueError(
            f"total variance of X must be at least {_MIN_VARIANCE}, got "
            f"{total_variance:.3g}: X has no variance, or underflows until rescaled"
        )

    # 3. Compute its eigendecomposition. The eigenvalues are the explained variances.
    eigenpairs = _run_subspace_iteration(M, k)  # None unless k is small and M is large
    values, vectors = eigenpairs or np.linalg.eigh(M)
    values = values[::-1]  # both solvers return ascending order
    vectors = vectors[:, ::-1]

    # 4. Keep the k leading eigenvectors. They are columns, and components are rows.
    if variance_share is not None:
        k = _select_component_count(values, float(variance_share), n)
    values, vectors = _refine_small_eigenpairs(A, M, values, vectors, k)
    # Despite rounding error, the ratio is at most 1, and is 1 at k = min(n, d).
    ratio = min(values[:k].sum() / total_variance, 1) if k < min(n, d) else 1
    if variance_share == 1:  # keep the numerical rank, known only after refinement
        k = int(np.count_nonzero(values[:k]))
        ratio = 1
    components = vectors[:, :k].T
    if A.uses_gram_matrix:  # its eigenvector u gives the component u @ A
        components = _recover_components_from_gram(A, values[:k], components)
    components = _flip_component_signs(components)
    return PCA(mean, components, values[:k], ratio, scale, _get_feature_names(X))


def transform(model: PCA, X: ArrayLike) -> _Floats:
    """Return the scores (X - mean) / scale @ V: (m, d) -> (m, k), (d,) -> (k,)."""
    X = _materialize_dask_input(X)
    data = _validate_array("X", X)
    _check_feature_names(model.columns, X)
    _check_column_count("X", data, len(model.mean))

    A = _CenteredMatrix(np.atleast_2d(data), model.mean, model.scale)
    Z = A @ model.components.T  # computed in tiles: see _CenteredMatrix.__matmul__
    return Z if data.ndim == 2 else Z[0]


def reconstruct(model: PCA, Z: ArrayLike) -> _Floats:
    """Return the data Z @ V.T * scale + mean: (m, k) -> (m, d), (k,) -> (d,)."""
    scores = _validate_array("Z", _materialize_dask_input(Z))
    _check_column_count("Z", scores, len(model.components))

    X: _Floats = scores @ model.components
    X *= model.scale
    X += model.mean
    return X


# ---- Large data and rounding error --------------------------------------------------

# Rows per block, or columns per block for the Gram matrix. That is large enough for
# efficient matrix products, and small enough to limit the rounding error of their sums.
_BLOCK_SIZE = 2048
# A tile of 1024 by 1024 takes 8 MB. Whole rows or columns could take far more.
_PRODUCT_TILE_SIZE = 1024
# Up to this many columns, C is cheap whatever n is. It is preferred, because each of
# its elements involves only two columns, while the Gram matrix sums over all of them.
_GRAM_COLUMN_THRESHOLD = 64


def _iter_slices(length: int, step: int = _BLOCK_SIZE) -> Iterator[slice]:
    """Yield consecutive slices of `step` indices that cover range(length)."""
    for start in range(0, length, step):
        yield slice(start, start + step)


@dataclass
class _CenteredMatrix:
    """A = (X - mean) / scale, never stored whole, so X may be larger than memory."""

    X: _Array
    mean: _Floats  # float64, which makes A float64 for every dtype of X
    scale: _Floats

    @property
    def uses_gram_matrix(self) -> bool:
        """Whether to decompose the Gram matrix, because it is smaller than C."""
        n, d = self.X.shape
        return bool(d > max(n, _GRAM_COLUMN_THRESHOLD))

    @cached_property
    def column_stds(self) -> Any:
        """The standard deviation of each column of A."""
        return np.sqrt(self.sum_columns(squared=True) / (len(self.X) - 1))

    def __getitem__(self, index: tuple[slice, slice]) -> _Floats:
        """Compute the block A[rows, columns]."""
        _, columns = index
        B: _Floats = self.X[index] - self.mean[columns]
        scale = self.scale[columns]
        if np.count_nonzero(scale != 1):  # skip the cost of dividing by 1
            B /= scale
        return B

    def iter_blocks(self) -> Iterator[_Floats]:
        """Yield blocks of whole columns for the Gram matrix, or else of whole rows."""
        n, d = self.X.shape
        if self.uses_gram_matrix:
            return (self[:, columns] for columns in _iter_slices(d))
        return (self[rows, :] for rows in _iter_slices(n))

    def sum_columns(self, squared: bool = False) -> _Floats:
        """Return the column sums of A, or of its squared elements."""
        # For most blocks, a product with a vector of ones is faster than B.sum(axis=0).
        sums = (np.ones(len(B)) @ (B * B if squared else B) for B in self.iter_blocks())
        # Column blocks give complete sums, and row blocks give partial sums.
        return np.hstack(list(sums)) if self.uses_gram_matrix else _sum_blockwise(sums)

    def __matmul__(self, W: _Floats) -> _Floats:
        """Return A @ W, computed in tiles so that only the result is large."""
        n, d = self.X.shape
        product = np.zeros((n, W.shape[1]))
        for rows in _iter_slices(n, _PRODUCT_TILE_SIZE):
            for columns in _iter_slices(d, _PRODUCT_TILE_SIZE):
                product[rows] += self[rows, columns] @ W[columns]
        return product


_TERMS_PER_SUBTOTAL = 256  # 256 subtotals of 256 blocks cover over 100 million rows


def _sum_blockwise(terms: Iterator[Any]) -> Any:
    """Sum the terms by subtotals, since rounding error grows with a sum's length."""
    total = 0
    subtotal = 0
    for count, term in enumerate(terms, 1):
        subtotal += term
        if count % _TERMS_PER_SUBTOTAL == 0:
            total += subtotal
            subtotal = 0
    return total + subtotal


def _compute_column_means(X: _Array) -> _Floats:
    """Return the column means, as row 0 plus the mean offset from it.

    A constant column's offsets are all 0, so its mean is exact and it centers to 0.
    """
    first_row: _Floats = X[0].astype(float)
    offsets = _CenteredMatrix(X, first_row, np.ones_like(first_row))
    return first_row + offsets.sum_columns() / len(X)


# float64 underflows at 2e-308. This leaves room for an eigenvalue that is _RANK_RTOL
# times the total variance.
_MIN_VARIANCE = 1e-280
# About 5 eps. A column whose std is below this fraction of its mean differs from a
# constant only by rounding error, as 0.1 + 0.2 differs from 0.3.
_NEAR_CONSTANT_RTOL = 1e-15


def _compute_column_scales(X: _Array, mean: _Floats) -> _Floats:
    """Return the divisors that standardize X: each column's std, where that is safe."""
    stds = _CenteredMatrix(X, mean, np.ones_like(mean)).column_stds
    is_constant = stds**2 < _MIN_VARIANCE  # unless its variance underflowed
    if is_constant.any():
        # Compare in float64, where different large integers can be equal.
        has_underflow = is_constant & (X.min(axis=0).astype(float) < X.max(axis=0))
        if has_underflow.any():
            column = has_underflow.argmax()
            raise ValueError(
                f"variance of column {column} of X underflows float64 "
                f"(got {stds[column] ** 2:.3g}, below {_MIN_VARIANCE}); rescale X"
            )
    # Dividing a near-constant column by its std would give its rounding error a
    # variance of 1, so divide it by its magnitude.
    scale = np.where(stds < _NEAR_CONSTANT_RTOL * abs(mean), abs(mean), stds)
    scale[is_constant] = 1
    return scale


_SEED = 1901_1933  # fixed for repeatable results, and unlikely to have generated X
_TYPICAL_ITERATION_COUNT = 18  # to converge on a typical spectrum
# About 50 eps. An eigenvalue of M below this fraction of the largest is inaccurate.
_MIN_EIGENVALUE_RATIO = 1e-14
_RESIDUAL_RTOL = 1e-10  # a tenth of the error bound on the eigenvalue equation


def _run_subspace_iteration(M: _Floats, k: int) -> _Eigenpairs | None:
    """Return at least k leading eigenpairs of M in ascending order, or else None.

    None means that `eigh` would be as fast, or that the iteration did not converge.

    This is power iteration on several vectors, the columns of Q. Each iteration
    multiplies the k-th eigenvector's error by a convergence ratio: the largest
    eigenvalue outside the subspace, over the k-th eigenvalue.
    """
    subspace_size = 3 * k + 12  # oversampling lowers the convergence ratio
    max_iterations = len(M) // subspace_size  # more would cost as much as `eigh`
    if max_iterations < _TYPICAL_ITERATION_COUNT:
        return None
    MQ = M @ np.random.default_rng(_SEED).standard_normal((len(M), subspace_size))
    for _ in range(max_iterations):
        Q = np.linalg.qr(MQ).Q  # or every column would converge to one eigenvector
        MQ = M @ Q
        # Rayleigh-Ritz: the eigenvectors of the small matrix Q.T @ M @ Q give the
        # linear combinations of Q's columns that best approximate those of M.
        values, rotation = np.linalg.eigh(Q.T @ MQ)
        if values[-k] < _MIN_EIGENVALUE_RATIO * values[-1]:
            break  # it cannot converge, as when k exceeds the rank
        vectors = Q @ rotation
        residuals = MQ @ rotation - vectors * values  # M @ v - eigenvalue * v
        errors = np.linalg.norm(residuals[:, -k:] / values[-k:], axis=0)
        if errors.max() < _RESIDUAL_RTOL:
            return values, vectors
    return None


# Above the rounding error of a cumulative ratio, so that error cannot decide a tie.
_VARIANCE_RATIO_ATOL = 1e-12


def _select_component_count(values: _Floats, variance_share: float, n: int) -> int:
    """Return the fewest components that explain `variance_share` of the variance."""
    if variance_share == 1:  # any eigenvalue may be nonzero after refinement
        k = len(values)
    else:
        ratios = values.cumsum() / values.sum()
        k = 1 + int(np.sum(ratios < variance_share - _VARIANCE_RATIO_ATOL))
    return min(k, n - 1)  # centered rows sum to 0, so their rank is at most n - 1


# At this fraction of the largest, an eigenvalue's relative error is eps / 1e-4 = 2e-12.
# That leaves a margin under the error bound for the rounding error of forming M.
_REFINEMENT_THRESHOLD = 1e-4


def _refine_small_eigenpairs(
    A: _CenteredMatrix, M: _Floats, values: _Floats, vectors: _Floats, k: int
) -> _Eigenpairs:
    """Return the eigenpairs of M, with the first k accurate even if they are small.

    Eigenvalues of M have an absolute error of about eps * values[0], so small ones lose
    relative accuracy. The scores on the trailing eigenvectors exclude the leading
    variance, so a PCA of those scores recovers it. This repeats for each smaller scale.
    """
    values = values.copy()
    vectors = vectors.copy()
    # For the Gram matrix, correcting eigenvectors costs a pass over A. So skip it if M
    # resolves every eigenvalue that is kept, apart from the n-th, which is always 0.
    is_resolved = values[min(k, len(M) - 1) - 1] >= _MIN_EIGENVALUE_RATIO * values[0]
    start = 0  # the index of the first eigenpair of the most recent eigendecomposition
    while True:
        # 1. Accept the eigenpairs that are not far below that one. If it is 0, all are.
        is_accurate = values >= _REFINEMENT_THRESHOLD * values[start]
        stop = int(np.count_nonzero(is_accurate))
        if not A.uses_gram_matrix:
            _refine_small_coefficients(M, values, vectors, start, min(stop, k))
        if stop >= k:
            return values, vectors

        # 2. Recompute the others from the data.
        V, W = np.hsplit(vectors, [stop])  # leading and trailing, as views
        if not (A.uses_gram_matrix and is_resolved):
            _correct_eigenvectors(A, M, values[:stop], V, W)
        values[stop:], W[:] = _compute_trailing_eigenpairs(A, values, W)

        # 3. Set the eigenvalues that are only rounding error to 0, and sort them last.
        values[_find_null_eigenvalues(A, M, values, vectors)] = 0
        order = np.argsort(-values, kind="stable")
        values = values[order]
        vectors = vectors[:, order]
        start = stop


def _refine_small_coefficients(
    C: _Floats, values: _Floats, vectors: _Floats, start: int, stop: int
) -> None:
    """Recompute, in place, the coefficients of vectors[:, start:stop] on small columns.

    Each coefficient has an absolute error of eps, which `reconstruct` multiplies by a
    large score. But v also equals C @ v / eigenvalue, and each element of that has an
    error in proportion to its column's std.
    """
    # C does not determine the eigenpairs that are below its rounding error.
    count = np.count_nonzero(values[:stop] > _MIN_EIGENVALUE_RATIO * values[0])
    eigenvalues = values[start:count]
    V = vectors[:, start:count]  # a view
    # Estimate the error of C @ V / eigenvalues over that of V.
    stds = C.diagonal() ** 0.5
    error_ratios = np.outer(stds, values[0] ** 0.5 / eigenvalues)
    is_more_accurate = error_ratios < _REFINEMENT_THRESHOLD
    if is_more_accurate.any():
        V[is_more_accurate] = (C @ V / eigenvalues)[is_more_accurate]


def _compute_trailing_eigenpairs(
    A: _CenteredMatrix, values: _Floats, W: _Floats
) -> _Eigenpairs:
    """Return the eigenpairs in the span of W, descending, by a PCA of the scores."""
    if A.uses_gram_matrix:
        scores = _iter_column_scores(A, values, W)
    else:
        scores = (B @ W for B in A.iter_blocks())
    covariance = _sum_blockwise(Z.T @ Z for Z in scores) / (len(A.X) - 1)
    trailing_values, rotation = np.linalg.eigh(covariance)
    return trailing_values[::-1], W @ rotation[:, ::-1]


# A few times eigh's error in a leading eigenvector, eps / _REFINEMENT_THRESHOLD.
_MAX_EIGENVECTOR_CORRECTION = 1e-11


def _correct_eigenvectors(
    A: _CenteredMatrix, M: _Floats, values: _Floats, V: _Floats, W: _Floats
) -> None:
    """Remove, in place, the error of the trailing vectors W along the leading ones V.

    An error of eps along a large column can exceed a small component's scores. Scores
    on exact eigenvectors are uncorrelated. So if w is an exact eigenvector plus
    error * v, then v @ M @ w = error * the eigenvalue of v.
    """
    # Every element of the Gram matrix has the large columns' rounding error, so use A.
    if A.uses_gram_matrix:
        MW = _sum_blockwise(B @ (B.T @ W) for B in A.iter_blocks()) / (len(M) - 1)
    else:
        MW = M @ W
    corrections = V.T @ MW / values[:, None]
    # A larger correction is the rounding error of M, divided by a small eigenvalue.
    corrections[abs(corrections) > _MAX_EIGENVECTOR_CORRECTION] = 0
    W -= V @ corrections
    # W is now the more accurate in small columns, so reorthogonalize V against it.
    V -= W @ (W.T @ V)


# The rank tolerance, as a ratio of variances. Its square root, 3e-13 or 1,400 eps, is
# above a sum's relative rounding error, and below the error bound's 1e-12.
_RANK_RTOL = 1e-25
# Below this fraction of the largest eigenvalue, the error that remains in the
# eigenvectors can produce a spurious eigenvalue.
_MIN_RANK_RTOL = 1e-40


def _find_null_eigenvalues(
    A: _CenteredMatrix, M: _Floats, values: _Floats, vectors: _Floats
) -> Any:
    """Return a mask of the eigenvalues that are only rounding error.

    An eigenvalue that is negligible beside the largest can still be all the variance
    of a column in small units, so such a candidate is tested against the columns.
    """
    is_null = values < _RANK_RTOL * values[0]  # the error bound lets only these be 0
    is_candidate = is_null & (values > _MIN_RANK_RTOL * values[0])
    is_candidate[len(A.X) - 1 :] = False  # the rank is at most n - 1
    if is_candidate.any():
        if A.uses_gram_matrix:
            is_signal = _detect_gram_signal(A, vectors[:, is_candidate])
        else:
            is_signal = _detect_covariance_signal(A, M, values, vectors, is_candidate)
        is_null[is_candidate] = ~is_signal
    return is_null


# The fraction of its pivot column's std that a component must explain. Residual stds
# are accurate only to about sqrt(eps) = 1.5e-8, and this is well above that.
_PIVOT_RTOL = 1e-4


def _detect_covariance_signal(
    A: _CenteredMatrix,
    C: _Floats,
    values: _Floats,
    vectors: _Floats,
    is_candidate: _Array,
) -> Any:
    """Return a mask of the candidate eigenpairs of C that are not rounding error."""
    coefficients = abs(vectors[:, is_candidate])
    score_stds = values[is_candidate] ** 0.5
    stds = C.diagonal() ** 0.5
    # X was rounded before it was centered, so a column's magnitude includes its mean.
    errors = _RANK_RTOL**0.5 * np.hypot(stds, A.mean / A.scale)
    # A score has rounding error only from the columns where its coefficients are
    # nonzero. After one candidate fails this test, the smaller ones are unreliable too.
    exceeds_error = np.logical_and.accumulate(score_stds >= errors @ coefficients)

    # Collinear large columns inflate that estimate. So also accept a candidate that
    # explains a measurable part of its pivot: the column of its largest coefficient.
    pivots = coefficients.argmax(axis=0)
    explained_stds = coefficients.max(axis=0) * score_stds
    is_measurable = explained_stds > (_PIVOT_RTOL * stds + errors)[pivots]
    # It can explain at most the residual variance that the larger components leave in
    # that column. The factor of 4 is a margin for the error in the candidate.
    larger_count = is_candidate.argmax()
    loadings = C[pivots] @ vectors[:, :larger_count] / values[:larger_count] ** 0.5
    residual_variances = C[pivots, pivots] - np.sum(loadings**2, axis=1)
    is_consistent = explained_stds**2 < 4 * residual_variances
    return exceeds_error | (is_measurable & is_consistent)


# Below this fraction of a column's std, its projection on a Gram eigenvector is
# rounding error. That is 50 times the eigenvector's error, eps / _REFINEMENT_THRESHOLD.
_COLUMN_RTOL = 1e-10


def _detect_gram_signal(A: _CenteredMatrix, U: _Floats) -> Any:
    """Return a mask of the eigenvectors in U that explain a part of some column."""
    n, d = A.X.shape
    # X was rounded before it was centered, so the mean adds its own rounding error.
    tolerances = _COLUMN_RTOL * A.column_stds + _RANK_RTOL**0.5 * abs(A.mean / A.scale)
    is_signal = False
    for columns in _iter_slices(d):
        explained_stds = abs(U.T @ A[:, columns]) / (n - 1) ** 0.5
        is_signal |= (explained_stds > tolerances[columns]).any(axis=1)
    return is_signal


# About 10 eps: the rounding error of a column's dot product with a unit vector.
_DOT_PRODUCT_RTOL = 2e-15


def _compute_column_tolerances(A: _CenteredMatrix, values: _Floats) -> Any:
    """Return, for each column a of A, the magnitude below which a @ u is set to 0."""
    stds = A.column_stds
    # Start from the rounding error of the dot product and of centering. Collinear
    # columns pass the error of their means to one another, so take the largest.
    mean_errors = np.spacing(abs(A.mean / A.scale))
    tolerances = _DOT_PRODUCT_RTOL * stds + mean_errors[stds > 0].max()

    # A large mean's error can exceed a whole small column, which must not be lost.
    tolerances = np.minimum(tolerances, _COLUMN_RTOL * stds)

    # To keep the error bound, all columns together may lose no more variance than the
    # rank tolerance. Divide that among them in proportion to their stds.
    max_lost_variances = stds / stds.sum() * _RANK_RTOL * values[0]
    tolerances = np.minimum(tolerances, max_lost_variances**0.5)
    return tolerances * (len(A.X) - 1) ** 0.5  # converts a std to a column's norm


def _iter_column_scores(
    A: _CenteredMatrix, values: _Floats, U: _Floats
) -> Iterator[_Floats]:
    """Yield A.T @ U in blocks, for trailing eigenvectors U of the Gram matrix.

    A large column that the leading eigenvectors explain leaves only rounding error,
    which can still exceed the small columns. So its scores are set to 0 (deflation).
    """
    tolerances = _compute_column_tolerances(A, values)
    for columns in _iter_slices(len(tolerances)):
        Z = A[:, columns].T @ U
        # Rotating U leaves the norm unchanged, so a deflated column stays deflated.
        Z[np.linalg.norm(Z, axis=1) < tolerances[columns]] = 0
        yield Z


# Without a lower bound on the weights, the random rows can lie in the others' span.
_MIN_NULL_SPACE_WEIGHT = 1e-6


def _recover_components_from_gram(
    A: _CenteredMatrix, values: _Floats, Ut: _Floats
) -> _Floats:
    """Return the component u @ A, normalized, for each Gram eigenvector u in Ut."""
    components = np.hstack([Ut @ B for B in A.iter_blocks()])
    leading_count = np.sum(values >= _REFINEMENT_THRESHOLD * values[0])
    leading, trailing = np.split(components, [leading_count])  # views, changed in place
    leading /= np.linalg.norm(leading, axis=1, keepdims=True)
    if not trailing.size:
        return components

    # Remove the large columns' rounding error, as the refinement did.
    trailing[abs(trailing) < _compute_column_tolerances(A, values)] = 0
    # Null-space components only have to be orthonormal, so they start as random rows.
    null_space = components[np.count_nonzero(values) :]
    np.random.default_rng(_SEED).standard_normal(out=null_space)
    # Their scores are the large columns' rounding error, which `reconstruct` must not
    # add to small columns. So weight each coefficient by its column's std.
    stds = A.column_stds
    null_space *= stds + _MIN_NULL_SPACE_WEIGHT * stds.max()

    # Reorthogonalize twice, since QR can amplify what remains of the leading rows.
    order = np.argsort(-stds)  # QR is most accurate with large columns first
    for _ in range(2):
        trailing -= trailing @ leading.T @ leading
        trailing[:] = trailing[:, order]  # in place, so no copy is alive during QR
        trailing[:, order] = np.linalg.qr(trailing.T).Q.T  # restores the column order
    # QR leaves an error of eps in each coefficient, which a large column would amplify
    # in the scores. One Gram-Schmidt step against all earlier rows removes it.
    trailing -= np.tril(trailing @ components.T, leading_count - 1) @ components
    return components


# Coefficients within this ratio of the largest are tied. The margin of 1e-4 is wide
# enough that the rounding error of float32 input does not decide a tie.
_SIGN_TIE_RATIO = 0.9999


def _flip_component_signs(components: _Floats) -> _Floats:
    """Make each component's largest coefficient positive, as the sign is arbitrary."""
    magnitudes = abs(components)
    is_largest = magnitudes >= _SIGN_TIE_RATIO * magnitudes.max(axis=1, keepdims=True)
    first = is_largest.argmax(axis=1)  # of those that are tied
    signs: _Floats = np.sign(components[range(len(components)), first])
    return components * signs[:, None]


# ---- Invalid input ------------------------------------------------------------------


def _materialize_dask_input(X: Any) -> Any:
    """Compute a Dask collection once, since each computation can reorder its rows."""
    if not hasattr(type(X), "__dask_graph__"):
        return X
    # Pint and xarray have that method too, so check the module of the type. A Pint
    # quantity is lazy if its `magnitude` array is.
    array_type = type(X.magnitude if hasattr(type(X), "magnitude") else X)
    is_dask = any(base.__module__.startswith("dask.") for base in array_type.__mro__)
    return X.compute() if is_dask else X


def _validate_array(name: str, X: Any) -> _Array:
    """Return X as an array of finite real numbers, without a copy if it is one."""
    # Only a pandas DataFrame, or a class with its API, has both attributes. Look them
    # up on the type, because pandas and xarray objects expose names as attributes.
    is_pandas = hasattr(type(X), "select_dtypes") and hasattr(type(X), "axes")
    pandas_dtypes = set(X.dtypes if is_pandas else ())
    columns = [np.asarray(column) for column in _split_unsafe_frame(X, pandas_dtypes)]
    if columns:
        _check_element_types(name, X, columns)
        array = np.array(columns, float).T
    elif any(hasattr(dtype, "na_value") or dtype == "bool" for dtype in pandas_dtypes):
        # NumPy would convert nullable or boolean columns to slow Python objects.
        array = X.to_numpy(float, na_value=np.nan)
    else:
        array = _convert_to_dense_array(name, X)
        if not np.can_cast(array, float):
            _check_element_types(name, X, np.atleast_2d(array).T)
            array = array.astype(float)
    _check_range(name, X, np.atleast_2d(array))
    return array


def _split_unsafe_frame(X: Any, pandas_dtypes: Any) -> Any:
    """Return the columns of a data frame that is not safe to convert whole.

    Converting it whole could turn dates or missing values into numbers. For a numeric
    frame, or for anything that is not a frame, the list is empty.
    """
    frame_type = type(X)
    if hasattr(frame_type, "itercolumns"):  # Arrow
        # NumPy would convert a missing category to a valid one. In a list it is None.
        return [c.to_pylist() if c.null_count else c for c in X.itercolumns()]
    # polars. Decimals are unsafe too: some versions round them to float32.
    if hasattr(frame_type, "get_columns") and not all(
        dtype.is_float() or dtype.is_integer() for dtype in X.dtypes
    ):
        return X.get_columns()
    # NumPy's kinds b, i, u and f are boolean, integer, unsigned and floating point.
    if any(dtype.kind not in "biuf" for dtype in pandas_dtypes):
        # Dates (kind M) are rejected at their first element, so convert only the head.
        return [c.head() if c.dtype.kind == "M" else c for _, c in X.items()]
    return []


def _get_feature_names(X: Any) -> tuple[str, ...]:
    """Return the column names of a data frame, or of one of its rows, as strings."""
    frame_type = type(X)  # an xarray instance may have a dimension named "columns"
    if hasattr(frame_type, "axes"):  # pandas: a frame's columns, or a row's index
        names = X.axes[-1].tolist()
    elif hasattr(frame_type, "column_names"):  # Arrow, whose `columns` are its data
        names = X.column_names
    elif hasattr(frame_type, "columns"):
        names = X.columns
    else:
        return ()
    return tuple(map(str, names))


def _convert_to_dense_array(name: str, X: Any) -> _Array:
    """Return X as a plain 1-D or 2-D array with no masked element."""
    array = np.asanyarray(X)  # asarray would drop a mask
    if array.ndim == 0:
        advice = "".join(
            f"; pass {name}.{method}()"
            for method in ("toarray", "collect")  # a sparse matrix, a lazy frame
            if hasattr(X, method)
        )
        raise TypeError(
            f"{name} must be a dense array or table, got {type(X).__name__}{advice}"
        )
    if array.ndim > 2:
        raise ValueError(f"{name} must be 2-D, a row per sample, got {array.shape}")
    # Converting a Pint quantity drops its mask, which only its `magnitude` shows.
    whole_input = X if hasattr(type(X), "magnitude") else array
    for index, part in [(0, whole_input), *_get_array_like_rows(X).items()]:
        part_array: Any = np.asanyarray(
            part.magnitude if hasattr(type(part), "magnitude") else part
        )
        if np.ma.is_masked(part_array):  # type: ignore[no-untyped-call, unused-ignore]
            flat_index = index * part_array.size + part_array.mask.argmax()
            row, column = divmod(flat_index, array.shape[-1])
            raise ValueError(
                f"{name} must have no missing values, "
                f"got a masked element at row {row}, column {column}"
            )
    # In a list, one string (kinds S and U) or complex number (c) converts all the other
    # elements. As objects they keep their types, so the error reports the right index.
    if array.dtype.kind in "SUc" and array is not X:
        return np.asarray(X, object)
    return np.asarray(array)


def _get_array_like_rows(X: Any) -> Any:
    """Return by index a list's rows whose masks or names NumPy would drop."""
    rows = X if isinstance(X, list | tuple | deque) else ()
    return {
        index: _materialize_dask_input(row)
        for index, row in enumerate(rows)
        if hasattr(row, "__array__")  # as a masked array or a pandas row does
        if type(row) is not np.ndarray  # a plain array has neither mask nor names
    }


def _check_element_types(name: str, X: Any, columns: Any) -> None:
    """Reject strings, dates and every other element that is not a real number."""
    # Skip a column whose dtype is real, and otherwise test each distinct type once.
    invalid_columns = [
        column
        for column, elements in enumerate(columns)
        if elements.ndim > 1 or not np.can_cast(elements, float)
        if any(map(_is_nonreal_type, set(map(type, elements))))
    ]
    # Find the index of the first invalid element. One "?" makes a CSV reader keep a
    # whole column as strings, so search for non-numeric strings first.
    for is_invalid in (
        _is_nonnumeric_string,
        lambda element: _is_nonreal_type(type(element)),
    ):
        for column in invalid_columns:
            for row, element in enumerate(columns[column]):
                if is_invalid(element):
                    raise TypeError(
                        f"{name} must be real numbers, "
                        f"got {_format_invalid_element(X, element, row, column)}"
                    )


def _is_nonnumeric_string(element: object) -> bool:
    """Return whether the element is a string that does not parse as a number."""
    if isinstance(element, str | bytes):
        try:
            float(element)
        except ValueError:
            return True
    return False


def _is_nonreal_type(element_type: type) -> bool:
    """Return whether the type is neither a real number nor a boolean."""
    is_duration = element_type is np.timedelta64  # which NumPy counts as an integer
    return is_duration or not issubclass(element_type, Real | Decimal | np.bool_)


# float64 overflows at 1.8e308. The margin covers the sums that follow centering.
_MAX_SUM_OF_SQUARES = 1e300
_SEARCH_BLOCK_ELEMENTS = 250_000  # 2 MB of float64


def _check_range(name: str, X: Any, array: _Array) -> None:
    """Reject NaN, and magnitudes that could overflow in a later step."""
    # Both show in the sum of squares, which einsum computes without a copy.
    sum_of_squares = np.einsum("ij,ij", array, array, dtype=float)
    if sum_of_squares < _MAX_SUM_OF_SQUARES:
        return
    rule = f"{name} must have a sum of squares under {_MAX_SUM_OF_SQUARES}"
    # Find the index of the first element that is invalid by itself.
    n, d = array.shape
    for rows in _iter_slices(n, 1 + _SEARCH_BLOCK_ELEMENTS // d):
        B = array[rows].astype(float)
        is_in_range = abs(B) < _MAX_SUM_OF_SQUARES**0.5  # false for NaN
        if not is_in_range.all():
            i, j = np.argwhere(~is_in_range)[0]
            if not np.isfinite(B[i, j]):
                rule = f"{name} must be finite, with no missing values"
            raise ValueError(
                f"{rule}, got {_format_invalid_element(X, B[i, j], rows.start + i, j)}"
            )
    raise ValueError(f"{rule}, got {sum_of_squares:.6g}; rescale {name}")


_MAX_ELEMENT_CHARACTERS = 49  # shown in an error message: enough for a NumPy date


def _format_invalid_element(X: Any, element: object, row: Any, column: Any) -> str:
    """Return the element's value and index, for an error message."""
    names = _get_feature_names(X)
    column_name = repr(names[column]) if names else column
    if isinstance(element, np.character | np.inexact):
        element = element.item()  # shows as '?' or nan, and not as np.str_('?')
    text = repr(element)
    if len(text) > _MAX_ELEMENT_CHARACTERS:
        text = text[:_MAX_ELEMENT_CHARACTERS] + "..."
    return f"{text} at row {row}, column {column_name}"


def _check_arguments(
    shape: tuple[int, ...], k: Any, variance_share: Any, standardize: Any
) -> None:
    """Reject a shape of X or a parameter value that `pca` cannot fit."""
    if len(shape) != 2 or shape[0] < 2 or shape[1] < 1:
        raise ValueError(f"X must be 2-D, at least 2 rows by 1 column, got {shape}")
    if k is not None:
        if variance_share is not None:
            raise ValueError(
                f"pass k or variance_share, not both; got {k} and {variance_share}"
            )
        # isinstance would accept True as the integer 1, and issubdtype does not.
        if not np.issubdtype(type(k), np.integer):
            raise TypeError(f"k must be an integer, got {k!r}; or pass variance_share")
        if not 1 <= k <= min(shape):
            raise ValueError(
                f"k must be 1 to {min(shape)} for X of shape {shape}, got {k}"
            )
    if variance_share is not None:
        if np.dtype(type(variance_share)).kind not in "iuf":  # integer, unsigned, float
            raise TypeError(
                f"variance_share must be a real number, got {variance_share!r}"
            )
        if not 0 < variance_share <= 1:
            raise ValueError(f"variance_share must be in (0, 1], got {variance_share}")
    if np.ndim(standardize) or standardize not in (False, True):  # 0 and 1 equal them
        raise TypeError(f"standardize must be True or False, got {standardize!r}")


def _check_feature_names(expected: tuple[str, ...], X: Any) -> None:
    """Reject column names other than the model's, unless either side has none."""
    if not expected:
        return
    for actual in map(_get_feature_names, [X, *_get_array_like_rows(X).values()]):
        if actual in ((), expected):
            continue
        missing = Counter(expected) - Counter(actual)  # not sets: a name may repeat
        extra = Counter(actual) - Counter(expected)
        if missing or extra:
            raise ValueError(
                f"X must have the model's columns: {missing.total()} missing "
                f"{list(missing)[:5]}, {extra.total()} extra {list(extra)[:5]}"
            )
        index = np.not_equal(actual, expected).argmax()
        raise ValueError(
            f"X must have the model's column order: expected {expected[index]!r} "
            f"at index {index}, got {actual[index]!r}. Reorder X as follows.\n"
            "  pandas or Dask: X.rename(columns=str)[list(model.columns)]\n"
            "  pandas Series or MultiIndex: "
            "X.set_axis(map(str, X.keys()), axis=X.ndim - 1)[list(model.columns)]\n"
            "  polars or Arrow: X.select(model.columns)"
        )


def _check_column_count(name: str, array: _Array, count: int) -> None:
    """Reject rows of the wrong length, which NumPy might broadcast."""
    if array.shape[-1] != count:
        raise ValueError(
            f"{name} must have shape (m, {count}) or ({count},), got {array.shape}"
        )


def _check_model(model: PCA) -> None:
    """Reject mismatched shapes, nonfinite values, a zero scale or an invalid ratio."""
    k, d = np.atleast_2d(model.components).shape[-2:]  # two sizes for any ndim
    shapes = {"components": (k, d), "mean": (d,), "eigenvalues": (k,), "scale": (d,)}
    for name, shape in shapes.items():
        array = getattr(model, name)
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{name} must be finite, of shape {shape}; got {array}")
    if not model.scale.all():
        raise ValueError(f"scale must be nonzero, got {model.scale}")
    if not 0 < model.variance_share <= 1:
        raise ValueError(
            f"variance_share must be in (0, 1], got {model.variance_share}"
        )
    if len(model.columns) not in (0, d):
        raise ValueError(f"columns must be {d} names, got {len(model.columns)}")


# ---- Demo ---------------------------------------------------------------------------


def _run_demo() -> None:
    """Compress five noisy measurements of two latent factors, and reconstruct them."""
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 5)) + 10
    X = rng.normal(signal, scale=0.1)  # the signal plus noise
    model = pca(X, 2)
    scores = transform(model, X[0])
    print("5 correlated columns -> 2 principal components, on 200 rows")
    print(f"explained variance:  {model.variance_share:.1%}")
    print(f"first row:           {X[0].round(2)}")
    print(f"its scores:          {scores.round(2)}")
    print(f"reconstructed:       {reconstruct(model, scores).round(2)}")


if __name__ == "__main__":
    _run_demo()
