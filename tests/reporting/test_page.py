"""Reports, opened in a real browser."""

import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from numpy.testing import assert_allclose
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy.stats import zscore
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d
from tests.helpers import generate_noise, make_sklearn_forest
from tests.reporting.programs import require_program

# Names that a browser or a spreadsheet would execute if they were not escaped.
SCRIPT = "<script>document.title='run'</script>"
FORMULA = "=cmd()"

PHONE_VIEWPORT = {"width": 420, "height": 800}
A4_TEXT_VIEWPORT = {"width": 680, "height": 1000}
# A snake_case name, a constructor call, a number with four decimals, or NaN.
UNFORMATTED_TEXT = re.compile(r"\w_\w|[a-z][A-Z]\w+\(|\d\.\d{4}|\bnan\b")


@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium", "google-chrome")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_report(browser, tmp_path):
    """A function that writes and opens a result's report, and checks the invariants of any page."""
    page = browser.new_page(viewport=PHONE_VIEWPORT)
    console_messages = []
    request_urls = []
    page.on("console", lambda message: console_messages.append(message.text))
    page.on("request", lambda request: request_urls.append(request.url))

    def write_and_open(result, *, samples=True, **options):
        path = s2d.report(result, tmp_path / "a.html", samples=samples, overwrite=True, **options)
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
        assert get_scroll_width(page) <= PHONE_VIEWPORT["width"]
        if samples:
            assert page.get_by_text("Save as CSV").count() > 2
        assert page.locator("script").count() == 0
        assert console_messages == []
        assert [url for url in request_urls if not url.startswith(("file:", "data:"))] == []
        return page

    yield write_and_open
    page.close()


@pytest.fixture(scope="module")
def markup_landscape(landscape):
    """The landscape, with names that need escaping."""
    rasters, samples = landscape
    renamed_rasters = rasters.rename(vegetation=FORMULA, moisture="<b>wet</b>")
    return renamed_rasters, samples.rename(columns={"carbon": SCRIPT})


def get_scroll_width(page):
    return page.evaluate("document.documentElement.scrollWidth")


def download_csv(page, item_name):
    with page.expect_download() as download:
        page.locator(f"#{item_name} a").first.click()
    assert download.value.suggested_filename == f"{item_name}.csv"
    return pd.read_csv(download.value.path())


def read_embedded_floats(page):
    """Return the floating-point values of all the CSV files that `page` offers."""
    urls = page.locator("a[download$=csv]").evaluate_all("links => links.map(link => link.href)")
    tables = [pd.read_csv(BytesIO(b64decode(url.partition(",")[2]))) for url in urls]
    return np.concatenate([np.ravel(table.select_dtypes("float")) for table in tables])


def test_map_report_layout_text_and_downloads(open_report, markup_landscape, tmp_path):
    rasters, samples = markup_landscape
    district_names = [SCRIPT, FORMULA, "$a$", "Ölberg"]
    districts = s2d.datasets.districts(rasters, 4).assign(name=district_names)
    area = districts[:3]
    test_samples = samples[200:]
    title = f"{SCRIPT} & co"
    model = rasters.s2d.fit(samples[:200], SCRIPT)
    page = open_report(
        model,
        samples=False,
        rasters=rasters,
        area=area,
        districts=districts,
        test=test_samples,
        title=title,
        unit="<i>t</i>/ha",
    )
    assert page.title() == page.inner_text("h1") == title
    assert page.locator("h2").all_inner_texts() == [
        "Uncertainty",
        "Districts",
        "What drives the map",
        "Validation",
        "Methods",
        "References",
    ]
    for selector in ("#map img", "#verdict"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] <= PHONE_VIEWPORT["height"]

    matched = model.cross_validate("matched", rasters=rasters, area=area)
    test_validation = model.validate(rasters, test_samples)
    matched_error = matched.summary["error"]["model"]
    test_error = test_validation.summary["error"]["model"]
    verdict = page.inner_text("#verdict")
    assert f"typically off by {matched_error:.2f} <i>t</i>/ha" in verdict
    assert f"100 independent test samples it was off by {test_error:.2f}" in verdict
    text = page.inner_text("body")
    assert text.count("Neighbourhoods") == text.count(matched.verdict) == 1
    assert not UNFORMATTED_TEXT.search(text.partition("References")[0])

    summary = download_csv(page, "summary").set_index(["folds", "model"])
    assert_allclose(summary.loc["matched"], matched.summary)
    assert_allclose(summary.loc["test"], test_validation.summary)
    district_table = download_csv(page, "districts")
    expected = model.by_district(rasters, districts, area=area)
    assert district_table["District"].tolist() == [SCRIPT, f"'{FORMULA}", "$a$", "Ölberg"]
    assert_allclose(district_table["total"], expected["total"])
    assert "Total (<i>t</i>)" in page.inner_text("#districts")
    assert "no map" in page.inner_text("#districts")

    page.set_viewport_size(A4_TEXT_VIEWPORT)
    page.emulate_media(media="print")
    assert get_scroll_width(page) <= A4_TEXT_VIEWPORT["width"]
    pdf_page_count = page.pdf(format="A4").count(b"/Type /Page\n")
    assert 3 <= pdf_page_count <= 8
    assert (tmp_path / "a.html").stat().st_size < 1.5e6


