"""The `xspatial2d` command."""

from xspatial2d.cli.commands import main

__all__ = ["main"]
