"""Draw the README's four-point example, as the PNG file named on the command line.

python .ci/four_points.py .github/four_points.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from pca import PCA, pca, reconstruct, transform

X = np.array([[16, 28], [4, 12], [14, 17], [6, 23]])
KEPT_COLOR, DISCARDED_COLOR, ERROR_COLOR = "tab:blue", "dimgray", "tab:red"


def draw_label(ax: Axes, text: str, point: NDArray[np.float64], color: str) -> None:
    ax.text(point[0], point[1], text, color=color, ha="center", va="center")


def draw_components(ax: Axes, model: PCA) -> None:
    """Draw each component as a line through the mean, with its explained variance."""
    styles = [
        ("first principal component, kept", KEPT_COLOR, "-"),
        ("second principal component, discarded", DISCARDED_COLOR, ":"),
    ]
    for v, ratio, (name, color, line_style) in zip(
        model.components, model.axis_shares, styles, strict=True
    ):
        text = f"{name}\nexplains {ratio:.0%} of the variance"
        ax.axline(model.mean, model.mean + v, color=color, ls=line_style, label=text)


def draw_reconstruction_errors(ax: Axes, model: PCA) -> None:
    """Draw an arrow from each sample to its reconstruction, where the two differ."""
    X_reconstructed = reconstruct(model, transform(model, X))
    has_error = ~np.isclose(X, X_reconstructed).all(axis=1)
    style = {
        "arrowstyle": "-|>",
        "color": ERROR_COLOR,
        "lw": 2,
        "shrinkA": 4,
        "shrinkB": 6,
    }
    for start, end in zip(X[has_error], X_reconstructed[has_error], strict=True):
        ax.annotate("", end, start, arrowprops=style)
        label_position = (start + end) / 2 + model.components[0]
        draw_label(
            ax, f"{np.linalg.norm(end - start):.0f}", label_position, ERROR_COLOR
        )
    ax.plot([], [], color=ERROR_COLOR, lw=2, label="reconstruction error at k = 1")


def draw_points(ax: Axes, model: PCA) -> None:
    ax.plot(*X.T, "ko", label="samples")
    for point, offset in zip(
        X, [(2.4, -0.4), (2.2, -0.4), (2, 0.8), (-2, -0.8)], strict=True
    ):
        draw_label(ax, f"({point[0]}, {point[1]})", point + offset, "black")
    x, y = model.mean
    ax.plot(x, y, "kD", markerfacecolor="white", label=f"mean ({x:.0f}, {y:.0f})")


def main() -> None:
    fig, ax = plt.subplots(figsize=(7.2, 3.8), layout="constrained")
    draw_components(ax, pca(X))
    draw_reconstruction_errors(ax, pca(X, 1))
    draw_points(ax, pca(X))
    ax.set(xlim=(0, 21), ylim=(10, 30), aspect=1, xlabel="column 1", ylabel="column 2")
    ax.locator_params(nbins=5, steps=[5])
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, labelspacing=1)
    fig.savefig(sys.argv[1], bbox_inches="tight")


if __name__ == "__main__":
    main()
