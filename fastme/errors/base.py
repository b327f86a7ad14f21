"""The ways to say how a variable was measured: the values of `errors=`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeGuard

from fastme.data.formula import Formula
from fastme.exceptions import InputError
from fastme.parameters.priors import is_distribution

MAX_READINGS = 64


class ErrorDesign:
    """How one variable, or a group of them, was measured."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, besides those that its key names."""
        names = []
        for value in vars(self).values():
            items = value if isinstance(value, tuple | list) else [value]
            names += [item for item in items if isinstance(item, str)]
        return tuple(names)


@dataclass(frozen=True, eq=False, kw_only=True)
class Known(ErrorDesign):
    """The variable's column holds a measurement whose error is known.

    Give one of `sd`, `var` and `cov`. An error of 0 means exact, so `Known(sd=0)` on a column
    with gaps models the missing values. The key may be a Gaussian outcome.

    Parameters
    ----------
    sd, var : number, column name or array
        For all rows or for each. Under a tuple of variables, a tuple with one for each.
    corr : number or column name
        The correlation of the errors of a pair of variables.
    cov : array
        The covariance of the errors of q variables: (q, q), or (n, q, q) for each row.

    Examples
    --------
    >>> errors = {"x": Known(sd="x_err"), ("a", "b"): Known(sd=(0.3, 0.2), corr=0.5)}
    """

    sd: Any = None
    var: Any = None
    cov: Any = None
    corr: Any = None

    def __post_init__(self) -> None:
        if sum(size is not None for size in (self.sd, self.var, self.cov)) != 1:
            raise InputError("Known takes exactly one of sd=, var= and cov=.")
        if self.cov is not None and self.corr is not None:
            raise InputError("Known(cov=...) already holds the correlation: leave corr= out.")


@dataclass(frozen=True, init=False)
class Replicates(ErrorDesign):
    """Repeated readings, any of them missing, from which the error variance is estimated.

    Where several variables have replicates, their r-th readings count as one visit, and the
    correlation of their errors is estimated.

    Parameters
    ----------
    *readings : str
        Two or more columns. The first sets the level of the true value.
    shift : bool
        Whether each later reading has its own mean shift.

    Examples
    --------
    >>> errors = {"sbp": Replicates("sbp1", "sbp2")}
    """

    readings: tuple[str, ...]
    shift: bool

    def __init__(self, *readings: str, shift: bool = True) -> None:
        if not all(isinstance(reading, str) for reading in readings):
            raise InputError('Replicates takes column names, one by one: Replicates("w1", "w2").')
        if len(set(readings)) < max(len(readings), 2):
            raise InputError(
                f"Replicates{readings} needs two or more different columns. For a single "
                "reading, use Known or Reliability."
            )
        object.__setattr__(self, "readings", readings)
        object.__setattr__(self, "shift", shift)


@dataclass(frozen=True)
class Reliability(ErrorDesign):
    """The error variance is (1 - reliability) times the sample variance of the variable's column.

    Parameters
    ----------
    value : float
        A known reliability, above 0 and at most 1.
    between : (float, float)
        Or a range, on which it is uniform unless `priors` has "reliability(name)". The part of
        the range that is below what the data allow gets no weight.

    Examples
    --------
    >>> errors = {"a": Reliability(0.7), "b": Reliability(between=(0.5, 0.9))}
    """

    value: float | None = None
    between: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        ends = self.between
        if (self.value is None) == (ends is None):
            raise InputError("Write Reliability(0.7), or Reliability(between=(0.5, 0.9)).")
        if ends is None and not _is_rate(self.value):
            raise InputError(
                f"A reliability is a number above 0 and at most 1, not {self.value!r}. For a "
                "range, write Reliability(between=(low, high))."
            )
        if ends is not None and not _is_range(ends):
            raise InputError(
                f"between must be (low, high) with 0 <= low < high <= 1, not {ends!r}."
            )

    @property
    def highest(self) -> float:
        return self.between[1] if self.between else float(self.value or 0)


@dataclass(frozen=True)
class Validation(ErrorDesign):
    """The variable's column holds the truth on some rows; `proxy` stands in for it on all.

    The truth is modelled by linear regression on the proxy and the exact covariates.

    Examples
    --------
    >>> errors = {"visceral_fat": Validation(proxy="waist")}
    """

    proxy: str

    def __post_init__(self) -> None:
        if not isinstance(self.proxy, str):
            raise InputError('Validation takes the name of one column: Validation(proxy="w").')


@dataclass(frozen=True, eq=False)
class Berkson(ErrorDesign):
    """The variable's column was assigned, and the truth scatters around it with a known `sd`.

    Parameters
    ----------
    sd : number, column name or array

    Examples
    --------
    >>> errors = {"dose": Berkson(sd=0.5)}
    """

    sd: Any


