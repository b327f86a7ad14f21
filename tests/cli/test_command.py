"""The command gives the library's numbers, and one line for a user's mistake."""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import fastme
from fastme import Berkson, Known, Misclassified, Reliability, Replicates, Validation
from fastme.cli import main, writing
from fastme.cli.model import errors_from, family_from, priors_from
from fastme.cli.parser import build_parser

ROOT = Path(__file__).parents[2]
SHORT = {"draws": 100, "chains": 2, "seed": 3}
FLAGS = " ".join(f"--{name} {value}" for name, value in SHORT.items())

pytestmark = pytest.mark.filterwarnings("ignore::fastme.ConvergenceWarning")  # the runs are short


def study(n=300):
    rng = np.random.default_rng(0)
    x, z = rng.standard_normal((2, n))
    smoker = rng.binomial(1, 0.4, n)
    eta = 0.6 * x + 0.3 * z + 0.5 * smoker
    is_validated = np.arange(n) < n / 2
    return pd.DataFrame(
        {
            "y": rng.normal(eta, 1),
            "case": rng.binomial(1, expit(eta)),
            "count": rng.poisson(np.exp(eta)),
            "hits": rng.binomial(5, expit(eta)),
            "tries": 5,
            "time": 0.1 + rng.exponential(np.exp(-eta)),
            "start": rng.uniform(0, 0.1, n),
            "died": rng.binomial(1, 0.8, n),
            "below": rng.binomial(1, 0.05, n) * is_validated,
            "above": rng.binomial(1, 0.05, n) * ~is_validated,
            "x": rng.normal(x, 0.4),
            "x2": rng.normal(x, 0.4),
            "truth": np.where(is_validated, x, np.nan),
            "x err": rng.uniform(0.3, 0.5, n),
            "r": rng.uniform(-0.2, 0.2, n),
            "z": z,
            "dose": np.exp(0.3 * z),
            "smoker": np.where(is_validated, smoker, np.nan),
            "says": np.where(rng.random(n) < 0.9, smoker, 1 - smoker),
            "site": rng.choice(["north", "south", "west"], n),
        }
    )


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds study.csv; return its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    study().to_csv("study.csv", index=False)

    def run(command):
        status = main(shlex.split(command))
        return status, *capsys.readouterr()

    return run


RATES = {
    "west": {"west": 0.9, "north": 0.1},
    "north": {"west": 0.1, "north": 0.8, "south": 0.1},
    "south": {"north": 0.05, "south": 0.95},
}

