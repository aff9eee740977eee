"""The compiled covariance function, against its equation."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests import oracle
from xspatial2d.kernels.covariance import TERM_COUNT, Covariance


@settings(max_examples=25)
@given(
    group_sizes=st.tuples(*[st.integers(0, 5)] * 3),
    inducing_count=st.integers(1, 11),
    point_count=st.integers(1, 150),
    input_sd=st.sampled_from([0.01, 1, 30]),
    seed=st.integers(0, 99),
)
def test_covariance_kernel_equals_formula(group_sizes, inducing_count, point_count, input_sd, seed):
    rng = np.random.default_rng(seed)
    offsets = np.cumsum([0, *group_sizes])
    variances = rng.random((3, TERM_COUNT), "f4")
    variances[np.diff(offsets) == 0] = 0
    variances[:, 0] /= 1 + input_sd**2
    inducing_points = input_sd * rng.standard_normal((inducing_count, offsets[-1]), "f4")
    points = input_sd * rng.standard_normal((point_count, offsets[-1]), "f4")
    alpha = rng.normal(size=inducing_count)
    inverse_cholesky = np.tril(rng.standard_normal((inducing_count, inducing_count), "f4"))
    covariance = Covariance(offsets, variances, 0.5)

    expected = oracle.compute_covariance(offsets, variances, 0.5, inducing_points, points)
    assert_allclose(covariance.compute_matrix(inducing_points, points.T), expected, atol=2e-5)
    prior = oracle.compute_covariance(offsets, variances, 0.5, points, points)
    assert_allclose(covariance.compute_diagonal(points.T), prior.diagonal(), rtol=1e-6)
    means, squared_norms = covariance.compute_posterior_sums(
        inducing_points, points.T, alpha[None], inverse_cholesky
    )
    assert_allclose(means, alpha @ expected, atol=1e-4)
    expected_norms = np.square(inverse_cholesky @ expected).sum(axis=0)
    assert_allclose(squared_norms, expected_norms, rtol=1e-4, atol=1e-4)
