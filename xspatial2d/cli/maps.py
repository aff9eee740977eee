"""The lazy maps that a command writes for its models."""

from collections.abc import Mapping
from typing import cast

import xarray as xr

from xspatial2d.cli.options import MapOptions
from xspatial2d.model.collection import Models
from xspatial2d.model.model import Model, build_applicability_output, build_prediction_output
from xspatial2d.prediction.applicability import split_applicability
from xspatial2d.prediction.outputs import LabelledOutput
from xspatial2d.prediction.predict import merge_responses, predict_outputs
from xspatial2d.raster.georeference import Spatial
from xspatial2d.reporting.model import ReportOptions


def list_maps(options: MapOptions) -> list[str]:
    """Return the file stems that are known before the fit. Classes add "probability" to them."""
    stems = ["prediction", "baseline"]
    if options.interval:
        stems.append("interval")
    if options.applicability:
        stems.append("applicability")
    return stems


def build_maps(
    models: Models, options: MapOptions, report_options: ReportOptions
) -> dict[str, Spatial]:
    """Return the maps by file stem. They are computed together, in one pass over the rasters."""
    outputs = {}
    for response_name, model in models.items():
        unit = report_options.get_unit(response_name)
        for stem, output in _build_outputs(model, options, unit).items():
            outputs[stem, response_name] = output
    # The models' tables differ only in their rows, so any of them describes the covariates.
    training_table = next(iter(models.values())).samples
    arrays = predict_outputs(
        list(outputs.values()),
        training_table,
        cast(Spatial, report_options.rasters),
        at=report_options.at,
        area=report_options.area,
    )

    arrays_by_stem: dict[str, dict[str, xr.DataArray]] = {}
    for (stem, response_name), array in zip(outputs, arrays, strict=True):
        arrays_by_stem.setdefault(stem, {})[response_name] = array
    maps: dict[str, Spatial] = {}
    for stem, arrays_by_response in arrays_by_stem.items():
        if stem == "applicability":
            maps[stem] = _merge_applicability(
                arrays_by_response, hide_samples=not report_options.samples
            )
        elif len(models) > 1:
            maps[stem] = merge_responses(arrays_by_response)
        else:
            maps[stem] = next(iter(arrays_by_response.values()))
    return maps


def _build_outputs(model: Model, options: MapOptions, unit: str) -> dict[str, LabelledOutput]:
    """Return the outputs of `model` by file stem."""
    outputs = {
        "prediction": build_prediction_output(model),
        "baseline": build_prediction_output(model.baseline),
    }
    if model.response.classes:
        outputs["probability"] = build_prediction_output(model, statistic="probability")
    elif options.interval:
        half_coverage = options.interval / 200
        levels = (0.5 - half_coverage, 0.5 + half_coverage)
        outputs["interval"] = build_prediction_output(model, quantiles=levels)
    if unit:
        for output in outputs.values():
            output.attrs["units"] = unit
    if options.applicability:
        outputs["applicability"] = build_applicability_output(model)
    return outputs


def _merge_applicability(arrays: Mapping[str, xr.DataArray], *, hide_samples: bool) -> xr.Dataset:
    """Return the applicability layers, prefixed by response name if there are several."""
    datasets = {
        response_name: split_applicability(array, hide_samples=hide_samples)
        for response_name, array in arrays.items()
    }
    if len(datasets) == 1:
        return next(iter(datasets.values()))
    layers = {
        f"{response_name}_{layer_name}": layer
        for response_name, dataset in datasets.items()
        for layer_name, layer in dataset.items()
    }
    return xr.Dataset(layers)
