"""Saving and loading model files, at a local path or a URL."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from xspatial2d.serialization.archive import SchemaError, read_archive, write_archive
from xspatial2d.serialization.migration import migrate_format_1
from xspatial2d.serialization.schema import StoredModel, decode_models, encode_document
from xspatial2d.storage.files import stage_file
from xspatial2d.storage.paths import StoragePath


def write_models(
    models: Sequence[StoredModel], path: StoragePath, *, is_collection: bool, overwrite: bool
) -> Path | str:
    """Write `models` atomically, and return the local path or the URL."""
    document = encode_document(models, is_collection=is_collection)
    with stage_file(path, overwrite=overwrite) as staged_path, staged_path.open("wb") as file:
        write_archive(document, file)
    return path.to_result()


def read_models(path: StoragePath) -> tuple[list[StoredModel], bool]:
    """Return the models in a file of any released format, and whether they are a collection."""
    archive = read_archive(BytesIO(path.read_bytes()), str(path))
    try:
        document = migrate_format_1(archive) if archive.version == 1 else archive.load_document()
        return decode_models(document), bool(document["is_collection"])
    except Exception as error:  # an invalid value can raise almost any error, in any library
        raise SchemaError(
            f"{path} is intact, but does not describe a valid model of format {archive.version} "
            f"({type(error).__name__}: {error}). Save the model again."
        ) from error
