"""The least-squares line, which is all that the reliability-ratio models need of the data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastme.data.vectors import check_varies, complete_rows
from fastme.exceptions import InputError


@dataclass(frozen=True)
class Line:
    """`sxx` is x's sum of squares: about its mean if there is an intercept, or else about 0."""

    rows: int
    has_intercept: bool
    x_mean: float
    y_mean: float
    slope: float
    sxx: float
    rss: float

    @property
    def degrees(self) -> int:
        """The rows that are left once a flat prior on the intercept is integrated out."""
        return self.rows - self.has_intercept

    @property
    def r_squared(self) -> float:
        explained = self.slope * self.sxx * self.slope
        return explained / (explained + self.rss)


def least_squares(x: ArrayLike, y: ArrayLike, intercept: bool) -> Line:
    """Check the data and fit the line."""
    if not isinstance(intercept, bool | np.bool_):
        raise InputError(f"intercept must be True or False, not {intercept!r}.")
    x, y = complete_rows(3 + intercept, x=x, y=y)  # with fewer, the slope has no posterior mean
    check_varies("x", x)
    check_varies("y", y)
    x_mean, y_mean = float(x.mean()), float(y.mean())
    rounding = np.spacing(np.abs(y).max())
    if intercept:
        x, y = x - x_mean, y - y_mean
    sxx = float(np.sum(x * x))
    slope = float(np.sum(x * y)) / sxx
    rss = float(np.sum((y - slope * x) ** 2))
    if rss <= len(y) * (16 * rounding) ** 2:
        raise InputError(
            "y is an exact linear function of x, which leaves no room for error in either. "
            "Check that one wasn't computed from the other."
        )
    return Line(len(x), bool(intercept), x_mean, y_mean, slope, sxx, rss)
