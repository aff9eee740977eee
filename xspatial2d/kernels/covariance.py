"""The covariance function of the Gaussian process, and the sums that its posterior needs.

The dimensions of a point are partitioned into groups. With u and v the coordinates of two points
in one group, and t = |u − v|, the covariance is a constant plus, for each group,

    w₀ u·v + Σₛ (aₛ + bₛ (1 + 4ˢt)) exp(−4ˢt),    s = 0 … SCALE_COUNT − 1.

That is a linear term, and an exponential and a Matérn 3/2 term at each length scale. The scales
are powers of four, so each decay is the fourth power of the previous one and only the first needs
an exponential. Each point has its own SIMD lane and a fixed summation order, so its result is
independent of the other points in its batch.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.integers import ceil_divide
from xspatial2d.kernels.simd import (
    Vector,
    broadcast_scalar,
    compute_exp2,
    compute_sqrt,
    load_vector,
    multiply_add,
    select_lanes,
    store_vector,
)

SCALE_COUNT = 3
TERM_COUNT = 1 + 2 * SCALE_COUNT  # w₀, then aₛ and bₛ of each scale
_SCALE_RATIO = float32(4)
_LANES = 64
_HALF_LANES = _LANES // 2
_LOG2_E = math.log2(math.e)
# These clamps keep a decay from becoming a subnormal float32, whose arithmetic is very slow.
_MAX_DISTANCE = 40.0
_MIN_DECAY = 1e-4


class Covariance(NamedTuple):
    """The parameters of the covariance function.

    In every method, `inducing_points` is (inducing point, dimension) and `points` is
    (dimension, point).

    Attributes:
        group_offsets: (group + 1,). Group g has the dimensions from `group_offsets[g]` up to
            `group_offsets[g + 1]`.
        term_variances: (group, TERM_COUNT). The coefficients w₀, a₀, b₀, a₁, b₁, ….
        constant: The variance of the constant term.
    """

    group_offsets: Array
    term_variances: Array
    constant: float

    def compute_matrix(self, inducing_points: Array, points: Array) -> Array:
        """Return the float32 covariances, (inducing point, point)."""
        batches = _compute_batches(self, inducing_points, np.ascontiguousarray(points, float32))
        padded = batches.swapaxes(0, 1).reshape(len(inducing_points), -1)
        return padded[:, : points.shape[1]]

    def compute_diagonal(self, points: Array) -> Array:
        """Return the prior variance of each point, (point,)."""
        linear_variances = np.repeat(self.term_variances[:, 0], np.diff(self.group_offsets))
        stationary_variance = self.constant + self.term_variances[:, 1:].sum(dtype=float)
        variances = np.full(points.shape[1], stationary_variance)
        for linear_variance, coordinates in zip(linear_variances, points, strict=True):
            variances += linear_variance * coordinates * coordinates
        return variances

    def compute_posterior_sums(
        self, inducing_points: Array, points: Array, alpha: Array, inverse_cholesky: Array
    ) -> Array:
        """Return (output + 1, point): the rows of `alpha @ k`, then |`inverse_cholesky @ k`|².

        k is the covariance vector between a point and `inducing_points`. `alpha` is (output,
        inducing point). `inverse_cholesky` is lower triangular; if it is empty, the last row is 0.
        """
        padded = _compute_posterior_sums(
            self,
            inducing_points=inducing_points,
            points=np.ascontiguousarray(points, float32),
            alpha=alpha,
            inverse_cholesky=inverse_cholesky,
        )
        return padded[:, : points.shape[1]]


@kernel
def _compute_batches(covariance: Covariance, inducing_points: Array, points: Array) -> Array:
    """Return the covariances, (batch, inducing point, lane)."""
    batch_count = ceil_divide(points.shape[1], _LANES)
    batch_points = np.zeros((len(points), _LANES), float32)
    out = np.empty((batch_count, len(inducing_points), _LANES), float32)
    squared_norms = _compute_squared_norms(covariance.group_offsets, inducing_points)
    for batch in range(batch_count):
        _copy_batch(points, batch, batch_points)
        _fill_covariances(
            covariance,
            inducing_points=inducing_points,
            squared_norms=squared_norms,
            points=batch_points,
            out=out[batch],
        )
    return out


@kernel
def _compute_posterior_sums(
    covariance: Covariance,
    inducing_points: Array,
    points: Array,
    alpha: Array,
    inverse_cholesky: Array,
) -> Array:
    """Return `Covariance.compute_posterior_sums`, padded to a multiple of `_LANES` points."""
    batch_count = ceil_divide(points.shape[1], _LANES)
    batch_points = np.zeros((len(points), _LANES), float32)
    out = np.zeros((len(alpha) + 1, batch_count * _LANES))
    squared_norms = _compute_squared_norms(covariance.group_offsets, inducing_points)
    covariances = np.empty((len(inducing_points), _LANES), float32)
    explained_variances = np.empty(_LANES, float32)
    for batch in range(batch_count):
        start = batch * _LANES
        _copy_batch(points, batch, batch_points)
        _fill_covariances(
            covariance,
            inducing_points=inducing_points,
            squared_norms=squared_norms,
            points=batch_points,
            out=covariances,
        )
        for output in range(len(alpha)):
            means = out[output, start : start + _LANES]
            for i in range(len(inducing_points)):
                for lane in range(_LANES):
                    means[lane] += alpha[output, i] * covariances[i, lane]
        for first_lane in range(0, _LANES, _HALF_LANES):
            _fill_explained_variances(
                inverse_cholesky, covariances, first_lane, explained_variances
            )
        out[-1, start : start + _LANES] = explained_variances
    return out


@kernel
def _compute_squared_norms(group_offsets: Array, inducing_points: Array) -> Array:
    """Return |v|² of each group's coordinates, (group, inducing point)."""
    squared_norms = np.zeros((len(group_offsets) - 1, len(inducing_points)), float32)
    for group in range(len(squared_norms)):
        for i in range(len(inducing_points)):
            for dimension in range(group_offsets[group], group_offsets[group + 1]):
                squared_norms[group, i] += inducing_points[i, dimension] ** 2
    return squared_norms


