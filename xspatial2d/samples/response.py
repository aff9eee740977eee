"""The response of a model: continuous values on their fitted scale, or class indices."""

import re
from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import pandas as pd

from xspatial2d.arguments import check_choice
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list, warn
from xspatial2d.samples.column_types import infer_column_type
from xspatial2d.samples.columns import find_classes, get_column, read_labels
from xspatial2d.samples.labels import Label
from xspatial2d.samples.table import parse_measurements
from xspatial2d.samples.transforms import TRANSFORMS, ResponseTransform, UnitIntervalClip


@dataclass(frozen=True, eq=False, kw_only=True)
class Response:
    """The observed response at each sample.

    Attributes:
        name: The name of its column.
        transform: A key of `TRANSFORMS`.
        values: (sample,) values on the fitted scale, or indices into `classes`. NaN if missing.
        classes: The class labels. Empty for a continuous response.
    """

    name: str
    transform: str | None
    values: Array
    classes: tuple[Label, ...] = ()

    @classmethod
    def from_column(
        cls,
        points: gpd.GeoDataFrame,
        name: object,
        transform: str | None,
        kind: str | None = "amount",
    ) -> Response:
        """Parse column `name` of `points`. If `kind` is None, it is inferred from the column."""
        check_choice("transform", transform, *TRANSFORMS)
        check_choice("kind", kind, None, "amount", "classes")
        if not isinstance(name, str):
            raise InputError(
                f"The response must be the name of a column, not {type(name).__name__}."
            )
        column_type = infer_column_type(get_column(points, name), "response")
        if column_type == "dates" and kind != "classes":
            raise InputError(
                t"Column {name!r} holds dates. Choose a column of measurements, such as the day "
                t"of the year, or pass {Option('kind', 'classes')}."
            )
        if kind == "classes" or (kind is None and column_type != "numbers"):
            if transform:
                raise InputError(t"{name!r} holds classes, which take no {Option('transform')}.")
            classes = find_classes(points, name)
            empty = cls(name=name, transform=None, values=np.empty(0), classes=classes)
            return empty.read_test_column(points)
        observed = parse_measurements(points, name)
        _check_transform_domain(pd.Series(observed, points.index, name=name), transform)
        values = TRANSFORMS[transform].transform_values(observed)
        return cls(name=name, transform=transform, values=values)

    def read_test_column(self, points: gpd.GeoDataFrame) -> Response:
        """Return this response at other `points`. New classes are appended to `classes`."""
        if not self.classes:
            return Response.from_column(points, self.name, self.transform)
        labels = read_labels(points, self.name, self.classes)
        unknown = [label for label in labels.dropna().unique() if label not in self.classes]
        if unknown:
            description = (
                f"Column {self.name!r} has the labels {format_list(unknown, 5)}, but the model's "
                f"classes are {format_list(self.classes)}."
            )
            if not labels.isin(self.classes).any():
                raise InputError(f"{description} Label these samples as in training.")
            warn(f"{description} Samples with other labels count as misclassified.")
        classes = tuple(dict.fromkeys([*self.classes, *labels.dropna()]))
        index_by_label = {label: index for index, label in enumerate(classes)}
        values = np.array([index_by_label.get(label, np.nan) for label in labels])
        return Response(name=self.name, transform=None, values=values, classes=classes)

    @property
    def is_binary(self) -> bool:
        """Whether the classes are 0 and 1, or false and true. The map is then P(class 1)."""
        return self.classes == (0, 1)

    @property
    def transformation(self) -> ResponseTransform:
        """The object for `transform`. It clips to [0, 1] if the raw values are all 0 or 1."""
        if not self.transform and np.isin(self.values, [0, 1]).all():
            return UnitIntervalClip()
        return TRANSFORMS[self.transform]

    @property
    def transformed_name(self) -> str:
        """The name on the fitted scale, such as "ln(lead)"."""
        return TRANSFORMS[self.transform].formula.format(self.name)

    @property
    def lower_bound(self) -> float:
        """The bound on the fitted scale: 0 if no observation is negative, and otherwise -inf."""
        return 0.0 if self.transform != "log" and self.values.min() >= 0 else -np.inf

    @property
    def targets(self) -> Array:
        """The (sample, output) regression targets: `values`, or an indicator for each class."""
        if not self.classes:
            return self.values[:, None]
        return np.eye(len(self.classes))[self.values.astype(int)]

    @property
    def codes(self) -> list[int]:
        """The cell value of each class in a map: the labels if all are integers, or 1, 2, ..."""
        texts = [str(int(label) if isinstance(label, bool) else label) for label in self.classes]
        # Maps are float64, which is exact for integers of 15 digits.
        codes = [int(text) for text in texts if re.fullmatch(r"-?\d{1,15}", text)]
        if len(set(codes)) == len(self.classes):
            return codes
        return list(range(1, len(self.classes) + 1))

    def select_rows(self, rows: Array) -> Response:
        """Return the response at `rows`, which are indices or a mask."""
        return replace(self, values=self.values[rows])

    def restrict_to_seen_classes(self, rows: Array) -> tuple[Response, tuple[int, ...]]:
        """Return a copy with only the classes that occur in `rows`, and their original indices.

        The classes are in order of first occurrence, so that no fit depends on their labels.
        A sample of any other class has the value -1.
        """
        if not self.classes:
            return self, ()
        class_indices = pd.unique(self.values[rows]).astype(int).tolist()
        restricted = Response(
            name=self.name,
            transform=None,
            values=pd.Index(class_indices, float).get_indexer(self.values).astype(float),
            classes=tuple(self.classes[index] for index in class_indices),
        )
        return restricted, tuple(class_indices)


def _check_transform_domain(observed: pd.Series, transform: str | None) -> None:
    """Raise `InputError` if an `observed` value is below the domain of `transform`."""
    invalid = observed[observed < TRANSFORMS[transform].min_value]
    if invalid.empty:
        return
    has_only_zeros = transform == "log" and (invalid == 0).all()
    alternative = Option("transform", "log1p" if has_only_zeros else None)
    raise InputError(
        t"{Option('transform', transform)} needs a positive response, but {observed.name!r} is "
        t"{format_list(invalid, 5)} in rows {format_list(invalid.index, 5)}. Replace those values "
        t"(such as by half the detection limit), or pass {alternative}."
    )
