"""What `fit` returns."""

from collections.abc import Container, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import whole_number
from fastme.guards import guarded
from fastme.model import words
from fastme.model.new_rows import read_new_rows
from fastme.results import curve_panels, export, prediction
from fastme.results.cluster_effects import cluster_effects
from fastme.results.curves import curve
from fastme.results.fit import COLUMNS, Fit
from fastme.results.loo import Loo, cross_validate
from fastme.results.report import Panel, Report, figures
from fastme.results.summary import check_level, interval, summarise
from fastme.results.true_values import true_values
from fastme.results.view import View
from fastme.sampling.settings import Seed

MOST_SHOWN = 12


class RegressionFit(Fit):
    """A fitted regression. Its summary has the naive estimate beside each outcome parameter."""

    def __init__(self, view: View, info: dict[str, Any]) -> None:
        title = f"{view.dataset.family.title}: {view.dataset.formula.text}"
        facts = words.facts(view.model, info["allowed_for"], info["mswd"])
        info["straight_line_p"] = evidence = curve_panels.evidence(view)
        facts += [("Curve", curve_panels.evidence_in_words(*of)) for of in evidence.items()]
        super().__init__(view.draws, view.model.priors, info, Report(title, facts))
        self._view = view

    @guarded
    def summary(self, level: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """A row for each parameter: mean, sd, lower, upper, mcse, ess_bulk, ess_tail, r_hat.

        Two more columns, naive and naive_sd, give the mode and curvature of the same model with
        the errors ignored and any replicates averaged.

        Parameters
        ----------
        level : float
            The probability of the equal-tailed interval from `lower` to `upper`.
        exp : bool
            A table of odds, rate or hazard ratios: the coefficients alone, exponentiated. It
            adds the median, which is the figure to quote, and naive_lower and naive_upper.

        Examples
        --------
        >>> import fastme
        >>> fit = fastme.simulate.replicates(2000, family="logistic", seed=1).fit(seed=1)
        >>> ratios = fit.summary(exp=True)
        >>> bool(1 < ratios.loc["x", "naive"] < ratios.loc["x", "median"])
        True
        """
        check_level(level)
        names = self._view.model.coefficients if exp else list(self.draws)
        table = summarise({name: self.draws[name] for name in names}, level, exp)
        pairs = [self._view.naive.get(name, (np.nan, np.nan)) for name in names]
        naive, sd = np.reshape(pairs, (-1, 2)).T
        if not exp:
            return table.assign(naive=naive, naive_sd=sd)
        with np.errstate(over="ignore"):
            table.insert(0, "median", np.exp([np.median(self.draws[name]) for name in names]))
            ratio, lower, upper = np.exp(_wald(naive, sd, level))
            return table.assign(
                naive=ratio, naive_sd=ratio * sd, naive_lower=lower, naive_upper=upper
            )

    @guarded
    def curve(
        self,
        variable: str,
        at: Any = None,
        reference: Any = None,
        *,
        by: Any = None,
        level: float = 0.95,
        exp: bool = False,
    ) -> pd.DataFrame:
        """The linear predictor at each of several true values, less that at a reference value.

        Any variable that this one interacts with is averaged over the fitted rows, or up to 5,000
        evenly spread ones.

        Parameters
        ----------
        variable : str
            Any of the formula's, noisy or exact.
        at : list
            By default its levels, or 25 values across the middle 95% of the rows.
        reference : number or level
            By default its first level, or its median. `attrs["reference"]` says which was used.
        by : str or dict
            A curve for each level of another variable, or at the values in {"age": [50, 70]}.
        level : float
            The probability of each pointwise interval.
        exp : bool
            Give odds, rate or hazard ratios.

        Returns
        -------
        DataFrame
            median, lower and upper; then naive, naive_lower and naive_upper, with errors ignored.

        Examples
        --------
        >>> import fastme, numpy as np
        >>> x, error, noise = np.random.default_rng(0).normal(size=(3, 2000))
        >>> data = {"x": x + 0.5 * error, "y": x**2 + noise}
        >>> fit = fastme.fit("y ~ x + I(x**2)", data, errors={"x": fastme.Known(sd=0.5)}, seed=1)
        >>> fit.curve("x", at=[-2, 2], reference=0)[["median", "naive"]].round().to_numpy().tolist()
        [[4.0, 3.0], [4.0, 3.0]]
        """
        return curve(self._view, variable, at, reference, by, level, exp)

    @guarded
    def predict(
        self,
        new: Any = None,
        *,
        given: str | None = None,
        clusters: str | None = None,
        level: float = 0.95,
        errors: Mapping[Any, Any] | None = None,
        draws: int = 2000,
    ) -> pd.DataFrame:
        """The outcome's mean for each new row, with intervals for it and for a new outcome.

        Parameters
        ----------
        new : DataFrame or dict
            By default, the fitted rows. In a dict, a single value stands for a whole column.
        given : "true" or "measured"
            Needed if the fit has `errors`. With "true", each of the formula's variables has a
            column of true values. With "measured", the columns are those that were fitted.
        clusters : "known" or "new"
            Needed if the new rows name their clusters. A known cluster has its own effects, and a
            known subject its own true values. A new one's mean is averaged over those.
        level : float
            The probability of both intervals.
        errors : dict
            `Known` or `Berkson` entries to replace the fit's, if the new rows' errors differ.
        draws : int
            The most posterior draws to use.

        Returns
        -------
        DataFrame
            mean, sd, lower and upper describe the mean: a probability, an expected count, or a
            mean time, which for Cox is restricted to the end of the follow-up. outcome_lower and
            outcome_upper bound a new outcome.

        Examples
        --------
        >>> import fastme, numpy as np
        >>> x, error, noise = np.random.default_rng(0).normal(size=(3, 5000))
        >>> data = {"x": x + error, "y": 2 * x + noise}
        >>> fit = fastme.fit("y ~ x", data, errors={"x": fastme.Known(sd=1)}, seed=1)
        >>> [round(fit.predict({"x": 2}, given=g).loc[0, "mean"]) for g in ("true", "measured")]
        [4, 2]
        """
        rows = read_new_rows(self._view.dataset, new, given, errors, clusters)
        return prediction.predict(self._view.posterior(draws), rows, level)

    @guarded
    def survival(
        self,
        new: Any,
        times: Any,
        *,
        given: str | None = None,
        clusters: str | None = None,
        level: float = 0.95,
        errors: Mapping[Any, Any] | None = None,
        draws: int = 1000,
    ) -> pd.DataFrame:
        """The chance of no event by each of `times`, for each new row. Options are `predict`'s.

        Returns
        -------
        DataFrame
            Indexed by row and time, with columns mean, sd, lower and upper. If the new rows have
            the entry column, each curve is for a subject who was free of the event at entry.

        Examples
        --------
        >>> import fastme, numpy as np
        >>> data = {"t": np.random.default_rng(0).exponential(size=4000), "died": np.ones(4000)}
        >>> fit = fastme.fit("t ~ 1", data, family=fastme.Weibull("died"), seed=1)
        >>> fit.survival({"id": 1}, [0, np.log(2)])["mean"].round(1).tolist()
        [1.0, 0.5]
        """
        prediction.check_survival(self._view.dataset)
        rows = read_new_rows(self._view.dataset, new, given, errors, clusters)
        return prediction.survival(self._view.posterior(draws), rows, times, level)

    @guarded
    def posterior_predictive(
        self,
        new: Any = None,
        *,
        given: str | None = None,
        clusters: str | None = None,
        errors: Mapping[Any, Any] | None = None,
        draws: int = 100,
        seed: Seed = None,
    ) -> np.ndarray:
        """A (draws, rows) array of simulated outcomes, uncensored. Options are `predict`'s.

        Each of the `draws` data sets comes from one posterior draw.

        Examples
        --------
        >>> import fastme
        >>> fit = fastme.simulate.replicates(300, seed=1).fit(seed=1)
        >>> fit.posterior_predictive(draws=20, seed=1).shape
        (20, 300)
        """
        rows = read_new_rows(self._view.dataset, new, given, errors, clusters)
        count = whole_number("draws", draws, 1)
        return prediction.simulate(self._view.posterior(count), rows, count, seed)

    @guarded
    def true_values(self, *, draws: int = 500) -> pd.DataFrame:
        """Each fitted row's true covariates, given its measurements and its outcome.

        A noisy covariate x has the columns x_mean and x_sd. A misclassified one has
        x_probability, the chance of its positive level; with three or more levels, it has
        x_probability[level] for each. As they have seen the outcome, don't regress it on them.

        Examples
        --------
        >>> import fastme
        >>> fit = fastme.simulate.replicates(300, seed=1).fit(seed=1)
        >>> list(fit.true_values().columns)
        ['x_mean', 'x_sd']
        """
        return true_values(self._view.posterior(draws))

    @guarded
    def cluster_effects(self, name: str | None = None, *, draws: int = 2000) -> pd.DataFrame:
        """Each level's random effects, with columns such as Intercept_mean and Intercept_sd.

        `name` is the factor after the bar. By default it is the one with most levels.

        Examples
        --------
        >>> import fastme, numpy as np
        >>> site, noise = np.repeat(range(9), 50), np.random.default_rng(0).normal(size=450)
        >>> fit = fastme.fit("y ~ (1 | site)", {"site": site, "y": 3 * site + noise}, seed=1)
        >>> effects = fit.cluster_effects("site")["Intercept_mean"]
        >>> round(effects[8] - effects[0])
        24
        """
        return cluster_effects(self._view.posterior(draws), name)

    @guarded
    def loo(self, *, by: str | None = None, draws: int = 2000) -> Loo:
        """Leave-one-out cross-validation of the outcome given the measurements, by PSIS.

        It also names the rows that the model fits very badly. Each row gets at most `draws`
        posterior draws, unless its Pareto k asks for more. A clustered row is predicted with the
        help of its cluster's other rows; `by` names the factor, to leave out whole clusters.

        Examples
        --------
        >>> import fastme
        >>> data = fastme.simulate.replicates(300, seed=1).data
        >>> data.loc[7, "y"] += 9
        >>> fit = fastme.fit("y ~ x + z", data, errors={"x": fastme.Replicates("w1", "w2")}, seed=1)
        >>> fit.loo().outliers.index.tolist()
        [7]
        """
        return cross_validate(self._view.exact_posterior(), whole_number("draws", draws, 1), by)

    @guarded
    def to_arviz(self, *, log_likelihood: bool | None = None) -> Any:
        """ArviZ's DataTree: posterior, log_likelihood, observed_data.

        The log likelihood is that of each outcome given its measurements. By default it is
        thinned to fit in 160 MB, or left out with a warning if under 1,000 draws would remain;
        True lifts that limit, and False leaves it out. A "/" in a name becomes a division sign.

        Examples
        --------
        >>> import fastme
        >>> fit = fastme.simulate.replicates(300, seed=1).fit(seed=1)
        >>> fit.to_arviz().log_likelihood["y"].shape
        (4, 2000, 300)
        """
        posterior = {"posterior": export.posterior_group(self.draws)}
        return export.container(posterior | export.outcome_groups(self._view, log_likelihood))

    def _tables(self) -> list[Panel]:
        model = self._view.model
        outcome = [*model.coefficients, *model.family_parameters]
        reliabilities = {
            name: x.name
            for x in model.dataset.measurement.classical
            if (name := f"reliability({x.name})") in self.draws
        }
        shown = {*outcome, *reliabilities, *model.random_effects}
        rest = [name for name in self.draws if name not in shown]
        hidden = {*curve_panels.spline_columns(model.dataset)}
        hidden |= {*model.family_parameters} if model.dataset.y.strata else set()  # baselines
        naive = self._view.contrast
        missing = (np.nan, np.nan) if naive else ()
        more = f" ({MOST_SHOWN} of {len(rest)}: see summary)" * (len(rest) > MOST_SHOWN)
        tables = [
            Panel(
                "Coefficients",
                [*COLUMNS, *(("naive", "naive sd") if naive else ())],
                [
                    self._row(name, naive.get(name, missing))
                    for name in outcome
                    if name not in hidden
                ],
            ),
            self._ratios(hidden),
            Panel("Random effects", COLUMNS, [self._row(name) for name in model.random_effects]),
            *curve_panels.panels(self._view),
            Panel(
                "Reliability of one reading",
                COLUMNS,
                [[variable, *self._row(name)[1:]] for name, variable in reliabilities.items()],
            ),
            Panel(
                "True covariates and errors" + more,
                COLUMNS,
                [self._row(name) for name in rest[:MOST_SHOWN]],
            ),
        ]
        return [table for table in tables if table.rows]

    def _ratios(self, hidden: Container[str]) -> Panel:
        """Medians, as the mean of a ratio would change with the direction of the comparison."""
        dataset, rows = self._view.dataset, []
        naive = self._view.contrast
        intercept = dataset.columns.intercept
        for name in self._view.model.coefficients if dataset.family.link.ratio else ():
            if name not in hidden and (
                intercept is None or name != dataset.columns.names[intercept]
            ):
                draws = self.draws[name]
                logs = [interval(draws, 0)[0], *interval(draws, 0.95)]
                logs += _wald(*naive.get(name, (np.nan, np.nan)), 0.95) if naive else ()
                with np.errstate(over="ignore"):
                    ratios = np.exp(logs).tolist()
                rows.append([name, *_ratio_figures(ratios, float(draws.std()))])
        columns = ["median", "2.5%", "97.5%", *(("naive", "2.5%", "97.5%") if naive else ())]
        return Panel(f"{dataset.family.link.ratio}s".capitalize(), columns, rows)


def view_of(fit: object) -> View | None:
    """None for a fit from elsewhere than `fastme.fit`."""
    return fit._view if isinstance(fit, RegressionFit) else None


def _wald(estimate: Any, sd: Any, level: float) -> list[Any]:
    """An estimate, and the ends of its normal interval."""
    reach = NormalDist().inv_cdf((1 + level) / 2) * sd
    return [estimate, estimate - reach, estimate + reach]


def _ratio_figures(ratios: list[float], log_sd: float) -> list[str]:
    if log_sd < 1 and 1e-3 < ratios[0] < 1e4:
        return figures(ratios, ratios[0] * log_sd)
    return [f"{ratio:.3g}" for ratio in ratios]
