"""Ordinary kriging from the nearest samples."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from xspatial2d.arrays import Array
from xspatial2d.estimators.variogram import Variogram, fit_variogram
from xspatial2d.kernels.kriging import NEIGHBOUR_COUNT, KrigingData, predict_by_kriging

_BATCH_SIZES = (512, 64, 8, 1)
_MAX_HOLDOUT_SAMPLES = 3000
# The first, a pure nugget, predicts zero everywhere and is the reference for the others.
_CANDIDATE_NUGGET_FRACTIONS = (1, 0.9, 0.75, 0.5, 0.3, 0.15, 0.07, 0.03, 0.01, 0.001)


@dataclass(frozen=True, eq=False, kw_only=True)
class Kriging:
    """Interpolates `values` (sample,) between `coordinates` (sample, 3).

    Attributes:
        variance_neighbour_count: The nearest samples that `compute_variance_fraction` uses.
        min_nugget_ratio: The minimum ratio of nugget to partial sill, which keeps the system
            solvable when samples share a location.
    """

    coordinates: Array
    values: Array
    variogram: Variogram
    variance_neighbour_count: int = 6
    min_nugget_ratio: float = 1e-8

    @classmethod
    def fit(cls, coordinates: Array, values: Array) -> Kriging:
        """Fit the variogram by least squares."""
        return cls(
            coordinates=np.ascontiguousarray(coordinates),
            values=values,
            variogram=fit_variogram(coordinates, values),
        )

    @classmethod
    def fit_by_holdout(
        cls, coordinates: Array, values: Array, rng: np.random.Generator
    ) -> tuple[Kriging, float]:
        """For many samples: choose the nugget that best predicts a tenth of them from the rest.

        Returns:
            The kriging, and the factor that turns `compute_variance_fraction` into the fraction
            of the variance that remained at the held-out samples.
        """
        test_count = min(len(values) // 10, _MAX_HOLDOUT_SAMPLES)
        test_rows, train_rows = np.split(rng.permutation(len(values)), [test_count])
        train_coordinates = coordinates[train_rows]
        test_coordinates = coordinates[test_rows]
        radii, _ = KDTree(train_coordinates).query(test_coordinates, [NEIGHBOUR_COUNT])
        length_scale = 2 * float(radii.mean() or 1.0)
        variance = float(values.var())

        candidates = []
        errors = []
        for fraction in _CANDIDATE_NUGGET_FRACTIONS:
            variogram = Variogram(
                nugget=fraction * variance,
                partial_sill=(1 - fraction) * variance,
                range=length_scale,
            )
            candidate = cls(
                coordinates=train_coordinates, values=values[train_rows], variogram=variogram
            )
            candidates.append(candidate)
            errors.append(
                np.mean(np.square(candidate.predict(test_coordinates) - values[test_rows]))
            )

        best = candidates[np.argmin(errors)]
        expected_error = errors[0] * best.compute_variance_fraction(test_coordinates).mean()
        kriging = replace(best, coordinates=np.ascontiguousarray(coordinates), values=values)
        return kriging, float(min(errors) / (expected_error or 1))

    def predict(self, targets: Array) -> Array:
        """Return the kriged value at each of `targets` (target, 3)."""
        if self.variogram.partial_sill == 0:
            return np.zeros(len(targets))
        batch_size, candidates = self._find_candidates(targets)
        # The kernel recognises a set of neighbours by combining their random keys.
        hash_keys = np.random.default_rng(0).integers(2**64, size=len(self.values), dtype=np.uint64)
        data = KrigingData(
            self.coordinates, self.values, hash_keys, self.variogram.range, self._nugget_ratio
        )
        offsets = np.cumsum([0, *map(len, candidates)])
        return predict_by_kriging(
            data, np.ascontiguousarray(targets), batch_size, offsets, np.concatenate(candidates)
        )

    def compute_variance_fraction(self, targets: Array) -> Array:
        """Return the simple kriging variance at each of `targets`, as a fraction of the sill."""
        if self.variogram.partial_sill == 0:
            return np.ones(len(targets))
        count = min(self.variance_neighbour_count, len(self.values))
        distances, indices = self._tree.query(targets, range(1, count + 1))
        neighbours = self.coordinates[indices]
        pair_distances = np.linalg.norm(neighbours[:, :, None] - neighbours[:, None], axis=3)
        covariances = np.exp(-pair_distances / self.variogram.range)
        covariances += self._nugget_ratio * np.eye(count)
        target_covariances = np.exp(-distances / self.variogram.range)
        weights = np.linalg.solve(covariances, target_covariances[..., None])[..., 0]
        explained = (weights * target_covariances).sum(axis=1) / (1 + self._nugget_ratio)
        return np.maximum(1 - explained, 0)

    def _find_candidates(self, targets: Array) -> tuple[int, list[list[int]]]:
        """Return a batch size, and a superset of the nearest samples of each batch of `targets`.

        A batch shares one search. The size is the largest whose batches are on average no wider
        than the neighbourhood of their centre.
        """
        neighbour_count = min(NEIGHBOUR_COUNT, len(self.values))
        for batch_size in _BATCH_SIZES:
            padding = (0, -len(targets) % batch_size), (0, 0)
            batches = np.pad(targets, padding, "edge").reshape(-1, batch_size, 3)
            centres = batches.mean(axis=1)
            batch_radii = np.sqrt(((batches - centres[:, None]) ** 2).sum(axis=2).max(axis=1))
            neighbour_radii = self._tree.query(centres, [neighbour_count])[0][:, 0]
            if batch_radii.mean() <= neighbour_radii.mean():
                break
        # By the triangle inequality, this ball contains the nearest samples of the whole batch.
        search_radii = neighbour_radii + 2 * batch_radii
        return batch_size, self._tree.query_ball_point(centres, search_radii * (1 + 1e-9))

    @property
    def _nugget_ratio(self) -> float:
        return max(self.variogram.nugget / self.variogram.partial_sill, self.min_nugget_ratio)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.coordinates)
