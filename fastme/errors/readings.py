"""What `Known` and `Replicates` share: readings that are on a log scale, or are only limits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastme.data.limits import read_sides
from fastme.data.measurement import Latent, logs_of
from fastme.data.table import Table
from fastme.exceptions import InputError

Flags = tuple[str | None, ...]


def one_for_each(argument: str, flags: Any, count: int) -> Flags:
    """The flag of each reading, or None if it has none."""
    if flags is None:
        return (None,) * count
    found = tuple(flags) if isinstance(flags, tuple | list) else (flags,)
    if len(found) != count or not all(flag is None or isinstance(flag, str) for flag in found):
        each = "the name of a column" if count == 1 else f"{count} columns, one for each reading,"
        raise InputError(f"{argument}= takes {each} that is 1 for a limit and 0 otherwise.")
    return found


def read_latent(
    table: Table, name: str, columns: Sequence[str], log: bool, less_than: Any, greater_than: Any
) -> Latent:
    x = Latent.read(table, name, columns)
    if log:
        x = replace(x, readings=logs_of(x.readings, columns, table), is_log=True)
    if less_than is None and greater_than is None:
        return x
    below = one_for_each("less_than", less_than, len(columns))
    above = one_for_each("greater_than", greater_than, len(columns))
    flags = zip(below, above, ~np.isnan(x.readings), strict=True)
    sides = np.array([read_sides(table, *of_reading) for of_reading in flags])
    return replace(x, sides=sides) if sides.any() else x


def check_limits(x: Latent) -> Iterator[str]:
    """A flag that points the wrong way, or marks the measurements, would mislead unseen."""
    if x.sides is None:
        return
    measured = np.sort(x.readings[(x.sides == 0) & ~np.isnan(x.readings)])
    if len(np.unique(measured)) < 3:
        raise InputError(
            f"Nearly every value of {x.name!r} is marked as a limit, so nothing shows its spread. "
            "Check that the flag is 1 for a limit, and 0 for a measurement."
        )
    for side, word, other in ((1, "below", "greater_than"), (-1, "above", "less_than")):
        limits = x.readings[x.sides == side]
        beyond = np.searchsorted(side * measured[::side], side * limits, "right") / len(measured)
        if len(limits) >= 5 and beyond.mean() > 0.9:
            yield (
                f"{len(limits):,} values of {x.name!r} are said to be {word} limits that nearly "
                f"all the measurements are {word} too, which says little. If the flag points the "
                f"wrong way, name it in {other}=."
            )


def limits_in_words(x: Latent) -> str:
    sides = np.zeros(0) if x.sides is None else x.sides
    counts = {"below": np.count_nonzero(sides > 0), "above": np.count_nonzero(sides < 0)}
    listed = " and ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return f" Some readings are limits: {listed} the value given." * bool(listed)
