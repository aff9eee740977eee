"""Brute-force implementations of the definitions. They share no code with the package."""

import itertools

import numpy as np
import pyproj

# The Earth's equatorial radius, in metres.
RADIUS = 6_378_137.0
# A value within this relative distance of a range or a threshold counts as equal to it.
_TOLERANCE = 1e-9


def compute_distances(raster, x, y, units):
    """Return the distance from (`x`, `y`) to each cell centre of a (y, x) DataArray."""
    xs, ys = np.meshgrid(raster.x.values.astype(float), raster.y.values.astype(float))
    if units == "map":
        return np.hypot(xs - x, ys - y)
    crs = pyproj.CRS(raster.rio.crs)
    metres_per_unit = {"km": 1000, "m": 1}[units]
    # These projections distort distances too much for planar geometry.
    if crs.to_epsg() in (3857, 6933):
        to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
        xs, ys = to_degrees(xs, ys)
        x, y = to_degrees(x, y)
    elif not crs.is_geographic:
        return np.hypot(xs - x, ys - y) * crs.axis_info[0].unit_conversion_factor / metres_per_unit
    return compute_haversine(x, y, xs, ys) / metres_per_unit


def compute_haversine(x, y, xs, ys):
    """Return the great-circle distances, in metres, between points in degrees."""
    xs, ys, x, y = map(np.radians, (xs, ys, x, y))
    haversine = np.sin((ys - y) / 2) ** 2 + np.cos(y) * np.cos(ys) * np.sin((xs - x) / 2) ** 2
    return 2 * RADIUS * np.arcsin(np.sqrt(np.minimum(haversine, 1)))


def get_neighbourhood(raster, x, y, b, units):
    """Return the valid cells strictly closer than `b` to the point, and the one containing it."""
    is_inside = compute_distances(raster, x, y, units) < b * (1 - _TOLERANCE)
    dx = np.abs(raster.x.values - x)
    dy = np.abs(raster.y.values - y)
    cell_width = abs(np.diff(raster.x.values)[0])
    cell_height = abs(np.diff(raster.y.values)[0])
    if dx.min() < cell_width / 2 and dy.min() < cell_height / 2:
        is_inside[dy.argmin(), dx.argmin()] = True
    values = raster.values[is_inside].astype(np.float64)
    return values[np.isfinite(values) & (values != raster.attrs.get("_FillValue", np.nan))]


def compute_quantiles(values, tau):
    if len(values) == 0:
        return np.full(len(tau), np.nan)
    return np.quantile(values, tau)


def compute_strengths(values, threshold=2, min_cells=10):
    """Return the sums of the z-scores above `threshold` and below `-threshold`."""
    if len(values) == 0:
        return np.array([np.nan, np.nan])
    if len(values) < min_cells or values.min() == values.max():
        return np.zeros(2)
    z = (values - values.mean()) / values.std(ddof=1)
    limit = threshold * (1 + _TOLERANCE)
    return np.array([z[z > limit].sum(), z[z < -limit].sum()])


def compute_moments(values):
    """Return the mean and the sample standard deviation, which is 0 for a single value."""
    if len(values) == 0:
        return np.array([np.nan, np.nan])
    return np.array([values.mean(), values.std(ddof=1) if len(values) > 1 else 0])


def compute_shares(values, classes):
    if len(values) == 0:
        return np.full(len(classes), np.nan)
    return np.array([np.mean(values == code) for code in classes])


def compute_vif(matrix):
    """Return the VIF of each column of `matrix` (sample, feature), by regression on the others."""
    factors = []
    for column in range(matrix.shape[1]):
        target = matrix[:, column]
        design = np.column_stack([np.ones(len(matrix)), np.delete(matrix, column, axis=1)])
        residuals = target - design @ np.linalg.lstsq(design, target, rcond=None)[0]
        factors.append(target.var() / max(residuals.var(), 1e-300))
    return np.array(factors)


def select_by_correlation(table, response, max_vif=10):
    """Return the columns of `table` that SDA selects, within each covariate and then overall."""
    values = table.to_numpy()
    names = list(table.columns)

    def select_greedily(columns):
        correlations = [round(abs(np.corrcoef(values[:, i], response)[0, 1]), 12) for i in columns]
        selected = []
        # The strongest correlation comes first, and a tie goes to the later column.
        for index in sorted(range(len(columns)), key=lambda i: (-correlations[i], -i)):
            if compute_vif(values[:, [*selected, columns[index]]]).max() <= max_vif:
                selected.append(columns[index])
        return selected

    columns_by_covariate = {}
    for column, name in enumerate(names):
        if np.ptp(values[:, column]) > 0:
            columns_by_covariate.setdefault(name.rpartition("_b")[0], []).append(column)
    shortlist = []
    for columns in columns_by_covariate.values():
        shortlist += select_greedily(columns)
    return [names[column] for column in select_greedily(shortlist)]