# A formula, its flags, and the same as the library's arguments.
MODELS = [
    ("y ~ x + site", "", {}),
    (
        "y ~ x",
        "--sd 'x=x err' --var y=0.1",
        {"errors": {"x": Known(sd="x err"), "y": Known(var=0.1)}},
    ),
    (
        "y ~ x",
        "--sd 'x=`x err`' --sd y=1 --corr x,y=r --sigma 0",
        {
            "errors": {("x", "y"): Known(sd=("x err", 1), corr="r")},
            "family": fastme.Gaussian(sigma=0),
        },
    ),
    (
        "y ~ x + z",
        "--cov x,z=0.2,0.05,0.05,0.1",
        {"errors": {("x", "z"): Known(cov=[[0.2, 0.05], [0.05, 0.1]])}},
    ),
    (
        "y ~ x",
        "--less-than below --greater-than above",
        {"family": fastme.Gaussian(less_than="below", greater_than="above")},
    ),
    (
        "case ~ t + z",
        "--family logistic --replicates t=x,x2",
        {"family": "logistic", "errors": {"t": Replicates("x", "x2")}},
    ),
    (
        "y ~ t",
        "--replicates t=x,x2 --no-shift t --exposure-components 2",
        {"errors": {"t": Replicates("x", "x2", shift=False)}, "exposure_components": 2},
    ),
    (
        "y ~ x + z",
        "--reliability x=0.7,0.9 --reliability z=0.9",
        {"errors": {"x": Reliability(between=(0.7, 0.9)), "z": Reliability(0.9)}},
    ),
    (
        "y ~ truth + z",
        "--validation truth=x --berkson z=0.2",
        {"errors": {"truth": Validation("x"), "z": Berkson(0.2)}},
    ),
    (
        "y ~ truth",
        "--validation truth=x --exact-reference truth",
        {"errors": {"truth": Validation("x", exact=True)}},
    ),
    (
        "case ~ truth",
        "--family logistic --validation truth=x --differential truth",
        {"family": "logistic", "errors": {"truth": Validation("x", differential=True)}},
    ),
    (
        "count ~ t",
        "--family poisson --replicates 't=(x, truth),x2' --no-robust",
        {"family": "poisson", "errors": {"t": Replicates(("x", "truth"), "x2")}, "robust": False},
    ),
    (
        "y ~ says",
        "--misclassified 'says=beta(90, 10),0.95'",
        {"errors": {"says": Misclassified(sensitivity=stats.beta(90, 10), specificity=0.95)}},
    ),
    (
        "case ~ smoker",
        "--family logistic --misclassified smoker=says --differential smoker",
        {
            "family": "logistic",
            "errors": {"smoker": Misclassified(proxy="says", differential=True)},
        },
    ),
    (
        "y ~ site",
        "--rates 'site=west:(0.9,0.1,0),north:(0.1,0.8,0.1),south:(0,0.05,0.95)'",
        {"errors": {"site": Misclassified(rates=RATES)}},
    ),
    (
        "y ~ dose",
        "--cv dose=0.1 --bars 'y=0.2,x err' --exposure-shape normal",
        {
            "errors": {"dose": Known(cv=0.1), "y": Known(minus=0.2, plus="x err")},
            "exposure_shape": "normal",
        },
    ),
    ("y ~ np.log(dose)", "--sd dose=0.1 --log dose", {"errors": {"dose": Known(sd=0.1, log=True)}}),
    ("hits ~ x", "--family logistic --trials tries", {"family": fastme.Logistic(trials="tries")}),
    ("count ~ x", "--family poisson --offset r", {"family": "poisson", "offset": "r"}),
    ("count ~ x", "--family negative-binomial", {"family": fastme.NegativeBinomial()}),
    (
        "time ~ x",
        "--family weibull --event died --entry start",
        {"family": fastme.Weibull("died", entry="start")},
    ),
    ("time ~ x", "--family cox --event died", {"family": fastme.Cox("died")}),
    (
        "y ~ x",
        "--prior 'x=norm(0, 0.1)' --prior 'sigma=gamma(2, scale=3)'",
        {"priors": {"x": stats.norm(0, 0.1), "sigma": stats.gamma(2, scale=3)}},
    ),
    (
        "y ~ x",
        "--sampler nuts --warmup 150 --thin 2 --cores 1 --no-progress",
        {"sampler": "nuts", "warmup": 150, "thin": 2},
    ),
]


@pytest.mark.filterwarnings("ignore::fastme.DataWarning")
@pytest.mark.parametrize(("formula", "flags", "arguments"), MODELS, ids=[m[1] for m in MODELS])
def test_the_draws_are_the_librarys(run, formula, flags, arguments):
    status, _, stderr = run(f"fit study.csv '{formula}' {flags} {FLAGS} --draws-out draws.csv")
    assert status == 0, stderr
    expected = fastme.fit(formula, pd.read_csv("study.csv"), **arguments, **SHORT).draws
    saved = pd.read_csv("draws.csv", dtype=str).map(float)
    assert list(saved) == [*expected, ".chain", ".iteration"]
    for name, draws in expected.items():
        table = saved.pivot(index=".chain", columns=".iteration", values=name)
        np.testing.assert_array_equal(table, draws)


