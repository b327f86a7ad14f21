"""Take lme4's random terms, such as (1 + time | id), out of the text of a formula."""

import re
from collections.abc import Iterator
from itertools import accumulate

from fastme.data.aliases import restore
from fastme.exceptions import InputError

_MARKS = re.compile(r"""'[^']*'|"[^"]*"|[(){}\[\]]|\|\|?""")
_GROUPING = re.compile(r"\s*\w+\s*([:/]\s*\w+\s*)*")

Written = tuple[tuple[str, ...], str, bool]  # the grouping columns, the effects, and whether `||`


def split_random_terms(aliased: str) -> tuple[str, list[Written]]:
    """The formula without them, and a term for each factor that they name."""
    found: list[Written] = []
    for start, bar, end in reversed(list(_brackets_with_bars(aliased))):
        before, after = aliased[:start].rstrip(), aliased[end + 1 :].lstrip()
        effects, grouping = aliased[start + 1 : bar.start()], aliased[bar.end() : end]
        written = restore(aliased[start + 1 : end])
        if not (before.endswith(("+", "~")) and after[:1] in ("", "+", "-") and effects.strip()):
            raise InputError(
                f"({written}) must be added as a term of its own, as in y ~ x + (1 + time | id)."
            )
        if not _GROUPING.fullmatch(grouping):
            raise InputError(
                f"In ({written}), name columns after the bar: site, site/id for ids within sites, "
                "or site:id for their combinations. Compute anything else as a column."
            )
        levels = [tuple(map(restore, re.findall(r"\w+", part))) for part in grouping.split("/")]
        found[:0] = [(by, effects, bar[0] == "||") for by in accumulate(levels)]
        aliased = f"{before[:-1]} {after}" if before.endswith("+") else f"{before} 1 {after}"
    return aliased, found


def _brackets_with_bars(aliased: str) -> Iterator[tuple[int, re.Match[str], int]]:
    """Those on the right side that are no call's."""
    depth, start, bar = 0, 0, None
    for mark in _MARKS.finditer(aliased, aliased.find("~") + 1):
        if mark[0] in "({[":
            depth += 1
            start, bar = (mark.start(), None) if depth == 1 else (start, bar)
        elif mark[0] in ")}]":
            depth -= 1
            is_call = re.search(r"[\w)\]]$", aliased[:start])
            if bar and depth == 0 and mark[0] == ")" and not is_call:
                yield start, bar, mark.start()
        elif mark[0][0] == "|" and depth == 1:
            bar = mark
