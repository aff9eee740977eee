"""The folds of a validation, from any form of the `folds` argument."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator

from xspatial2d.arguments import check_choice, parse_count
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, TooFewBlocksError
from xspatial2d.features.table import FeatureTable
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.samples.response import Response
from xspatial2d.stats.blocks import SampleGeometry, Split, assign_folds, build_splits
from xspatial2d.validation.knndm import assign_matched_folds

type FoldsArgument = (
    Literal["matched", "spatial", "random"]
    | int
    | float
    | BaseCrossValidator
    | Iterable[Hashable]
    | Iterable[tuple[ArrayLike, ArrayLike]]
)


@dataclass(frozen=True, kw_only=True)
class Folds:
    """Splits of a table's rows into (train, test) indices, with a label for each.

    Attributes:
        kind: "matched", "spatial", "random", "split", "test" or "given".
        block_size: The side of the blocks, which stability selection also resamples.
        map_distance: For matched folds, the median distance from a cell of the map to a sample.
    """

    kind: str
    labels: list[Hashable]
    splits: list[Split]
    block_size: float
    buffer: float = 0
    map_distance: float | None = None

    @classmethod
    def from_argument(
        cls,
        table: FeatureTable,
        response: Response,
        config: ModelConfig,
        folds: FoldsArgument = "spatial",
        *,
        block_size: float | None = None,
        n_splits: int = 5,
        buffer: float = 0,
        map_coordinates: Array | None = None,
    ) -> Folds:
        """Parse the arguments of `Model.cross_validate`. Matched folds need `map_coordinates`."""
        geometry = table.sample_geometry
        size = geometry.resolve_block_size(config.block_size if block_size is None else block_size)
        if isinstance(folds, int | np.integer):
            n_splits = int(folds)
            folds = "spatial"

        kind = "given"
        labels = None
        map_distance = None
        if isinstance(folds, float):
            kind = "split"
            splits = [_split_by_fraction(geometry, folds, config.random_state)]
        elif isinstance(folds, str):
            kind = folds
            assignment, map_distance = _assign_named_folds(
                geometry,
                kind,
                n_splits=n_splits,
                block_size=size,
                random_state=config.random_state,
                map_coordinates=map_coordinates,
            )
            splits = build_splits(assignment)
        elif hasattr(folds, "split"):
            splits = _run_splitter(folds, table, response.values, geometry.assign_blocks(size))
        else:
            splits, labels = _parse_labels_or_pairs(folds, table)

        splits = [(train_rows, test_rows) for train_rows, test_rows in splits if len(test_rows)]
        if not splits or min(len(train_rows) for train_rows, _ in splits) < 2:
            raise InputError(
                "The folds leave no samples to train or to test on. Give at least two folds."
            )
        return cls(
            kind=kind,
            labels=list(range(len(splits))) if labels is None else labels,
            splits=geometry.apply_buffer(splits, buffer),
            block_size=size,
            buffer=buffer,
            map_distance=map_distance,
        )


def _split_by_fraction(geometry: SampleGeometry, test_fraction: float, random_state: int) -> Split:
    if not 0 < test_fraction < 1:
        raise InputError(
            f"folds must be a test fraction in (0, 1); got {test_fraction}. For 70/30, pass 0.3."
        )
    locations = np.random.default_rng(random_state).permutation(np.unique(geometry.location_ids))
    is_test = np.isin(geometry.location_ids, locations[: round(test_fraction * len(locations))])
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _assign_named_folds(
    geometry: SampleGeometry,
    kind: str,
    *,
    n_splits: int,
    block_size: float,
    random_state: int,
    map_coordinates: Array | None,
) -> tuple[Array, float | None]:
    """Return each sample's fold, and for matched folds the `map_distance`."""
    check_choice("folds", kind, "matched", "spatial", "random")
    location_count = len(np.unique(geometry.location_ids))
    if parse_count("n_splits", n_splits, 2) > location_count:
        raise TooFewBlocksError(
            t"{location_count} sample locations are too few for {Option('n_splits', n_splits)}. "
            t"Use fewer folds."
        )
    if kind == "spatial":
        return geometry.assign_spatial_folds(block_size, n_splits, random_state), None
    if kind == "random":
        return assign_folds(geometry.location_ids, n_splits, random_state), None
    if map_coordinates is None:
        raise InputError(
            'Matched folds must know what is mapped: cross_validate("matched", rasters=ds).'
        )
    return assign_matched_folds(geometry, map_coordinates, n_splits, random_state)


def _parse_labels_or_pairs(
    folds: Iterable[object], table: FeatureTable
) -> tuple[list[Split], list[Hashable] | None]:
    if isinstance(folds, pd.Series):
        return _split_by_labels(folds, table)
    items = list(folds)
    pairs = [item for item in items if isinstance(item, tuple | list) and len(item) == 2]
    if len(pairs) < len(items):
        return _split_by_labels(items, table)
    return _renumber_pairs(pairs, table.is_row_used), None


def _split_by_labels(
    labels: pd.Series | list[object], table: FeatureTable
) -> tuple[list[Split], list[Hashable]]:
    """Align `labels` by index, or else by position among the input or the usable samples."""
    index = table.geometry.index
    series = pd.Series(labels)
    if isinstance(labels, pd.Series) and labels.index.is_unique and index.isin(labels.index).all():
        series = labels.loc[index]
    elif len(series) == len(table.is_row_used):
        series = series[table.is_row_used]
    if len(series) != len(index) or series.isna().any():
        raise InputError(
            f"folds must give each of the {len(table.is_row_used)} samples a label, but has "
            f"{series.notna().sum()}."
        )
    codes, distinct_labels = pd.factorize(series, sort=True)
    return build_splits(codes), distinct_labels.tolist()


def _run_splitter(
    splitter: BaseCrossValidator, table: FeatureTable, response_values: Array, blocks: Array
) -> list[Split]:
    # SpatialBlockKFold and PredefinedSplit are made for the samples before any is left out.
    fixed_folds = getattr(splitter, "folds", getattr(splitter, "test_fold", ()))
    if len(fixed_folds) == len(table.is_row_used):
        return _renumber_pairs(splitter.split(), table.is_row_used)
    get_routing = getattr(splitter, "get_metadata_routing", None)
    takes_groups = get_routing is None or get_routing().consumes("split", ["groups"])
    return list(splitter.split(table.values, response_values, blocks if takes_groups else None))


def _renumber_pairs(pairs: Iterable[Iterable[ArrayLike]], is_row_used: Array) -> list[Split]:
    """Convert (train, test) indices among the given samples to indices among the usable ones."""
    new_indices = np.where(is_row_used, np.cumsum(is_row_used) - 1, -1)

    def renumber_rows(rows: ArrayLike) -> Array:
        indices = new_indices[np.asarray(rows)]
        return indices[indices >= 0]

    splits = [(renumber_rows(train), renumber_rows(test)) for train, test in pairs]
    if any(np.isin(test_rows, train_rows).any() for train_rows, test_rows in splits):
        raise InputError(
            "A fold tests samples that it trains on. Give disjoint (train, test) pairs."
        )
    return splits
