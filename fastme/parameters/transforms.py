"""A model's parameters: each parameter's name, transform, prior and units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastme.exceptions import InputError, suggest
from fastme.parameters.priors import Prior, read_prior
from fastme.parameters.tape import (
    Expr,
    Tape,
    Value,
    dot,
    eliminate,
    exp,
    log,
    maximum,
    softplus,
    sqrt,
    total,
)

MAX_PARAMETERS = 2000
PROBIT = 8 / math.pi  # the squared slope of logit(cdf(u)) at 0
HALF_NORMAL = Prior("halfnorm")
UNIFORM = Prior("uniform")


@dataclass(eq=False)
class Parameter:
    """A parameter on the inner scale. The user sees origin + unit * value + correction."""

    name: str
    kind: str
    sampled: Value  # what the coordinate maps to, before any call of `move`
    value: Value
    default: Prior  # on the inner scale
    unit: float = 1.0
    origin: float = 0.0
    correction: Value = 0.0  # undoes the centring of columns; the default prior doesn't see it
    log_stretch: Value = 0.0  # of `value` against `sampled`
    component: int | None = None  # of a mixture, whose components share a name and a prior
    default_words: str = "{}"
    is_relative: bool = False  # its default prior is on `sampled`, a departure from another

    @property
    def reported(self) -> Value:
        return self.origin + self.unit * self.value + self.correction

    @property
    def label(self) -> str:
        return self.name if self.component is None else f"{self.name} [{self.component + 1}]"

    def move(self, value: Value, log_stretch: Value = 0.0) -> None:
        """Change variables: the model gets `value`, at this cost in log Jacobian."""
        self.value, self.log_stretch = value, self.log_stretch + log_stretch


@dataclass(frozen=True)
class Covariance:
    """Standard deviations, and a correlation for each pair (j, k) with j > k."""

    sds: list[Parameter]
    correlations: dict[tuple[int, int], Parameter]

    def matrix(self) -> list[list[Value]]:
        return [
            [a.value * b.value * r for b, r in zip(self.sds, row, strict=True)]
            for a, row in zip(self.sds, self.correlation_matrix("value"), strict=True)
        ]

    def correlation_matrix(self, stage: str) -> list[list[Value]]:
        matrix: list[list[Value]] = [[1.0] * len(self.sds) for _ in self.sds]
        for (j, k), parameter in self.correlations.items():
            matrix[j][k] = matrix[k][j] = getattr(parameter, stage)
        return matrix


class Parameters:
    """Collects a model's parameters, each with one unconstrained coordinate."""

    def __init__(self, priors: Mapping[str, Any] | None, reserved: Sequence[str] = ()) -> None:
        if priors is not None and not isinstance(priors, Mapping):
            raise InputError('priors must be a dict, such as {"x": scipy.stats.norm(0, 1)}.')
        self.tape = Tape()
        self.declared: list[Parameter] = []
        self.start: list[float] = []
        self.log_jacobian: Value = 0.0
        self.defaults_on_sampled = False
        self.allowances: list[str] = []  # for the printout: what the parameters allow for
        self.derived: list[tuple[str, Value]] = []  # to report beside them, in the data's units
        self.joint: dict[str, str] = {}  # in words, the priors that some of those share
        # A coefficient's name to a factor on its coordinate's distance from its place in `centre`.
        self.stretches: dict[str, Value] = {}
        self.centre = np.empty(0)
        self.plain: dict[int, Value] = {}  # by coordinate: coefficients, and the logs of scales
        self._given = dict(priors or {})
        self._reserved = set(reserved)
        self._covariances: list[Covariance] = []

    def unique(self, name: str) -> str:
        """`name`, with underscores added if one of the formula's terms has it."""
        return self.unique(name + "_") if name in self._reserved else name

    def has_prior(self, name: str) -> bool:
        """Whether the user gave it one."""
        return name in self._given

    def coordinate(self, start: float) -> Expr:
        if len(self.start) >= MAX_PARAMETERS:
            raise InputError(
                f"The model has more than {MAX_PARAMETERS} parameters, which is the limit. Each "
                "noisy covariate has one for every exact column: use fewer of either."
            )
        self.start.append(start)
        return self.tape.coordinate()

    def add(self, name: str, kind: str, value: Value, default: Prior, **fields: Any) -> Parameter:
        self.declared.append(Parameter(name, kind, value, value, default, **fields))
        return self.declared[-1]

    def real(self, name: str, default: Prior, start: float = 0.0, **fields: Any) -> Parameter:
        place = len(self.start)
        value: Value = self.coordinate(self.centre[place] if len(self.centre) else start)
        if (stretch := self.stretches.get(name)) is not None:
            value = (value - self.centre[place]) * stretch + self.centre[place]
            self.log_jacobian += log(stretch)
        self.plain[place] = value
        return self.add(name, "coefficient", value, default, **fields)

    def positive(
        self, name: str, start: float = 1.0, default: Prior = HALF_NORMAL, **fields: Any
    ) -> Parameter:
        u = self.coordinate(math.log(start))
        self.log_jacobian += u
        self.plain[len(self.start) - 1] = u
        return self.add(self.unique(name), "scale", exp(u), default, **fields)

    def vanishing(
        self, name: str, start: float, resolution: float, default: Prior, **fields: Any
    ) -> Parameter:
        """A positive parameter that may be too small for the data to tell from 0.

        Its log would have a long tail below the `resolution`, so the coordinate squeezes that.
        """
        u = self.coordinate(math.log(1 + start / resolution))
        squeeze = exp(-u)
        self.log_jacobian += u - squeeze + softplus(-u)
        return self.add(
            self.unique(name), "scale", resolution * exp(u - squeeze), default, **fields
        )

    def between_clusters(self, start: float, error: float, count: int) -> Value:
        """The sd of `count` effects, each of which the data give to within about `error`.

        They fix log(1 + sd^2 / error^2) to about sqrt(2 / count), which is the coordinate's unit.
        Near an sd of 0, it squeezes what would be a long tail.
        """
        width = math.sqrt(2 / count)
        u = self.coordinate(math.log1p((start / error) ** 2) / width)
        squeeze = exp(-u)
        inner: Any = u - squeeze
        size = width * softplus(maximum(inner, -30.0))  # type: ignore[arg-type]
        sd = error * sqrt(size * (exp(size + 1e-7) - 1) / (size + 1e-7))  # expm1, which it lacks
        self.log_jacobian += size - softplus(-inner) + softplus(-u) - log(sd)
        return sd

    def departure(
        self, name: str, kind: str, default: Prior, is_well_fixed: bool = False, **fields: Any
    ) -> Parameter:
        """A difference from another parameter that is probably slight, and may be large.

        The default prior is on the difference. `move` it to the value that users see. Unless the
        data fix it well, the coordinate shortens that prior's long tails.
        """
        difference: Value = self.coordinate(0.0)
        if not is_well_fixed:
            growth = exp(difference)
            self.log_jacobian += log(growth + 1 / growth)
            difference = default.scale * (growth - 1 / growth) / 2
        return self.add(name, kind, difference, default, is_relative=True, **fields)

    def between(self, low: Value, high: Value, start: float = 0.5) -> Value:
        """A value inside the bounds, starting at the fraction `start` of the way."""
        return self._from_logit(self.coordinate(math.log(start / (1 - start))), low, high)

    def flat_between(self, low: Value, high: Value) -> Value:
        """The same, for a value that stays near uniform. Its coordinate is then near normal.

        A plain logit would have tails too heavy for the independence sampler.
        """
        u = self.coordinate(0.0)
        stretch = sqrt(PROBIT + u * u / 4)
        self.log_jacobian += log((PROBIT + u * u / 2) / stretch)
        return self._from_logit(u * stretch, low, high)

    def _from_logit(self, logit: Any, low: Value, high: Value) -> Value:
        log_fraction = -softplus(-logit)
        self.log_jacobian += 2 * log_fraction - logit + log(high - low)
        return low + (high - low) * exp(log_fraction)

    def support(self, name: str, default: Prior) -> tuple[float, float]:
        """The ends of the prior of a proportion."""
        prior = self._given_prior(name, "proportion") or default
        return prior.loc, prior.loc + prior.scale

    def proportion(self, name: str, default: Prior = UNIFORM, start: float = 0.5) -> Parameter:
        value = self.between(*self.support(name, default), start)
        return self.add(name, "proportion", value, default)

    def log_weights(
        self, count: int, concentration: float, lead: float = 0.0, start: Sequence[float] = ()
    ) -> list[Value]:
        """The logs of shares, with a Dirichlet prior. The first has `lead` more concentration."""
        odds = [share / start[0] for share in start[1:]] or [1.0] * (count - 1)
        logits: list[Value] = [0.0, *(self.coordinate(math.log(ratio)) for ratio in odds)]
        log_total = log(total(map(exp, logits)))
        logs = [logit - log_total for logit in logits]
        self.log_jacobian += concentration * total(logs) + lead * logs[0]
        return logs

    def covariance(
        self, sds: list[Parameter], names: Mapping[tuple[int, int], str], **fields: Any
    ) -> Covariance:
        """Add correlations to `sds`. Their Cholesky factor has rows (sinh u, 1), normalised."""
        rows: list[list[Value]] = [[1.0]]
        correlations = {}
        for j in range(1, len(sds)):
            growths = [exp(self.coordinate(0.0)) for _ in range(j)]
            free = [(g - 1 / g) / 2 for g in growths]
            length = sqrt(1 + dot(free, free))
            rows.append([entry / length for entry in (*free, 1.0)])
            self.log_jacobian += total(log(g + 1 / g) for g in growths)
            self.log_jacobian -= (len(sds) + 1) * log(length)
            for k in range(j):
                value = dot(rows[j][: k + 1], rows[k])
                correlations[j, k] = self.add(
                    names[j, k], "correlation", value, UNIFORM, default_words="LKJ(2)", **fields
                )
        return self.add_covariance(sds, correlations)

    def add_covariance(
        self, sds: list[Parameter], correlations: dict[tuple[int, int], Parameter]
    ) -> Covariance:
        """Give the correlations their default prior, which is joint."""
        self._covariances.append(Covariance(sds, correlations))
        return self._covariances[-1]

    def log_prior(self) -> Value:
        """The log density of the coordinates, up to a constant."""
        names = [parameter.name for parameter in self.declared]
        for name in self._given:
            if name not in names:
                raise InputError(
                    f"priors has {name!r}, which is no parameter. {suggest(name, names)}"
                )
        terms = [self.log_jacobian]
        for p in self.declared:
            if given := self._given_prior(p.name, p.kind):
                terms += [given.log_density(p.reported), p.log_stretch]
            elif self.defaults_on_sampled or p.is_relative:
                terms.append(p.default.log_density(p.sampled))
            else:
                terms += [p.default.log_density(p.value), p.log_stretch]
        for covariance in self._covariances:
            if not any(p.name in self._given for p in covariance.correlations.values()):
                stage = "sampled" if self.defaults_on_sampled else "value"
                terms += map(log, eliminate(covariance.correlation_matrix(stage))[1])
        return total(terms)

    def words(self, p: Parameter) -> str:
        """The parameter's prior, in the data's units."""
        if given := self._given_prior(p.name, p.kind):
            return str(given)
        if p.is_relative:
            return p.default_words.format(p.default)
        words = p.default_words.format(p.default.in_units(p.origin, p.unit))
        is_moved = self.defaults_on_sampled and p.value is not p.sampled
        return words + ", before the correction for error" * is_moved

    def _given_prior(self, name: str, kind: str) -> Prior | None:
        return read_prior(name, kind, self._given[name]) if name in self._given else None
