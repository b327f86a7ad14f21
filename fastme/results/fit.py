"""Posterior draws, with their summary and printout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from fastme.guards import guarded
from fastme.results.report import Panel, Printable, Report, figures
from fastme.results.summary import check_level, interval, summarise

SAMPLER_NAMES = {
    "independence": "independence Metropolis-Hastings",
    "random_walk": "adaptive random-walk Metropolis",
    "nuts": "NUTS",
}
COLUMNS = ("mean", "sd", "2.5%", "97.5%")


class Fit(Printable):
    """Draws from a posterior.

    Attributes
    ----------
    draws : dict
        From each parameter's name to a (chains, draws) array, in the data's units.
    priors : dict
        From each parameter's name to its prior, in words.
    info : dict
        "sampler", "acceptance", "rows_used", "seconds" and "warnings", among others.
    """

    def __init__(
        self,
        draws: dict[str, np.ndarray],
        priors: dict[str, str],
        info: dict[str, Any],
        heading: Report,
    ) -> None:
        self.draws = draws
        self.priors = priors
        self.info = info
        self._heading = heading

    @guarded
    def summary(self, level: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """A row for each parameter: mean, sd, lower, upper, mcse, ess_bulk, ess_tail, r_hat.

        Parameters
        ----------
        level : float
            The probability of the equal-tailed interval from `lower` to `upper`.
        exp : bool
            Summarise the exponential of the draws.
        """
        check_level(level)
        return summarise(self.draws, level, exp)

    def to_arviz(self) -> Any:
        """The draws as ArviZ's DataTree."""
        from fastme.results import export

        return export.container({"posterior": export.posterior_group(self.draws)})

    @guarded
    def _report(self) -> Report:
        chains, draws = next(iter(self.draws.values())).shape
        sampler = SAMPLER_NAMES.get(self.info["sampler"], self.info["sampler"])
        run = (
            f"{chains} chain{'s' * (chains > 1)} of {draws:,} ({sampler}), "
            f"in {self.info['seconds']:.2g} s"
        )
        warnings = [f"Warning: {message}" for message in self.info.get("warnings", ())]
        return replace(
            self._heading,
            facts=[*self._heading.facts, ("Draws", run)],
            tables=self._tables(),
            notes=[*self._heading.notes, *warnings],
        )

    def _tables(self) -> list[Panel]:
        return [Panel("Parameters", COLUMNS, [self._row(name) for name in self.draws])]

    def _row(self, name: str, beside: Sequence[float] = ()) -> list[str]:
        draws = self.draws[name]
        sd = float((draws - draws.flat[0]).std())  # exactly 0 for a fixed parameter
        cells = figures([draws.mean(), sd, *interval(draws, 0.95), *beside], sd)
        return [name, *(cell.replace("nan", "-") for cell in cells)]
