"""A test for the presence of measurement error (Delgado and Gonzalez Manteiga; Wilhelm)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastme._core.papers.marked_process import MarkedProcess
from fastme.arguments import whole_number
from fastme.data.vectors import check_varies, complete_rows
from fastme.exceptions import InputError, suggest
from fastme.guards import guarded
from fastme.sampling.settings import Seed, generators

STATISTICS = ("cvm", "ks")
FEWEST_ROWS = 10
MAX_BOOTSTRAP = 10**7
ROUNDING = 1e-10  # in sds of y: statistics closer than this are equal


@dataclass(frozen=True)
class ErrorTest:
    """What `error_test` returns. A small `pvalue` is evidence that x was measured with error."""

    statistic: float
    pvalue: float
    rows_used: int


@guarded
def error_test(
    y: ArrayLike,
    x: ArrayLike,
    second: ArrayLike,
    *,
    statistic: str = "cvm",
    bootstrap: int = 999,
    seed: Seed = None,
) -> ErrorTest:
    """Test whether x was measured with error, given a second measurement of it.

    If x is exact, the second measurement adds nothing to it: E[y | x, second] = E[y | x]. That is
    the null hypothesis. No form is assumed for the regression, nor for the errors.

    Parameters
    ----------
    y, x, second : array_like
        The outcome and the two measurements, matched by position. Rows with a missing value are
        left out, with a warning. `second` may be noisy and on any scale, but must bear on y only
        through the true x.
    statistic : {"cvm", "ks"}
        Cramer-von Mises or Kolmogorov-Smirnov.
    bootstrap : int
        The number of wild-bootstrap samples. The least p-value is 1 / (bootstrap + 1).
    seed : int or Generator, optional

    Returns
    -------
    ErrorTest
        The `pvalue` depends on no variable's units. The `statistic` is in those of y, squared for
        "cvm".

    Examples
    --------
    >>> import fastme
    >>> data = fastme.simulate.replicates(1000, reliability=0.5, seed=1).data
    >>> fastme.error_test(data["y"], data["w1"], data["w2"], seed=1).pvalue
    0.001
    """
    if not isinstance(statistic, str) or statistic not in STATISTICS:
        raise InputError(f"There is no statistic {statistic!r}. {suggest(statistic, STATISTICS)}")
    if (bootstrap := whole_number("bootstrap", bootstrap, 1)) > MAX_BOOTSTRAP:
        raise InputError(f"bootstrap is {bootstrap:,}; the limit is {MAX_BOOTSTRAP:,}.")
    (rng,) = generators(seed, 1)
    y, x, second = complete_rows(FEWEST_ROWS, y=y, x=x, second=second)
    for name, vector in (("y", y), ("x", x), ("second", second)):
        check_varies(name, vector)

    order = np.lexsort((y, second, x))  # on all three, so that the rows' order doesn't matter
    y, x, second = y[order], x[order], second[order]
    rows, y_sd = len(y), y.std()
    bandwidth = rows ** (-1 / 3)
    process = MarkedProcess(
        (x - x.mean()) / (x.std(ddof=1) * bandwidth),
        np.unique(second, return_inverse=True)[1] + 1,
        (y - y.mean()) / y_sd,
    )
    which = STATISTICS.index(statistic)
    constant = 0.75 / (rows**2 * bandwidth)  # Epanechnikov's, and the process's own
    observed = constant * process.observed()[which]
    resampled = constant * process.bootstrap(bootstrap, rng)[:, which]
    pvalue = (1 + np.count_nonzero(resampled >= observed - ROUNDING)) / (1 + bootstrap)
    value = (y_sd * observed) ** 2 if statistic == "cvm" else np.sqrt(rows) * y_sd * observed
    return ErrorTest(float(value), float(pvalue), rows)
