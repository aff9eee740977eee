"""Damaged and newer files have errors of their own."""

import io
import json

import numpy as np
import pytest

import xspatial2d as s2d
from tests.serialization.archives import read_index, read_members, write_members
from xspatial2d.serialization.archive import (
    FORMAT_VERSION,
    ChecksumError,
    SchemaError,
    VersionError,
)


@pytest.fixture
def path(models, tmp_path):
    return models["extra trees"].save(tmp_path / "a.s2d")


def test_truncated_or_corrupted_file_raises_checksum_error(path):
    content = path.read_bytes()
    middle = len(content) // 2
    corrupted = content[:middle] + bytes(9) + content[middle + 9 :]
    for damaged in (b"", content[:middle], content[:-1], corrupted):
        path.write_bytes(damaged)
        with pytest.raises(ChecksumError, match=r"a\.s2d is not a saved model, or was truncated"):
            s2d.load(path)


def test_edited_member_raises_checksum_error(path):
    members = read_members(path)
    members["model.json"] = members["model.json"].replace(b"carbon", b"copper")
    with pytest.raises(ChecksumError, match="checksum does not match"):
        s2d.load(write_members(path, members, update_checksums=False))


def test_newer_format_raises_version_error(path):
    index = read_index(path) | {"version": FORMAT_VERSION + 1, "model": None}
    write_members(path, {"model.json": json.dumps(index)}, update_checksums=False)
    with pytest.raises(VersionError, match=rf"a\.s2d has version {FORMAT_VERSION + 1}.*Upgrade"):
        s2d.load(path)


def test_pickled_array_is_not_loaded(path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([print], object), allow_pickle=True)
    members = read_members(path) | {"0.npy": buffer.getvalue()}
    with pytest.raises(SchemaError, match="allow_pickle"):
        s2d.load(write_members(path, members, update_checksums=True))
