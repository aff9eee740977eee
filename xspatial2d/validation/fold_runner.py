"""Fitting several configurations in every fold, and applying a scorer to each fit."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.features.table import FeatureTable
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.estimator_choice import estimate_fit_bytes
from xspatial2d.pipeline.selection import Candidates, select_features, trim_rows
from xspatial2d.pipeline.training import FittedPipeline, fit_pipeline
from xspatial2d.runtime.parallel import map_in_processes, map_in_threads
from xspatial2d.runtime.progress import create_progress_bar
from xspatial2d.samples.response import Response
from xspatial2d.validation.splits import Folds

# Takes a fold's fit, and the (sample, feature) values and the coordinates of its test samples.
type Scorer[Result] = Callable[[FittedPipeline, Array, Array], Result]


@dataclass(frozen=True, kw_only=True)
class _FoldTask:
    config: ModelConfig
    existing_fit: FittedPipeline | None
    train_rows: Array
    test_rows: Array


def run_in_folds[Name: Hashable, Result](
    table: FeatureTable,
    response: Response,
    configs: Mapping[Name, ModelConfig],
    folds: Folds,
    *,
    scorer: Scorer[Result],
    description: str,
    existing_fits: Mapping[Name, FittedPipeline] | None = None,
) -> dict[Name, list[Result]]:
    """Return the scorer's result in each fold, for each of `configs`.

    A configuration in `existing_fits` is not fitted again. `description` labels the progress bar.
    """
    tasks = []
    # Selection can be slow, and is the same for every estimator.
    selections: dict[Hashable, Candidates] = {}
    for name, config in create_progress_bar("Selecting in folds", len(configs), configs.items()):
        config = replace(config, block_size=folds.block_size)
        for fold, (train_rows, test_rows) in enumerate(folds.splits):
            key = config.candidates, config.selected, fold
            if key not in selections:
                rows = trim_rows(config, response, train_rows)
                selections[key] = select_features(config, table, response, rows).features
            task = _FoldTask(
                config=replace(config, selected=selections[key]),
                existing_fit=(existing_fits or {}).get(name),
                train_rows=train_rows,
                test_rows=test_rows,
            )
            tasks.append(task)

    # The built-in estimators release the GIL, but a user's may not.
    releases_gil = all(config.estimator is None for config in configs.values())
    map_tasks = map_in_threads if releases_gil else map_in_processes
    task_bytes = max(estimate_fit_bytes(config, table) for config in configs.values())
    run_task = partial(_run_fold_task, table, response, scorer)
    results = iter(map_tasks(run_task, tasks, description, task_bytes))
    return {name: [next(results) for _ in folds.splits] for name in configs}


def _run_fold_task[Result](
    table: FeatureTable, response: Response, scorer: Scorer[Result], task: _FoldTask
) -> Result:
    fitted = task.existing_fit or fit_pipeline(task.config, table, response, task.train_rows)
    features = table.get_matrix(task.test_rows, fitted.features).astype(np.float64)
    return scorer(fitted, features, table.sample_geometry.coordinates[task.test_rows])
