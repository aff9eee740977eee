"""The directory of the method authors' data, which is not part of the repository."""

import os

import pytest

from docs.running import DATA


def require_reference_data():
    """Return the directory. Without it the test is skipped, or fails if `CI` is "true"."""
    if not DATA.is_dir():
        reason = f"The reference data is not in {DATA}; set XSPATIAL2D_DATA to its directory."
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return DATA