@inlined
def _copy_batch(points: Array, batch: int, out: Array) -> None:
    """Copy a batch of `points` to `out` (dimension, lane). Padding lanes are not written."""
    start = batch * _LANES
    for dimension in range(len(points)):
        for lane in range(min(_LANES, points.shape[1] - start)):
            out[dimension, lane] = points[dimension, uint64(start + lane)]


@inlined
def _fill_covariances(
    covariance: Covariance, inducing_points: Array, squared_norms: Array, points: Array, out: Array
) -> None:
    """Write to `out` (inducing point, lane) the covariances of `points` (dimension, lane)."""
    zeros = broadcast_scalar(float32(0), _LANES)
    for i in range(len(inducing_points)):
        store_vector(out, i * _LANES, zeros + covariance.constant)
    for group in range(len(squared_norms)):
        start = covariance.group_offsets[group]
        stop = covariance.group_offsets[group + 1]
        if stop <= start:
            continue
        variances = covariance.term_variances[group]
        squared_norm = zeros
        for dimension in range(start, stop):
            coordinate = load_vector(points, dimension * _LANES, _LANES)
            squared_norm = multiply_add(coordinate, coordinate, squared_norm)
        for i in range(len(inducing_points)):
            squared_distance = zeros
            for dimension in range(start, stop):
                coordinate = load_vector(points, dimension * _LANES, _LANES)
                difference = coordinate - inducing_points[i, uint64(dimension)]
                squared_distance = multiply_add(difference, difference, squared_distance)
            # 2 u·v = |u|² + |v|² − |u − v|²
            twice_dot_product = squared_norm + squared_norms[group, i] - squared_distance
            total = load_vector(out, i * _LANES, _LANES)
            total = multiply_add(twice_dot_product, variances[0] / 2, total)
            total = _add_stationary_terms(total, compute_sqrt(squared_distance), variances)
            store_vector(out, i * _LANES, total)


@inlined
def _add_stationary_terms(total: Vector, distance: Vector, variances: Array) -> Vector:
    """Return `total` plus one group's exponential and Matérn terms at `distance`."""
    clamped_distance = select_lanes(distance < _MAX_DISTANCE, distance, _MAX_DISTANCE)
    decay = compute_exp2(clamped_distance * -_LOG2_E)
    for scale in range(SCALE_COUNT):
        exponential_variance = variances[1 + 2 * scale]
        matern_variance = variances[2 + 2 * scale]
        amplitude = multiply_add(distance + 1.0, matern_variance, exponential_variance)
        total = multiply_add(decay, amplitude, total)
        decay = select_lanes(decay > _MIN_DECAY, decay, _MIN_DECAY)
        squared_decay = decay * decay
        decay = squared_decay * squared_decay
        distance = distance * broadcast_scalar(_SCALE_RATIO, _LANES)
    return total


@inlined
def _fill_explained_variances(
    inverse_cholesky: Array, covariances: Array, first_lane: int, out: Array
) -> None:
    """Write |`inverse_cholesky @ k`|² to `out`, for `_HALF_LANES` columns k of `covariances`.

    The loop is unrolled so that four rows share each load. An index past the last row repeats
    that row, and its square is multiplied by zero.
    """
    zeros = broadcast_scalar(float32(0), _HALF_LANES)
    total = zeros
    last_row = len(inverse_cholesky) - 1
    for row0 in range(0, len(inverse_cholesky), 4):
        row1 = min(row0 + 1, last_row)
        row2 = min(row0 + 2, last_row)
        row3 = min(row0 + 3, last_row)
        dot0 = dot1 = dot2 = dot3 = zeros
        for i in range(uint64(row3 + 1)):
            k = load_vector(covariances, i * _LANES + first_lane, _HALF_LANES)
            dot0 = multiply_add(k, inverse_cholesky[row0, i], dot0)
            dot1 = multiply_add(k, inverse_cholesky[row1, i], dot1)
            dot2 = multiply_add(k, inverse_cholesky[row2, i], dot2)
            dot3 = multiply_add(k, inverse_cholesky[row3, i], dot3)
        total = total + dot0 * dot0
        total = total + dot1 * dot1 * (row1 - row0)
        total = total + dot2 * dot2 * (row2 - row1)
        total = total + dot3 * dot3 * (row3 - row2)
    store_vector(out, first_lane, total)
