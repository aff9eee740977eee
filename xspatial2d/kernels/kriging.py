"""Local ordinary kriging, with the covariance c(h) = exp(−h / range) at distance h.

For a target's `NEIGHBOUR_COUNT` nearest samples, with values z and covariance matrix C (the nugget
is added to its diagonal), the dual form of the prediction is

    μ + Σᵢ αᵢ c(hᵢ),    μ = 1ᵀC⁻¹z / 1ᵀC⁻¹1,    α = C⁻¹(z − μ).

Adjacent targets usually have the same neighbours, so α and μ are cached for each distinct
neighbour set, and a target then costs one covariance for each neighbour. A system is solved in
order of sample index, so a prediction is independent of the other targets.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.simd import load_vector, store_vector

NEIGHBOUR_COUNT = 32
_DIMENSION_COUNT = 3
_LANES = 8
# The augmented matrix is [C | z | 1], padded to a multiple of the vector width.
_VALUES_COLUMN = NEIGHBOUR_COUNT
_ONES_COLUMN = NEIGHBOUR_COUNT + 1
_COLUMN_COUNT = NEIGHBOUR_COUNT + _LANES


class KrigingData(NamedTuple):
    """The samples and their variogram.

    Attributes:
        coordinates: (sample, 3).
        values: (sample,).
        hash_keys: (sample,). Random uint64 keys. The hash of a set is the XOR of its keys.
        range: The variogram's range, in the unit of `coordinates`.
        nugget: The nugget, as a fraction of the partial sill.
    """

    coordinates: Array
    values: Array
    hash_keys: Array
    range: float
    nugget: float


@kernel
def predict_by_kriging(
    data: KrigingData, targets: Array, batch_size: int, candidate_offsets: Array, candidates: Array
) -> Array:
    """Return the predictions, (target,), at the coordinates `targets` (target, 3).

    The sample indices `candidates[candidate_offsets[i] : candidate_offsets[i + 1]]` must include
    the neighbours of every target in the i-th batch of `batch_size` targets.
    """
    out = np.empty(len(targets))
    size = min(NEIGHBOUR_COUNT, len(data.values))
    # The cache has an entry for each neighbour set of the current batch.
    cached_hashes = np.empty(batch_size, np.uint64)
    cached_neighbours = np.empty((batch_size, size), np.int64)
    cached_solutions = np.empty((batch_size, size + 1))  # α, then μ
    system = np.zeros((size, _COLUMN_COUNT))
    covariances = np.empty((size, size))
    covariance_samples = np.full(size, -1)
    for batch in range(len(candidate_offsets) - 1):
        pool = candidates[candidate_offsets[batch] : candidate_offsets[batch + 1]].copy()
        squared_distances = np.empty(len(pool))
        entry_count = 0
        entry = 0
        for target in range(batch * batch_size, min((batch + 1) * batch_size, len(targets))):
            for i in range(len(pool)):
                squared_distances[i] = _compute_squared_distance(
                    data.coordinates, pool[i], targets, target
                )
            has_changed = _partition_nearest(pool, squared_distances, size)
            if has_changed or entry_count == 0:
                set_hash = uint64(0)
                for i in range(size):
                    set_hash ^= data.hash_keys[pool[i]]
                entry = _find_entry(cached_hashes, entry_count, set_hash)
                if entry < 0:
                    entry = entry_count
                    entry_count += 1
                    cached_hashes[entry] = set_hash
                    _update_covariances(data, pool, covariance_samples, covariances)
                    _fill_system(
                        data,
                        pool=pool,
                        covariances=covariances,
                        neighbours=cached_neighbours[entry],
                        system=system,
                    )
                    _solve_system(system, cached_solutions[entry])
            prediction = cached_solutions[entry, size]
            for i in range(size):
                covariance = _compute_covariance(data, cached_neighbours[entry, i], targets, target)
                prediction += cached_solutions[entry, i] * covariance
            out[target] = prediction
    return out


@inlined
def _compute_squared_distance(left: Array, i: int, right: Array, j: int) -> float:
    """Return |`left[i]` − `right[j]`|²."""
    total = 0.0
    for axis in range(_DIMENSION_COUNT):
        total += (left[uint64(i), axis] - right[uint64(j), axis]) ** 2
    return total


@inlined
def _compute_covariance(data: KrigingData, sample: int, coordinates: Array, index: int) -> float:
    """Return the covariance between `sample` and `coordinates[index]`, without the nugget."""
    distance = np.sqrt(_compute_squared_distance(data.coordinates, sample, coordinates, index))
    return np.exp(-distance / data.range)


@inlined
def _find_entry(hashes: Array, count: int, set_hash: uint64) -> int:
    """Return the last index of `set_hash` in `hashes[:count]`, or −1."""
    entry = count - 1
    while entry >= 0 and hashes[entry] != set_hash:
        entry -= 1
    return entry


@inlined
def _partition_nearest(pool: Array, squared_distances: Array, size: int) -> bool:
    """Swap the `size` nearest samples to the front of `pool`, and return whether any moved.

    `squared_distances` is permuted with `pool`. The lower sample index wins a tie.
    """
    has_changed = False
    while len(pool) > size:
        max_inside = 0.0
        for i in range(size):
            value = squared_distances[i]
            max_inside = value if value > max_inside else max_inside
        min_outside = np.inf
        for i in range(size, len(pool)):
            value = squared_distances[uint64(i)]
            min_outside = value if value < min_outside else min_outside
        if max_inside < min_outside:
            break
        outgoing = -1
        for i in range(size):
            is_farthest = squared_distances[i] == max_inside
            if is_farthest and (outgoing < 0 or pool[i] > pool[outgoing]):
                outgoing = i
        incoming = -1
        for i in range(size, len(pool)):
            is_nearest = squared_distances[uint64(i)] == min_outside
            if is_nearest and (incoming < 0 or pool[i] < pool[incoming]):
                incoming = i
        if max_inside == min_outside and pool[outgoing] < pool[incoming]:
            break
        pool[outgoing], pool[incoming] = pool[incoming], pool[outgoing]
        squared_distances[outgoing] = min_outside
        squared_distances[incoming] = max_inside
        has_changed = True
    return has_changed


@inlined
def _update_covariances(data: KrigingData, pool: Array, samples: Array, covariances: Array) -> None:
    """Update `covariances`, the matrix C of `samples`, to the samples at the front of `pool`.

    Only the rows and columns whose sample has changed are computed. `samples` is updated too.
    """
    for i in range(len(samples)):
        if samples[i] != pool[i]:
            samples[i] = pool[i]
            for j in range(len(samples)):
                covariance = _compute_covariance(data, pool[i], data.coordinates, pool[j])
                covariances[i, j] = covariance
                covariances[j, i] = covariance
            covariances[i, i] += data.nugget


@inlined
def _fill_system(
    data: KrigingData, pool: Array, covariances: Array, neighbours: Array, system: Array
) -> None:
    """Sort the front of `pool` into `neighbours`, and write their [C | z | 1] to `system`.

    Each row of C is written only from the vector that contains its diagonal element.
    """
    size = len(neighbours)
    order = neighbours  # temporarily the indices into `pool`
    for i in range(size):
        rank = 0
        for j in range(size):
            rank += int(pool[j] < pool[i])
        order[rank] = i
    for i in range(size):
        for j in range(i // _LANES * _LANES, size):
            system[i, uint64(j)] = covariances[uint64(order[i]), uint64(order[uint64(j)])]
    for i in range(size):
        neighbours[i] = pool[order[i]]
        system[i, _VALUES_COLUMN] = data.values[neighbours[i]]
        system[i, _ONES_COLUMN] = 1.0


@inlined
def _solve_system(system: Array, solution: Array) -> None:
    """Write α, then μ, to `solution` (neighbour + 1,). `system` is overwritten.

    This is symmetric Gaussian elimination, which needs only the upper triangle. Each vector of a
    row stays in registers while all the rows above are subtracted from it.
    """
    size = len(solution) - 1
    inverse_pivots = solution  # until the back substitution
    numerator = 0.0  # 1ᵀC⁻¹z
    denominator = 0.0  # 1ᵀC⁻¹1
    for i in range(size):
        for column in range(i // _LANES * _LANES, _COLUMN_COUNT, _LANES):
            vector = load_vector(system, i * _COLUMN_COUNT + column, _LANES)
            for k in range(i):
                multiplier = system[k, i] * inverse_pivots[k]
                pivot_vector = load_vector(system, k * _COLUMN_COUNT + column, _LANES)
                vector = vector - pivot_vector * multiplier
            store_vector(system, i * _COLUMN_COUNT + column, vector)
        inverse_pivots[i] = 1 / system[i, i]
        numerator += system[i, _VALUES_COLUMN] * system[i, _ONES_COLUMN] * inverse_pivots[i]
        denominator += system[i, _ONES_COLUMN] ** 2 * inverse_pivots[i]
    mean = numerator / denominator
    solution[size] = mean
    for i in range(size - 1, -1, -1):
        residual = system[i, _VALUES_COLUMN] - mean * system[i, _ONES_COLUMN]
        for j in range(i + 1, size):
            residual -= system[uint64(i), uint64(j)] * solution[uint64(j)]
        solution[i] = inverse_pivots[i] * residual
