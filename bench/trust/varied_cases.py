"""The awkward kinds at other sizes, strengths and families, beside an exact covariate.

Any way of measuring x goes with any outcome. The intercept and z are judged as well as x.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from fastme import Berkson, Cox, Gaussian, Known, Logistic, Misclassified, Replicates, Validation
from trust.awkward_cases import Case, Rng, record, some

Z_SLOPE = -0.3


@dataclass
class Study:
    rng: Rng
    rows: int
    truth: dict[str, float]
    data: dict[str, np.ndarray] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    scatter: Any = 1.0  # a factor on a normal outcome's sd
    later: Callable[[np.ndarray], None] | None = None  # a measurement that has seen the outcome

    def normal(self) -> np.ndarray:
        return self.rng.normal(size=self.rows)

    def exposure(self) -> np.ndarray:
        return 0.4 * self.data["z"] + 0.9 * self.normal()

    def measure(self, design: Any, **columns: np.ndarray) -> None:
        self.options["errors"] = {"x": design}
        self.data |= columns


Design = Callable[[Study], np.ndarray]  # gives the true x
Outcome = Callable[[Study, np.ndarray], np.ndarray]  # from the linear predictor


def exact(s: Study, log_sd: float = 0.0) -> np.ndarray:
    s.data["x"] = np.exp(log_sd * s.exposure()) if log_sd else s.exposure()
    return s.data["x"]


def known(s: Study, sd: float = 0.7, wild: float = 0.0) -> np.ndarray:
    """A share `wild` of the errors are six times the rest."""
    x, sizes = s.exposure(), np.where(s.rng.random(s.rows) < wild, 6, 1) / np.sqrt(1 + 35 * wild)
    s.measure(Known(sd=sd), x=x + sd * sizes * s.normal())
    return x


def bars(s: Study, power: float = 1.0) -> np.ndarray:
    """The outcome's scatter goes as a power of the error bar."""
    x, bar = s.exposure(), s.rng.uniform(0.2, 0.9, s.rows)
    s.measure(Known(sd="bar"), x=x + bar * s.normal(), bar=bar)
    s.scatter = (bar / 0.5) ** power
    return x


def berkson(s: Study) -> np.ndarray:
    s.measure(Berkson(0.6), x=s.exposure())
    return s.data["x"] + 0.6 * s.normal()


def replicates(s: Study, sds: tuple[float, ...] = (0.7, 0.7), share: float = 0.3) -> np.ndarray:
    x = s.exposure()
    readings = {
        f"w{r}": some(s.rng, x + sd * s.normal(), share if r else 1) for r, sd in enumerate(sds)
    }
    s.measure(Replicates(*readings), **readings)
    return x


def visits(s: Study) -> np.ndarray:
    x = s.exposure()
    first, second = x + 0.6 * s.normal(), some(s.rng, x + 0.6 * s.normal(), 0.4)
    days = {"a1": first, "a2": first, "b1": second, "b2": second}
    design = Replicates(("a1", "a2"), ("b1", "b2"))
    s.measure(design, **{name: day + 0.35 * s.normal() for name, day in days.items()})
    return x


def validation(s: Study, noise: float = 0.7, recall: float = 0.0) -> np.ndarray:
    x = s.exposure()
    design = Validation("w", differential=bool(recall))
    s.measure(design, x=some(s.rng, x + noise * s.normal(), 0.25))
    s.later = lambda y: s.data.update(w=1 + 0.8 * x + 0.7 * s.normal() + recall * y)
    return x


def misclassified(
    s: Study, odds: float = -1.5, validated: float = 0.0, recall: float = 0.0
) -> np.ndarray:
    x = s.rng.random(s.rows) < expit(odds + 0.5 * s.data["z"])
    if not validated:
        s.measure(Misclassified(sensitivity=0.8, specificity=0.9), x=record(s.rng, x, 0.8, 0.9))
        return x
    s.measure(Misclassified(proxy="w"), x=some(s.rng, x, validated))
    s.later = lambda y: s.data.update(w=record(s.rng, x, 0.8 + recall * y, 0.9 - recall * y))
    return x


