"""The errors and warnings that fastme raises."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent / "_")[:-1]


class InputError(ValueError):
    """The data or the arguments can't be fitted. The message names the cause and the remedy."""


class RuledOutError(InputError):
    """The stated size of an error is more than the data leave room for."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class DataWarning(UserWarning):
    """Rows were left out, or the data sit badly with what the model assumes."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the first line of the call stack that is outside fastme."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def suggest(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices` to a mistyped `name`, or lists them."""
    folded = {str(choice).lower(): choice for choice in choices}
    if near := get_close_matches(str(name).lower(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    if not folded:
        return "There is none to choose from."
    shown = ", ".join(repr(choice) for choice in list(folded.values())[:12])
    return f"Choose from {shown}{', ...' if len(folded) > 12 else ''}."
