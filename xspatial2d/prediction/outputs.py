"""From the arguments of `predict` to an output of a predictor, with its name and labels."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from numpy.typing import ArrayLike

from xspatial2d.arguments import check_choice, parse_levels
from xspatial2d.colours import generate_class_colours
from xspatial2d.errors import InputError, Option
from xspatial2d.estimators.outputs import Mean, Output, Prediction, Probabilities, Quantiles
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.prediction.tile_predictor import OutputRequest
from xspatial2d.raster.tags import KIND
from xspatial2d.samples.response import Response

type StatisticName = Literal["mean", "median", "probability"]


@dataclass(frozen=True, kw_only=True)
class LabelledOutput:
    """A `request`, and the `name`, `attrs` and leading `coords` of its DataArray."""

    request: OutputRequest
    name: str
    coords: dict[Hashable, Sequence[object]] = field(default_factory=dict)
    attrs: dict[str, object] = field(default_factory=dict)


def build_request(fitted: FittedPipeline, response: Response, output: Output) -> OutputRequest:
    """Return the request for one `output` of a fitted pipeline."""
    width = 1
    if isinstance(output, Quantiles):
        width = len(output.levels)
    elif isinstance(output, Probabilities):
        width = len(response.classes)
    has_class_codes = bool(response.classes) and not response.is_binary
    return OutputRequest(
        predictor=fitted.predictor,
        features=fitted.features,
        output=output,
        width=width,
        is_averageable=not (has_class_codes and isinstance(output, Prediction)),
    )


def parse_output(
    fitted: FittedPipeline,
    response: Response,
    *,
    statistic: StatisticName | None = None,
    quantiles: ArrayLike | None = None,
) -> LabelledOutput:
    """Return the output that the `statistic` or `quantiles` of `Model.predict` ask for."""
    check_choice("statistic", statistic, None, "mean", "median", "probability")
    if statistic is not None and quantiles is not None:
        raise InputError(t"Ask for {Option('quantiles')} or {Option('statistic')}, one at a time.")
    if response.classes:
        return _parse_class_output(fitted, response, statistic, quantiles)
    if statistic == "probability":
        raise InputError(
            t"{response.name!r} was fitted as an amount, so it has no probabilities. Fit it with "
            t"{Option('kind', 'classes')}, and a classifier or no {Option('estimator')}."
        )
    if quantiles is not None:
        levels = parse_levels("quantiles", quantiles)
        request = build_request(fitted, response, Quantiles(levels))
        return LabelledOutput(
            request=request, name=response.name, coords={"quantile": list(levels)}
        )

    outputs = {None: Prediction(), "mean": Mean(), "median": Quantiles((0.5,))}
    # A point prediction that is back-transformed is a median.
    suffix = statistic or ("median" if response.transform else None)
    return LabelledOutput(
        request=build_request(fitted, response, outputs[statistic]),
        name=f"{response.name}_{suffix}" if suffix else response.name,
    )


def build_class_attributes(response: Response) -> dict[str, object]:
    """Return CF's attributes for classes, and `class_names`, since CF's names have no spaces."""
    names = [str(label) for label in response.classes]
    meanings = ["_".join(name.replace(",", " ").split()) or "_" for name in names]
    return {
        KIND: "categorical",
        "flag_values": response.codes,
        "flag_meanings": " ".join(meanings),
        "flag_colors": " ".join(generate_class_colours(len(names))),
        "class_names": json.dumps(names, ensure_ascii=False),
    }


def _parse_class_output(
    fitted: FittedPipeline,
    response: Response,
    statistic: StatisticName | None,
    quantiles: ArrayLike | None,
) -> LabelledOutput:
    if statistic == "probability":
        return LabelledOutput(
            request=build_request(fitted, response, Probabilities()),
            name=f"{response.name}_probability",
            coords={"class": list(response.classes)},
        )
    allowed_statistics = (None, "mean") if response.is_binary else (None,)
    if quantiles is not None or statistic not in allowed_statistics:
        raise InputError(
            t"{response.name!r} holds classes, which have no mean or quantiles. Ask for "
            t"{Option('statistic', 'probability')}."
        )
    return LabelledOutput(
        request=build_request(fitted, response, Prediction()),
        name=response.name,
        attrs={} if response.is_binary else build_class_attributes(response),
    )
