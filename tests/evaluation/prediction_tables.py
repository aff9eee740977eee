"""Synthetic tables of held-out predictions."""

import numpy as np

from tests.helpers import generate_noise, make_points

MODELS = ["good", "half", "constant"]
PREDICTORS = ["a", "b"]
NOISE_SD = 0.3


def draw_unit_coordinates(count):
    """Return (2, count) uniform coordinates in the unit square."""
    return np.random.default_rng(0).random((2, count))


def build_predictions(u, v, *, coordinates=None, crs=32750):
    """Return a table whose response is a(u) + b(v) + noise, for `u` and `v` in [0, 1].

    The model "good" predicts a + b, and "half" only a. By default the unit square is mapped to
    10 km × 10 km; `coordinates` gives other x and y in `crs`.
    """
    a = np.sin(7 * u)
    b = np.cos(5 * v)
    x, y = coordinates or (5e5 + 1e4 * u, 7e6 + 1e4 * v)
    return make_points(
        x,
        y,
        crs,
        a=a,
        b=b,
        fold=np.arange(len(u)) % 4,
        observed=a + b + NOISE_SD * generate_noise(len(u), 7),
        good=a + b,
        half=a,
        constant=0.25,
    )


def build_uniform_predictions(count):
    """Return the table of `build_predictions` at `count` uniformly distributed points."""
    return build_predictions(*draw_unit_coordinates(count))
