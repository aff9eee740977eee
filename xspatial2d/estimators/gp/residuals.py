"""A model of the residuals of a sparse posterior, for variation between its inducing points."""

from dataclasses import dataclass, replace

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.estimators.kriging import Kriging
from xspatial2d.estimators.random_forest import RandomForest, compute_out_of_bag_residuals
from xspatial2d.estimators.trees import Forest

_TREE_COUNT = 60


@dataclass(frozen=True, eq=False, kw_only=True)
class ResidualModel:
    """A forest on the features at each sample, plus kriging of that forest's residuals.

    Attributes:
        variance_scale: Scales the kriging variance to the error at held-out samples.
    """

    forest: Forest
    kriging: Kriging | None
    variance_scale: float

    @classmethod
    def fit(
        cls, features: Array, coordinates: Array | None, residuals: Array, rng: np.random.Generator
    ) -> ResidualModel:
        """Fit to the (sample,) `residuals`. Without `coordinates` there is no kriging."""
        estimator = RandomForest(_TREE_COUNT, int(rng.integers(2**32))).fit(features, residuals)
        errors = compute_out_of_bag_residuals(estimator, features.astype(np.float64), residuals)
        predictions = np.zeros(len(residuals)) if errors is None else residuals - errors
        # The forest is shrunk by the slope of the residuals on its out-of-bag predictions.
        shrinkage = np.clip(predictions @ residuals / (predictions @ predictions or 1), 0, 1)
        remainder = residuals - shrinkage * predictions

        kriging = None
        kriging_scale = 1.0
        if coordinates is not None:
            kriging, kriging_scale = Kriging.fit_by_holdout(coordinates, remainder, rng)
        forest = estimator.forest_
        return cls(
            forest=replace(forest, node_values=shrinkage * forest.node_values),
            kriging=kriging,
            variance_scale=float(kriging_scale * remainder.var() / (residuals.var() or 1)),
        )

    def predict(self, features: Array, coordinates: Array) -> Array:
        """Return the (sample,) residuals."""
        residuals = self.forest.predict(features)[:, 0]
        if self.kriging is not None:
            residuals += self.kriging.predict(coordinates)
        return residuals

    def compute_variance_fraction(self, coordinates: Array) -> Array:
        """Return the fraction of the posterior variance that remains at each of `coordinates`."""
        if self.kriging is None:
            return np.full(len(coordinates), self.variance_scale)
        return self.variance_scale * self.kriging.compute_variance_fraction(coordinates)