def test_the_printout_and_the_json_are_the_librarys(run):
    fit = fastme.fit("y ~ x", pd.read_csv("study.csv"), errors={"x": Known(sd=0.4)}, seed=1)
    command = "fit study.csv 'y ~ x' --sd x=0.4 --seed 1"
    status, stdout, stderr = run(command)
    assert (status, stderr) == (0, "")
    assert re.sub(r"in \S+ s", "", stdout) == re.sub(r"in \S+ s", "", f"{fit}\n")

    record = json.loads(run(f"{command} --json --level 0.5 --exp")[1], parse_constant=pytest.fail)
    summary = pd.DataFrame.from_dict(record["summary"], orient="index").astype(float)
    pd.testing.assert_frame_equal(summary, fit.summary(0.5, exp=True))
    assert record["priors"] == fit.priors
    assert record["info"]["rows_used"] == 300
    assert f"{summary.loc['x', 'upper']:.4g}" in run(f"{command} --level 0.5 --exp")[1]


def test_the_curves_are_the_librarys(run):
    formula = "y ~ x + I(x**2) + site"
    fit = fastme.fit(formula, pd.read_csv("study.csv"), **SHORT)
    command = f"fit study.csv '{formula}' {FLAGS} --curve x=-1,0.5 --curve site --level 0.8 --exp"
    record = json.loads(run(f"{command} --json")[1])
    assert record["info"]["straight_line_p"] == fit.info["straight_line_p"]
    printed = run(command)[1]
    for name, at in {"x": [-1, 0.5], "site": None}.items():
        curve, found = fit.curve(name, at, level=0.8, exp=True), record["curves"][name]
        assert found["reference"] == curve.attrs["reference"]
        rows = pd.DataFrame(found["rows"]).set_index("at").astype(float)
        pd.testing.assert_frame_equal(rows, curve, check_names=False)
        assert f"{curve['upper'].iloc[-1]:.4g}" in printed.split(f"against {name}")[-1]


def test_a_warning_is_one_line_and_leaves_the_json_clean(run):
    status, stdout, stderr = run("fit study.csv 'y ~ truth' --json --seed 1")
    assert status == 0
    assert json.loads(stdout)["info"]["rows_used"] == 150
    assert re.fullmatch(r"fastme: warning: .*150.*truth.*\n", stderr)


