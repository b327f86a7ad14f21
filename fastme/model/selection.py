"""Whether the rows that were measured again, validated or left unread were chosen by the outcome.

The whole likelihood may ignore such a choice. The outcome's mean given each row's measurements may
not: among the rows that were chosen for a high outcome, it is high.
"""

import numpy as np
import pandas as pd

from fastme.data.columns import is_same_in_all
from fastme.model.rough import Groundwork
from fastme.numerics.least_squares import regress
from fastme.numerics.rows import some_rows

ENOUGH_ROWS = 10_000
CLEAR = 3.5  # a normal deviate
SLIGHT = 0.05  # a correlation that would do no harm
WARNING = (
    "Which rows have a further measurement depends on the outcome, so the slopes can't be learnt "
    "from its mean alone. They rest on the family's shape too: check that with "
    "posterior_predictive()."
)


def is_chosen_by_outcome(ground: Groundwork) -> bool:
    """By the outcome's rank or its distance from the middle, given what every row has."""
    dataset, measurement = ground.dataset, ground.dataset.measurement
    rows = some_rows(dataset.rows, ENOUGH_ROWS)
    by_row = [x for x in measurement.classical if x.once is None]  # a subject's truth is given
    measured = [reading[rows] for x in by_row for reading in x.readings]
    if variable := measurement.discrete:
        measured += [variable.truth[rows], variable.record[rows]]
    gaps = [np.isnan(values) for values in measured]
    choices = [1.0 * gap for gap in gaps if gap.any() and not gap.all()]
    if not choices:
        return False
    complete = [_ranks(values) for values, gap in zip(measured, gaps, strict=True) if not gap.any()]
    exact = [z[0, rows] for z in ground.z if is_same_in_all(z[:, rows])]
    if variable and not gaps[-1].any():  # ranks can't stand for more than two unordered records
        exact += [1.0 * (measured[-1] == level) for level in range(2, len(variable.levels))]
    y, given = _ranks(dataset.y.values[rows]), np.column_stack([*exact, *complete])
    fitted = given @ regress(given, y)
    given = np.column_stack([given, *(v**k for v in (*complete, fitted) for k in (2, 3))])

    def residuals(values: np.ndarray) -> np.ndarray:
        return values - given @ regress(given, values)

    y = residuals(y)
    traits, chosen = np.array([y, residuals(y * y)]), residuals(np.transpose(choices))
    sums, noise = np.abs(traits @ chosen), np.sqrt(traits**2 @ chosen**2)
    sizes = np.outer(np.linalg.norm(traits, axis=1), np.linalg.norm(chosen, axis=0))
    return bool(((sums > CLEAR * noise) & (sums > SLIGHT * sizes + 1e-6)).any())


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank(pct=True).to_numpy() * 2 - 1
