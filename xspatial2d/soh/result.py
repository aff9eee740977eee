"""The result of an SOH analysis."""

from dataclasses import dataclass

import pandas as pd

from xspatial2d.errors import make_printable
from xspatial2d.features.table import FeatureTable
from xspatial2d.samples.response import Response
from xspatial2d.stats.moran import Moran


@dataclass(frozen=True, eq=False, kw_only=True)
class Heterogeneity:
    """The tables of an SOH analysis.

    The power of determinant `pd` is scored on the training samples, so it is optimistic.
    `pd_null` is its mean under random permutation, a lower bound on what chance alone gives.
    `pd_heldout` is its value on held-out spatial blocks.

    Attributes:
        individual: Each covariate and each pattern, and each category of them.
        interactions: Each pair of patterns, and each covariate with each pattern, with its `type`,
            in descending order of `pd`.
        gains: Each covariate or category without and with its patterns.
        overall: All patterns (A1), patterns and covariates (A2), and all covariates (A3).
        by_range: A1, A2 and A3 from the ranges up to each `b`.
        by_threshold: A1, A2 and A3 at each outlier threshold.
        moran: The response's Moran's I, with its permutation distribution.
        patterns: The variables of the patterns at each sample.
        constant: The names of the variables that are zero at every sample.
    """

    individual: pd.DataFrame
    interactions: pd.DataFrame
    gains: pd.DataFrame
    overall: pd.DataFrame
    by_range: pd.DataFrame
    by_threshold: pd.DataFrame
    moran: Moran
    patterns: pd.DataFrame
    constant: list[str]
    samples: FeatureTable
    response: Response
    settings: dict[str, float | None]

    @property
    def left_out(self) -> pd.Series:
        """The reason why each unusable sample was excluded, by its index."""
        return self.samples.left_out

    @property
    def verdict(self) -> str:
        """A sentence on whether the patterns improve on the covariates on held-out blocks."""
        patterns_pd, combined_pd, covariates_pd = self.overall["pd_heldout"]
        finding = "add to" if combined_pd > max(covariates_pd, 0) else "add nothing to"
        return (
            f"On held-out blocks the patterns {finding} what the covariates explain: "
            f"{combined_pd:.3f} with them, {covariates_pd:.3f} without, and {patterns_pd:.3f} for "
            "them alone."
        )

    def __repr__(self) -> str:
        overall = self.overall[["name", "pd", "strata", "pd_null", "pd_heldout"]].round(3)
        return make_printable(
            f"SOH of {self.response.transformed_name} at {len(self.samples)} samples (Moran's I "
            f"{self.moran.i:.3f}; {len(self.constant)} variables zero everywhere)\n"
            f"{overall}\n{self.verdict}"
        )
