"""Neighbourhood statistics. Each one defines its labels, its feature names and its kernels."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from xspatial2d.arguments import check_choice, parse_count, parse_levels, parse_positive
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.kernels import moments, outliers, ranking, shares
from xspatial2d.kernels.footprint import FootprintRuns
from xspatial2d.kernels.moments import FlatWindow
from xspatial2d.kernels.quantiles import compute_row_quantiles, compute_sliding_quantiles
from xspatial2d.kernels.ranking import SortedWindow
from xspatial2d.raster.stack import Layer
from xspatial2d.samples.labels import Label

_NUMBER_PATTERN = r"\d+(?:\.\d+)?"


def format_number(value: float) -> str:
    """Format `value` without an exponent or trailing zeros, as in feature names."""
    return np.format_float_positional(value, trim="-")


class Statistic[LabelType = Any, Arguments = Any, Prepared = Any]:
    """A function of the cells in a neighbourhood, with one output for each requested label.

    `LabelType` identifies an output, such as a quantile level. `Arguments` is the result of
    `build_kernel_arguments`, and `Prepared` that of `prepare_window`.

    Attributes:
        method: The value of `method=` that requests the statistic.
        dim: The name of the dimension of its labels.
        pattern: Matches a feature's name. The groups are the feature's family, covariate first.
        selector: The default selector. If empty, that of the requested method applies.
        citation: The reference and DOI of a published method.
        option_names: The keywords of `fit` that the statistic uses.
        is_categorical: Whether it applies to categorical covariates rather than continuous ones.
        grows_with_cell_count: Whether its magnitude depends on the number of cells, as a sum does.
        is_coarse: Whether `compute_on_blocks` approximates it from block means.
    """

    method: ClassVar[str]
    dim: ClassVar[str]
    pattern: ClassVar[re.Pattern[str]]
    selector: ClassVar[str] = ""
    citation: ClassVar[tuple[str, str] | None] = None
    option_names: ClassVar[tuple[str, ...]] = ()
    is_categorical: ClassVar[bool] = False
    grows_with_cell_count: ClassVar[bool] = False
    is_coarse: ClassVar[bool] = False

    @classmethod
    def from_options(cls, **options: Any) -> tuple[Statistic, Sequence[LabelType]]:
        """Return the statistic and its labels. `options` outside `option_names` are ignored."""
        raise NotImplementedError

    @staticmethod
    def format_name(covariate: str, b: float, label: LabelType) -> str:
        """Return the column name of a feature."""
        raise NotImplementedError

    def describe_labels(self, labels: Sequence[LabelType]) -> str:
        """Return a phrase about `labels` for the report's Methods paragraph."""
        raise NotImplementedError

    @staticmethod
    def describe_label(label: LabelType) -> str:
        """Return the display name of `label`."""
        return str(label)

    def get_family(self, covariate: str, label: LabelType) -> tuple[str, ...]:
        """Return a key that is equal for features which are nearly collinear by construction."""
        return covariate, str(label)

    def check_label(self, label: LabelType) -> None:
        """Raise `InputError` if a `label` from a file would make the kernel read out of bounds."""

    def get_min_cells(self, layer: Layer) -> int:
        """Return the smallest number of cells of `layer` for which the statistic is informative."""
        return 1

    def build_kernel_arguments(self, layer: Layer, labels: Sequence[LabelType]) -> Arguments:
        """Convert `labels` to the `arguments` that the `compute_` methods take for `layer`."""
        raise NotImplementedError

    def prepare_window(self, window: Array) -> Prepared:
        """Preprocess `window` (row, column) once for all ranges."""
        raise NotImplementedError

    def compute_on_grid(
        self, prepared: Prepared, runs: FootprintRuns, arguments: Arguments, out: Array
    ) -> None:
        """Write the statistic of each footprint in `runs` to `out` (label, row, column)."""
        raise NotImplementedError

    def compute_on_blocks(
        self, planes: Array, runs: FootprintRuns, arguments: Arguments, out: Array
    ) -> None:
        """Like `compute_on_grid`, from the block means `planes` (plane, row, column).

        A continuous covariate has one plane, and a categorical one has a plane for each label.
        """
        raise NotImplementedError

    def compute_on_rows(self, values: Array, arguments: Arguments) -> Array:
        """Return (label, sample) from `values` (sample, cell), which may be sorted in place.

        Each row has the valid cells of one neighbourhood, followed by NaN.
        """
        raise NotImplementedError

    def compute_cell_limit(self, cells: Array, arguments: Arguments) -> Array:
        """Return (label, cell): the limit at range 0, which is the statistic of each cell alone."""
        return self.compute_on_rows(cells[:, None], arguments)