@dataclass(frozen=True, eq=False, kw_only=True)
class Misclassified(ErrorDesign):
    """A two-valued covariate that is sometimes wrong.

    The positive level is the label that plainly means yes ("exposed", "smoker", True); failing
    that, the later level of an ordered categorical, or the higher number.

    Parameters
    ----------
    sensitivity, specificity : float or frozen scipy.stats.beta
        Without a proxy, both are needed, and the variable's column holds the fallible record.
    proxy : str
        The column of fallible records, when the variable's own holds the truth on some rows.
        Rates that aren't given are learnt from those rows.
    differential : bool
        Give cases and controls their own rates. For a yes/no outcome.

    Examples
    --------
    >>> errors = {"smoker": Misclassified(sensitivity=0.9, specificity=0.95)}
    >>> errors = {"smoker": Misclassified(proxy="says_smoker", differential=True)}
    """

    sensitivity: Any = None
    specificity: Any = None
    proxy: str | None = None
    differential: bool = False

    def __post_init__(self) -> None:
        if not (self.proxy is None or isinstance(self.proxy, str)):
            raise InputError('Misclassified takes the name of one column as proxy="w".')
        rates = {"sensitivity": self.sensitivity, "specificity": self.specificity}
        for name, rate in rates.items():
            if rate is None and self.proxy is None:
                raise InputError(
                    f"Misclassified needs {name}=, or else proxy= with the truth on some rows."
                )
            if not (rate is None or is_distribution(rate) or _is_rate(rate)):
                raise InputError(
                    f"{name} must be above 0 and at most 1, or a scipy.stats.beta, not {rate!r}."
                )
        means = [r.mean() if is_distribution(r) else r for r in rates.values() if r is not None]
        if len(means) == 2 and sum(means) <= 1:
            raise InputError(
                "Sensitivity plus specificity must be above 1, or the record is no better than "
                "a coin toss. Check the rates, and which level is the positive one."
            )
        if self.differential and self.proxy is None:
            raise InputError(
                "differential=True needs proxy=, and rows with the truth among both cases and "
                "controls, to tell their rates apart."
            )

    def fixed(self, rate: str) -> float | None:
        """The "sensitivity" or "specificity", if it was given as a number."""
        value = getattr(self, rate)
        return float(value) if _is_number(value) else None


Errors = dict[tuple[str, ...], ErrorDesign]


def read_errors(errors: object, formula: Formula) -> Errors:
    """Check `errors=` against the formula."""
    if errors is None:
        return {}
    if not isinstance(errors, Mapping):
        raise InputError('errors must be a dict, such as {"x": fastme.Known(sd=0.3)}.')
    checked: Errors = {}
    seen: set[str] = set()
    for key, design in errors.items():
        names = key if isinstance(key, tuple) and key else (key,)
        _check_design(key, names, design)
        for name in names:
            _check_variable(name, design, formula)
            if name in seen:
                raise InputError(f"errors describes {name!r} twice. Keep one entry.")
            seen.add(name)
        checked[names] = design
    if sum(isinstance(design, Misclassified) for design in checked.values()) > 1:
        raise InputError("Only one covariate can be Misclassified. Treat the others as exact.")
    readings = sum(len(reading_columns(names, design)) for names, design in checked.items())
    if readings > MAX_READINGS:
        raise InputError(
            f"errors names {readings} readings a row, and the limit is {MAX_READINGS}. Average "
            "replicates in groups first."
        )
    return checked


def reading_columns(names: tuple[str, ...], design: ErrorDesign) -> tuple[str, ...]:
    """The columns that hold the measurements of an entry's variables."""
    return design.readings if isinstance(design, Replicates) else names


def _check_design(key: object, names: tuple[str, ...], design: object) -> None:
    if not isinstance(design, ErrorDesign):
        raise InputError(
            f"errors[{key!r}] must be a Known, Replicates, Reliability, Validation, Berkson or "
            f"Misclassified, such as fastme.Known(sd=0.3), not {type(design).__name__}."
        )
    if len(names) > 1 and not isinstance(design, Known):
        raise InputError(f"Only Known takes several variables. Give each of {key} its own entry.")


def _check_variable(name: str, design: ErrorDesign, formula: Formula) -> None:
    formula.check_can_be_noisy(name)
    outcome = formula.outcome_column
    if name == outcome and not isinstance(design, Known):
        raise InputError(
            f"The outcome {name!r} can have only a Known error. An error of one unknown size "
            "needs no entry: average any replicates, and sigma takes in the rest."
        )


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real)


def _is_rate(value: object) -> bool:
    return _is_number(value) and 0 < value <= 1


def _is_range(ends: object) -> bool:
    if not (isinstance(ends, Sequence) and len(ends) == 2 and all(map(_is_number, ends))):
        return False
    return 0 <= ends[0] < ends[1] <= 1
