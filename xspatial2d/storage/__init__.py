"""Paths and URLs on any filesystem, and outputs that appear complete or not at all."""