@dataclass(frozen=True)
class NeighbourhoodQuantiles(Statistic[float, Array, SortedWindow]):
    """The quantiles of SDA. The labels, and the kernel's arguments, are the levels `tau`."""

    method = "sda"
    dim = "tau"
    option_names = ("tau",)
    pattern = re.compile(rf"(.+)_b{_NUMBER_PATTERN}t{_NUMBER_PATTERN}", re.DOTALL)
    selector = "correlation"
    citation = (
        "Song (2022). The second dimension of spatial association. International Journal of "
        "Applied Earth Observation and Geoinformation 111, 102834",
        "10.1016/j.jag.2022.102834",
    )

    @classmethod
    def from_options(
        cls, tau: ArrayLike | None = None, **_: object
    ) -> tuple[Statistic, Sequence[float]]:
        return cls(), parse_levels("tau", np.linspace(0, 1, 11) if tau is None else tau)

    @staticmethod
    def format_name(covariate: str, b: float, label: float) -> str:
        return f"{covariate}_b{format_number(b)}t{format_number(label)}"

    @staticmethod
    def describe_label(label: float) -> str:
        names = {0: "minimum", 0.5: "median", 1: "maximum"}
        return names.get(label, f"{100 * label:g}% quantile")

    def describe_labels(self, labels: Sequence[float]) -> str:
        return f"their quantiles at {', '.join(map(format_number, labels))} (Song 2022)"

    def get_family(self, covariate: str, label: float) -> tuple[str, ...]:
        return (covariate,)

    def check_label(self, label: float) -> None:
        parse_levels("tau", label)

    def build_kernel_arguments(self, layer: Layer, labels: Sequence[float]) -> Array:
        return np.array(labels, np.float64)

    def prepare_window(self, window: Array) -> SortedWindow:
        return ranking.sort_window(window)

    def compute_on_grid(
        self, prepared: SortedWindow, runs: FootprintRuns, arguments: Array, out: Array
    ) -> None:
        compute_sliding_quantiles(prepared, runs, arguments, out)

    def compute_on_rows(self, values: Array, arguments: Array) -> Array:
        return compute_row_quantiles(values, arguments)

    def compute_cell_limit(self, cells: Array, arguments: Array) -> Array:
        return np.broadcast_to(cells, (len(arguments), len(cells)))


# The index in `OutlierStrengths.signs` of each label, and the minimum number of cells.
type _OutlierArguments = tuple[list[int], int]


