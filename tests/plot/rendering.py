"""Inspection of rendered figures."""

from typing import NamedTuple
from unittest.mock import patch

from matplotlib.text import Text
from matplotlib.transforms import Bbox


class Label(NamedTuple):
    text: str
    box: Bbox


def record_labels(figure):
    """Render `figure`, and return the text and pixel bounds of each label that is drawn."""
    labels = {}
    draw_text = Text.draw

    def record_text(text, renderer):
        if text.get_visible() and text.get_text().strip():
            labels[id(text)] = Label(text.get_text(), text.get_window_extent(renderer).padded(-0.5))
        draw_text(text, renderer)

    with patch.object(Text, "draw", record_text):
        figure.canvas.draw()
    return list(labels.values())