def chosen_by(s: Study, design: Design, column: str, by: str) -> np.ndarray:
    """`column` is kept only where `by` is high; with "ends", where the outcome is extreme."""
    x, first = design(s), s.later

    def choose(y: np.ndarray) -> None:
        if first:
            first(y)
        key = np.abs(y - np.median(y)) if by == "ends" else s.data[by]
        s.data[column] = np.where(key > np.quantile(key, 0.75), s.data[column], np.nan)

    s.later = choose
    return x


def bars_by_outcome(s: Study) -> np.ndarray:
    """Faint sources have the long bars."""
    x = s.exposure()

    def measure(y: np.ndarray) -> None:
        bar = 0.2 + 0.7 * expit(-2 * y)
        s.measure(Known(sd="bar"), x=x + bar * s.normal(), bar=bar)

    s.later = measure
    return x


def normal(s: Study, eta: np.ndarray, shape: str = "normal") -> np.ndarray:
    noise = {
        "normal": s.normal,
        "skewed": lambda: s.rng.gamma(2, 1, s.rows) - 2,
        "heavy": lambda: s.rng.standard_t(4, s.rows),
        "two humps": lambda: s.rng.choice([-1.5, 1.5], s.rows) + 0.5 * s.normal(),
        "fan": lambda: np.exp(0.5 * s.data["x"]) * s.normal(),
    }[shape]
    return eta + s.scatter * noise()


def limits(s: Study, eta: np.ndarray, share: float = 0.8) -> np.ndarray:
    y, limit = eta + s.normal(), np.quantile(eta + s.normal(), share)
    s.data["below"], s.options["family"] = y < limit, Gaussian(less_than="below")
    return np.maximum(y, limit)


def no_scatter(s: Study, eta: np.ndarray, times: float = 7.0) -> np.ndarray:
    """The error bars of both axes are stated too small."""
    stated = {"x": Known(sd=s.options["errors"]["x"].sd / times), "y": Known(sd=0.2 / times)}
    s.options |= {"errors": stated, "family": Gaussian(sigma=0)}
    return eta + 0.2 * s.normal()


def counts(
    s: Study, eta: np.ndarray, dispersion: float = 0.5, zeros: float = 0.0, family: str = "poisson"
) -> np.ndarray:
    """The frailty is lognormal, which is not the negative binomial's."""
    s.options["family"], variance = family, np.log1p(dispersion)
    frailty = np.exp(np.sqrt(variance) * s.normal() - variance / 2)
    return s.rng.poisson(np.exp(eta) * frailty / (1 - zeros)) * (s.rng.random(s.rows) >= zeros)


def even_counts(s: Study, eta: np.ndarray) -> np.ndarray:
    s.options["family"], mean = "poisson", np.exp(eta)
    trials = np.ceil(1.3 * mean).astype(int)
    return s.rng.binomial(trials, mean / trials)


def yes_no(s: Study, eta: np.ndarray, levels: int = 0, level_sd: float = 1.0) -> np.ndarray:
    s.options["family"] = "logistic"
    if levels:
        s.data["g"] = np.arange(s.rows) % levels
        eta = eta + s.rng.normal(0, level_sd, levels)[s.data["g"]]
        del s.truth["Intercept"]
    return s.rng.random(s.rows) < expit(eta)


def successes(s: Study, eta: np.ndarray, most: int = 40, concentration: float = 10) -> np.ndarray:
    s.data["n"], s.options["family"] = s.rng.integers(2, most, s.rows), Logistic(trials="n")
    chance = s.rng.beta(concentration * expit(eta), concentration * expit(-eta))
    return s.rng.binomial(s.data["n"], chance)


def person_time(s: Study, eta: np.ndarray) -> np.ndarray:
    time, end = s.rng.exponential(np.exp(-eta)), s.rng.uniform(2, 10, s.rows)
    s.data["log_time"] = np.log(np.minimum(time, end))
    s.options |= {"family": "poisson", "offset": "log_time"}
    return 1 * (time < end)


def times(
    s: Study, eta: np.ndarray, power: float = 0.4, ticks: int = 0, late: bool = False
) -> np.ndarray:
    """The cumulative hazard is a power of time. With `ticks`, events are found at the next one."""
    entry = s.rng.integers(0, 3, s.rows) / 4 * late
    time = (entry**power + s.rng.exponential(np.exp(-eta.clip(min=-50)))) ** (1 / power)
    s.data |= {"event": time < 2, "entry": entry}
    s.options["family"] = Cox("event", "entry" if late else None)
    del s.truth["Intercept"]
    return np.minimum(np.ceil(time * ticks / 2) * 2 / ticks if ticks else time, 2)


