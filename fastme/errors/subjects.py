"""Readings of a variable that has one true value for each subject.

They may be repeated down a subject's rows, carried forward from the last visit, or new on each row.
"""

from dataclasses import replace

import numpy as np

from fastme.data.clusters import Grouping
from fastme.data.measurement import Measurement
from fastme.data.subjects import SubjectRows
from fastme.exceptions import InputError

MOST_READINGS = 64
VISIT = ", visit "  # between a column's name and the number of a reading in it
EXACT = 1e-14  # an error's variance over the readings', in place of 0, which can't be inverted
FLOOR = 0.1  # a value that this share of the readings have, such as 0, may well come again
CARRIED, BEYOND_CHANCE = 0.1, 3  # the least share of copies; and their count over any one change's
VARIED = 0.3  # the most of the changes that may be of one size, if the readings are to be fine
FEW_SUBJECTS, MANY_COPIES = 5, 50


def check_subject(subject: object) -> None:
    if not (subject is None or isinstance(subject, str)):
        raise InputError('subject= takes the name of the column that says whose each row is: "id".')


def by_subject(
    part: Measurement, subjects: Grouping, visits: np.ndarray, like: Measurement | None
) -> Measurement:
    """What a design read row by row, with all of a subject's readings on each of its rows.

    New rows have the columns of the fitted ones, `like`.
    """
    for x in part.latents:
        if x.oddity:
            raise InputError(
                f"{x.name!r} has {x.oddity}, which can't be combined with subject= yet. Give it "
                "plain error bars, or make one row of each subject."
            )
    if part.known:
        return _with_bars(part, subjects)
    (x,) = part.latents
    found: dict[str, np.ndarray] = {}
    for column, readings in zip(x.columns, x.readings, strict=True):
        is_constant = subjects.is_constant(readings)
        if (column in like.latent(x.name).columns) if like else is_constant:
            found[column] = subjects.means(readings)
        else:
            wide = _by_visit(x.name, readings, subjects, visits, is_constant)
            found |= {f"{column}{VISIT}{v}": of_visit for v, of_visit in wide.items()}
    columns = like.latent(x.name).columns if like else sorted(found, key=_visit_number)
    if extra := [column for column in found if column not in columns]:
        raise InputError(
            f"The new rows have a reading that no fitted subject had: {extra[0]}. Its shift and "
            "its error are unknown, so leave it out."
        )
    _check_count(x.name, len(columns))
    readings = np.array([found.get(c, np.full(subjects.count, np.nan)) for c in columns])
    x = replace(x, columns=columns, readings=readings[:, subjects.codes], once=subjects.first)
    return Measurement([x])


def on_other_rows(
    fitted: Measurement, names: tuple[str, ...], places: np.ndarray, subjects: Grouping
) -> Measurement:
    """Its readings of those variables, on other rows of its subjects at those `places`."""
    once, rows = fitted.counted_once(names[0]), places[subjects.codes]
    latents = [
        replace(x, readings=x.readings[:, rows], once=subjects.first)
        for x in map(once.latent, names)
    ]
    known = {p: v[rows] if v.ndim else v for p, v in once.known.items() if p <= {*names}}
    return Measurement(latents, known=known)


def refuse_ids_within_sites(part: Measurement, rows: SubjectRows, others: list[Grouping]) -> None:
    """Numbered afresh in each site, they would merge people who have nothing in common."""
    subjects = rows.subjects
    for other in others:
        if rows.table.gaps(other.by):
            continue
        pairs = Grouping.read(rows.table, (*other.by, *subjects.by))
        readings = [of for x in part.latents for of in x.readings]
        if subjects.count < pairs.count < len(rows.table) and any(
            pairs.is_constant(of) and not subjects.is_constant(of) for of in readings
        ):
            raise InputError(
                f"The same {subjects.name} has other readings in another {other.name}, as if each "
                f"numbered its subjects afresh. If so, write (1 | {other.name}/{subjects.name}). "
                "Or give each subject a label of its own."
            )


def _visit_number(column: str) -> int:
    return int(column.rpartition(VISIT)[2]) if VISIT in column else 0


