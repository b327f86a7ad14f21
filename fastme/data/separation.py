"""Find the columns that aren't affine, and split each into a function of x and a partner."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastme.data.aliases import restore
from fastme.data.curves import ROWS_AT_ONCE, Curve, Functions, rounded
from fastme.data.domain import find_domain
from fastme.data.evaluator import Evaluator
from fastme.data.measurement import Discrete, Latent
from fastme.exceptions import InputError
from fastme.numerics.rows import GOLDEN, some_rows

ROWS_TRIED, ROWS_KEPT = 300, 1000
BETWEEN = 0.37  # of the way from one value to another, where an affine term is tested


def bent_pairs(
    evaluator: Evaluator,
    latents: list[Latent],
    measured: Mapping[str, np.ndarray],
    pairs: list[tuple[int, int]],
    first: np.ndarray,
) -> list[tuple[int, int]]:
    """The (column, latent) pairs that aren't affine, at the measured values or well beyond them.

    `first` has the columns at those values. The rows where each is largest show a rare partner.
    """
    largest = [np.abs(np.nan_to_num(first[j])).argmax() for j in {j for j, _ in pairs}]
    rows = np.union1d(some_rows(evaluator.rows, ROWS_TRIED), largest).astype(int)
    rows = np.resize(rows, max(len(rows), ROWS_TRIED))
    start = {name: values[rows] for name, values in measured.items()}
    points = [start]
    for x in latents:
        origin = np.broadcast_to(x.origin, evaluator.rows)[rows]
        near = x.logged(start[x.name])
        far = origin + 5 * x.scale * np.sin(2.4 * np.arange(len(rows)) + 1)
        points += [start | {x.name: x.unlogged(at)} for at in (far, near + BETWEEN * (far - near))]
    stacked = {name: np.concatenate([point[name] for point in points]) for name in start}
    found = evaluator.take(np.tile(rows, len(points)))(stacked)
    found = found.reshape(*found.shape[:2], len(points), -1).swapaxes(1, 2)
    with np.errstate(invalid="ignore", over="ignore"):
        return [
            (j, k)
            for j, k in pairs
            for near, far, between in [found[j, [0, 2 * k + 1, 2 * k + 2]]]
            if not agree(near + BETWEEN * (far - near), between)
        ]


def agree(expected: np.ndarray, actual: np.ndarray) -> bool:
    rounding = 1e-7 * np.ptp(actual) + 1e-13 * np.abs(actual).max()
    return bool(np.isfinite(rounding) and np.abs(expected - actual).max() <= rounding)


def curved_terms(
    bent: list[tuple[int, int]],
    pairs: list[tuple[int, int]],
    latents: list[Latent],
    terms: Mapping[int, Any],
    names: list[str],
) -> tuple[int, list[Any]]:
    """The one curved latent, and its terms. An assigned one's all count: they share one origin."""
    (first, k), is_assigned = bent[0], not latents[bent[0][1]].columns
    columns = [j for j, i in pairs if i == k] if is_assigned else [j for j, _ in bent]
    for j in columns:
        if len(noisy := [latents[i].name for column, i in pairs if column == j]) > 1:
            raise not_separable(names[j], noisy)
    for j, other in bent:
        if other != k:
            raise InputError(
                f"The terms {names[first]!r} and {names[j]!r} are curved in the true "
                f"{latents[k].name!r} and {latents[other].name!r}, and only one noisy covariate "
                "can be summed over. Keep one straight. If its error is normal on the scale of its "
                "term, transform its readings first; or for a log, give log=True."
            )
    return k, list(dict.fromkeys(terms[j] for j in columns))


def likely_values(x: Latent, error_variance: np.ndarray) -> Iterator[np.ndarray]:
    """A value for each row, such that they are spread as the true ones are: to place knots by.

    Then the same with ever more of the lowest raised, for a term that has no value down there.
    """
    if x.columns:
        values, is_read = x.mean_reading.copy(), x.counts > 0
        values[~is_read] = np.resize(values[is_read], np.count_nonzero(~is_read))
        mean, variance = values.mean(), values.var()
        error = np.minimum(error_variance / np.maximum(x.counts, 1), variance)[is_read].mean()
        values = x.unlogged(mean + (values - mean) * np.sqrt(max(1 - error / variance, 0.1)))
    else:
        shares = (np.arange(len(x.naive)) + 0.5) * GOLDEN % 1
        values = x.naive + np.sqrt(3 * error_variance) / np.pi * np.log(shares / (1 - shares))
    yield (values := rounded(values, x))
    for least in np.quantile(values, [0.01, 0.05, 0.2, 0.4], method="higher"):
        yield np.maximum(values, least)


