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
from fastme.results.clustered import ClusterPosterior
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
        Each row's elpd, p_loo and pareto_k; or with `by`, each cluster's.
        Above a k of 0.7, its elpd is probably too high.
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
    by: str | None = None  # the factor whose levels were left out, in place of rows

    def _report(self) -> Report:
        elpd, se = figures([self.elpd, self.se], self.se)
        named = [
            [str(label), f"{y:.6g}", side, f"{chance:.1g}" if chance > 1e-14 else "<1e-14"]
            for label, y, side, chance in self.outliers.head(MOST_NAMED).itertuples()
        ]
        count = len(self.outliers)
        rest = f"; the worst {MOST_NAMED} are below" * (count > MOST_NAMED)
        unit = f"levels of {self.by}" if self.by else "rows"
        facts = [
            ("elpd", f"{elpd}, with standard error {se}, over {len(self.pointwise):,} {unit}"),
            ("p_loo", f"{self.p_loo:.1f}"),
            ("Pareto k", f"at most {self.pointwise['pareto_k'].max():.2f}"),
            ("Outliers", f"{count:,}{rest}. Check them, and the family." if count else "None."),
        ][: 3 if self.by else 4]
        tables = [Panel("Row", list(self.outliers.columns), named)] if named else []
        notes = [f"Warning: {message}" for message in _doubts(self.pointwise, self.by)]
        return Report(f"Leave-one-out: {self.formula}", facts, tables, notes)


def cross_validate(posterior: Posterior, draws: int, by: str | None = None) -> Loo:
    dataset, first = posterior.model.dataset, posterior.thinned(draws)
    if first.size < psis.FEWEST_DRAWS:
        raise InputError(
            f"Leave-one-out needs at least {psis.FEWEST_DRAWS} draws, and has {first.size}. Raise "
            "draws, here or in the fit."
        )
    if by is not None:
        return _by_cluster(posterior, draws, by)
    threshold = FALSE_ALARMS / (2 * dataset.rows)
    found = np.empty((5, dataset.rows))
    left_out, _, k, chance, is_high = found

    def assess(block: Block) -> None:
        found[:3, block.rows] = psis.leave_one_out(block.log_likelihood)
        found[3:, block.rows] = _tails(dataset, block, left_out[block.rows], threshold)

    for block in first.observed():
        assess(block)
    if first.size < posterior.size and (doubtful := k > DOUBTFUL_K).any():
        for block in posterior.observed(doubtful):
            assess(block)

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
    return _result(found[:3], dataset.labels, outliers, dataset.formula.text, None)


def _by_cluster(posterior: Posterior, draws: int, by: str) -> Loo:
    dataset = posterior.model.dataset
    if not isinstance(posterior, ClusterPosterior):
        raise InputError(
            f"The fit has no clusters. Leave by= out, or add (1 | {by}) to the formula."
        )
    if posterior.clusters.named(by) is not (main := posterior.clusters.main):
        raise InputError(
            f"The effects of {by} are parameters that rest on their own rows, so no reweighting "
            f"can leave a level out. Use by={main.name!r}."
        )
    if dataset.y.weights is not None and not np.allclose(dataset.y.weights, 1):
        raise InputError(
            "These successes are modelled by their mean, which gives a whole cluster no "
            "probability. Fit with robust=False, or leave by= out."
        )
    found, first = np.empty((3, main.count)), posterior.thinned(draws)
    for clusters, logs in first.by_cluster():
        found[:, clusters] = psis.leave_one_out(logs)
    if first.size < posterior.size:
        for clusters, logs in posterior.by_cluster(found[2] > DOUBTFUL_K):
            found[:, clusters] = psis.leave_one_out(logs)
    outliers = pd.DataFrame(columns=["outcome", "side", "probability"])
    return _result(found, main.labels, outliers, dataset.formula.text, main.name)


def _result(
    found: np.ndarray, labels: pd.Index, outliers: pd.DataFrame, formula: str, by: str | None
) -> Loo:
    left_out, left_in, k = found
    pointwise = pd.DataFrame({"elpd": left_out, "p_loo": left_in - left_out, "pareto_k": k}, labels)
    for message in _doubts(pointwise, by):
        warn(message)
    p_loo = float(pointwise["p_loo"].sum())
    return Loo(
        float(left_out.sum()), error_of_sum(left_out), p_loo, pointwise, outliers, formula, by
    )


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


def _doubts(pointwise: pd.DataFrame, by: str | None) -> list[str]:
    k = pointwise["pareto_k"]
    high = k[~(k <= HIGH_K).to_numpy()].sort_values(ascending=False)
    if not len(high):
        return []
    rows = ", ".join(map(str, high.index[:MOST_NAMED])) + ", ..." * (len(high) > MOST_NAMED)
    unit = by or "row" + "s" * (len(high) > 1)
    return [
        f"The fit leans so hard on {unit} {rows} (Pareto k above {HIGH_K}) "
        "that leave-one-out flatters it there. Check the data, and refit without them to see what "
        "changes."
    ]