MISTAKES = {
    "fit": "required: FILE, FORMULA",
    "fit study.csv 'y ~ x' --bogus": "--bogus",
    "fit nowhere.csv 'y ~ x'": "nowhere.csv: No such file",
    "fit . 'y ~ x'": "Can't read",
    "fit study.csv 'y = x'": "formula",
    "fit study.csv 'y ~ sitte'": "no column 'sitte'.*'site'",
    "fit study.csv 'y ~ x + z:(1|site)'": "a term of its own",
    "fit study.csv 'y ~ x' --subject x=site": "needs --sd",
    "fit study.csv 'y ~ np.log(x)' --sd x=0.1": r"'np.log\(x\)' has no value",
    "fit study.csv 'y ~ x' --log x": "needs --sd",
    "fit study.csv 'y ~ x' --bars x=0.1": "X=MINUS,PLUS",
    "fit study.csv 'y ~ x' --sd x=0.1 --cv x=0.1": "twice",
    "fit study.csv 'y ~ site' --rates site=0.9,0.1": "each true level",
    "fit study.csv 'y ~ site' --rates 'site=a:(1,0),b:(1)'": "as many chances",
    "fit study.csv 'y ~ site' --rates 'site=a:(1,0),b:(0,1)'": "labelled|levels",
    "fit study.csv 'y ~ x' --curve z": "no covariate",
    "fit study.csv 'y ~ x' --curve x=low": "needs a number",
    "fit study.csv 'y ~ site' --curve site=east": "no level 'east'",
    "fit study.csv 'y ~ dose' --replicates doze=x,x2": "'doze'.*mean 'dose'",
    "fit study.csv 'y ~ x' --replicates x=x2": "two or more",
    "fit study.csv 'y ~ x' --sd x": "--sd takes X=",
    "fit study.csv 'y ~ x' --sd x=0,3": "--sd takes X=",
    "fit study.csv 'y ~ x' --sd x=r": r"negative at row \d",
    "fit study.csv 'y ~ x' --sd x=0.1 --sd x=0.2": "twice",
    "fit study.csv 'y ~ x' --sd x=0.1 --berkson x=0.2": "twice",
    "fit study.csv 'y ~ x' --sd x=0.1 --corr x,y=0.2": "its own --sd",
    "fit study.csv 'y ~ x + z' --cov x,z=1,0,1": "needs 4 numbers",
    "fit study.csv 'y ~ x + z' --cov x,z=0.1,0.2,0.2,0.1": "semi-definite",
    "fit study.csv 'y ~ x' --reliability x=70%": "needs a number",
    "fit study.csv 'y ~ x' --reliability x=70": "at most 1",
    "fit study.csv 'y ~ says' --misclassified says=0.9": "specificity",
    "fit study.csv 'y ~ x' --no-shift x": "needs --replicates",
    "fit study.csv 'y ~ x' --family probit": "invalid choice",
    "fit study.csv 'y ~ x' --family poisson": "count|whole|negative",
    "fit study.csv 'time ~ x' --family cox": "needs --event",
    "fit study.csv 'time ~ x' --event died": "--family weibull or cox",
    "fit study.csv 'y ~ x' --prior x=1": "NAME=DISTRIBUTION",
    "fit study.csv 'y ~ x' --prior 'x=normal(0,1)'": "mean 'norm'",
    "fit study.csv 'y ~ x' --prior 'x=t()'": r"t\(df, loc",
    "fit study.csv 'y ~ x' --prior 'x=norm(0,-1)'": "prior",
    "fit study.csv 'y ~ x' --prior 'intercept=norm(0,1)'": "mean 'Intercept'",
    "fit study.csv 'y ~ x' --draws 0": "draws must be",
    "fit study.csv 'y ~ x' --draws 100000000000000": "thin",
    "fit study.csv 'y ~ x' --level 95": "between 0 and 1",
    "fit study.csv 'y ~ x' --encoding klingon": "no encoding",
    "fit study.csv 'y ~ x' --draws-out ./study.csv": "would overwrite the data",
    "fit study.csv 'y ~ x' --draws-out a.png --plot a.png": "would overwrite",
    "fit study.csv 'y ~ x' --draws-out nowhere/draws.csv": "no folder",
    "fit study.csv 'y ~ x' --draws-out .": "is a folder",
    "fit study.csv 'y ~ x' --plot fit.doc": ".png",
    "demo --seed -1": "seed",
}


