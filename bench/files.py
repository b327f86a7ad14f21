"""The command on each format, against a script that calls that format's library and then `fit`.

python bench/files.py [--rows 100 1000000] [--only csv dta] [--folder DIR] [--sas7bdat FILE]

Both are whole processes, and both print the fit. The model is linear, which is the quickest and so
hides the least. No library writes .sas7bdat: --sas7bdat names a copy of Fisher's irises.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from file_formats import WRITERS, cohort
from timing import machine, pin_to_one_core, table, timed

FORMULA, READINGS = "chol ~ sbp + age + smokes + died", ("sbp1", "sbp2")
IRISES = "Sepal_Length ~ Petal_Length + Species"
PANDAS, READSTAT, ASTROPY = "import pandas", "import pyreadstat", "from astropy.table import Table"
LIBRARIES = {
    **dict.fromkeys(("csv", "csv.gz"), (PANDAS, "pandas.read_csv(path)")),
    "txt": (PANDAS, r"pandas.read_csv(path, sep=r'\s+')"),
    "xlsx": (PANDAS, "pandas.read_excel(path)"),
    "dta": (PANDAS, "pandas.read_stata(path)"),
    **dict.fromkeys(
        ("sav", "zsav"), (READSTAT, "pyreadstat.read_sav(path, apply_value_formats=True)[0]")
    ),
    "xpt": (READSTAT, "pyreadstat.read_xport(path)[0]"),
    "sas7bdat": (READSTAT, "pyreadstat.read_sas7bdat(path)[0]"),
    "rds": ("import rdata", "rdata.read_rds(path)"),
    "parquet": (PANDAS, "pandas.read_parquet(path)"),
    "feather": (PANDAS, "pandas.read_feather(path)"),
    **dict.fromkeys(("fits", "vot", "ecsv"), (ASTROPY, "Table.read(path)")),
    **{s: (ASTROPY, f"Table.read(path, format='ascii.{s}')") for s in ("ipac", "mrt")},
}
SECONDS = 6  # a pair of runs is repeated for about this long, and the least of each is kept


def measure(suffix: str, path: Path) -> tuple[float, float]:
    """The seconds of the command, and of the script."""
    formula, flags = FORMULA, ["--replicates", f"sbp={','.join(READINGS)}"]
    errors = f"{{'sbp': fastme.Replicates{READINGS}}}"
    if suffix == "sas7bdat":
        formula, flags, errors = IRISES, [], "None"
    imports, read = LIBRARIES[suffix]
    script = (
        f"import fastme; {imports}; path = {str(path)!r}\n"
        f"print(fastme.fit({formula!r}, {read}, errors={errors}, seed=1))"
    )
    runs = (["-m", "fastme", "fit", str(path), formula, *flags, "--seed=1"], ["-c", script])
    seconds: list[list[float]] = []
    while sum(map(sum, seconds)) < SECONDS:
        seconds.append([_run(arguments) for arguments in runs])
    command, library = map(min, zip(*seconds, strict=True))
    return command, library


def _run(arguments: list[str]) -> float:
    return timed(
        lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    )[1]


def saved(folder: Path, suffix: str, rows: int) -> Path:
    if not (path := folder / f"cohort-{rows}.{suffix}").exists():
        frame, labels = cohort(rows)
        WRITERS[suffix](frame, path, labels)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1_000_000])
    parser.add_argument("--only", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument(
        "--folder", type=Path, help="keeps the files, some of which are slow to write"
    )
    parser.add_argument("--sas7bdat", type=Path)
    options = parser.parse_args()
    pin_to_one_core()
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        files = {s: [saved(folder, s, rows) for rows in options.rows] for s in options.only}
        for suffix, paths in (files | {"sas7bdat": filter(None, [options.sas7bdat])}).items():
            pairs = [measure(suffix, path) for path in paths]
            cells = [cell for ours, theirs in pairs for cell in (ours, theirs, ours / theirs)]
            lines += [[suffix, *cells, *[None] * (3 * len(options.rows) - len(cells))]] * bool(
                cells
            )
            print(".", end="", file=sys.stderr, flush=True)
    header = [
        h for rows in options.rows for h in (f"{rows:,} rows: command, s", "script, s", "ratio")
    ]
    print(f"\n{table(['format', *header], lines)}\n\n{machine('pandas', 'pyreadstat', 'astropy')}")


if __name__ == "__main__":
    main()