def separate(
    evaluator: Evaluator,
    terms: Mapping[Any, bool],
    latent: int,
    x: Latent,
    values: np.ndarray,
    first: np.ndarray,
) -> tuple[Curve, dict[int, np.ndarray]]:
    """The curve, and its columns' partners. `terms` says which of the curved terms have any.

    `first` has the formula's columns at those `values` of x.
    """
    indices, spec = evaluator.spec.term_indices, evaluator.spec.subset(list(terms))
    columns = [j for term in spec.term_indices for j in indices[term]]
    waiting = [i for i, j in enumerate(columns) if any(terms[t] and j in indices[t] for t in terms)]
    evaluator = replace(evaluator, spec=spec)
    probes: list[tuple[float, float] | None] = [None] * len(columns)
    partners = dict.fromkeys(columns, np.ones(()))
    while waiting:
        value = float(values[np.abs(first[columns[waiting[0]]]).argmax()])
        found = evaluator({x.name: np.full(evaluator.rows, value)})
        for i in [*waiting]:
            size = float(found[i].flat[np.abs(found[i]).argmax()])
            if i == waiting[0] or abs(size) > 0.05 * np.abs(first[columns[i]]).max():
                probes[i], partners[columns[i]] = (value, size or 1.0), found[i] / (size or 1.0)
                waiting.remove(i)

    rows: list[int] = []
    places, sizes = [], []
    for j in columns:
        partner = np.broadcast_to(partners[j], (len(evaluator.versions), evaluator.rows))
        if not np.abs(partner[:, rows]).max(initial=0) > 0.1:
            rows.append(int(np.abs(partner).max(axis=0).argmax()) if partners[j].ndim else 0)
        version, row = divmod(int(np.abs(partner[:, rows]).argmax()), len(rows))
        places.append((version, row))
        sizes.append(partner[version, rows[row]] or 1.0)
    functions = Functions(x.name, evaluator.take(np.array(rows)), places, np.array(sizes))
    typical = np.quantile(values, (np.arange(ROWS_KEPT) + 0.5) / ROWS_KEPT, method="inverted_cdf")
    floor, breaks = find_domain(functions, x, typical, [restore(str(term)) for term in terms])
    return Curve(latent, x, columns, functions, probes, typical, floor, breaks), partners


def check_separated(
    curve: Curve,
    partners: Mapping[int, np.ndarray],
    values: np.ndarray,
    first: np.ndarray,
    discrete: Discrete | None,
    names: list[str],
) -> None:
    """They must give `first`. It takes the rows in parts, to show up a term that pools them."""
    parts = np.array_split(values, len(values) // ROWS_AT_ONCE + 2)
    partners = {j: on_record(of, discrete) if of.ndim else of for j, of in partners.items()}
    for end, part in zip(np.cumsum([*map(len, parts)]), parts, strict=True):
        rows = slice(end - len(part), end)
        for j, function in zip(curve.columns, curve.functions(part), strict=True):
            partner = partners[j][rows] if partners[j].ndim else partners[j]
            if not agree(function * partner, first[j, rows]):
                raise not_separable(names[j], [curve.variable.name])


def on_record(values: np.ndarray, discrete: Discrete | None) -> np.ndarray:
    """Of (version, row) values, those at each row's record; at the first level, if it has none."""
    if discrete is None:
        return values[..., 0, :]
    return values[..., np.nan_to_num(discrete.record).astype(int), np.arange(values.shape[-1])]


def not_separable(term: str, noisy: list[str]) -> InputError:
    if len(noisy) > 1:
        return InputError(
            f"The term {term!r} joins the noisy {' and '.join(map(repr, noisy))} in a way that "
            f"can't be summed over. Only a plain product, {noisy[0]}:{noisy[1]}, can: with no "
            "curve in it, and no third variable. Drop the term, or fit each level apart."
        )
    return InputError(
        f"The term {term!r} isn't a function of a row's own true {noisy[0]!r}, times exact "
        f"columns. Split it into such terms, as in I({noisy[0]}**2):z. For a mean or an sd, write "
        f"center({noisy[0]}) or scale({noisy[0]})."
    )
