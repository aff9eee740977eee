"""The normalised form of a raster: a grid, and two-dimensional layers that read any window."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyproj
import xarray as xr
from numpy.typing import ArrayLike

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.geometry.crs import parse_crs, transform_coordinates
from xspatial2d.geometry.grid import Grid
from xspatial2d.raster.covariates import (
    Covariate,
    check_distinct_covariates,
    list_covariates,
    normalise_class_code,
)
from xspatial2d.raster.encoding import Attributes, ValueEncoding
from xspatial2d.raster.georeference import (
    Spatial,
    build_spatial_coords,
    get_grid,
    get_spatial_dims,
    normalise_coordinates,
)
from xspatial2d.raster.tags import (
    CATEGORICAL,
    CIRCULAR,
    CONTINUOUS,
    NATIVE_CELL_AREA,
    NATIVE_CELL_CRS,
)
from xspatial2d.runtime.graph import get_source_files, get_window_source

# The text of a class in a text layer, or its code in a numeric one.
type ClassLabel = str | float

_KEYWORD_BY_KIND = {CONTINUOUS: "continuous", CATEGORICAL: "categorical", CIRCULAR: "circular"}


@dataclass(frozen=True, kw_only=True)
class WindowDecoder:
    """Selects a window of a source array, or of one of its chunks, and decodes its values.

    Attributes:
        axes: For each axis of the source, "y", "x", or the index of this plane along it.
        checks: Callables that raise `InputError` for implausible physical values.
        trig_function: `np.sin` or `np.cos` for a layer of angles in degrees.
    """

    axes: tuple[int | str, ...]
    encoding: ValueEncoding
    checks: tuple[Callable[[Array], None], ...] = ()
    trig_function: np.ufunc | None = None

    def build_index(self, rows: slice, columns: slice) -> tuple[int | slice, ...]:
        """Return the index of a window in the source array."""
        slices = {"y": rows, "x": columns}
        return tuple(slices[axis] if isinstance(axis, str) else int(axis) for axis in self.axes)

    def decode_window(self, stored: ArrayLike) -> Array:
        """Return the physical values, with shape (y, x), of a window of the source array."""
        values = self.encoding.decode_values(np.asarray(stored))
        for check in self.checks:
            check(values)
        values = self.apply_trig_function(values)
        return values.T if self.axes.index("x") < self.axes.index("y") else values

    def apply_trig_function(self, values: Array) -> Array:
        if self.trig_function is None:
            return values
        return self.trig_function(np.radians(values % 360, dtype=np.float64)).astype(values.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """One (y, x) plane of one covariate.

    Attributes:
        source: A NumPy array, a Dask array, or a lazy array that reads any slice from a file.
        chunks: The largest chunk size along y and x, or None if the covariate is not chunked.
        classes: The code of each known class label, or None unless the layer is categorical.
        cells_per_native_cell: The number of cells in one cell before resampling, at least 1.
        files: The files that `source` reads.
    """

    name: str
    source: Any
    decoder: WindowDecoder
    chunks: tuple[int, int] | None
    classes: dict[Any, float] | None
    cells_per_native_cell: float
    files: Sequence[str]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.decoder.encoding.dtype

    def get_class_code(self, label: ClassLabel) -> float:
        """Return the code of a class. An unlisted label gives its value, or NaN for text."""
        default = np.nan if isinstance(label, str) else float(label)
        return (self.classes or {}).get(label, default)


@dataclass(frozen=True, eq=False, kw_only=True)
class RasterStack:
    """The layers of all covariates on one grid.

    A circular covariate has two layer names, `<name>_sin` and `<name>_cos`.

    Attributes:
        planes: By layer name, one layer for each combination of the labels of `extra_dims`.
        extra_dims: The labels of each dimension other than y, x and the band.
        source_covariates: The covariate name of each layer name.
        kinds: The kinds, by covariate name.
        covariates: The covariates, by name.
    """

    grid: Grid
    y: xr.Variable
    x: xr.Variable
    planes: dict[str, list[Layer]]
    extra_dims: dict[Hashable, xr.Variable]
    source_covariates: dict[str, str]
    kinds: Mapping[str, str]
    covariates: Mapping[str, Covariate]

    @property
    def is_lazy(self) -> bool:
        return any(planes[0].chunks for planes in self.planes.values())

    @property
    def dims(self) -> tuple[Hashable, Hashable]:
        return self.y.dims[0], self.x.dims[0]

    @property
    def coords(self) -> dict[Hashable, xr.Variable]:
        return build_spatial_coords(self.grid, self.y, self.x)

    def get_layers(self, time_dim: str | None = None, time_index: int = 0) -> dict[str, Layer]:
        """Return each layer at `time_index`. No covariate may vary except along `time_dim`."""
        other_dims = [
            dim for dim, labels in self.extra_dims.items() if labels.size > 1 and dim != time_dim
        ]
        for name, planes in self.planes.items():
            if other_dims and len({plane.decoder for plane in planes}) > 1:
                dim = other_dims[0]
                raise InputError(
                    f"Covariate {name!r} varies along {dim!r}, but a model needs one map of each "
                    f"covariate. Select or reduce: ds.isel({dim}=0) or ds.mean({dim!r}). For "
                    f"dates, fit with samples that have a column {dim!r}."
                )
        return {name: planes[time_index] for name, planes in self.planes.items()}


def build_raster_stack(raster: Spatial, kinds: Mapping[str, str] | None = None) -> RasterStack:
    """Normalise `raster`. With `kinds`, use only the covariates that it names, as those kinds."""
    if not isinstance(raster, Spatial):
        raise InputError(
            f"Expected an xarray Dataset or DataArray, not {type(raster).__name__}. Open files "
            "with open_covariates(...)."
        )
    raster = normalise_coordinates(raster)
    grid = get_grid(raster)
    y_dim, x_dim = get_spatial_dims(raster)
    covariates = list_covariates(raster)
    if kinds is None:
        kinds = {covariate.name: covariate.kind for covariate in covariates}
    else:
        covariates = _select_covariates(covariates, kinds)
    extra_dims = {
        dim: raster[dim].variable
        for covariate in covariates
        for dim in covariate.variable.dims
        if dim not in (y_dim, x_dim, *covariate.band)
    }
    layer_names = []
    planes = {}
    source_covariates = {}
    for covariate in covariates:
        kind = kinds[covariate.name]
        layers = list(_iterate_planes(covariate, kind, grid, extra_dims))
        components = _split_angles(layers) if kind == CIRCULAR else [layers]
        for component in components:
            name = component[0].name
            layer_names.append(name)
            planes[name] = component
            source_covariates[name] = covariate.name
    check_distinct_covariates(layer_names)
    return RasterStack(
        grid=grid,
        y=raster[y_dim].variable,
        x=raster[x_dim].variable,
        planes=planes,
        extra_dims=extra_dims,
        source_covariates=source_covariates,
        kinds=kinds,
        covariates={covariate.name: covariate for covariate in covariates},
    )


def count_cells_per_native_cell(attrs: Attributes, grid: Grid) -> float:
    """Return the cells of `grid` in one cell of a layer's source file, or 0 if not resampled."""
    if NATIVE_CELL_AREA not in attrs:
        return 0
    cell_area = abs(grid.x.step * grid.y.step)
    if NATIVE_CELL_CRS in attrs:  # The layer may have been reprojected since it was resampled.
        centre_x = grid.x.get_coordinates(np.array([len(grid.x) // 2]))
        centre_y = grid.y.get_coordinates(np.array([len(grid.y) // 2]))
        native_crs = parse_crs(attrs[NATIVE_CELL_CRS])
        cell_area = compute_cell_areas(grid, centre_x, centre_y, native_crs)[0]
    return float(attrs[NATIVE_CELL_AREA]) / cell_area


def compute_cell_areas(grid: Grid, x: Array, y: Array, crs: pyproj.CRS | None) -> Array:
    """Return the area of a cell of `grid` at each location (`x`, `y`), in the unit of `crs`."""
    corner = np.array(transform_coordinates(x, y, grid.crs, crs))
    x_edge = np.array(transform_coordinates(x + grid.x.step, y, grid.crs, crs)) - corner
    y_edge = np.array(transform_coordinates(x, y + grid.y.step, grid.crs, crs)) - corner
    return np.abs(x_edge[0] * y_edge[1] - x_edge[1] * y_edge[0])


def _select_covariates(covariates: list[Covariate], kinds: Mapping[str, str]) -> list[Covariate]:
    """Return the covariates that `kinds` names, after checking that they can have those kinds."""
    by_name = {covariate.name: covariate for covariate in covariates}
    missing_names = [name for name in kinds if name not in by_name]
    if missing_names:
        raise InputError(
            f"The rasters lack the covariate {format_list(missing_names)}; they contain "
            f"{format_list(by_name)}. Add it, or rename a layer with ds.rename(...)."
        )
    for name, kind in kinds.items():
        covariate = by_name[name]
        if covariate.is_text and kind != CATEGORICAL:
            raise InputError(f"Covariate {name!r} contains text here, but the model needs numbers.")
        if covariate.kind not in (kind, CONTINUOUS):
            raise InputError(
                t"Covariate {name!r} is {covariate.kind} here, but was not when the model was "
                t"fitted. If it is the same layer, pass {Option(_KEYWORD_BY_KIND[kind], name)}."
            )
    return [by_name[name] for name in kinds]


def _iterate_planes(
    covariate: Covariate, kind: str, grid: Grid, extra_dims: dict[Hashable, xr.Variable]
) -> Iterator[Layer]:
    """Yield a layer for each combination of the labels of `extra_dims`, in C order."""
    variable = covariate.variable
    y_dim, x_dim = covariate.dims
    classes = None
    checks: tuple[Callable[[Array], None], ...] = ()
    if covariate.is_text:
        source, classes = _encode_text(variable.values)
        encoding = ValueEncoding(name=covariate.name, dtype=source.dtype)
    elif variable.dtype.kind in "biuf":
        source = get_window_source(variable)
        encoding = covariate.encoding
        if kind == CATEGORICAL:
            classes = {normalise_class_code(code): code for code in covariate.classes}
            checks = (covariate.class_validator,)
    else:
        raise InputError(
            f"Covariate {covariate.name!r} has dtype {variable.dtype}, which is neither numeric "
            f"nor text. Convert it, or drop it: ds.drop_vars({covariate.name!r})."
        )
    chunks = None
    if variable.chunks:
        chunks = max(variable.chunksizes[y_dim]), max(variable.chunksizes[x_dim])
    cells_per_native_cell = max(count_cells_per_native_cell(covariate.attrs, grid), 1)
    files = get_source_files(variable)
    for indices in product(*(range(labels.size) for labels in extra_dims.values())):
        axes: dict[Hashable, int | str] = dict(zip(extra_dims, indices, strict=True))
        axes.update({**covariate.band, y_dim: "y", x_dim: "x"})
        decoder = WindowDecoder(
            axes=tuple(axes[dim] for dim in variable.dims), encoding=encoding, checks=checks
        )
        yield Layer(
            name=covariate.name,
            source=source,
            decoder=decoder,
            chunks=chunks,
            classes=classes,
            cells_per_native_cell=cells_per_native_cell,
            files=files,
        )


def _split_angles(layers: list[Layer]) -> list[list[Layer]]:
    """Return the sine layers and the cosine layers of a circular covariate."""
    return [
        [_add_trig_function(layer, function) for layer in layers] for function in (np.sin, np.cos)
    ]


def _add_trig_function(layer: Layer, function: np.ufunc) -> Layer:
    decoder = replace(layer.decoder, trig_function=function)
    return replace(layer, name=f"{layer.name}_{function.__name__}", decoder=decoder)


def _encode_text(cells: Array) -> tuple[Array, dict[Any, float]]:
    """Return float32 codes for text `cells`, with NaN for empty text, and each label's code."""
    text = cells.astype(str) if cells.dtype.kind == "S" else cells
    codes, labels = pd.factorize(pd.Series(text.ravel(), dtype="string").replace("", None))
    encoded = np.where(codes < 0, np.nan, codes).astype(np.float32).reshape(cells.shape)
    return encoded, {label: float(code) for code, label in enumerate(labels)}