@dataclass(frozen=True, kw_only=True)
class OutlierStrengths(Statistic[str, _OutlierArguments, FlatWindow]):
    """The outlier strengths of SDO: sums of the z-scores beyond `threshold`, for each sign."""

    threshold: float = 2.0
    min_cells: int = 10

    method = "sdo"
    dim = "sign"
    option_names = ("threshold", "min_cells")
    pattern = re.compile(rf"(.+)_([pn])_b{_NUMBER_PATTERN}", re.DOTALL)
    grows_with_cell_count = True
    signs: ClassVar[tuple[str, str]] = ("positive", "negative")
    selector = "stability"
    citation = (
        "Ren, Song and Yu (2025). Second-dimension outliers for spatial prediction. International "
        "Journal of Geographical Information Science",
        "10.1080/13658816.2025.2580414",
    )

    @classmethod
    def from_options(
        cls, threshold: float | None = None, min_cells: int | None = None, **_: object
    ) -> tuple[Statistic, Sequence[str]]:
        threshold = cls.threshold if threshold is None else parse_positive("threshold", threshold)
        min_cells = cls.min_cells if min_cells is None else parse_count("min_cells", min_cells, 1)
        return cls(threshold=threshold, min_cells=min_cells), cls.signs

    @staticmethod
    def format_name(covariate: str, b: float, label: str) -> str:
        return f"{covariate}_{label[0]}_b{format_number(b)}"

    @staticmethod
    def describe_label(label: str) -> str:
        return f"{label} outliers"

    def describe_labels(self, labels: Sequence[str]) -> str:
        return (
            f"the strengths of outliers beyond {self.threshold:g} SD among at least "
            f"{self.min_cells} cells (Ren, Song and Yu 2025)"
        )

    def get_min_cells(self, layer: Layer) -> int:
        # Upsampling creates spurious outliers at native cell edges, so native cells are counted.
        return math.ceil(self.min_cells * layer.cells_per_native_cell - 1e-6)

    def build_kernel_arguments(self, layer: Layer, labels: Sequence[str]) -> _OutlierArguments:
        return [self.signs.index(sign) for sign in labels], self.get_min_cells(layer)

    def prepare_window(self, window: Array) -> FlatWindow:
        return moments.flatten_window(window)

    def compute_on_grid(
        self, prepared: FlatWindow, runs: FootprintRuns, arguments: _OutlierArguments, out: Array
    ) -> None:
        sign_indices, min_cells = arguments
        strengths = np.empty((len(self.signs), *out.shape[1:]), out.dtype)
        outliers.compute_sliding_strengths(prepared, runs, self.threshold, min_cells, strengths)
        strengths.take(sign_indices, axis=0, out=out, mode="clip")

    def compute_on_rows(self, values: Array, arguments: _OutlierArguments) -> Array:
        sign_indices, min_cells = arguments
        return outliers.compute_row_strengths(values, self.threshold, min_cells)[sign_indices]


@dataclass(frozen=True)
class Moments(Statistic[str, list[int], FlatWindow]):
    """The mean and standard deviation. The kernel's arguments are indices into `moments`."""

    method = "moments"
    dim = "moment"
    pattern = re.compile(rf"(.+)_(mean|sd)_b{_NUMBER_PATTERN}", re.DOTALL)
    selector = "correlation"
    moments: ClassVar[tuple[str, str]] = ("mean", "sd")

    @classmethod
    def from_options(cls, **_: object) -> tuple[Statistic, Sequence[str]]:
        return cls(), cls.moments

    @staticmethod
    def format_name(covariate: str, b: float, label: str) -> str:
        return f"{covariate}_{label}_b{format_number(b)}"

    def describe_labels(self, labels: Sequence[str]) -> str:
        return "their mean and standard deviation"

    def build_kernel_arguments(self, layer: Layer, labels: Sequence[str]) -> list[int]:
        return [self.moments.index(label) for label in labels]

    def prepare_window(self, window: Array) -> FlatWindow:
        return moments.flatten_window(window)

    def compute_on_grid(
        self, prepared: FlatWindow, runs: FootprintRuns, arguments: list[int], out: Array
    ) -> None:
        all_moments = np.empty((len(self.moments), *out.shape[1:]), out.dtype)
        moments.compute_sliding_moments(prepared, runs, all_moments)
        all_moments.take(arguments, axis=0, out=out, mode="clip")

    def compute_on_rows(self, values: Array, arguments: list[int]) -> Array:
        return moments.compute_row_moments(values)[arguments]


@dataclass(frozen=True)
class ClassShares(Statistic[Label, Array, Array]):
    """The fraction of valid cells in each class. The kernel's arguments are the class codes."""

    method = "class_shares"
    dim = "class"
    pattern = re.compile(rf"(.+)_b{_NUMBER_PATTERN}=(.+)", re.DOTALL)
    is_categorical = True

    @staticmethod
    def format_name(covariate: str, b: float, label: Label) -> str:
        return f"{covariate}_b{format_number(b)}={label}"

    @staticmethod
    def describe_label(label: Label) -> str:
        return label if isinstance(label, str) else f"class {label:g}"

    def describe_labels(self, labels: Sequence[Label]) -> str:
        return "the shares of classes"

    def build_kernel_arguments(self, layer: Layer, labels: Sequence[Label]) -> Array:
        return np.array([layer.get_class_code(label) for label in labels], layer.dtype)

    def prepare_window(self, window: Array) -> Array:
        return window

    def compute_on_grid(
        self, prepared: Array, runs: FootprintRuns, arguments: Array, out: Array
    ) -> None:
        shares.compute_sliding_shares(prepared, runs, arguments, out)

    def compute_on_rows(self, values: Array, arguments: Array) -> Array:
        return shares.compute_row_shares(values, arguments)


