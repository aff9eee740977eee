"""The kernel calls that compute a list of features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from xspatial2d.neighbourhood.statistics import CellValue, Statistic
from xspatial2d.raster.stack import Layer
from xspatial2d.samples.labels import Label


class RangedStatistic(Protocol):
    """A `statistic` within range `b`. At range 0 it is the limit: that of the cell alone."""

    @property
    def statistic(self) -> Statistic: ...

    @property
    def b(self) -> float: ...


class PlannedFeature(RangedStatistic, Protocol):
    """The output `label` of a statistic of the layer `covariate`."""

    @property
    def covariate(self) -> str: ...

    @property
    def label(self) -> Label | None: ...


class Step(NamedTuple):
    """One call of a kernel, and the index of each of its outputs among all the features."""

    statistic: Statistic
    b: float
    kernel_arguments: Any
    feature_indices: list[int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """The `layers` that some features need, and the `steps` for each layer."""

    layers: list[Layer]
    steps: list[list[Step]]

    @classmethod
    def from_features(cls, layers: Mapping[str, Layer], features: Sequence[PlannedFeature]) -> Plan:
        """Group `features` so that those which differ only in their label share a step."""
        groups: dict[str, dict[tuple[Statistic, float], list[int]]] = {}
        for index, feature in enumerate(features):
            layer_groups = groups.setdefault(feature.covariate, {})
            layer_groups.setdefault((feature.statistic, feature.b), []).append(index)

        steps = []
        for name, layer_groups in groups.items():
            layer_steps = []
            for (statistic, b), indices in layer_groups.items():
                labels = [features[index].label for index in indices]
                arguments = statistic.build_kernel_arguments(layers[name], labels)
                layer_steps.append(Step(statistic, b, arguments, indices))
            steps.append(layer_steps)
        return cls(layers=[layers[name] for name in groups], steps=steps)

    @classmethod
    def from_layer(cls, layer: Layer) -> Plan:
        """Return the plan that reads the cell values of `layer`."""
        return cls(layers=[layer], steps=[[Step(CellValue(), 0, None, [0])]])

    @property
    def feature_count(self) -> int:
        return sum(len(step.feature_indices) for steps in self.steps for step in steps)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*(layer.dtype for layer in self.layers))


def get_longest_exact_range(items: Iterable[RangedStatistic]) -> float:
    """Return the longest range that is computed on cells and not on block means, or 0."""
    return max((item.b for item in items if not item.statistic.is_coarse), default=0)
