"""LaTeX tables, compiled with pdflatex."""

import subprocess

import numpy as np
import pandas as pd

import xspatial2d as s2d
from tests.reporting.programs import require_program


def test_table_compiles_with_special_characters_as_text(tmp_path):
    pdflatex = require_program("pdflatex")
    pdftotext = require_program("pdftotext")
    names = ["a_b%1&2", r"\input{x}", "[1]", "*$#", "<θ>", "two\n\nlines", "a--b"]
    values = [-1.5e-7, np.nan, 1, 2, 3, 4, 5e6]
    table = pd.DataFrame({"R² & co": values}, index=pd.Index(names, name="n_%"))
    source = r"\documentclass{article}\begin{document}" + s2d.to_latex(table) + r"\end{document}"
    (tmp_path / "a.tex").write_text(source, "utf-8")
    subprocess.run([pdflatex, "-halt-on-error", "a"], cwd=tmp_path, check=True, capture_output=True)
    text = subprocess.check_output([pdftotext, "a.pdf", "-"], cwd=tmp_path, text=True)
    # This font draws an underscore as a rule, which pdftotext does not extract.
    for expected in ("b%1&2", "input{x}", "[1]", "#", "two lines", "a--b", "5000000"):
        assert expected in text
