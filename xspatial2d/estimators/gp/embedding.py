"""The map from features and coordinates to the inputs of the covariance function."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.piecewise_linear import interpolate_rows, pack_segments, project_onto_axes

_KNOT_COUNT = 65
_MAX_PCA_SAMPLES = 5000
# The fraction of the neighbourhood features' variance that the principal components may omit.
_OMITTED_VARIANCE = 0.005


@dataclass(frozen=True, eq=False, kw_only=True)
class Embedding:
    """Encodes samples so that Euclidean distance within a group measures their dissimilarity.

    A feature is encoded as its standardised rank among the training samples, times a scale that
    grows with its importance. Neighbourhood features are strongly correlated, so they are reduced
    to their leading principal components.

    Attributes:
        knots: For each feature, the (2, knot) values and encodings to interpolate between.
        is_neighbourhood: (feature,).
        principal_axes: (component, neighbourhood feature), in float32.
        origin: (3,), subtracted from the coordinates.
        length_scale: Divides the coordinates. If None, location is not an input.
    """

    knots: list[Array]
    is_neighbourhood: Array
    principal_axes: Array
    origin: Array
    length_scale: float | None

    @classmethod
    def fit(
        cls,
        features: Array,
        coordinates: Array,
        *,
        is_neighbourhood: Array,
        feature_scales: Array,
        length_scale: float | None,
    ) -> Embedding:
        """Fit the rank encodings, with SD `feature_scales`, and the principal components."""
        columns = zip(features.T, feature_scales, strict=True)
        knots = [_fit_rank_knots(column, scale) for column, scale in columns]
        stride = math.ceil(len(features) / _MAX_PCA_SAMPLES)
        encoded = _encode_features(pack_segments(knots), features[::stride])[is_neighbourhood]
        variances, axes = np.linalg.eigh(encoded.astype(np.float64) @ encoded.T)
        is_kept = np.cumsum(variances) > _OMITTED_VARIANCE * variances.sum()
        return cls(
            knots=knots,
            is_neighbourhood=is_neighbourhood,
            principal_axes=np.ascontiguousarray(axes.T[is_kept], np.float32),
            origin=coordinates.mean(axis=0),
            length_scale=length_scale,
        )

    @property
    def group_offsets(self) -> Array:
        """The inputs of group g are those from `group_offsets[g]` to `group_offsets[g + 1]`."""
        point_count = np.count_nonzero(~self.is_neighbourhood)
        location_count = len(self.origin) if self.length_scale else 0
        return np.cumsum([0, point_count, len(self.principal_axes), location_count])

    def transform(self, features: Array, coordinates: Array) -> Array:
        """Return (sample, input) in float32. Each input is contiguous, as the kernels need."""
        encoded = _encode_features(self._segments, features)
        groups = [
            encoded[~self.is_neighbourhood],
            project_onto_axes(self.principal_axes, encoded[self.is_neighbourhood]),
        ]
        if self.length_scale:
            groups.append(((coordinates - self.origin) / self.length_scale).T)
        return np.vstack(groups, dtype=np.float32).T

    @cached_property
    def _segments(self) -> Array:
        return pack_segments(self.knots)


def _fit_rank_knots(values: Array, scale: float) -> Array:
    """Return (2, knot): quantiles of `values`, and their mid-ranks with mean 0 and SD `scale`."""
    sorted_values = np.sort(values).astype(np.float64)
    positions = np.linspace(0, len(values) - 1, _KNOT_COUNT).round().astype(int)
    knot_values = np.unique(sorted_values[positions])
    first_ranks = np.searchsorted(sorted_values, knot_values, "left")
    knot_ranks = first_ranks + np.searchsorted(sorted_values, knot_values, "right")
    sample_ranks = np.interp(sorted_values, knot_values, knot_ranks)
    encodings = (knot_ranks - sample_ranks.mean()) * scale / (sample_ranks.std() or np.inf)
    return np.array([knot_values, encodings])


def _encode_features(segments: Array, features: Array) -> Array:
    """Return (feature, sample) in float32."""
    if features.shape[1] != len(segments):
        raise ValueError(f"the embedding has {len(segments)} features, not {features.shape[1]}")
    encoded = np.empty(features.shape[::-1], np.float32)
    interpolate_rows(segments, np.ascontiguousarray(features.T), encoded)
    return encoded
