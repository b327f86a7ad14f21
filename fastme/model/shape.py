"""A skewed exposure: some increasing function of the true value is normal given z.

Over all rows, the true value is a sinh-arcsinh (Jones and Pewsey, 2009), standardised so that it
has the mean and the variance that a normal exposure would. Those then keep their meaning, and are
nearly independent of the shape.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, dot, exp, log, sqrt, total
from fastme.parameters.transforms import Parameters

SKEW, TAIL = Prior("norm", scale=0.5), Prior("lognorm", shapes=(0.15,))
STEEPEST = 4.0
LINEAR_SKEW = 0.3

# The trapezoid rule in asinh of a standard normal, on its positive half.
_ANGLES = (np.arange(14) + 0.5) * 0.22
_WEIGHTS = 0.44 * np.cosh(_ANGLES) * np.exp(-(np.sinh(_ANGLES) ** 2) / 2) / math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class Shape:
    """Of sinh(tail * (asinh(normal) + skew)). With a skew of 0 and a tail of 1, that is normal."""

    skew: Value
    tail: Value
    mean: Value
    sd: Value

    def slots(self, mean: Value, variance: Value) -> list[Value]:
        """For a true value of that mean and variance, as `_core/nodes/table.pxi` reads them."""
        rate = self.sd / sqrt(variance)
        return [self.mean - rate * mean, rate, 1 / self.tail, self.skew, mean, sqrt(variance)]


def add_shape(parameters: Parameters, name: str) -> Shape:
    """A cliff in the density can't be told through the errors, and would take many nodes.

    So the default prior falls as the transform steepens at its bend, where a normal's slope is 1.
    """
    is_default = not any(parameters.has_prior(f"{kind}({name})") for kind in ("skew", "tail"))
    words = "{}" + f", times exp(-(steepness / {STEEPEST:g})^4)" * is_default
    coordinate = parameters.coordinate(0.0)  # a large skew saturates, so this shortens its tail
    parameters.log_jacobian += log(_cosh(coordinate))
    skew = LINEAR_SKEW * (exp(coordinate) - 1 / exp(coordinate)) / 2
    parameters.add(f"skew({name})", "coefficient", skew, SKEW, default_words=words)
    tail = parameters.positive(f"tail({name})", 1.0, TAIL, default_words=words).value
    coshes = [_cosh(tail * angle) for angle in _ANGLES.tolist()]
    weighted = [weight * cosh for weight, cosh in zip(_WEIGHTS.tolist(), coshes, strict=True)]
    growth = exp(tail * skew)
    mean = (growth - 1 / growth) / 2 * total(weighted)
    sd = sqrt((_cosh(2 * tail * skew) * (2 * dot(weighted, coshes) - 1) - 1) / 2 - mean * mean)
    steepness = sd * _cosh(skew) / tail / STEEPEST * is_default
    parameters.log_jacobian -= (steepness * steepness) * (steepness * steepness)
    return Shape(skew, tail, mean, sd)


def _cosh(x: Value) -> Value:
    return (exp(x) + 1 / exp(x)) / 2
