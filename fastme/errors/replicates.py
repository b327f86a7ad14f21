"""The refusals and warnings for repeated readings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fastme.data.measurement import Latent
from fastme.errors.base import Replicates
from fastme.exceptions import InputError

ENOUGH_PAIRS = 50  # to judge whether two readings are of one thing


@dataclass(frozen=True)
class _Pair:
    """Two readings on the rows that have both, on the inner scale."""

    names: tuple[str, str]
    count: int
    variances: tuple[float, float]
    spread: float  # the variance of their difference
    log_noise: float  # the sampling variance of its log
    is_copy: bool


def check_replicates(latent: Latent, design: Replicates) -> Iterator[str]:
    """Raise, or yield the warnings."""
    pairs = list(_pairs(latent, design))
    if not pairs:
        raise InputError(
            f"No row has two readings of {latent.name!r}, so nothing shows the size of its error. "
            "Add rows that were measured twice, or use Known or Reliability."
        )
    copies = [pair for pair in pairs if pair.is_copy]
    if len(copies) == len(pairs):
        raise InputError(
            f"The readings of {latent.name!r} are copies of each other, to a millionth of their "
            "spread, so they show no error. Check the columns, or treat it as exact."
        )
    for pair in copies:
        if pair.count >= ENOUGH_PAIRS:
            raise InputError(
                f"The readings {pair.names[0]!r} and {pair.names[1]!r} are copies of each other, "
                f"which would hide part of the error of {latent.name!r}. Leave one out."
            )
    yield from _check_alike(latent.name, pairs)
    for pair in pairs:
        if pair.count >= ENOUGH_PAIRS and (mismatch := _mismatch(latent, design, pair)):
            yield (
                f"{pair.names[0]!r} and {pair.names[1]!r} don't look like two readings of "
                f"{latent.name!r}: {mismatch}"
            )
            return


def _pairs(latent: Latent, design: Replicates) -> Iterator[_Pair]:
    for (a, first), (b, second) in combinations(
        zip(design.readings, latent.readings, strict=True), 2
    ):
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
    precise = sorted((pair for pair in pairs if pair.log_noise < 0.1), key=lambda p: p.spread)
    if len(precise) < 2:
        return
    low, high = precise[0], precise[-1]
    ratio = high.spread / low.spread
    if ratio > 1.3 and math.log(ratio) > 4 * math.sqrt(low.log_noise + high.log_noise):
        yield (
            f"The readings of {name!r} aren't alike: {' - '.join(high.names)} varies "
            f"{ratio:.1f} times as much as {' - '.join(low.names)}. If some come from the "
            "same visit they share part of their error, and the correction is too small: "
            "average each visit first, and give the averages as the replicates."
        )


def _mismatch(latent: Latent, design: Replicates, pair: _Pair) -> str | None:
    """Why two columns can't be one true value plus errors of one size, and what to do."""
    low, high = sorted(pair.variances)
    if high > 3 * low:
        # Measuring again only after a high first reading narrows the first on those rows alone.
        narrow, wide = pair.names if low == pair.variances[0] else pair.names[::-1]
        overall = dict(zip(design.readings, np.nanvar(latent.readings, axis=1), strict=True))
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
