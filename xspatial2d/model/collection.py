"""Models of several responses from the same samples, and loading a model file."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xspatial2d.io.regions import AreaSource
from xspatial2d.model.model import Model, build_prediction_output, export_model, restore_model
from xspatial2d.neighbourhood.grid import Chunks
from xspatial2d.prediction.context import ScenarioValues
from xspatial2d.prediction.outputs import StatisticName
from xspatial2d.prediction.predict import merge_responses, predict_outputs
from xspatial2d.raster.georeference import Spatial
from xspatial2d.serialization.files import read_models, write_models
from xspatial2d.storage.paths import PathArgument, StorageOptions, StoragePath


class Models(Mapping[str, Model]):
    """A model for each response, by name. Each is the model that it would be if fitted alone."""

    def __init__(self, *models: Model) -> None:
        self._models = {model.response.name: model for model in models}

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
    ) -> xr.Dataset:
        """Predict every response, in one pass over the rasters.

        Args:
            ds: Rasters with the covariates.
            points: Points or polygons. By default, every cell.
            quantiles: Levels of the predictive distribution.
            statistic: "mean", "median" or "probability".
            at: As for `Model.predict`.
            support: As for `Model.predict`.
            area: As for `Model.predict`.
            chunks: As for `Model.predict`.

        Returns:
            A variable for each response, under its name.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> models = ds.s2d.fit(points.assign(rich=points.carbon > 12), ["carbon", "rich"])
        >>> list(models.predict(ds))
        ['carbon', 'rich']
        """
        outputs = [
            build_prediction_output(model, statistic=statistic, quantiles=quantiles)
            for model in self.values()
        ]
        # The models' tables differ only in their rows, so any of them describes the covariates.
        table = next(iter(self.values())).samples
        arrays = predict_outputs(
            outputs, table, ds, points, at=at, area=area, support=support, chunks=chunks
        )
        return merge_responses(dict(zip(self, arrays, strict=True)))

    def save(
        self,
        path: PathArgument,
        overwrite: bool = False,  # noqa: FBT001, FBT002  (documented as positional)
        storage_options: StorageOptions = None,
    ) -> Path | str:
        """Write all the models to one file. **It contains the training samples.**

        Args:
            path: A path such as `soil.s2d`, or an fsspec URL.
            overwrite: Replace a file that exists.
            storage_options: For fsspec, such as the credentials for a bucket.

        Returns:
            The `Path` of a local file, or else the URL.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> models = ds.s2d.fit(points.assign(rich=points.carbon > 12), ["carbon", "rich"])
        >>> list(s2d.load(models.save("both.s2d")))
        ['carbon', 'rich']
        """
        stored_models = [export_model(model) for model in self.values()]
        target = StoragePath.from_argument(path, storage_options)
        return write_models(stored_models, target, is_collection=True, overwrite=overwrite)

    def __getitem__(self, name: str) -> Model:
        return self._models[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))


def load(path: PathArgument, storage_options: StorageOptions = None) -> Model | Models:
    """Load what `save` wrote, in this or any earlier release. It runs no code from the file.

    Args:
        path: A path, or an fsspec URL. A damaged file, or one from a newer release, is rejected.
        storage_options: For fsspec, such as the credentials for a bucket.

    Returns:
        The `Model` or `Models`, which give the same maps as before.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> s2d.load(ds.s2d.fit(points, "carbon").save("carbon.s2d")).predict(ds).name
    'carbon'
    """
    stored_models, is_collection = read_models(StoragePath.from_argument(path, storage_options))
    models = [restore_model(stored) for stored in stored_models]
    return Models(*models) if is_collection else models[0]
