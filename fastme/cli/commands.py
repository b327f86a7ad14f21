"""The subcommands. Each writes the files asked for, and returns what is to be printed."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

lazy import pandas as pd

import fastme
from fastme.cli import curves, limits, writing
from fastme.cli.files.reading import read_table
from fastme.cli.files.source import Source
from fastme.cli.model import SIDES, errors_from, family_from, priors_from, put_on_log_scale, unquote
from fastme.data.formula import Formula, parse
from fastme.errors.entries import read_errors, reading_columns
from fastme.guards import guarded
from fastme.results.report import Panel, Report, figures
from fastme.results.summary import check_level, interval

# Flags that go to `fastme.fit` as they are, and only if given, so that its defaults hold.
_PASSED_ON = (
    "exposure_components",
    "exposure_shape",
    "robust",
    "draws",
    "chains",
    "warmup",
    "thin",
    "cores",
    "sampler",
    "seed",
    "progress",
)


@guarded
def fit_file(args: Namespace) -> str:
    """`fastme fit`."""
    level = 0.95 if args.level is None else args.level
    check_level(level)
    if args.plot:
        writing.check_plot(args.plot)
    writing.check_targets({"--draws-out": args.draws_out, "--plot": args.plot}, args.file)
    model: dict[str, Any] = {
        "family": family_from(args),
        "errors": errors_from(args),
        "priors": priors_from(args),
        "offset": args.offset and unquote(args.offset),
    }
    codes = [unquote(name) for name in args.codes]
    source = Source(
        args.file, args.format, args.sheet, args.encoding, args.decimal, args.missing, codes
    )
    formula = parse(args.formula)
    wanted = _columns(formula, model)
    flags = limits.flags_from(args, formula, model["errors"])
    wanted += [column for side in SIDES for column in flags[side].values()]
    wanted = list(dict.fromkeys(wanted))
    labels = [*formula.groupings, *map(unquote, args.strata or ())]
    labels += filter(None, (design.subject_column for design in model["errors"].values()))
    source, factors = replace(source, identifiers=labels), {*formula.declared_factors, *labels}
    data, found = read_table(source, wanted, factors, flags["limits"])
    limits.allow_for(model, formula, data, flags, found)
    put_on_log_scale(model["errors"], args.log)
    places = curves.places_from(args.curve, formula, data)
    options = {name: value for name in _PASSED_ON if (value := getattr(args, name)) is not None}
    fit = fastme.fit(args.formula, data, **model, **options)

    tables = {name: fit.curve(name, at, level=level, exp=args.exp) for name, at in places.items()}
    if args.json:
        request = {"formula": args.formula, "family": args.family, "level": level, "exp": args.exp}
        summary = fit.summary(level, args.exp)
        output = writing.as_json(fit, summary, curves.as_records(tables), request)
    else:
        parts = [str(fit)]
        if args.summary or args.exp or args.level is not None:
            parts.append(_summary_text(fit.summary(level, args.exp), level, args.exp))
        parts += [curves.as_text(name, table, args.exp) for name, table in tables.items()]
        output = "\n\n".join(parts)
    if args.plot:
        writing.write_plot(fit, args.plot)
    if args.draws_out:
        writing.write_draws(fit.draws, args.draws_out)
    return output


def _columns(parsed: Formula, model: dict[str, Any]) -> list[str]:
    """The columns that the file must have. A variable with replicates has none of its own."""
    errors = read_errors(model["errors"], parsed)
    exact = [n for n in parsed.variables if not any(n in key for key in errors)]
    names = exact + reading_columns(errors)
    for part in (*errors.values(), model["family"]):
        names += part.columns
    return list(dict.fromkeys(filter(None, [*names, model["offset"]])))


def _summary_text(summary: pd.DataFrame, level: float, exp: bool) -> str:
    formats = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
    table = summary.to_string(
        formatters={name: form.format for name, form in formats.items()},
        float_format="{:.4g}".format,
        na_rep="-",
    )
    return f"Summary{', exponentiated' * exp}, with {100 * level:g}% intervals\n{table}"


def demo(args: Namespace) -> str:
    """`fastme demo`."""
    writing.check_targets({"--data-out": args.data_out})
    rows, reliability = 2000, 0.6
    study = fastme.simulate.replicates(
        rows, family="logistic", reliability=reliability, repeated=0.3, seed=args.seed
    )
    fit = study.fit(seed=args.seed)
    naive = fit.summary()["naive"]
    lines = []
    for name, truth in study.truth.items():
        draws = fit.draws[name]
        values = [truth, naive[name], draws.mean(), *interval(draws, 0.95)]
        lines.append([name, *figures(values, 10 * float(draws.std()))])
    report = Report(
        "A simulated study, in which the truth is known",
        [
            ("Outcome", f"y is yes or no, for {rows:,} people. It depends on x and z."),
            (
                "Error",
                f"z is exact, but {1 - reliability:.0%} of the variance in a reading of x is "
                "noise. Everyone has one reading, w1, and 30% have a second, w2.",
            ),
            ("Time", f"The fit took {fit.info['seconds']:.2g} s."),
        ],
        [Panel("Log odds", ("truth", "naive", "corrected", "2.5%", "97.5%"), lines)],
        [
            "The naive fit takes the mean reading for the truth, which shrinks the slope of x. "
            "The corrected fit allows for the error. To run it on a file:"
        ],
    )
    if args.data_out:
        with writing.replacing(args.data_out) as partial:
            study.data.to_csv(partial, index=False)
    return (
        f"{report.text()}\n\n  fastme demo --data-out study.csv\n"
        f'  fastme fit study.csv "{study.formula}" --family logistic --replicates x=w1,w2'
    )


COMMANDS = {"fit": fit_file, "demo": demo}
