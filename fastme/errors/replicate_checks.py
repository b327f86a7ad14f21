"""Whether repeated readings look like one true value plus errors that are independent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fastme.data.measurement import Latent
from fastme.exceptions import InputError
from fastme.numerics.evidence import CLEAR

ENOUGH_PAIRS = 50  # to judge whether two readings are of one thing
PRECISE = 0.1  # the sampling variance of the log of a variance that is worth comparing

Visits = tuple[tuple[str, ...], ...]


def check_readings(latent: Latent, visits: Visits, robust: bool) -> Iterator[str]:
    """Raise, or yield the warnings."""
    name = latent.name
    pairs = list(_pairs(latent))
    if all(any({*pair.names} <= {*visit} for visit in visits) for pair in pairs):
        apart = " from different visits" * bool(pairs)
        raise InputError(
            f"No row has two readings of {name!r}{apart}, so nothing shows the size of its "
            "error. Add rows that were measured twice, or use Known or Reliability."
        )
    copies = [pair for pair in pairs if pair.is_copy]
    if len(copies) == len(pairs):
        raise InputError(
            f"The readings of {name!r} are copies of each other, to a millionth of "
            "their spread, so they show no error. Check the columns, or treat it as exact."
        )
    for pair in copies:
        if pair.count >= ENOUGH_PAIRS:
            raise InputError(
                f"The readings {pair.names[0]!r} and {pair.names[1]!r} are copies of each "
                f"other, which would hide part of the error of {name!r}. Leave one out."
            )
    if (found := _hidden_visits(latent, pairs, visits)) != visits:
        call = ", ".join(repr(visit if len(visit) > 1 else visit[0]) for visit in found)
        message = (
            f"Some readings of {name!r} share part of their error, as those of one visit do, which "
            f"would make the correction too small. Group them: Replicates({call})."
        )
        if robust:
            raise InputError(f"{message} With robust=False they are taken as they are.")
        yield message
    elif not robust and len(visits) == len(latent.columns):
        yield from _check_alike(name, pairs)
    for pair in pairs:
        if pair.count >= ENOUGH_PAIRS and (mismatch := _mismatch(latent, pair)):
            yield (
                f"{pair.names[0]!r} and {pair.names[1]!r} don't look like two readings of "
                f"{name!r}: {mismatch}"
            )
            return


@dataclass(frozen=True)
class _Pair:
    """Two readings on the rows that have both, on the inner scale."""

    names: tuple[str, str]
    count: int
    variances: tuple[float, float]
    spread: float  # the variance of their difference
    log_noise: float  # the sampling variance of its log
    is_copy: bool


def _pairs(latent: Latent) -> Iterator[_Pair]:
    named = zip(latent.columns, latent.readings, strict=True)
    for (a, first), (b, second) in combinations(named, 2):
        difference = (first - second) / latent.scale
        has_both = ~np.isnan(difference)
        if not has_both.any():
            continue
        difference = difference[has_both]
        squares = (difference - difference.mean()) ** 2
        count, spread = len(squares), float(squares.mean())
        is_constant = spread <= 1e-12  # any less, and the readings' covariance can't be inverted
        log_noise = math.inf if is_constant else max(squares.var() / spread**2, 2) / count
        variances = (
            first[has_both].var() / latent.scale**2,
            second[has_both].var() / latent.scale**2,
        )
        is_copy = is_constant and (count > 2 or not difference.any())
        yield _Pair((a, b), count, variances, spread, log_noise, is_copy)


def _check_alike(name: str, pairs: list[_Pair]) -> Iterator[str]:
    """With independent errors of one size, every difference has the same variance."""
    ordered = sorted(pairs, key=lambda pair: pair.spread)
    precise = [pair for pair in ordered if pair.log_noise < PRECISE]
    if len(precise) > 1 and _is_closer(low := precise[0], high := precise[-1]):
        yield (
            f"The readings of {name!r} aren't alike: {' - '.join(high.names)} varies "
            f"{high.spread / low.spread:.1f} times as much as {' - '.join(low.names)}. Leave out "
            "robust=False, to give each its own error."
        )


def _is_closer(low: _Pair, high: _Pair) -> bool:
    if max(low.log_noise, high.log_noise) >= PRECISE:
        return False
    ratio = high.spread / low.spread
    return ratio > 1.3 and math.log(ratio) > 4 * math.sqrt(low.log_noise + high.log_noise)


def _hidden_visits(latent: Latent, pairs: list[_Pair], visits: Visits) -> Visits:
    """`visits`, joined where two readings agree with each other more than with a third.

    A third that is merely noisier would differ more from both, and yet go with each as they do.
    """
    named = {frozenset(pair.names): pair for pair in pairs}
    visit_of = {column: visit for visit in visits for column in visit}
    joined = dict(visit_of)
    for pair in sorted(pairs, key=lambda pair: pair.spread):
        a, b = pair.names
        thirds = {
            c: min(others, key=lambda other: other.spread)
            for c in latent.columns
            if c not in visit_of[a] + visit_of[b]
            if len(others := [named[key] for x in (a, b) if (key := frozenset([x, c])) in named])
            > 1
        }
        both = tuple(c for c in latent.columns if c in joined[a] + joined[b])
        if not thirds or joined[a] == joined[b] or len(both) == len(latent.columns):
            continue
        c = max(thirds, key=lambda c: thirds[c].spread)
        if _is_closer(pair, thirds[c]) and _share_error(latent, a, b, c):
            joined |= dict.fromkeys(both, both)
    return tuple(dict.fromkeys(joined.values()))


def _share_error(latent: Latent, *columns: str) -> bool:
    """Whether each of the first two covaries more with the other than with the third."""
    readings = latent.readings[[latent.columns.index(column) for column in columns]]
    readings = readings[:, ~np.isnan(readings).any(axis=0)]
    if readings.shape[1] < ENOUGH_PAIRS:
        return False
    a, b, c = readings - readings.mean(axis=1, keepdims=True)
    gaps = np.array([a * (b - c), b * (a - c)])
    return bool((gaps.mean(axis=1) * math.sqrt(len(a)) > CLEAR * gaps.std(axis=1)).all())


def _mismatch(latent: Latent, pair: _Pair) -> str | None:
    """Why two columns can't be one true value plus errors of one size, and what to do."""
    low, high = sorted(pair.variances)
    if high > 3 * low:
        # Measuring again only after a high first reading narrows the first on those rows alone.
        narrow, wide = pair.names if low == pair.variances[0] else pair.names[::-1]
        overall = dict(zip(latent.columns, np.nanvar(latent.readings, axis=1), strict=True))
        if overall[wide] > 3 * overall[narrow]:
            return (
                f"{wide!r} is far more spread out than {narrow!r}. Check their units, and for a "
                "code such as 0 or -99 that means missing."
            )
    covariance = (low + high - pair.spread) / 2
    if covariance < math.sqrt(low * high / pair.count):
        return (
            "they hardly go together, so it may be all noise, and its slope then rests on the "
            "priors. Check that the rows of the two columns match."
        )
    return None
