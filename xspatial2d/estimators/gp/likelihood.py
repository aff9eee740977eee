"""The observation model, and the marginal likelihood of the covariance function's variances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack

from xspatial2d.arrays import Array
from xspatial2d.kernels.covariance import Covariance


@dataclass(frozen=True, kw_only=True)
class GaussianLikelihood:
    """An observation is the latent function plus independent normal noise."""

    noise_variance: float

    def add_noise(self, latent_variances: Array) -> Array:
        """Return the variances of observations whose latent values have these variances."""
        return latent_variances + self.noise_variance


class MarginalLikelihood:
    """The density of `targets` under N(0, K), as a function of the variances w in K = Σ wₖKₖ.

    The matrices Kₖ are those of the terms in `term_mask`, then the constant, then the noise. Each
    column of the (sample, output) `targets` is an independent draw.

    Attributes:
        terms: (term, 2): the group and the index of each term.
        mean_diagonals: (term + 2,): the mean of the diagonal of each Kₖ.
        neighbour_covariances: (term,): the mean over samples of the greatest covariance with
            another sample.
    """

    def __init__(
        self, *, group_offsets: Array, term_mask: Array, inputs: Array, targets: Array
    ) -> None:
        self.targets = targets
        self.terms = np.argwhere(term_mask)
        self.mean_diagonals = np.ones(len(self.terms) + 2)
        self.neighbour_covariances = np.ones(len(self.terms))
        # The matrices are symmetric, so each is kept as a packed triangle.
        count = len(targets)
        self.packed_matrices = np.empty((len(self.terms), count * (count + 1) // 2), np.float32)
        for index, (group, term) in enumerate(self.terms):
            unit_variances = np.zeros(term_mask.shape, np.float32)
            unit_variances[group, term] = 1
            covariance = Covariance(group_offsets, unit_variances, 0.0)
            matrix = np.ascontiguousarray(covariance.compute_matrix(inputs, inputs.T))
            self.packed_matrices[index] = lapack.strttp(matrix.T)[0]
            self.mean_diagonals[index] = matrix.diagonal().mean()
            np.fill_diagonal(matrix, 0)
            self.neighbour_covariances[index] = matrix.max(axis=1).mean()

    def evaluate(self, variances: Array) -> LikelihoodEvaluation:
        """Factorise K for the (term + 2,) `variances`."""
        *_, constant_variance, noise_variance = variances
        count = len(self.targets)
        packed = variances[:-2].astype(np.float32) @ self.packed_matrices + constant_variance
        matrix = lapack.dtpttr(count, packed)[0]
        matrix.flat[:: count + 1] += noise_variance
        upper_cholesky = cholesky(matrix, overwrite_a=True, check_finite=False)
        return LikelihoodEvaluation(
            likelihood=self,
            upper_cholesky=upper_cholesky,
            alpha=cho_solve((upper_cholesky, False), self.targets, check_finite=False),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodEvaluation:
    """The marginal likelihood at one set of variances. `alpha` is K⁻¹y, as (sample, output).

    The derivative of the log likelihood by wₖ is half of `data_terms[k] - trace_terms[k]`.
    """

    likelihood: MarginalLikelihood
    upper_cholesky: Array
    alpha: Array

    @property
    def log_likelihood(self) -> float:
        """−½ (yᵀK⁻¹y + log |K| + n log 2π), summed over the outputs."""
        count, output_count = self.alpha.shape
        log_determinant = 2 * np.log(self.upper_cholesky.diagonal()).sum()
        normaliser = output_count * (log_determinant + count * np.log(2 * np.pi))
        return -0.5 * float(np.vdot(self.alpha, self.likelihood.targets) + normaliser)

    @cached_property
    def term_effects(self) -> Array:
        """(term, output · sample): Kₖα, the posterior mean of each term over its variance."""
        count = len(self.alpha)
        matrices = self.likelihood.packed_matrices
        effects = [
            [blas.sspmv(count, 1, matrix, column) for column in self.alpha.T] for matrix in matrices
        ]
        return np.array(effects).reshape(len(matrices), self.alpha.size)

    @property
    def data_terms(self) -> Array:
        """(term + 2,): αᵀKₖα, summed over the outputs."""
        constant_term = np.square(self.alpha.sum(axis=0)).sum()
        noise_term = np.vdot(self.alpha, self.alpha)
        return np.array([*self.term_effects @ self.alpha.T.ravel(), constant_term, noise_term])

    @property
    def trace_terms(self) -> Array:
        """(term + 2,): trace(K⁻¹Kₖ), summed over the outputs."""
        count, output_count = self.alpha.shape
        # A packed triangle has half of the off-diagonal entries, so halve the diagonal too.
        inverse = lapack.dpotri(self.upper_cholesky)[0]
        inverse.flat[:: count + 1] /= 2
        packed_inverse = lapack.dtrttp(inverse)[0]
        half_traces = self.likelihood.packed_matrices @ packed_inverse.astype(np.float32)
        return 2 * output_count * np.array([*half_traces, packed_inverse.sum(), inverse.trace()])
