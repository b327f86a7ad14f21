"""The command line's flags and its help."""

import argparse
from functools import partial
from pathlib import Path
from typing import NoReturn

from fastme import __version__
from fastme.exceptions import InputError

# Each family's class, and the flags that give its arguments.
FAMILIES = {
    "gaussian": ("Gaussian", ("sigma", "less_than", "greater_than")),
    "logistic": ("Logistic", ("trials",)),
    "poisson": ("Poisson", ()),
    "negative_binomial": ("NegativeBinomial", ()),
    "weibull": ("Weibull", ("event", "entry")),
    "cox": ("Cox", ("event", "entry", "strata")),
}

# Each format, and the endings of its files' names. Any other name is taken for text.
FORMATS = {
    "xlsx": (".xlsx", ".xlsm"),
    "dta": (".dta",),
    "sav": (".sav", ".zsav"),
    "xpt": (".xpt",),
    "sas7bdat": (".sas7bdat",),
    "rds": (".rds",),
    "parquet": (".parquet", ".pq"),
    "feather": (".feather", ".arrow"),
    "fits": (".fits", ".fit", ".fts"),
    "votable": (".vot", ".votable", ".xml"),
    "ipac": (".ipac", ".tbl"),
    "mrt": (".mrt", "_mrt.txt"),
    "ecsv": (".ecsv",),
    "text": (".csv", ".tsv", ".tab", ".txt", ".dat"),
}

