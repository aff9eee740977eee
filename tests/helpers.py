"""Factories for small rasters and samples, and other utilities that tests share."""

import itertools
import multiprocessing
import time
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dask
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import RandomForestRegressor

import xspatial2d as s2d
from tests.reference_data import DATA as DATA

# The EPSG code of UTM zone 50S.
UTM = 32750
# The ways in which a user may open a raster file.
OPENERS = {
    "rioxarray": rioxarray.open_rasterio,
    "masked": partial(rioxarray.open_rasterio, masked=True),
    "scaled": partial(rioxarray.open_rasterio, mask_and_scale=True),
    "chunked": partial(rioxarray.open_rasterio, chunks=7),
    "variables": partial(rioxarray.open_rasterio, band_as_variable=True),
    "xarray": partial(xr.open_dataset, engine="rasterio"),
    "open_covariates": s2d.open_covariates,
}


def make_raster(values, crs=UTM, corner=(500_000, 7_000_000), cell=(100, 100), name="v"):
    """Return a north-up (y, x) DataArray. `corner` is the north-west, `cell` is (width, height)."""
    values = np.asarray(values) if isinstance(values, list) else values
    coords = {
        "y": corner[1] - cell[1] * (np.arange(values.shape[0]) + 0.5),
        "x": corner[0] + cell[0] * (np.arange(values.shape[1]) + 0.5),
    }
    array = xr.DataArray(values, coords, ("y", "x"), name)
    return array if crs is None else array.rio.write_crs(crs)


def generate_noise(shape=(23, 31), seed=0, dtype="f8"):
    """Return standard normal values."""
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def make_heavy_tailed_rasters(shape):
    """Return covariates a, b and c, drawn from Student's t so that they have many outliers."""
    rasters = {
        name: make_raster(np.random.default_rng(seed).standard_t(3, shape))
        for seed, name in enumerate("abc")
    }
    return xr.Dataset(rasters)


def make_smooth_field(seed, width=6, shape=(150, 150), roughness=0.0, **raster_options):
    """Return a unit-variance field smoothed over `width` cells, plus noise of SD `roughness`."""
    smooth = gaussian_filter(generate_noise(shape, seed), width)
    values = smooth / smooth.std() + roughness * generate_noise(shape, seed + 100)
    return make_raster(values, **raster_options)


def read_at_points(source, samples):
    """Return the cell values of the first covariate of `source`, (sample,)."""
    return source.s2d.fda(samples).values[:, 0]


def make_points(x, y, crs=UTM, index=None, **columns):
    geometry = gpd.points_from_xy(np.atleast_1d(x), np.atleast_1d(y))
    return gpd.GeoDataFrame(columns, index=index, geometry=geometry, crs=crs)