def test_methods_describe_sda_settings(open_report, markup_landscape):
    rasters, samples = markup_landscape
    regressor = RandomForestRegressor(10, max_features=1 / 3)
    model = rasters.s2d.fit(samples, SCRIPT, method="sda", b=[0.3, 1], trim=3, estimator=regressor)
    page = open_report(model, sensitivity=True)
    assert page.title() == f"Prediction of {SCRIPT}"
    assert page.locator("#map").count() == 0
    assert "<b>wet</b>" in page.inner_text("#settings")
    forest_text = "a random forest of 10 trees (max features 0.33)"
    for expected in ("300 samples", "0.3, 1 km", "66 neighbourhood", "beyond 3 SD", forest_text):
        assert expected in page.inner_text("#methods")
    assert "doi:10.1016/j.jag.2022.102834" in page.inner_text("ul")
    assert_allclose(download_csv(page, "summary")["r2"][:3], model.cross_validate().summary["r2"])
    assert f"'{FORMULA}" in download_csv(page, "predictions")


def test_verdict_warns_if_response_is_noise(open_report, landscape):
    rasters, samples = landscape
    model = rasters.s2d.fit(samples[:80].assign(z=generate_noise(80)), "z")
    page = open_report(model, rasters=rasters)
    assert "do not rely on its pattern" in page.inner_text("#verdict")


def test_soh_report_has_verdict_and_tables(open_report, markup_landscape):
    rasters, samples = markup_landscape
    soh = rasters.s2d.soh(samples, SCRIPT, [0.3, 1], categories={"@all": list(rasters)})
    page = open_report(soh)
    assert soh.verdict in page.inner_text("#verdict")
    assert_allclose(download_csv(page, "individual")["pd_heldout"], soh.individual["pd_heldout"])


def test_validation_and_evaluation_results_have_reports(open_report, model):
    validation = model.cross_validate()
    assert validation.description in open_report(validation).inner_text("#methods")
    assert open_report(validation.evaluate()).locator("img").count() == 11
    evaluation = s2d.evaluate(validation.predictions)
    assert_allclose(download_csv(open_report(evaluation), "sie")["sie"], evaluation.table["sie"])
    assert "over 18 neighbours" in open_report(evaluation.dg).inner_text("#methods")