def study(
    rng: Rng, design: Design, outcome: Outcome, rows: int, slope: float, level: float = 0.0
) -> Case:
    s = Study(rng, rows, {"Intercept": level, "z": Z_SLOPE})
    s.data["z"] = s.normal()
    x = design(s)
    s.data["y"] = outcome(s, level + slope * x + Z_SLOPE * s.data["z"])
    if s.later:
        s.later(s.data["y"])
    return Case("y ~ x + z" + " + C(g)" * ("g" in s.data), s.data, slope, s.options, others=s.truth)


def interaction(rng: Rng, rows: int, outcome: Outcome, levels: int, **ratios: float) -> Case:
    """Across z, the sds of `sigma`, `error` and `x` change by these ratios. 0 levels is smooth."""
    s = Study(rng, rows, {"Intercept": 0.0, "x": 0.7, "z": Z_SLOPE})
    z = s.data["z"] = rng.integers(levels, size=rows) / (levels - 1) if levels else rng.random(rows)
    sd = {name: ratios.get(name, 1) ** (z - 0.5) for name in ("sigma", "error", "x")}
    x, s.scatter = sd["x"] * s.normal(), sd["sigma"]
    first, second = x + 0.6 * sd["error"] * rng.normal(size=(2, rows))
    s.measure(Replicates("w1", "w2"), w1=first, w2=some(rng, second, 0.4))
    s.data["y"] = outcome(s, 0.7 * x + Z_SLOPE * z)
    return Case("y ~ x * z", s.data, 0, s.options, "x:z", others=s.truth)


def two_noisy(rng: Rng) -> Case:
    s = Study(rng, 1000, {"Intercept": 2.0, "z": Z_SLOPE})
    z = s.data["z"] = s.normal()
    x = s.exposure()
    y = counts(s, 2 + 0.3 * x + Z_SLOPE * z)
    data = {"y": y, "x": rng.normal(x, 0.6), "z": rng.normal(z, 0.6)}
    options = s.options | {"errors": {name: Known(sd=0.6) for name in "xz"}}
    return Case("y ~ x + z", data, 0.3, options, others=s.truth)


def _of(
    design: Design, outcome: Outcome, rows: int, slope: float, level: float = 0.0
) -> Callable[[Rng], Case]:
    return partial(study, design=design, outcome=outcome, rows=rows, slope=slope, level=level)


_SKEWED, _NEGATIVE = partial(normal, shape="skewed"), partial(counts, family="negative_binomial")
_VALIDATED = partial(misclassified, validated=0.2)

