"""The statements of a validation's report."""

import re

import pytest
from sklearn.linear_model import LinearRegression

from tests.helpers import generate_noise
from xspatial2d.reporting.validation import build_validation_document


def test_verdict_reports_loss_if_gain_interval_is_negative(rasters, samples):
    table = samples.assign(v=samples.geometry.y / 1000 + 0.1 * generate_noise(120))
    model = rasters.s2d.fit(table, "v", method="sda", b=0.3, tau=0.5, estimator=LinearRegression())
    validation = model.cross_validate("random")
    assert validation.gains.loc["coordinates", "upper"] < 0
    expected_pattern = "give a loss, as the model is worse than [^:]*with location"
    assert re.search(expected_pattern, validation.verdict)


@pytest.mark.parametrize("with_samples", [False, True])
def test_text_of_single_split_matches_content(variety_model, with_samples):
    validation = variety_model.cross_validate(0.3)
    document = build_validation_document(validation, unit="", with_samples=with_samples)
    item = document.parts["observed"]
    has_error_bars = bool(item.draw_figure().axes[0].containers)
    assert has_error_bars != with_samples
    assert ("with a bar" in item.note) == has_error_bars
    text = " ".join([*document.methods, *document.parts["validation"].paragraphs])
    assert "1 covariate," in text
    assert "1 groups" not in text
