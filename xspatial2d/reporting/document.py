"""The content of a report, independent of the type of result: sections, tables and figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Literal

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from xspatial2d import plot
from xspatial2d.reporting.latex import to_latex
from xspatial2d.reporting.texts import TemplateContext, render_caption, render_prose

_SCREEN_DPI = 130
_PRINT_DPI = 300

type CsvPolicy = Literal["always", "with_samples", "never"]


@dataclass(frozen=True, kw_only=True)
class ReportItem:
    """A section of prose, a table or a figure.

    Attributes:
        name: Its key in `texts.toml`, its HTML id, and the stem of its files.
        contains_samples: Whether it shows the location or value of any sample.
        paragraphs: The prose of a section.
        display_table: The table as the page shows it.
        show_all_rows: Whether a long `display_table` is exempt from truncation.
        data_table: The table, or a rendered figure's data, that the page offers for download.
        draw_figure: Creates the figure. It is called only if the item is rendered.
        csv_policy: When a figure's data are offered for download.
        png: The image of a rendered figure.
        exports: The contents of a rendered item's exported files, by suffix.
    """

    name: str
    title: str
    note: str
    contains_samples: bool
    paragraphs: list[str] | None = None
    display_table: pd.DataFrame | None = None
    show_all_rows: bool = False
    data_table: pd.DataFrame | None = None
    draw_figure: Callable[[], Figure] | None = None
    csv_policy: CsvPolicy = "always"
    png: bytes | None = None
    exports: dict[str, bytes] = field(default_factory=dict)


@dataclass(kw_only=True)
class ReportDocument:
    """The report on one result. A page has one document for each response.

    Attributes:
        verdict: The opening paragraphs.
        settings: The rows of the table that follows the Methods, by heading.
        methods: The paragraphs of the Methods.
        citations: Keys of `texts.CITATIONS`.
        parts: The items by name, in page order.
        tables: The tables that a command also writes as files, by stem.
        console_messages: What a command prints after the verdict.
        offers_latex: Whether the page also offers its tables as LaTeX.
    """

    title: str
    verdict: list[str]
    settings: dict[str, object]
    methods: list[str]
    citations: list[str]
    parts: dict[str, ReportItem] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    console_messages: list[str] = field(default_factory=list)
    offers_latex: bool = False

    def add_section(self, name: str, /, *, contains_samples: bool, **context: object) -> None:
        """Add the heading and prose of `name`. `context` has the variables of its templates."""
        title, note = render_caption(name, context)
        self.parts[name] = ReportItem(
            name=name,
            title=title,
            note=note,
            contains_samples=contains_samples,
            paragraphs=render_prose(name, **context),
        )

    def add_table(
        self,
        name: str,
        table: pd.DataFrame,
        *,
        contains_samples: bool,
        display_table: pd.DataFrame | None = None,
        show_all_rows: bool = False,
        is_output_file: bool = True,
        caption_context: TemplateContext | None = None,
    ) -> None:
        """Add `table` to the page and, if `is_output_file`, to `tables`.

        If `display_table` is given, the page shows it and offers `table` only for download.
        """
        if is_output_file:
            self.tables[name] = table
        title, note = render_caption(name, caption_context)
        self.parts[name] = ReportItem(
            name=name,
            title=title,
            note=note,
            contains_samples=contains_samples,
            display_table=table if display_table is None else display_table,
            show_all_rows=show_all_rows,
            data_table=table,
        )

    def add_figure(
        self,
        name: str,
        draw_figure: Callable[[], Figure],
        *,
        contains_samples: bool,
        csv_policy: CsvPolicy = "always",
        caption_context: TemplateContext | None = None,
    ) -> None:
        """Add a figure, which is drawn when the document is rendered."""
        title, note = render_caption(name, caption_context)
        self.parts[name] = ReportItem(
            name=name,
            title=title,
            note=note,
            contains_samples=contains_samples,
            draw_figure=draw_figure,
            csv_policy=csv_policy,
        )

    def render_items(self, *, with_samples: bool, export: Sequence[str]) -> list[ReportItem]:
        """Return the items of the page, with their images and their files in the `export` formats.

        A report is meant to be shared, so items that contain samples need `with_samples`.
        """
        return [
            _render_item(item, with_samples=with_samples, export=export)
            for item in self.parts.values()
            if with_samples or not item.contains_samples
        ]


def render_png(figure: Figure) -> bytes:
    """Return `figure` as a PNG at screen resolution, and close it."""
    png = _encode_figure(figure, "png", _SCREEN_DPI)
    plt.close(figure)
    return png


def _render_item(item: ReportItem, *, with_samples: bool, export: Sequence[str]) -> ReportItem:
    if item.draw_figure is None:
        if "tex" in export and item.data_table is not None:
            return replace(item, exports={"tex": to_latex(item.data_table).encode()})
        return item
    figure = item.draw_figure()
    has_csv = item.csv_policy == "always" or (item.csv_policy == "with_samples" and with_samples)
    data_table = plot.numbers(figure) if has_csv else None
    exports = {
        suffix: _encode_figure(figure, suffix, _PRINT_DPI) for suffix in export if suffix != "tex"
    }
    return replace(item, png=render_png(figure), data_table=data_table, exports=exports)


def _encode_figure(figure: Figure, image_format: str, dpi: int) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format=image_format, dpi=dpi, bbox_inches="tight")
    return buffer.getvalue()
