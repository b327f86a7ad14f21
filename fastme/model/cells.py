"""Groups of rows that are alike in everything that a spread may follow.

A noisy slope is learnt partly from spreads. So they may follow its partners in interactions, and
the outcome's may follow how well a row was measured. Within a cell each is constant, which keeps
the cheap kinds of segment.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fastme.data.table import distinct
from fastme.model.basis import Basis
from fastme.model.dataset import Dataset
from fastme.model.rough import Groundwork
from fastme.numerics.evidence import VERY_CLEAR
from fastme.numerics.least_squares import residual_root
from fastme.numerics.rows import some_rows

ENOUGH_ROWS = 30_000  # to place the cuts by
MOST_CELLS, ROWS_PER_CELL = 256, 16
COARSENESS = 1.5  # over the root of the rows: the share of a feature's variance left within cells
TIE = 1e-9  # so that rounding, and so the order of the rows, decides no cut
FURTHEST = 4.0  # sds, beyond which a spread stops following a column
# Of the normal priors on a log sd: between two levels, and per sd of anything else.
STEP_WIDTH, SLOPE_WIDTH = 0.5, 0.25
IMPRECISION = "imprecision"


@dataclass(frozen=True)
class Feature:
    name: str
    unit: float = 1.0  # in the data, of one unit inside
    partner: int | None = None  # its place in the basis's keys; None if it is about precision
    is_step: bool = False  # it takes two values
    width: float = SLOPE_WIDTH


@dataclass(frozen=True)
class Cells:
    """The leaves of a tree. Each cut moves the rows of a cell above a value to the next new one."""

    features: list[Feature] = field(default_factory=list)
    ranks: np.ndarray | None = None  # imprecisions, over their standardised ranks
    cuts: list[tuple[int, int, float]] = field(default_factory=list)  # cell, feature, value
    values: np.ndarray = field(default_factory=lambda: np.empty((0, 1)))  # (feature, cell): means
    shares: np.ndarray = field(default_factory=lambda: np.ones(1))

    def codes(self, dataset: Dataset, basis: Basis) -> np.ndarray:
        if not self.cuts:
            return np.broadcast_to(0, dataset.rows)
        return self.place(self.read(dataset, basis))

    def read(self, dataset: Dataset, basis: Basis) -> list[np.ndarray]:
        """Each feature's values, on the inner scale."""
        partners = [f.partner for f in self.features if f.partner is not None]
        found = [dataset.measurement.as_recorded(z) for z in basis.some(dataset, partners)]
        precision = _precision(dataset)
        if self.ranks is not None:
            precision[IMPRECISION] = np.interp(precision[IMPRECISION], *self.ranks)
        found += [precision[f.name] for f in self.features[len(partners) :]]
        pairs = zip(self.features, found, strict=True)
        return [v if f.is_step else np.clip(v, -FURTHEST, FURTHEST) for f, v in pairs]

    def place(self, values: list[np.ndarray]) -> np.ndarray:
        members, codes = [np.arange(len(values[0]))], np.empty(len(values[0]), np.uint16)
        for cell, feature, value in self.cuts:
            is_above = values[feature][members[cell]] > value
            members.append(members[cell][is_above])
            members[cell] = members[cell][~is_above]
        for cell, rows in enumerate(members):
            codes[rows] = cell
        return codes


def find_cells(ground: Groundwork) -> tuple[Cells, np.ndarray]:
    """The cells, and that of each row."""
    dataset, basis = ground.dataset, ground.basis
    whole = Cells(), np.broadcast_to(0, dataset.rows)
    if not dataset.robust:
        return whole
    is_free = dataset.family.has_free_spread(dataset.y)
    features, ranks = [], None
    slopes = ground.slopes if is_free else ground.slopes[:, : len(dataset.measurement.classical)]
    for j in np.flatnonzero(slopes[..., 1:].any(axis=(0, 1))).tolist():
        features.append(_feature(basis.names[j], ground.recorded[j + 1], basis.sds[j], j))
    for name, values in _precision(dataset).items() if is_free else ():
        if name != IMPRECISION:
            features += [_feature(name, values)] if np.ptp(values) else []
        elif (ranks := _ranks(values)) is not None:
            is_safe = not _follows_outcome(ground, np.interp(values, *ranks))
            features += [Feature(name, is_step=ranks.shape[1] == 2)] if is_safe else []
    if not features:
        return whole
    cells = Cells(features, ranks)
    found = cells.read(dataset, basis)
    cells = replace(cells, cuts=_cuts(features, found))
    codes = cells.place(found)
    counts = np.bincount(codes)
    means = np.array([np.bincount(codes, values) / counts for values in found])
    return replace(cells, values=means, shares=counts / len(codes)), codes


