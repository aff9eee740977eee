"""`Model`: the public interface of a fitted model. Each method is one call to a lower package."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypedDict, Unpack

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xspatial2d.arguments import check_choice, parse_count
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list, make_printable
from xspatial2d.estimators.gp.hyperparameters import VARIANCE_SOURCES
from xspatial2d.estimators.sklearn_adapter import find_sklearn_estimator
from xspatial2d.estimators.variogram import Variogram
from xspatial2d.features.table import FeatureTable
from xspatial2d.inspection.feature_labels import tabulate_candidates
from xspatial2d.inspection.importance import compute_importances
from xspatial2d.inspection.partial_dependence import compute_partial_dependence
from xspatial2d.inspection.sensitivity import compute_range_sensitivity
from xspatial2d.io.regions import AreaSource, VectorSource, open_vector_or_mask
from xspatial2d.neighbourhood.grid import Chunks
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.estimator_choice import get_estimator_name
from xspatial2d.pipeline.training import FittedPipeline, fit_pipeline
from xspatial2d.prediction.applicability import Applicability, split_applicability
from xspatial2d.prediction.block_kriging import ErrorModel
from xspatial2d.prediction.context import PredictionContext, ScenarioValues
from xspatial2d.prediction.drivers import subsample_map_coordinates
from xspatial2d.prediction.feature_maps import map_features
from xspatial2d.prediction.outputs import LabelledOutput, StatisticName, parse_output
from xspatial2d.prediction.predict import predict_outputs
from xspatial2d.prediction.zonal import summarise_districts
from xspatial2d.raster.georeference import Spatial
from xspatial2d.samples.polygons import parse_polygon_frame
from xspatial2d.samples.response import Response
from xspatial2d.serialization.files import write_models
from xspatial2d.serialization.schema import StoredModel
from xspatial2d.stats.metrics import check_variation
from xspatial2d.storage.paths import PathArgument, StorageOptions, StoragePath
from xspatial2d.units import SQUARE_METRES
from xspatial2d.validation.cross_validation import cross_validate, validate_on_test_set
from xspatial2d.validation.error_model import fit_error_model
from xspatial2d.validation.result import CrossValidation
from xspatial2d.validation.splits import Folds, FoldsArgument


class FoldOptions(TypedDict, total=False):
    """The arguments of `Model.cross_validate` that shape the folds."""

    block_size: float | None
    n_splits: int
    buffer: float
    rasters: Spatial | None
    area: AreaSource | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """An estimator on the first dimension and on neighbourhood variables, from `ds.s2d.fit`.

    It keeps its training samples and their variables, so validation reads no raster again.
    """

    samples: FeatureTable
    response: Response
    config: ModelConfig
    fitted: FittedPipeline
    stored_importances: Array | None = None  # the permutation importances in a model file

    def save(
        self,
        path: PathArgument,
        overwrite: bool = False,  # noqa: FBT001, FBT002  (documented as positional)
        storage_options: StorageOptions = None,
    ) -> Path | str:
        """Write the model to one file, for `s2d.load` and `xspatial2d predict`.

        **The file contains the training samples**, with their coordinates and values. Share it
        only as you would share those. An `estimator=` can be saved if it is a forest or a linear
        model.

        Args:
            path: A path such as `carbon.s2d`, or an fsspec URL.
            overwrite: Replace a file that exists.
            storage_options: For fsspec, such as the credentials for a bucket.

        Returns:
            The `Path` of a local file, or else the URL.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.fit(points, "carbon").save("carbon.s2d").name
        'carbon.s2d'
        """
        target = StoragePath.from_argument(path, storage_options)
        return write_models([export_model(self)], target, is_collection=False, overwrite=overwrite)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Every neighbourhood variable, by name, with its labels, `r` and selection `frequency`.

        For more than two classes, `r` is the strongest correlation with any one of them.
        """
        return tabulate_candidates(self.samples, self.response, self.config.candidates, self.fitted)

    @property
    def selected(self) -> pd.DataFrame:
        """The rows of `candidates` that the model uses, in the order of selection.

        For "auto" they are sorted by `importance`: each one's share of the impurity decrease in a
        small forest.
        """
        selected = self.candidates.loc[[feature.name for feature in self.fitted.selected]]
        if self.fitted.gaussian_process is None:
            return selected
        importances = pd.Series(self._feature_importances, self._feature_names, float)
        selected = selected.assign(importance=importances.loc[selected.index])
        return selected.sort_values("importance", ascending=False, kind="stable")

    @property
    def shares(self) -> pd.Series:
        """The shares of the variance due to covariates, neighbourhoods, location and noise.

        They sum to 1, on the fitted scale. Noise includes whatever varies over shorter distances
        than those between the samples. Only `method="auto"` has them.
        """
        process = self.fitted.gaussian_process
        if process is None:
            raise InputError(
                t"Only {Option('method', 'auto')} with its own regressor divides the variance. For "
                t"this model, see model.importance()."
            )
        return pd.Series(process.variance_shares, list(VARIANCE_SOURCES), name="share")

    @property
    def constant(self) -> list[str]:
        """The candidates that were excluded because they are the same at every sample."""
        return self.candidates.index[self.candidates["r"].isna()].tolist()

    @property
    def left_out(self) -> pd.Series:
        """Why each unusable sample was left out, by its index."""
        return self.samples.left_out

    @property
    def trimmed(self) -> pd.Index:
        """The index of the samples that `trim` dropped."""
        return self.samples.geometry.index.delete(self.fitted.rows)

    @property
    def table(self) -> pd.DataFrame:
        """The first dimension and every candidate, at the usable samples."""
        return self.samples.get_frame(self.samples.point_features + self.config.candidates)

    @cached_property
    def estimator(self) -> BaseEstimator | None:
        """The fitted scikit-learn estimator. Any forest regressor is loaded as a `RandomForest`.

        It is None for the Gaussian process of "auto", and for a loaded forest of classes. A
        classifier given as `estimator=` is fitted to the response's labels.
        """
        return find_sklearn_estimator(self.fitted.predictor, self._feature_names)

    @property
    def variogram(self) -> Variogram | None:
        """The variogram of the residuals, with `residuals="kriging"`."""
        return self.fitted.kriging.variogram if self.fitted.kriging else None

    @cached_property
    def baseline(self) -> Model:
        """The same estimator on the first dimension alone: no neighbourhoods, and no location."""
        if not self.config.candidates and not self.config.uses_location:
            return self
        return fit_model(self.samples, self.response, self.config.build_baseline())

    @cached_property
    def domain(self) -> Applicability:
        """What `applicability` maps, and its `threshold`."""
        return Applicability.fit(
            self.samples,
            self.fitted,
            splits=self._build_folds().splits,
            importances=self._feature_importances,
            rng=np.random.default_rng(self.config.random_state),
        )

    def predict(
        self,
        ds: Spatial,
        points: pd.DataFrame | None = None,
        *,
        quantiles: ArrayLike | None = None,
        statistic: StatisticName | None = None,
        at: ScenarioValues | None = None,
        support: str | None = None,
        area: AreaSource | None = None,
        chunks: Chunks = None,
    ) -> xr.DataArray:
        """Predict in the response's unit: a lazy map, or a value for each of `points`.

        Args:
            ds: Rasters with the model's covariates, matched by name.
            points: Points or polygons. By default, every cell; one with a missing covariate is NaN.
            quantiles: Levels of the predictive distribution, which become a dimension.
            statistic: "mean", or "median" for the 0.5 quantile. By default it is the estimator's
                point prediction, which after `transform="log"` is the published map of medians.
                Classes give the code of the most probable class, or for 0 and 1 the probability of
                1; "probability" gives that of each class, along `class`.
            at: One value or a list for each of the fit's `columns`, and for the rasters' date. A
                list becomes a dimension. By default a map has every date, and points use the
                values in their columns.
            support: "point" or "area", for polygons. By default, as in the fit. With "area" the
                result is the mean of the map inside each; `by_district` gives its interval.
            area: Where to map: polygons, their file, or a boolean raster. A cell is inside if its
                centre is, and NaN if not. Neighbourhoods still extend beyond it.
            chunks: The rows and columns of a chunk of the map, to override the automatic choice.

        Returns:
            (y, x) or (sample), after the date, the lists of `at`, and `quantile` or `class`. A
            name that the result already uses gets a suffix, as in `y_predicted` or `x_column`.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.fit(points, "carbon", b=1).predict(ds, quantiles=[0.05, 0.95]).shape
        (2, 60, 80)
        """
        output = build_prediction_output(self, statistic=statistic, quantiles=quantiles)
        (result,) = predict_outputs(
            [output], self.samples, ds, points, at=at, area=area, support=support, chunks=chunks
        )
        return result

    def applicability(
        self,
        ds: Spatial,
        points: pd.DataFrame | None = None,
        *,
        at: ScenarioValues | None = None,
        support: str | None = None,
        area: AreaSource | None = None,
        chunks: Chunks = None,
    ) -> xr.Dataset:
        """Map where the model is extrapolating.

        Args:
            ds: Rasters with the model's covariates.
            points: Points or polygons. By default, every cell.
            at: As for `predict`.
            support: As for `predict`.
            area: As for `predict`.
            chunks: As for `predict`.

        Returns:
            The `dissimilarity` to the samples, and whether the model is `applicable`. A cell
            without data is not. The coordinate `has_data` marks the other cells, and both writers
            leave it missing.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> list(ds.s2d.fit(points, "carbon").applicability(ds))
        ['dissimilarity', 'applicable']
        """
        output = build_applicability_output(self)
        (result,) = predict_outputs(
            [output], self.samples, ds, points, at=at, area=area, support=support, chunks=chunks
        )
        return split_applicability(result)

    def variables(
        self,
        ds: Spatial,
        *,
        at: ScenarioValues | None = None,
        area: AreaSource | None = None,
        chunks: Chunks = None,
    ) -> xr.Dataset:
        """Map the selected variables, lazily.

        Args:
            ds: Rasters with the model's covariates.
            at: The dates to map. By default, all.
            area: Where to map, as for `predict`.
            chunks: The rows and columns of a chunk.

        Returns:
            A variable for each, by name.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> len(ds.s2d.fit(points, "carbon", b=0.3).variables(ds))
        9
        """
        features_by_name = {feature.name: feature for feature in self.fitted.selected}
        if not features_by_name:
            raise InputError("The model has no selected variables to map.")
        features = [features_by_name[name] for name in self.selected.index]
        context = PredictionContext.from_rasters(ds, self.samples, features, area=area, at=at)
        return map_features(context.include_all_times(), chunks).assign_attrs(self._provenance)

    def by_district(
        self,
        ds: Spatial,
        districts: VectorSource,
        level: float = 0.9,
        *,
        per: Literal["ha", "m2", "km2", "acre"] = "ha",
        area: AreaSource | None = None,
        at: ScenarioValues | None = None,
    ) -> gpd.GeoDataFrame:
        """Give each district's area, and the mean and total of the map of means, with intervals.

        Args:
            ds: Rasters with the model's covariates. They are read a tile at a time.
            districts: Polygons, or their file, in any CRS. They may overlap.
            level: The coverage of the intervals.
            per: The area that the response is measured per: "ha", "m2", "km2" or "acre".
            area: As for `predict`. What lies outside it counts as unmapped.
            at: As for `predict`. A district has a row for each date and value.

        Returns:
            The districts, with their true `area_ha` and the fraction of it that is `unmapped`. For
            the rest: `mean`, `lower` and `upper`, and `total`, `total_lower` and `total_upper`.
            Classes give the expected area of each instead, as in `peat_ha`.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> model = ds.s2d.fit(points, "carbon")
        >>> model.by_district(ds, s2d.datasets.districts(ds, 3)).unmapped.tolist()
        [0.0, 0.0, 0.0]
        """
        check_choice("per", per, *SQUARE_METRES)
        if not isinstance(level, float) or not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, as in level=0.9, not {level!r}.")
        frame = parse_polygon_frame(open_vector_or_mask(districts), "districts")
        features = self.fitted.features
        context = PredictionContext.from_rasters(ds, self.samples, features, area=area, at=at)
        return pd.concat(
            summarise_districts(
                scenario,
                frame,
                fitted=self.fitted,
                response=self.response,
                error_model=self._error_model,
                level=level,
                per=per,
            )
            for scenario in context.include_all_times().split_scenarios()
        )

    def cross_validate(
        self,
        folds: FoldsArgument | None = None,
        block_size: float | None = None,
        estimators: Mapping[str, BaseEstimator] | None = None,
        *,
        rasters: Spatial | None = None,
        area: AreaSource | None = None,
        n_splits: int = 5,
        buffer: float = 0,
    ) -> CrossValidation:
        """Score the model and its baselines, refitting each in every fold.

        Args:
            folds: "matched" tests at the distances at which the map predicts, and is the default
                with `rasters`. Without them it is "spatial". Also "random", a number of spatial
                folds, a test fraction such as 0.3, a label for each sample, a scikit-learn
                splitter, or (train, test) pairs of row indices.
            block_size: The side of a spatial block. By default that of the fit: a tenth of the
                greatest distance between samples, or the longest exact range if that is more.
            estimators: Estimators by name, to compare in place of the model's.
            rasters: The covariates that will be mapped, for matched folds.
            area: The part of them that will be mapped, as for `predict`.
            n_splits: The number of matched, spatial or random folds.
            buffer: Training samples closer than this to a test sample are dropped.

        Returns:
            The `summary`, `predictions`, `gains` and `verdict`.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.fit(points, "carbon").cross_validate(rasters=ds).gains.index.tolist()
        ['baseline', 'coordinates']
        """
        parsed_folds = self._build_folds(
            folds,
            block_size=block_size,
            n_splits=n_splits,
            buffer=buffer,
            rasters=rasters,
            area=area,
        )
        return cross_validate(
            self.samples, self.response, self.config, parsed_folds, estimators=estimators
        )

    def validate(self, ds: Spatial, points: VectorSource) -> CrossValidation:
        """Score the model, without refitting, and its baselines on independent samples.

        Args:
            ds: Rasters with the model's covariates.
            points: The test samples or their file, with the response in a column of the same name.

        Returns:
            The same as `cross_validate`, with the test set as its one fold.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> ds.s2d.fit(points[:70], "carbon").validate(ds, points[70:]).description
        'a test set of 30 samples'
        """
        features = self.samples.point_features + self.fitted.selected
        return validate_on_test_set(
            PredictionContext.from_rasters(ds, self.samples, features),
            open_vector_or_mask(points),
            response=self.response,
            config=self.config,
            fitted=self.fitted,
        )

    def range_sensitivity(
        self, folds: FoldsArgument | None = None, **options: Unpack[FoldOptions]
    ) -> pd.DataFrame:
        """Cross-validate with one range at a time, on the same folds.

        Args:
            folds: "matched", "spatial", "random" or any other folds that `cross_validate` takes.
            **options: `block_size`, `n_splits`, `buffer`, `rasters` and `area`, which shape the
                folds.

        Returns:
            By `b`: the mean number of `variables`, the scores, and `r2_baseline`.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
        >>> model.range_sensitivity(3).index.tolist()
        [0.3, 1.0]
        """
        parsed_folds = self._build_folds(folds, **options)
        return compute_range_sensitivity(self.samples, self.response, self.config, parsed_folds)

    def block_sensitivity(
        self,
        block_sizes: Sequence[float] | None = None,
        *,
        estimators: Mapping[str, BaseEstimator] | None = None,
        n_splits: int = 5,
        buffer: float = 0,
    ) -> pd.DataFrame:
        """Cross-validate in spatial blocks of several sizes.

        Args:
            block_sizes: By default ½, 1 and 2 times that of the fit.
            estimators: As for `cross_validate`.
            n_splits: As for `cross_validate`.
            buffer: As for `cross_validate`.

        Returns:
            The summary of `cross_validate`, by block size.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
        >>> len(model.block_sensitivity([1, 2], n_splits=3))
        6
        """
        if block_sizes is None:
            fit_size = self.samples.sample_geometry.resolve_block_size(self.config.block_size)
            block_sizes = [fit_size / 2, fit_size, fit_size * 2]
        summaries = {}
        for size in np.atleast_1d(block_sizes).tolist():
            result = self.cross_validate(
                "spatial", size, estimators, n_splits=n_splits, buffer=buffer
            )
            summaries[size] = result.summary
        table = pd.concat(summaries, names=["block_size"])
        table.attrs["units"] = self.samples.units
        return table

    def importance(
        self,
        folds: FoldsArgument | None = None,
        *,
        repeats: int = 5,
        by: Literal["variable", "covariate"] = "variable",
        **options: Unpack[FoldOptions],
    ) -> pd.DataFrame:
        """Give the decrease in held-out R² when each variable is permuted.

        The estimator is refitted in each fold, on the model's selected variables.

        Args:
            folds: "matched", "spatial", "random" or any other folds that `cross_validate` takes.
            repeats: The permutations of each.
            by: "variable", or "covariate" to permute all the variables of a covariate together, so
                that none can substitute for another.
            **options: `block_size`, `n_splits`, `buffer`, `rasters` and `area`, which shape the
                folds.

        Returns:
            The mean `importance` and its SD over the repeats, largest first.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
        >>> model.importance(3, by="covariate").index[0]
        'vegetation'
        """
        check_choice("by", by, "variable", "covariate")
        importances = compute_importances(
            self.samples,
            self.response,
            self.config,
            self.fitted,
            folds=self._build_folds(folds, **options),
            repeats=parse_count("repeats", repeats, 2),
        )
        return importances.by_covariate if by == "covariate" else importances.by_feature

    def partial_dependence(self, steps: int = 20) -> pd.DataFrame:
        """Give the mean prediction, on the fitted scale, at each `value` of each variable.

        Each covariate's leading variable comes first, then each one's second, and so on. "auto"
        gives twelve curves. Classes give the probability of each `outcome`.

        Args:
            steps: The number of values of each variable.

        Returns:
            The `effect` at each `value` of each variable.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
        >>> model.partial_dependence()["name"].nunique()
        12
        """
        steps = parse_count("steps", steps, 2)
        return compute_partial_dependence(self.samples, self.response, self.fitted, steps)

    def __repr__(self) -> str:
        names = self.selected.index.tolist()
        title = self.config.title if self.config.candidates else "Baseline"
        estimator_name = get_estimator_name(self.config, self.response)
        unused = f"{len(self.left_out)} left out, {len(self.trimmed)} trimmed"
        lines = [
            f"{title} model of {self.response.transformed_name}: {estimator_name}",
            f"  samples:  {len(self.fitted.rows)} ({unused})",
            f"  ranges:   {self.samples.ranges_text} {self.samples.units}",
            f"  selected: {len(names)} of {len(self.candidates)}, {len(self.constant)} constant",
            f"            {format_list(names, quoted=False)}",
        ]
        if self.fitted.gaussian_process is not None:
            shares = (f"{source} {share:.0%}" for source, share in self.shares.items())
            lines.append(f"  variance: {', '.join(shares)}")
        return make_printable("\n".join(lines).rstrip())

    def _build_folds(
        self,
        folds: FoldsArgument | None = None,
        *,
        block_size: float | None = None,
        n_splits: int = 5,
        buffer: float = 0,
        rasters: Spatial | None = None,
        area: AreaSource | None = None,
    ) -> Folds:
        if folds is None:
            folds = "spatial" if rasters is None and area is None else "matched"
        map_coordinates = None
        if isinstance(folds, str) and folds == "matched" and rasters is not None:
            features = self.samples.point_features
            context = PredictionContext.from_rasters(rasters, self.samples, features, area=area)
            map_coordinates = subsample_map_coordinates(context)
        return Folds.from_argument(
            self.samples,
            self.response,
            self.config,
            folds,
            block_size=block_size,
            n_splits=n_splits,
            buffer=buffer,
            map_coordinates=map_coordinates,
        )

    @property
    def _feature_names(self) -> list[str]:
        return [feature.name for feature in self.fitted.features]

    @cached_property
    def _error_model(self) -> ErrorModel | None:
        if self.response.classes:
            return None
        return fit_error_model(self.samples, self.response, self.config, self.fitted)

    @property
    def _feature_importances(self) -> Array:
        if self.fitted.gaussian_process is not None:
            return self.fitted.gaussian_process.feature_importances
        if self.stored_importances is not None:
            return self.stored_importances
        return self._permutation_importances

    @cached_property
    def _permutation_importances(self) -> Array:
        return self.importance().loc[self._feature_names, "importance"].to_numpy()

    @property
    def _provenance(self) -> dict[str, object]:
        return {
            "response": self.response.name,
            "response_transform": self.response.transform or "none",
            "estimator": get_estimator_name(self.config, self.response),
            "ranges": self.samples.ranges_text,
            "range_units": self.samples.units,
            "selected_variables": json.dumps(self.selected.index.tolist(), ensure_ascii=False),
        }


