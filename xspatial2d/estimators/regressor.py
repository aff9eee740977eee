"""The outermost wrapper for a continuous response: from the fitted scale to the response's unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import Estimator, OutputFunction, PredictorWrapper, TrainingData
from xspatial2d.estimators.outputs import Mean, Output, Prediction, Scores, TransformedMean
from xspatial2d.samples.transforms import ResponseTransform


@dataclass(frozen=True, kw_only=True)
class TransformedRegressor:
    """Fits `base` to a response that has been transformed by `transform`."""

    base: Estimator
    transform: ResponseTransform

    def fit(self, data: TrainingData) -> BackTransformPredictor:
        return BackTransformPredictor(base=self.base.fit(data), transform=self.transform)


@dataclass(frozen=True, eq=False, kw_only=True)
class BackTransformPredictor(PredictorWrapper):
    """Inverts `transform` on every output of `base` except `Scores`."""

    transform: ResponseTransform

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        base_function = self.base.build_output_function(
            [self._get_base_output(output) for output in outputs]
        )
        return partial(_invert_outputs, base_function, self.transform, outputs)

    def _get_base_output(self, output: Output) -> Output:
        match output:
            case Mean() if self.transform.is_nonlinear:
                return TransformedMean(self.transform)
            case Mean() | Scores():
                return Prediction()
        return output


def _invert_outputs(
    base_function: OutputFunction,
    transform: ResponseTransform,
    outputs: Sequence[Output],
    features: Array,
    coordinates: Array,
) -> list[Array]:
    results = base_function(features, coordinates)
    return [
        values if isinstance(output, Scores) else transform.invert_values(values)
        for output, values in zip(outputs, results, strict=True)
    ]
