"""The settings of the Gaussian process that are not fitted."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class GaussianProcessSettings:
    """Length scales, and the limits that bound the cost of a fit.

    Attributes:
        feature_length_scale: The longest length scale of a group of features, whose encoded values
            have a total variance of 1.
        location_length_scale: That of location, as a fraction of the samples' greatest distance.
        max_likelihood_samples: The hyperparameters are fitted to at most this many samples.
        max_inducing_points: The inducing points of the sparse posterior.
        max_sparse_samples: The sparse posterior is conditioned on at most this many samples. More
            would change it little, and the residual model sees them all.
    """

    feature_length_scale: float = 1.6
    location_length_scale: float = 0.08
    max_likelihood_samples: int = 1500
    max_inducing_points: int = 2000
    max_sparse_samples: int = 25_000

    @property
    def max_exact_samples(self) -> float:
        """Up to this many samples, the exact posterior is faster than the sparse one."""
        return 1.5 * self.max_inducing_points
