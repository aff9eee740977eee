"""The `.s2d` accessor. Each method imports its implementation late, to keep start-up fast."""

# So that `help` shows the signatures without the names that are imported only for type checking.
from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd
import rioxarray  # noqa: F401  (registers `.rio`, which error messages recommend)
import xarray as xr
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from xspatial2d.model.collection import Models
    from xspatial2d.model.model import Model
    from xspatial2d.neighbourhood.grid import Chunks
    from xspatial2d.raster.overrides import Names, Nodata
    from xspatial2d.samples.labels import Label
    from xspatial2d.soh.result import Heterogeneity


@xr.register_dataset_accessor("s2d")
@xr.register_dataarray_accessor("s2d")
class Accessor:
    """The `.s2d` accessor of every Dataset and DataArray.

    `points` is a GeoDataFrame, or a DataFrame with coordinate columns. Results at samples keep
    their order and index, and are lazy if the rasters are. Maps are always lazy.
    """

    def __init__(self, raster: xr.Dataset | xr.DataArray) -> None:
        self._raster = raster

    def declare(
        self,
        categorical: Names = None,
        circular: Names = None,
        continuous: Names = None,
        nodata: Nodata = None,
    ) -> xr.Dataset:
        """Declare the kind and the nodata values of covariates whose files do not state them.

        Args:
            categorical: The layers of class codes.
            circular: The layers of angles in degrees.
            continuous: The layers of continuous values, even if they have a colour table or flags.
            nodata: The values that mark missing cells: one or several for all layers, or by name,
                as in `{"dem": -9999}`.

        Returns:
            A variable for each covariate, in physical values, with NaN for missing cells.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.assign(wet=ds.moisture // 10).s2d.declare("wet").wet.covariate_kind
        'categorical'
        """
        from xspatial2d.raster.overrides import CovariateOverrides, apply_overrides

        overrides = CovariateOverrides.from_options(categorical, circular, continuous, nodata)
        return apply_overrides(self._raster, overrides)

    def coarsen(self, factor: int) -> xr.Dataset:
        """Aggregate cells lazily: by the mean, the mode for classes, or the circular mean.

        Args:
            factor: The number of cells along each side of an aggregated cell.

        Returns:
            A variable for each covariate.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.coarsen(10).elevation.shape
        (6, 8)
        """
        from xspatial2d.io.resampling import coarsen_raster

        return coarsen_raster(self._raster, factor)

    def fda(self, points: pd.DataFrame) -> xr.DataArray:
        """Extract the first dimension: the value of each covariate at each sample.

        A missing cell takes the nearest valid one within two cells, and the coordinate `filled`
        records it. A polygon takes the mean of its cells. Classes become indicators, and angles
        their sine and cosine.

        Args:
            points: The samples.

        Returns:
            (sample, covariate).

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.fda(points).shape
        (100, 3)
        """
        from xspatial2d.features.xarray_results import extract_cell_values

        return extract_cell_values(self._raster, points)

    def sda(
        self,
        points: pd.DataFrame | None = None,
        b: ArrayLike | None = None,
        tau: ArrayLike | None = None,
        units: str = "km",
        *,
        support: str = "point",
        chunks: Chunks = None,
    ) -> xr.DataArray:
        """Compute quantiles of each covariate in the neighbourhood.

        Args:
            points: The samples. By default, every cell of the grid.
            b: The searching ranges. With samples, the default ends at 10–20% of their extent.
            tau: The quantile levels; by default 0, 0.1, …, 1.
            units: The unit of `b`: "km", "m", or "map" for that of the CRS.
            support: For polygons: "point" at the centroid, or "area" for the mean over their cells.
            chunks: The rows and columns of a chunk of the map, to override the automatic choice.

        Returns:
            (sample, covariate, b, tau), or (covariate, b, tau, y, x).

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.sda(points, b=[0.5, 1]).shape
        (100, 3, 2, 11)
        """
        from xspatial2d.features.xarray_results import extract_neighbourhoods
        from xspatial2d.neighbourhood.statistics import NeighbourhoodQuantiles

        statistic, labels = NeighbourhoodQuantiles.from_options(tau=tau)
        return extract_neighbourhoods(
            self._raster,
            points,
            statistic=statistic,
            labels=labels,
            b=b,
            units=units,
            support=support,
            chunks=chunks,
        )

    def sdo(
        self,
        points: pd.DataFrame | None = None,
        b: ArrayLike | None = None,
        threshold: float = 2,
        min_cells: int = 10,
        units: str = "km",
        *,
        support: str = "point",
        chunks: Chunks = None,
    ) -> xr.DataArray:
        """Compute the strengths of each covariate's high and low outliers in the neighbourhood.

        Args:
            points: The samples. By default, every cell of the grid.
            b: The searching ranges. With samples, the default ends at 10–20% of their extent.
            threshold: A cell is an outlier beyond this many standard deviations.
            min_cells: Neighbourhoods with fewer cells have strength 0.
            units: The unit of `b`: "km", "m", or "map" for that of the CRS.
            support: For polygons: "point" at the centroid, or "area" for the mean over their cells.
            chunks: The rows and columns of a chunk of the map, to override the automatic choice.

        Returns:
            (sample, covariate, b, sign), or (covariate, b, sign, y, x).

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.sdo(b=1).shape
        (3, 1, 2, 60, 80)
        """
        from xspatial2d.features.xarray_results import extract_neighbourhoods
        from xspatial2d.neighbourhood.statistics import OutlierStrengths

        statistic, labels = OutlierStrengths.from_options(threshold=threshold, min_cells=min_cells)
        return extract_neighbourhoods(
            self._raster,
            points,
            statistic=statistic,
            labels=labels,
            b=b,
            units=units,
            support=support,
            chunks=chunks,
        )

    def moments(
        self,
        points: pd.DataFrame | None = None,
        b: ArrayLike | None = None,
        units: str = "km",
        *,
        support: str = "point",
        chunks: Chunks = None,
    ) -> xr.DataArray:
        """Compute the neighbourhood's mean and sample SD. The SD of a single cell is 0.

        Args:
            points: The samples. By default, every cell of the grid.
            b: The searching ranges. With samples, the default ends at 10–20% of their extent.
            units: The unit of `b`: "km", "m", or "map" for that of the CRS.
            support: For polygons: "point" at the centroid, or "area" for the mean over their cells.
            chunks: The rows and columns of a chunk of the map, to override the automatic choice.

        Returns:
            (sample, covariate, b, moment), or (covariate, b, moment, y, x).

        >>> from xspatial2d.datasets import landscape
        >>> ds, points = landscape((60, 80), 100)
        >>> list(ds["moisture"].s2d.moments(points, b=0.5).s2d.to_frame())
        ['moisture_mean_b0.5', 'moisture_sd_b0.5']
        """
        from xspatial2d.features.xarray_results import extract_neighbourhoods
        from xspatial2d.neighbourhood.statistics import Moments

        statistic, labels = Moments.from_options()
        return extract_neighbourhoods(
            self._raster,
            points,
            statistic=statistic,
            labels=labels,
            b=b,
            units=units,
            support=support,
            chunks=chunks,
        )

    def class_shares(
        self,
        points: pd.DataFrame | None = None,
        b: ArrayLike | None = None,
        units: str = "km",
        *,
        classes: Iterable[Label] | None = None,
        support: str = "point",
        chunks: Chunks = None,
    ) -> xr.DataArray:
        """Compute each class's share of the neighbourhood, for the categorical covariates.

        Args:
            points: The samples. By default, every cell of the grid.
            b: The searching ranges. With samples, the default ends at 10–20% of their extent.
            units: The unit of `b`: "km", "m", or "map" for that of the CRS.
            classes: The classes to include. By default those in `flag_values`; a layer that lists
                none is read once to find them.
            support: For polygons: "point" at the centroid, or "area" for the mean over their cells.
            chunks: The rows and columns of a chunk of the map, to override the automatic choice.

        Returns:
            (sample, covariate, b, class), or (covariate, b, class, y, x).

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> wet = (ds.moisture > 25).astype(int).s2d.declare("moisture")
        >>> list(wet.s2d.class_shares(points, b=1).s2d.to_frame())
        ['moisture_b1=0', 'moisture_b1=1']
        """
        from xspatial2d.features.xarray_results import extract_neighbourhoods
        from xspatial2d.neighbourhood.statistics import ClassShares

        return extract_neighbourhoods(
            self._raster,
            points,
            statistic=ClassShares(),
            labels=None if classes is None else list(classes),
            b=b,
            units=units,
            support=support,
            chunks=chunks,
        )

    def fit(
        self,
        points: pd.DataFrame,
        response: str | list[str],
        method: str | Iterable[str] = "auto",
        b: ArrayLike | None = None,
        *,
        units: str = "km",
        transform: str | Mapping[str, str | None] | None = None,
        kind: str | Mapping[str, str | None] | None = None,
        columns: str | Iterable[str] | None = None,
        neighbourhood: str | Iterable[str] | None = None,
        support: str = "point",
        block_size: float | None = None,
        random_state: int | None = 0,
        tau: ArrayLike | None = None,
        threshold: float | None = None,
        min_cells: int | None = None,
        estimator: BaseEstimator | None = None,
        selector: BaseEstimator | None = None,
        trim: float | None = None,
        first_dimension: Literal["raster", "samples"] | None = "raster",
        residuals: Literal["kriging"] | None = None,
    ) -> Model | Models:
        """Fit a model of a response to the covariates at and around the samples.

        An option that `method` does not use is an error, which names the method that does.

        Args:
            points: The samples. If the rasters have an extra dimension, such as `year`, each
                sample reads the date in its column of that name.
            response: The column of `points` to predict, or a list of several.
            method: "auto", the default, is a Gaussian process on covariates, neighbourhoods and
                location. "sda", "sdo", "moments", or several in a list, select among their
                variables for a regressor. Categorical covariates always enter by their shares.
            b: The searching ranges. For "auto" they double from two cells to a quarter of the
                samples' extent; for the others they end at 10–20% of it.
            units: The unit of `b` and `block_size`: "km", "m", or "map" for that of the CRS.
            transform: "log", or for a response with zeros "log1p" or "sqrt", fits and scores on
                that scale; maps return to the response's unit. A dict gives one for each response.
            kind: "classes" or "amount", or a dict by response. By default text, boolean and
                categorical columns are classes, and so is a column of 0 and 1.
            columns: Predictors that only the samples have, such as depth or variety.
            neighbourhood: The covariates to compute neighbourhoods of. The others enter by their
                first dimension alone.
            support: For polygons: "point" at the centroid, or "area" for the mean over their cells.
            block_size: The side of the blocks for stability selection and, by default, validation.
            random_state: The seed of every random step. Results are the same on any scheduler.
            tau: The quantile levels; by default 0, 0.1, …, 1, or for "auto" 0.1, 0.5 and 0.9.
            threshold: A cell is an outlier beyond this many standard deviations; by default 2.
            min_cells: Neighbourhoods with fewer cells have no outliers; by default 10.
            estimator: Any scikit-learn regressor or classifier. By default a Gaussian process for
                "auto", and a forest of 500 trees for the other methods.
            selector: Any scikit-learn selector. By default `CorrelationSelector` for SDA, and
                `StabilitySelector` for SDO.
            trim: Drop training samples more than this many SD from the mean response.
            first_dimension: The source of the covariates at the samples: the "raster", or the
                columns of the "samples". None excludes them from the model.
            residuals: "kriging" adds ordinary kriging of the residuals.

        Returns:
            The `Model`, which predicts, validates itself and can be saved, or for a list `Models`.

        >>> from xspatial2d.datasets import landscape
        >>> ds, points = landscape((60, 80), 100)
        >>> ds.s2d.fit(points, "carbon").predict(ds).shape
        (60, 80)
        """
        from xspatial2d.model.fitting import build_config, choose_statistics, fit_models

        config = build_config(
            method=method,
            estimator=estimator,
            selector=selector,
            trim=trim,
            first_dimension=first_dimension,
            residuals=residuals,
            block_size=block_size,
            random_state=random_state,
        )
        return fit_models(
            self._raster,
            points,
            response,
            config=config,
            statistics=choose_statistics(config, tau=tau, threshold=threshold, min_cells=min_cells),
            b=b,
            units=units,
            transform=transform,
            kind=kind,
            columns=columns,
            neighbourhood=neighbourhood,
            support=support,
        )

    def soh(
        self,
        points: pd.DataFrame,
        response: str,
        b: ArrayLike | None = None,
        *,
        units: str = "km",
        threshold: float = 2,
        min_cells: int = 10,
        transform: str | None = None,
        categories: Mapping[str, Iterable[str]] | None = None,
        first_dimension: str = "raster",
        support: str = "point",
        block_size: float | None = None,
        n_splits: int = 5,
        n_shuffles: int = 20,
        check_all: bool = False,
        random_state: int | None = 0,
    ) -> Heterogeneity:
        """Measure the heterogeneity that covariates and their outlier patterns explain.

        Args:
            points: The samples.
            response: The column of `points` to explain.
            b: The searching ranges. By default they end at 10–20% of the samples' extent.
            units: The unit of `b`: "km", "m", or "map" for that of the CRS.
            threshold: A cell is an outlier beyond this many standard deviations.
            min_cells: Neighbourhoods with fewer cells have strength 0.
            transform: "log", "log1p" or "sqrt", to work on that scale.
            categories: Named groups of covariates, which get separate rows in the tables.
            first_dimension: The source of the covariates at the samples: the "raster", or the
                columns of the "samples".
            support: For polygons: "point" at the centroid, or "area" for the mean over their cells.
            block_size: The side of the blocks that `pd_heldout` leaves out.
            n_splits: The number of folds of those blocks.
            n_shuffles: The number of permutations for `pd_null`.
            check_all: Also compute `pd_null` and `pd_heldout` for the interactions, ranges and
                thresholds.
            random_state: The seed of every random step.

        Returns:
            The tables, and a `verdict`.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
        >>> soh.overall.index.tolist()
        ['A1', 'A2', 'A3']
        """
        from xspatial2d.soh.analysis import analyse_heterogeneity

        return analyse_heterogeneity(
            self._raster,
            points,
            response,
            b=b,
            units=units,
            threshold=threshold,
            min_cells=min_cells,
            transform=transform,
            categories=categories,
            first_dimension=first_dimension,
            support=support,
            block_size=block_size,
            n_splits=n_splits,
            n_shuffles=n_shuffles,
            check_all=check_all,
            random_state=random_state,
        )

    def to_frame(self) -> pd.DataFrame:
        """Convert a result to a wide table.

        Returns:
            A row for each sample or cell, and columns such as `Elevation_b5t0.7`.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> list(ds["moisture"].s2d.sda(points, b=1, tau=0.9).s2d.to_frame())
        ['moisture_b1t0.9']
        """
        from xspatial2d.neighbourhood.names import to_frame

        return to_frame(self._raster)

    def to_geotiff(
        self,
        path: str | PathLike[str],
        overwrite: bool = False,  # noqa: FBT001, FBT002  (documented as positional)
        storage_options: Mapping[str, object] | None = None,
    ) -> Path | str:
        """Stream to a Cloud Optimized GeoTIFF with a named band for each variable.

        The write is atomic.

        Args:
            path: A path, or an fsspec URL.
            overwrite: Replace a file that exists.
            storage_options: Options for fsspec, such as the credentials for a bucket.

        Returns:
            The `Path` of a local file, or else the URL.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.to_geotiff("layers.tif").name
        'layers.tif'
        """
        from xspatial2d.io.geotiff import to_geotiff

        return to_geotiff(self._raster, path, overwrite=overwrite, storage_options=storage_options)

    def to_zarr(
        self,
        store: str | PathLike[str],
        overwrite: bool = False,  # noqa: FBT001, FBT002  (documented as positional)
        storage_options: Mapping[str, object] | None = None,
    ) -> str:
        """Write a Zarr store, in parallel from the workers. The write is atomic.

        Args:
            store: A path, or an fsspec URL.
            overwrite: Replace a Zarr store that exists, and nothing else.
            storage_options: Options for fsspec, such as the credentials for a bucket.

        Returns:
            The store's path or URL.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.to_zarr("layers.zarr")
        'layers.zarr'
        """
        from xspatial2d.io.zarr_store import to_zarr

        return to_zarr(self._raster, store, overwrite=overwrite, storage_options=storage_options)
