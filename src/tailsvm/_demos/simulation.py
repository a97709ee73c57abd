"""The thesis's simulated data: y = 50 sin(x/20) cos(x/10) + x + standard Cauchy noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Means over these inputs stand for expectations over x, which is uniform on (−100, 100).
GRID = np.linspace(-99.95, 99.95, 2000)[:, None]


def true_curve(X: Floats) -> Floats:
    x = X[:, 0]
    return 50 * np.sin(x / 20) * np.cos(x / 10) + x


def draw(n_rows: int, seed: int = 0) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    X = rng.uniform(-100, 100, (n_rows, 1))
    return X, true_curve(X) + rng.standard_cauchy(n_rows)


def errors(model: Any) -> Floats:
    """Return the fitted curve less the true one, along `GRID`."""
    return model.predict(GRID) - true_curve(GRID)
