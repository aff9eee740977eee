"""The interface between the pipeline and every algorithm: `Estimator.fit` gives a `Predictor`.

Feature matrices are always (sample, feature), and coordinates are (sample, 3), as
`DistanceMetric.embed_points` returns them. A raster cell is a sample like any other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from xspatial2d.arrays import Array
from xspatial2d.estimators.outputs import Output
from xspatial2d.samples.response import Response

# Maps (features, coordinates) to one array for each requested output.
type OutputFunction = Callable[[Array, Array], list[Array]]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingData:
    """The samples that an estimator is fitted to.

    Attributes:
        features: (sample, feature), without missing values.
        feature_names: A name for each feature.
        is_neighbourhood: (feature,), true for the neighbourhood features.
        point_features: (sample, point feature): the full first dimension, even if `features`
            omits it. It distinguishes samples that share a location, such as those of two dates.
        coordinates: (sample, 3).
        response: The response at these samples.
        blocks: (sample,), the spatial block of each sample.
    """

    features: Array
    feature_names: Sequence[str]
    is_neighbourhood: Array
    point_features: Array
    coordinates: Array
    response: Response
    blocks: Array

    def select_rows(self, rows: Array) -> TrainingData:
        """Return the data of the samples with indices `rows`."""
        return replace(
            self,
            features=self.features[rows],
            point_features=self.point_features[rows],
            coordinates=self.coordinates[rows],
            response=self.response.select_rows(rows),
            blocks=self.blocks[rows],
        )


class Predictor(Protocol):
    """The immutable result of a fit."""

    @property
    def uses_coordinates(self) -> bool:
        """Whether predictions depend on the coordinates. If not, callers may pass zeros."""
        return False

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        """Return a function that computes all of `outputs` in one pass.

        The function is pickled and sent to workers, so it contains only what these outputs need.
        """
        ...

    def predict(self, features: Array, coordinates: Array, output: Output) -> Array:
        """Compute one output. For repeated calls, use `build_output_function` instead."""
        return self.build_output_function([output])(features, coordinates)[0]


class Estimator(Protocol):
    """An algorithm and its settings."""

    def fit(self, data: TrainingData) -> Predictor: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictorWrapper(Predictor):
    """A predictor that changes the inputs or the outputs of a `base` predictor."""

    base: Predictor

    @property
    def uses_coordinates(self) -> bool:
        return self.base.uses_coordinates


def find_component[Component](
    predictor: Predictor, component_type: type[Component]
) -> Component | None:
    """Return the outermost `component_type` among `predictor` and the predictors that it wraps."""
    if isinstance(predictor, component_type):
        return predictor
    if isinstance(predictor, PredictorWrapper):
        return find_component(predictor.base, component_type)
    return None


def build_unsupported_error(output: Output) -> TypeError:
    """Return the error for an output that a predictor does not implement."""
    return TypeError(f"This predictor cannot compute {output}.")
