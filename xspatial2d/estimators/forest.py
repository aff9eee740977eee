"""The predictive distribution of a forest: a quantile regression forest (Meinshausen 2006)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from sklearn.base import BaseEstimator

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import OutputFunction, Predictor, build_unsupported_error
from xspatial2d.estimators.outputs import (
    Output,
    Prediction,
    Probabilities,
    Quantiles,
    TransformedMean,
)
from xspatial2d.estimators.trees import Forest
from xspatial2d.kernels.leaf_quantiles import (
    LeafMembers,
    compute_quantile_ranks,
    index_leaf_members,
)
from xspatial2d.samples.transforms import ResponseTransform

# Maps (sample, feature) to (sample, column).
type _FeatureFunction = Callable[[Array], Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class ForestPredictor(Predictor):
    """A forest whose distribution is the training responses, weighted by shared leaves.

    Attributes:
        training_features: (sample, feature), in float64.
        training_response: (sample,), on the fitted scale.
        estimator: The fitted scikit-learn object, which a model file does not keep.
    """

    forest: Forest
    training_features: Array
    training_response: Array
    estimator: BaseEstimator | None = None

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        return partial(_apply_functions, [self._prepare_output(output) for output in outputs])

    def _prepare_output(self, output: Output) -> _FeatureFunction:
        match output:
            case Prediction() | Probabilities():
                return self.forest.predict
            case Quantiles(levels):
                sorted_response = np.sort(self.training_response)
                return partial(
                    _predict_quantiles, self.forest, self._leaf_members, sorted_response, levels
                )
            case TransformedMean(transform):
                return partial(_predict_transformed, self._build_mean_forest(transform), transform)
        raise build_unsupported_error(output)

    def _build_mean_forest(self, transform: ResponseTransform) -> Forest:
        """Return the forest with each leaf set to its samples' mean in the response's unit."""
        leaves = self._training_leaves.ravel()
        node_count = len(self.forest.trees.nodes)
        values = np.tile(
            transform.invert_values(self.training_response), len(self.forest.trees.roots)
        )
        totals = np.bincount(leaves, values, node_count)
        counts = np.maximum(np.bincount(leaves, minlength=node_count), 1)
        return replace(self.forest, node_values=(totals / counts)[None])

    @cached_property
    def _training_leaves(self) -> Array:
        """(tree, training sample)."""
        return self.forest.find_leaves(self.training_features)

    @cached_property
    def _leaf_members(self) -> LeafMembers:
        leaves = self._training_leaves[:, np.argsort(self.training_response, kind="stable")]
        return index_leaf_members(np.ascontiguousarray(leaves), len(self.forest.trees.nodes))


def _apply_functions(
    functions: Sequence[_FeatureFunction], features: Array, _coordinates: Array
) -> list[Array]:
    return [function(features) for function in functions]


def _predict_transformed(forest: Forest, transform: ResponseTransform, features: Array) -> Array:
    return transform.transform_values(forest.predict(features))


def _predict_quantiles(
    forest: Forest,
    members: LeafMembers,
    sorted_response: Array,
    levels: tuple[float, ...],
    features: Array,
) -> Array:
    blocks, keys = forest.split_features(features)
    ranks = compute_quantile_ranks(forest.trees, members, np.array(levels), blocks, keys)
    return sorted_response[ranks[:, : len(features)]].T
