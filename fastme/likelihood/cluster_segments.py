"""Sort clustered rows into batches of whole clusters.

A subject's own readings are one more row of its cluster, which has no outcome.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastme.data.clusters import Clusters
from fastme.data.table import combine
from fastme.likelihood.cluster_layout import NO_COLUMN, Membership
from fastme.likelihood.layout import CELLS, PADDING, Segment
from fastme.likelihood.segments import Sorter, filled, split_by
from fastme.numerics.least_squares import Indexable, Scaled, triangular_factor

BATCH_ROWS, ROWS_PER_PATTERN = 768, 48  # keep a batch in the cache, and its segments long
WIDEST_FACTOR = 400  # columns of a cluster's rows, side by side
FEWEST_ALIKE = 12  # clusters, beyond twice their rows, for which a factor pays
# The quicker kinds of batch, by the compiled family.
WITH_ONE_EFFECT = {"bernoulli": "yes_no_clusters"} | dict.fromkeys(
    ("poisson", "weibull", "cox"), "rate_clusters"
)

type Plan = tuple[Segment, list[Indexable]]  # a segment that has no data yet, and its whole columns


class ClusterSorter(Sorter):
    """An item is a row, or past the last of those, a subject's readings."""

    def __init__(self, clusters: Clusters, *rows: Any) -> None:
        super().__init__(*rows)
        assert self.slots.clusters
        self.clusters, self.wiring = clusters, self.slots.clusters
        self.of_subject = np.array(
            [self.measurement.classical[k].once is not None for k in self.latent], bool
        )
        main = clusters.main
        leads = main.first if self.of_subject.any() else np.empty(0, int)
        self.row_of = np.concatenate([np.arange(self.rows), leads])
        self.owner = main.codes[self.row_of]
        self._plans: dict[int, Plan] = {}

    def segments(self) -> Iterator[Segment]:
        left = np.ones(self.clusters.main.count, bool)
        for alike, signatures in self._alike():
            left[alike] = False
            yield self._compressed(alike, signatures)
        for batch in map(self.batch, self._runs(np.flatnonzero(left), self._batch_rows)):
            kind = WITH_ONE_EFFECT.get(batch.family or "") if _has_one_effect(batch) else None
            yield replace(batch, kind=kind or batch.kind)

    def chunks(self, points: int, wanted: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The clusters, or those that have a row that `wanted` marks, a few at a time."""
        codes = self.clusters.main.codes
        chosen = np.unique(codes if wanted is None else codes[wanted])
        return self._runs(chosen, min(max(8 * CELLS // points, 64), self._batch_rows))

    def rows_of(self, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cluster by cluster, with the place in `clusters` of each row's own."""
        items, places = self._items_of(clusters)
        return items[items < self.rows], places[items < self.rows]

    def batch(self, clusters: np.ndarray, unseen: np.ndarray | None = None) -> Segment:
        """`unseen` marks rows whose outcomes are left out."""
        items, places = self._items_of(clusters)
        is_unseen = np.zeros(len(items), bool) if unseen is None else unseen[self.row_of[items]]
        members = []
        for part in split_by(2 * self._patterns[items] + is_unseen):
            segment = self._filled(items[part], places[part])
            members.append(
                replace(segment, family=None, link=None) if is_unseen[part[0]] else segment
            )
        return Segment.batch(len(clusters), members)

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """The positions in `rows` that can share a segment."""
        return split_by(self._patterns[rows])

    def given(self, rows: np.ndarray, effects: np.ndarray, variance: Any = 0.0) -> Segment:
        """Ordinary rows, at (axis, row, point) effects, and with that much more variance in eta."""
        segment = self._filled(rows, np.zeros(len(rows), int))
        assert segment.membership
        given = np.empty((len(effects) + 1, *effects.shape[1:]))
        given[:-1], given[-1] = effects, variance
        membership, is_same = replace(segment.membership, given=given), not np.ndim(variance)
        return replace(
            segment,
            kind="members",
            membership=membership,
            exact=segment.exact and is_same,
            shared_slopes=segment.shared_slopes and is_same,
        )

    def _keys(self) -> list[np.ndarray]:
        """A subject's readings don't tell its other rows apart."""
        keys = super()._keys()
        return [key for j, key in enumerate(keys) if j not in np.flatnonzero(self.of_subject)]

    @cached_property
    def _patterns(self) -> np.ndarray:
        """Of the items: those with one code can share a segment."""
        found = np.empty(len(self.row_of), np.intp)
        for code, rows in enumerate(groups := self.groups()):
            found[rows] = code
        if len(leads := self.row_of[self.rows :]):
            keys = [np.isnan(self.readings[j].values) for j in np.flatnonzero(self.of_subject)]
            keys += [self.strata[0], *(self.by_row.values() if self.is_grouped else ())]
            found[self.rows :] = len(groups) + combine(key[leads] for key in keys)
        return found

    @cached_property
    def _batch_rows(self) -> int:
        return max(BATCH_ROWS, ROWS_PER_PATTERN * int(self._patterns.max()))

    @cached_property
    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """The items by cluster, and where each cluster's start, with the end last."""
        return np.argsort(self.owner, kind="stable"), np.append(0, np.bincount(self.owner).cumsum())

    def _items_of(self, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order, starts = self._order
        sizes = starts[clusters + 1] - starts[clusters]
        places = np.repeat(np.arange(len(clusters)), sizes)
        shifts = starts[clusters] - (np.cumsum(sizes) - sizes)
        return order[np.arange(len(places)) + shifts[places]], places

    def _runs(self, clusters: np.ndarray, rows: int) -> Iterator[np.ndarray]:
        """Of about that many rows each."""
        if len(clusters):
            sizes = self.clusters.main.sizes[clusters]
            before, total = np.cumsum(sizes) - sizes, int(sizes.sum())
            turns = before * math.ceil(total / rows) // total
            yield from np.split(clusters, np.flatnonzero(np.diff(turns)) + 1)

    def _planned(self, item: int) -> Plan:
        if (code := int(self._patterns[item])) not in self._plans:
            self._plans[code] = self._plan_member(self.row_of[[item]], item >= self.rows)
        return self._plans[code]

    def _plan_member(self, row: np.ndarray, is_subject: bool) -> Plan:
        segment, (columns,) = self._plan(
            row, np.flatnonzero(self.of_subject != is_subject).tolist()
        )
        wiring, main, (term,) = self.wiring, self.clusters.main, segment.terms
        loadings, effects = wiring.loadings[term.covariance].copy(), wiring.effects.copy()
        if self.clusters.are_new:
            loadings, effects = np.vstack([loadings, wiring.as_axes]), effects[:0]
        loadings[loadings[:, 1] != NO_COLUMN, 1] += len(columns)
        columns += map(Scaled, main.columns, wiring.origins, wiring.scales, strict=True)
        effects[:, 1] += len(columns)
        columns += [grouping.codes for grouping in self.clusters.others] * bool(len(effects))
        is_own = [0, *(x.once is not None for x in self.measurement.classical)]
        if is_subject:  # nothing else bears on its readings
            loadings, effects = (of[np.take(is_own, of[:, 0]) == 1] for of in (loadings, effects))
            segment = replace(segment, family=None, link=None)
        none = np.empty(0, np.intc)
        return replace(
            segment,
            terms=[replace(term, covariance=wiring.within[term.covariance])],
            membership=Membership(none, none, loadings, effects),
            exact=segment.exact or (all(is_own[1:]) and not len(self.of_extras)),
        ), columns

    def _filled(self, items: np.ndarray, places: np.ndarray) -> Segment:
        segment, columns = self._planned(items[0])
        return _placed(filled(segment, [columns], self.row_of[items]), places)

    def _alike(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Clusters whose normal densities differ only in the data, and a signature of each item."""
        main = self.clusters.main
        if not (self.outcome and self.outcome.is_normal) or self.clusters.others:
            return
        varying = [slope[0] for slope in self.columns.slopes.values() if slope.ndim]
        keys = [key[self.row_of] for key in (*main.columns, *varying)]
        for key in keys:
            key[self.rows :] = 0
        keys += [values[self.row_of] for values in self.by_row.values()]
        signatures = combine([self._patterns, *keys])
        tokens = np.random.default_rng(0).integers(
            2**64, size=signatures.max() + 1, dtype=np.uint64
        )
        order, starts = self._order
        kinds = combine([np.add.reduceat(tokens[signatures[order]], starts[:-1])])
        is_common = np.bincount(kinds)[kinds] >= FEWEST_ALIKE + 2 * main.sizes
        is_narrow = main.sizes * (len(self.z) + len(self.readings) + 1) <= WIDEST_FACTOR
        if len(chosen := np.flatnonzero(is_common & is_narrow)):
            yield from ((chosen[part], signatures) for part in split_by(kinds[chosen]))

    def _compressed(self, clusters: np.ndarray, signatures: np.ndarray) -> Segment:
        """A root of their cross-products stands in for them, with a segment for each visit."""
        items = self._items_of(clusters)[0].reshape(len(clusters), -1)
        visits = np.take_along_axis(
            items, np.argsort(signatures[items], axis=1, kind="stable"), 1
        ).T
        plans = [self._planned(visit[0]) for visit in visits]
        widths = [len(self.z) + len(segment.latent) + bool(segment.family) for segment, _ in plans]
        stacked = [
            column[self.row_of[visit]]
            for visit, (_, columns), width in zip(visits, plans, widths, strict=True)
            for column in columns[:width]
        ]
        _, sizes, axes = np.linalg.svd(triangular_factor(stacked), full_matrices=False)
        root = (sizes[:, None] * axes)[sizes > 1e-13 * sizes[0]].T
        count, members = root.shape[1], []
        for visit, (segment, columns), part in zip(
            visits, plans, np.split(root, np.cumsum(widths)[:-1]), strict=True
        ):
            shared = np.array([column[self.row_of[visit[0]]] for column in columns], float)
            segment = replace(
                segment,
                terms=[replace(segment.terms[0], anchor=shared[: len(self.z)])],
                shared_slopes=True,
                is_factor=True,
                mass=len(clusters) / count,
            )
            data: Sequence[Indexable] = [*part, *np.tile(shared[len(part) :, None], count)]
            members.append(_placed(filled(segment, [[*data]], np.arange(count)), np.arange(count)))
        return Segment.batch(count, members, len(clusters) / count)


def _has_one_effect(batch: Segment) -> bool:
    """Whether the outcomes are exact, given an effect that moves all of their etas alike."""
    rows, *others = batch.members
    assert rows.membership
    is_exact = rows.exact and not (len(rows.latent) or rows.link)
    is_alike = rows.shared_slopes and (rows.membership.loadings[:, 1] == NO_COLUMN).all()
    return bool(is_exact and is_alike) and not any(other.family for other in others)


def _placed(segment: Segment, places: np.ndarray) -> Segment:
    """With its rows in the clusters at those sorted places of a batch."""
    assert segment.membership
    cluster = np.append(places, np.full(-len(places) % PADDING, places[-1])).astype(np.intc)
    ends = np.searchsorted(places, cluster, "right").astype(np.intc)
    is_one_each = np.array_equal(places, np.arange(len(places)))
    membership = replace(segment.membership, cluster=cluster, ends=ends, is_one_each=is_one_each)
    return replace(segment, rows=len(places), membership=membership)
