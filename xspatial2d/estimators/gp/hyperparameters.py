"""Fitting the variances of the covariance terms and of the noise, by maximum likelihood."""

from dataclasses import dataclass

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.estimators.gp.covariance import GROUP_NAMES, LOCATION_GROUP
from xspatial2d.estimators.gp.likelihood import (
    GaussianLikelihood,
    LikelihoodEvaluation,
    MarginalLikelihood,
)
from xspatial2d.kernels.covariance import Covariance
from xspatial2d.runtime.cancellation import raise_if_cancelled

VARIANCE_SOURCES = (*GROUP_NAMES, "noise")
# As a fraction of the prior variance. It is far above the rounding of covariances in float32.
MIN_NOISE_FRACTION = 1e-4

_ITERATION_COUNT = 8
_MAX_UPDATE_FACTOR = 5.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Hyperparameters:
    """A fitted covariance function and likelihood.

    Attributes:
        variance_shares: The share of the targets' variance due to each of `VARIANCE_SOURCES`.
    """

    covariance: Covariance
    likelihood: GaussianLikelihood
    variance_shares: Array


def fit_hyperparameters(
    inputs: Array, targets: Array, *, group_offsets: Array, term_mask: Array
) -> Hyperparameters:
    """Fit the variances of the terms in the (group, term) `term_mask`.

    At the maximum, αᵀKₖα = trace(K⁻¹Kₖ) for each term k. Each iteration multiplies the variance
    wₖ by the ratio of the two sides, which keeps it positive.
    """
    likelihood = MarginalLikelihood(
        group_offsets=group_offsets, term_mask=term_mask, inputs=inputs, targets=targets
    )
    diagonals = likelihood.mean_diagonals
    # Every term starts with an equal share of a prior variance of 1.
    variances = 1 / len(diagonals) / np.where(diagonals > 0, diagonals, np.inf)
    for _ in range(_ITERATION_COUNT):
        raise_if_cancelled()
        variances *= _compute_update_factors(likelihood.evaluate(variances))
        prior_variance = max(1.0, float(variances @ diagonals))
        variances[-1] = max(variances[-1], MIN_NOISE_FRACTION * prior_variance)

    term_variances = np.zeros(term_mask.shape, np.float32)
    term_variances[term_mask] = variances[:-2]
    return Hyperparameters(
        covariance=Covariance(group_offsets, term_variances, float(variances[-2])),
        likelihood=GaussianLikelihood(noise_variance=float(variances[-1])),
        variance_shares=_decompose_variance(likelihood.evaluate(variances), variances),
    )


def _compute_update_factors(evaluation: LikelihoodEvaluation) -> Array:
    ratios = evaluation.data_terms / np.maximum(evaluation.trace_terms, 1e-30)
    return np.clip(ratios, 1 / _MAX_UPDATE_FACTOR, _MAX_UPDATE_FACTOR)


def _decompose_variance(evaluation: LikelihoodEvaluation, variances: Array) -> Array:
    """Return the share of the targets' variance due to each of `VARIANCE_SOURCES`.

    The targets are the sum of the terms' posterior means, so their covariances with those means
    sum to their variance. The part of a location term that does not extend to a sample's nearest
    neighbour counts as noise.
    """
    likelihood = evaluation.likelihood
    groups = likelihood.terms[:, 0]
    centred = likelihood.targets - likelihood.targets.mean(axis=0)
    explained = variances[:-2] * (evaluation.term_effects @ centred.T.ravel())
    signal_fractions = np.where(groups == LOCATION_GROUP, likelihood.neighbour_covariances, 1)
    signals = np.bincount(groups, explained * signal_fractions, len(GROUP_NAMES))
    noise = variances[-1] * np.vdot(evaluation.alpha, centred) + explained @ (1 - signal_fractions)
    shares = np.maximum([*signals, noise], 0)
    return shares / (shares.sum() or 1)
