"""Sort rows into segments when one covariate is summed over nodes. See `_core/nodes`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from fastme.exceptions import InputError
from fastme.families.links import MOMENTS
from fastme.likelihood.first_guess import guess_rule
from fastme.likelihood.grid import Grid, Rule, lay_grid, level_for
from fastme.likelihood.layout import FIRST_FUNCTION, LOG_WIDTH, Nodes, Segment
from fastme.likelihood.segments import Sorter, filled
from fastme.likelihood.summed import EXACT, Shown, Summed
from fastme.numerics.least_squares import Indexable, Scaled

NO_WEIGHT, ROOT_TWO_PI = -1e30, math.sqrt(2 * math.pi)
ROWS_SHARING, ROWS_WITH_EDGES, ROWS_EXACT = 2**15, 2**9, 2**12  # a table then stays in the cache


class NodeSorter(Sorter):
    """`rule` has an entry for each row. Without one, it makes a first guess."""

    def __init__(self, summed: Summed, rule: Rule | None, *rows: Any) -> None:
        super().__init__(*rows)
        self.summed_over, self._x = summed, self.measurement.latents[summed.latent]
        self.rule: Rule = rule or self._first_rule()

    @cached_property
    def _is_free(self) -> bool:
        """Whether the size of its error is a parameter."""
        return any(np.compress(self.latent == self.summed_over.latent, self.slots.has_error))

    @cached_property
    def _is_sharp(self) -> np.ndarray:
        x, is_free = self._x, self._is_free
        is_known = x.counts > 0 if x.columns else True
        is_small = self.measurement.covariance(x.name) < EXACT * x.scale**2
        return np.broadcast_to(is_small & is_known & (not is_free), self.rows)

    def _keys(self) -> list[np.ndarray]:
        sides = self._x.sides
        return [*super()._keys(), self._is_sharp, *(() if sides is None else sides)]

    def _shown(self, row: int) -> Shown:
        x = self._x
        present = np.flatnonzero(~np.isnan(x.readings[:, row])).tolist()
        sides = {r: 0 if x.sides is None else int(x.sides[r, row]) for r in present}
        return Shown(sides, bool(self._is_sharp[row]))

    def has_nodes(self, row: int) -> bool:
        shown, is_lopsided = self._shown(row), self._x.bars is not None
        has_bar = is_lopsided and bool(shown.sides) and not shown.is_sharp
        return self.summed_over.is_everywhere or shown.limit is not None or has_bar

    def has_choice(self, row: int) -> bool:
        """Whether its rule matters."""
        return self.has_nodes(row) and not self._shown(row).is_exact

    def fan(self, rows: np.ndarray) -> int:
        nodes = math.ceil(self.rule[rows].counts.max()) if self.has_choice(rows[0]) else 1
        return super().fan(rows) * nodes

    def segments(self) -> Iterator[Segment]:
        parts = []
        for rows in self.groups():
            if not self.has_nodes(rows[0]):
                yield from self._cheapest(rows)
                continue
            shown, most = self._shown(rows[0]), ROWS_SHARING
            if shown.limit is not None:
                rows = rows[np.argsort(self._x.readings[shown.limit, rows], kind="stable")]
            if shown.is_sharp or shown.limit is not None:
                most = ROWS_EXACT if shown.is_exact else ROWS_WITH_EDGES
            parts += np.array_split(rows, -(-len(rows) // most))
        ends = np.cumsum([len(part) for part in parts]) // ROWS_SHARING
        for _, batch in groupby(zip(ends, parts, strict=True), itemgetter(0)):
            yield from self.laid_out([part for _, part in batch], keep_order=False)

    def row_by_row(self, rows: np.ndarray) -> Segment:
        return self.laid_out([rows])[0] if self.has_nodes(rows[0]) else super().row_by_row(rows)

    def log_constant(self) -> float:
        """A limit has no density, and a mark's normaliser is left out of the kernel."""
        x, is_blurred = self._x, ~self._is_sharp
        limits = np.zeros((1, self.rows), bool) if x.sides is None else x.sides != 0
        constant = super().log_constant() + limits.sum() * math.log(x.scale * ROOT_TWO_PI)
        if not x.is_normal_apart_from_limits or not x.columns:
            rows = np.flatnonzero(is_blurred & ~limits[0] & (x.counts > 0 if x.columns else True))
            under, over = (np.sqrt(variance[rows]) for variance in self._variances)
            constant -= np.log((under + over) / 2).sum()
        return float(constant)

    def _first_rule(self) -> Rule:
        rule = Rule.blank(self.rows)
        for group in filter(lambda rows: self.has_choice(rows[0]), self.groups()):
            for rows in np.array_split(group, -(-len(group) // ROWS_SHARING)):
                rule[rows] = guess_rule(
                    self.summed_over, self.measurement, self.z, rows, self._shown(rows[0])
                )
        return replace(rule, level=np.maximum(rule.level, self.coarsest(slice(None))))

    def coarsest(self, rows: np.ndarray | slice) -> np.ndarray:
        """The least level: an error that may be tiny is resolved, whichever draws are tried."""
        summed, least = self.summed_over, np.full(len(self._x.counts[rows]), -4, np.int8)
        if summed.least_error and self._is_free:
            least[self._x.counts[rows] > 0] = level_for(1.5 * np.sqrt([summed.least_error]))
        return least

    def laid_out(self, parts: Iterable[np.ndarray], keep_order: bool = True) -> list[Segment]:
        """A segment for each part of a group. The formula is evaluated once for them all."""
        found = [self._with_nodes(rows, keep_order) for rows in parts]
        if found and (curve := self.columns.curve):
            functions = curve.functions(self._x.unlogged(np.concatenate([v for _, v in found])))
            ends = np.cumsum([len(values) for _, values in found])
            for (segment, _), own in zip(found, np.split(functions.T, ends[:-1]), strict=True):
                assert segment.nodes
                segment.nodes.table[:-1, FIRST_FUNCTION:] = np.nan_to_num(own, posinf=0, neginf=0)
                segment.nodes.table[:-1, LOG_WIDTH][~np.isfinite(own).all(axis=1)] = NO_WEIGHT
        return [segment for segment, _ in found]

    def _with_nodes(self, rows: np.ndarray, keep_order: bool) -> tuple[Segment, np.ndarray]:
        """A segment whose table lacks the functions, and the true value at each of its nodes."""
        x, slots, shown = self._x, self.slots, self._shown(rows[0])
        grid, values = self._grid(rows, shown)
        order = np.arange(len(rows))
        if not keep_order:  # the first block must have the most nodes, and is the one made ready
            order = np.lexsort([grid.first, -grid.counts])
        own = np.flatnonzero(self.latent == self.summed_over.latent)
        is_plain = x.is_normal_apart_from_limits and not shown.is_sharp
        marked = {int(own[r]): side for r, side in shown.sides.items() if side or not is_plain}
        segment, columns = self._plan(rows, left_out=list(marked))

        # These have a value for each of `rows` alone.
        scales, groups, partners = self._partners(rows, segment)
        marks, mark_columns = self._marks(
            rows, shown, marked, len(columns[0]) + 2 + len(partners[0])
        )
        added = [[grid.first, grid.counts, *of_term, *mark_columns] for of_term in partners]
        added = [[column[order] for column in of_term] for of_term in added]
        nodes = Nodes(
            table=self._table(grid, values, shown, len(groups)),
            most=int(grid.counts.max()),
            latent=self.summed_over.latent,
            is_exact=shown.is_exact,
            shape=slots.shape,
            products=slots.products,
            curves=slots.curves,
            scales=scales,
            groups=groups,
            first_column=len(columns[0]),
            marks=marks,
        )
        is_alone = len(self.measurement.latents) == 1 and not self.measurement.noisy_outcome
        segment = replace(
            segment,
            terms=[replace(t, covariance=slots.given_node[t.covariance]) for t in segment.terms],
            kind="summed",
            nodes=nodes,
            exact=is_alone and segment.link != MOMENTS,
            shared_slopes=segment.shared_slopes and not slots.products,
        )
        is_simple = segment.exact and segment.shared_slopes and segment.fan == nodes.most
        if is_simple and segment.family == "bernoulli" and not (groups.any() or len(marks)):
            segment = replace(segment, kind="summed_yes_no")
        return filled(segment, columns, rows[order], added), values

    def _grid(self, rows: np.ndarray, shown: Shown) -> tuple[Grid, np.ndarray]:
        summed, x, curve = self.summed_over, self._x, self.columns.curve
        reading, edges = shown.limit or 0, None
        if shown.is_sharp or shown.limit is not None:
            values = x.readings[reading, rows] if x.columns else x.naive[rows]
            edges = summed.place(values)
            if shown.is_sharp and shown.sides.get(reading, 0) >= 0 and np.isinf(edges).any():
                raise InputError(
                    f"{x.name!r} has no error where it is {x.unlogged(values.min()):g}, but the "
                    f"formula needs it to be above {x.unlogged(summed.floor):g}. Change the term, "
                    "or drop those rows."
                )
            if shown.is_exact:
                values, first, which = np.unique(values, return_index=True, return_inverse=True)
                none = np.zeros(len(values))
                return Grid(edges[first], none, none, which, np.ones(len(rows), int)), values
            edges = np.maximum(edges, summed.reach[0])
        breaks = np.array(curve.breaks if curve else ())
        breaks = summed.place(x.logged(breaks))
        side = shown.sides[reading] if shown.is_sharp else 0
        grid = lay_grid(self.rule[rows], rows % 2, breaks, edges, side)
        return grid, summed.value(grid.places)

    def _table(self, grid: Grid, values: np.ndarray, shown: Shown, functions: int) -> np.ndarray:
        x = self._x
        table = np.zeros((len(values) + 1, FIRST_FUNCTION + functions))
        position, place, log_width, relative, step = table[:-1, :FIRST_FUNCTION].T
        position[:], place[:], step[:] = (values - x.centre) / x.scale, grid.places, grid.steps
        relative[:] = 1.0 if x.cv is None else x.scale / values
        log_rate = np.log(self.summed_over.rate(values) / x.scale)
        if shown.is_exact:
            log_width[:] = -log_rate * bool(x.columns)
        else:
            log_width[:] = np.log(grid.widths / ROOT_TWO_PI) + log_rate * (not x.columns)
            log_width += np.log(relative) * (0 in shown.sides.values())
        table[-1] = table[0]
        table[-1, LOG_WIDTH] = NO_WEIGHT
        return table

    def _partners(
        self, rows: np.ndarray, segment: Segment
    ) -> tuple[np.ndarray, np.ndarray, list[list[np.ndarray]]]:
        """`Nodes.scales` and `Nodes.groups`, and for each term the partner of each later group."""
        curve, versions = self.columns.curve, [max(term.level, 0) for term in segment.terms]
        pairs = [(j, curve.latent) for j in curve.columns] if curve else []
        scales, groups = np.ones((len(versions), len(pairs))), np.zeros(len(pairs), np.intc)
        varying: list[np.ndarray] = []
        for i, pair in enumerate(pairs):
            partner = self.columns.slopes[pair]
            partner = partner[:, rows][versions] if partner.ndim else partner.reshape(1, 1)
            if not np.ptp(partner, axis=1).any():
                scales[:, i] = partner[:, 0]
                continue
            same = [g for g, other in enumerate(varying) if np.abs(other - partner).max() < 1e-14]
            varying += [] if same else [partner]
            groups[i] = 1 + (same[0] if same else len(varying) - 1)
        return scales, groups, [[of[t] for of in varying] for t in range(len(versions))]

    @cached_property
    def _variances(self) -> list[Indexable]:
        """On the inner scale, for a true value under a mark and for one over it."""
        x = self._x
        if x.bars is not None:
            return [np.maximum((bar / x.scale) ** 2, EXACT) for bar in x.bars]
        if x.cv is not None:
            return [np.broadcast_to(x.cv**2, self.rows)] * 2
        variance = np.broadcast_to(self.measurement.covariance(x.name), self.rows)
        return [Scaled(variance, 0, x.scale**2)] * 2

    def _marks(
        self, rows: np.ndarray, shown: Shown, marked: dict[int, int], start: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """`Nodes.marks`, and their columns, of which the first will be at `start`."""
        x, slots = self._x, self.slots
        marks: list[tuple[Any, ...]] = []
        if shown.is_sharp or (x.columns and not marked):
            return np.empty((0, 6), np.intc), []
        columns = [variance[rows] for variance in self._variances[: 1 + (x.bars is not None)]]
        widths = start, start + len(columns) - 1
        if not x.columns:
            marks.append((start + len(columns), *widths, slots.zero, slots.zero, 0))
            columns.append(x.naive[rows] / x.scale)
        for j, side in marked.items():
            error = slots.error(self.cells[rows[0]])[j, j], slots.shifts[0] + j
            error = error if slots.has_error[j] else (slots.zero, slots.zero)
            marks.append((start + len(columns), *widths, *error, side))
            columns.append(self.readings[j][rows])
        return np.array(marks, np.intc), columns
