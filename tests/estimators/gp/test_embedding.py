"""The piecewise linear interpolation that encodes features."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.helpers import generate_noise
from xspatial2d.kernels.piecewise_linear import interpolate_rows, pack_segments


@given(
    cell_count=st.integers(1, 100),
    knot_count=st.integers(1, 9),
    step=st.sampled_from([0.02, 3]),
    seed=st.integers(0, 99),
)
def test_interpolation_equals_numpy(cell_count, knot_count, step, seed):
    curves = [
        np.array([np.sort(generate_noise(count, seed)), generate_noise(count, seed + 1)])
        for count in (knot_count, 4)
    ]
    values = np.cumsum(step * generate_noise((2, cell_count), seed + 2), axis=1)
    values[0, 0] = curves[0][0, -1]  # exactly on the last knot
    actual = np.empty((2, cell_count), "f4")
    interpolate_rows(pack_segments(curves), values, actual)
    expected = [np.interp(row, *knots) for row, knots in zip(values, curves, strict=True)]
    assert_allclose(actual, expected, atol=1e-6)
