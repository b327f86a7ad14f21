"""Maximum likelihood for the model with equal, known error variances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
lazy import pandas as pd

from fastme.arguments import number
from fastme.guards import guarded
from fastme.reliability.line import least_squares
from fastme.results.report import Panel, Printable, Report, figures
from fastme.results.summary import check_level


@dataclass(frozen=True, repr=False)
class ReliabilityML(Printable):
    """What `reliability_ml` returns.

    Attributes
    ----------
    estimates, standard_errors : dict
        By name: "Intercept" if there is one, "beta", "reliability" and "sigma".
    rows_used : int
    """

    estimates: dict[str, float]
    standard_errors: dict[str, float]
    rows_used: int

    @property
    def admissible(self) -> bool:
        """Whether the estimated reliability lies in (0, 1]."""
        return 0 < self.estimates["reliability"] <= 1

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: estimate, se, the Wald interval (lower, upper), admissible."""
        check_level(level)
        table = pd.DataFrame({"estimate": self.estimates, "se": self.standard_errors})
        reach = ndtri((1 + level) / 2) * table["se"]
        return table.assign(
            lower=table["estimate"] - reach,
            upper=table["estimate"] + reach,
            admissible=self.admissible,
        )

    def _report(self) -> Report:
        summary = self.summary().drop(columns="admissible")
        rows = [[name, *figures(list(row), row["se"])] for name, row in summary.iterrows()]
        notes = ["The intervals are large-sample ones (delta method), and too short with few rows."]
        if not self.admissible:
            notes.append(
                f"These estimates are inadmissible: a reliability of "
                f"{self.estimates['reliability']:.3g} is outside (0, 1]. Check error_var, or use "
                "reliability_regression, which keeps to a range."
            )
        return Report(
            "Reliability-ratio regression, by maximum likelihood",
            [("Rows", f"{self.rows_used:,}")],
            [Panel("Parameters", ("estimate", "se", "2.5%", "97.5%"), rows)],
            notes,
        )


@guarded
def reliability_ml(
    x: ArrayLike, y: ArrayLike, *, error_var: float, intercept: bool = True
) -> ReliabilityML:
    """Estimate the slope and the reliability K by maximum likelihood.

    The model is equation 6 of Baba and Moala (2012): y given the measured x is normal, with slope
    beta K and variance `error_var` (K beta^2 + 1). K is not constrained.

    Parameters
    ----------
    x, y : array_like
        The measured covariate and the outcome, matched by position. Rows with a missing value are
        left out, with a warning.
    error_var : float
        The known variance of both x's measurement error and y's scatter about the true line.
    intercept : bool
        False assumes that x and y have mean zero.

    Returns
    -------
    ReliabilityML
        With `estimates`, `standard_errors`, `admissible` and `summary(level)`.

    Examples
    --------
    >>> import fastme
    >>> corn = fastme.datasets.corn()
    >>> ml = fastme.reliability_ml(corn["nitrogen"], corn["yield"], error_var=57, intercept=False)
    >>> round(ml.estimates["beta"], 4), ml.admissible
    (3.5943, True)
    """
    error_var = number("error_var", error_var, "above 0", lambda value: value > 0)
    line = least_squares(x, y, intercept)
    theta, variance = np.float64(line.slope), line.rss / line.rows
    ratio = variance / error_var
    # theta and log(variance) are asymptotically independent, with these standard errors.
    theta_se, log_variance_se = np.sqrt(variance / line.sxx), np.sqrt(2 / line.rows)
    with np.errstate(all="ignore"):  # theta = 0 or ratio = 1 gives an inadmissible K
        beta = (ratio - 1) / theta
        beta_se = np.hypot(beta * theta_se, ratio * log_variance_se) / abs(theta)
        reliability = theta / beta
        reliability_se = np.hypot(2 * theta * theta_se, reliability * ratio * log_variance_se)
        found = {
            "beta": (beta, beta_se),
            "reliability": (reliability, reliability_se / abs(ratio - 1)),
            "sigma": (np.sqrt(variance), np.sqrt(variance) * log_variance_se / 2),
        }
        if intercept:
            of_means = (variance + (beta - theta) ** 2 * line.sxx / line.rows) / line.rows
            se = np.sqrt(of_means + (line.x_mean * beta_se) ** 2)
            found = {"Intercept": (line.y_mean - beta * line.x_mean, se), **found}
    return ReliabilityML(
        {name: float(estimate) for name, (estimate, _) in found.items()},
        {name: float(se) for name, (_, se) in found.items()},
        line.rows,
    )
