"""Executes the code blocks of a Markdown page, and inserts their output and figures."""

import os
import re
import shutil
import warnings
from contextlib import redirect_stdout
from hashlib import sha256
from io import StringIO
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from click.testing import CliRunner

import xspatial2d as s2d
from docs import pictures
from xspatial2d.cli.commands import main

DATA = Path(os.environ.get("XSPATIAL2D_DATA", Path(__file__).parents[2] / "shared/data")).resolve()
# Matches Python code, an xspatial2d command, or a comment that names a function in `pictures`.
BLOCK_PATTERN = re.compile(
    r"^```(?P<language>python|sh(?=\nxspatial2d))\n(?P<code>.*?)^```"
    r"|^<!-- picture: (?P<picture>\w+) -->",
    re.MULTILINE | re.DOTALL,
)
_PANDAS_OPTIONS = {"display.width": 110, "display.max_columns": 20, "display.precision": 3}


def copy_data_to_cache(cache_directory):
    """Copy any local copy of the authors' data to `cache_directory`, to avoid a download."""
    for path in DATA.glob("*/source/*.rda"):
        shutil.copy(path, cache_directory)


def write_inputs():
    """Write the input files that the pages read to the working directory."""
    rasters, samples = s2d.datasets.landscape((180, 240), 300)
    for name, layer in rasters.items():
        layer.s2d.to_geotiff(f"covariates/{name}.tif")
    samples.drop(columns="geometry").to_csv("samples.csv", index=False)
    districts = s2d.datasets.districts(rasters)
    districts.to_file("districts.gpkg")
    districts.dissolve().to_file("boundary.gpkg")


def render_page_results(page, image_directory):
    """Return `page` with the output and figures of each block inserted after it.

    Figures are saved in `image_directory`, which the page refers to as `/_pictures`.
    """
    namespace = {"__name__": "__main__"}

    def render_block(block):
        parts = [block[0]]
        output = _run_block(block, namespace)
        if output:
            parts.append(f"```text\n{output}\n```")
        if block["picture"]:
            alt_text = getattr(pictures, block["picture"]).__doc__
        else:
            alt_text = "What the code above draws"
        for file_name in _save_figures(block["picture"] or block["code"], image_directory):
            parts.append(f"![{alt_text}](/_pictures/{file_name})")
        return "\n\n".join(parts)

    return BLOCK_PATTERN.sub(render_block, page)


def _run_block(block, namespace):
    """Execute a match of `BLOCK_PATTERN`, and return its standard output."""
    stdout = StringIO()
    with (
        redirect_stdout(stdout),
        warnings.catch_warnings(action="ignore", category=UserWarning),
        pd.option_context(_PANDAS_OPTIONS),
    ):
        if block["picture"]:
            getattr(pictures, block["picture"])()
        elif block["language"] == "python":
            exec(block["code"], namespace)
        else:
            arguments = block["code"].removeprefix("xspatial2d").replace("\\\n", "")
            result = CliRunner().invoke(main, arguments)
            assert result.exit_code == 0, result.output
            print(result.stdout)
    return stdout.getvalue().rstrip()


def _save_figures(source, image_directory):
    """Save and close the open figures. Return their file names, which are hashes of `source`."""
    file_names = []
    for number in plt.get_fignums():
        digest = sha256(f"{source}{number}".encode()).hexdigest()
        file_name = f"{digest[:12]}.png"
        plt.figure(number).savefig(image_directory / file_name, dpi=110, bbox_inches="tight")
        file_names.append(file_name)
    plt.close("all")
    return file_names
