"""A command's output directory. It contains one run's results, and other files are untouched."""

import json
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from io import BytesIO
from pathlib import Path

import geopandas as gpd
import pandas as pd

from xspatial2d.cli.manifest import MANIFEST_NAME, compute_checksum, list_unedited_results
from xspatial2d.errors import Option, OutputExistsError
from xspatial2d.io.geotiff import open_geotiff_sink
from xspatial2d.io.remote_zarr import (
    RemoteStore,
    list_writes,
    open_remote_store,
    remove_orphaned_writes,
    select_store_keys,
)
from xspatial2d.io.spreadsheets import format_csv
from xspatial2d.io.streaming import Sink, write_sinks
from xspatial2d.io.zarr_store import create_remote_sink, open_zarr_sink
from xspatial2d.raster.georeference import Spatial
from xspatial2d.storage.files import SIDECARS, check_not_input
from xspatial2d.storage.paths import StoragePath
from xspatial2d.storage.staging import Staging, create_staging
from xspatial2d.storage.transaction import Transaction, begin_transaction


class OutputDirectory:
    """Stages a run's results, and replaces the last run's with them in one transaction.

    The workers write the chunks of a remote Zarr store directly to the object store.

    Attributes:
        map_format: "tif" or "zarr".
        export_formats: The additional formats of the report's tables and figures.
        result_names: The names of the files and stores that this run writes.
        staging_directory: The local directory of the unpublished results, in `stage_results`.
    """

    staging_directory: Path

    def __init__(
        self,
        path: StoragePath,
        *,
        overwrite: bool,
        map_format: str = "tif",
        export_formats: Sequence[str] = (),
    ) -> None:
        self.path = path
        self.overwrite = overwrite
        self.map_format = map_format
        self.export_formats = export_formats
        self.result_names: list[str] = []
        self._earlier_results: list[str] = []
        self._remote_stores: dict[str, RemoteStore] = {}
        self._cleanup = ExitStack()

    @contextmanager
    def stage_results(
        self, *, maps: Iterable[str] = (), files: Iterable[str] = ()
    ) -> Iterator[None]:
        """Stage the results that the block writes, and publish them if it succeeds.

        Args:
            maps: The stems of the maps to be written.
            files: The names of the other files. A conflict with these or with `maps` raises
                `OutputExistsError` on entry, before any work is done.
        """
        self.result_names = [*map(self._get_map_name, maps), *files]
        with self._cleanup:
            staging = self._create_staging()
            self.staging_directory = staging.local
            self._earlier_results = list_unedited_results(self.path)
            self._check_writable()
            yield
            self._publish_results(staging)

    def protect_inputs(self, input_paths: Iterable[str]) -> None:
        """Raise `InputError` if this run would replace or remove any of `input_paths`."""
        names = [*self.result_names, *self._earlier_results]
        check_not_input([self.path / name for name in names], input_paths)

    def reserve_maps(self, stems: Iterable[str]) -> None:
        """Add maps that depend on the inputs to `result_names`, and check them for conflicts."""
        self._add_result_names(map(self._get_map_name, stems))
        self._check_writable()

    def write_maps(self, maps: Mapping[str, Spatial]) -> None:
        """Compute `maps`, by file stem, in one pass, and stage them."""
        sinks: list[AbstractContextManager[Sink]] = []
        for stem, result in maps.items():
            name = self._get_map_name(stem)
            staged_path = StoragePath.from_argument(self.staging_directory / name)
            if self.map_format != "zarr":
                sinks.append(open_geotiff_sink(result, staged_path, overwrite=False))
            elif self.path.is_local:
                sinks.append(open_zarr_sink(result, staged_path, overwrite=False))
            else:
                store = open_remote_store(self.path / name, overwrite=self.overwrite)
                self._remote_stores[name] = self._cleanup.enter_context(store)
                sinks.append(nullcontext(create_remote_sink(result, self._remote_stores[name])))
        write_sinks(sinks, "Writing maps")

    def write_file(self, name: str, content: bytes) -> None:
        try:
            (self.staging_directory / name).write_bytes(content)
        except OSError as error:
            raise OSError(f"Could not write {self.path / name}: {error.strerror}.") from error

    def write_geopackage(self, stem: str, polygons: gpd.GeoDataFrame) -> None:
        # In memory, because GDAL reports a full disk as an SQLite error, or not at all.
        buffer = BytesIO()
        polygons.to_file(buffer, driver="GPKG", layer=stem)
        self.write_file(f"{stem}.gpkg", buffer.getvalue())

    def write_table(self, stem: str, table: pd.DataFrame) -> None:
        self.write_file(f"{stem}.csv", format_csv(table).encode())

    def _get_map_name(self, stem: str) -> str:
        return f"{stem}.{self.map_format}"

    def _add_result_names(self, names: Iterable[str]) -> None:
        self.result_names = list(dict.fromkeys([*self.result_names, *names]))

    def _create_staging(self) -> Staging:
        if not self.path.is_local:
            for name in self.path.list_names():
                if name.endswith(".zarr"):
                    remove_orphaned_writes(self.path / name)
            return self._cleanup.enter_context(create_staging(self.path, "xspatial2d"))
        # A failed run removes the directories that it created.
        absolute = Path(self.path.path).absolute()
        for directory in (*reversed(absolute.parents), absolute):
            if not directory.exists():
                self._cleanup.callback(_remove_if_empty, directory)
        try:
            return self._cleanup.enter_context(create_staging(self.path, "xspatial2d"))
        except OSError as error:
            raise OSError(f"Cannot write into {self.path}: {error.strerror}.") from error

    def _check_writable(self) -> None:
        """Raise if this run would replace a user's file, or a result without `overwrite`."""
        overwrite_hint = Option("overwrite", value=True)
        existing_names = set(self.path.list_names()).difference(self._earlier_results)
        for name in self.result_names:
            if name in existing_names and not _is_unfinished_store(self.path / name):
                raise OutputExistsError(
                    t"{self.path / name} is not a result as xspatial2d wrote it, so even "
                    t"{overwrite_hint} does not replace it. Move it, or choose another --out."
                )
        if self._earlier_results and not self.overwrite:
            raise OutputExistsError(
                t"{self.path / self._earlier_results[0]} exists. Pass {overwrite_hint} to replace "
                t"the earlier run's results."
            )

    def _publish_results(self, staging: Staging) -> None:
        staged_names = sorted(path.name for path in self.staging_directory.iterdir())
        sources = {name: staging.upload(name) for name in staged_names}
        written_names = [*sources, *self._remote_stores]
        self._add_result_names(written_names)
        # A local checksum takes time, so it precedes the transaction. An ETag can change in a copy.
        manifest = {name: compute_checksum(path) for name, path in sources.items() if path.is_local}
        # The user may have edited a result during the run.
        self._earlier_results = list_unedited_results(self.path)
        self._check_writable()
        with _defer_signals(), begin_transaction() as transaction:
            self._remove_obsolete_results(transaction, written_names)
            for name, source in sources.items():
                transaction.replace(source, self.path / name)
            for store in self._remote_stores.values():
                store.commit(transaction)
            for name in written_names:
                if name not in manifest:
                    path = self.path / name
                    manifest[name] = compute_checksum(path, transaction.list_discarded(path))
            self.write_file(MANIFEST_NAME, json.dumps(manifest, indent=1).encode())
            transaction.replace(staging.upload(MANIFEST_NAME), self.path / MANIFEST_NAME)

    def _remove_obsolete_results(self, transaction: Transaction, written_names: list[str]) -> None:
        geotiffs = [name for name in self._earlier_results if name.endswith(".tif")]
        sidecars = [f"{name}{suffix}" for name in geotiffs for suffix in SIDECARS]
        obsolete_names = {*self._earlier_results, *sidecars}.difference(written_names)
        for name in obsolete_names.intersection(self.path.list_names()):
            path = self.path / name
            if path.is_local:
                transaction.remove(path)
            elif path.is_directory():
                transaction.remove_after_commit(path, path.find_files())
            else:
                transaction.remove_after_commit(self.path, [name])


def _is_unfinished_store(path: StoragePath) -> bool:
    """Return whether `path` contains nothing but an unfinished write of a remote Zarr store."""
    if path.is_local or not list_writes(path):
        return False
    return not select_store_keys(path, path.find_files())


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def _defer_signals() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block ends."""
    pending_signals: list[int] = []

    def record_signal(number: int, _frame: object) -> None:
        pending_signals.append(number)

    previous_handlers = {
        number: signal.signal(number, record_signal) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        for pending_signal in pending_signals:
            signal.raise_signal(pending_signal)