def test_evaluation_report_includes_flags_and_warnings(open_report, model):
    table = model.cross_validate().predictions
    noise_predictions = {
        f"m{index}": index / 8 * table["observed"].std() * generate_noise(300, index)
        for index in range(8)
    }
    table = table.assign(**noise_predictions)
    table = pd.concat([table, table[:10]])
    with pytest.warns(UserWarning, match="over a quarter"):
        result = s2d.evaluate(
            table, models=list(noise_predictions), predictors="elevation", sensitivity=True
        )
    assert result.dg["flag_opposite_signs"].any()
    page = open_report(result)
    for flag in ("opposite signs", "over a quarter", "10 rows repeat a location", "with k"):
        assert page.inner_text("#verdict").count(flag) == 1
    methods = page.inner_text("#methods")
    assert "k = 6, 8, 10, 14, 18 and 22" in methods
    assert "4, 6, 8 and 10 cells" in methods
    assert f"NumPy {np.__version__}" in methods
    assert "doi:10.1016/j.isprsjprs.2026.09.034" in page.inner_text("ul")
    assert_allclose(download_csv(page, "dg_points")["dg_m1"], result.dg["dg"][1])
    assert_allclose(download_csv(page, "scale_profile")["bias"][:4], result.sie["bias"])
    assert page.get_by_text("Save as LaTeX").count() == page.locator("section table").count()


def test_paper_option_adds_publication_items(open_report, landscape, tmp_path):
    rasters, samples = landscape
    model = rasters.s2d.fit(
        samples[:120],
        "carbon",
        method="sdo",
        b=[0.5, 1],
        selector=s2d.StabilitySelector(4, n_trees=9),
        estimator=make_sklearn_forest(9),
    )
    assert open_report(model, samples=False).locator("#paper").count() == 0
    page = open_report(model, rasters=rasters, paper=True, export=["tex", "svg", "png"])
    assert "n draws 4" in page.inner_text("#methods")

    split = model.cross_validate(0.3, estimators={"linear": LinearRegression()})
    observed, predicted = split.predictions[["observed", "linear"]].T.values
    assert len(observed) == 36
    scores = download_csv(page, "regressors").set_index(["folds", "model"]).loc["70/30", "linear"]
    assert scores["slope"] == pytest.approx(np.polyfit(predicted, observed, 1)[0])
    model_r2, baseline_r2 = split.summary["r2_pooled"].iloc[:2]
    assert split.gains["percent"].iloc[0] == pytest.approx(100 * (model_r2 / baseline_r2 - 1))

    export_directory = tmp_path / "a_files"
    figure_names = [
        "scatters",
        "difference",
        "variables",
        "frequencies_figure",
        "response",
        "block_sensitivity_figure",
    ]
    for name in figure_names:
        assert (export_directory / f"{name}.svg").stat().st_size > 1000
    with Image.open(export_directory / "map.png") as image:
        assert image.info["dpi"][0] == pytest.approx(300, abs=0.1)
    assert "tabular" in (export_directory / "range_sensitivity.tex").read_text()


def test_reports_exclude_samples_unless_requested(open_report, landscape, model, monkeypatch):
    rasters, samples = landscape
    sample_values = np.concatenate([samples.x, samples.y, samples.carbon, zscore(samples.carbon)])
    plotted_x = []
    original_scatter = Axes.scatter

    def record_scatter(ax, x, *args, **kwargs):
        plotted_x.extend(np.ravel(x))
        return original_scatter(ax, x, *args, **kwargs)

    monkeypatch.setattr(Axes, "scatter", record_scatter)

    def count_leaks(result, **options):
        """Return the number of sample values in the CSV files, and of samples in scatter plots."""
        plotted_x.clear()
        csv_values = read_embedded_floats(open_report(result, **options))
        csv_count = np.count_nonzero(np.isin(sample_values.round(8), csv_values.round(8)))
        return csv_count, np.count_nonzero(np.isin(plotted_x, samples.x))

    validation = model.cross_validate()
    assert count_leaks(model, rasters=rasters, samples=False) == (0, 0)
    for result in (validation, validation.evaluate(), rasters.s2d.soh(samples, "carbon", [0.3, 1])):
        assert count_leaks(result, samples=False) == (0, 0)
    assert min(count_leaks(validation, samples=True)) >= 300


def test_invalid_arguments_raise_before_writing(tmp_path, model):
    (tmp_path / "a.html").write_text("existing")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        s2d.report(model, tmp_path / "a.html")
    with pytest.raises(s2d.InputError, match="no report for a DataFrame"):
        s2d.report(model.selected, tmp_path / "b.html")
    with pytest.raises(s2d.InputError, match="its rasters="):
        s2d.report(model, tmp_path / "b.html", districts="districts.gpkg")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing"]
