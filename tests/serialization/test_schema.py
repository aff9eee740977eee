"""The keys, tags and array types of format 2 are pinned, and no index in a file is trusted."""

from pathlib import Path

import numpy as np
import pytest

import xspatial2d as s2d
from tests.serialization.archives import read_document, read_index
from xspatial2d.serialization.archive import SchemaError, write_archive

PINNED_SCHEMA = Path(__file__).with_name("format_2.txt")
# Their keys are scikit-learn's, and whether they have a value depends on earlier calls.
OPAQUE_KEYS = ("parameters", "attributes", "permutation_importances", "residuals")


def list_schema_entries(value, path=""):
    """Yield the path of each leaf, with the type of an array or the value of a tag or constant."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key in OPAQUE_KEYS:
                yield f"{path}/{key}"
            elif key == "type" or path == "/constants":
                yield f"{path}/{key} = {item}"
            else:
                yield from list_schema_entries(item, f"{path}/{key}")
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            yield from list_schema_entries(item, f"{path}[]")
    elif isinstance(value, np.ndarray):
        yield f"{path}: {value.ndim}-d {value.dtype}"
    else:
        yield path


def test_format_matches_pinned_schema(models, class_model, tmp_path):
    """Once format 2 is released, a difference here needs a new version and a migration."""
    entries = set()
    for model in (*models.values(), class_model):
        path = model.save(tmp_path / "a.s2d", overwrite=True)
        assert read_index(path)["version"] == 2
        entries.update(list_schema_entries(read_document(path)))
    assert sorted(entries) == PINNED_SCHEMA.read_text().splitlines()


def set_first(value):
    def edit(array):
        array = np.array(array)
        array.flat[0] = value
        return array

    return edit


def drop_last(array):
    return array[..., :-1]


FOREST = "models/0/fit/predictor/forest"
PROCESS = "models/0/fit/predictor"


@pytest.mark.parametrize(
    ("name", "key_path", "edit"),
    [
        ("extra trees", f"{FOREST}/left_children", set_first(0)),
        ("extra trees", f"{FOREST}/left_children", set_first(2**30)),
        ("extra trees", f"{FOREST}/right_children", set_first(-(2**30))),
        ("extra trees", f"{FOREST}/right_children", drop_last),
        ("extra trees", f"{FOREST}/split_features", set_first(99)),
        ("extra trees", f"{FOREST}/split_features", set_first(-1)),
        ("extra trees", f"{FOREST}/node_values", set_first(np.nan)),
        ("extra trees", "models/0/config/estimator/type", lambda _: "Popen"),
        ("sda", "models/0/fit/rows", set_first(10**8)),
        ("sda", "models/0/fit/rows", set_first(-1)),
        ("sda", "models/0/fit/rows", lambda rows: rows[:0]),
        ("sda", "models/0/fit/features", set_first(-1)),
        ("sda", "models/0/fit/predictor/kriging/values", drop_last),
        ("sda", "models/0/samples/features/-1/b", lambda _: -1.0),
        ("linear", "models/0/samples/features/8/label", lambda _: 9.0),
        ("auto", f"{PROCESS}/alpha", drop_last),
        ("auto", f"{PROCESS}/inverse_cholesky", drop_last),
        ("auto", f"{PROCESS}/inducing_points", drop_last),
        ("auto", f"{PROCESS}/principal_axes", drop_last),
        ("auto", f"{PROCESS}/term_variances", drop_last),
        ("auto", f"{PROCESS}/knots", lambda knots: knots[:-1]),
        ("auto", "models/0/response/values", drop_last),
        ("auto", "constants/blocks_per_range", lambda _: 8),
    ],
)
def test_invalid_contents_raise_schema_error(models, tmp_path, name, key_path, edit):
    path = models[name].save(tmp_path / "a.s2d")
    document = read_document(path)
    *parent_keys, key = key_path.split("/")
    parent = document
    for parent_key in parent_keys:
        parent = parent[int(parent_key) if isinstance(parent, list) else parent_key]
    parent[key] = edit(parent[key])
    with path.open("wb") as file:
        write_archive(document, file)
    with pytest.raises(SchemaError, match=r"a\.s2d is intact, but does not describe a valid model"):
        s2d.load(path)


def test_unedited_document_is_valid_when_rewritten(models, tmp_path):
    path = models["auto"].save(tmp_path / "a.s2d")
    document = read_document(path)
    with path.open("wb") as file:
        write_archive(document, file)
    assert s2d.load(path).selected.equals(models["auto"].selected)
