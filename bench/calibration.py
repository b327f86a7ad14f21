"""Test that the posteriors are right, and print the tables of docs/calibration.md.

At full size the page's tables are rewritten in place. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
from pathlib import Path
from time import perf_counter

from timing import THREAD_LIMITS, with_tables

PAGE = Path(__file__).resolve().parent.parent / "docs" / "calibration.md"
PARTS = (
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
FITS = 1000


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
        help="data sets in each cell; a tenth in each awkward case",
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes; no result depends on it")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, "long-runs"}:
        parser.error(f"there is no part {min(unknown)!r}")
    if min(options.fits, options.jobs) < 1:
        parser.error("--fits and --jobs must be at least 1")

    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))  # NumPy reads these on import
    from trust import awkward, coverage, curves, hard, nodes, ordinary, partial_likelihood, ranks

    if "long-runs" in options.parts:
        hard.store_long_runs(options.jobs)
    misses = []
    others = (part.section for part in (coverage, partial_likelihood, ranks, hard, ordinary))
    summed = nodes.section, ranks.summed_section, curves.section
    sections = awkward.section, awkward.varied_section, *others, *summed
    for name, run in zip(PARTS, sections, strict=True):
        if name in options.parts:
            began = perf_counter()
            section = run(options.fits, options.jobs)
            print(f"## {name} ({perf_counter() - began:.0f} s)\n\n{section.text}\n", flush=True)
            misses += section.misses
            if options.fits == FITS:
                page = with_tables(PAGE.read_text(encoding="utf-8"), {name: section.text})
                PAGE.write_text(page, encoding="utf-8")
    if misses:
        sys.exit("\n".join(["Targets missed:", *misses]))


if __name__ == "__main__":
    main()
