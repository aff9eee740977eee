"""Reports: a result as one self-contained HTML page.

`model`, `validation`, `heterogeneity` and `evaluation` each build a `ReportDocument` from a result,
and `page` renders it. The captions and paragraphs are templates in `texts.toml`.
"""