VARIED: dict[str, Callable[[Rng], Case]] = {
    "overdispersed, 150 rows": _of(known, counts, 150, 0.3, 2),
    "overdispersed, small counts": _of(known, partial(counts, dispersion=1.5), 2000, 0.5, -0.5),
    "overdispersed, counts of 1,000": _of(
        replicates, partial(counts, dispersion=0.05), 600, 0.1, 7
    ),
    "overdispersed, strong slope": _of(berkson, counts, 1000, 0.8, 1),
    "overdispersed, error bars": _of(bars, _NEGATIVE, 1000, 0.4, 1.5),
    "extra zeros, validation": _of(validation, partial(counts, zeros=0.4), 1500, 0.4, 1.5),
    "extra zeros, negative binomial": _of(known, partial(_NEGATIVE, zeros=0.3), 800, 0.4, 2),
    "underdispersed, replicates": _of(replicates, even_counts, 800, 0.5, 1.5),
    "extra-binomial, few trials": _of(known, partial(successes, most=8, concentration=4), 800, 0.7),
    "extra-binomial, 60 rows": _of(berkson, partial(successes, most=300), 60, 0.4, -1),
    "extra-binomial, rare": _of(
        replicates, partial(successes, most=200, concentration=60), 500, 0.5, -3.5
    ),
    "misclassified, skewed, 300 rows": _of(misclassified, _SKEWED, 300, 0.5),
    "misclassified, two humps": _of(
        partial(misclassified, odds=0), partial(normal, shape="two humps"), 1000, 0
    ),
    "misclassified, heavy, large effect": _of(_VALIDATED, partial(normal, shape="heavy"), 1000, 3),
    "misclassified, overdispersed": _of(_VALIDATED, counts, 1500, 0.5, 2.5),
    "interaction, sigma by 3": partial(interaction, rows=500, outcome=normal, levels=2, sigma=3),
    "interaction, sigma fans out": partial(
        interaction, rows=2000, outcome=normal, levels=0, sigma=3
    ),
    "interaction, errors, logistic": partial(
        interaction, rows=2000, outcome=yes_no, levels=2, error=2
    ),
    "interaction, x, counts": partial(interaction, rows=1000, outcome=counts, levels=0, x=2),
    "long bars, noisy, 200 rows": _of(bars, normal, 200, 1),
    "long bars, quiet outcome": _of(partial(bars, power=-1), normal, 2000, 1.5),
    "outlying errors, 5,000 rows": _of(partial(known, wild=0.05), normal, 5000, 1),
    "outlying errors, counts": _of(partial(known, sd=0.4, wild=0.05), counts, 2000, 0.2, 1),
    "replicates unequal, logistic": _of(partial(replicates, sds=(1, 0.5)), yes_no, 3000, 0.8, -1),
    "replicates unequal, three, Cox": _of(
        partial(replicates, sds=(0.5, 0.8, 1.1)), times, 1000, 0.6
    ),
    "replicates by visit": _of(visits, normal, 1000, 1),
    "noisy reference, logistic": _of(validation, yes_no, 3000, 0.7, -1),
    "noisy reference, 400 rows": _of(partial(validation, noise=0.4), normal, 400, 1),
    "recall bias, differential=True": _of(
        partial(validation, noise=0, recall=0.5), yes_no, 2000, 0.4, -1
    ),
    "recall bias, binary, an effect": _of(partial(_VALIDATED, recall=0.1), yes_no, 3000, 0.7, -1),
    "person-time, common events": _of(replicates, person_time, 1500, 0.6, -2.5),
    "person-time, misclassified": _of(misclassified, person_time, 3000, 0.7, -3.5),
    "Cox, steep, 60 rows": _of(partial(known, sd=0.4), partial(times, power=5), 60, 0.7, -3),
    "Cox, eight visits, late entry": _of(
        known, partial(times, power=1, ticks=8, late=True), 1500, 0.8, -0.5
    ),
    "100 small levels": _of(known, partial(yes_no, levels=100), 400, 0.7),
    "30 levels that differ much": _of(exact, partial(yes_no, levels=30, level_sd=1.5), 300, 1),
    "long-tailed column, Cox": _of(partial(exact, log_sd=2), times, 500, -1),
    "long-tailed column, Cox, harmful": _of(partial(exact, log_sd=1.5), times, 500, 0.3, -1),
    "limits on 80%, replicates": _of(replicates, limits, 600, 1),
}

# Made to break the remedies.
HOSTILE: dict[str, Callable[[Rng], Case]] = {
    "validated where y is high": _of(
        partial(chosen_by, design=partial(misclassified, validated=1), column="x", by="y"),
        normal,
        2000,
        1,
    ),
    "counts read again at their ends": _of(
        partial(chosen_by, design=partial(replicates, share=1), column="w1", by="ends"),
        partial(counts, dispersion=0.2),
        2000,
        0.5,
        1,
    ),
    "read again after a high reading": _of(
        partial(chosen_by, design=partial(replicates, share=1), column="w1", by="w0"),
        counts,
        2000,
        0.3,
        2,
    ),
    "bars that follow the outcome": _of(bars_by_outcome, normal, 1000, 1),
    "exact x, a fan of residuals": _of(exact, partial(normal, shape="fan"), 500, 1),
    "exact x, overdispersed": _of(exact, counts, 500, 0.4, 3),
    "no scatter, bars 7 times too small": _of(partial(known, sd=0.15), no_scatter, 25, 1),
    "two noisy covariates, overdispersed": two_noisy,
    "three spreads change at once": partial(
        interaction, rows=1500, outcome=normal, levels=3, sigma=2, error=0.5, x=1.5
    ),
    "misclassified, extra-binomial": _of(misclassified, successes, 600, 0.3, -0.5),
    "misclassified, Cox, three visits": _of(
        _VALIDATED, partial(times, power=1, ticks=3), 1500, 0.8, -0.5
    ),
}
