"""The settings of a fit."""

from dataclasses import dataclass, field, replace
from typing import Literal

from sklearn.base import BaseEstimator

from xspatial2d.estimators.gp.settings import GaussianProcessSettings
from xspatial2d.features.definitions import NeighbourhoodFeature

AUTO = "auto"


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """How to fit a model. The attributes that are not listed are those of `ds.s2d.fit`.

    Attributes:
        candidates: The neighbourhood features to select from. A baseline has none.
        selected: If not None, selection is skipped and gives these.
        selector: For a loaded model, the `repr` of a selector that could not be saved.
        uses_location: Whether the estimator is also given each sample's location.
    """

    methods: tuple[str, ...]
    candidates: tuple[NeighbourhoodFeature, ...] = ()
    selected: tuple[NeighbourhoodFeature, ...] | None = None
    estimator: BaseEstimator | None = None
    selector: BaseEstimator | str | None = None
    trim: float | None = None
    first_dimension: Literal["raster", "samples"] | None = "raster"
    residuals: Literal["kriging"] | None = None
    block_size: float | None = None
    random_state: int
    uses_location: bool = False
    gaussian_process: GaussianProcessSettings = field(default_factory=GaussianProcessSettings)

    @property
    def is_auto(self) -> bool:
        return self.methods == (AUTO,)

    @property
    def uses_gaussian_process(self) -> bool:
        return self.is_auto and self.estimator is None

    @property
    def title(self) -> str:
        return "Automatic" if self.is_auto else " + ".join(self.methods).upper()

    def replace_estimator(self, estimator: BaseEstimator) -> ModelConfig:
        """Return the configuration for `estimator` on the same features, without location."""
        return replace(self, estimator=estimator, uses_location=False)

    def build_baseline(self, *, uses_location: bool = False) -> ModelConfig:
        """Return the configuration without neighbourhood features."""
        return replace(self, candidates=(), selected=None, uses_location=uses_location)
