"""However a file marks its limits, the model gets them all, or the command refuses the cell."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from file_formats import WRITERS

import fastme
from fastme import DataWarning, Gaussian, InputError, Known, Replicates
from fastme.cli import main
from fastme.cli.files.reading import read_table
from fastme.cli.files.source import Source

SHORT = {"draws": 20, "warmup": 30, "chains": 1, "seed": 3}
BOTH = {"less_than": "x_is", "greater_than": "x_is"}

pytestmark = pytest.mark.filterwarnings("ignore::fastme.ConvergenceWarning")  # the runs are short


def assay(n=40):
    rng = np.random.default_rng(0)
    truth = rng.normal(5, 1, n)
    x, w, y = rng.normal(truth, 0.3, (3, n)).round(2)
    data = pd.DataFrame({"x": x.clip(4, 6.5), "w": w, "y": y.clip(4), "n": rng.poisson(2, n)})
    return data.assign(
        x_is=np.select([x < 4, x > 6.5], ["<", ">"], ""),
        y_is=np.where(y < 4, "<", ""),
        low=1 * (x < 4),
        high=1 * (x > 6.5),
    )


DATA = assay()
IN_X = DATA.assign(x=DATA["x_is"] + DATA["x"].astype(str))
IN_Y = DATA.assign(y=DATA["y_is"] + DATA["y"].astype(str))
HIGH_IN_X = IN_X.assign(x=IN_X["x"].str.lstrip("<"))
CATALOGUE = DATA.rename(columns={"x_is": "l_x", "y_is": "l_y"})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(data, command):
        data.to_csv("data.csv", index=False)
        short = [f"--{name}={value}" for name, value in SHORT.items()] + ["--no-robust"]
        status = main(["fit", "data.csv", *shlex.split(command), *short, "--draws-out=draws.csv"])
        return status, capsys.readouterr().err

    return run


@pytest.fixture
def read(tmp_path):
    def read(text, categorical=(), **options):
        (path := tmp_path / "data.csv").write_text(text, encoding="utf-8")
        table, limits = read_table(Source(path, **options), ["x"], categorical)
        return table["x"], limits["x"].sides.tolist() if limits else None

    return read


# The file, the command, the errors in Python, and whether the outcome has limits.
SAME = {
    "cells": (IN_X, "y~x", {"x": Known(**BOTH)}, False),
    "cells and a log": (IN_X, "y~np.log(x) --log x", {"x": Known(log=True, **BOTH)}, False),
    "cells and a flag": (
        HIGH_IN_X,
        "y~x --sd x=0.3 --less-than x=low",
        {"x": Known(sd=0.3, **BOTH)},
        False,
    ),
    "0/1 flags": (
        DATA,
        "y~x --less-than x=low --greater-than x=high",
        {"x": Known(less_than="low", greater_than="high")},
        False,
    ),
    "in a reading": (
        IN_X,
        "y~t --replicates t=w,x --no-shift t",
        {"t": Replicates("w", "x", shift=False, **dict.fromkeys(BOTH, (None, "x_is")))},
        False,
    ),
    "for each reading": (
        DATA,
        "w~t --replicates t=x,y --limits t=x_is,y_is",
        {"t": Replicates("x", "y", **dict.fromkeys(BOTH, ("x_is", "y_is")))},
        False,
    ),
    "in the outcome": (IN_Y, "np.log10(y)~w --sd y=0.1", {"y": Known(sd=0.1)}, True),
    "a catalogue's": (CATALOGUE, "y~x --sd x=0.2", {"x": Known(sd=0.2, **BOTH)}, True),
}


@pytest.mark.parametrize(("data", "command", "errors", "in_outcome"), SAME.values(), ids=SAME)
def test_the_draws_are_the_librarys(run, data, command, errors, in_outcome):
    status, stderr = run(data, command)
    assert status == 0, stderr
    family = Gaussian(less_than="y_is" if in_outcome else None)
    fit = fastme.fit(command.split()[0], DATA, errors=errors, family=family, robust=False, **SHORT)
    found = pd.read_csv("draws.csv")
    np.testing.assert_array_equal(found.iloc[:, :-2].T, [d[0] for d in fit.draws.values()])


CELL = r"Row \d+ of column '[xy]' holds '[<>][\d.]+'.*"
REFUSED = [
    (IN_X, "y~w --sd w=x", CELL + "size of an error"),
    (IN_X, "n~x --family poisson --offset x", CELL + "offset"),
    (IN_Y, "y~w --family poisson", CELL + "only a gaussian"),
    (IN_Y, "y~w --family cox --event low", CELL + "--event"),
    (IN_Y, "I(1/y)~w", CELL + "rising"),
    (IN_Y, "I(y-x)~w", CELL + "rising"),
    (IN_X, "y~x --reliability x=0.8", CELL + "--reliability can't"),
    (IN_X, "y~w --validation w=x", CELL + "--validation can't"),
    (IN_X, "y~x+w --sd x=0.1 --sd w=0.1 --corr x,w=0.1", CELL + "--sd alone"),
    (IN_X, "y~t --replicates t=(x,w),n", CELL + "visit"),
    (DATA.assign(x=DATA["n"].map(lambda n: ">2" if n > 2 else n)), "y~x", CELL + r"C\(x\)"),
    (HIGH_IN_X, "y~x --less-than x=high", "both < and >"),
    (CATALOGUE, "n~w --sd w=x", "'l_x' holds '[<>]'.*size of an error"),
    (CATALOGUE, "n~C(x)", "'l_x' holds '[<>]'.*factor"),
    (CATALOGUE.replace({"l_x": {">": "J"}}), "n~x", "'l_x' holds 'J'.*--missing"),
    (DATA, "y~x --limits x=low", "'low' holds.*--less-than"),
    (DATA, "y~x --berkson x=1 --less-than x=low", "flag 'low'.*--berkson can't"),
    (DATA, "y~t --replicates t=x,w --limits t=x_is", "one column for each reading"),
    (DATA, "y~x --limits w=x_is", "doesn't use"),
    (DATA, "y~x --less-than low --less-than y=high", "twice"),
    (DATA, "n~x --family poisson --less-than low", "X=low"),
]


@pytest.mark.parametrize(("data", "command", "message"), REFUSED, ids=[r[1] for r in REFUSED])
def test_a_limit_that_cannot_be_used_is_refused(run, data, command, message):
    status, stderr = run(data, command)
    assert status == 2
    assert re.search(message, stderr), stderr


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x\n<0.5\n2\n≥ 7.5\nNA\n<= -1", {}),
        ("x;y\n< 0,5;1\n2;1\n>7,5;1\n;1\n≤-1;1", {}),
        ('x,y\n"<0,5",1\n2,1\n">=7,5",1\n<LOD,1\n<-1,1', {"missing": ["<LOD"]}),
        ("x\n<0.5\n2\n>7.5\n<-99.0\n<-1", {"missing": ["-99"]}),
        ("X,X_Flag\n0.5,<\n2,=\n7.5,>\nNA,\n<-1,", {}),
    ],
)
def test_spellings(read, text, options):
    values, sides = read(text, **options)
    np.testing.assert_array_equal(values, [0.5, 2, 7.5, np.nan, -1])
    assert sides == [1, 0, -1, 0, 1]


def test_a_limit_that_may_be_in_the_thousands_is_not_guessed(read):
    with pytest.raises(InputError, match=r"'>1,000'.*--decimal"):
        read("x\ty\n>1,000\t1\n20\t2")


@pytest.mark.parametrize(
    ("levels", "declared"),
    [
        ("<40 40-59 >=60", ()),
        ("<40 ≥40", ()),
        ("never former unsure <5 >=5", ()),
        ("<1 1.5 >2", ["x"]),
    ],
)
def test_bands_and_declared_factors_stay_factors(read, levels, declared):
    values, sides = read("\n".join(["x", *levels.split()]), declared)
    assert (values.tolist(), sides) == (levels.split(), None)


@pytest.mark.parametrize(
    "text", ["x,L_x\n1,3.5\n2,4", "x,x_flag\n1,a\n2,b", "x,X,l_X\n1,1,<\n2,2,"]
)
def test_a_column_that_is_only_named_like_the_flag_is_left_alone(read, text):
    assert read(text)[1] is None


def test_a_flag_of_no_named_column_is_pointed_out(read):
    with pytest.warns(DataWarning, match="--limits X=qualifier"):
        read("qualifier,x\n<,1\n,2")


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_keeps_the_limits(tmp_path, suffix):
    frame = IN_X[["x", "y"]].assign(l_y=DATA["y_is"].replace("", "="))
    WRITERS[suffix](frame, path := Path(tmp_path, f"data.{suffix}"), {})
    table, limits = read_table(Source(path), ["x", "y"])
    np.testing.assert_array_equal(table["x"], DATA["x"])
    np.testing.assert_array_equal(limits["x"].sides, DATA["low"] - DATA["high"])
    np.testing.assert_array_equal(limits["y"].sides, DATA["y_is"] == "<")


def test_a_stored_factor_of_many_numbers_is_read_as_numbers(tmp_path):
    IN_X.astype({"x": "category"}).to_parquet(path := tmp_path / "data.parquet")
    np.testing.assert_array_equal(read_table(Source(path), ["x"])[0]["x"], DATA["x"])