@dataclass(frozen=True)
class CoarseQuantiles(NeighbourhoodQuantiles):
    """The quantiles of block means."""

    is_coarse = True

    @staticmethod
    def format_name(covariate: str, b: float, label: float) -> str:
        return f"{NeighbourhoodQuantiles.format_name(covariate, b, label)}_coarse"

    def compute_on_blocks(
        self, planes: Array, runs: FootprintRuns, arguments: Array, out: Array
    ) -> None:
        self.compute_on_grid(self.prepare_window(planes[0]), runs, arguments, out)


@dataclass(frozen=True)
class CoarseShares(ClassShares):
    """The mean of each class's share of the blocks."""

    is_coarse = True

    @staticmethod
    def format_name(covariate: str, b: float, label: Label) -> str:
        return f"{ClassShares.format_name(covariate, b, label)}_coarse"

    def compute_on_blocks(
        self, planes: Array, runs: FootprintRuns, arguments: Array, out: Array
    ) -> None:
        statistic = Moments()
        mean_only = [Moments.moments.index("mean")]
        for index, plane in enumerate(planes):
            prepared = statistic.prepare_window(plane)
            statistic.compute_on_grid(prepared, runs, mean_only, out[index : index + 1])


@dataclass(frozen=True)
class CellValue(Statistic[Label | None, None, None]):
    """The first dimension of a continuous covariate: the value of the cell itself."""

    @staticmethod
    def format_name(covariate: str, b: float, label: Label | None) -> str:
        return covariate

    def build_kernel_arguments(self, layer: Layer, labels: Sequence[Label | None]) -> None:
        return None

    def compute_cell_limit(self, cells: Array, arguments: None) -> Array:
        return cells[None]


@dataclass(frozen=True)
class ClassIndicator(ClassShares):
    """The first dimension of a categorical covariate: 1 if the cell is in the class, else 0."""

    @staticmethod
    def format_name(covariate: str, b: float, label: Label) -> str:
        return f"{covariate}={label}"


COARSE_STATISTICS: dict[Statistic, Statistic] = {
    NeighbourhoodQuantiles(): CoarseQuantiles(),
    ClassShares(): CoarseShares(),
}
STATISTICS: dict[str, type[Statistic]] = {
    NeighbourhoodQuantiles.method: NeighbourhoodQuantiles,
    OutlierStrengths.method: OutlierStrengths,
    ClassShares.method: ClassShares,
    Moments.method: Moments,
}


def build_statistics(
    methods: Iterable[str], other_methods: Iterable[str] = (), **options: object
) -> dict[Statistic, Sequence[Any]]:
    """Return the continuous statistic of each of `methods`, with its labels.

    `other_methods` are the caller's further choices, which the error for an unknown method lists.
    """
    methods = list(methods)
    choices = [name for name, statistic in STATISTICS.items() if not statistic.is_categorical]
    # An empty list is reported as an invalid choice.
    for name in methods or [""]:
        check_choice("method", name, *other_methods, *choices)
    check_options_used(methods, options)
    return dict(STATISTICS[name].from_options(**options) for name in methods)


def check_options_used(methods: Iterable[str], options: Mapping[str, object]) -> None:
    """Raise if `options` sets a statistic's option that none of `methods` uses."""
    used_names = {name for method in methods for name in STATISTICS[method].option_names}
    for statistic in STATISTICS.values():
        for name in statistic.option_names:
            if options.get(name) is not None and name not in used_names:
                raise InputError(
                    t"{Option(name)} has no effect here, as only "
                    t"{Option('method', statistic.method)} uses it. "
                    t"Remove it, or choose that method."
                )
