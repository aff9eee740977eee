"""Kernels on a k-nearest-neighbour graph, stored as the sample indices `neighbours` (sample, k)."""

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel


@kernel
def fill_neighbours(
    samples: Array, distances: Array, candidates: Array, tolerance: float, out: Array
) -> Array:
    """Write the k nearest other samples of each of `samples` to its row of `out`.

    Args:
        samples: (query,). Sample indices.
        distances: (query, candidate), ascending, with more than k candidates.
        candidates: (query, candidate). The sample indices at those distances, which may include
            the query itself. Ties are sorted by index, in place.
        tolerance: The relative difference within which distances are tied.
        out: (sample, k).

    Returns:
        (query,). Whether the query needs more candidates, because a tie reaches the last one.
    """
    sample_count, k = out.shape
    candidate_count = candidates.shape[1]
    is_incomplete = np.zeros(len(samples), np.bool_)
    for i, sample in enumerate(samples):
        start = 0
        while start <= k:
            max_tied_distance = distances[i, start] * (1 + tolerance)
            stop = start + 1
            while stop < candidate_count and distances[i, stop] <= max_tied_distance:
                _insert_sorted(candidates[i], start, stop)
                stop += 1
            start = stop
        is_incomplete[i] = start == candidate_count and candidate_count < sample_count
        offset = 0
        for j in range(k):
            if candidates[i, j] == sample:
                offset = 1
            out[sample, j] = candidates[i, j + offset]
    return is_incomplete


@inlined
def _insert_sorted(values: Array, start: int, stop: int) -> None:
    """Insert `values[stop]` into the ascending `values[start:stop]`."""
    value = values[stop]
    index = stop
    while index > start and values[index - 1] > value:
        values[index] = values[index - 1]
        index -= 1
    values[index] = value


@kernel
def count_mutual_pairs(neighbours: Array) -> int:
    """Return the number of ordered pairs of samples in which each is a neighbour of the other."""
    sample_count, k = neighbours.shape
    count = 0
    for i in range(sample_count):
        for column in range(k):
            j = uint64(neighbours[i, column])
            for reverse_column in range(k):
                count += int(neighbours[j, reverse_column] == i)
    return count


@kernel
def sum_neighbour_products(neighbours: Array, z: Array) -> float:
    """Return Σᵢ zᵢ · (the mean of z over the neighbours of i), for `z` (sample,)."""
    sample_count, k = neighbours.shape
    total = 0.0
    for i in range(sample_count):
        neighbour_sum = 0.0
        for column in range(k):
            neighbour_sum += z[uint64(neighbours[i, column])]
        total += z[i] * neighbour_sum
    return total / k


@kernel
def compute_geocomplexity(neighbours: Array, z: Array) -> Array:
    """Return the geocomplexity, (sample, field), of the standardised values `z` (sample, field).

        Gᵢ = − zᵢ Σⱼ zⱼ / k² − Σⱼ zⱼ mᵢⱼ / k³

    The sums are over the neighbours j of i, and mᵢⱼ is the mean of z over the neighbours that i and
    j share, or 0 if they share none.
    """
    k = neighbours.shape[1]
    out = np.zeros(z.shape)
    markers = np.full(len(z), -1, np.int32)  # equals i for the neighbours of the current i
    shared = np.empty(k, np.int64)
    for i in range(len(z)):
        for j in neighbours[i]:
            markers[uint64(j)] = i
        for j in neighbours[i]:
            shared_count = 0
            for column in range(k):
                candidate = neighbours[uint64(j), column]
                shared[uint64(shared_count)] = candidate
                shared_count += int(markers[uint64(candidate)] == i)
            for field in range(z.shape[1]):
                total = 0.0
                for index in range(shared_count):
                    total += z[uint64(shared[index]), field]
                mean = total / shared_count if shared_count > 0 else 0.0
                out[i, field] -= z[uint64(j), field] * (z[i, field] / k**2 + mean / k**3)
    return out
