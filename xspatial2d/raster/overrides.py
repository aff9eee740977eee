"""The kinds and nodata values that the user declares, which override a layer's attributes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from xspatial2d.arguments import check_known_names, find_duplicates, parse_names
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.raster.covariates import Covariate, list_covariates
from xspatial2d.raster.encoding import NODATA_ATTRIBUTES, get_finite_numbers, get_stored_dtype
from xspatial2d.raster.georeference import (
    Spatial,
    build_spatial_coords,
    get_grid,
    get_spatial_dims,
    normalise_coordinates,
)
from xspatial2d.raster.tags import CATEGORICAL, CIRCULAR, CONTINUOUS, KIND

type Names = str | Iterable[str] | None
type Nodata = float | Iterable[float] | Mapping[str, float | Iterable[float]] | None


@dataclass(frozen=True, kw_only=True)
class CovariateOverrides:
    """Kinds and nodata values by covariate name. The nodata values under None apply to all."""

    kinds: dict[str, str] = field(default_factory=dict)
    nodata: dict[str | None, tuple[float, ...]] = field(default_factory=dict)

    @classmethod
    def from_options(
        cls, categorical: Names, circular: Names, continuous: Names, nodata: Nodata
    ) -> CovariateOverrides:
        """Parse the keyword arguments of `open_covariates` and `declare`."""
        names_by_kind = {CATEGORICAL: categorical, CIRCULAR: circular, CONTINUOUS: continuous}
        pairs = [
            (name, kind)
            for kind, names in names_by_kind.items()
            for name in dict.fromkeys(parse_names(names))
        ]
        conflicts = find_duplicates(name for name, _ in pairs)
        if conflicts:
            raise InputError(
                t"{format_list(conflicts)} cannot have two kinds. Name each covariate in only one "
                t"of {Option('categorical')}, {Option('circular')} and {Option('continuous')}."
            )
        nodata_items = nodata.items() if isinstance(nodata, Mapping) else [(None, nodata)]
        nodata_by_name = {
            name: _parse_nodata(values) for name, values in nodata_items if values is not None
        }
        return cls(kinds=dict(pairs), nodata=nodata_by_name)

    def check_names(self, names: Iterable[Hashable]) -> None:
        """Raise `InputError` if an override names a covariate that is not in `names`."""
        check_known_names("covariate", [*self.kinds, *filter(None, self.nodata)], names)

    def decode_raster(self, raster: Spatial) -> xr.Dataset:
        """Return a Dataset with one variable for each covariate, in physical values."""
        raster = normalise_coordinates(raster)
        variables = {
            covariate.name: self._override_covariate(covariate).decode_band()
            for covariate in list_covariates(raster)
        }
        return _build_dataset(raster, variables)

    def _override_covariate(self, covariate: Covariate) -> Covariate:
        name = covariate.name
        variable = covariate.variable
        attrs = dict(covariate.attrs)
        if name in self.kinds:
            attrs[KIND] = self.kinds[name]
            if covariate.is_text and attrs[KIND] != CATEGORICAL:
                raise InputError(f"{name!r} contains text, so it can only be categorical.")
            if variable.dtype.kind == "b":
                variable = variable.astype(np.uint8)
                attrs = {KIND: attrs[KIND]}
        if name in self.nodata and covariate.is_computed:
            # The declared values replace the inherited ones, which may be stale.
            attrs = {key: value for key, value in attrs.items() if key not in NODATA_ATTRIBUTES}
        covariate = replace(covariate, variable=variable, attrs=attrs)
        nodata_values = (*self.nodata.get(None, ()), *self.nodata.get(name, ()))
        if variable.dtype.kind not in "iuf" or not nodata_values:
            return covariate
        physical_values = tuple(_convert_to_physical(covariate, value) for value in nodata_values)
        return replace(covariate, nodata_values=physical_values)


def apply_overrides(raster: Spatial, overrides: CovariateOverrides) -> xr.Dataset:
    """Decode `raster` with `overrides`, all of which must name one of its covariates."""
    decoded = overrides.decode_raster(raster)
    overrides.check_names(decoded.data_vars)
    return decoded


def split_bands(raster: Spatial) -> xr.Dataset:
    """Return a Dataset with one variable for each covariate, with its values as stored."""
    raster = normalise_coordinates(raster)
    variables = {covariate.name: covariate.select_band() for covariate in list_covariates(raster)}
    return _build_dataset(raster, variables)


def _build_dataset(raster: Spatial, variables: dict[str, xr.Variable]) -> xr.Dataset:
    """Return `variables` as a Dataset on the grid of `raster`."""
    for variable in variables.values():
        variable.attrs.pop("grid_mapping", None)
        variable.encoding = variable.encoding | {"grid_mapping": "spatial_ref"}
    y_dim, x_dim = get_spatial_dims(raster)
    dims = {dim for variable in variables.values() for dim in variable.dims}
    coords = {dim: raster[dim].variable for dim in dims if dim in raster.coords}
    coords |= build_spatial_coords(get_grid(raster), raster[y_dim].variable, raster[x_dim].variable)
    return xr.Dataset(variables, coords)


def _parse_nodata(nodata: object) -> tuple[float, ...]:
    values = np.asarray(list(nodata) if isinstance(nodata, set | range) else nodata)
    if values.dtype.kind not in "iuf":
        raise InputError(
            t"nodata must be numeric; got {nodata!r}. Pass it as in "
            t"{Option('nodata', {'dem': -9999})}."
        )
    return get_finite_numbers(values)


def _convert_to_physical(covariate: Covariate, nodata: float) -> float:
    """Return a declared `nodata` value as a physical value.

    It is one already, unless no stored integer scales to it: then it is the stored integer.
    """
    stored_dtype = get_stored_dtype(covariate.variable)
    if stored_dtype.kind not in "iu":
        return nodata
    stored_limits = np.iinfo(stored_dtype)
    *physical_limits, scaled_nodata = covariate.encoding.convert_stored_codes(
        covariate.variable, (stored_limits.min - 1, stored_limits.max + 1, nodata)
    )
    return nodata if min(physical_limits) < nodata < max(physical_limits) else scaled_nodata
