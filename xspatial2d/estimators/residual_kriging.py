"""A wrapper that adds ordinary kriging of a regressor's residuals (the RFK of Song 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import OutputFunction, Predictor, PredictorWrapper, TrainingData
from xspatial2d.estimators.kriging import Kriging
from xspatial2d.estimators.outputs import Output
from xspatial2d.estimators.sklearn_adapter import SklearnEstimator


@dataclass(frozen=True, kw_only=True)
class ResidualKriging:
    """Fits `base`, and then a variogram to its out-of-bag or out-of-fold residuals."""

    base: SklearnEstimator

    def fit(self, data: TrainingData) -> KrigedPredictor:
        predictor = self.base.fit(data)
        residuals = self.base.compute_out_of_fold_residuals(data, predictor)
        return KrigedPredictor(base=predictor, kriging=Kriging.fit(data.coordinates, residuals))


@dataclass(frozen=True, eq=False, kw_only=True)
class KrigedPredictor(PredictorWrapper):
    """Shifts every output of `base` by the kriged residual."""

    kriging: Kriging

    @property
    def uses_coordinates(self) -> bool:
        return True

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        return partial(_add_residuals, self.base.build_output_function(outputs), self.kriging)


def remove_kriging(predictor: Predictor) -> Predictor:
    """Return `predictor` without its `KrigedPredictor`, if it has one."""
    if isinstance(predictor, KrigedPredictor):
        return predictor.base
    if isinstance(predictor, PredictorWrapper):
        return replace(predictor, base=remove_kriging(predictor.base))
    return predictor


def _add_residuals(
    base_function: OutputFunction, kriging: Kriging, features: Array, coordinates: Array
) -> list[Array]:
    residuals = kriging.predict(coordinates)[:, None]
    return [values + residuals for values in base_function(features, coordinates)]
