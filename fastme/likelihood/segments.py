"""Sort rows into segments that share a pattern, and lay each out for its quickest path."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastme.data.table import distinct
from fastme.errors.base import Reliability, Replicates
from fastme.likelihood.layout import Segment, Term, padded
from fastme.model.dataset import Design
from fastme.model.strata import combine
from fastme.numerics.least_squares import Indexable, Scaled, triangular_factor

FEW_VALUES = 8  # error bars with no more distinct values than this group the rows


@dataclass(frozen=True)
class Slots:
    """Where the program leaves what a segment needs."""

    zero: int
    means: list[int]  # [component]
    covariances: list[list[int]]  # [component][stratum]
    errors: np.ndarray  # (latent, latent): the error covariance within a visit
    shifts: list[int]  # of each latent's first reading
    log_weights: dict[tuple[int, int, int, int], int]  # component, truth, record or -1, outcome


class Sorter:
    """The design's rows on the inner scale, and the segments that they fall into."""

    def __init__(
        self,
        design: Design,
        z: list[np.ndarray],
        strata: np.ndarray,
        slots: Slots,
        outcome_scale: float,
    ) -> None:
        self.design, self.z, self.strata, self.slots = design, z, strata, slots
        measurement = design.measurement
        latents = measurement.classical
        self.readings = [
            Scaled(values, x.centre, x.scale) for x in latents for values in x.readings
        ]
        self.latent = np.array([k for k, x in enumerate(latents) for _ in x.readings], np.intc)
        visit = np.array([r for x in latents for r in range(len(x.readings))], np.intc)
        self.shift = np.array(slots.shifts, np.intc)[self.latent] + visit
        within = slots.errors[np.ix_(self.latent, self.latent)]
        self.error = np.where(visit == visit[:, None], within, slots.zero).astype(np.intc)
        self.has_error_parameter = any(
            isinstance(x.design, Replicates | Reliability) for x in latents
        )
        varying = {pair for pair, slope in design.columns.slopes.items() if slope.ndim}
        self.shared_slopes = varying <= set(design.columns.splitters)
        self._index_known(outcome_scale)

    def _index_known(self, outcome_scale: float) -> None:
        """List the known covariances, ending with a 0, and find each pair's place in the list."""
        measurement, rows = self.design.measurement, self.design.rows
        outcome = [measurement.noisy_outcome] if measurement.noisy_outcome else []
        scales = {x.name: x.scale for x in measurement.latents} | dict.fromkeys(
            outcome, outcome_scale
        )
        self.known = [
            Scaled(np.broadcast_to(values, rows), 0, scales[min(pair)] * scales[max(pair)])
            for pair, values in measurement.known.items()
        ] + [Scaled(np.broadcast_to(0.0, rows), 0, 1)]
        self.by_row = {
            i: values for i, values in enumerate(measurement.known.values()) if values.ndim
        }
        self.is_grouped = all(distinct(v, FEW_VALUES) is not None for v in self.by_row.values())
        places = {pair: i for i, pair in enumerate(measurement.known)}

        def place(*names: str) -> int:
            return places.get(frozenset(names), len(places))

        names = [measurement.classical[k].name for k in self.latent]
        self.among = np.array([place(a, b) for a in names for b in names], int).reshape(
            self.error.shape
        )
        self.with_outcome = np.array([place(a, *outcome or [""]) for a in names], int)
        self.of_extras = np.array(
            [place(a) for a in (*(x.name for x in measurement.berkson), *outcome)], int
        )

    def groups(self) -> list[np.ndarray]:
        """The rows of each segment."""
        outcome, binary = self.design.outcome, self.design.measurement.binary
        keys = [np.isnan(reading.values) for reading in self.readings]
        if self.design.columns.splitters:
            keys += list(self.strata)
        if self.is_grouped:
            keys += self.by_row.values()
        if outcome and outcome.kernel_of_row is not None:
            keys.append(outcome.kernel_of_row)
        if binary:
            keys += [binary.truth, binary.record]
            keys += [outcome.values] if outcome and binary.design.differential else []
        keys = [key for key in keys if (key != key[0]).any()]
        if not keys:
            return [np.arange(self.design.rows)]
        codes = combine(keys)
        order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
        return np.split(order, np.cumsum(np.bincount(codes))[:-1])

    def log_constant(self) -> float:
        """What the kernel leaves out of the log likelihood in the data's units."""
        constant = float(np.broadcast_to(self.design.y.constant, self.design.rows).sum())
        for x in self.design.measurement.classical:
            count = int(np.count_nonzero(~np.isnan(x.readings)))
            constant -= count * math.log(x.scale * math.sqrt(2 * math.pi))
        return constant

    def quickest(self, rows: np.ndarray) -> list[Segment]:
        """Segments whose summed log likelihood is that of the rows."""
        segment, columns = self._plan(rows)
        is_simple = len(segment.terms) == 1 and not segment.terms[0].sign
        if not (is_simple and segment.shared_slopes):
            return [_filled(segment, columns, rows)]
        is_normal = segment.family == "gaussian"
        if not segment.shared_errors:
            has_one_reading = len(self.design.measurement.classical) == len(segment.latent) == 1
            is_line = is_normal and has_one_reading and len(self.of_extras) <= 1
            return [_filled(replace(segment, kind="line") if is_line else segment, columns, rows)]
        if len(rows) <= len(segment.latent):  # splitting would invert S twice, for no gain
            return [_filled(segment, columns, rows)]
        if is_normal:
            return [_compressed(segment, columns[0], rows)]
        # A folded segment leaves the readings' density to their cross-products.
        folded = replace(_filled(segment, columns, rows), kind="folded")
        if not len(segment.latent):
            return [folded]
        width = len(self.z) + len(segment.latent)
        return [folded, _compressed(replace(segment, family=None), columns[0][:width], rows)]

    def row_by_row(self, rows: np.ndarray) -> Segment:
        """One segment that keeps the rows apart, as `describe` needs."""
        return _filled(*self._plan(rows), rows)

    def _plan(self, rows: np.ndarray) -> tuple[Segment, list[list[Indexable]]]:
        """A segment whose terms have no data yet, and the whole columns of each term."""
        first, slots, outcome = rows[0], self.slots, self.design.outcome
        present = np.flatnonzero(
            [not math.isnan(reading.values[first]) for reading in self.readings]
        )
        pairs = np.ix_(present, present)
        shared: list[Indexable] = [self.readings[j] for j in present]
        shared += list(outcome.columns) if outcome else []
        places = np.concatenate(
            [self.among[pairs].ravel(), self.with_outcome[present], self.of_extras]
        )
        known_value = np.array([known[first] for known in self.known])[places]
        known_column = np.empty(0, np.intc)
        shared_errors = self.is_grouped or self.by_row.keys().isdisjoint(places.tolist())
        if not shared_errors:
            used, columns_used = np.unique(places, return_inverse=True)
            known_column = (len(self.z) + len(shared) + columns_used).astype(np.intc)
            shared += [self.known[i] for i in used]
        has_error = self.has_error_parameter or not shared_errors or known_value.any()

        terms = []
        columns: list[list[Indexable]] = []
        for version, component, log_weight, sign in self._terms(first):
            z = [column[version] for column in self.z]
            covariance = slots.covariances[component][self.strata[version, first]]
            anchor = np.array([column[first] for column in z])
            terms.append(
                Term(np.empty((0, 0)), anchor, slots.means[component], covariance, log_weight, sign)
            )
            columns.append([*z, *shared])
        kernel = 0 if not outcome or outcome.kernel_of_row is None else outcome.kernel_of_row[first]
        segment = Segment(
            rows=len(rows),
            terms=terms,
            family=outcome.kernels[kernel] if outcome else None,
            latent=self.latent[present],
            shift=self.shift[present],
            error=self.error[pairs].ravel(),
            known_column=known_column,
            known_value=known_value,
            crossed=bool((self.with_outcome[present] < len(self.known) - 1).any()),
            shared_errors=shared_errors,
            shared_slopes=self.shared_slopes,
            exact=not has_error and len(present) == len(self.design.measurement.classical),
        )
        return segment, columns

    def _terms(self, row: int) -> list[tuple[int, int, int, float]]:
        """The version, component, log weight and sign of each of a row's terms."""
        binary, outcome = self.design.measurement.binary, self.design.outcome
        versions, record, group = [0], -1, 0
        if binary:
            versions = [0, 1] if np.isnan(binary.truth[row]) else [int(binary.truth[row])]
            record = -1 if np.isnan(binary.record[row]) else int(binary.record[row])
            group = int(outcome.values[row]) if outcome and binary.design.differential else 0
        return [
            (v, c, self.slots.log_weights[c, v, record, group], 2.0 * v - 1 if binary else 0.0)
            for v in versions
            for c in range(len(self.slots.means))
        ]


def _filled(segment: Segment, columns: list[list[Indexable]], rows: np.ndarray) -> Segment:
    terms, data = [], {}
    for term, own in zip(segment.terms, columns, strict=True):
        if term.sign not in data:  # a mixture's components share their data
            data[term.sign] = padded(own, rows)
        terms.append(replace(term, data=data[term.sign]))
    return replace(segment, terms=terms)


def _compressed(segment: Segment, columns: list[Indexable], rows: np.ndarray) -> Segment:
    """Every normal density needs only cross-products, which their triangular factor has too."""
    factor = triangular_factor(columns, rows)
    segment = replace(segment, rows=len(factor), mass=len(rows) / len(factor))
    return _filled(segment, [[*factor.T]], np.arange(len(factor)))
