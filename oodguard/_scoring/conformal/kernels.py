"""The Gaussian kernels of the MMD test, which also give each prompt its witness value."""

import numpy as np
from numpy.typing import NDArray

# A kernel is exp(-sharpness * squared distance / median squared distance). Each is the fourth
# power of the one before, which saves the test two of three exponentials.
SHARPNESS = (0.5, 2.0, 8.0)


def median_squared_distance(rows: NDArray[np.float64]) -> float:
    """Among rows that differ, because most short answers may be the same."""
    products = rows @ rows.T
    norms = np.diag(products)
    squared = norms[:, None] + norms - 2 * products
    apart = squared[squared > 1e-8]
    return float(np.median(apart)) if len(apart) else 1.0
