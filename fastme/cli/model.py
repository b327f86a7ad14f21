"""From the flags to the `family`, `errors` and `priors` of `fastme.fit`."""

import ast
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
lazy from scipy import stats

import fastme
from fastme.cli.parser import FAMILIES
from fastme.exceptions import InputError, suggest

SIDES = ("less_than", "greater_than")

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_PRIOR = re.compile(r"(.+)=\s*(\w+\([^()]*\))\s*")
_RATES_FORM = "each true level with its chances, as X=low:(0.9,0.1),high:(0.2,0.8)"
_RATES = re.compile(r"(.+):\s*\(([^()]*)\)")


def family_from(args: Namespace) -> Any:
    """The family object. A flag that belongs to another family is an error."""
    class_name, flags = FAMILIES[args.family]
    bare = {side: next(filter(is_bare, getattr(args, side)[::-1]), None) for side in SIDES}
    values = vars(args) | bare
    given = {
        flag: values[flag]
        for _, any_flags in FAMILIES.values()
        for flag in any_flags
        if values[flag] is not None
    }
    for flag in given:
        if flag not in flags:
            owners = " or ".join(name for name, (_, own) in FAMILIES.items() if flag in own)
            other = f" For a covariate X, write X={given[flag]}." * (flag in SIDES)
            raise InputError(f"--{flag.replace('_', '-')} needs --family {owners}.{other}")
    if "event" in flags and "event" not in given:
        raise InputError(
            f"--family {args.family} needs --event COLUMN: 1 for an event, 0 if censored."
        )
    named = {flag: unquote(v) if isinstance(v, str) else v for flag, v in given.items()}
    if "strata" in named:
        named["strata"] = [unquote(name) for name in args.strata]
    return getattr(fastme, class_name)(**named)


def errors_from(args: Namespace) -> dict[Any, Any]:
    """The `errors` mapping. Each variable may be described once. Limits and logs come later."""
    sds = _single(args, "sd", "X=COLUMN or X=NUMBER", 1)
    entries: list[tuple[Any, Any]] = []
    for text in args.corr:
        names, (corr,) = _assignment("corr", text, "A,B=COLUMN or A,B=NUMBER", (2,), (1,))
        if names[0] == names[1] or not all(name in sds for name in names):
            raise InputError(
                f"--corr {text} needs two variables, each with its own --sd and no other --corr."
            )
        pair = tuple(_value(sds.pop(name)[0]) for name in names)
        entries.append((tuple(names), fastme.Known(sd=pair, corr=_value(corr))))
    entries += [(name, fastme.Known(sd=_value(sd))) for name, (sd,) in sds.items()]
    for name, (var,) in _single(args, "var", "X=COLUMN or X=NUMBER", 1).items():
        entries.append((name, fastme.Known(var=_value(var))))
    for name, (cv,) in _single(args, "cv", "X=COLUMN or X=NUMBER", 1).items():
        entries.append((name, fastme.Known(cv=_value(cv))))
    for name, (minus, plus) in _single(args, "bars", "X=MINUS,PLUS", 2).items():
        entries.append((name, fastme.Known(minus=_value(minus), plus=_value(plus))))
    entries += [_covariance(text) for text in args.cov]

    subjects = {name: unquote(c) for name, (c,) in _single(args, "subject", "X=COLUMN", 1).items()}
    replicates = _single(args, "replicates", "X=COLUMN,COLUMN,...")
    unshifted = _modified(args.no_shift, "no-shift", replicates, "replicates")
    for name, readings in replicates.items():
        options: dict[str, Any] = {
            "shift": name not in unshifted,
            "subject": subjects.pop(name, None),
        }
        entries.append((name, fastme.Replicates(*map(_visit, readings), **options)))
    for name, values in _single(
        args, "reliability", "X=0.7, or X=0.5,0.9 for a range", 1, 2
    ).items():
        r: Any = tuple(number("reliability", value) for value in values)
        entries.append((name, fastme.Reliability(between=r) if r[1:] else fastme.Reliability(*r)))
    validated = _single(args, "validation", "X=COLUMN", 1)
    records = _single(args, "misclassified", "X=SENSITIVITY,SPECIFICITY or X=COLUMN", 1, 2)
    by = "validation or --misclassified"
    differential = _modified(args.differential, "differential", validated | records, by)
    exact = _modified(args.exact_reference, "exact-reference", validated, "validation")
    for name, (proxy,) in validated.items():
        design = fastme.Validation(unquote(proxy), name in differential, name in exact)
        entries.append((name, design))
    for name, (sd,) in _single(args, "berkson", "X=COLUMN or X=NUMBER", 1).items():
        entries.append((name, fastme.Berkson(sd=_value(sd))))
    entries += _misclassified(records, _single(args, "rates", _RATES_FORM), differential)

    described = [name for key, _ in entries for name in ([key] if isinstance(key, str) else key)]
    if twice := [name for name in described if described.count(name) > 1]:
        raise _described_twice(twice[0])
    return _with_subjects(dict(entries), subjects)


