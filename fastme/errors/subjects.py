"""Readings of a variable that has one true value for each subject.

They may be repeated down a subject's rows, carried forward from the last visit, or new on each row.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastme.data.clusters import Grouping
from fastme.data.measurement import Latent, Measurement
from fastme.data.table import combine
from fastme.exceptions import InputError

MOST_READINGS = 64
VISIT = " | visit "  # between a column's name and the number of a reading in it
CARRIED, BEYOND_CHANCE = 0.25, 3  # the least share of unchanged readings; and over the next change
EXACT = 1e-14  # an error's variance over the readings', in place of 0, which can't be inverted
FEWEST_RUNS = 5
LIKE_RUNS, LIKE_COPIES = 0.25, 0.9  # shares: of adjacent rows, beyond chance; of distinct readings
FINE = 0.5  # readings to each value that could have been recorded, over one sd


def check_subject(subject: object) -> None:
    if not (subject is None or isinstance(subject, str)):
        raise InputError('subject= takes the name of the column that says whose each row is: "id".')


def by_subject(part: Measurement, subjects: Grouping, like: Measurement | None) -> Measurement:
    """What a design read row by row, with all of a subject's readings on each of its rows.

    New rows have the columns of the fitted ones, `like`.
    """
    if part.noisy_outcome:
        raise InputError(
            f"The outcome {part.noisy_outcome!r} has a value on each row, so its entry in errors "
            "takes no subject=. Give it an entry of its own."
        )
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
        is_repeated = column in like.latent(x.name).columns if like else None
        if is_repeated or (is_repeated is None and subjects.is_constant(readings)):
            found[column] = subjects.means(readings)
        else:
            visits = _visits(x.name, _without_carried(readings, subjects), subjects)
            found |= {f"{column}{VISIT}{v}": of_visit for v, of_visit in visits.items()}
    columns = like.latent(x.name).columns if like else sorted(found, key=_visit_number)
    _check_count(x.name, len(columns))
    readings = np.array([found.get(c, np.full(subjects.count, np.nan)) for c in columns])
    x = replace(x, columns=columns, readings=readings[:, subjects.codes], once=subjects.first)
    return Measurement([x])


def of_known_subjects(
    fitted: Measurement, names: tuple[str, ...], places: np.ndarray, subjects: Grouping
) -> Measurement:
    """The fit's readings of those variables, on new rows of its subjects at those `places`."""
    once, rows = fitted.counted_once(names[0]), places[subjects.codes]
    latents = [
        replace(x, readings=x.readings[:, rows], once=subjects.first)
        for x in map(once.latent, names)
    ]
    known = {p: v[rows] if v.ndim else v for p, v in once.known.items() if p <= {*names}}
    return Measurement(latents, known=known)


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
            weights = np.where(
                np.isnan(_without_carried(readings, subjects, bars)), np.nan, 1 / bars
            )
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


def _without_carried(
    readings: np.ndarray, subjects: Grouping, bars: np.ndarray | None = None
) -> np.ndarray:
    """A reading that stays the same is a copy, if far more do so than make any one change."""
    rows = np.argsort(subjects.codes, kind="stable")
    rows = rows[~np.isnan(readings[rows])]
    is_later = np.diff(subjects.codes[rows]) == 0
    changes = np.abs(np.diff(readings[rows]))
    is_same = is_later & (changes == 0) & (bars is None or np.diff(bars[rows]) == 0)
    sizes = changes[is_later & ~is_same].astype(np.float32)
    commonest = np.unique(sizes, return_counts=True)[1].max(initial=0)
    if is_same.sum() <= max(BEYOND_CHANCE * commonest, CARRIED * is_later.sum() * (commonest > 2)):
        return readings
    found = readings.copy()
    found[rows[1:][is_same]] = np.nan
    return found


def _visits(name: str, readings: np.ndarray, subjects: Grouping) -> dict[int, np.ndarray]:
    """Each subject's first reading, its second, and so on, in the order of its rows."""
    rows = np.argsort(subjects.codes, kind="stable")
    rows = rows[~np.isnan(readings[rows])]
    codes = subjects.codes[rows]
    turns = np.arange(len(rows)) - np.searchsorted(codes, codes)
    _check_count(name, count := turns.max(initial=-1) + 1)
    wide = np.full((count, subjects.count), np.nan)
    wide[turns, codes] = readings[rows]
    return dict(enumerate(wide, 1))


def _check_count(name: str, count: int) -> None:
    if count > MOST_READINGS:
        raise InputError(
            f"A subject has {count:,} readings of {name!r}, and the limit is {MOST_READINGS}. "
            "Average them in groups first."
        )


def check_not_repeated(x: Latent, variance: np.ndarray, robust: bool) -> Iterator[str]:
    """Copies of one reading would pass for independent ones, with errors that average out."""
    is_plain = (x.counts > 0) & (True if x.sides is None else ~x.sides.any(axis=0))
    rows = np.flatnonzero(is_plain)[:20_000]
    codes = combine([*x.readings[:, rows], np.broadcast_to(variance, len(is_plain))[rows]])
    counts = np.bincount(codes)
    if len(counts) < FEWEST_RUNS or len(counts) > 0.8 * len(rows):
        return
    values = x.mean_reading[rows]
    if _is_in_runs(values, codes, counts) or _is_copied(x.readings[:, rows], counts):
        message = (
            f"The readings of {x.name!r} repeat from row to row, as one measurement of each "
            "subject would. Taken for independent ones, they give a wrong slope and intervals that "
            'are too narrow. Name the column that says whose each row is: subject="id" in its '
            "entry of errors, or --subject X=COLUMN."
        )
        if robust:
            raise InputError(f"{message} With robust=False they are taken as they are.")
        yield message


def _is_in_runs(values: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> bool:
    """Sorted rows have their ties in runs too, but those nearly all rise, or all fall."""
    is_same, shares = np.diff(codes) == 0, counts / len(codes)
    rises = np.mean(np.diff(values)[~is_same] > 0)
    is_clear = is_same.sum() >= 2 * FEWEST_RUNS and is_same.mean() > shares @ shares + LIKE_RUNS
    return bool(is_clear and 0.2 < rises < 0.8)


def _is_copied(readings: np.ndarray, counts: np.ndarray) -> bool:
    """In any order: nearly every reading comes again, though they have too many digits to tie."""
    values = np.unique(readings[~np.isnan(readings)])
    crowding = counts.sum() * np.diff(values).min(initial=np.inf) / values.std()
    is_fine = len(counts) >= 2 * FEWEST_RUNS and crowding < FINE
    return bool(is_fine and np.mean(counts > 1) >= LIKE_COPIES)
