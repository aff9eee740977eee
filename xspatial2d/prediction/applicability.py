"""The area of applicability (Meyer and Pebesma 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from scipy.spatial.distance import pdist

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import OutputFunction, Predictor
from xspatial2d.estimators.outputs import Output
from xspatial2d.estimators.subsampling import subsample_rows
from xspatial2d.features.definitions import CellFeature, Feature
from xspatial2d.features.table import FeatureTable
from xspatial2d.kernels.distances import compute_nearest_distances
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.prediction.outputs import LabelledOutput
from xspatial2d.prediction.tile_predictor import OutputRequest
from xspatial2d.raster.tags import HAS_DATA
from xspatial2d.stats.blocks import Split

# Each cell is compared with every reference sample, so their number is limited.
_MAX_REFERENCE_SAMPLES = 4000
# Not a name that a column of `at` would have.
_OUTPUT_DIM = "__applicability__"


@dataclass(frozen=True)
class Dissimilarity(Output):
    """Two columns: the dissimilarity index, and 1 where the model is applicable."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Applicability(Predictor):
    """Measures the distance to the nearest training sample, in importance-weighted features.

    Attributes:
        scales: (feature,), under which the mean distance between training samples is 1.
        reference_samples: (sample, feature), multiplied by `scales`.
        threshold: The greatest dissimilarity at which the model is applicable.
        indicator_groups: For each categorical covariate, the indices of its class indicators.
    """

    features: Sequence[Feature]
    scales: Array
    reference_samples: Array
    threshold: float
    indicator_groups: list[list[int]]

    @classmethod
    def fit(
        cls,
        table: FeatureTable,
        fitted: FittedPipeline,
        *,
        importances: Array,
        splits: Sequence[Split],
        rng: np.random.Generator,
    ) -> Applicability:
        """Derive the threshold from the dissimilarity of each test fold to its training rows."""
        rows = subsample_rows(fitted.rows, max_count=_MAX_REFERENCE_SAMPLES, rng=rng)
        values = table.get_matrix(rows, fitted.features).astype(np.float64)
        scales = _compute_scales(values, importances)
        samples = values * scales

        # The folds divide all the usable samples, but only the reference samples count.
        fold_distances = []
        for train_rows, test_rows in splits:
            test_samples = samples[np.isin(rows, test_rows)]
            if len(test_samples):
                train_samples = samples[np.isin(rows, train_rows)]
                fold_distances.append(compute_nearest_distances(test_samples.T, train_samples))
        distances = np.concatenate(fold_distances)
        lower_quartile, upper_quartile = np.quantile(distances, [0.25, 0.75])
        upper_fence = upper_quartile + 1.5 * (upper_quartile - lower_quartile)
        return cls(
            features=fitted.features,
            scales=scales,
            reference_samples=samples,
            threshold=float(min(upper_fence, distances.max())),
            indicator_groups=_group_indicators(fitted.features),
        )

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        return partial(self._predict_dissimilarity, len(outputs))

    def build_output(self) -> LabelledOutput:
        """Return the output whose array `split_applicability` takes."""
        request = OutputRequest(
            predictor=self,
            features=self.features,
            output=Dissimilarity(),
            width=2,
            is_averageable=False,
        )
        return LabelledOutput(
            request=request,
            name="applicability",
            coords={_OUTPUT_DIM: [0, 1]},
            attrs={"threshold": self.threshold},
        )

    def _predict_dissimilarity(
        self, output_count: int, features: Array, _coordinates: Array
    ) -> list[Array]:
        is_used = self.scales > 0
        is_used[0] = True  # the kernel needs at least one feature
        dissimilarity = compute_nearest_distances(
            features.T[is_used] * self.scales[is_used, None], self.reference_samples[:, is_used]
        )
        is_applicable = dissimilarity <= self.threshold
        for indices in self.indicator_groups:  # a class unseen in training sets none of them
            is_applicable &= features[:, indices].any(axis=1)
        return [np.column_stack([dissimilarity, is_applicable])] * output_count


def split_applicability(array: xr.DataArray, *, hide_samples: bool = False) -> xr.Dataset:
    """Return the variables `dissimilarity` and `applicable`, from a `Dissimilarity` array.

    The dissimilarity is zero at each sample. `hide_samples` raises it to at least the threshold,
    so that it is constant over the area of applicability.
    """
    dissimilarity = array.isel({_OUTPUT_DIM: 0}, drop=True)
    if hide_samples:
        floored = np.maximum(dissimilarity.data, array.attrs["threshold"])
        dissimilarity = dissimilarity.copy(data=floored)
    attrs = {key: value for key, value in array.attrs.items() if key != "threshold"}
    applicable = array.isel({_OUTPUT_DIM: 1}, drop=True)
    applicable = applicable.copy(data=applicable.data == 1)
    applicable.coords[HAS_DATA] = dissimilarity.variable.notnull(keep_attrs=False)
    applicable.attrs = attrs
    return xr.Dataset({"dissimilarity": dissimilarity, "applicable": applicable}, attrs=attrs)


def _compute_scales(values: Array, importances: Array) -> Array:
    weights = np.maximum(np.nan_to_num(importances), 0)
    if not weights.any():
        weights = np.ones(len(weights))
    standard_deviations = values.std(axis=0, ddof=1)
    scales = weights / np.where(standard_deviations > 0, standard_deviations, np.inf)
    return scales / (pdist(values * scales).mean() or 1)


def _group_indicators(features: Sequence[Feature]) -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for index, feature in enumerate(features):
        if isinstance(feature, CellFeature) and feature.is_categorical:
            groups.setdefault(feature.covariate, []).append(index)
    return list(groups.values())