def _with_subjects(errors: dict[Any, Any], subjects: dict[str, str]) -> dict[Any, Any]:
    for name, column in subjects.items():
        key = next((k for k in errors if name == k or (isinstance(k, tuple) and name in k)), None)
        if not isinstance(errors.get(key), fastme.Known | fastme.Reliability):
            raise InputError(
                f"--subject {name}={column} needs --sd, --var, --replicates or --reliability for "
                f"{name!r}."
            )
        errors[key] = replace(errors[key], subject=column)
    return errors


def put_on_log_scale(errors: dict[Any, Any], names: Sequence[str]) -> None:
    """--log, once the file's limits are in `errors`, since they may be a variable's only error."""
    for name in map(unquote, names):
        design = errors.get(name)
        is_even = isinstance(design, fastme.Known) and design.cv is None and design.minus is None
        if not (is_even or isinstance(design, fastme.Replicates)):
            raise InputError(
                f"--log {name} needs --sd, --var, --replicates or limits for {name!r}, with no "
                "--corr. To regress on a log, write np.log() in the formula."
            )
        errors[name] = with_options(design, log=True)


def with_options(design: Any, **options: Any) -> Any:
    """A `Known` or a `Replicates`, with those arguments changed."""
    if isinstance(design, fastme.Known):
        return replace(design, **options)
    kept = {name: getattr(design, name) for name in ("shift", "log", "subject", *SIDES)}
    return fastme.Replicates(*design.visits, **kept | options)


def priors_from(args: Namespace) -> dict[str, Any]:
    """The `priors` mapping."""
    priors = {}
    for text in args.prior:
        if not (match := _PRIOR.fullmatch(text)):
            raise InputError(f'--prior takes NAME=DISTRIBUTION, as "x=norm(0,2)", not {text!r}.')
        if (name := match[1].strip()) in priors:
            raise InputError(f"--prior is given twice for {name!r}. Keep one.")
        priors[name] = _distribution(match[2])
    return priors


def unquote(name: str) -> str:
    """A column's name without the backticks that a formula would need round it."""
    return name.strip().removeprefix("`").removesuffix("`")


def is_bare(text: str) -> bool:
    """Whether a flag has a name alone, and no X=."""
    return len(_split(text, "=")) == 1


def _covariance(text: str) -> tuple[tuple[str, ...], Any]:
    form = "A,B=N,N,N,N: the variables, then their whole matrix, row by row"
    names, values = _assignment("cov", text, form, (), ())
    if len(values) != (size := len(names)) ** 2:
        raise InputError(f"--cov takes {form}. {text!r} needs {size**2} numbers.")
    numbers = [number("cov", value) for value in values]
    return tuple(names), fastme.Known(cov=[numbers[i : i + size] for i in range(0, size**2, size)])


def _visit(text: str) -> str | tuple[str, ...]:
    if text.startswith("(") and text.endswith(")"):
        return tuple(map(unquote, _split(text[1:-1], ",")))
    return unquote(text)


