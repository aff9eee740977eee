"""Commands and helpers for the tests of the command line."""

import sys
from pathlib import Path

from click.testing import CliRunner

from xspatial2d.cli import main

EXECUTABLE = Path(sys.executable).with_name("xspatial2d")
MAP_COMMAND = "map samples.csv v/*.tif --response carbon -b 0.3,1 --out out"
VARIABLES_COMMAND = "variables samples.csv v/*.tif -b 0.3 --tau 0.5 --out out"
# The north-west corner of the `landscape` fixture.
CORNER = (400_000, 6_500_000)


def run_command(command, *, exit_code=0):
    """Run `command` in this process, check its exit code, and return its output."""
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def snapshot_directory(directory):
    """Return the bytes of each file under `directory` by relative path. A directory has None."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() if path.is_file() else None
        for path in Path(directory).rglob("*")
    }
