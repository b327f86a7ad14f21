"""A skewed exposure: some increasing function of the true value is normal given z.

Over all rows, the true value is a sinh-arcsinh (Jones and Pewsey, 2009), standardised so that it has
the mean and the variance that a normal exposure would. Those then keep their meaning, and are nearly
independent of the shape.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, exp, sqrt, total
from fastme.parameters.transforms import Parameters

SKEW, TAIL = Prior("norm", scale=0.7), Prior("lognorm", shapes=(0.4,))

# The trapezoid rule in asinh of a standard normal, on its positive half.
_ANGLES = (np.arange(14) + 0.5) * 0.22
_WEIGHTS = 0.44 * np.cosh(_ANGLES) * np.exp(-np.sinh(_ANGLES) ** 2 / 2) / math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class Shape:
    """Of sinh(tail * (asinh(normal) + skew)). With a skew of 0 and a tail of 1, that is normal."""

    skew: Value
    tail: Value

    def slots(self, mean: Value, variance: Value) -> list[Value]:
        """As `_core/nodes/table.pxi` reads them."""
        growth, sd = exp(self.tail * self.skew), sqrt(variance)
        powers = [exp(self.tail * angle) for angle in _ANGLES.tolist()]
        coshes = [(power + 1 / power) / 2 for power in powers]
        weighted = [weight * cosh for weight, cosh in zip(_WEIGHTS.tolist(), coshes, strict=True)]
        first = (growth - 1 / growth) / 2 * total(weighted)
        double = 2 * total(w * cosh for w, cosh in zip(weighted, coshes, strict=True)) - 1
        second = ((growth * growth + 1 / (growth * growth)) / 2 * double - 1) / 2
        rate = sqrt(second - first * first) / sd
        return [first - rate * mean, rate, 1 / self.tail, self.skew, mean, sd]


def add_shape(parameters: Parameters, name: str) -> Shape:
    skew = parameters.real(f"skew({name})", SKEW).value
    return Shape(skew, parameters.positive(f"tail({name})", 1.0, TAIL).value)