def _with_bars(part: Measurement, subjects: Grouping) -> Measurement:
    """Several readings with known errors say no more than their weighted mean."""
    latents, known, rows = [], {}, subjects.codes
    is_read = np.logical_and.reduce([x.counts > 0 for x in part.latents])
    for x in part.latents:
        readings = x.readings[0]
        bars = np.where(x.counts > 0, part.covariance(x.name), np.nan)
        bars = np.maximum(bars, EXACT * np.fmax.reduce([np.var(readings[x.counts > 0]), 1e-290]))
        if subjects.is_constant(readings) and subjects.is_constant(bars):
            mean, variance = subjects.means(readings), subjects.means(bars)
        elif len(part.latents) > 1:
            raise InputError(
                f"{x.name!r} changes between the rows of a subject, so it needs an entry of its "
                "own in errors. Variables can share one only if each has one reading a subject."
            )
        else:
            weights = np.where(_are_copies(x.name, readings, subjects), np.nan, 1 / bars)
            mean = subjects.means(weights * readings) / subjects.means(weights)
            with np.errstate(divide="ignore"):
                variance = 1 / np.bincount(rows, np.nan_to_num(weights))
        latents.append(replace(x, readings=mean[rows][None], once=subjects.first))
        known[frozenset([x.name])] = _on_rows(variance, subjects)
    for pair in part.known.keys() - known.keys():
        known[pair] = _on_rows(
            subjects.means(np.where(is_read, part.known[pair], np.nan)), subjects
        )
    return Measurement(latents, known=known)


def _on_rows(values: np.ndarray, subjects: Grouping) -> np.ndarray:
    """Or one value, if all that have any have the same."""
    seen = values[np.isfinite(values)]
    if len(seen) and np.ptp(seen) <= 1e-12 * abs(seen[0]):
        return np.array(seen[0])
    return np.nan_to_num(values, posinf=0)[subjects.codes]


def _are_copies(name: str, readings: np.ndarray, subjects: Grouping) -> np.ndarray:
    """A subject's equal readings are one, carried forward, if chance can't explain so many.

    It can for a value that many subjects share, and on a scale so coarse that changes are one step.
    """
    rows = np.lexsort([readings, subjects.codes])
    rows = rows[~np.isnan(readings[rows])]
    is_later, changes = np.diff(subjects.codes[rows]) == 0, np.diff(readings[rows])
    is_same, found = is_later & (changes == 0), np.zeros(len(readings), bool)
    _, places, counts = np.unique(readings[rows], return_inverse=True, return_counts=True)
    is_telling = (counts[places] <= max(FLOOR * len(rows), subjects.sizes.max()))[1:]
    changed = rows[1:][is_later & ~is_same]
    if 0 < len(changed) < FEW_SUBJECTS and is_same.sum() > MANY_COPIES * len(changed):
        label = subjects.labels[subjects.codes[changed[:1]]].tolist()[0]
        raise InputError(
            f"The readings of {name!r} are the same down the rows of nearly every subject, but not "
            f"for {subjects.name} {label!r}. Correct that subject's rows."
        )
    sizes = changes[is_later & ~is_same].astype(np.float32)
    commonest = np.unique(sizes, return_counts=True)[1].max(initial=0)
    least = max(BEYOND_CHANCE * commonest, CARRIED * np.sum(is_later & is_telling))
    if np.sum(is_same & is_telling) > least and commonest <= max(VARIED * len(sizes), 1):
        found[rows[1:][is_same]] = True
    return found


def _by_visit(
    name: str, readings: np.ndarray, subjects: Grouping, visits: np.ndarray, is_one: bool
) -> dict[int, np.ndarray]:
    """Each subject's reading at each visit that has any, counted from 1."""
    if is_one:
        return {1: subjects.means(readings)}
    order = np.argsort(visits, kind="stable")  # so that the earliest of any copies is kept
    is_kept = np.empty(len(order), bool)
    is_kept[order] = ~_are_copies(name, readings[order], subjects.take(order))
    if not is_kept.all():  # the rows are then spans of time, and not visits
        visits = subjects.ranks(np.where(is_kept & ~np.isnan(readings), visits, np.inf))
    rows = np.flatnonzero(is_kept & ~np.isnan(readings))
    seen, places = np.unique(visits[rows], return_inverse=True)
    _check_count(name, len(seen))
    wide = np.full((len(seen), subjects.count), np.nan)
    wide[places, subjects.codes[rows]] = readings[rows]
    return dict(zip((seen + 1).tolist(), wide, strict=True))


def _check_count(name: str, count: int) -> None:
    if count > MOST_READINGS:
        raise InputError(
            f"A subject has {count:,} readings of {name!r}, and the limit is {MOST_READINGS}. "
            "Average them in groups first."
        )
