"""The marginal likelihood, its gradient and its maximum, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from tests import oracle
from tests.helpers import generate_noise
from xspatial2d.estimators.gp.hyperparameters import fit_hyperparameters
from xspatial2d.estimators.gp.likelihood import MarginalLikelihood
from xspatial2d.kernels.covariance import TERM_COUNT

GROUP_OFFSETS = np.array([0, 2, 2, 4])
TERM_MASK = np.zeros((3, TERM_COUNT), bool)
TERM_MASK[[0, 0, 2], [0, 4, 1]] = True  # a linear, a Matérn and an exponential term
# Those of the three terms, the constant and the noise.
VARIANCES = np.array([0.7, 0.4, 1.3, 0.2, 0.3])


def build_covariance_matrix(inputs, variances):
    term_variances = np.zeros(TERM_MASK.shape)
    term_variances[TERM_MASK] = variances[:3]
    matrix = oracle.compute_covariance(GROUP_OFFSETS, term_variances, variances[3], inputs, inputs)
    return matrix + variances[4] * np.eye(len(inputs))


def compute_log_density(inputs, targets, variances):
    matrix = build_covariance_matrix(inputs, variances)
    return np.sum(multivariate_normal(cov=matrix).logpdf(targets.T))


@pytest.mark.parametrize("output_count", [1, 3])
def test_log_likelihood_and_gradient_equal_multivariate_normal(output_count):
    inputs = generate_noise((40, 4), dtype="f4")
    targets = generate_noise((40, output_count), 1)
    likelihood = MarginalLikelihood(
        group_offsets=GROUP_OFFSETS, term_mask=TERM_MASK, inputs=inputs, targets=targets
    )
    evaluation = likelihood.evaluate(VARIANCES)
    expected = compute_log_density(inputs, targets, VARIANCES)
    assert evaluation.log_likelihood == pytest.approx(expected, rel=1e-5)

    step_size = 1e-5
    central_differences = [
        compute_log_density(inputs, targets, VARIANCES + step)
        - compute_log_density(inputs, targets, VARIANCES - step)
        for step in step_size * np.eye(len(VARIANCES))
    ]
    gradient = (evaluation.data_terms - evaluation.trace_terms) / 2
    assert_allclose(gradient, np.divide(central_differences, 2 * step_size), rtol=1e-4, atol=1e-4)


def test_fitted_hyperparameters_are_near_maximum_likelihood():
    inputs = generate_noise((150, 4), dtype="f4")
    signal = inputs[:, 0] + np.sin(2 * inputs[:, 1]) + np.cos(inputs[:, 2])
    targets = signal + 0.3 * generate_noise(150, 1)

    def compute_deviance(variances):
        matrix = build_covariance_matrix(inputs, variances)
        return np.linalg.slogdet(matrix)[1] + targets @ np.linalg.solve(matrix, targets)

    fitted = fit_hyperparameters(
        inputs, targets[:, None], group_offsets=GROUP_OFFSETS, term_mask=TERM_MASK
    )
    fitted_variances = [
        *fitted.covariance.term_variances[TERM_MASK],
        fitted.covariance.constant,
        fitted.likelihood.noise_variance,
    ]
    optimum = minimize(
        lambda log_variances: compute_deviance(np.exp(log_variances)),
        np.zeros(5),
        bounds=[(-12, 3)] * 5,
    )
    assert compute_deviance(fitted_variances) < optimum.fun + 1
