"""Sphinx configuration. Each page is executed when it is read, so its output is never stale."""

import ast
import logging
import os
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import matplotlib

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
matplotlib.use("agg")
logging.disable(logging.INFO)

project = "xspatial2d"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {"exclude-members": "set_fit_request, set_split_request"}
add_module_names = False
napoleon_use_ivar = True


def format_gallery():
    """Return a Markdown section for each example, with its docstring and then its code."""
    sections = []
    for path in sorted(ROOT.glob("examples/*.py")):
        source = path.read_text("utf-8")
        description = ast.get_docstring(ast.parse(source))
        code = source.split('"""', 2)[2].strip()
        sections.append(f"## {path.name}\n\n{description}\n\n```python\n{code}\n```")
    return "\n\n".join(sections)


def run_page(_app, _document_name, source):
    """Handle Sphinx's `source-read` event: insert the results of the code blocks in `source[0]`."""
    from docs import running

    page = source[0].replace("<!-- gallery -->", format_gallery())
    if not running.BLOCK_PATTERN.search(page):
        return
    image_directory = ROOT / "docs/_pictures"
    image_directory.mkdir(exist_ok=True)
    with (
        TemporaryDirectory() as working_directory,
        chdir(working_directory),
        patch("pooch.os_cache", return_value=working_directory),
        patch.dict(os.environ, XSPATIAL2D_DATA=str(running.DATA)),
    ):
        running.copy_data_to_cache(working_directory)
        running.write_inputs()
        source[0] = running.render_page_results(page, image_directory)


def setup(app):
    app.connect("source-read", run_page)
