"""The outermost wrapper for a categorical response: from probabilities to its classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import (
    Estimator,
    OutputFunction,
    PredictorWrapper,
    TrainingData,
    build_unsupported_error,
)
from xspatial2d.estimators.outputs import Mean, Output, Prediction, Probabilities, Scores


@dataclass(frozen=True, kw_only=True)
class Classifier:
    """Fits `base` to the classes that occur in the training data. A fold may lack some."""

    base: Estimator

    def fit(self, data: TrainingData) -> ClassPredictor:
        all_rows = np.arange(len(data.features))
        seen_response, class_indices = data.response.restrict_to_seen_classes(all_rows)
        return ClassPredictor(
            base=self.base.fit(replace(data, response=seen_response)),
            class_indices=class_indices,
            codes=tuple(data.response.codes),
            is_binary=data.response.is_binary,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPredictor(PredictorWrapper):
    """Derives every output from the `Probabilities` of `base`.

    Attributes:
        class_indices: For each column of those probabilities, its index among all the classes.
        codes: The value of each class in a map.
        is_binary: Whether the classes are 0 and 1, so that the prediction is the probability of 1.
    """

    class_indices: tuple[int, ...]
    codes: tuple[int, ...]
    is_binary: bool

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        return partial(
            _derive_outputs,
            self.base.build_output_function([Probabilities()]),
            outputs,
            class_indices=self.class_indices,
            codes=np.array(self.codes, float),
            is_binary=self.is_binary,
        )


def _derive_outputs(
    base_function: OutputFunction,
    outputs: Sequence[Output],
    features: Array,
    coordinates: Array,
    *,
    class_indices: tuple[int, ...],
    codes: Array,
    is_binary: bool,
) -> list[Array]:
    (seen_probabilities,) = base_function(features, coordinates)
    probabilities = np.zeros((len(features), len(codes)), order="F")
    probabilities[:, list(class_indices)] = np.minimum(seen_probabilities, 1)

    def derive_output(output: Output) -> Array:
        match output:
            case Probabilities() | Scores():
                return probabilities
            case Prediction() | Mean() if is_binary:
                return probabilities[:, 1:2]
            case Prediction():
                return codes[probabilities.argmax(axis=1), None]
        raise build_unsupported_error(output)

    return [derive_output(output) for output in outputs]
