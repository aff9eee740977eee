"""The three kinds of feature that a model can use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from xspatial2d.neighbourhood.statistics import CellValue, ClassIndicator, Statistic
from xspatial2d.samples.labels import Label


@dataclass(frozen=True, kw_only=True)
class CellFeature:
    """The first dimension: a covariate's value in the sample's cell, or a class's indicator.

    The drivers compute it as the limit of `statistic` as the range `b` shrinks to zero.
    """

    covariate: str
    label: Label | None = None

    b: ClassVar[float] = 0

    @property
    def name(self) -> str:
        return self.statistic.format_name(self.covariate, self.b, self.label)

    @property
    def statistic(self) -> Statistic:
        return CellValue() if self.label is None else ClassIndicator()

    @property
    def is_categorical(self) -> bool:
        return self.label is not None


@dataclass(frozen=True, kw_only=True)
class ColumnFeature:
    """A predictor that only the samples have, from their column named `covariate`.

    A "date" is a number of days, and an "indicator" is 1 where the column equals `label`.
    """

    covariate: str
    kind: Literal["number", "date", "indicator"]
    label: Label | None = None

    @property
    def name(self) -> str:
        return f"{self.covariate}={self.label}" if self.is_categorical else self.covariate

    @property
    def is_categorical(self) -> bool:
        return self.kind == "indicator"


@dataclass(frozen=True, kw_only=True)
class NeighbourhoodFeature:
    """The second dimension: the output `label` of a `statistic` of a covariate within range `b`."""

    covariate: str
    statistic: Statistic
    b: float
    label: Label

    @property
    def name(self) -> str:
        return self.statistic.format_name(self.covariate, self.b, self.label)

    @property
    def is_categorical(self) -> bool:
        return self.statistic.is_categorical

    @property
    def family(self) -> tuple[str, ...]:
        """The features of one family are nearly the same, as at neighbouring ranges."""
        return self.statistic.get_family(self.covariate, self.label)


type RasterFeature = CellFeature | NeighbourhoodFeature
type Feature = RasterFeature | ColumnFeature


def build_cell_features(covariate: str, classes: Iterable[Label] | None) -> list[CellFeature]:
    """Return the covariate's value or, if it has `classes`, an indicator for each."""
    labels = [None] if classes is None else classes
    return [CellFeature(covariate=covariate, label=label) for label in labels]


def build_neighbourhood_features(
    covariate: str, statistic: Statistic, ranges: Iterable[float], labels: Sequence[Label]
) -> list[NeighbourhoodFeature]:
    """Return a feature for each of `ranges` and `labels`, with the labels varying fastest."""
    return [
        NeighbourhoodFeature(covariate=covariate, statistic=statistic, b=b, label=label)
        for b in ranges
        for label in labels
    ]


def filter_features[Kind](features: Iterable[Feature], kind: type[Kind]) -> tuple[Kind, ...]:
    """Return the `features` of one `kind`, in their order."""
    return tuple(feature for feature in features if isinstance(feature, kind))


def get_raster_features(features: Iterable[Feature]) -> tuple[RasterFeature, ...]:
    """Return the `features` that are read from rasters, in their order."""
    return tuple(feature for feature in features if not isinstance(feature, ColumnFeature))
