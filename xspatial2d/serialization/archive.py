"""The container of a model file: a zip archive of JSON, NumPy arrays and their checksums.

A *document* is a tree of dicts, lists, JSON scalars and arrays. In `model.json`, an array is
`{"$array": member name}`, and a number that JSON lacks is `{"$float": "inf"}`. Reading runs no
code from the file.
"""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from io import BytesIO
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError

FORMAT_NAME = "xspatial2d model"
FORMAT_VERSION = 2
_INDEX_MEMBER = "model.json"
_CHECKSUM_MEMBER = "sha256"

type Document = dict[str, Any]


class ChecksumError(InputError):
    """The file is not a model archive, or was truncated or changed."""


class VersionError(InputError):
    """The file has a newer format than this release reads."""


class SchemaError(InputError):
    """The archive is intact, but its contents do not describe a valid model."""


@dataclass(frozen=True, kw_only=True)
class Archive:
    """The verified `members` of a file, its format `version`, and the JSON of its `model`."""

    version: int
    model: Document
    members: Mapping[str, bytes]

    def load_array(self, name: str) -> Array:
        """Return the array in the member `name`."""
        return np.load(BytesIO(self.members[name]), allow_pickle=False)

    def load_document(self) -> Document:
        """Return `model` with its arrays and non-finite numbers restored."""
        return {key: self._restore_value(value) for key, value in self.model.items()}

    def _restore_value(self, value: object) -> object:
        match value:
            case {"$array": str(name)}:
                return self.load_array(name)
            case {"$float": str(text)}:
                return float(text)
            case dict():
                return {key: self._restore_value(item) for key, item in value.items()}
            case list():
                return [self._restore_value(item) for item in value]
        return value


def write_archive(document: Document, file: IO[bytes]) -> None:
    """Write `document` in the current format."""
    members: dict[str, bytes] = {}
    index = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "software": f"xspatial2d {version('xspatial2d')}",
        "model": _convert_to_json(document, members),
    }
    members[_INDEX_MEMBER] = json.dumps(index, allow_nan=False).encode()
    members[_CHECKSUM_MEMBER] = compute_checksums(members)
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def read_archive(file: IO[bytes], name: str) -> Archive:
    """Read `file` and verify its version and checksums. Errors call it `name`."""
    try:
        with ZipFile(file) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        index = json.loads(members[_INDEX_MEMBER])
        if index["format"] != FORMAT_NAME:
            raise ValueError("it is another kind of file")
        format_version = int(index["version"])
    except Exception as error:  # damage can surface in zipfile, zlib or json, as almost any error
        raise _build_checksum_error(name, str(error)) from error
    # A newer format may also have other checksums, so the version is checked first.
    if format_version > FORMAT_VERSION:
        raise VersionError(
            f"{name} has version {format_version} of the model format, and this release reads up "
            f"to version {FORMAT_VERSION}. Upgrade xspatial2d."
        )
    if members.pop(_CHECKSUM_MEMBER, None) != compute_checksums(members):
        raise _build_checksum_error(name, "its checksum does not match")
    return Archive(version=format_version, model=index.get("model"), members=members)


def compute_checksums(members: Mapping[str, bytes]) -> bytes:
    """Return a line with the name and the SHA-256 of each of `members`."""
    lines = (f"{name} {hashlib.sha256(members[name]).hexdigest()}\n" for name in sorted(members))
    return "".join(lines).encode()


def _build_checksum_error(name: str, cause: str) -> ChecksumError:
    return ChecksumError(
        f"{name} is not a saved model, or was truncated or changed ({cause}). Copy it again, or "
        "save the model again."
    )


def _convert_to_json(value: object, members: dict[str, bytes]) -> object:
    """Return `value` as JSON data, and add its arrays to `members`."""
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case np.ndarray():
            buffer = BytesIO()
            np.save(buffer, value, allow_pickle=False)
            name = f"{len(members)}.npy"
            members[name] = buffer.getvalue()
            return {"$array": name}
        case float() if not math.isfinite(value):
            return {"$float": repr(value)}
        case dict():
            return {key: _convert_to_json(item, members) for key, item in value.items()}
        case list() | tuple():
            return [_convert_to_json(item, members) for item in value]
    return value
