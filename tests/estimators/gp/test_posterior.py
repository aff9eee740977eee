"""The exact and the sparse posterior, against a dense solve."""

import numpy as np
from numpy.testing import assert_allclose

from tests import oracle
from tests.helpers import generate_noise
from xspatial2d.estimators.gp.likelihood import GaussianLikelihood
from xspatial2d.estimators.gp.posterior import compute_exact_posterior, compute_sparse_posterior
from xspatial2d.kernels.covariance import TERM_COUNT, Covariance


def test_exact_posterior_and_sparse_posterior_on_all_samples_equal_dense_solve():
    offsets = np.array([0, 2, 2, 2])
    variances = np.zeros((3, TERM_COUNT), "f4")
    variances[0, :4] = 0.3
    inputs = generate_noise((80, 2), dtype="f4")
    test_inputs = generate_noise((9, 2), 1, "f4")
    targets = generate_noise((80, 1), 2)

    cross_covariance = oracle.compute_covariance(offsets, variances, 0.2, inputs, test_inputs)
    training_covariance = oracle.compute_covariance(offsets, variances, 0.2, inputs, inputs)
    weights = np.linalg.solve(training_covariance + 0.5 * np.eye(80), cross_covariance)
    prior = oracle.compute_covariance(offsets, variances, 0.2, test_inputs, test_inputs)
    expected_variances = prior.diagonal() - (cross_covariance * weights).sum(axis=0)

    covariance = Covariance(offsets, variances, 0.2)
    likelihood = GaussianLikelihood(noise_variance=0.5)
    exact = compute_exact_posterior(covariance, likelihood, inputs, targets)
    sparse = compute_sparse_posterior(
        covariance, likelihood, inputs, targets, inducing_points=inputs
    )
    for posterior, tolerance in ((exact, 1e-5), (sparse, 0.02)):
        means, posterior_variances = posterior.predict(test_inputs)
        assert_allclose(means, weights.T @ targets, atol=tolerance)
        assert_allclose(posterior_variances, expected_variances, atol=tolerance)