def _misclassified(
    given: dict[str, list[str]], matrices: dict[str, list[str]], differential: list[str]
) -> list[tuple[str, Any]]:
    options: dict[str, dict[str, Any]] = {n: {"rates": _rates(m)} for n, m in matrices.items()}
    for name, values in given.items():
        known: dict[str, Any] = {"proxy": unquote(values[0])}
        if len(values) == 2:
            if name in matrices:
                raise _described_twice(name)
            rates = [_distribution(v) if "(" in v else number("misclassified", v) for v in values]
            known = {"sensitivity": rates[0], "specificity": rates[1]}
        elif _NUMBER.fullmatch(values[0]):
            raise InputError(
                f"--misclassified needs a specificity too, as {name}={values[0]},0.95."
            )
        options[name] = options.get(name, {}) | known
    return [
        (name, fastme.Misclassified(**known, differential=name in differential))
        for name, known in options.items()
    ]


def _rates(rows: list[str]) -> pd.DataFrame:
    levels, matrix = [], []
    for row in rows:
        if not (match := _RATES.fullmatch(row)):
            raise InputError(f"--rates takes {_RATES_FORM}, not {row!r}.")
        level = unquote(match[1])
        levels.append({"true": True, "false": False}.get(level.lower(), level))
        matrix.append([number("rates", chance) for chance in _split(match[2], ",")])
        if len(matrix[-1]) != len(rows):
            raise InputError(f"--rates has {len(rows)} levels, so {row!r} needs as many chances.")
    return pd.DataFrame(matrix, levels, levels)


def _single(args: Namespace, flag: str, form: str, *counts: int) -> dict[str, list[str]]:
    return assignments(flag, getattr(args, flag), form, *counts)


def assignments(flag: str, texts: Sequence[str], form: str, *counts: int) -> dict[str, list[str]]:
    """The values that a repeatable flag gives to each of its variables."""
    found = {}
    for text in texts:
        (name,), values = _assignment(flag, text, form, (1,), counts)
        if name in found:
            raise InputError(f"--{flag} is given twice for {name!r}. Keep one.")
        found[name] = values
    return found


def _assignment(
    flag: str, text: str, form: str, names: tuple[int, ...], values: tuple[int, ...]
) -> tuple[list[str], list[str]]:
    """Both sides of "a,b=c,d". `names` and `values` are the lengths allowed, or () for any."""
    sides = [_split(side, ",") for side in _split(text, "=")]
    if len(sides) != 2 or not all(
        all(side) and (not allowed or len(side) in allowed)
        for side, allowed in zip(sides, (names, values), strict=True)
    ):
        raise InputError(f"--{flag} takes {form}, not {text!r}.")
    return [unquote(name) for name in sides[0]], sides[1]


def _split(text: str, separator: str) -> list[str]:
    """Split at each separator that is outside backticks and brackets."""
    parts = [""]
    for token in re.findall(r"`[^`]*`|\([^()]*\)|.", text, re.DOTALL):
        if token == separator:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _modified(names: list[str], flag: str, described: dict[str, list[str]], by: str) -> list[str]:
    names = [unquote(name) for name in names]
    for name in names:
        if name not in described:
            raise InputError(f"--{flag} {name} needs --{by} for {name!r}.")
    return names


def _described_twice(name: str) -> InputError:
    return InputError(f"The error of {name!r} is described twice. Keep one flag for it.")


def _value(text: str) -> float | str:
    return float(text) if _NUMBER.fullmatch(text) else unquote(text)


def number(flag: str, text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise InputError(f"--{flag} needs a number, such as 0.7, where it has {text!r}.")
    return float(text)


def _distribution(text: str) -> Any:
    """A frozen scipy distribution from text such as "gamma(2, scale=3)", which is never run."""
    name = text.partition("(")[0].strip()
    if not isinstance(distribution := getattr(stats, name, None), stats.rv_continuous):
        usual = ("norm", "t", "cauchy", "halfnorm", "expon", "gamma", "invgamma", "uniform", "beta")
        raise InputError(f"scipy.stats has no distribution {name!r}. {suggest(name, usual)}")
    try:
        call: Any = ast.parse(text, mode="eval").body
        return distribution(
            *(float(ast.literal_eval(argument)) for argument in call.args),
            **{keyword.arg: float(ast.literal_eval(keyword.value)) for keyword in call.keywords},
        )
    except SyntaxError, ValueError, TypeError, AttributeError, OverflowError:
        signature = ", ".join(filter(None, [distribution.shapes, "loc=0, scale=1"]))
        raise InputError(f"Can't read {text!r}. Write {name}({signature}) with numbers.") from None