def find_nearest_neighbours(x, y, response, k, geographic=False):  # noqa: FBT002
    """Return the (sample, k) indices of the neighbours. Ties go by x, then y, then `response`."""
    if geographic:
        distances = compute_haversine(x[:, None], y[:, None], x, y)
    else:
        distances = np.hypot(x[:, None] - x, y[:, None] - y)
    distances = np.vectorize(lambda value: float(f"{value:.8g}"))(distances)
    np.fill_diagonal(distances, np.inf)
    return np.array([np.lexsort((response, y, x, row))[:k] for row in distances])


def compute_moran(values, neighbours):
    """Return Moran's I, with equal weights for the (sample, k) `neighbours`."""
    z = values - values.mean()
    return z @ z[neighbours].mean(axis=1) / (z @ z)


def compute_geocomplexity(values, neighbours):
    """Return the geocomplexity of each sample, for the (sample, k) `neighbours`."""
    z = (values - values.mean()) / values.std(ddof=1)
    k = neighbours.shape[1]
    complexities = []
    for i, adjacent in enumerate(neighbours):
        common_neighbours = [np.intersect1d(adjacent, neighbours[j]) for j in adjacent]
        means = np.array([z[common].mean() if len(common) else 0 for common in common_neighbours])
        complexities.append(-z[i] * z[adjacent].sum() / k**2 - z[adjacent] @ means / k**3)
    return np.array(complexities)


def compute_leaf_weights(forest, training, rows):
    """Return Meinshausen's weights, (row, training sample), for the feature matrix `rows`."""
    is_same_leaf = forest.apply(rows)[:, None, :] == forest.apply(training)[None, :, :]
    return (is_same_leaf / is_same_leaf.sum(axis=1, keepdims=True)).mean(axis=2)


def compute_block_means(raster, factor):
    """Halve a (y, x) DataArray until its blocks are `factor` cells wide, aligned to the origin.

    Return the means, and the (height, width) of a block.
    """
    means = raster.to_series()
    size = np.abs([raster[dim].diff(dim).mean() for dim in "yx"])
    for _ in range(int(np.log2(factor))):
        size = size * 2
        centres = [
            (np.floor(means.index.get_level_values(axis) / size[axis]) + 0.5) * size[axis]
            for axis in range(2)
        ]
        means = means.groupby(centres).mean()
    return means.rename_axis(["y", "x"]).to_xarray().rio.write_crs(raster.rio.crs), size


def compute_on_blocks(blocks, size, x, y, b, units, statistic):
    """Interpolate `statistic` of the `blocks` within `b`, from the four centres around a point."""
    height, width = size
    rows = np.flatnonzero(abs(blocks.y - y) < height)
    columns = np.flatnonzero(abs(blocks.x - x) < width)
    weighted_sum = 0
    weight_sum = 0
    for row, column in itertools.product(rows, columns):
        block = blocks[row, column]
        if not np.isfinite(block):
            continue
        centre_x = float(block.x)
        centre_y = float(block.y)
        weight = (1 - abs(centre_x - x) / width) * (1 - abs(centre_y - y) / height)
        distances = compute_distances(blocks, centre_x, centre_y, units)
        neighbourhood = blocks.values[distances < b * (1 - _TOLERANCE)]
        weighted_sum += weight * statistic(neighbourhood[np.isfinite(neighbourhood)])
        weight_sum += weight
    return weighted_sum / weight_sum


def compute_covariance(group_offsets, term_variances, constant, left_points, right_points):
    """Return the Gaussian process covariance matrix between two (point, coordinate) arrays.

    Each group of coordinates has a row of `term_variances`: a linear term, then an exponential
    and a Matérn 3/2 term for each scale. Each length scale is a quarter of the previous one.
    """
    covariance = np.full((len(left_points), len(right_points)), constant, float)
    groups = zip(itertools.pairwise(group_offsets), term_variances.astype(float), strict=True)
    for (start, stop), variances in groups:
        u = left_points[:, start:stop].astype(float)
        v = right_points[:, start:stop].astype(float)
        covariance += variances[0] * u @ v.T
        for scale, (exponential, matern) in enumerate(variances[1:].reshape(-1, 2)):
            distance = 4**scale * np.linalg.norm(u[:, None] - v, axis=2)
            covariance += (exponential + matern * (1 + distance)) * np.exp(-distance)
    return covariance
