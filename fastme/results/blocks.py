"""The posterior row by row, in blocks small enough to stay in the cache at any number of rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from fastme.data.table import name_rows
from fastme.exceptions import InputError
from fastme.families.predictive import Eta, Noise
from fastme.likelihood.compiled import describe, slots_at
from fastme.likelihood.layout import Description, Segment, normalised, rows_in_block
from fastme.likelihood.segments import Sorter, split_by
from fastme.model.basis import OFFSET
from fastme.model.dataset import Dataset
from fastme.model.model import Model
from fastme.model.new_rows import NewRows, fitted_context
from fastme.model.node_rule import covering

# Some rows, and what to add to their mu and s2: (row, draw) arrays, or numbers.
Part = tuple[np.ndarray, np.ndarray | float, np.ndarray | float]


@dataclass(frozen=True)
class Block:
    """Some rows, for each of which eta is a mixture of normals given the measurements."""

    rows: np.ndarray  # positions in the dataset
    eta: Eta  # (term, row, draw)
    weights: np.ndarray  # of the terms
    log_likelihood: np.ndarray  # (row, draw): of the outcome; 0 if there is none

    def take(self, rows: np.ndarray | slice, draws: slice) -> Block:
        weights, log_likelihood = self.weights[:, rows, draws], self.log_likelihood[rows, draws]
        return Block(self.rows[rows], self.eta.take(rows, draws), weights, log_likelihood)

    def parts(self, most: int) -> Iterator[Block]:
        """Pieces of at most that many rows."""
        return (self.take(slice(i, i + most), slice(None)) for i in range(0, len(self.rows), most))

    def mix(self, values: np.ndarray) -> np.ndarray:
        """Average over the terms."""
        return values[0] if len(values) == 1 else np.einsum("trd,trd->rd", self.weights, values)


@dataclass(frozen=True)
class Posterior:
    """A model, and (coordinate, draw) points from its posterior."""

    model: Model
    points: np.ndarray

    @property
    def size(self) -> int:
        return self.points.shape[1]

    def own(self, slot: int) -> np.ndarray:
        """The family's (parameter, draw) values, as the kernel sees them from that slot on."""
        layout = self.model.layout
        if not layout.own_count:
            return np.empty((0, self.size))
        return slots_at(layout.program, self.points, slot, layout.own_count)

    def thinned(self, most: int) -> Self:
        count = min(most, self.size)
        return replace(self, points=self.points.take(np.arange(count) * self.size // count, 1))

    def sorter(self, dataset: Dataset) -> Sorter:
        return covering(self.model, dataset, self.points)

    def describe(self, segment: Segment, moments: bool = False) -> Description:
        return describe(self.model.layout, segment, self.points, moments)

    def with_moments(self) -> Iterator[tuple[np.ndarray, Segment, Description]]:
        """The fitted rows, with those of any latents."""
        sorter = self.sorter(dataset := self.model.dataset)
        for rows in sorter.blocks(self.size):
            segment = sorter.row_by_row(rows)
            yield rows, segment, self.describe(segment, bool(dataset.measurement.latents))

    def predicted(self, new: NewRows, noise: Noise | None = None) -> Iterator[Block]:
        """New rows, with no outcome. With `noise`, anything that rows share is drawn."""
        if new.are_true:
            return self._at_true_values(new, [(np.arange(new.dataset.rows), 0.0, 0.0)])
        if new.dataset.measurement.depends_on_outcome:
            return self._by_outcome(new.dataset)
        return self._conditioned(new.dataset, new.context)

    def observed(self, wanted: np.ndarray | None = None) -> Iterator[Block]:
        """The fitted rows, or those that `wanted` marks, with log p(outcome | measurements)."""
        dataset = self.model.dataset
        if dataset.measurement.depends_on_outcome:
            return self._by_outcome(dataset, wanted)
        return self._conditioned(dataset, fitted_context(dataset), wanted)

    def _at_true_values(self, new: NewRows, parts: Iterable[Part]) -> Iterator[Block]:
        """The coefficients times the columns: neither errors nor the exposure come into it."""
        model, dataset, fitted = self.model, new.dataset, self.model.dataset
        inner = [x.inner(x.readings[0]) for x in dataset.measurement.latents]
        columns = dataset.measurement.as_recorded(dataset.columns.at(inner))
        if (wrong := ~np.isfinite(columns).all(axis=0)).any():
            raise InputError(
                f"The formula has no value at {name_rows(dataset.labels, wrong)}. Give true values "
                "at which each of its terms is finite."
            )
        offset = np.zeros(dataset.rows) if dataset.offset is None else dataset.offset
        if dataset.family.has_baseline:
            columns = columns - model.column_means[:, None]
            offset = offset - (0 if fitted.offset is None else fitted.offset.mean())
            if dataset.columns.intercept is not None:
                columns = np.delete(columns, dataset.columns.intercept, axis=0)
        beta = model.values_at(self.points)
        cells = model.cells.codes(dataset, model.basis)
        for part, *added in parts:
            shift, s2 = (np.broadcast_to(values, (len(part), self.size)) for values in added)
            for group in split_by(cells[part]):
                own = self._own_at(model.slots.own_given_truth[cells[part[group[0]]]])
                origin = fitted.y.centre + dataset.family.intercept_shift(own, fitted.y)
                for some in np.array_split(group, -(-len(group) // rows_in_block(self.size))):
                    rows = part[some]
                    eta = columns[:, rows].T @ beta[: len(columns)] + offset[rows, None]
                    eta = (eta - origin) / fitted.y.scale
                    if np.ndim(added[0]):
                        yield _normal(rows, eta + shift[some], own, new.context[rows], s2[some])
                    else:
                        yield _normal(rows, eta, own, new.context[rows])

    def _conditioned(
        self, dataset: Dataset, context: np.ndarray, wanted: np.ndarray | None = None
    ) -> Iterator[Block]:
        sorter = self.sorter(dataset)
        found = ((r, self.describe(sorter.row_by_row(r))) for r in sorter.blocks(self.size, wanted))
        return self._blocks(dataset, context, sorter, found)

    def _blocks(
        self,
        dataset: Dataset,
        context: np.ndarray,
        sorter: Sorter,
        described: Iterable[tuple[np.ndarray, Description]],
    ) -> Iterator[Block]:
        outcome, places = dataset.outcome, self.model.given_truth().slots.own
        unspanned = None if outcome else self._unspanned_offset(dataset.offset, sorter)
        for rows, found in described:
            mu = found.mu if unspanned is None else found.mu + unspanned[rows, None]
            weights, log_measured = normalised(found.log_weight)
            eta = Eta(
                mu, found.s2, self._own_at(places[sorter.cells[rows[0]]]), context[rows, None]
            )
            log_likelihood = found.log_likelihood[0]
            if outcome and outcome.weights is not None:
                y = outcome.values[rows, None]
                log_likelihood = dataset.family.log_density(y, eta, weights)
            elif outcome:
                if len(weights) > 1:
                    log_likelihood = found.log_joint - log_measured
                log_likelihood += np.broadcast_to(outcome.log_normaliser, dataset.rows)[rows, None]
            yield Block(rows, eta, weights, log_likelihood)

    @cached_property
    def _own_at(self) -> Callable[[int], np.ndarray]:
        return cache(self.own)

    def _unspanned_offset(self, offset: np.ndarray | None, sorter: Sorter) -> np.ndarray | None:
        """An offset that was constant, or followed the covariates, in the fit need not be now."""
        basis = self.model.basis
        if offset is None or OFFSET in basis.keys:
            return None
        spanned = sum(w * z[0] for w, z in zip(basis.weights[OFFSET], sorter.z, strict=True))
        return (offset - spanned) / self.model.dataset.y.scale

    def _by_outcome(self, dataset: Dataset, wanted: np.ndarray | None = None) -> Iterator[Block]:
        """The measurements depend on the outcome, so weigh the row with each value of it."""
        fitted, sorters = self.model.dataset.y, []
        for value in (0.0, 1.0):
            outcome = dataset.family.with_values(fitted, np.full(dataset.rows, value))
            sorters.append(self.sorter(replace(dataset, outcome=outcome)))
        for rows in sorters[0].blocks(self.size, wanted):
            both = (self.describe(sorter.row_by_row(rows)) for sorter in sorters)
            no, yes = (normalised(found.log_weight + found.log_likelihood)[1] for found in both)
            block = _normal(rows, yes - no, np.empty((0, self.size)), np.ones(len(rows)))
            if dataset.outcome:
                seen = np.where(dataset.y.values[rows, None] == 1, yes, no)
                block = replace(block, log_likelihood=seen - normalised(np.stack([no, yes]))[1])
            yield block


def _normal(
    rows: np.ndarray,
    mu: np.ndarray,
    own: np.ndarray,
    context: np.ndarray,
    s2: np.ndarray | float = 0.0,
) -> Block:
    zeros, ones, s2 = (np.broadcast_to(value, (1, *mu.shape)) for value in (0.0, 1.0, s2))
    return Block(rows, Eta(mu[None], s2, own, context[:, None]), ones, zeros[0])
