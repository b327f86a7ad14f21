"""Test that the posteriors are right, and print the tables of docs/calibration.md.

At full size the page's tables are rewritten in place. The exit status is 1 if a target is missed.
The parts on clusters print and write each row as it is done, and keep the rows of other cells.
"""

import argparse
import os
import sys
from pathlib import Path
from time import perf_counter

from timing import THREAD_LIMITS, with_tables
lazy from trust.by_row import Part

PAGE = Path(__file__).resolve().parent.parent / "docs" / "calibration.md"
WHOLE = (
    "awkward",
    "varied",
    "coverage",
    "cox",
    "ranks",
    "hard",
    "ordinary",
    "nodes",
    "summed-ranks",
    "curves",
)
BY_ROW = ("cluster_ranks", "cluster_coverage")
PARTS = (*WHOLE, *BY_ROW)
FITS = 1000


def run_by_row(name: str, part: Part, options: argparse.Namespace) -> list[str]:
    """Run the chosen cells, and return the targets that they missed."""
    if not (cells := part.chosen(options.cells)):
        return []
    print(f"## {name}\n\n{' | '.join(part.header)}", flush=True)
    misses, began = [], perf_counter()
    for cell, (row, missed) in part.rows(cells, options.fits, options.jobs):
        print(" | ".join([cell, *row]), f"(at {perf_counter() - began:.0f} s)", *missed, flush=True)
        misses += missed
        if options.write:
            page = part.with_row(PAGE.read_text(encoding="utf-8"), name, [cell, *row])
            PAGE.write_text(page, encoding="utf-8")
    print()
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=PARTS,
        help=f"any of {', '.join(PARTS)} (by default, all); or long-runs, to redo those of hard",
    )
    parser.add_argument(
        "--fits",
        type=int,
        default=FITS,
        help="data sets in each cell; a tenth in each awkward case, a quarter in cluster_ranks",
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes; no result depends on it")
    parser.add_argument(
        "--cells",
        nargs="+",
        default=[""],
        metavar="TEXT",
        help="in the parts on clusters, run only the cells whose names contain one of these",
    )
    parser.add_argument("--write", action="store_true", help="rewrite the tables at any --fits")
    options = parser.parse_args()
    options.write |= options.fits == FITS
    if unknown := set(options.parts) - {*PARTS, "long-runs"}:
        parser.error(f"there is no part {min(unknown)!r}")
    if min(options.fits, options.jobs) < 1:
        parser.error("--fits and --jobs must be at least 1")

    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))  # NumPy reads these on import
    from trust import (
        awkward,
        cluster_coverage,
        cluster_ranks,
        coverage,
        curves,
        hard,
        nodes,
        ordinary,
        partial_likelihood,
        ranks,
    )

    by_row = {
        name: module.PART
        for name, module in zip(BY_ROW, (cluster_ranks, cluster_coverage), strict=True)
        if name in options.parts
    }
    for word in filter(None, options.cells):
        if not any(part.chosen([word]) for part in by_row.values()):
            cells = "; ".join(cell for part in by_row.values() for cell in part.cells)
            parser.error(f"{word!r} is in none of these parts' cells: {cells or 'they have none'}")
    if "long-runs" in options.parts:
        hard.store_long_runs(options.jobs)
    misses = []
    others = (part.section for part in (coverage, partial_likelihood, ranks, hard, ordinary))
    summed = nodes.section, ranks.summed_section, curves.section
    sections = awkward.section, awkward.varied_section, *others, *summed
    for name, run in zip(WHOLE, sections, strict=True):
        if name in options.parts:
            began = perf_counter()
            section = run(options.fits, options.jobs)
            print(f"## {name} ({perf_counter() - began:.0f} s)\n\n{section.text}\n", flush=True)
            misses += section.misses
            if options.write:
                page = with_tables(PAGE.read_text(encoding="utf-8"), {name: section.text})
                PAGE.write_text(page, encoding="utf-8")
    for name, part in by_row.items():
        misses += run_by_row(name, part, options)
    if misses:
        sys.exit("\n".join(["Targets missed:", *misses]))


if __name__ == "__main__":
    main()
