"""What a column's value labels make of it: a factor, or still numbers, in any format."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastme.cli.files.cells import MISSING, among_kept, is_code
from fastme.cli.files.source import Source
from fastme.exceptions import InputError

_NO_ANSWER = re.compile(
    r"refus|missing|know|\bdk\b|n[o']t (sure|appl|as[kc]|answ|stat|rec|det)|no (answer|opinion)",
    re.I,
)


def with_labels(
    column: pd.Series, labels: Mapping[Any, str], source: Source, is_declared: bool
) -> pd.Series:
    """A factor in the order of its codes, if all have labels. --missing names a code or a label."""
    labels = {code: text.strip() for code, text in labels.items()}
    labels = {code: text for code, text in labels.items() if text not in ("", _spelt(code))}
    if not labels:
        return column
    rows, found = pd.factorize(column, sort=True)
    gaps = [code for code, text in labels.items() if text in (*MISSING, *source.missing)]
    is_kept = ~(found.isin(gaps) | is_code(found.to_series(), source.missing).to_numpy())
    codes, rows = found[is_kept], among_kept(rows, is_kept)
    has_label = codes.isin(list(labels))
    if column.name in source.codes or not has_label.any():
        return column.mask(rows < 0)
    if not (has_label.all() or is_declared or codes.dtype.kind not in "iuf"):
        _check_scale(column, labels, codes[has_label], codes[~has_label])
        return column.mask(rows < 0)
    places, levels = pd.factorize(np.array([labels.get(c, _spelt(c)) for c in codes], object))
    factor = pd.Categorical.from_codes(np.append(places, -1)[rows], levels, ordered=True)
    return pd.Series(factor, column.index, name=column.name)


def _check_scale(
    column: pd.Series, labels: Mapping[Any, str], labelled: pd.Index, plain: pd.Index
) -> None:
    """Labels among plain numbers are a scale's anchors, or else may mark gaps, as 99 often does."""
    ends = [code for code in labels if not isinstance(code, str)]
    has_anchors = min(ends) < plain.min() and plain.max() < max(ends)
    for code in labelled:
        is_a_step = np.abs(plain - code).min() <= 1 and abs(code) not in (9, 99)
        if not (has_anchors and is_a_step) or _NO_ANSWER.search(labels[code]):
            name = column.name
            raise InputError(
                f"Row {(column == code).idxmax()} of column {name!r} holds {labels[code]!r} (code "
                f"{_spelt(code)}), among plain numbers. Pass --missing={labels[code]!r} if it "
                f"marks a gap, or --codes {name!r} to use the codes; or write C({name})."
            )


def _spelt(code: Any) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"
