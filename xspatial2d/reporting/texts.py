"""Rendering of the Jinja templates in `texts.toml`: captions, prose and citations."""

import math
import tomllib
from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files

import jinja2

from xspatial2d.neighbourhood.statistics import STATISTICS
from xspatial2d.reporting.formatting import format_count, format_percent, format_rounded, join_words

type TemplateContext = Mapping[str, object]

_TEXTS = tomllib.loads((files("xspatial2d.reporting") / "texts.toml").read_text("utf-8"))

# (reference, DOI) by key. A statistic that has a publication is cited under its own name.
CITATIONS = _TEXTS["citations"] | {
    name: statistic.citation for name, statistic in STATISTICS.items() if statistic.citation
}

_ENVIRONMENT = jinja2.Environment(undefined=jinja2.StrictUndefined)
_ENVIRONMENT.filters |= {
    "format_count": format_count,
    "format_percent": format_percent,
    "format_rounded": format_rounded,
    "join_words": join_words,
}
_ENVIRONMENT.tests["nan"] = math.isnan
_ENVIRONMENT.globals["get_version"] = version


def render_prose(name: str, /, **context: object) -> list[str]:
    """Return the non-empty paragraphs of the template `name` in the [prose] table."""
    templates = _TEXTS["prose"][name].split("\n\n")
    paragraphs = (_render_template(template, context) for template in templates)
    return [paragraph for paragraph in paragraphs if paragraph]


def render_caption(name: str, context: TemplateContext | None) -> tuple[str, str]:
    """Return the title and the note, which may be empty, of `name` in the [captions] table."""
    templates = _TEXTS["captions"][name]
    title, *notes = (_render_template(template, context or {}) for template in templates)
    return title, " ".join(notes)


def _render_template(template: str, context: TemplateContext) -> str:
    """Render `template`, and collapse each run of whitespace to one space."""
    text = _ENVIRONMENT.from_string(template).render(context)
    return " ".join(text.split())
