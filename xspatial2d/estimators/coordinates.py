"""A wrapper that gives an estimator the location of each sample as four more features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import Estimator, OutputFunction, PredictorWrapper, TrainingData
from xspatial2d.estimators.outputs import Output

# Maps (sample, 3) coordinates to (sample, 2) on a plane.
type Projection = Callable[[Array], Array]

# Trees fit a smooth surface badly on two axes, so that any smooth feature would seem to help.
_AXIS_NAMES = ("x", "y", "x+y", "x-y")


@dataclass(frozen=True, kw_only=True)
class CoordinateFeatures:
    """Fits `base` with x, y and the two diagonals appended to the features."""

    base: Estimator
    projection: Projection

    def fit(self, data: TrainingData) -> CoordinatePredictor:
        axis_names = [
            f"{name} (coordinate)" if name in data.feature_names else name for name in _AXIS_NAMES
        ]
        extended_data = replace(
            data,
            features=_append_axes(data.features, self.projection(data.coordinates)),
            feature_names=[*data.feature_names, *axis_names],
            is_neighbourhood=np.pad(data.is_neighbourhood, (0, len(axis_names))),
        )
        return CoordinatePredictor(base=self.base.fit(extended_data), projection=self.projection)


@dataclass(frozen=True, eq=False, kw_only=True)
class CoordinatePredictor(PredictorWrapper):
    """Appends the same four features before `base` predicts."""

    projection: Projection

    @property
    def uses_coordinates(self) -> bool:
        return True

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        return partial(
            _predict_with_axes, self.base.build_output_function(outputs), self.projection
        )


def _predict_with_axes(
    base_function: OutputFunction, projection: Projection, features: Array, coordinates: Array
) -> list[Array]:
    return base_function(_append_axes(features, projection(coordinates)), coordinates)


def _append_axes(features: Array, plane_coordinates: Array) -> Array:
    x, y = plane_coordinates.T
    return np.vstack([features.T, x, y, x + y, x - y], dtype=np.float64).T
