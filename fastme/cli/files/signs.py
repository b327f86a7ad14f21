"""Which values of a file are only limits: by a < or > in the cell, or in a column beside it."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fastme.data.limits import ABOVE, BELOW
from fastme.exceptions import InputError

SIGN = re.compile(rf"(?:{'|'.join(sorted(BELOW + ABOVE, key=len, reverse=True))})\s*")


@dataclass(frozen=True)
class Limits:
    """`sides` is 1 where a value is below the one given, -1 where above, and otherwise 0."""

    sides: pd.Series
    column: str  # the first that marks any
    first: str  # its first such cell, in words

    def joined(self, sides: pd.Series | np.ndarray, name: str) -> Limits:
        """With the limits that something else marks in the same column."""
        if (clash := self.sides * sides < 0).any():
            raise InputError(
                f"Row {clash.idxmax()} of column {name!r} is marked as both < and >. A value can "
                "be a limit from one side only: correct the cell or its flag."
            )
        return replace(self, sides=np.sign(self.sides + sides))


def side_of(cell: object) -> int:
    """That of the sign with which a cell starts."""
    if not isinstance(cell, str):
        return 0
    return cell.startswith(BELOW) - cell.startswith(ABOVE)


def without_sign(cell: object) -> object:
    return cell[sign.end() :] if isinstance(cell, str) and (sign := SIGN.match(cell)) else cell
