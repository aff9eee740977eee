import pytest

from xspatial2d.soh.tables import classify_interaction


@pytest.mark.parametrize(
    ("joint", "expected"),
    [
        (0.5 + 1e-10, "independent"),
        (0.51, "nonlinear enhancement"),
        (0.31, "bivariate enhancement"),
        (0.3 + 1e-10, "single weakening"),
        (0.2, "single weakening"),
        (0.19, "nonlinear weakening"),
    ],
)
def test_interaction_type_depends_on_joint_pd(joint, expected):
    assert classify_interaction(joint, 0.2, 0.3) == expected


def test_interactions_are_sorted_by_descending_pd(landscape):
    rasters, samples = landscape
    interactions = rasters.s2d.soh(samples, "carbon", [0.5, 1], n_shuffles=1).interactions
    assert interactions["pd"].is_monotonic_decreasing
    assert interactions["pd"].nunique() > 5
