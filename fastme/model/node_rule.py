"""Choose each row's nodes, so that the user never does, and check them against the draws.

What moves a posterior is how the error of the log likelihood varies over it. To first order, the sd
of that error bounds the shift of any mean, in that parameter's own sds.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastme.families.links import LOG, MOMENTS, REAL
from fastme.likelihood.compiled import density_of, describe
from fastme.likelihood.grid import MOST_NODES, Rule
from fastme.likelihood.layout import Layout, Segment, normalised
from fastme.likelihood.node_segments import NodeSorter
from fastme.likelihood.segments import Sorter, split_by
from fastme.model.dataset import Dataset
from fastme.model.model import Model
from fastme.sampling.mode import Normal, find_mode

ALLOWED_SHIFT, AIMED_SHIFT = 0.02, 0.008  # in posterior sds
TUNING_DRAWS, CHECKING_DRAWS = 8, 32
FEW_ROWS = 2000  # fewer leave a posterior that is far from normal, so they get more draws
CANDIDATES = 6  # for each of those
SPREAD = 1.2  # of the tuning draws, over the posterior's
BATCH_ROWS, BLOCK_CELLS = 8192, 2**17
MOST_ROUNDS, MOST_GUESSES = 12, 4
MISLED = 1.0  # posterior sds, by which a guess at the nodes may have moved the mode
LENIENCIES = np.array([64, 32, 16, 8, 4, 2, 1])  # on a row's tolerance, since errors mostly cancel
TAIL = 0.03  # the mass left out on either side, over the error allowed
BIAS = 0.03  # how much an error counts that is the same at every draw
CROWDED = 96  # nodes on a row, beyond which its window is trimmed before it is resolved
LEAST_SCATTER = 0.05  # the inner variance that an outcome is taken to have, beside a curve's
AFTER_FIT = 1e-4  # the error allowed in one row's prediction
WARNING = (
    "The sum over the true values of {name!r} is too coarse, even at its finest: it may shift a "
    "mean by {shift:.2g} of its sd. The outcome, or a reading, all but fixes them. Leave out "
    "robust=False, give the outcome's error bars, or use a smoother term. If most rows are limits, "
    'and the true values are known to be about normal, give exposure_shape="normal".'
)


@dataclass(frozen=True)
class Survey:
    """Some rows under one rule, at a few points."""

    logs: np.ndarray  # (row, point): the log likelihood
    bulk: np.ndarray  # (end, row): the window that holds all but the tails
    peaks: np.ndarray  # the same with every peak, however low, since it may be unresolved
    is_cut: np.ndarray  # (end, row): the bulk reaches the window's end


@dataclass(frozen=True)
class Surveyor:
    layout: Layout
    sorter: NodeSorter
    points: np.ndarray
    tolerance: float  # for one row

    def batches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows that have a choice of nodes, with the group of each."""
        groups = [rows for rows in self.sorter.groups() if self.sorter.has_choice(rows[0])]
        rows = np.concatenate([*groups, np.empty(0, int)])
        ends = np.cumsum([len(group) for group in groups])
        for start in range(0, len(rows), BATCH_ROWS):
            part = rows[start : start + BATCH_ROWS]
            yield part, np.searchsorted(ends, start + np.arange(len(part)), "right")

    def look(self, rows: np.ndarray, groups: np.ndarray, rule: Rule, ends: bool = True) -> Survey:
        """The sorter is left with that rule for those rows."""
        self.sorter.rule[rows] = rule
        count, windows = self.points.shape[1], np.zeros((3, 2, len(rows)))
        logs, parts = np.empty((len(rows), count)), []
        for part in split_by(groups, np.log2(np.maximum(rule.counts, 32)).astype(int)):
            size = max(BLOCK_CELLS // (count * self.sorter.fan(rows[part])), 8)
            parts += np.array_split(part, -(-len(part) // size))
        for part, segment in zip(parts, self.sorter.laid_out(rows[p] for p in parts), strict=True):
            found = describe(self.layout, segment, self.points)
            with np.errstate(invalid="ignore"):
                joint = found.log_weight + found.log_likelihood
                weights, logs[part] = normalised(joint)
                if ends:
                    weights = _importance(segment, weights, found.mu)
                    windows[..., part] = self._ends(segment, weights, joint[..., 0])
        return Survey(np.nan_to_num(logs), windows[0], windows[1], windows[2] > 0)

    def _ends(self, segment: Segment, weights: np.ndarray, logs: np.ndarray) -> np.ndarray:
        assert segment.nodes
        places, steps, counts = segment.node_places()
        shape, each = (-1, segment.nodes.most, segment.rows), np.arange(segment.rows)
        mass = np.fmax.reduce(weights, axis=2).reshape(shape).sum(axis=0)
        logs = np.pad(logs.reshape(shape), ((0, 0), (1, 1), (0, 0)), constant_values=np.inf)
        is_peak = (logs[:, 1:-1] > np.maximum(logs[:, :-2], logs[:, 2:])).any(axis=0)
        is_peak &= np.arange(len(mass))[:, None] < counts - 1

        def hull(is_inside: np.ndarray) -> np.ndarray:
            return np.minimum(
                [is_inside.argmax(0), len(mass) - 1 - is_inside[::-1].argmax(0)], counts - 1
            )

        tail = TAIL * self.tolerance
        is_bulk = (mass.cumsum(axis=0) > tail) & (mass[::-1].cumsum(axis=0)[::-1] > tail)
        bulk, peaks, outward = hull(is_bulk), hull(is_bulk | is_peak), np.array([[-1], [1]])
        return np.array(
            [
                places[bulk, each] + 0.2 * outward * steps,
                places[peaks, each] + 2.0 * outward * steps,
                [bulk[0] == 0, bulk[1] == counts - 1],
            ]
        )

    def errors(self, logs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Of each row, over what is allowed."""
        gaps = (logs - truth).clip(-1e6, 1e6)
        return (gaps.std(axis=1) + BIAS * np.abs(gaps.mean(axis=1))) / self.tolerance

    def resolve(self, rows: np.ndarray, groups: np.ndarray) -> tuple[Rule, Survey]:
        """Widen and refine until halving the steps changes nothing; and what that last look saw."""
        rule = self.sorter.rule[rows]
        seen, active = self.look(rows, groups, rule), np.arange(len(rows))
        for _ in range(MOST_ROUNDS):
            wider = self._widened(rule[active], 0.5 * seen.is_cut[:, active])
            is_wider = (wider.high - wider.low > (rule.high - rule.low)[active]) & _fits(wider)
            if not len(active := active[is_wider]):
                break
            rule[active] = wider = wider[is_wider]
            _update(seen, active, self.look(rows[active], groups[active], wider))
        active = np.arange(len(rows))
        for _ in range(MOST_ROUNDS):
            crowded = active[rule[active].counts > CROWDED]
            rule.low[crowded], rule.high[crowded] = seen.peaks[:, crowded]
            finer = replace(rule[active], level=rule.level[active] + 2)
            found = self.look(rows[active], groups[active], finer)
            is_coarse = (self.errors(seen.logs[active], found.logs) > 1) & _fits(finer)
            _update(seen, active, found)
            if not len(active := active[is_coarse]):
                break
            rule[active] = finer[is_coarse]
        return rule, seen

    def economise(
        self, rows: np.ndarray, groups: np.ndarray, before: np.ndarray, done: int, share: float
    ) -> np.ndarray:
        """Leave the rows the coarsest rules whose summed error has an sd within `share` a row.

        Gives that error at each point, with what the rows that are `done` had made of it `before`.
        """
        resolved, seen = self.resolve(rows, groups)
        trial, coarsest = Rule(resolved.level.copy(), *seen.bulk), self.sorter.coarsest(rows)
        # For each leniency: how many levels in a row each row can take, and its error at the last.
        served = np.zeros((len(LENIENCIES), len(rows)), np.int8)
        gaps, worst = np.zeros((*served.shape, self.points.shape[1])), np.zeros(len(rows))
        active = np.arange(len(rows))
        while len(active):
            logs = self.look(rows[active], groups[active], trial[active], ends=False).logs
            worst[active] = np.maximum(worst[active], self.errors(logs, seen.logs[active]))
            which, row = np.nonzero(worst[active] <= LENIENCIES[:, None])
            served[which, active[row]] += 1
            gaps[which, active[row]] = logs[row] - seen.logs[active[row]]
            trial.level[active] -= 1
            is_open = (worst <= LENIENCIES[0]) & (trial.level >= coarsest) & (trial.counts > 4)
            active = active[is_open[active]]
        # Alone too, or they could be chosen to cancel earlier rows' errors at these few points.
        sums = before + (own := gaps.sum(axis=1))
        is_within = own.std(axis=1) <= share * math.sqrt(len(rows))
        is_within &= sums.std(axis=1) <= share * math.sqrt(done + len(rows))
        best = np.append(is_within[:-1], True).argmax()
        resolved[served[best] > 0] = replace(trial, level=resolved.level + 1 - served[best])[
            served[best] > 0
        ]
        self.sorter.rule[rows] = resolved
        return sums[best]

    def _widened(self, rule: Rule, shares: np.ndarray) -> Rule:
        """At each end by its share of the window, but not beyond the exposure's reach."""
        (least, most), width = self.sorter.summed_over.reach, rule.high - rule.low
        low = np.minimum(rule.low, np.maximum(rule.low - shares[0] * width, least))
        high = np.maximum(rule.high, np.minimum(rule.high + shares[1] * width, most))
        return Rule(rule.level, low.astype(rule.low.dtype), high.astype(rule.high.dtype))

    def stricter(self) -> Rule:
        rule = self._widened(self.sorter.rule, np.array([0.25, 0.25]))
        return replace(rule, level=rule.level + 2)


def _importance(segment: Segment, weights: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """Each node's weight; or its share of a moment that the family sees, which lies further out."""
    if segment.link == LOG.name:
        sizes, least = np.exp(mu - mu.max(axis=0)), 1e-300
    elif segment.link == MOMENTS:
        sizes, least = (mu - (weights * mu).sum(axis=0)) ** 2, LEAST_SCATTER
    else:
        return weights
    sizes *= weights
    return np.maximum(weights, sizes / (sizes.sum(axis=0) + least))


def _fits(rule: Rule) -> np.ndarray:
    return rule.counts <= MOST_NODES


def _update(whole: Survey, rows: np.ndarray, part: Survey) -> None:
    whole.logs[rows] = part.logs
    for name in ("bulk", "peaks", "is_cut"):
        getattr(whole, name)[:, rows] = getattr(part, name)


def _care(model: Model) -> int:
    return int(np.clip(FEW_ROWS // model.dataset.rows, 1, 4))


def with_nodes(model: Model) -> Model:
    """In place of a first guess at them, if it has any.

    A guess that is too coarse can give a false mode, at which the exposure piles up on one node.
    """
    if model.dataset.summed is None:
        return model
    start = model.search_start()
    for _ in range(MOST_GUESSES):
        mode = find_mode(model.density(), start, tolerance=0.1)
        points, guess = _points_around(model, mode), model.rule
        guessed = model.density().evaluate(points)
        model = replace(model, start=mode.centre, layout=replace(model.layout, segments=()))
        found = tuned(model, points)
        if not np.std(found.density().evaluate(points) - guessed) > MISLED:
            break
        model = generous(found, guess)
    return found


def generous(model: Model, guess: Rule | None = None) -> Model:
    """Also covering a guess, by default the first: trimmed windows hold a posterior in place."""
    sorter = _nodes(model.sorter(model.dataset))
    guess = guess or _nodes(model.sorter(model.dataset, afresh=True)).rule
    own, both = sorter.rule, sorter.rule | guess
    spare = np.maximum(MOST_NODES * both.step - (own.high - own.low), 0).astype(np.float32) / 2
    low, high = np.maximum(both.low, own.low - spare), np.minimum(both.high, own.high + spare)
    sorter.rule = Rule(both.level, low, high)
    return model.laid_out(sorter)


def refined(model: Model, draws: np.ndarray, strictness: float) -> Model:
    return generous(tuned(model, points_to_check(model, draws), strictness))


def warning(model: Model, shift: float) -> str:
    assert model.dataset.summed
    name = model.dataset.measurement.latents[model.dataset.summed.latent].name
    return WARNING.format(name=name, shift=shift)


def points_to_check(model: Model, draws: np.ndarray) -> np.ndarray:
    return spaced(draws[: len(model.start)], CHECKING_DRAWS * _care(model))


def _points_around(model: Model, mode: Normal) -> np.ndarray:
    """To tune at: draws from a normal, resampled towards a posterior that is a little too wide.

    They don't depend on the seed.
    """
    count, rng = TUNING_DRAWS * _care(model), np.random.default_rng(0)
    normals = rng.standard_normal((len(mode.centre), CANDIDATES * count))
    points = mode.centre[:, None] + SPREAD * mode.factor @ normals
    weights = model.density().evaluate(points) / SPREAD**2 + (normals * normals).sum(axis=0) / 2
    keys = np.nan_to_num(weights, nan=-np.inf) + rng.gumbel(size=len(weights))
    return points.take(np.argsort(-keys)[:count], axis=1)


def tuned(model: Model, points: np.ndarray, strictness: float = 1.0) -> Model:
    """The model with the fewest nodes that serve at those (coordinate, draw) points."""
    aim, count = AIMED_SHIFT / strictness, model.dataset.rows
    tolerance, layout = aim / math.sqrt(count), replace(model.layout, segments=())
    for _ in range(3):  # errors that all lean one way add up to more than their number's root
        surveyor = Surveyor(
            layout, _nodes(model.sorter(model.dataset, afresh=True)), points, tolerance
        )
        errors, done = np.zeros(points.shape[1]), 0
        for rows, groups in surveyor.batches():
            errors = surveyor.economise(rows, groups, errors, done, aim / math.sqrt(count))
            done += len(rows)
        shift = errors.std()
        if shift <= SPREAD * aim:
            break
        tolerance *= aim / shift / 2
    return model.laid_out(surveyor.sorter)


def shift_by_nodes(model: Model, draws: np.ndarray) -> float:
    """The most that half the steps and wider windows would move a mean, in its own sds."""
    if model.dataset.summed is None:
        return 0.0
    sorter, points = _nodes(model.sorter(model.dataset)), points_to_check(model, draws)
    surveyor = Surveyor(model.layout, sorter, points, 0.0)
    sorter.rule = surveyor.stricter()

    def log_density(*segments: Segment) -> np.ndarray:
        return density_of(replace(model.layout, segments=segments)).evaluate(points)

    gaps = log_density(*model.layout.segments) - (prior := log_density())
    for segment in sorter.segments():  # one at a time, so as to keep no second copy of the rows
        gaps -= log_density(segment) - prior
    return float(np.std(gaps))


def covering(model: Model, dataset: Dataset, points: np.ndarray) -> Sorter:
    """A sorter of any rows, whose nodes serve both with their outcome and without it."""
    if dataset.summed is None:
        return model.sorter(dataset)
    points, rules = spaced(points, TUNING_DRAWS), []
    for rows in [replace(dataset, outcome=None), *[dataset] * (dataset.outcome is not None)]:
        sorter = _nodes(model.sorter(rows, afresh=True))
        surveyor = Surveyor(model.layout, sorter, points, AFTER_FIT)
        for batch, groups in surveyor.batches():
            rule, seen = surveyor.resolve(batch, groups)
            # A new outcome is drawn at one of the nodes, which would show if it has little noise.
            is_sharp = rows.outcome is None and dataset.family.support is REAL
            sorter.rule[batch] = Rule(rule.level + 2 * is_sharp, *seen.bulk)
        rules.append(sorter.rule)
    sorter.rule = rules[0] | rules[-1]
    return sorter


def spaced(points: np.ndarray, count: int) -> np.ndarray:
    """At most that many of the (coordinate, ...) points, as columns."""
    points = points.reshape(len(points), -1)
    return points.take(np.unique(np.arange(count) * points.shape[1] // count), axis=1)


def _nodes(sorter: Sorter) -> NodeSorter:
    assert isinstance(sorter, NodeSorter)
    return sorter
