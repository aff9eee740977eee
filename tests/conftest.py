"""Session fixtures and global settings."""

import signal

import matplotlib
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import xspatial2d as s2d
from tests.helpers import make_sklearn_forest
from tests.reference_data import require_reference_data

# A shell starts background jobs with SIGINT ignored, and subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The directory of the reference data."""
    return require_reference_data()


@pytest.fixture(scope="session")
def zinc(data):
    """The rasters and samples of the published zinc case."""
    cells = pd.read_csv(data / "zinc/grid.csv.gz")
    return s2d.from_table(cells), s2d.read_samples(data / "zinc/samples.csv")


@pytest.fixture(scope="session")
def landscape():
    """Synthetic rasters of 90 × 130 cells, and 300 samples."""
    return s2d.datasets.landscape((90, 130), 300)


@pytest.fixture(scope="session")
def model(landscape):
    """An SDA model of `landscape`, with a small scikit-learn forest."""
    rasters, samples = landscape
    return rasters.s2d.fit(
        samples,
        "carbon",
        method="sda",
        b=[0.3, 1],
        tau=[0.1, 0.5, 0.9],
        estimator=make_sklearn_forest(),
    )