def fit_model(table: FeatureTable, response: Response, config: ModelConfig) -> Model:
    """Fit `config` to all the rows of `table`."""
    check_variation(response.values, f"The response {response.name!r}")
    fitted = fit_pipeline(config, table, response, np.arange(len(table)))
    if len(fitted.rows) <= len(fitted.features) and not config.is_auto:
        raise InputError(
            f"{len(fitted.rows)} samples are too few for the model's {len(fitted.features)} "
            "variables. Add samples, or use fewer covariates."
        )
    return Model(samples=table, response=response, config=config, fitted=fitted)


def export_model(model: Model) -> StoredModel:
    """Return what a file keeps. Importances are included only if they have been computed."""
    return StoredModel(
        table=model.samples,
        response=model.response,
        config=model.config,
        fitted=model.fitted,
        permutation_importances=vars(model).get(
            "_permutation_importances", model.stored_importances
        ),
    )


def restore_model(stored: StoredModel) -> Model:
    """The inverse of `export_model`."""
    return Model(
        samples=stored.table,
        response=stored.response,
        config=stored.config,
        fitted=stored.fitted,
        stored_importances=stored.permutation_importances,
    )


def build_prediction_output(
    model: Model, *, statistic: StatisticName | None = None, quantiles: ArrayLike | None = None
) -> LabelledOutput:
    """Return the output of `Model.predict`, for `predict_outputs` to compute with others."""
    output = parse_output(model.fitted, model.response, statistic=statistic, quantiles=quantiles)
    return replace(output, attrs=model._provenance | output.attrs)


def build_applicability_output(model: Model) -> LabelledOutput:
    """Return the output of `Model.applicability`, for `split_applicability` to finish."""
    output = model.domain.build_output()
    return replace(output, attrs=model._provenance | output.attrs)
