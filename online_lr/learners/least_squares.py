"""What one learner hands to another: a least-squares fit, or only a guess at θ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from online_lr.learners.elimination import COLLINEAR, TINY
from online_lr.schema.results import Theta
from online_lr.utils.arrays import Floats


@dataclass(frozen=True)
class LeastSquares:
    """Each array has a row for each key. The columns are the features and then the target."""

    theta: Theta
    weight: Floats
    """How many records are behind it, less what is forgotten."""
    mass: Floats
    """The same, with each counted by its `--weight`."""
    means: Floats
    squares: Floats
    """Each column's mean, and its sum of squares about that."""
    factor: Floats
    pivots: Floats
    """The centred sums of products are RᵀDR. These are R, unit upper triangular, and D."""

    @classmethod
    def of(cls, weight: Floats, mass: Floats, means: Floats, products: Floats) -> LeastSquares:
        """From the centred sums of products."""
        (keys, size), rest, squares = means.shape, products.copy(), products.diagonal(0, 1, 2)
        factor, pivots = np.zeros((keys, size - 1, size)), np.zeros((keys, size))
        for j in range(size - 1):
            live = rest[:, j, j] > COLLINEAR * squares[:, j] + TINY
            pivots[live, j], factor[live, j, j:] = (
                rest[live, j, j],
                rest[live, j, j:] / rest[live, j, j, None],
            )
            factor[:, j, j] = 1.0
            rest -= pivots[:, j, None, None] * factor[:, j, :, None] * factor[:, j, None, :]
        pivots[:, -1] = rest[:, -1, -1].clip(0)
        slopes = np.linalg.solve(factor[:, :, :-1], factor[:, :, -1:])[:, :, 0]
        theta = Theta(means[:, -1] - (slopes * means[:, :-1]).sum(axis=1), slopes)
        return cls(theta, weight, mass, means, squares, factor, pivots)

    @classmethod
    def guess(cls, theta: Theta, x: Floats) -> LeastSquares:
        """With no records behind it. It is centred on the features `x`."""
        (keys, d), slopes = x.shape, theta.coefficients
        means = np.c_[x, theta.intercept + (slopes * x).sum(axis=1)]
        factor = np.concatenate(
            [np.broadcast_to(np.eye(d), (keys, d, d)), slopes[:, :, None]], axis=2
        )
        nothing = np.zeros((keys, d + 1))
        return cls(theta, nothing[:, 0], nothing[:, 0], means, nothing, factor, nothing)

    @property
    def products(self) -> Floats:
        """The diagonal comes from the squares, since the pivots may hold a ridge."""
        products = (self.factor * self.pivots[:, :-1, None]).swapaxes(1, 2) @ self.factor
        np.einsum("kii->ki", products)[:] = self.squares
        return np.asarray(products)

    def only(self, features: Sequence[int]) -> LeastSquares:
        """The fit of the same records on these features."""
        kept = [*features, -1]
        return self.of(
            self.weight, self.mass, self.means[:, kept], self.products[:, kept][:, :, kept]
        )
