"""The result of a validation: its tables, the gain from neighbourhoods, and the verdict."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, make_printable
from xspatial2d.evaluation.summary import evaluate
from xspatial2d.features.table import FeatureTable
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.samples.response import Response
from xspatial2d.stats.metrics import estimate_r_squared_gain
from xspatial2d.validation.scoring import get_observed_and_predicted
from xspatial2d.validation.splits import Folds

_REFERENCE_DESCRIPTIONS = ("the covariates alone", "the covariates with location")


class ReferenceModels(NamedTuple):
    """The names of the two rows of a summary that a model is compared with."""

    baseline: str
    coordinates: str


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidation:
    """A model, its baseline and the baseline with coordinates, on the same folds.

    Attributes:
        summary: A row for each. `r2`, `rmse` and `mae` are means over folds on the fitted scale,
            each also `_sd` and `_pooled`: quote the pooled ones. `concordance` is Lin's, and
            `slope` that of observed on predicted values. `folds_better` counts the folds in which
            it beats the baseline, and `distance` is the median from a test sample to its nearest
            training sample. In the response's unit: the default map's mean absolute `error`,
            `error_rms` and `bias`, the `bias_of_mean` of `statistic="mean"`, and the `coverage`
            and `width` of the 90% interval. Classes have `accuracy`, `brier`, `log_loss` and, if
            there are two, `auc`; their `r2` is the Brier skill score.
        by_fold: `model`, `fold`, `n`, the metrics and `distance`.
        predictions: Each test sample's `observed` value, `fold`, predictions and covariates.
            Classes also have the probability of each, as in `model=peat`.
        selected: The names selected in each fold.
    """

    summary: pd.DataFrame
    by_fold: pd.DataFrame
    predictions: gpd.GeoDataFrame
    selected: dict[Hashable, list[str]]
    samples: FeatureTable
    response: Response
    folds: Folds
    configs: dict[str, ModelConfig]
    reference_models: dict[str, ReferenceModels]
    results: pd.DataFrame  # the long table of `validation.scoring`

    @property
    def description(self) -> str:
        """The folds, as a phrase."""
        folds = self.folds
        units = self.samples.units
        if folds.kind in ("test", "split"):
            adjective = "random " if folds.kind == "split" else ""
            noun = "sample" if len(self.predictions) == 1 else "samples"
            return f"a {adjective}test set of {len(self.predictions)} {noun}"
        blocks = f" of {folds.block_size:.4g} {units} blocks" if folds.kind == "spatial" else ""
        buffer = f", with a buffer of {folds.buffer:g} {units}" if folds.buffer else ""
        noun = "fold" if len(folds.splits) == 1 else "folds"
        return f"{len(folds.splits)} {folds.kind} {noun}{blocks}{buffer}"

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The model's pooled `gain` in R² over each reference model, with a 95% interval.

        `lower` and `upper` come from a jackknife over spatial blocks of the paired errors. A gain
        is `real` if all of its interval is above zero. `percent` is of the reference model's R²,
        if that is positive.
        """
        all_blocks = self.samples.sample_geometry.assign_blocks(None)
        rows = {}
        for name, references in self.reference_models.items():
            blocks = all_blocks[self.results.loc[self.results["model"] == name, "row"]]
            observed, predicted = get_prediction_pairs(self, name)
            for reference in references:
                _, reference_predicted = get_prediction_pairs(self, reference)
                rows[reference] = estimate_r_squared_gain(
                    blocks, observed, predicted, reference_predicted
                )
        gains = pd.DataFrame.from_dict(rows, "index", columns=["gain", "lower", "upper"])
        positive_r2 = self.summary["r2_pooled"].where(lambda r2: r2 > 0)
        gains["real"] = gains["lower"] > 0
        gains["percent"] = 100 * gains["gain"] / positive_r2
        return gains.rename_axis("over")

    @property
    def confusion(self) -> pd.DataFrame:
        """For classes: the number of samples of each observed class, by predicted class."""
        classes = list(self.response.classes)
        if not classes:
            raise InputError(f"{self.response.name!r} is an amount, and has no confusion matrix.")
        indicators, probabilities = get_prediction_pairs(self)
        predicted_indicators = np.eye(len(classes))[probabilities.argmax(axis=1)]
        return pd.DataFrame(
            (indicators.T @ predicted_indicators).astype(int),
            index=pd.Index(classes, name="observed"),
            columns=pd.Index(classes, name="predicted"),
        )

    @property
    def verdict(self) -> str:
        """Whether neighbourhoods help, in one sentence for each estimator.

        They do if the model beats the mean, and its gain over both reference models is real. They
        give a loss if the whole interval of either gain is below zero.
        """
        return " ".join(map(self._describe_verdict, self.reference_models))

    def evaluate(self) -> pd.DataFrame:
        """Accuracy, DSI, DG and SIE side by side.

        Returns:
            A row for each row of the summary. Figures and `report` take it too.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
        >>> cv = model.cross_validate(3)
        >>> "sie" in cv.evaluate()
        True
        """
        if self.response.classes and not self.response.is_binary:
            raise InputError("DSI, DG and SIE need an amount, or a response of 0 and 1.")
        return evaluate(self.predictions).table

    def __repr__(self) -> str:
        heading = f"Validation of {self.response.transformed_name} in {self.description}"
        scores = self.summary.filter(regex="_pooled|concordance|coverage").round(3)
        return make_printable(f"{heading}\n{scores.to_string(index_names=False)}\n{self.verdict}")

    def _describe_verdict(self, name: str) -> str:
        gains = self.gains.loc[list(self.reference_models[name])]
        beats_mean = self.summary.loc[name, "r2_pooled"] > 0
        subject = "Neighbourhoods" if name == "model" else f"For {name}, neighbourhoods"
        better_references = np.array(_REFERENCE_DESCRIPTIONS)[(gains["upper"] < 0).to_numpy()]
        if len(better_references):
            finding = f"give a loss, as the model is worse than {' and '.join(better_references)}"
            finding += "" if beats_mean else ", and no better than the mean"
        elif beats_mean:
            finding = "help" if gains["real"].all() else "give no clear gain"
        else:
            return f"{subject} cannot be said to help, as the model is no better than the mean."
        metric = "skill score" if self.response.classes else "R²"
        differences = [
            f"by {_format_gain(row.gain, row.lower, row.upper)} from that of {description}"
            for row, description in zip(gains.itertuples(), _REFERENCE_DESCRIPTIONS, strict=True)
        ]
        return f"{subject} {finding}: the model's {metric} differs {', and '.join(differences)}."


def get_prediction_pairs(
    validation: CrossValidation, model: str | None = None
) -> tuple[Array, Array]:
    """Return the (sample, output) observations and predictions of `model`, or of the first row."""
    is_model = validation.results["model"] == (model or validation.summary.index[0])
    return get_observed_and_predicted(validation.results[is_model])


def _format_gain(gain: float, lower: float, upper: float) -> str:
    """Use enough digits to show on which side of zero the interval lies."""
    deciding_limit = upper if upper < 0 else lower
    digits = next((digits for digits in (2, 3) if round(deciding_limit, digits)), 4)
    if np.isnan([lower, upper]).any():
        return f"{gain:+.{digits}f}"
    return f"{gain:+.{digits}f} ({lower:+.{digits}f} to {upper:+.{digits}f})"