def _feature(
    name: str, values: np.ndarray, unit: float = 1.0, partner: int | None = None
) -> Feature:
    ends = distinct(values, 2)
    if ends is None or len(ends) < 2:
        return Feature(name, unit, partner)
    return Feature(name, unit, partner, True, STEP_WIDTH / float(np.ptp(ends)))


def _precision(dataset: Dataset) -> dict[str, np.ndarray]:
    """What the variance of the true values given the measurements rises or falls with.

    Not the number of readings, nor whether a row was validated: those may have been chosen by the
    outcome, and a spread that followed them would then bias the slopes.
    """
    measurement, total = dataset.measurement, np.zeros(dataset.rows)
    for x in measurement.latents:
        error = measurement.covariance(x.name) / x.scale**2
        total += error / (1 + error)
    found = {IMPRECISION: total}
    if (summed := dataset.summed) and not (x := measurement.latents[summed.latent]).proxy:
        # A spread that changed along the covariate would pass for a change in its slope.
        found[f"{x.name} read"] = np.nan_to_num(summed.place(x.naive)).clip(-FURTHEST, FURTHEST)
    if variable := measurement.discrete:
        for level, label in variable.labels.items():
            found[f"{label} recorded"] = 1.0 * (variable.record == level)
    return found


def _follows_outcome(ground: Groundwork, values: np.ndarray) -> bool:
    """Given the measurements. Error bars that do can't be conditioned on."""
    dataset, filled = ground.dataset, [exposure.filled for exposure in ground.exposures]
    rows = some_rows(dataset.rows, ENOUGH_ROWS)
    a, b = residual_root([values, dataset.y.values], [*ground.recorded, *filled], rows).T
    return bool(len(rows) * (a @ b) ** 2 > VERY_CLEAR**2 * (a @ a) * (b @ b))


def _ranks(values: np.ndarray) -> np.ndarray | None:
    points, counts = np.unique(values[some_rows(len(values), ENOUGH_ROWS)], return_counts=True)
    if len(points) < 2:
        return None
    shares = counts / counts.sum()
    ranks = np.cumsum(shares) - shares / 2 - 0.5
    return np.array([points, ranks / math.sqrt(shares @ ranks**2)])


def _cuts(features: list[Feature], values: list[np.ndarray]) -> list[tuple[int, int, float]]:
    """Cut at a mean where most variance is left: first until steps are exact, then until fine."""
    rows, is_step = len(values[0]), np.array([f.is_step for f in features])
    sample = some_rows(rows, ENOUGH_ROWS)
    members = [np.array([column[sample] for column in values])]
    allowed = np.where(is_step, 1e-9, COARSENESS / math.sqrt(rows)) * members[0].shape[1]

    def left(part: np.ndarray) -> np.ndarray:
        return part.var(axis=1) * part.shape[1] / allowed

    most = min(max(rows // ROWS_PER_CELL, 2 + 2 * int(is_step.sum())), MOST_CELLS)
    excess, cuts = np.zeros((most, len(features))), []
    excess[0] = left(members[0])
    while len(members) < most and (excess.sum(axis=0) > 1).any():
        wanted = excess * (excess.sum(axis=0) > 1)
        cell, feature = divmod(int(np.argmax(wanted > wanted.max() * (1 - TIE))), len(features))
        part = members[cell]
        cuts.append((cell, feature, float(part[feature].mean()) + TIE))
        is_above = part[feature] > cuts[-1][2]
        members[cell] = part[:, ~is_above]
        members.append(part[:, is_above])
        excess[cell], excess[len(cuts)] = left(members[cell]), left(members[-1])
    return cuts
