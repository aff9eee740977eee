"""External programs that the tests of reports run."""

import os
import shutil

import pytest


def require_program(*names):
    """Return the path of the first of `names` on PATH. Otherwise skip the test, or fail in CI."""
    for name in names:
        path = shutil.which(name)
        if path is not None:
            return path
    message = f"{' or '.join(names)} is not on PATH."
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)
