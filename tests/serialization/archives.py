"""Reading and editing the members of a model file."""

import json
import zipfile

from xspatial2d.serialization.archive import compute_checksums, read_archive


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, *, update_checksums):
    if update_checksums:
        contents = {name: content for name, content in members.items() if name != "sha256"}
        members = contents | {"sha256": compute_checksums(contents)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def read_index(path):
    return json.loads(read_members(path)["model.json"])


def read_document(path):
    with path.open("rb") as file:
        return read_archive(file, path.name).load_document()