def make_random_points(source, count=12, seed=0):
    """Return `count` points, uniform between the outermost cell centres of `source`."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(source.x.values.min(), source.x.values.max(), count)
    y = rng.uniform(source.y.values.min(), source.y.values.max(), count)
    return make_points(x, y, source.rio.crs)


def make_centre_points(source):
    """Return a point at each cell centre of `source`, in row-major order."""
    x, y = np.meshgrid(source.x, source.y)
    return make_points(x.ravel(), y.ravel(), source.rio.crs)


def read_cells(source):
    """Return the decoded cells, (covariate, y, x), through a range that contains a single cell."""
    minima = source.s2d.sda(b=1e-9, tau=0, units="map")
    return minima.values.reshape(-1, *minima.shape[-2:])


def retry_with_hint(function, keyword):
    """Assert that `function()` raises, then call it with the `keyword` that the error suggests."""
    with pytest.raises(s2d.InputError) as error_info:
        function()
    hints = error_info.value.hints
    values = [hint.value for hint in hints if hint.name == keyword and hint.value is not ...]
    assert values, error_info.value
    return function(**{keyword: values[0]})


def make_sklearn_forest(tree_count=30):
    return RandomForestRegressor(tree_count, max_features=1 / 3, min_samples_split=6)


def write_tiff(path, bands, crs=UTM, corner=(500_000, 7_000_000), cell=(100, 100), **options):
    """Write `bands`, (y, x) or (band, y, x), with rasterio only, and return `path`.

    `options` go to `rasterio.open`, except dataset properties, which are set after creation.
    """
    bands = np.asarray(bands).reshape(-1, *np.shape(bands)[-2:])
    properties = {key: options.pop(key, None) for key in ("scales", "offsets", "descriptions")}
    options.setdefault("transform", rasterio.Affine(cell[0], 0, corner[0], 0, -cell[1], corner[1]))
    count, height, width = bands.shape
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=width,
        height=height,
        count=count,
        crs=None if crs is None else f"EPSG:{crs}",
        dtype=bands.dtype,
        **options,
    ) as file:
        file.write(bands)
        for key, value in properties.items():
            if value is not None:
                setattr(file, key, value)
    return path


def forbid_computing():
    """Return a context in which computing a Dask graph fails the test."""

    def raise_on_compute(*args, **kwargs):
        raise AssertionError("A Dask graph was computed.")

    return dask.config.set(scheduler=raise_on_compute)


class CountingArray:
    """A lazy 2-D array of any `shape`. `reads` lists the number of cells in each read."""

    ndim = 2
    dtype = np.dtype("f4")

    def __init__(self, shape):
        self.shape = shape
        self.reads = []

    def __getitem__(self, key):
        row_slice, column_slice = key
        rows = np.arange(*row_slice.indices(self.shape[0]))
        columns = np.arange(*column_slice.indices(self.shape[1]))
        self.reads.append(len(rows) * len(columns))
        return ((rows[:, None] * 7 + columns * 13) % 101).astype("f4")


class _RangeRequestHandler(SimpleHTTPRequestHandler):
    """A file handler that supports the `Range` header. See `serve_directory`."""

    def do_HEAD(self):
        if not self._is_authorised():
            return self.send_error(HTTPStatus.FORBIDDEN)
        return super().do_HEAD()

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        if not self._is_authorised():
            return self.send_error(HTTPStatus.FORBIDDEN)
        if not path.is_file():
            return self.send_error(HTTPStatus.NOT_FOUND)
        if path.name == self.server.flaky_name and next(self.server.flaky_counter) % 2 == 0:
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
        body = path.read_bytes()
        byte_range = self.headers.get("Range")
        self.send_response(HTTPStatus.PARTIAL_CONTENT if byte_range else HTTPStatus.OK)
        if byte_range:
            first_text, _, last_text = byte_range.removeprefix("bytes=").partition("-")
            first = int(first_text)
            last = min(int(last_text or len(body)), len(body) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.server.body_sizes.append(len(body))
        return self.wfile.write(body)

    def log_message(self, *args):
        pass

    def _is_authorised(self):
        header_token = self.headers.get("Authorization")
        query_token = self.path.partition("=")[2]
        return self.server.token is None or self.server.token in (header_token, query_token)


def _run_server(*, directory, connection, body_sizes, token, flaky_name):
    handler = partial(_RangeRequestHandler, directory=directory)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.body_sizes = body_sizes
    server.token = token
    server.flaky_name = flaky_name
    server.flaky_counter = itertools.count()
    connection.send(server.server_port)
    server.serve_forever()


@contextmanager
def serve_directory(directory, token=None, flaky_name=None):
    """Serve `directory` on loopback. Yield its URL, and a list of the response body sizes.

    With `token`, a request must have it in its `Authorization` header or query. Every second
    request for the file named `flaky_name` fails with status 503. The server runs in a separate
    process, because GDAL holds the GIL during some requests.
    """
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager:
        body_sizes = manager.list()
        parent_connection, child_connection = context.Pipe()
        server_options = {
            "directory": str(directory),
            "connection": child_connection,
            "body_sizes": body_sizes,
            "token": token,
            "flaky_name": flaky_name,
        }
        process = context.Process(target=_run_server, kwargs=server_options, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{parent_connection.recv()}", body_sizes
        finally:
            process.kill()
            process.join()


def wait_until(condition, timeout=60):
    """Poll `condition()` until it is true, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met in {timeout} s"
        time.sleep(0.05)
