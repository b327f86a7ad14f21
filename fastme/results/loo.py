"""Leave-one-out cross-validation of the outcome, given the measurements.

The true values are integrated out of each row's likelihood. Were they parameters, each would rest
on its own row alone, and no reweighting could take that row away.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastme.exceptions import InputError, warn
from fastme.model.dataset import Dataset
from fastme.results import psis
from fastme.results.blocks import Block, Posterior
from fastme.results.report import Panel, Printable, Report, figures

DOUBTFUL_K = 0.5  # such rows are done again, with every draw
HIGH_K = 0.7
FALSE_ALARMS = 0.01  # the share of fits of a true model in which some row is named
TAIL_DRAWS = 8
MOST_NAMED = 10


@dataclass(frozen=True, repr=False, eq=False)
class Loo(Printable):
    """How well a model predicts each outcome from that row's measurements and the other rows.

    Attributes
    ----------
    elpd, se : float
        The summed log predictive density, in the data's units, and its standard error.
    p_loo : float
        The effective number of parameters that the prediction rests on.
    pointwise : DataFrame
        Each row's elpd, p_loo and pareto_k. Above a k of 0.7, its elpd is probably too high.
    outliers : DataFrame
        The rows that the model fits very badly, worst first: the outcome, the side of the
        prediction on which it lies, and the probability of one as far out on that side.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.DataFrame
    outliers: pd.DataFrame
    formula: str

    def _report(self) -> Report:
        elpd, se = figures([self.elpd, self.se], self.se)
        named = [
            [str(label), f"{y:.6g}", side, f"{chance:.1g}" if chance > 1e-14 else "<1e-14"]
            for label, y, side, chance in self.outliers.head(MOST_NAMED).itertuples()
        ]
        count = len(self.outliers)
        rest = f"; the worst {MOST_NAMED} are below" * (count > MOST_NAMED)
        facts = [
            ("elpd", f"{elpd}, with standard error {se}, over {len(self.pointwise):,} rows"),
            ("p_loo", f"{self.p_loo:.1f}"),
            ("Pareto k", f"at most {self.pointwise['pareto_k'].max():.2f}"),
            ("Outliers", f"{count:,}{rest}. Check them, and the family." if count else "None."),
        ]
        tables = [Panel("Row", list(self.outliers.columns), named)] if named else []
        notes = [f"Warning: {message}" for message in _doubts(self.pointwise)]
        return Report(f"Leave-one-out: {self.formula}", facts, tables, notes)


def cross_validate(posterior: Posterior, draws: int) -> Loo:
    dataset, first = posterior.model.dataset, posterior.thinned(draws)
    if first.size < psis.FEWEST_DRAWS:
        raise InputError(
            f"Leave-one-out needs at least {psis.FEWEST_DRAWS} draws, and has {first.size}. Raise "
            "draws, here or in the fit."
        )
    threshold = FALSE_ALARMS / (2 * dataset.rows)
    found = np.empty((5, dataset.rows))
    left_out, left_in, k, chance, is_high = found

    def assess(block: Block) -> None:
        found[:3, block.rows] = psis.leave_one_out(block.log_likelihood)
        found[3:, block.rows] = _tails(dataset, block, left_out[block.rows], threshold)

    for block in first.observed():
        assess(block)
    if first.size < posterior.size and (doubtful := k > DOUBTFUL_K).any():
        for block in posterior.observed(doubtful):
            assess(block)

    pointwise = pd.DataFrame(
        {"elpd": left_out, "p_loo": left_in - left_out, "pareto_k": k}, dataset.labels
    )
    bad = np.flatnonzero(chance < threshold)
    bad = bad[np.lexsort([left_out[bad], chance[bad]])]
    outliers = pd.DataFrame(
        {
            "outcome": dataset.y.values[bad],
            "side": np.where(is_high[bad], "high", "low"),
            "probability": chance[bad],
        },
        dataset.labels[bad],
    )
    for message in _doubts(pointwise):
        warn(message)
    p_loo = float(pointwise["p_loo"].sum())
    formula = dataset.formula.text
    return Loo(float(left_out.sum()), error_of_sum(left_out), p_loo, pointwise, outliers, formula)


def error_of_sum(values: np.ndarray) -> float:
    return math.sqrt(len(values) * values.var(ddof=len(values) > 1))


def _tails(dataset: Dataset, block: Block, left_out: np.ndarray, threshold: float) -> np.ndarray:
    """The leave-one-out chance of an outcome as far out as each row's, and whether it is high.

    That chance is the row's predictive density times the posterior mean of tail / density, a ratio
    that varies so little that a few draws fix it.
    """
    family, outcome = dataset.family, dataset.y
    found = np.ones((2, len(block.rows)))
    suspects = np.arange(len(block.rows))
    if family.support.is_discrete:  # a tail is at least as likely as its first value
        suspects = suspects[left_out < math.log(threshold)]
    if not len(suspects):
        return found
    few = block.take(suspects, slice(None, None, -(-block.weights.shape[-1] // TAIL_DRAWS)))
    y = outcome.values[few.rows, None]
    below = before = few.mix(family.cdf(y, few.eta, outcome))
    if family.support.is_discrete:
        before = (y > 0) * few.mix(family.cdf(np.maximum(y - 1, 0), few.eta, outcome))
    above = 1 - before
    if outcome.censoring is not None:  # a limit can only surprise on one side
        side = outcome.censoring[few.rows, None]
        below, above = np.where(side < 0, 1, below), np.where(side > 0, 1, above)
    is_high = above.mean(axis=1) < below.mean(axis=1)
    tail = np.maximum(np.where(is_high[:, None], above, below), 0)
    reweighting = np.exp(np.minimum(left_out[suspects, None] - few.log_likelihood, 600))
    found[:, suspects] = np.minimum((tail * reweighting).mean(axis=1), 1), is_high
    return found


def _doubts(pointwise: pd.DataFrame) -> list[str]:
    k = pointwise["pareto_k"]
    high = k[~(k <= HIGH_K).to_numpy()].sort_values(ascending=False)
    if not len(high):
        return []
    rows = ", ".join(map(str, high.index[:MOST_NAMED])) + ", ..." * (len(high) > MOST_NAMED)
    return [
        f"The fit leans so hard on row{'s' * (len(high) > 1)} {rows} (Pareto k above {HIGH_K}) "
        "that leave-one-out flatters it there. Check the data, and refit without them to see what "
        "changes."
    ]
