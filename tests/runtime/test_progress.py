"""When progress bars are displayed."""

import pytest

from xspatial2d.runtime.progress import create_progress_bar


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_bar_is_displayed_only_on_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    with create_progress_bar("Working", 3) as bar:
        bar.refresh()
    assert ("Working" in capsys.readouterr().err) == is_terminal