@pytest.mark.parametrize(("command", "message"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_is_one_line_and_status_2(run, command, message):
    before = Path("study.csv").read_bytes()
    status, stdout, stderr = run(command)
    assert (status, stdout) == (2, "")
    assert re.fullmatch(rf"fastme: error: .*({message}).*\n", stderr)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_the_librarys_messages_give_the_files_row(run):
    data = study()
    data.loc[5, "x err"] = -1
    Path("titled.csv").write_text("A title\n" + data.to_csv(index=False))
    assert "negative at row 8." in run("fit titled.csv 'y ~ x' --sd 'x=x err'")[2]


def test_names_stay_text_in_the_draws_file(run):
    study().rename(columns={"x": "=1+1", "z": "a;@b"}).to_csv("odd.csv", index=False)
    command = f"fit odd.csv 'y ~ `=1+1` + `a;@b`' --sd '`=1+1`=0.4' {FLAGS} --draws-out draws.csv"
    assert run(command)[0] == 0
    header = Path("draws.csv").read_text().splitlines()[0]
    assert header.startswith('"Intercept","\'=1+1","a;@b"')
    assert not any(name.startswith(tuple("=+-@")) for name in next(csv.reader([header])))


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_write_that_stops_leaves_the_old_file(tmp_path, stop):
    (path := tmp_path / "draws.csv").write_text("old")
    with pytest.raises((KeyboardInterrupt, fastme.InputError)), writing.replacing(path) as partial:
        partial.write_text("half of the new")
        raise stop
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_plot_is_written(run):
    pytest.importorskip("matplotlib")
    assert run(f"fit study.csv 'y ~ x' --sd x=0.4 {FLAGS} --plot fit.PNG")[0] == 0
    assert Path("fit.PNG").read_bytes().startswith(b"\x89PNG")


def test_the_demo_corrects_the_slope_and_its_commands_repeat_it(run):
    status, stdout, stderr = run("demo")
    assert (status, stderr) == (0, "")
    row = re.search(r"^  x (.*)", stdout, re.MULTILINE)[1]
    truth, naive, corrected, lower, upper = map(float, row.split())
    assert abs(corrected - truth) < upper - lower  # about 4 posterior sds
    assert naive < 0.8 * corrected  # the mean reading's reliability is about 0.64

    save, fit = re.findall(r"^  fastme (.*)", stdout, re.MULTILINE)
    run(save)
    again = json.loads(run(f"{fit} --json --seed 1")[1])["summary"]["x"]
    assert again["mean"] == pytest.approx(corrected, abs=0.005 + 4 * again["mcse"])


def test_the_commands_in_the_help_and_the_manual_parse():
    parser = build_parser()
    text = parser.format_help() + (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    commands = re.findall(r"^ *fastme (fit \w+\..*)", text.replace("\\\n", ""), re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        args = parser.parse_args(shlex.split(command))
        family_from(args), errors_from(args), priors_from(args)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fastme", "fit", "--help"]
    child = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    assert "examples:" in child.stdout
    assert not re.search(r"\| +(numpy|pandas|scipy|formulaic)\b", child.stderr)


@pytest.mark.parametrize(
    ("flags", "design"),
    [
        ("--replicates x=w1,w2", fastme.Replicates("w1", "w2", subject="id")),
        ("--replicates x=long", fastme.Replicates("long", subject="id")),
        ("--sd x=0.5", Known(sd=0.5, subject="id")),
        ("--reliability x=0.8", fastme.Reliability(0.8, subject="id")),
    ],
)
def test_subjects_and_random_effects(run, flags, design):
    data, formula = fastme.simulate.longitudinal(40, seed=1).data, "y ~ x + (1 + time | id)"
    data = data.assign(x=data["w1"], long=data["w1"] + np.sin(data.index))
    data.assign(id=[f"{k}b" if k == 7 else k for k in data["id"]]).to_csv("visits.csv", index=False)
    command = f"fit visits.csv '{formula}' {flags} --subject x=id {FLAGS} --draws-out draws.csv"
    status, stdout, stderr = run(command)
    assert status == 0 and "from 40 subjects (id)" in stdout, stderr
    expected = fastme.fit(formula, pd.read_csv("visits.csv"), errors={"x": design}, **SHORT).draws
    np.testing.assert_allclose(pd.read_csv("draws.csv")["x"], expected["x"].ravel(), rtol=1e-6)


@pytest.mark.parametrize(
    "labels", [["1.1", "1.10", "2"], ["7", "07", "007"], [str(10**18 + k) for k in range(3)]]
)
def test_labels_that_are_written_differently_stay_different(run, labels):
    study().assign(site=["", *labels * 99, *labels[:2]]).to_csv("study.csv", index=False)
    assert "from 3 clusters" in run(f"fit study.csv 'y ~ z + (1 | site)' {FLAGS}")[1]
    command = f"fit study.csv 'time ~ z' --family cox --event died --strata site {FLAGS} --json"
    names = json.loads(run(command)[1])["summary"]
    assert len({name.partition("site=")[2] for name in names if "baseline" in name}) == 3