EXAMPLES = """\
examples:
  fastme demo
  fastme fit cohort.csv "disease ~ sbp + smoking" --family logistic \\
      --replicates sbp=sbp1,sbp2
  fastme fit galaxies.csv "mass ~ speed" --sd speed=speed_err --sd mass=mass_err
  fastme fit survey.xlsx "score ~ stress + age" --reliability stress=0.7 --json
  fastme fit trial.dta "years ~ dose" --family cox --event died --berkson dose=0.5

Put a name with spaces or punctuation in backticks: 'y ~ `body mass`'."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    """The parser of both subcommands. It raises `InputError` instead of printing its usage."""
    layout = partial(argparse.RawDescriptionHelpFormatter, max_help_position=30)
    parser = _Parser(
        prog="fastme",
        description="Bayesian regression for covariates that were measured with error.",
        epilog=EXAMPLES,
        formatter_class=layout,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"fastme {__version__}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    add_command = partial(commands.add_parser, formatter_class=layout, allow_abbrev=False)

    fit = add_command(
        "fit",
        help="fit a regression to the data in a file",
        usage="fastme fit FILE FORMULA [options]",
        description="Fit a regression. The formula names the true quantities, and the\n"
        "measurement flags say how each noisy one was measured.",
        epilog=EXAMPLES,
        prog="fastme fit",
    )
    fit.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a table in any --format, compressed or not; - for standard input",
    )
    fit.add_argument("formula", metavar="FORMULA", help='such as "y ~ x + z + (1 | site)"')
    for add_flags in (
        _add_errors,
        _add_limits,
        _add_model,
        _add_sampler,
        _add_reading,
        _add_output,
    ):
        add_flags(fit)

    about = "fit a simulated study, and compare the truth, the naive fit and the corrected one"
    demo = add_command("demo", help=about, description=about.capitalize() + ".")
    demo.add_argument("--seed", type=int, default=1, metavar="N", help="another study (default 1)")
    demo.add_argument("--data-out", type=Path, metavar="FILE", help="save the study as CSV")
    return parser


def _add_errors(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "measurement", "Repeat a flag for each variable X. A VALUE is a number or a column."
    )
    for flag, form, meaning in (
        ("--sd", "X=VALUE", "the known sd of X's error; X may be a gaussian outcome"),
        ("--var", "X=VALUE", "the same, as a variance"),
        ("--cv", "X=VALUE", "the sd as a share of the true value, as X=0.2"),
        ("--bars", "X=MINUS,PLUS", "lopsided error bars, each a VALUE; X may be the outcome"),
        ("--log", "X", "X's --sd, --var or --replicates are errors of its natural log"),
        ("--corr", "A,B=VALUE", "the correlation of two errors that --sd gives"),
        ("--cov", "A,B=N,N,N,N", "a known error covariance matrix, row by row"),
        ("--replicates", "X=W1,W2", "repeated readings of X; by visit, X=(A1,A2),(B1,B2)"),
        ("--no-shift", "X", "X's later readings have the same mean as its first"),
        ("--reliability", "X=R", "a known reliability, or a range, as X=0.5,0.9"),
        ("--subject", "X=COLUMN", "X has one true value for all rows with the same COLUMN"),
        ("--validation", "X=PROXY", "X holds the truth on some rows, PROXY a reading on all"),
        ("--exact-reference", "X", "where X was validated, it has no error at all"),
        ("--berkson", "X=VALUE", "X was assigned; the truth scatters round it with this sd"),
        (
            "--misclassified",
            "X=SE,SP",
            "X has two levels, and this sensitivity and specificity, each a number or beta(a,b); "
            "or X=PROXY, for 2 to 12 levels, to learn the rates where X holds the truth",
        ),
        (
            "--rates",
            "X=A:(P,P),B:(P,P)",
            "X is misclassified: each true level, with its chance of being recorded as each, in "
            "the same order",
        ),
        ("--differential", "X", "X's validated proxy is recorded differently in cases"),
    ):
        group.add_argument(flag, action="append", default=[], metavar=form, help=meaning)


def _add_limits(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "limits",
        "A cell such as <0.5 needs no flag, nor does a column l_X of < and >. X is a\n"
        "covariate or a gaussian outcome. With --replicates, give a column for each reading.",
    )
    for flag, form, meaning in (
        ("--limits", "X=COLUMN", "< where X is below the value given, > where it is above"),
        ("--less-than", "X=COLUMN", "1 where X is below; COLUMN alone is for the outcome"),
        ("--greater-than", "X=COLUMN", "1 where X is above; likewise"),
    ):
        group.add_argument(flag, action="append", default=[], metavar=form, help=meaning)


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--family",
        type=lambda name: name.lower().replace("-", "_"),
        choices=FAMILIES,
        default="gaussian",
        metavar="NAME",
        help=f"{', '.join(FAMILIES)} (default gaussian)",
    )
    add(
        "--sigma",
        type=float,
        metavar="N",
        help="gaussian: fix the residual sd; 0 is Deming or York",
    )
    for flag, meaning in (
        ("--trials", "logistic: the outcome counts successes in this many trials"),
        ("--event", "weibull, cox (required): 1 for an event, 0 if censored"),
        ("--entry", "weibull, cox: the time of delayed entry"),
        ("--offset", "added to the linear predictor, such as log person-years"),
    ):
        add(flag, metavar="COLUMN", help=meaning)
    add(
        "--strata",
        action="append",
        metavar="COLUMN",
        help="cox: a baseline hazard for each level; repeat it to cross columns",
    )
    add(
        "--no-robust",
        dest="robust",
        action="store_const",
        const=False,
        help="fit the model exactly as stated, and allow for no misfit",
    )
    add("--exposure-components", type=int, metavar="K", help="true covariates mix K normals")
    add(
        "--exposure-shape",
        choices=("auto", "normal", "skewed"),
        metavar="NAME",
        help="of a noisy covariate's true values: auto (default), normal, skewed",
    )
    add(
        "--prior",
        action="append",
        default=[],
        metavar="NAME=DIST",
        help='a scipy.stats distribution in the data\'s units, as "x=norm(0,2)"',
    )


def _add_sampler(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sampler").add_argument
    for flag, meaning in (
        ("--seed", "makes the draws repeatable"),
        ("--draws", "kept draws a chain (default 2000)"),
        ("--chains", "(default 4)"),
        ("--warmup", "warm-up steps a chain (default: the sampler's choice)"),
        ("--thin", "keep every Nth draw (default 1)"),
        ("--cores", "threads (default: every core)"),
    ):
        add(flag, type=int, metavar="N", help=meaning)
    add("--sampler", metavar="NAME", help="auto (default), independence, nuts, random_walk")
    add("--no-progress", dest="progress", action="store_const", const=False, help="show no bar")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    formats = f"{', '.join(FORMATS)} (default: by the file's name)"
    add("--format", choices=FORMATS, metavar="NAME", help=formats)
    add(
        "--sheet",
        metavar="NAME",
        help="of several sheets or tables (default: that with the columns)",
    )
    add("--encoding", metavar="NAME", help="of the text (default UTF-8, or what the file states)")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, if the file is ambiguous")
    add(
        "--missing",
        action="append",
        default=[],
        metavar="CELL",
        help="one more way that the file marks a missing value, as --missing=-999",
    )
    add(
        "--codes",
        action="append",
        default=[],
        metavar="COLUMN",
        help="read a column that has value labels as the numbers under them",
    )


def _add_output(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--summary", action="store_true", help="add every parameter, with its ESS and R-hat")
    add(
        "--curve",
        action="append",
        default=[],
        metavar="X[=V1,V2,...]",
        help="add the fitted curve at these true values of X, against its median",
    )
    add("--level", type=float, metavar="P", help="those tables' intervals (default 0.95)")
    add("--exp", action="store_true", help="those tables as odds, rate or hazard ratios")
    add("--json", action="store_true", help="print those tables and the run's record as JSON")
    add("--draws-out", type=Path, metavar="FILE", help="write the draws as CSV")
    add("--plot", type=Path, metavar="FILE", help="draw the fit as .png, .pdf or .svg")
