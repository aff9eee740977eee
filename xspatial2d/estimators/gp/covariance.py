"""The structure of the covariance function: its groups of inputs, and the terms of each.

`kernels.covariance` has the equation. Each group has a linear term and, at each of three length
scales, an exponential and a Matérn 3/2 term.
"""

from collections.abc import Sequence

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.covariance import TERM_COUNT

GROUP_NAMES = ("covariates", "neighbourhoods", "location")
LOCATION_GROUP = GROUP_NAMES.index("location")

# Indices of terms. Scale 0 is the longest, and each further one is a quarter of the last.
_LINEAR = 0
_EXPONENTIAL = (1, 3, 5)
_MATERN = (2, 4, 6)

_FEATURE_TERMS = (_LINEAR, *_MATERN[:2])
_LOCATION_TERMS = (*_EXPONENTIAL, *_MATERN[:2])
_TERMS_BY_GROUP = (_FEATURE_TERMS, _FEATURE_TERMS, _LOCATION_TERMS)


def build_term_mask(is_group_used: Sequence[bool]) -> Array:
    """Return the (group, term) mask of the terms whose variances are to be fitted."""
    mask = np.zeros((len(GROUP_NAMES), TERM_COUNT), bool)
    for group, terms in enumerate(_TERMS_BY_GROUP):
        mask[group, list(terms)] = is_group_used[group]
    return mask
