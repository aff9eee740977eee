"""The posterior of the latent function: exact, or through inducing points."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack

from xspatial2d.arrays import Array
from xspatial2d.estimators.gp.hyperparameters import MIN_NOISE_FRACTION
from xspatial2d.estimators.gp.likelihood import GaussianLikelihood
from xspatial2d.kernels.covariance import Covariance
from xspatial2d.runtime.cancellation import raise_if_cancelled

_BATCH_SIZE = 4096
# The jitter on the inducing points' covariance matrix is the noise variance over this.
_JITTER_DIVISOR = 100
_NO_FACTOR = np.empty((0, 0), np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior:
    """A Gaussian process posterior.

    For the covariance vector k between a test input and `inducing_points`, the means are
    `alpha @ k`, and the variance is the prior's less |`inverse_cholesky` @ k|².

    Attributes:
        inducing_points: (point, input), in float32.
        alpha: (output, point).
        inverse_cholesky: (point, point), lower triangular, in float32.
    """

    covariance: Covariance
    inducing_points: Array
    alpha: Array
    inverse_cholesky: Array

    def drop_variance(self) -> Posterior:
        """Return a posterior for means alone, without its largest array."""
        return replace(self, inverse_cholesky=_NO_FACTOR)

    def predict(self, inputs: Array) -> tuple[Array, Array | None]:
        """Return the (sample, output) means, and the (sample,) variances unless dropped."""
        sums = self.covariance.compute_posterior_sums(
            self.inducing_points, inputs.T, self.alpha, self.inverse_cholesky
        )
        means = sums[:-1].T
        if not len(self.inverse_cholesky):
            return means, None
        return means, np.maximum(self.covariance.compute_diagonal(inputs.T) - sums[-1], 0)

    def predict_covariance(self, inputs: Array) -> Array:
        """Return the (sample, sample) covariance matrix."""
        cross_covariance = self.covariance.compute_matrix(self.inducing_points, inputs.T)
        whitened = self.inverse_cholesky @ cross_covariance
        prior = self.covariance.compute_matrix(np.ascontiguousarray(inputs), inputs.T)
        return prior - whitened.T @ whitened


def compute_exact_posterior(
    covariance: Covariance, likelihood: GaussianLikelihood, inputs: Array, targets: Array
) -> Posterior:
    """Condition on all the (sample, input) `inputs`, which become the inducing points."""
    lower = _compute_cholesky(covariance, inputs, likelihood.noise_variance)
    return Posterior(
        covariance=covariance,
        inducing_points=inputs,
        alpha=np.ascontiguousarray(cho_solve((lower, True), targets).T),
        inverse_cholesky=np.ascontiguousarray(lapack.dtrtri(lower, lower=True)[0], np.float32),
    )


def compute_sparse_posterior(
    covariance: Covariance,
    likelihood: GaussianLikelihood,
    inputs: Array,
    targets: Array,
    *,
    inducing_points: Array,
) -> Posterior:
    """Condition on `inputs` through fewer `inducing_points`: FITC (Snelson and Ghahramani 2006)."""
    count = len(inducing_points)
    jitter = likelihood.noise_variance / _JITTER_DIVISOR
    whitening = lapack.dtrtri(_compute_cholesky(covariance, inducing_points, jitter), lower=True)[0]

    # The whitened inducing values have the prior N(0, I). Accumulate their posterior precision.
    precision = np.eye(count)
    weighted_targets = np.zeros((count, targets.shape[1]))
    for start in range(0, len(inputs), _BATCH_SIZE):
        raise_if_cancelled()
        batch = slice(start, start + _BATCH_SIZE)
        cross_covariance = covariance.compute_matrix(inducing_points, inputs[batch].T)
        loadings = blas.dtrmm(1, whitening, cross_covariance, lower=True)
        prior_variances = covariance.compute_diagonal(inputs[batch].T)
        unexplained_variances = np.maximum(prior_variances - np.square(loadings).sum(axis=0), 0)
        weights = likelihood.add_noise(unexplained_variances) ** -0.5
        loadings *= weights
        precision += loadings @ loadings.T
        weighted_targets += loadings @ (weights[:, None] * targets[batch])

    lower = cholesky(precision, lower=True)
    alpha = cho_solve((lower, True), weighted_targets).T @ whitening
    variance_reduction = (1 + 1e-9) * np.eye(count) - lapack.dpotri(lower, lower=True)[0]
    # Factorising in reverse order gives the lower triangular F with FᵀF = variance_reduction.
    factor = cholesky(variance_reduction[::-1, ::-1])[::-1, ::-1]
    inverse_cholesky = blas.dtrmm(1, factor, whitening, lower=True)
    return Posterior(
        covariance=covariance,
        inducing_points=inducing_points,
        alpha=np.ascontiguousarray(alpha),
        inverse_cholesky=np.ascontiguousarray(inverse_cholesky, np.float32),
    )


def _compute_cholesky(covariance: Covariance, inputs: Array, noise_variance: float) -> Array:
    """Return the lower Cholesky factor of the covariance matrix of `inputs`, plus noise."""
    matrix = covariance.compute_matrix(inputs, inputs.T).astype(np.float64)
    min_variance = MIN_NOISE_FRACTION * matrix.diagonal().mean()
    matrix.flat[:: len(inputs) + 1] += max(noise_variance, min_variance)
    return cholesky(matrix, lower=True)
