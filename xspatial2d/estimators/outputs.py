"""The quantities that a predictor can be asked for.

An output is a value, so that several can be requested, and computed, together. Each result is a
(sample, column) array, with one column unless stated.
"""

from dataclasses import dataclass

from xspatial2d.samples.transforms import ResponseTransform


class Output:
    """The base of all outputs."""


@dataclass(frozen=True)
class Prediction(Output):
    """The estimator's point prediction. For classes, a class code, or the probability of 1."""


@dataclass(frozen=True)
class Mean(Output):
    """The mean of the predictive distribution, in the response's unit."""


@dataclass(frozen=True)
class Quantiles(Output):
    """Quantiles of the predictive distribution: a column for each of `levels`."""

    levels: tuple[float, ...]


@dataclass(frozen=True)
class Probabilities(Output):
    """The probability of each class: a column for each."""


@dataclass(frozen=True)
class Scores(Output):
    """What validation scores: the prediction on the fitted scale, or `Probabilities`."""


@dataclass(frozen=True)
class TransformedMean(Output):
    """f(E[f⁻¹(Z)]), for the `transform` f and a regressor's predictive distribution Z.

    It is on the fitted scale, so that a kriged residual can be added before f is inverted.
    """

    transform: ResponseTransform
