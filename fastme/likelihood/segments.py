"""Sort rows into segments that share a pattern, each of the cheapest kind that serves."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastme.data.columns import Columns
from fastme.data.measurement import Measurement
from fastme.data.table import combine, distinct
from fastme.families import Outcome
from fastme.likelihood.cluster_layout import ClusterSlots
from fastme.likelihood.grid import Rule
from fastme.likelihood.layout import Segment, Term, padded, rows_in_block
from fastme.numerics.least_squares import Indexable, Scaled, triangular_factor

FEW_VALUES = 8  # error bars with no more distinct values than this group the rows


@dataclass(frozen=True)
class Slots:
    """Where the program leaves what a segment needs."""

    zero: int
    means: list[int]  # [component]
    covariances: list[list[list[int]]]  # [component][stratum][cell]
    errors: list[int]  # [cell]: the part of the readings' error covariance that isn't known
    shifts: list[int]  # [outcome, if it counts]: of every reading
    own: list[int]  # [cell]: the family's parameters
    own_given_truth: list[int]  # the same, for rows whose true covariates are known
    log_weights: dict[tuple[int, int, int, int], int]  # component, truth, record or -1, outcome
    has_error: list[bool]  # for each reading, whether its entry in `errors` isn't 0
    curves: int  # the first of eta's slots; this and the rest are as `Nodes` has them
    products: int
    shape: int
    given_node: dict[int, int]  # from each of `covariances` to that given the summed latent
    clusters: ClusterSlots | None

    def error(self, cell: int) -> np.ndarray:
        """(reading, reading)."""
        count = len(self.has_error)
        return self.errors[cell] + np.arange(count**2, dtype=np.intc).reshape(count, count)


class Sorter:
    """A dataset's rows on the inner scale, and the segments that they fall into."""

    rule: Rule | None = None  # of any nodes

    def __init__(
        self,
        measurement: Measurement,
        columns: Columns,
        outcome: Outcome | None,
        z: list[np.ndarray],
        strata: np.ndarray,
        cells: np.ndarray,
        slots: Slots,
        outcome_scale: float,
    ) -> None:
        self.measurement, self.outcome, self.rows = measurement, outcome, strata.shape[1]
        self.z, self.strata, self.slots, self.is_split = z, strata, slots, bool(columns.splitters)
        self.columns, self.cells, latents = columns, cells, measurement.classical
        self.readings = [Scaled(w, x.centre, x.scale) for x in latents for w in x.readings]
        self.latent = np.array([k for k, x in enumerate(latents) for _ in x.readings], np.intc)
        varying = {pair for pair, slope in columns.slopes.items() if slope.ndim}
        self.shared_slopes = {p for p in varying if not columns.is_curved(p[0])} <= {
            *columns.splitters
        }
        self._index_known(outcome_scale)

    def _index_known(self, outcome_scale: float) -> None:
        """List the known covariances, ending with a 0, and find each pair's place in the list."""
        measurement, rows = self.measurement, self.rows
        outcome = [measurement.noisy_outcome] if measurement.noisy_outcome else []
        scales = dict.fromkeys(outcome, outcome_scale)
        scales |= {x.name: x.scale for x in measurement.latents}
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
        among = np.array([place(a, b) for a in names for b in names], int)
        self.among = among.reshape(len(names), len(names))
        self.with_outcome = np.array([place(a, *outcome or [""]) for a in names], int)
        extras = [x.name for x in measurement.assigned] + outcome
        self.of_extras = np.array([place(a) for a in extras], int)

    def segments(self) -> Iterator[Segment]:
        """The cheapest whose summed log likelihood is that of all the rows."""
        return (segment for rows in self.groups() for segment in self._cheapest(rows))

    def groups(self) -> list[np.ndarray]:
        """The rows that can share a segment."""
        keys = [key for key in self._keys() if (key != key[0]).any()]
        return split_by(*keys) if keys else [np.arange(self.rows)]

    def blocks(self, points: int, wanted: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Each group's rows, or those that `wanted` marks, a few at a time, to describe."""
        for group in self.groups():
            if len(rows := group if wanted is None else group[wanted[group]]):
                step = rows_in_block(points, self.fan(rows))
                yield from (rows[start : start + step] for start in range(0, len(rows), step))

    def fan(self, rows: np.ndarray) -> int:
        """About what their segment's will be."""
        return len(self._terms(rows[0]))

    def _keys(self) -> list[np.ndarray]:
        outcome, discrete = self.outcome, self.measurement.discrete
        keys = [np.isnan(reading.values) for reading in self.readings]
        if self.is_split:
            keys += list(self.strata)
        if len(self.slots.own) > 1:
            keys.append(self.cells)
        if self.is_grouped:
            keys += self.by_row.values()
        if outcome and outcome.kernel_of_row is not None:
            keys.append(outcome.kernel_of_row)
        if discrete:
            keys += [discrete.truth, discrete.record]
        if outcome and self.measurement.depends_on_outcome:
            keys.append(outcome.values)
        return keys

    def log_constant(self) -> float:
        """What the kernel leaves out of the log likelihood in the data's units."""
        assert self.outcome
        constant = float(np.broadcast_to(self.outcome.log_normaliser, self.rows).sum())
        for x in self.measurement.classical:
            count = int(self.measurement.counted_once(x.name).latent(x.name).counts.sum())
            constant -= count * math.log(x.scale * math.sqrt(2 * math.pi))
        return constant

    def _cheapest(self, rows: np.ndarray) -> list[Segment]:
        if self.outcome and self.outcome.is_quicker_sorted:
            rows = rows[np.argsort(self.outcome.values[rows], kind="stable")]
        segment, columns = self._plan(rows)
        is_simple = len(segment.terms) == 1 and segment.terms[0].level < 0
        if not (is_simple and segment.shared_slopes):
            return [filled(segment, columns, rows)]
        is_normal = self.outcome is not None and self._kernel(rows[0]) == self.outcome.normal_kernel
        if not segment.shared_errors:
            has_one_reading = len(self.measurement.classical) == len(segment.latent) == 1
            is_line = is_normal and has_one_reading and len(self.of_extras) <= 1
            return [filled(replace(segment, kind="line") if is_line else segment, columns, rows)]
        if len(rows) <= len(segment.latent):  # splitting would invert S twice, for no gain
            return [filled(segment, columns, rows)]
        if is_normal:
            return [_compressed(segment, columns[0], rows)]
        # A folded segment leaves the readings' density to their cross-products.
        folded = replace(filled(segment, columns, rows), kind="folded")
        if not len(segment.latent):
            return [folded]
        width = len(self.z) + len(segment.latent)
        return [
            folded,
            _compressed(replace(segment, family=None, link=None), columns[0][:width], rows),
        ]

    def row_by_row(self, rows: np.ndarray) -> Segment:
        """One segment that keeps the rows apart, as `describe` needs."""
        return filled(*self._plan(rows), rows)

    def _plan(
        self, rows: np.ndarray, left_out: Sequence[int] = ()
    ) -> tuple[Segment, list[list[Indexable]]]:
        """A segment whose terms have no data yet, and the whole columns of each term.

        `left_out` lists readings to take as missing.
        """
        first, slots, outcome = rows[0], self.slots, self.outcome
        present = np.flatnonzero(
            [
                not (j in left_out or math.isnan(w.values[first]))
                for j, w in enumerate(self.readings)
            ]
        )
        pairs, cell = np.ix_(present, present), self.cells[first]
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
        has_error = any(slots.has_error) or not shared_errors or known_value.any()

        terms = []
        columns: list[list[Indexable]] = []
        for version, component, log_weight, level in self._terms(first):
            z = [column[version] for column in self.z]
            covariance = slots.covariances[component][self.strata[version, first]][cell]
            anchor = np.array([column[first] for column in z])
            mean = slots.means[component]
            terms.append(Term(np.empty((0, 0)), anchor, mean, covariance, log_weight, level))
            columns.append([*z, *shared])
        link = outcome.by_mean if outcome else None
        shifts = slots.shifts[self._group(first) if len(slots.shifts) > 1 else 0]
        segment = Segment(
            rows=len(rows),
            terms=terms,
            family=outcome.kernels[self._kernel(first)] if outcome else None,
            own=slots.own[cell],
            link=link,
            kind="pooled" if link and len(terms) > 1 else "rowwise",
            latent=self.latent[present],
            shift=(shifts + present).astype(np.intc),
            error=slots.error(cell)[pairs].ravel(),
            known_column=known_column,
            known_value=known_value,
            crossed=bool((self.with_outcome[present] < len(self.known) - 1).any()),
            shared_errors=shared_errors,
            shared_slopes=self.shared_slopes,
            exact=not has_error and len(present) == len(self.measurement.classical),
        )
        return segment, columns

    def _kernel(self, row: int) -> int:
        kernels = self.outcome.kernel_of_row if self.outcome else None
        return 0 if kernels is None else int(kernels[row])

    def _group(self, row: int) -> int:
        """The row's yes/no outcome, if its measurements depend on that."""
        outcome = self.outcome if self.measurement.depends_on_outcome else None
        return int(outcome.values[row]) if outcome else 0

    def _terms(self, row: int) -> list[tuple[int, int, int, int]]:
        """The version, component, log weight and level of each of a row's terms."""
        discrete = self.measurement.discrete
        versions, record, group = [0], -1, 0
        if discrete:
            truth = discrete.truth[row]
            versions = list(range(len(discrete.levels))) if np.isnan(truth) else [int(truth)]
            record = -1 if np.isnan(discrete.record[row]) else int(discrete.record[row])
            group = self._group(row) if discrete.by_outcome else 0
        return [
            (v, c, self.slots.log_weights[c, v, record, group], v if discrete else -1)
            for v in versions
            for c in range(len(self.slots.means))
        ]


def split_by(*keys: np.ndarray) -> list[np.ndarray]:
    """The positions that have each combination of keys."""
    codes = combine(keys)
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes))[:-1])


def filled(
    segment: Segment,
    columns: list[list[Indexable]],
    rows: np.ndarray,
    added: Sequence[list[np.ndarray]] = (),
) -> Segment:
    """`added` has more columns for each term, on those rows alone."""
    terms, data = [], {}
    for t, (term, own) in enumerate(zip(segment.terms, columns, strict=True)):
        if term.level not in data:  # a mixture's components share their data
            data[term.level] = padded(own, rows, added[t] if added else ())
        terms.append(replace(term, data=data[term.level]))
    return replace(segment, terms=terms)


def _compressed(segment: Segment, columns: list[Indexable], rows: np.ndarray) -> Segment:
    """Every normal density needs only cross-products, which their triangular factor has too."""
    factor = triangular_factor(columns, rows)
    segment = replace(segment, rows=len(factor), is_factor=True, mass=len(rows) / len(factor))
    return filled(segment, [[*factor.T]], np.arange(len(factor)))
